"""An id of -1 is the last row, in torch as in ONNX, but not in the arithmetic of our lowerings."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.rules import rule
from gcn_export.ir.signs import may_be_negative


@rule("Aggregate")
def count_ids_from_front(node: ir.Node, ops: Ops) -> ir.Value | None:
    old = Aggregate.of(node)
    if not (may_be_negative(old.source) or may_be_negative(old.target)):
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
