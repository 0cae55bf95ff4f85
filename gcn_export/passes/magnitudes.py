"""Which factors may be inverted, or moved across a sum, without leaving the range of float32.

Counts such as degrees may. What comes from the caller's floats may not: 1 / 1e-40 is infinite.
"""

import numpy as np
import onnx_ir as ir

from gcn_export.onnx_graph import constant, operands

LARGEST = 1e12

_KEEP_MODERATE = {
    *("Reshape", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Expand", "Tile", "Cast"),
    *("Gather", "GatherElements", "Compress", "Slice", "Concat", "Where", "ConstantOfShape"),
    *("Add", "Mul", "Div", "Max", "Min", "Clip", "Neg", "Abs", "Sqrt", "Reciprocal", "ReduceSum"),
    *("ScatterElements", "Aggregate", "Coalesce"),
}


def is_moderate(value: ir.Value) -> bool:
    """Whether `value` is made of counts and of constants of ordinary size, by mild arithmetic."""
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if value in seen or (value.dtype is not None and not value.dtype.is_floating_point()):
            continue
        seen.add(value)
        if (array := constant(value)) is not None:
            sizes = np.abs(array[np.isfinite(array) & (array != 0)])
            if (sizes > LARGEST).any() or (sizes < np.float32(1 / LARGEST)).any():
                return False
        elif (node := value.producer()) and (node.op_type in _KEEP_MODERATE or _is_root(node)):
            pending += operands(node)
        else:
            return False
    return True


def _is_root(node: ir.Node) -> bool:
    exponent = constant(node.inputs[1]) if node.op_type == "Pow" else None
    return exponent is not None and bool((np.abs(exponent) <= 1).all())
