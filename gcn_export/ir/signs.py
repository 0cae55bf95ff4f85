"""Whether a tensor of ids can hold a negative number."""

import onnx_ir as ir

from gcn_export.ir.marks import SIGNED
from gcn_export.ir.patterns import fill_of
from gcn_export.ir.reading import constant, operands

# For each operator, the inputs that decide the sign of its result.
_SIGN_FROM = {
    **dict.fromkeys(["Shape", "Size", "NonZero", "Abs"], slice(0)),
    **dict.fromkeys(["Gather", "GatherElements", "Compress", "Slice", "Split"], slice(1)),
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze", "Transpose", "Identity"], slice(1)),
    **dict.fromkeys(["Expand", "Tile", "CumSum", "ReduceMax", "Cast"], slice(1)),
    **dict.fromkeys(["Concat", "Add", "Mul", "Div", "Max", "Min", "Range"], slice(None)),
    "Coalesce": slice(2),
    "Where": slice(1, None),
    "ScatterElements": slice(0, None, 2),
}


def may_be_negative(ids: ir.Value | None) -> bool:
    """The runtime refuses negative node ids, but the model's own arithmetic can make some."""
    pending, seen = [ids], set()
    while pending:
        value = pending.pop()
        if value is None or value in seen or value.dtype == ir.DataType.BOOL:
            continue
        seen.add(value)
        node = value.producer()
        if node is not None and node.op_type in _SIGN_FROM and constant(value) is None:
            pending += operands(node)[_SIGN_FROM[node.op_type]]
        elif _may_start_negative(value):
            return True
    return False


def _may_start_negative(value: ir.Value) -> bool:
    """For a constant, an input, or the result of an operator that can make a sign of its own."""
    if (array := constant(value)) is not None:
        return bool((array < 0).any())
    if (node := value.producer()) is None:
        return bool(value.meta.get(SIGNED))
    return node.op_type != "ConstantOfShape" or (fill_of(value) or 0) < 0
