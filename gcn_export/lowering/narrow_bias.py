"""In a fixed-graph file, `x + b` on many narrow rows becomes `ones @ b + x`, with the same bits.

A broadcast `Add` pays for each row, whatever its width. `Gemm` does not, and ONNX Runtime fuses the
activation into it.
"""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import constant, dims, operands
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering import costs


@rule("Add")
def add_bias_by_product(node: ir.Node, ops: Ops) -> ir.Value | None:
    if len(dims(node.inputs[0])) != 2:
        return None
    x, bias = operands(node)
    (count, width), values = dims(x), constant(bias)
    if values is None or values.dtype != np.float32 or values.shape != (width,):
        return None
    if width > costs.WIDEST_BIAS_PRODUCT or (isinstance(count, int) and count < costs.MANY_ROWS):
        raise Refused("the rows are too wide or too few to gain")
    ones = ops.full(ops.Concat(ops.length(x), [1], axis=0), np.float32(1))
    return ops.Gemm(ones, ops.Unsqueeze(bias, [0]), x)
