"""A GPU adds a node's messages one by one, so the rounding grows with the node's degree."""

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.lowering.plain import scatter_rows


def scatter_on_gpu(
    ops: Ops, aggregate: Aggregate, start: ir.Value, target: ir.Value, rows: ir.Value
) -> ir.Value:
    """A sum that is longer than the model's own is taken in float64, so as to be no less exact."""
    if not aggregate.unmerged:
        return scatter_rows(ops, aggregate, start, target, rows)
    start, rows = (ops.Cast(each, to=ir.DataType.DOUBLE) for each in (start, rows))
    return ops.Cast(scatter_rows(ops, aggregate, start, target, rows), to=ir.DataType.FLOAT)
