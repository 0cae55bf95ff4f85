"""`A @ (x @ W)` equals `(A @ x) @ W`, so aggregate on the side where the rows are narrower."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.linear import Linear
from gcn_export.ir.reading import dims, same_size, used_once
from gcn_export.ir.rules import Refused, rule

# If others read the wide aggregation too, it stays, and a narrow one comes on top. That pays only
# where the product narrows the rows by this factor.
WORTH_A_COPY = 8


@rule("Gemm", "MatMul")
def narrow_before_aggregating(node: ir.Node, ops: Ops) -> ir.Value | None:
    linear = Linear.of(node)
    if linear is None or (aggregate := Aggregate.behind(linear.x)) is None:
        return None
    _require_commuting(aggregate)
    before, after = linear.widths
    if after * (1 if used_once(linear.x) else WORTH_A_COPY) >= before:
        raise Refused(f"going from width {before} to {after} first would not save enough")
    narrow = replace(linear, x=aggregate.x, bias=None).emit(ops)
    result = replace(aggregate, x=narrow).emit(ops)
    return result if linear.bias is None else ops.Add(result, linear.bias)


@rule("Aggregate")
def aggregate_before_widening(node: ir.Node, ops: Ops) -> ir.Value | None:
    aggregate = Aggregate.of(node)
    if (linear := Linear.of(aggregate.x.producer())) is None:
        return None
    _require_commuting(aggregate)
    before, after = linear.widths
    # At equal widths the product goes last, where ONNX Runtime fuses it with bias and activation.
    if before > after:
        raise Refused(f"the product narrows the rows from {before} to {after}")
    if linear.bias is not None:
        raise Refused("the bias is summed over the neighbours too")
    if not used_once(aggregate.x):
        raise Refused("the product is also used without the aggregation")
    return replace(linear, x=replace(aggregate, x=linear.x).emit(ops)).emit(ops)


def _require_commuting(aggregate: Aggregate) -> None:
    aggregate.require_linear()
    if not same_size(dims(aggregate.x)[0], aggregate.rows):
        raise Refused("the aggregation changes the number of rows, as pooling does")
