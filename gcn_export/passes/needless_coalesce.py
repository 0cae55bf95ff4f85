"""A sum over merged entries equals the sum over the entries as they came, so skip the sort."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.aggregate import Aggregate
from gcn_export.onnx_graph import Ops, dims, made_by, operands
from gcn_export.passes.patterns import factors_of, product


def skip_coalesce(node: ir.Node, ops: Ops) -> ir.Value | None:
    old = Aggregate.of(node)
    merge = made_by(old.target, "Coalesce") if old is not None and old.reduce == "add" else None
    if old is None or merge is None:
        return None
    raw: dict[ir.Value | None, ir.Value] = dict(zip(merge.outputs, operands(merge), strict=True))
    values = merge.outputs[2]
    if old.source is None and old.weight is None and old.x is values:
        return replace(old, target=raw[old.target], x=raw[values]).emit(ops)
    factors = factors_of(old.weight) if old.weight and old.source in raw else []
    lookups = [made_by(factor, "Gather") for factor in factors if factor is not values]
    if factors.count(values) != 1 or not all(_reads_an_end(each, merge) for each in lookups):
        return None  # It counts the entries, or is not linear in their values.

    def unmerged(factor: ir.Value) -> ir.Value:
        if (lookup := made_by(factor, "Gather")) is None:
            return raw[values]
        result = ops.Gather(lookup.inputs[0], raw[lookup.inputs[1]], axis=0)
        result.shape, result.type = raw[values].shape, factor.type
        return result

    weight = product(ops, list(map(unmerged, factors)))
    return replace(old, source=raw[old.source], target=raw[old.target], weight=weight).emit(ops)


def _reads_an_end(lookup: ir.Node | None, merge: ir.Node) -> bool:
    """Whether it is `vector[rows]` or `vector[columns]`, which repeated entries share."""
    return bool(lookup and len(dims(lookup.inputs[0])) == 1 and lookup.inputs[1] in merge.outputs)
