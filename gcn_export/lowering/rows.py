"""Operations on the rows of an aggregation that every lowering needs."""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import fill_of
from gcn_export.ir.reading import axis_of, dims, made_by, operands
from gcn_export.lowering import costs

NEUTRAL = {"add": np.float32(0), "max": np.float32(-np.inf), "min": np.float32(np.inf)}


def scaled(ops: Ops, x: ir.Value, factor: ir.Value | None, rank: int) -> ir.Value:
    """`x` times a scalar, a vector with one entry a row, or a tensor of its own `rank`."""
    if factor is None or fill_of(factor) == 1:
        return x
    if rank > 1 and len(dims(factor)) == 1:
        factor = ops.Unsqueeze(factor, list(range(1, rank)))
    return ops.Mul(x, factor)


def own_rows(ops: Ops, aggregate: Aggregate) -> ir.Value:
    return scaled(ops, aggregate.x, aggregate.self_weight, aggregate.rank)


def plus_own_rows(ops: Ops, aggregate: Aggregate, total: ir.Value) -> ir.Value:
    return total if aggregate.self_weight is None else ops.Add(total, own_rows(ops, aggregate))


def neutral_rows(ops: Ops, aggregate: Aggregate, count: ir.Value | int) -> ir.Value:
    """`count` rows like those of `x`, of the number that the reduction ignores."""
    return ops.full(shape_of_rows(ops, aggregate, count), NEUTRAL[aggregate.reduce])


def padded_table(ops: Ops, aggregate: Aggregate) -> ir.Value:
    """`x` with a last, neutral row at which the padding of a tile points."""
    joined = made_by(aggregate.x, "Concat")
    parts = operands(joined) if joined and axis_of(joined) == 0 else [aggregate.x]
    return ops.Concat(*parts, neutral_rows(ops, aggregate, 1), axis=0)


def padded_weights(ops: Ops, parts: list[ir.Value], rank: int) -> ir.Value:
    """A first weight of 1, which leaves the neutral row as it is, and then `parts`."""
    shape = [1] if rank == 1 else ops.Concat([1], ops.Shape(parts[0], start=1), axis=0)
    return ops.Concat(ops.full(shape, np.float32(1)), *parts, axis=0)


def weighted(
    ops: Ops, aggregate: Aggregate, messages: ir.Value, weights: ir.Value | None
) -> ir.Value:
    """The messages of a tile times the weights of their slots. Both start with its two axes."""
    if weights is None:
        return messages
    if len(dims(aggregate.weight)) > 1:
        return ops.Mul(messages, stretched(ops, weights, aggregate.weight, aggregate.x))
    return ops.Mul(messages, spread(ops, weights, 2, aggregate))


def stretched(ops: Ops, factors: ir.Value, like: ir.Value | None, other: ir.Value) -> ir.Value:
    """Rows of `like`, such as a weight for each head, in the form that scales `other` fastest."""
    width = dims(other)[-1]
    is_narrower = dims(like)[-1] == 1 != width and other.dtype == ir.DataType.FLOAT
    if is_narrower and isinstance(width, int) and costs.spreading_pays(width):
        return ops.MatMul(factors, np.ones((1, width), np.float32))
    return factors


def spread(ops: Ops, factors: ir.Value, axes: int, aggregate: Aggregate) -> ir.Value:
    """One number a row, on `axes` axes, in the form in which `Mul` applies it fastest."""
    factors = ops.Unsqueeze(factors, list(range(axes, axes + aggregate.rank - 1)))
    width = dims(aggregate.x)[-1]
    if aggregate.rank == 2 and isinstance(width, int) and costs.spreading_pays(width):
        return ops.MatMul(factors, np.ones((1, width), np.float32))
    return factors


def shape_of_rows(ops: Ops, aggregate: Aggregate, count: ir.Value | int) -> ir.Value:
    row = list(dims(aggregate.x)[1:])
    is_static = all(isinstance(size, int) for size in row)
    if isinstance(count, int) and is_static:
        return ops.constant([count, *row])
    rows = ops.constant([count]) if isinstance(count, int) else count
    if not row:
        return rows
    return ops.Concat(rows, row if is_static else ops.Shape(aggregate.x, start=1), axis=0)


def matrix_product(
    ops: Ops, aggregate: Aggregate, matrix: ir.Value, x: ir.Value, count: ir.Value | int
) -> ir.Value:
    """`matrix @ x`, for a matrix of `count` rows and rows of `x` with any number of axes."""
    if aggregate.rank <= 2:
        return ops.MatMul(matrix, x)
    return ops.Reshape(ops.MatMul(matrix, ops.Flatten(x)), shape_of_rows(ops, aggregate, count))


def extremes(ops: Ops, messages: ir.Value, reduce: str) -> ir.Value:
    """Messages [T, K, ...] to their extremes [1, T * F]. Reducing axis 0 is ten times slower."""
    return ops.Reshape(ops.node(f"Reduce{reduce.title()}", [messages, [1]], {})[0], [1, -1])


def level_sums(ops: Ops, messages: ir.Value, ones: ir.Value) -> ir.Value:
    """Messages [K, T, ...] to [1, T * F]. A product with `ones` [1, K] outruns `ReduceSum`."""
    return ops.MatMul(ones, ops.Reshape(messages, [0, -1]))


def weighted_sums(ops: Ops, messages: ir.Value, weights: ir.Value) -> ir.Value:
    """Messages [T, K, ...] and weights [T, 1, K] to sums [1, T * F], by a product for each node."""
    return ops.Reshape(ops.MatMul(weights, ops.Reshape(messages, [0, 0, -1])), [1, -1])


def histogram(ops: Ops, ids: ir.Value, bins: ir.Value) -> ir.Value:
    """How often each id occurs, as int32."""
    ones = ops.full(ops.Shape(ids), np.int32(1))
    return ops.ScatterElements(ops.full(bins, np.int32(0)), ids, ones, reduction="add")
