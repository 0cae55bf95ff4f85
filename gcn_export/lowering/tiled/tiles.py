"""The tiled lowering: sum neighbours with gathers and matrix products, not with a scatter.

A tile is a [K, T] table of the sources of T nodes, padded with an all-zero row. Gathering it gives
[K, T * F], and a product with ones [1, K] sums all T nodes at once. The few sums of hubs' further
columns are scattered onto their nodes at the end.

No two threads write one element, so every run gives the same bits. Padding never touches another
node's values, so a NaN stays where it belongs. Only one tile's messages exist at a time.
"""

from functools import partial

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.marks import SCATTERED_IN_PLACE
from gcn_export.ir.patterns import fill_of
from gcn_export.ir.reading import dims
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering import costs, rows
from gcn_export.lowering.plain import scatter_rows
from gcn_export.lowering.scalings import between_scalings
from gcn_export.lowering.tiled.messages import Deferred, rows_at
from gcn_export.lowering.tiled.plan import TALLEST, Tiles, look_up, plan_tiles

ONES = np.ones((1, TALLEST + 1), np.float32)

Plans = dict[tuple[ir.Value | None, ir.Value, ir.Value, bool], Tiles]


@rule("Aggregate")
def lower_to_tiles(node: ir.Node, ops: Ops, *, plans: Plans, deferred: Deferred) -> ir.Value:
    whole = Aggregate.of(node)
    if whole.width == 1:
        return _as_count(ops, whole)
    return between_scalings(ops, whole, partial(_reduce, plans=plans, deferred=deferred))


def _as_count(ops: Ops, aggregate: Aggregate) -> ir.Value:
    """An unweighted degree is the histogram that the tiles need anyway."""
    if aggregate.rank > 1 or aggregate.reduce != "add" or fill_of(aggregate.x) != 1:
        raise Refused("with one number a row, a scatter is quicker")
    return ops.Cast(rows.histogram(ops, aggregate.target, aggregate.count), to=ir.DataType.FLOAT)


def _reduce(ops: Ops, aggregate: Aggregate, plans: Plans, deferred: Deferred) -> ir.Value:
    """Layers over the same edges share one of the `plans`."""
    # ONNX Runtime runs the later of two independent nodes first. So with this large copy built
    # before the plan, it is allocated after the plan's scratch memory has been freed.
    table = None if aggregate.x in deferred else rows.padded_table(ops, aggregate)
    loops = _holds_loops(aggregate)
    if (edges := (aggregate.source, aggregate.target, aggregate.count, loops)) not in plans:
        plans[edges] = plan_tiles(ops, aggregate, loops=loops)
    tiles = plans[edges]
    weights = _slot_weights(ops, aggregate, tiles)

    def reduce_one(ops: Ops, number: ir.Value) -> ir.Value:
        levels = [ops.Gather(bound, number) for bound in (tiles.begins, tiles.ends)]
        own_weights = weights and ops.Slice(weights, *levels)
        sources = ops.Slice(tiles.sources, *levels)
        own = (table, sources) if table else _computed_table(ops, aggregate, sources, deferred)
        return _reduce_tile(ops, aggregate, *own, own_weights)

    sums = ops.stack(ops.Squeeze(ops.Shape(tiles.ends, end=1), [0]), reduce_one)
    sums = ops.Reshape(sums, rows.shape_of_rows(ops, aggregate, -1))
    further = ops.Slice(sums, tiles.first_full, ops.Shape(sums, end=1))
    own = ops.Gather(sums, tiles.own_column)
    if all(isinstance(size, int) for size in dims(aggregate.x)[1:]):
        own.meta[SCATTERED_IN_PLACE] = dims(aggregate.x)[1:]
    total = scatter_rows(ops, aggregate, own, tiles.owners, further)
    return total if loops else rows.plus_own_rows(ops, aggregate, total)


def _computed_table(
    ops: Ops, aggregate: Aggregate, edges: ir.Value, deferred: Deferred
) -> tuple[ir.Value, ir.Value]:
    """The messages of a tile's `edges` [K, T] before a neutral row, and each slot's row in that."""
    flat = ops.Concat(ops.Reshape(edges, [-1]), np.array([-1], np.int32), axis=0)
    is_edge = ops.Concat(ops.GreaterOrEqual(ops.Reshape(edges, [-1]), np.int32(0)), [False], axis=0)
    messages = rows_at(ops, aggregate.x, ops.Compress(flat, is_edge, axis=0), deferred)
    ones = ops.Reshape(ops.Min(ops.Add(edges, np.int32(1)), np.int32(1)), [-1])
    places = ops.Sub(ops.Mul(ops.CumSum(ones, 0), ones), np.int32(1))
    table = ops.Concat(messages, rows.neutral_rows(ops, aggregate, 1), axis=0)
    return table, ops.Reshape(places, ops.Shape(edges))


def _holds_loops(aggregate: Aggregate) -> bool:
    """Whether self-loops fit into the tiles. Otherwise they are added afterwards."""
    own = aggregate.self_weight
    return own is not None and (aggregate.weight is not None or fill_of(own) == 1)


def _slot_weights(ops: Ops, aggregate: Aggregate, tiles: Tiles) -> ir.Value | None:
    """[R, T, ...] The weight of each slot."""
    if (weight := aggregate.weight) is None:
        return None
    rank = len(dims(weight))
    listed = [
        ops.GatherElements(weight, tiles.order) if rank == 1 else ops.Gather(weight, tiles.order)
    ]
    if aggregate.self_weight is not None:
        listed.append(ops.Expand(aggregate.self_weight, aggregate.count))
    padded = rows.padded_weights(ops, listed, rank)
    return look_up(ops, padded, tiles.slots) if rank == 1 else ops.Gather(padded, tiles.slots)


def _reduce_tile(
    ops: Ops, aggregate: Aggregate, table: ir.Value, sources: ir.Value, weights: ir.Value | None
) -> ir.Value:
    height = ops.Shape(sources, end=1)

    def level_by_level(ops: Ops) -> list[ir.Value]:
        messages = rows.weighted(ops, aggregate, ops.Gather(table, sources), weights)
        return [rows.level_sums(ops, messages, ops.Slice(ONES, [0], height, [1]))]

    def node_by_node(ops: Ops) -> list[ir.Value]:
        messages = ops.Gather(table, ops.Transpose(sources))
        own = weights and ops.Transpose(
            weights, perm=[1, 0, *range(2, 1 + len(dims(aggregate.weight)))]
        )
        if aggregate.reduce == "add":
            return [rows.weighted_sums(ops, messages, ops.Unsqueeze(own, [1]))]
        return [rows.extremes(ops, rows.weighted(ops, aggregate, messages, own), aggregate.reduce)]

    if aggregate.reduce != "add":
        return node_by_node(ops)[0]
    least = costs.least_height_for_products(aggregate.width)
    if weights is None or not aggregate.is_linear or least > costs.MOST_HEIGHT_WORTH_AN_IF:
        return level_by_level(ops)[0]
    is_short = ops.Less(height, [least])
    return ops.choose(is_short, level_by_level, node_by_node)[0]
