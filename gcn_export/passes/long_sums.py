"""`x.mean(0)` and `x.cumsum(0)` over all nodes are summed in float64.

ONNX Runtime adds row after row where torch adds in a tree, so in float32 its error would grow with
the graph, and a hub would then multiply it.
"""

import onnx_ir as ir

from gcn_export.ir.graph import Ops, constant, dims, operands

FLOAT, DOUBLE = ir.DataType.FLOAT, ir.DataType.DOUBLE
LONGEST_IN_FLOAT = 512


def widen_long_sum(node: ir.Node, ops: Ops) -> ir.Value | None:
    if node.op_type not in ("ReduceSum", "ReduceMean", "CumSum") or len(operands(node)) != 2:
        return None
    x, axes = operands(node)
    numbers, shape = constant(axes), dims(x)
    if x.dtype != FLOAT or numbers is None:
        return None
    # Along the last axis, totals run in several lanes and are accurate enough.
    in_lanes = () if node.op_type == "CumSum" else (-1, len(shape) - 1)
    leading = [shape[axis] for axis in numbers.flat if shape and axis not in in_lanes]
    if all(isinstance(size, int) and size <= LONGEST_IN_FLOAT for size in leading):
        return None
    total = ops.node(node.op_type, [ops.Cast(x, to=DOUBLE), axes], dict(node.attributes))[0]
    return ops.Cast(total, to=FLOAT)
