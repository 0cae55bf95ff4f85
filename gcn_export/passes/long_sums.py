"""`x.mean(0)` and `x.cumsum(0)` over all nodes are summed in float64.

ONNX Runtime adds row after row where torch adds in a tree, so in float32 its error would grow with
the graph, and a hub would then multiply it.
"""

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import constant, dims, operands
from gcn_export.ir.rules import Refused, rule

FLOAT, DOUBLE = ir.DataType.FLOAT, ir.DataType.DOUBLE
LONGEST_IN_FLOAT = 512


@rule("ReduceSum", "ReduceMean", "CumSum")
def widen_long_sum(node: ir.Node, ops: Ops) -> ir.Value | None:
    if len(operands(node)) != 2:
        return None
    x, axes = operands(node)
    numbers, shape = constant(axes), dims(x)
    if x.dtype != FLOAT or numbers is None:
        return None
    # Along the last axis, ONNX Runtime keeps several partial sums, which is accurate enough.
    in_lanes = () if node.op_type == "CumSum" else (-1, len(shape) - 1)
    leading = [shape[axis] for axis in numbers.flat if shape and axis not in in_lanes]
    if all(isinstance(size, int) and size <= LONGEST_IN_FLOAT for size in leading):
        raise Refused("the sum is short, or runs along the last axis")
    total = ops.node(node.op_type, [ops.Cast(x, to=DOUBLE), axes], dict(node.attributes))[0]
    return ops.Cast(total, to=FLOAT)
