"""In eval mode a batch norm scales and shifts columns, which the weights before it can do."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.linear import Linear
from gcn_export.ir.reading import constant, dims, made_by, operands, used_once
from gcn_export.ir.rules import Refused, rule
from gcn_runtime.contract import Array


@rule("BatchNormalization")
def fold_batch_norm(node: ir.Node, ops: Ops) -> ir.Value | None:
    x, *parameters = operands(node)
    known = [array.astype(np.float64) for array in map(constant, parameters) if array is not None]
    if len(dims(x)) != 2:
        raise Refused("its input is not a matrix")
    if len(known) != 4 or node.attributes.get_int("training_mode"):
        raise Refused("its statistics are not constant")
    gain, bias, mean, variance = known
    scale = gain / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
    scaled, offset = _scaled(ops, x, scale) or (ops.Mul(x, scale), np.zeros(1))
    return ops.Add(scaled, offset + bias - mean * scale)


def _scaled(ops: Ops, value: ir.Value, scale: Array) -> tuple[ir.Value, Array] | None:
    """`value * scale` as a value with new weights plus a constant, or None if it has no weights."""
    if not used_once(value) or dims(value)[1:] != scale.shape:
        return None
    if linear := Linear.of(value.producer()):
        weight = constant(linear.weight)
        bias = np.zeros(1) if linear.bias is None else constant(linear.bias)
        if weight is None or bias is None:
            return None
        weight = ops.constant(weight * (scale[:, None] if linear.transposed else scale))  # type: ignore[assignment]
        return replace(linear, weight=weight, bias=None).emit(ops), bias * scale  # type: ignore[arg-type]
    if (aggregate := Aggregate.behind(value)) and aggregate.is_linear:
        inner = _scaled(ops, aggregate.x, scale)
        if inner is None or inner[1].any():
            return None
        return replace(aggregate, x=inner[0]).emit(ops), inner[1]
    if (addition := made_by(value, "Add")) is None:
        return None
    terms = [side for side in operands(addition) if constant(side) is None]
    offset = sum(c * scale for c in map(constant, operands(addition)) if c is not None)
    parts = [part for part in (_scaled(ops, term, scale) for term in terms) if part is not None]
    if len(parts) != len(terms) or not parts:
        return None
    total = parts[0][0] if len(parts) == 1 else ops.Add(parts[0][0], parts[1][0])
    total.shape, total.type = value.shape, value.type
    return total, np.asarray(offset + sum(part[1] for part in parts))
