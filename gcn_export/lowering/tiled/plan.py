"""The tables of the tiled lowering. They depend on the graph alone, and serve every layer.

A *tile* is a table [K, T] with one column for each of T nodes. A column lists the edges that the
node receives, and its empty slots are padding. So that little is padding, nodes are grouped by
degree before they are cut into tiles. Stacked, the tiles are one table [R, T] of R *levels*.

No column is taller than a *full* one. A hub gets as many further, full columns as it fills, and
the rest of its edges go into its own. Take six nodes, T = 2, and full columns of height 4:

    node       0   1      2   3              4   5
    sources    1   0, 2   -   0, 1, 2, 4, 5  3   3, 4

Node 3 fills one further column with 0, 1, 2, 4, and keeps 5 for its own. Columns of up to one edge
form the first group, so the nodes come in the order 0, 2, 3, 4, 1, 5. The full column comes last,
and an empty one goes in front to make the count a multiple of T. Padding is "." in `sources`:

    tile   columns of    levels
    0      nobody, 0     [., 1]
    1      2, 3          [., 5]
    2      4, 1          [3, 0]  [., 2]
    3      5, 3 (full)   [3, 0]  [4, 1]  [., 2]  [., 4]

So `begins` is 0, 1, 2, 4 and `ends` is 1, 2, 4, 8. `own_column` is 1, 5, 2, 3, 4, 6, `first_full`
is 7, and `owners` is 3. Node 3's sum is that of column 3 plus that of column 7.
"""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import before_loops
from gcn_export.lowering import costs
from gcn_export.lowering.rows import histogram
from gcn_export.lowering.sorting import INT32, INT64, positions, stable_order

FLOAT = ir.DataType.FLOAT
ZERO, ONE = np.int32(0), np.int32(1)
# A full column is this many mean degrees tall, within bounds: few nodes then have further ones.
MEAN_DEGREES, LOWEST, TALLEST = 8.0, 16, 256
# Columns of lengths up to each bound form a group. Finer groups pad less, but cost more to sort.
_BOUNDS = np.unique(np.geomspace(1, TALLEST, 26).round())
GROUP_OF_LENGTH = np.searchsorted(_BOUNDS, np.arange(TALLEST)).astype(np.int32)


class Tiles(NamedTuple):
    """B tiles of T columns, with R levels in all. All but `first_full` are int32."""

    order: ir.Value
    """[E] The edges, grouped by target."""
    slots: ir.Value
    """[R, T] Places in a list of the padding, the edges in that order, and the self-loops."""
    sources: ir.Value
    """[R, T] Each slot's source, or -1 for padding."""
    begins: ir.Value
    """[B, 1] Each tile's first level."""
    ends: ir.Value
    """[B, 1] The level after its last."""
    own_column: ir.Value
    """[N] Each node's own column."""
    first_full: ir.Value
    """[1] The first of the full columns, which come last."""
    owners: ir.Value
    """[X] The node of each full column."""


def plan_tiles(ops: Ops, aggregate: Aggregate, *, loops: bool) -> Tiles:
    """With `loops`, the last level of each tile holds the nodes themselves."""
    count, edges = aggregate.count, ops.Shape(aggregate.target)

    # Split each node's run of the sorted edges into full columns and a rest.
    degree = histogram(ops, aggregate.target, count)
    last = ops.CumSum(degree, 0)
    end = ops.Add(last, ONE)  # Place 0 is the padding.
    size = ops.Cast(count, to=FLOAT)
    mean_degree = ops.Div(ops.Cast(edges, to=FLOAT), ops.Max(size, 1.0))
    height = _full_height(ops, mean_degree)
    full = ops.Div(degree, height)
    rest = ops.Sub(degree, ops.Mul(full, height))
    owners, earlier = _repeated(ops, full)
    full_begins = ops.Add(
        ops.GatherElements(ops.Sub(end, degree), owners), ops.Mul(earlier, height)
    )

    # Order the nodes by the length of their own column, and cut the columns into tiles.
    place = _grouped_places(ops, ops.GatherElements(GROUP_OF_LENGTH, rest), count)
    nodes = ops.ScatterElements(degree, place, positions(ops, count))

    tallest = ops.Min(ops.ReduceMax(degree), height)
    width = _tile_width(ops, size, mean_degree, tallest, aggregate.width)
    missing = ops.Mod(ops.Neg(ops.Add(count, ops.Shape(owners))), width)

    def table(of_own: ir.Value, of_full: ir.Value) -> ir.Value:
        columns = ops.Concat(ops.full(missing, ZERO), of_own, of_full, axis=0)
        return ops.Reshape(columns, ops.Concat([-1], width, axis=0))

    # Fill in each tile, as tall as its longest column.
    firsts = table(ops.GatherElements(ops.Sub(end, rest), nodes), full_begins)
    lengths = table(ops.GatherElements(rest, nodes), ops.Expand(height, ops.Shape(owners)))
    heights = (ops.Add if loops else ops.Max)(ops.ReduceMax(lengths, [1]), ONE)
    slots, ends = _slots(ops, firsts, lengths, heights), ops.CumSum(heights, 0)
    sources = order = _edge_order(ops, aggregate, last)
    if aggregate.source is not None:
        sources = ops.GatherElements(ops.Cast(aggregate.source, to=INT32), order)
    listed = [np.array([-1], np.int32), sources]
    if loops:
        first_loop = ops.Cast(ops.Add(edges, 1), to=INT32)
        of_loops = table(ops.Add(nodes, first_loop), ops.full(ops.Shape(owners), ZERO))
        last_levels = ops.Expand(ops.Sub(ends, ONE), ops.Shape(of_loops))
        slots = ops.ScatterElements(slots, last_levels, of_loops)
        listed.append(positions(ops, count))
    return Tiles(
        order=order,
        slots=slots,
        sources=look_up(ops, ops.Concat(*listed, axis=0), slots),
        begins=ops.Sub(ends, heights),
        ends=ends,
        own_column=ops.Add(place, ops.Cast(missing, to=INT32)),
        first_full=ops.Add(count, missing),
        owners=owners,
    )


def look_up(ops: Ops, vector: ir.Value, slots: ir.Value) -> ir.Value:
    """`vector[slots]`. `GatherElements` is ten times faster at it than `Gather`."""
    return ops.Reshape(ops.GatherElements(vector, ops.Reshape(slots, [-1])), ops.Shape(slots))


def _slots(ops: Ops, firsts: ir.Value, lengths: ir.Value, heights: ir.Value) -> ir.Value:
    tile, level = _repeated(ops, ops.Squeeze(heights, [1]))
    level = ops.Unsqueeze(level, [1])
    is_edge = ops.Cast(ops.Less(level, ops.Gather(lengths, tile)), to=INT32)
    return ops.Mul(ops.Add(ops.Gather(firsts, tile), level), is_edge)  # `Where` is slower.


def _grouped_places(ops: Ops, group: ir.Value, count: ir.Value) -> ir.Value:
    """Each node's place when sorted by `group`: a counting sort, four times faster than `TopK`."""
    groups = ops.Range(ZERO, ops.Add(ops.ReduceMax(group, keepdims=0), ONE), ONE)
    is_member = ops.Cast(ops.Equal(ops.Unsqueeze(groups, [1]), group), to=INT32)
    seen = ops.CumSum(ops.Reshape(is_member, [-1]), 0, exclusive=1)
    by_group = ops.Reshape(seen, ops.Shape(is_member))
    return ops.Reshape(ops.GatherElements(by_group, ops.Unsqueeze(group, [0])), count)


def _edge_order(ops: Ops, aggregate: Aggregate, end: ir.Value) -> ir.Value:
    edges = before_loops(aggregate.target, aggregate.rows)
    if edges is None:
        return stable_order(ops, ops.Cast(aggregate.target, to=INT32))
    # Sorting is skipped for sorted edges, so leave out the appended loops. Each comes last among
    # its node's edges, and moves the edges of later nodes on by one place.
    edges = ops.Cast(edges, to=INT32)
    order = stable_order(ops, edges)
    places = ops.Add(positions(ops, ops.Shape(edges)), ops.GatherElements(edges, order))
    loops = ops.Add(positions(ops, aggregate.count), ops.Cast(ops.Shape(edges), to=INT32))
    places = ops.Concat(places, ops.Sub(end, ONE), axis=0)
    return ops.ScatterElements(places, places, ops.Concat(order, loops, axis=0))


def _repeated(ops: Ops, times: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Each index i repeated `times[i]` times, and beside each how many copies came before it."""
    through = ops.CumSum(times, 0)
    total = ops.Cast(ops.ReduceSum(times), to=INT64)
    index = ops.Slice(ops.CumSum(histogram(ops, through, ops.Add(total, 1)), 0), [0], total)
    return index, ops.Sub(positions(ops, total), ops.GatherElements(ops.Sub(through, times), index))


def _full_height(ops: Ops, mean_degree: ir.Value) -> ir.Value:
    height = ops.Clip(ops.Mul(mean_degree, MEAN_DEGREES), float(LOWEST), float(TALLEST))
    return ops.Cast(height, to=INT32)


def _tile_width(
    ops: Ops, nodes: ir.Value, mean_degree: ir.Value, tallest: ir.Value, row_width: int
) -> ir.Value:
    """T columns cost N / T turns of the loop and about T * K slots of padding: take the minimum.

    A tile of mean height must also fit into the cache.
    """
    tallest = ops.Cast(ops.Max(tallest, ONE), to=FLOAT)
    ideal = ops.Sqrt(ops.Div(ops.Mul(nodes, costs.TURN / costs.slot(row_width)), tallest))
    fitting = ops.Div(float(costs.slots_in_cache(row_width)), ops.Add(mean_degree, 1.0))
    return ops.Cast(ops.Add(ops.Min(ideal, fitting, nodes), 1.0), to=INT64)
