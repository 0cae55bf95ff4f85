"""The tiles of a graph that is known at export: constant tables, no scatter, no control flow."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.reading import constant, dims
from gcn_export.lowering import costs, rows
from gcn_export.lowering.fixed.matrix import structure_of
from gcn_runtime.contract import Array

PADDING_PER_TILE = 1 / 16  # This share of a full tile costs about as much as starting another.
PADDING_ON_GPU = 2**19  # There, this many numbers do.
NARROWEST_ON_GPU = 4  # Narrower rows count as this wide, or their padding would swell the file.


def reduce_by_fixed_tiles(ops: Ops, aggregate: Aggregate, *, on_gpu: bool) -> ir.Value:
    """The reduction over the edges alone, without self-loops."""
    source, target, count = structure_of(aggregate)
    length = dims(aggregate.x)[0]
    sources = np.append(length if isinstance(length, int) else -1, source).astype(np.int32)
    order = np.append(1 + np.lexsort((source, target)), 0)
    degree = np.bincount(target, minlength=count)
    begin = degree.cumsum() - degree
    nodes = np.argsort(-degree, kind="stable")
    cuts = list(_cuts(degree[nodes], *_tile_size(aggregate, on_gpu)))

    table, weights, sums = rows.padded_table(ops, aggregate), _padded_weights(ops, aggregate), []
    for members in np.split(nodes, cuts) if cuts else [np.arange(count)]:
        level = np.arange(degree[members].max(initial=1))[:, None]
        slots = order[np.where(level < degree[members], begin[members] + level, -1)]
        sums.append(_reduce_tile(ops, aggregate, table, sources, weights, slots, on_gpu))
    joined = ops.Concat(*sums, axis=1) if cuts else sums[0]
    total = ops.Reshape(joined, rows.shape_of_rows(ops, aggregate, count))
    return ops.Gather(total, np.argsort(nodes).astype(np.int32), axis=0) if cuts else total


def _reduce_tile(
    ops: Ops,
    aggregate: Aggregate,
    table: ir.Value,
    sources: Array,
    weights: ir.Value | None,
    slots: Array,
    on_gpu: bool,
) -> ir.Value:
    """`slots` [K, T] holds places in `sources` and `weights`, whose first is the padding."""
    height = len(slots)

    def messages_of(slots: Array, weights: ir.Value | None) -> ir.Value:
        gathered = ops.Gather(table, np.ascontiguousarray(sources[slots]))
        own = weights and _taken(ops, weights, slots)
        if own and on_gpu:  # It broadcasts quickly, so weights are not spread over the width.
            new_axes = list(range(2, 2 + aggregate.rank - len(dims(aggregate.weight))))
            return ops.Mul(gathered, ops.Unsqueeze(own, new_axes) if new_axes else own)
        if own and aggregate.rank == 2 and len(sources) * aggregate.width > costs.MOST_SPREAD:
            own = _hidden_from_folding(ops, own, table)
        return rows.weighted(ops, aggregate, gathered, own)

    if aggregate.reduce != "add":
        return rows.extremes(ops, messages_of(slots.T, weights), aggregate.reduce)
    is_tall = height >= costs.least_height_for_products(aggregate.width)
    if weights and aggregate.is_linear and is_tall:
        by_node = _taken(ops, weights, slots.T[:, None])
        return rows.weighted_sums(ops, messages_of(slots.T, None), by_node)
    return rows.level_sums(ops, messages_of(slots, weights), ops.constant(np.ones((1, height))))


def _hidden_from_folding(ops: Ops, weights: ir.Value, table: ir.Value) -> ir.Value:
    """The same weights, in a form that ONNX Runtime cannot fold at load.

    Folded, they would be repeated over the whole width, and take edges times width in memory. So
    they are multiplied by a 1 that seems to depend on the input: `padding == padding`.
    """
    neutral = ops.GatherElements(table, [[-1]])
    return ops.Mul(weights, ops.Cast(ops.Equal(neutral, neutral), to=ir.DataType.FLOAT))


def _tile_size(aggregate: Aggregate, on_gpu: bool) -> tuple[int, float]:
    """The most slots in a tile, and the most padding among them."""
    if on_gpu:
        padding = PADDING_ON_GPU / max(aggregate.width, NARROWEST_ON_GPU)
        return costs.TILE_ON_GPU // aggregate.width, padding
    copies = 2 if aggregate.weight and costs.spreading_pays(aggregate.width) else 1
    slots = costs.slots_in_cache(aggregate.width) // copies
    return slots, slots * PADDING_PER_TILE


def _cuts(degrees: Array, most_slots: int, most_padding: float) -> Iterator[int]:
    """Where to start a new tile, among nodes of falling degree."""
    start = 0
    while True:
        height = max(int(degrees[start]), 1)
        fitting = degrees[start : start + max(most_slots // height, 1)]
        waste = (height - np.maximum(fitting, 1)).cumsum()
        start += int(np.searchsorted(waste, most_padding, side="right"))
        if start >= len(degrees):
            return
        yield start


def _padded_weights(ops: Ops, aggregate: Aggregate) -> ir.Value | None:
    weight = aggregate.weight
    if (known := constant(weight)) is not None:
        return ops.constant(np.insert(known, 0, 1, axis=0))
    return weight and rows.padded_weights(ops, [weight], len(dims(weight)))


def _taken(ops: Ops, weights: ir.Value, slots: Array) -> ir.Value:
    if (known := constant(weights)) is not None:
        return ops.constant(np.ascontiguousarray(known[slots]))
    return ops.Gather(weights, slots.astype(np.int32, order="C"))
