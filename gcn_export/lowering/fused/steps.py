"""Building and recognising the nodes that are the plan's own steps."""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import operands
from gcn_runtime.engines.fused.plan import DOMAIN


def step(
    ops: Ops, name: str, *inputs: ir.Value | None, shape: Sequence[Any] = (), **attributes: Any
) -> ir.Value:
    """A step whose result has this `shape`, if it is a tensor of floats."""
    given = {
        key: int(value) if value is True else value for key, value in attributes.items() if value
    }
    (result,) = ops.node(name, inputs, given, domain=DOMAIN)
    return shaped(result, shape) if shape else result


def shaped(value: ir.Value, shape: Sequence[Any]) -> ir.Value:
    value.shape, value.dtype = ir.Shape(shape), ir.DataType.FLOAT
    return value


def is_step(node: ir.Node) -> bool:
    """Beside its own steps, the engine runs a few operators that are cheaper in numpy."""
    if node.op_type == "TopK":
        return operands(node)[0].dtype in {ir.DataType.FLOAT, ir.DataType.INT64}
    if node.op_type == "Compress":
        return "axis" in node.attributes
    return node.domain == DOMAIN or node.op_type in ("Shape", "Coalesce")
