"""The native operators of `torch_scatter`, in torch's own. Its sum and mean are those already."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gcn_export.capture.diagnosis import Untraceable
from gcn_export.capture.segments import rows_of
from gcn_export.internals import assume

_REDUCTIONS = {"sum": "sum", "mean": "mean", "mul": "prod", "max": "amax", "min": "amin"}


def replacement_of(func: Any) -> Callable[..., Any] | None:
    package, _, name = str(func).partition(".")
    name = name.partition(".")[0]
    if package == "torch_scatter":
        match name.split("_"):
            case ["scatter", reduce] if reduce in _REDUCTIONS:
                return partial(_scatter, reduce)
            case ["segment", reduce, layout] if reduce in _REDUCTIONS:
                return partial(_segment_coo if layout == "coo" else _segment_csr, reduce)
            case ["gather", layout]:
                return _gather_coo if layout == "coo" else _gather_csr
    if package in ("torch_scatter", "torch_sparse", "torch_cluster", "torch_spline_conv", "pyg"):
        raise Untraceable(
            f"calls {package}'s native operator {name}, which has no ONNX form",
            "Write that step with torch operations, or compute it before the model and pass it in",
        )
    return None


def _scatter(
    reduce: str, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: Any
) -> Any:
    """Rows that receive nothing are 0, or 1 in a product, and their argument is `len(src)`."""
    dim %= src.dim()
    index = index[(None,) * dim] if index.dim() == 1 else index
    index = index[(..., *[None] * (src.dim() - index.dim()))].expand_as(src)
    if dim_size is None and out is None:
        dim_size = torch.cat([index.flatten() + 1, index.new_zeros(1)]).max().item()
        assume(dim_size >= 0)
    shape = (*src.shape[:dim], dim_size, *src.shape[dim + 1 :])
    start = src.new_zeros(shape) if out is None else out
    if reduce == "mul" and out is None:  # Without any values, it leaves the zeros.
        start = start + torch.scalar_tensor(src.numel(), dtype=src.dtype).clamp(max=1)
    include_self = out is not None or reduce in ("sum", "mul")
    result = start.scatter_reduce(dim, index, src, _REDUCTIONS[reduce], include_self=include_self)
    if out is not None:
        result = out.copy_(result)
    if reduce not in ("max", "min"):
        return result
    places = torch.arange(src.size(dim))[(..., *[None] * (src.dim() - dim - 1))].expand_as(src)
    winners = torch.where(src == result.gather(dim, index), places, src.size(dim))
    nobody = torch.full(result.shape, src.size(dim), dtype=torch.int64)
    return result, nobody.scatter_reduce(dim, index, winners, "amin")


def _segment_coo(reduce: str, src: Tensor, index: Tensor, out: Tensor | None, dim_size: Any) -> Any:
    return _scatter(reduce, src, index, index.dim() - 1, out, dim_size)


def _segment_csr(reduce: str, src: Tensor, offsets: Tensor, out: Tensor | None) -> Any:
    dim = offsets.dim() - 1
    index = rows_of(_as_vector(offsets), src.size(dim))
    result = _scatter(reduce, src, index, dim, None, offsets.size(-1) - 1)
    if out is not None:
        out.copy_(result[0] if isinstance(result, tuple) else result)
    return result


def _gather_coo(src: Tensor, index: Tensor, out: Tensor | None) -> Tensor:
    result = src.index_select(index.dim() - 1, _as_vector(index))
    return result if out is None else out.copy_(result)


def _gather_csr(src: Tensor, offsets: Tensor, out: Tensor | None) -> Tensor:
    dim, offsets = offsets.dim() - 1, _as_vector(offsets)
    total: Any = offsets[-1].item()
    assume(total >= 0)
    result = src.index_select(dim, rows_of(offsets, total))
    return result if out is None else out.copy_(result)


def _as_vector(ids: Tensor) -> Tensor:
    if any(size != 1 for size in ids.shape[:-1]):
        raise Untraceable("has segments that differ from row to row", "Use scatter_reduce")
    return ids.flatten()
