"""An id of -1 is the last row, in torch as in ONNX, but not in the arithmetic of our lowerings."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.graph import SIGNED, Ops, constant, operands
from gcn_export.ir.patterns import fill_of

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
    """Node ids that come in are not; the result of arithmetic may be."""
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
        return SIGNED in value.metadata_props
    return node.op_type != "ConstantOfShape" or (fill_of(value) or 0) < 0


def count_ids_from_front(node: ir.Node, ops: Ops) -> ir.Value | None:
    old = Aggregate.of(node)
    if old is None or not (may_be_negative(old.source) or may_be_negative(old.target)):
        return None

    def wrapped(ids: ir.Value, length: ir.Value) -> ir.Value:
        if not may_be_negative(ids):
            return ids
        wide = ops.Cast(ids, to=ir.DataType.INT64)
        result = ops.Where(ops.Less(wide, 0), ops.Add(wide, length), wide)
        result.shape, result.dtype = ids.shape, ir.DataType.INT64
        return result

    source = old.source and wrapped(old.source, ops.length(old.x))
    return replace(old, source=source, target=wrapped(old.target, old.count)).emit(ops)
