"""An aggregation over a few large parts of the edge list, whose messages never exist together."""

from functools import partial

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.fixed.matrix import is_known
from gcn_export.lowering.plain import first_rows, scatter_rows
from gcn_export.lowering.rows import scaled, shape_of_rows
from gcn_export.lowering.scalings import between_scalings
from gcn_export.lowering.tiled.messages import Deferred, rows_at, widest_row

PART = 2**27
"""The most numbers in the messages of a part."""
FEWEST_PARTS = 2  # So that the smallest test takes the loop round, as the largest input does.


@rule("Aggregate")
def lower_in_parts(node: ir.Node, ops: Ops, *, deferred: Deferred) -> ir.Value:
    whole = Aggregate.of(node)
    if whole.width == 1 or is_known(whole):
        raise Refused("its messages are no larger than its edges, or go into tiles")
    return between_scalings(ops, whole, partial(_reduce, deferred=deferred), many_rows=False)


def _reduce(ops: Ops, aggregate: Aggregate, deferred: Deferred) -> ir.Value:
    x, edges = aggregate.x, ops.Size(aggregate.target)
    if x in deferred:
        width = ops.constant(widest_row(x, deferred))
    else:
        width = ops.ReduceProd(shape_of_rows(ops, aggregate, 1), keepdims=0)
    parts = ops.Add(ops.Div(ops.Mul(edges, width), PART), FEWEST_PARTS)

    def add_part(ops: Ops, number: ir.Value, total: ir.Value) -> ir.Value:
        first, end = (ops.Div(ops.Mul(edges, n), parts) for n in (number, ops.Add(number, 1)))

        def part_of(value: ir.Value) -> ir.Value:
            return ops.Slice(value, ops.Unsqueeze(first, [0]), ops.Unsqueeze(end, [0]))

        if x in deferred:
            messages = rows_at(ops, x, ops.Range(first, end, 1), deferred)
        else:
            messages = ops.Gather(x, part_of(aggregate.source)) if aggregate.source else part_of(x)
        weight = aggregate.weight
        if weight is not None and dims(weight)[:1] not in ((), (1,)):
            weight, shape = part_of(weight), ir.Shape([None, *dims(weight)[1:]])
            weight.shape, weight.dtype = shape, ir.DataType.FLOAT
        messages = scaled(ops, messages, weight, aggregate.rank)
        return scatter_rows(ops, aggregate, total, part_of(aggregate.target), messages)

    return ops.fold(parts, first_rows(ops, aggregate), aggregate.rank, add_part)
