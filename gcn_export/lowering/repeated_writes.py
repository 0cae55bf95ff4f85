"""In `x[ids] = rows`, the last of repeated ids wins. In ONNX that is undefined, and a GPU races.

So find each place's last writer by a maximum, which takes no order, and gather from it.
"""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import as_vector, is_arange, lies_along
from gcn_export.ir.reading import axis_of, constant, dims, made_by, operands, same_shape
from gcn_export.ir.rules import Refused, rule


@rule("ScatterElements")
def gather_from_last_writer(node: ir.Node, ops: Ops) -> ir.Value | None:
    if node.attributes.get_string("reduction", "none") != "none":
        return None
    (old, ids, new), axis = operands(node), axis_of(node)
    if not _writes_whole_slices(old, ids, axis):
        numbered = ops.Reshape(ops.Range(0, ops.Size(old), 1), ops.Shape(old), allowzero=1)
        places = ops.GatherElements(numbered, ids, axis=axis)
        flat, places, new = (ops.Reshape(each, [-1]) for each in (old, places, new))
        result = _assigned(ops, flat, places, new, 0, "GatherElements")
        return ops.Reshape(result, ops.Shape(old), allowzero=1)
    vector = as_vector(ops, ids)
    if _are_distinct(vector):
        raise Refused("no id occurs twice")
    return _assigned(ops, old, vector, new, axis, "Gather" if dims(old)[1:] else "GatherElements")


def _assigned(
    ops: Ops, old: ir.Value, ids: ir.Value, new: ir.Value, axis: int, gather: str
) -> ir.Value:
    both = ops.Concat(old, new, axis=axis)
    count, total = (ops.Squeeze(ops.Shape(v, start=axis, end=axis + 1)) for v in (old, both))
    writers = ops.Range(0, count, 1), ids, ops.Range(count, total, 1)
    last = ops.ScatterElements(*writers, reduction="max")
    return ops.node(gather, [both, last], {"axis": axis})[0]


def _writes_whole_slices(old: ir.Value, ids: ir.Value, axis: int) -> bool:
    others = [dims(value)[:axis] + dims(value)[axis + 1 :] for value in (old, ids)]
    return same_shape(*others) and lies_along(ids, axis, len(dims(old)))


def _are_distinct(ids: ir.Value) -> bool:
    if (known := constant(ids)) is not None:
        return bool(len(np.unique(known)) == known.size and known.min(initial=0) >= 0)
    filtered = made_by(ids, "Compress")  # As for `x[mask] = rows`.
    return is_arange(filtered.inputs[0] if filtered else ids)
