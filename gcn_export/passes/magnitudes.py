"""Which factors may be inverted, or moved across a sum, without leaving the range of float32.

Counts such as degrees may, and so may a square root, which spans only half of the exponents. Other
values that come from the caller's floats may not: 1 / 1e-40 is infinite.
"""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.reading import constant, operands

LARGEST = 1e12

_KEEP_SIZE = {
    *("Reshape", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Expand", "Tile", "Cast"),
    *("Gather", "GatherElements", "Compress", "Slice", "Concat", "Where", "ConstantOfShape"),
    *("Add", "Max", "Min", "Clip", "Neg", "Abs", "Reciprocal", "ReduceSum"),
    *("ScatterElements", "Coalesce"),
}
_PRODUCTS = ("Mul", "Div", "Aggregate")


def is_moderate(value: ir.Value) -> bool:
    """Whether `value` is a root of anything, or is computed from counts and ordinary constants.

    A product of two roots is not moderate, since it spans all of the exponents again.
    """
    pending, seen = [(value, True)], set()
    while pending:
        value, may_be_root = step = pending.pop()
        if step in seen or (value.dtype is not None and not value.dtype.is_floating_point()):
            continue
        seen.add(step)
        if (array := constant(value)) is not None:
            sizes = np.abs(array[np.isfinite(array) & (array != 0)])
            if (sizes > LARGEST).any() or (sizes < np.float32(1 / LARGEST)).any():
                return False
        elif (node := value.producer()) is None:
            return False
        elif not (may_be_root and _power(node) <= 0.5):
            if node.op_type not in (*_KEEP_SIZE, *_PRODUCTS) and _power(node) > 1:
                return False
            is_product = node.op_type in _PRODUCTS and not _only_scales(node)
            pending += [(each, may_be_root and not is_product) for each in operands(node)]
    return True


def _only_scales(node: ir.Node) -> bool:
    """Whether one factor of the product is a constant, as in `1 / root`."""
    return node.op_type != "Aggregate" and any(constant(v) is not None for v in node.inputs)


def _power(node: ir.Node) -> float:
    """The size of the constant power to which the node raises its input, if it does."""
    if node.op_type == "Sqrt":
        return 0.5
    exponent = constant(node.inputs[1]) if node.op_type == "Pow" else None
    return np.inf if exponent is None else float(np.abs(exponent).max())
