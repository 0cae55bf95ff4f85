"""`where(count > 0, aggregate(x), 0)`, which `include_self=False` gives, needs no slow `Where`."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.graph import Ops, dims, operands, same_shape, used_once
from gcn_export.ir.patterns import as_vector, fill_of, lies_along


def absorb_row_mask(node: ir.Node, ops: Ops) -> ir.Value | None:
    """A sum takes the mask as a scaling; a maximum is clamped to the fill in the masked rows."""
    if node.op_type != "Where":
        return None
    mask, rows, other = operands(node)
    old, fill = Aggregate.of(rows.producer()), fill_of(other)
    if old is None or fill is None or old.rank == 1 or not lies_along(mask, 0, old.rank):
        return None
    if not same_shape(dims(rows), dims(node.outputs[0])):
        return None  # The mask or the fill broadcasts the rows.
    if old.reduce != "add":
        bounds = (ops.Where(as_vector(ops, mask), kept, fill) for kept in (-np.inf, np.inf))
        low, high = (ops.Unsqueeze(bound, list(range(1, old.rank))) for bound in bounds)
        return ops.Min(ops.Max(rows, low), high)
    if fill != 0 or not old.is_linear or not used_once(rows):
        return None
    mask = as_vector(ops, mask)
    scale = ops.Where(mask, old.target_scale or 1.0, 0.0)
    scale.shape, scale.dtype = mask.shape, ir.DataType.FLOAT
    return replace(old, target_scale=scale).emit(ops)
