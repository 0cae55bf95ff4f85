"""`A @ (x @ W)` equals `(A @ x) @ W`, so aggregate on the side where the rows are narrower."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.graph import Ops, dims, same_size, used_once
from gcn_export.passes.linear import Linear

# A wide aggregation that others read too may stay. A narrow copy is then waste, but little.
WORTH_A_COPY = 8


def narrow_before_aggregating(node: ir.Node, ops: Ops) -> ir.Value | None:
    linear = Linear.of(node)
    aggregate = Aggregate.of(linear.x.producer()) if linear else None
    if linear is None or aggregate is None or not _commutes(aggregate):
        return None
    before, after = linear.widths
    if after * (1 if used_once(linear.x) else WORTH_A_COPY) >= before:
        return None
    narrow = replace(linear, x=aggregate.x, bias=None).emit(ops)
    result = replace(aggregate, x=narrow).emit(ops)
    return result if linear.bias is None else ops.Add(result, linear.bias)


def aggregate_before_widening(node: ir.Node, ops: Ops) -> ir.Value | None:
    aggregate = Aggregate.of(node)
    linear = Linear.of(aggregate.x.producer()) if aggregate else None
    if aggregate is None or linear is None or not _commutes(aggregate):
        return None
    before, after = linear.widths
    # At equal widths the product goes last, where ONNX Runtime fuses it with bias and activation.
    if before > after or linear.bias is not None or not used_once(aggregate.x):
        return None
    return replace(linear, x=replace(aggregate, x=linear.x).emit(ops)).emit(ops)


def _commutes(aggregate: Aggregate) -> bool:
    """Pooling commutes too, but the product would then have more rows to work on."""
    return aggregate.is_linear and same_size(dims(aggregate.x)[0], aggregate.rows)
