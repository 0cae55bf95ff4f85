"""The provider's `Gather` launches `ceil(float32(count) / 256)` blocks.

If float32 rounds the count down, the last values are never written, as for 357,071 rows of 47.
`GatherElements` and `Slice` count in integers, so they stand in wherever that could happen.
"""

import math

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import constant, dims, operands
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.gpu.limits import exact_up_to


@rule("Gather")
def gather_by_elements(node: ir.Node, ops: Ops, *, most: int) -> ir.Value:
    """No tensor of the graph has more than `most` elements."""
    (table, ids), result = operands(node), node.outputs[0]
    is_static = result.shape is not None and result.shape.is_static()
    if (math.prod(dims(result)) if is_static else most) <= exact_up_to(dims(result)):
        raise Refused("float32 holds its count exactly")
    axis = node.attributes.get_int("axis", 0)
    if (index := constant(ids)) is not None and index.ndim == 0:
        end = int(index) + 1 or np.iinfo(np.int64).max
        return ops.Squeeze(ops.Slice(table, [int(index)], [end], [axis]), [axis])
    if len(dims(table)) == len(dims(ids)) == 1:
        return ops.GatherElements(table, ids)
    before, after = _axes_around(ops, table, axis)
    narrow = ops.Cast(ids, to=ir.DataType.INT32)
    spread = ops.Reshape(narrow, _along(ops, table, axis))
    if any(not isinstance(part, list) or math.prod(part) != 1 for part in (before, after)):
        spread = ops.Expand(spread, _joined(ops, before, [1], after))
    rows = ops.GatherElements(table, spread, axis=axis)
    if len(dims(ids)) == 1:
        return rows
    return ops.Reshape(rows, _joined(ops, before, ops.Shape(ids), after), allowzero=1)


Lengths = list[int] | ir.Value


def _axes_around(ops: Ops, table: ir.Value, axis: int) -> list[Lengths]:
    def lengths(start: int, end: int) -> Lengths:
        known = list(dims(table)[start:end])
        is_static = table.shape is not None and all(isinstance(size, int) for size in known)
        return known if is_static else ops.Shape(table, start=start, end=end)

    return [lengths(0, axis), [] if axis == -1 else lengths(axis + 1, 2**31)]


def _along(ops: Ops, table: ir.Value, axis: int) -> ir.Value:
    """The shape in which a vector lies along that axis of the table."""
    if rank := len(dims(table)):
        return ops.constant([-1 if each == axis % rank else 1 for each in range(rank)])
    ones = ops.full(ops.Shape(ops.Shape(table)), np.int64(1))
    return ops.ScatterElements(ones, [axis], [-1], reduction="min")


def _joined(ops: Ops, *parts: Lengths) -> ir.Value:
    if all(isinstance(part, list) for part in parts):
        return ops.constant([size for part in parts if isinstance(part, list) for size in part])
    return ops.Concat(*(part for part in parts if part != []), axis=0)
