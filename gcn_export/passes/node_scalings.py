"""A weight `a[source] * b[target]` becomes two scalings of nodes, which are fewer than edges."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import (
    as_vector,
    before_loops,
    factors_of,
    fill_of,
    lies_along,
    product,
)
from gcn_export.ir.reading import dims, made_by, operands, same_size, used_once
from gcn_export.ir.rules import Refused, rule
from gcn_export.passes.magnitudes import is_moderate


@rule("Aggregate")
def factor_edge_weight(node: ir.Node, ops: Ops) -> ir.Value | None:
    old = Aggregate.of(node)
    if old.weight is None or not old.is_linear or old.self_weight is not None:
        return None
    factors = factors_of(old.weight)
    of_source: list[ir.Value | None] = []
    of_target: list[ir.Value | None] = []
    of_edge: list[ir.Value | None] = []
    for factor in factors:
        if table := _looked_up(factor, old.source, dims(old.x)[0]):
            of_source.append(table)
        elif table := _looked_up(factor, old.target, old.rows):
            of_target.append(table)
        elif fill_of(factor) != 1:
            of_edge.append(factor)
    if len(of_edge) == len(factors):
        raise Refused("no factor of the weight is a count or a root that belongs to one end")
    weight = product(ops, of_edge)
    if weight is not None and dims(weight) in ((), (1,)):
        weight = ops.Expand(weight, ops.length(old.target))
    if weight is not None and weight.shape is None:
        weight.shape, weight.type = old.weight.shape, old.weight.type
    target_scale = _zero_without_edges(ops, old, product(ops, of_target))
    return replace(
        old,
        weight=weight,
        source_scale=product(ops, [old.source_scale, *of_source]),
        target_scale=product(ops, [old.target_scale, target_scale]),
    ).emit(ops)


@rule("Mul", "Div")
def absorb_row_scale(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`aggregate(x) / count[:, None]`, a mean, is one more scaling of the targets."""
    sides = operands(node)
    for rows, scale in (sides, sides[::-1]) if node.op_type == "Mul" else (sides,):
        old = Aggregate.behind(rows)
        if old is None or old.rank == 1 or not lies_along(scale, 0, old.rank):
            continue
        old.require_linear()
        if not used_once(rows):
            raise Refused("the sum is also used without the scale")
        factor = vector = as_vector(ops, scale)
        if node.op_type == "Div":
            if not is_moderate(scale):
                raise Refused("the reciprocal of the divisor could overflow")
            factor = ops.Reciprocal(vector)
            factor.shape, factor.type = vector.shape, vector.type
        return replace(old, target_scale=product(ops, [old.target_scale, factor])).emit(ops)
    return None


def _looked_up(factor: ir.Value, ids: ir.Value | None, nodes: object) -> ir.Value | None:
    """The `table` of `table[ids]`, if it has one entry a node and may move across the sum."""
    node = made_by(factor, "Gather")
    if node is None or node.inputs[1] is not ids or len(dims(node.inputs[0])) != 1:
        return None
    table = operands(node)[0]
    return table if same_size(dims(table)[0], nodes) and is_moderate(table) else None


def _zero_without_edges(ops: Ops, aggregate: Aggregate, scale: ir.Value | None) -> ir.Value | None:
    """`scale`, with 0 for nodes without edges.

    Their scale is often 1 / 0. The model never gathered it, but times an empty sum it gives NaN.
    """
    target = aggregate.target
    if merged := made_by(target, "Coalesce"):
        target = operands(merged)[list(merged.outputs).index(target)]
    if scale is None or before_loops(target, aggregate.rows):
        return scale
    ones = ops.full(ops.length(target), np.float32(1))
    ones.shape, ones.dtype = target.shape, ir.DataType.FLOAT
    degree = Aggregate(ones, target, aggregate.count, rows=aggregate.rows).emit(ops)
    guarded = ops.Where(ops.Greater(degree, 0.0), scale, 0.0)
    guarded.shape, guarded.type = scale.shape, scale.type
    return guarded
