"""A sum over merged entries equals the sum over the entries as they came, so skip the sort."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.graph import Ops, made_by


def skip_coalesce(node: ir.Node, ops: Ops) -> ir.Value | None:
    old = Aggregate.of(node)
    merge = made_by(old.target, "Coalesce") if old is not None and old.reduce == "add" else None
    if old is None or merge is None:
        return None
    raw = dict(zip(merge.outputs, merge.inputs, strict=True))
    values = merge.outputs[2]
    if old.source is None and old.weight is None and old.x is values:
        changes = {"x": raw[values]}
    elif old.source in raw and old.weight is values:
        changes = {"source": raw[old.source], "weight": raw[values]}
    else:
        return None  # It counts the entries, or is not linear in their values.
    return replace(old, target=raw[old.target], **changes).emit(ops)  # type: ignore[arg-type]
