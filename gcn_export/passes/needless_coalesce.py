"""A sum over merged entries equals the sum over the entries as they came, so skip the sort."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.marks import UNMERGED
from gcn_export.ir.reading import made_by
from gcn_export.ir.rules import Refused, rule


@rule("Aggregate")
def skip_coalesce(node: ir.Node, ops: Ops) -> ir.Value | None:
    old = Aggregate.of(node)
    if (merge := made_by(old.target, "Coalesce")) is None:
        return None
    if old.reduce != "add":
        raise Refused(f"the {old.reduce} of merged entries is not that of their parts")
    raw = dict(zip(merge.outputs, merge.inputs, strict=True))
    values = merge.outputs[2]
    if old.source is None and old.weight is None and old.x is values:
        changes = {"x": raw[values]}
    elif old.source in raw and old.weight is values:
        changes = {"source": raw[old.source], "weight": raw[values]}
    else:
        raise Refused("the sum counts the entries, or is not linear in their values")
    ops.graph.meta[UNMERGED] = True
    return replace(old, target=raw[old.target], **changes).emit(ops)  # type: ignore[arg-type]
