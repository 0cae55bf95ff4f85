"""The plain lowering: gather a row for each edge, and scatter the rows.

It has few operators and no control flow, which suits tiny graphs and GPUs. It must be
`ScatterElements`: with a reduction, ONNX Runtime's `ScatterND` loses updates on several threads.
"""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import fill_of
from gcn_export.ir.reading import dims, made_by, operands, same_shape, used_once
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.rows import neutral_rows, own_rows, scaled, shape_of_rows
from gcn_export.lowering.scalings import between_scalings


@rule("Aggregate")
def lower_to_scatter(node: ir.Node, ops: Ops) -> ir.Value:
    return between_scalings(ops, Aggregate.of(node), _reduce, many_rows=False)


def _reduce(ops: Ops, aggregate: Aggregate) -> ir.Value:
    x, source = aggregate.x, aggregate.source
    messages = x if source is None else ops.Gather(x, source, axis=0)
    messages = scaled(ops, messages, aggregate.weight, aggregate.rank)
    return scatter_rows(ops, aggregate, first_rows(ops, aggregate), aggregate.target, messages)


def first_rows(ops: Ops, aggregate: Aggregate) -> ir.Value:
    """The result before any message has come."""
    has_loops = aggregate.self_weight is not None
    return own_rows(ops, aggregate) if has_loops else neutral_rows(ops, aggregate, aggregate.count)


@rule("Add")
def scatter_onto_addend(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`scatter_add(zeros) + b` for vectors, as in a degree with self-loops, can start from `b`."""
    scatter = made_by(node.inputs[0], "ScatterElements")
    if scatter is None or scatter.attributes.get_string("reduction", "none") != "add":
        return None
    (sums, addend), (start, ids, values) = operands(node), operands(scatter)
    zeros = made_by(start, "ConstantOfShape")
    is_vector = len(dims(sums)) == 1 and sums.dtype == ir.DataType.FLOAT
    if zeros is None or fill_of(start) != 0 or not is_vector:
        return None
    if not used_once(sums):
        raise Refused("the sums are also used without the addend")
    if addend.shape == () and (fill := fill_of(addend)) is not None:
        addend = ops.full(zeros.inputs[0], np.float32(fill))
    elif not same_shape(dims(addend), dims(sums)):
        raise Refused("the addend is neither a constant nor as long as the sums")
    return ops.ScatterElements(addend, ids, values, reduction="add")


def scatter_rows(
    ops: Ops, aggregate: Aggregate, start: ir.Value, target: ir.Value, rows: ir.Value
) -> ir.Value:
    if aggregate.rank > 1:
        shape = shape_of_rows(ops, aggregate, 1)
        target = ops.Expand(ops.Unsqueeze(target, list(range(1, aggregate.rank))), shape)
    return ops.ScatterElements(start, target, rows, axis=0, reduction=aggregate.reduce)
