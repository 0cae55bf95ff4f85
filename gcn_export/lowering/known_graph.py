"""Lowerings for a graph that is known at export: constant tables, no scatter, no control flow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from gcn_export.aggregate import Aggregate
from gcn_export.lowering import costs, rows
from gcn_export.onnx_graph import Ops, constant, dims
from gcn_runtime.contract import Array

PADDING_PER_TILE = 1 / 16  # This share of a full tile costs about as much as starting another.
MOST_DENSE_ENTRIES_PER_EDGE = 16  # Beyond this a dense matrix makes the file too large.


class Entries(NamedTuple):
    """The whole matrix of an aggregation, with its scalings and self-loops multiplied out."""

    source: Array
    target: Array
    weight: Array


def is_known(aggregate: Aggregate) -> bool:
    structure = (aggregate.source, aggregate.target, aggregate.count)
    return all(constant(part) is not None for part in structure if part is not None)


def matrix_of(aggregate: Aggregate) -> Entries | None:
    """None unless the aggregation is a product with a constant matrix."""
    factors = (
        aggregate.weight,
        aggregate.self_weight,
        aggregate.source_scale,
        aggregate.target_scale,
    )
    is_constant = all(constant(factor) is not None for factor in factors if factor is not None)
    if not (aggregate.is_linear and is_constant and isinstance(dims(aggregate.x)[0], int)):
        return None
    source, target, count = _structure(aggregate)
    weight, own, of_source, of_target = (np.ones(1) if f is None else _known(f) for f in factors)
    weight = np.broadcast_to(weight, target.shape)
    if aggregate.self_weight is not None:
        source, target = (np.append(ends, np.arange(count)) for ends in (source, target))
        weight = np.append(weight, np.broadcast_to(own, count))
    weight = weight * of_source.take(source, mode="clip") * of_target.take(target, mode="clip")
    return Entries(source, target, weight.astype(np.float32))


def with_matrix(ops: Ops, aggregate: Aggregate, matrix: Entries) -> Aggregate:
    source, target, weight = map(ops.constant, matrix)
    unscaled = replace(aggregate, source_scale=None, target_scale=None, self_weight=None)
    return replace(unscaled, source=source, target=target, weight=weight)


def dense_pays(aggregate: Aggregate, matrix: Entries) -> bool:
    entries, edges = _structure(aggregate)[2] * dims(aggregate.x)[0], len(matrix.weight)
    is_small = entries <= max(MOST_DENSE_ENTRIES_PER_EDGE * edges, 4096)
    dense, tiled = entries * costs.dense_entry(aggregate.width), edges * costs.slot(aggregate.width)
    return bool(is_small and dense < tiled + costs.FIXED_TILES)


def multiply_densely(ops: Ops, aggregate: Aggregate, matrix: Entries) -> ir.Value:
    dense = np.zeros((_structure(aggregate)[2], dims(aggregate.x)[0]))
    np.add.at(dense, (matrix.target, matrix.source), matrix.weight)
    if aggregate.rank <= 2:
        return ops.MatMul(dense, aggregate.x)
    product = ops.MatMul(dense, ops.Flatten(aggregate.x))
    return ops.Reshape(product, rows.shape_of_rows(ops, aggregate, len(dense)))


def reduce_by_fixed_tiles(ops: Ops, aggregate: Aggregate) -> ir.Value:
    source, target, count = _structure(aggregate)
    length = dims(aggregate.x)[0]
    sources = np.append(length if isinstance(length, int) else -1, source).astype(np.int32)
    order = np.append(1 + np.lexsort((source, target)), 0)
    degree = np.bincount(target, minlength=count)
    begin = degree.cumsum() - degree
    nodes = np.argsort(-degree, kind="stable")
    cuts = list(_cuts(degree[nodes], aggregate.width))

    table, weights, sums = rows.padded_table(ops, aggregate), _padded_weights(ops, aggregate), []
    for members in np.split(nodes, cuts) if cuts else [np.arange(count)]:
        level = np.arange(max(degree[members].max(), 1))[:, None]
        slots = order[np.where(level < degree[members], begin[members] + level, -1)]
        sums.append(_reduce_tile(ops, aggregate, table, sources, weights, slots))
    joined = ops.Concat(*sums, axis=1) if cuts else sums[0]
    total = ops.Reshape(joined, rows.shape_of_rows(ops, aggregate, count))
    if cuts:
        total = ops.Gather(total, np.argsort(nodes).astype(np.int32), axis=0)
    return rows.plus_own_rows(ops, aggregate, total)


def _reduce_tile(
    ops: Ops,
    aggregate: Aggregate,
    table: ir.Value,
    sources: Array,
    weights: ir.Value | None,
    slots: Array,
) -> ir.Value:
    """`slots` [K, T] holds places in `sources` and `weights`, whose first is the padding."""
    height = len(slots)

    def messages_of(slots: Array, weights: ir.Value | None) -> ir.Value:
        gathered = ops.Gather(table, np.ascontiguousarray(sources[slots]))
        return rows.weighted(ops, aggregate, gathered, weights and _taken(ops, weights, slots))

    if aggregate.reduce != "add":
        return rows.extremes(ops, messages_of(slots.T, weights), aggregate.reduce)
    is_tall = height >= costs.least_height_for_products(aggregate.width)
    if weights and aggregate.is_linear and is_tall:
        by_node = _taken(ops, weights, slots.T[:, None])
        return rows.weighted_sums(ops, messages_of(slots.T, None), by_node)
    return rows.level_sums(ops, messages_of(slots, weights), ops.constant(np.ones((1, height))))


def _cuts(degrees: Array, width: int) -> Iterator[int]:
    """Where to start a new tile, among nodes of falling degree."""
    start, most_slots = 0, costs.slots_in_cache(width)
    while True:
        height = max(int(degrees[start]), 1)
        fitting = degrees[start : start + max(most_slots // height, 1)]
        waste = (height - np.maximum(fitting, 1)).cumsum() / most_slots
        start += int(np.searchsorted(waste, PADDING_PER_TILE, side="right"))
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


def _structure(aggregate: Aggregate) -> tuple[Array, Array, int]:
    """The sources, the targets and the row count. An id of -1 is the last row, as in torch."""
    count, target = int(_known(aggregate.count)[0]), _known(aggregate.target)
    source = np.arange(len(target)) if aggregate.source is None else _known(aggregate.source)
    if (source < 0).any():
        source = source % dims(aggregate.x)[0]
    return source, target % count, count


def _known(value: ir.Value) -> Array:
    array = constant(value)
    assert array is not None
    return array
