"""The scores and the softmax of attention become steps that keep nothing for all edges."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import before_loops, fill_of, unshaped
from gcn_export.ir.reading import (
    axis_of,
    constant,
    dims,
    fed_by,
    made_by,
    operands,
    same_shape,
    static_size,
    used_once,
)
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.fused.groups import Groups
from gcn_export.lowering.fused.reductions import plain_behind
from gcn_export.lowering.fused.steps import shaped, step

MOST_HEADS = 32  # The matrix that sums the heads grows with their square.


@rule("Aggregate")
def join_heads_late(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`(x[source] * alpha).view(-1, H * C)`, as in HAN, is summed first and joined afterwards."""
    old = plain_behind(node.outputs[0], "add")
    heads = unshaped(old.x) if old else None
    if old is None or (weighing := made_by(heads, "Mul")) is None or len(dims(heads)) != 3:
        return None
    for rows, weight in (operands(weighing), operands(weighing)[::-1]):
        fits = dims(old.x)[1:] == (static_size(dims(rows)[1:]),) and same_shape(
            dims(rows), dims(heads)
        )
        if fits and same_shape(dims(weight)[1:], (dims(rows)[1], 1)) and (found := _look_up(rows)):
            summed = replace(old, x=found[0], source=found[1], weight=weight).emit(ops)
            return ops.Reshape(summed, [-1, dims(old.x)[1]])
    return None


@rule("Aggregate")
def lower_attention(node: ir.Node, ops: Ops, *, groups: Groups) -> ir.Value | None:
    old = Aggregate.of(node)
    weights = old.weight and (old.weight if old.self_weight is None else _before_split(old))
    if weights is None or old.source is None or (found := _softmax(unshaped(weights))) is None:
        return None
    scores, target, epsilon = found
    split = old.self_weight is not None

    def as_aggregated(ids: ir.Value) -> ir.Value | None:
        return before_loops(ids, old.rows) if split else ids

    if as_aggregated(target) is not old.target or old.reduce != "add" or old.source_scale:
        raise Refused("the softmax is not over the edges that are summed")
    heads = static_size(dims(scores)[1:])
    if heads != 1 and not (heads and dims(weights)[1:] == (*dims(old.x)[1:-1], 1)):
        raise Refused("there is not one weight for each head")
    edges = groups.of(ops, old, with_loops=split)
    ends, slope = _scores_of_ends(scores)
    sources = [ids for ids in ends if as_aggregated(ids) is old.source]
    if target in ends and sources and sources[0] is not target:
        tables = ends[sources[0]], ends[target]
        softmax = step(ops, "EdgeSoftmax", edges, *tables, epsilon=epsilon, slope=slope)
    else:
        softmax = step(ops, "EdgeSoftmax", edges, scores, epsilon=epsilon)
    return step(ops, "Reduce", edges, old.x, softmax, None, old.target_scale, None, None)


def _before_split(aggregate: Aggregate) -> ir.Value | None:
    """The weights that `split_off_self_loops` cut into those of the edges and of the loops."""
    first, rest = (made_by(part, "Slice") for part in (aggregate.weight, aggregate.self_weight))
    if first is None or rest is None or not len(first.inputs) == len(rest.inputs) == 3:
        return None
    is_cut = fill_of(first.inputs[1]) == 0 and first.inputs[2] is rest.inputs[1]
    return first.inputs[0] if is_cut and first.inputs[0] is rest.inputs[0] else None


def _softmax(weights: ir.Value) -> tuple[ir.Value, ir.Value, float] | None:
    """The scores, targets and epsilon of `e / (sum(e) + epsilon)[t]`, `e = exp(s - max(s)[t])`."""
    division = made_by(weights, "Div")
    power = fed_by(division, "Exp")
    shift = fed_by(power, "Sub")
    if division is None or shift is None:
        return None
    sums, highest = _look_up(division.inputs[1]), _look_up(shift.inputs[1])
    if sums is None or highest is None:
        return None
    (table, target), epsilon = sums, 0.0
    if (guard := made_by(table, "Add")) and (fill := fill_of(guard.inputs[1])) is not None:
        table, epsilon = operands(guard)[0], fill
    total, largest = plain_behind(table, "add"), plain_behind(highest[0], "max")
    if total is None or largest is None or {total.target, largest.target, highest[1]} != {target}:
        return None
    is_softmax = total.x is division.inputs[0] and largest.x is shift.inputs[0]
    return (largest.x, target, epsilon) if is_softmax else None


def _scores_of_ends(scores: ir.Value) -> tuple[dict[ir.Value, ir.Value], float]:
    """For `leaky_relu(a[i] + b[j])`, each table by its ids, and the slope."""
    leaky = made_by(scores, "LeakyRelu")
    both = fed_by(leaky, "Add")
    if (
        leaky is None
        or both is None
        or not 0 < (slope := leaky.attributes.get_float("alpha", 0.01)) <= 1
    ):
        return {}, 1.0
    found = filter(None, map(_look_up, both.inputs))
    return {ids: t for t, ids in found if same_shape(dims(t)[1:], dims(scores)[1:])}, slope


def _look_up(value: ir.Value | None) -> tuple[ir.Value, ir.Value] | None:
    """The table and the vector of `table[ids]`."""
    node = made_by(value, "Gather")
    if node is None or axis_of(node) != 0 or len(dims(node.inputs[1])) != 1:
        return None
    return operands(node)[0], operands(node)[1]


def _factors_summed_over_columns(node: ir.Node) -> list[ir.Value]:
    """The `a` and `b` of `(a * b).sum(-1)`."""
    terms, axes = operands(node)[0], constant((*node.inputs, None)[1])
    product, rank = made_by(terms, "Mul"), len(dims(terms))
    if product is None or axes is None or rank < 2 or (axes % rank).tolist() != [rank - 1]:
        return []
    is_static = static_size(dims(terms)[1:]) and terms.dtype == ir.DataType.FLOAT
    return operands(product) if is_static and used_once(terms) else []


def _as_summed(node: ir.Node, ops: Ops, sums: ir.Value) -> ir.Value:
    return ops.Unsqueeze(sums, [-1]) if node.attributes.get_int("keepdims", 1) else sums


@rule("ReduceSum")
def lower_dot_products(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`(a[i] * b[j]).sum(-1)`."""
    factors = _factors_summed_over_columns(node)
    ends = [found for found in map(_look_up, factors) if found]
    if len(ends) != 2 or not same_shape(*map(dims, factors)):
        return None
    return _as_summed(node, ops, step(ops, "Dots", *ends[0], *ends[1], shape=dims(factors[0])[:-1]))


@rule("ReduceSum")
def sum_heads_by_product(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`(x * att).sum(-1)` for `x` [N, H, C]. ONNX Runtime's `ReduceSum` is slow on short rows."""
    factors = _factors_summed_over_columns(node)
    for x, att in (factors, factors[::-1]) if factors else ():
        if (values := constant(att)) is None or len(dims(x)) != 3:
            continue
        rows, heads, width = dims(x)
        if values.shape in ((heads, width), (1, heads, width)) and heads <= MOST_HEADS:
            blocks = np.eye(heads, dtype=np.float32).repeat(width, 0) * values.reshape(-1, 1)
            if not same_shape(dims(flat := unshaped(x)), shape := [rows, heads * width]):
                flat = shaped(ops.Reshape(x, [-1, heads * width]), shape)
            return _as_summed(node, ops, shaped(ops.MatMul(flat, blocks), [rows, heads]))
    return None
