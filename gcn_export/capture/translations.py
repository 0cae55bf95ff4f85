"""Our own translations of PyTorch's indexing and scattering operators.

The stock ones give `ScatterND`, whose reductions lose updates on several threads, and turn a mean
into an overwrite. Here every scatter becomes `ScatterElements`, and every simple index becomes
`Gather` or `Compress`, so the passes have one form of each to recognise.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset18
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from gcn_export.capture.coalescing import coalesce_node
from gcn_export.capture.elementwise import ELEMENTWISE
from gcn_export.capture.recurrences import RECURRENCES
from gcn_export.capture.size_arithmetic import SIZE_ARITHMETIC
from gcn_export.internals import aten_index, traced_tensor_of

op: Any = opset18
aten = torch.ops.aten
Value = Any

_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}


def index(self: Value, indices: Sequence[Value]) -> Value:
    """`x[ids]`, `x[:, mask]` and every other advanced index."""
    axis, *others = (axis for axis, each in enumerate(indices) if each is not None)
    if not others and indices[axis].dtype != ir.DataType.BOOL:
        return op.Gather(self, indices[axis], axis=axis)
    if _only_indexed_axis(indices) is None:
        return aten_index(self, _without_masks(indices))
    return op.Compress(self, indices[axis], axis=axis)


def index_put(
    self: Value, indices: Sequence[Value], values: Value, accumulate: bool = False
) -> Value:
    """`x[ids] = values`, where the last of repeated ids wins, or where they add up."""
    reduction = "add" if accumulate else "none"
    axis = _only_indexed_axis(indices)
    is_mask = len(indices) == 1 and indices[0].dtype == ir.DataType.BOOL
    if is_mask and len(values.shape) == 0:
        trailing = list(range(len(indices[0].shape), len(self.shape)))
        mask = op.Unsqueeze(indices[0], trailing) if trailing else indices[0]
        return op.Where(mask, op.Add(self, values) if accumulate else values, self)
    if axis is not None:
        (ids,) = _without_masks([indices[axis]])
        before, after = op.Shape(self, end=axis), op.Shape(self, start=axis + 1)
        if len(values.shape) != len(self.shape) or 1 in values.shape:
            values = op.Expand(values, op.Concat(before, op.Shape(ids), after, axis=0))
        return _scatter_slices(self, axis, ids, values, reduction)
    numbered = op.Reshape(op.Range(0, op.Size(self), 1), op.Shape(self), allowzero=True)
    numbered.shape, numbered.dtype = self.shape, ir.DataType.INT64
    places = aten_index(numbered, _without_masks(indices))
    flat = [op.Reshape(v, [-1]) for v in (self, places, op.Expand(values, op.Shape(places)))]
    return op.Reshape(
        op.ScatterElements(*flat, reduction=reduction), op.Shape(self), allowzero=True
    )


def index_add(self: Value, dim: int, index: Value, source: Value, alpha: float = 1.0) -> Value:
    if alpha != 1:
        source = op.Mul(source, op.CastLike(alpha, source))
    return _scatter_slices(self, dim, index, source, "add")


def index_reduce(
    self: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool = True
) -> Value:
    return _reduced(
        self, dim, _spread(index, source, dim, len(self.shape)), source, reduce, include_self
    )


def scatter_add(self: Value, dim: int, index: Value, src: Value) -> Value:
    return scatter_reduce(self, dim, index, src, "sum")


def scatter_reduce(
    self: Value, dim: int, index: Value, src: Value, reduce: str, include_self: bool = True
) -> Value:
    if _may_be_larger(src, index):  # torch then reads only as much of it as there are ids.
        src = op.Slice(src, [0] * len(src.shape), op.Shape(index))
        src.shape = index.shape
    return _reduced(self, dim, index, src, reduce, include_self)


def bincount(self: Value, weights: Value | None = None, minlength: Value = 0) -> Value:
    with_floor = op.Concat(op.Add(self, 1), op.Reshape(minlength, [-1]), axis=0)
    if weights is None:
        weights = op.Expand(op.Constant(value_int=1), op.Shape(self))
    zeros = op.Expand(op.CastLike(0, weights), op.ReduceMax(with_floor))
    return op.ScatterElements(zeros, self, weights, reduction="add")


def diagonal_scatter(
    self: Value, src: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    """What `a.diagonal().add_(1)` comes down to."""
    rank = len(self.shape)
    if offset or {dim1 % rank, dim2 % rank} != {rank - 2, rank - 1}:
        raise NotImplementedError("only the main diagonal of the last two axes can be written")
    ids = op.Range(0, op.Squeeze(op.Shape(src, start=-1), [0]), 1)
    return op.Where(op.Equal(op.Unsqueeze(ids, [1]), ids), op.Unsqueeze(src, [-1]), self)


def sort(self: Value, stable: bool | None = None, dim: int = -1, descending: bool = False) -> Value:
    """`TopK` is stable by its spec: of equal values, the earlier comes first."""
    dim %= len(self.shape)
    length = op.Shape(self, start=dim, end=dim + 1)
    if self.dtype != ir.DataType.BOOL:
        return op.TopK(self, length, axis=dim, largest=int(descending))
    keys = op.Cast(self, to=ir.DataType.INT32)
    values, order = op.TopK(keys, length, axis=dim, largest=int(descending))
    return op.CastLike(values, self), order


def any_(self: Value, dim: Any = None, keepdim: bool = False) -> Value:
    """By a sum. The stock maximum is true of an empty tensor."""
    ones = op.Cast(op.Cast(self, to=ir.DataType.BOOL), to=ir.DataType.FLOAT)
    axes = None if dim is None or not len(self.shape) else np.ravel(dim).tolist()
    return op.Greater(op.ReduceSum(ones, axes, keepdims=int(keepdim)), 0.0)


def all_(self: Value, dim: Any = None, keepdim: bool = False) -> Value:
    fails = op.Not(op.Cast(self, to=ir.DataType.BOOL))
    fails.shape, fails.dtype = self.shape, ir.DataType.BOOL
    return op.Not(any_(fails, dim, keepdim))


def _reduced(
    self: Value, dim: int, index: Value, src: Value, reduce: str, include_self: bool
) -> Value:
    def filled(value: float, like: Value) -> Value:
        scalar = op.Constant(value=ir.tensor(np.array(value, self.dtype.numpy())))
        full = op.Expand(scalar, op.Shape(like))
        full.shape, full.dtype = like.shape, self.dtype
        return full

    def scattered(start: Value, updates: Value, reduction: str) -> Value:
        out = op.ScatterElements(start, index, updates, axis=dim, reduction=reduction)
        out.shape, out.dtype = self.shape, self.dtype
        return out

    start = self if include_self else filled(_neutral(reduce, self.dtype), self)
    result = scattered(start, src, _REDUCTIONS[reduce])
    if include_self and reduce != "mean":
        return result
    count = scattered(filled(include_self, self), filled(1, index), "add")
    if reduce == "mean":
        divisor = op.Max(count, op.CastLike(1, count))
        if self.dtype.is_integer():  # torch rounds down, ONNX towards zero.
            result = op.Sub(result, op.Mod(result, divisor))
        result = op.Div(result, divisor)
    return (
        result if include_self else op.Where(op.Greater(count, op.CastLike(0, count)), result, self)
    )


def _may_be_larger(src: Value, index: Value) -> bool:
    """`a[mask]` and `b[mask]` get two symbols for one length, so such lengths count as equal."""

    def is_masked(value: Value, axis: int) -> bool:
        traced = traced_tensor_of(value)
        return traced is not None and has_free_unbacked_symbols(traced.shape[axis])

    return any(
        a != b and not (is_masked(src, axis) and is_masked(index, axis))
        for axis, (a, b) in enumerate(zip(src.shape, index.shape, strict=True))
    )


def _neutral(reduce: str, dtype: ir.DataType) -> Any:
    if reduce in ("amax", "amin"):
        lowest, highest = (dtype.min, dtype.max) if dtype.is_integer() else (-np.inf, np.inf)
        return lowest if reduce == "amax" else highest
    return 1 if reduce == "prod" else 0


def _scatter_slices(self: Value, axis: int, ids: Value, updates: Value, reduction: str) -> Value:
    index = _spread(ids, updates, axis, len(self.shape))
    return op.ScatterElements(self, index, updates, axis=axis, reduction=reduction)


def _spread(ids: Value, like: Value, axis: int, rank: int) -> Value:
    """`ids` [E] laid along `axis` and repeated to the shape of `like`."""
    if rank == 1:
        return ids
    column = op.Unsqueeze(ids, [other for other in range(rank) if other != axis % rank])
    spread = op.Expand(column, op.Shape(like))
    spread.shape, spread.dtype = like.shape, ids.dtype
    return spread


def _only_indexed_axis(indices: Sequence[Value]) -> int | None:
    axes = [axis for axis, each in enumerate(indices) if each is not None]
    return axes[0] if len(axes) == 1 and len(indices[axes[0]].shape) == 1 else None


def _without_masks(indices: Sequence[Value]) -> list[Value]:
    """`indices` with each mask replaced by where it is true, as one vector an axis."""
    replaced = []
    for each in indices:
        if each is None or each.dtype != ir.DataType.BOOL:
            replaced.append(each)
            continue
        for axis in range(len(each.shape)):
            if len(each.shape) == 1:
                positions = op.Compress(op.Range(0, op.Size(each), 1), each, axis=0)
            else:
                positions = op.Gather(op.NonZero(each), axis)
            positions.shape, positions.dtype = ir.Shape([None]), ir.DataType.INT64
            replaced.append(positions)
    return replaced


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    **ELEMENTWISE,
    **SIZE_ARITHMETIC,
    **RECURRENCES,
    aten.index.Tensor: index,
    aten.index_put.default: index_put,
    aten.index_add.default: index_add,
    aten.index_reduce.default: index_reduce,
    aten.scatter_add.default: scatter_add,
    aten.scatter_reduce.two: scatter_reduce,
    aten.diagonal_scatter.default: diagonal_scatter,
    aten.bincount.default: bincount,
    aten.sort.stable: sort,
    **dict.fromkeys([aten.any.default, aten.any.dim, aten.any.dims], any_),
    **dict.fromkeys([aten.all.default, aten.all.dim, aten.all.dims], all_),
    torch.ops.gcn_export.coalesce.default: coalesce_node,
}
