"""`where(count > 0, aggregate(x), 0)`, which `include_self=False` gives, needs no slow `Where`."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import as_vector, fill_of, lies_along
from gcn_export.ir.reading import dims, operands, same_shape, used_once
from gcn_export.ir.rules import Refused, rule


@rule("Where")
def absorb_row_mask(node: ir.Node, ops: Ops) -> ir.Value | None:
    """A sum takes the mask as a scaling; a maximum is clamped to the fill in the masked rows."""
    mask, rows, other = operands(node)
    old, fill = Aggregate.behind(rows), fill_of(other)
    if old is None or fill is None or old.rank == 1:
        return None
    if not lies_along(mask, 0, old.rank):
        raise Refused("the mask does not pick whole rows")
    if not same_shape(dims(rows), dims(node.outputs[0])):
        raise Refused("the mask or the fill broadcasts the rows")
    if old.reduce != "add":
        bounds = (ops.Where(as_vector(ops, mask), kept, fill) for kept in (-np.inf, np.inf))
        low, high = (ops.Unsqueeze(bound, list(range(1, old.rank))) for bound in bounds)
        return ops.Min(ops.Max(rows, low), high)
    if fill != 0 or not old.is_linear:
        raise Refused("only a fill of 0 in a plain sum is a scaling")
    if not used_once(rows):
        raise Refused("the sum is also used without the mask")
    mask = as_vector(ops, mask)
    scale = ops.Where(mask, old.target_scale or 1.0, 0.0)
    scale.shape, scale.dtype = mask.shape, ir.DataType.FLOAT
    return replace(old, target_scale=scale).emit(ops)
