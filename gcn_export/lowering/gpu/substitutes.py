"""Operators that the CUDA provider gets wrong or runs slowly, and what stands in for each."""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.operators import REDUCTIONS
from gcn_export.ir.reading import constant, dims, fed_by, made_by, operands
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.gpu.blocks import in_whole_blocks, running_sums
from gcn_export.lowering.gpu.replay import MOST_JOINED
from gcn_export.lowering.sorting import INT32, positions


@rule("Compress")
def filter_whole_blocks(node: ir.Node, ops: Ops) -> ir.Value:
    """It fails on an empty mask, and launches as `Gather` does. Whole blocks are safe from both."""
    values, mask = operands(node)
    padded = in_whole_blocks(ops, mask, np.False_)
    kept = ops.Compress(positions(ops, ops.Shape(padded)), padded, axis=0)
    if "axis" not in node.attributes:
        values = ops.Reshape(values, [-1])
    return ops.Gather(values, kept, axis=node.attributes.get_int("axis", 0))


@rule("Clip")
def clip_by_extremes(node: ir.Node, ops: Ops) -> ir.Value:
    """It launches as `Gather` does."""
    value, *bounds = node.inputs
    for extreme, bound in zip((ops.Max, ops.Min), bounds, strict=False):
        value = value if bound is None else extreme(value, bound)
    return ops.Identity(value)


@rule("CumSum")
def sum_up_in_blocks(node: ir.Node, ops: Ops) -> ir.Value:
    """Each element adds up all before it anew, which is quadratic."""
    values = operands(node)[0]
    if len(dims(values)) != 1 or any(each.value for each in node.attributes.values()):
        raise Refused("it is no running sum of a vector")
    wide = ops.Cast(values, to=ir.DataType.DOUBLE)  # Whole numbers are exact up to 2^53.
    return ops.Cast(running_sums(ops, wide), to=values.dtype)


@rule("BatchNormalization")
def normalize_by_arithmetic(node: ir.Node, ops: Ops) -> ir.Value | None:
    """cuDNN takes no empty tensor, as of a graph without edges."""
    x, *statistics = operands(node)
    if node.attributes.get_int("training_mode") or not dims(x):
        return None
    shape = [-1, *[1] * (len(dims(x)) - 2)]
    scale, bias, mean, variance = (ops.Reshape(each, shape) for each in statistics)
    deviation = ops.Sqrt(ops.Add(variance, node.attributes.get_float("epsilon", 1e-5)))
    return ops.Add(ops.Mul(ops.Sub(x, mean), ops.Div(scale, deviation)), bias)


@rule(*REDUCTIONS)
def reduce_then_squeeze(node: ir.Node, ops: Ops) -> ir.Value | None:
    """Over an empty axis, it fails unless the axis is kept."""
    values, *axes = operands(node)
    known = constant(axes[0]) if axes else np.arange(len(dims(values)))
    if node.attributes.get_int("keepdims", 1) or known is None or (axes and not known.size):
        return None
    if dims(values) and all(isinstance(dims(values)[axis], int) for axis in known):
        raise Refused("the axes are never empty")
    return ops.Squeeze(ops.node(node.op_type, [values, *axes], {})[0], *axes)


@rule("EyeLike")
def compare_positions(node: ir.Node, ops: Ops) -> ir.Value:
    """It fails on an empty matrix."""
    like, offset = operands(node)[0], np.int32(node.attributes.get_int("k", 0))
    rows, columns = (positions(ops, ops.Shape(like, start=n, end=n + 1)) for n in (0, 1))
    diagonal = ops.Equal(ops.Unsqueeze(ops.Add(rows, offset), [1]), columns)
    return ops.Cast(diagonal, to=node.outputs[0].dtype)


@rule("ScatterElements")
def spread_narrow_ids(node: ir.Node, ops: Ops) -> ir.Value | None:
    """An id for each element of the messages is the largest tensor there is, so use int32."""
    start, ids, rows = operands(node)
    spread = made_by(ids, "Expand")
    if spread is None or (column := fed_by(spread, "Unsqueeze")) is None:
        return None
    narrow = ops.Unsqueeze(ops.Cast(column.inputs[0], to=INT32), column.inputs[1])
    return ops.node(
        node.op_type, [start, ops.Expand(narrow, spread.inputs[1]), rows], {**node.attributes}
    )[0]


@rule("ScatterElements")
def scatter_in_float64(node: ir.Node, ops: Ops) -> ir.Value | None:
    """It adds one by one, so over a hub's unmerged edges it would round more than the model."""
    start, ids, rows = operands(node)
    is_sum = node.attributes.get_string("reduction", "none") == "add"
    if not is_sum or ir.DataType.FLOAT not in (start.dtype, rows.dtype):
        return None
    start, rows = (ops.Cast(each, to=ir.DataType.DOUBLE) for each in (start, rows))
    total = ops.node(node.op_type, [start, ids, rows], {**node.attributes})[0]
    return ops.Cast(total, to=ir.DataType.FLOAT)


@rule("Concat")
def join_in_groups(node: ir.Node, ops: Ops) -> ir.Value | None:
    """With more inputs, it cannot be captured into a CUDA graph."""
    parts, axis = operands(node), node.attributes.get_int("axis")
    if len(parts) <= MOST_JOINED:
        return None
    while len(parts) > 1:
        starts = range(0, len(parts), MOST_JOINED)
        parts = [ops.Concat(*parts[start : start + MOST_JOINED], axis=axis) for start in starts]
    return parts[0]


RULES = (
    filter_whole_blocks,
    clip_by_extremes,
    sum_up_in_blocks,
    normalize_by_arithmetic,
    reduce_then_squeeze,
    compare_positions,
    spread_narrow_ids,
    join_in_groups,
)
