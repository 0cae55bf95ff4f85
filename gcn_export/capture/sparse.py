"""A stand-in for a sparse matrix, which torch cannot trace.

It keeps the entries as three dense vectors and implements a short list of operations on them.
Every other operation is refused by name: left to torch, it would act on an empty tensor.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from gcn_export import internals
from gcn_export.capture.coalescing import coalesce
from gcn_export.capture.diagnosis import Untraceable
from gcn_export.capture.segments import offsets_of, repeat_interleave

_TRANSPOSED = {torch.sparse_csr: torch.sparse_csc, torch.sparse_csc: torch.sparse_csr}
_REDUCTIONS = {"mean": "mean", "max": "amax", "amax": "amax", "min": "amin", "amin": "amin"}


class SparseProxy(Tensor):
    """What the model holds. It passes for a tensor; `Rerouting` sends its calls to `content`."""

    content: Sparse | SparseSums

    def __new__(cls, content: Sparse | SparseSums) -> SparseProxy:
        proxy = internals.without_storage(cls)
        proxy.content = content
        return proxy

    def __init__(self, content: Sparse | SparseSums) -> None:
        pass

    @classmethod
    def __torch_dispatch__(cls, func: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        raise unsupported(func.__name__)


def unsupported(operation: str) -> Untraceable:
    return Untraceable(
        f"applies `{operation}` to a sparse tensor, which is not implemented",
        "Apply it to the values() and rebuild the matrix, or move it before the model",
    )


@dataclass(frozen=True)
class SparseSums:
    """The row or column sums of a matrix, which torch returns as a sparse tensor too."""

    dense: Tensor

    def to_dense(self) -> Tensor:
        return self.dense


@dataclass(frozen=True)
class Sparse:
    """A matrix whose public methods are those of a sparse `Tensor`."""

    rows: Tensor
    columns: Tensor
    entries: Tensor
    shape: torch.Size
    layout: torch.layout = torch.sparse_coo
    coalesced: bool = False
    coalesces_lazily: bool = False
    """`coalesce` was called, but the sort waits until the model asks for indices or values."""

    requires_grad = is_cuda = False
    ndim = 2
    dtype = property(lambda self: self.entries.dtype)
    device = property(lambda self: self.entries.device)
    is_sparse = property(lambda self: self.layout == torch.sparse_coo)
    is_sparse_csr = property(lambda self: self.layout == torch.sparse_csr)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return 2

    def is_floating_point(self) -> bool:
        return self.entries.is_floating_point()

    def is_coalesced(self) -> bool:
        return self.coalesced

    def coalesce(self) -> Sparse:
        return self if self.coalesced else replace(self, coalesced=True, coalesces_lazily=True)

    def _coalesced_(self, coalesced: bool) -> Sparse:
        return replace(self, coalesced=coalesced)

    @cached_property
    def _stored(self) -> tuple[Tensor, ...]:
        if not self.coalesces_lazily:
            return self.rows, self.columns, self.entries
        *ends, entries = coalesce(self.rows, self.columns, self.entries.float())
        return *ends, entries.to(self.dtype)

    def indices(self) -> Tensor:
        return torch.stack(self._stored[:2])

    def values(self) -> Tensor:
        if self.layout == torch.sparse_csc:
            raise unsupported("values() of the CSC layout")
        return self._stored[2]

    _indices, _values = indices, values

    def _nnz(self) -> int:
        return self._stored[2].size(0)

    def crow_indices(self) -> Tensor:
        return offsets_of(self._stored[0], self.shape[0])

    def col_indices(self) -> Tensor:
        return self._stored[1]

    def to(self, *args: Any, **kwargs: Any) -> Sparse:
        return replace(self, entries=self.entries.to(*args, **kwargs))

    def float(self) -> Sparse:
        return self.to(torch.float32)

    def type_as(self, other: Tensor) -> Sparse:
        return self.to(other.dtype)

    def detach(self) -> Sparse:
        return self

    cpu = detach

    def clone(self) -> Sparse:
        return replace(self, entries=self.entries.clone())

    def to_sparse(self, *, layout: torch.layout | None = None) -> Sparse:
        layout = layout or torch.sparse_coo
        return self if layout == self.layout else replace(self.coalesce(), layout=layout)

    def to_sparse_coo(self) -> Sparse:
        return self.to_sparse()

    def to_sparse_csr(self) -> Sparse:
        return self.to_sparse(layout=torch.sparse_csr)

    def to_dense(self) -> Tensor:
        rows, columns, entries = self._summable
        return entries.new_zeros(self.shape).index_put((rows, columns), entries, accumulate=True)

    def t(self) -> Sparse:
        rows, columns, entries = self._summable
        layout = _TRANSPOSED.get(self.layout, self.layout)
        shape = torch.Size(self.shape[::-1])
        return Sparse(columns, rows, entries, shape, layout, coalesces_lazily=self.coalesced)

    T = mT = property(t)

    def transpose(self, dim0: int, dim1: int) -> Sparse:
        return self if dim0 % 2 == dim1 % 2 else self.t()

    def mul(self, other: Any) -> Sparse:
        rows, columns, entries = self._summable
        return replace(self, rows=rows, columns=columns, entries=entries * self._at_entries(other))

    def div(self, other: Any) -> Sparse:
        return self.mul(1 / other if not isinstance(other, Sparse) else other)

    def neg(self) -> Sparse:
        return self.mul(-1)

    def add(self, other: Any, *, alpha: Any = 1) -> Sparse:
        if not isinstance(other, Sparse):
            raise unsupported("add with a dense tensor")
        pairs = zip(self._summable, other.mul(alpha)._summable, strict=True)
        rows, columns, entries = map(torch.cat, pairs)
        return Sparse(rows, columns, entries, self.shape, self.layout).coalesce()

    def sub(self, other: Any, *, alpha: Any = 1) -> Sparse:
        return self.add(other, alpha=-alpha)

    def sum(self, dim: Any = None, keepdim: bool = False) -> Tensor | SparseSums:
        rows, columns, entries = self._summable
        dims = {d % 2 for d in ([dim] if isinstance(dim, int) else dim or (0, 1))}
        if len(dims) == 2:
            return entries.sum()
        (summed,) = dims
        sums = entries.new_zeros(self.shape[1 - summed]).index_add(
            0, (columns, rows)[summed], entries
        )
        return SparseSums(sums.unsqueeze(summed) if keepdim else sums)

    def matmul(self, other: Any, reduce: str = "sum") -> Tensor | Sparse:
        if isinstance(other, Sparse):
            return self._times_sparse(other)
        if other.dim() == 1:
            return self._times_dense(other.unsqueeze(1), reduce).squeeze(1)
        return self._times_dense(other, reduce)

    def index_select(self, dim: int, index: Tensor) -> Sparse:
        shape = torch.Size([index.size(0), self.shape[dim]])
        ones = self.entries.new_ones(index.shape)
        selection = Sparse(torch.arange(index.size(0)), index, ones, shape, self.layout)
        return self._times_sparse(selection.t()) if dim % 2 else selection._times_sparse(self)

    def _times_sparse(self, other: Sparse) -> Sparse:
        """Each entry (i, k) meets all those of row k, which lie together once they are merged."""
        rows, middles, entries = coalesce(*self._summable)
        starts, columns, factors = coalesce(*other._summable)
        offsets = offsets_of(starts, other.shape[0])
        counts = (offsets[1:] - offsets[:-1])[middles]
        left = repeat_interleave(counts)
        right = torch.arange(left.size(0)) + (offsets[1:][middles] - counts.cumsum(0))[left]
        shape, products = (
            torch.Size([self.shape[0], other.shape[1]]),
            entries[left] * factors[right],
        )
        return Sparse(rows[left], columns[right], products, shape, self.layout).coalesce()

    def _times_dense(self, other: Tensor, reduce: str) -> Tensor:
        internals.assume(self.shape[1] == other.size(-2))
        rows, columns, entries = self._summable if reduce == "sum" else self._stored
        messages = other.index_select(-2, columns) * entries.unsqueeze(1)
        out: Tensor = messages.new_zeros((*other.shape[:-2], self.shape[0], other.size(-1)))
        if reduce == "sum":
            return out.index_add(-2, rows, messages)
        index = rows.unsqueeze(1).expand_as(messages)
        return out.scatter_reduce(-2, index, messages, _REDUCTIONS[reduce], include_self=False)

    mm = spmm = mv = _sparse_mm = matmul
    multiply, true_divide, truediv, divide, _sparse_sum = mul, div, div, div, sum

    @property
    def _summable(self) -> tuple[Tensor, ...]:
        """The entries for a sum, to which it makes no difference whether repeated ones are merged.

        Once they have been merged, those are used, since the model may have changed `values()`.
        """
        stored: tuple[Tensor, ...] = vars(self).get(
            "_stored", (self.rows, self.columns, self.entries)
        )
        return stored

    def _at_entries(self, factor: Any) -> Any:
        if isinstance(factor, Sparse):
            raise unsupported("an element-wise product with another sparse matrix")
        if not isinstance(factor, Tensor) or factor.dim() == 0:
            return factor
        rows, columns, _ = self._summable
        by_row, by_column = (not (isinstance(n, int) and n == 1) for n in (1, *factor.shape)[-2:])
        if by_row and by_column:
            return factor[rows, columns]
        return (
            factor.reshape(-1)[rows if by_row else columns] if by_row or by_column else factor.sum()
        )


class SparseAttributes(nn.Module):
    """Takes the sparse buffers and attributes out of a model, and lends it stand-ins for them."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._places: list[tuple[Any, Any, tuple[Any, ...]]] = []
        for module in model.modules():
            for table in map(vars(module).__getitem__, (internals.BUFFERS, internals.PARAMETERS)):
                for name in [name for name, value in table.items() if _is_sparse(value)]:
                    vars(module)[name] = table.pop(name)
            lists = [value for value in vars(module).values() if type(value) is list]
            for holder in (vars(module), *lists):
                items = holder.items() if isinstance(holder, dict) else enumerate(holder)
                for key, value in [item for item in items if _is_sparse(item[1])]:
                    self._take(holder, key, value)

    def _take(self, holder: Any, key: Any, matrix: Tensor) -> None:
        if matrix.dim() != 2:
            raise Untraceable(f"holds a sparse tensor with {matrix.dim()} axes", "Store it densely")
        entries, number = matrix.detach().to_sparse_coo(), len(self._places)
        indices, values = internals.stored_entries(entries)
        self.register_buffer(f"indices_{number}", indices.clone())
        self.register_buffer(f"values_{number}", values.clone())
        self._places.append((holder, key, (matrix.shape, matrix.layout, entries.is_coalesced())))
        holder[key] = None

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        for number, (holder, key, form) in enumerate(self._places):
            indices, values = (getattr(self, f"{part}_{number}") for part in ("indices", "values"))
            holder[key] = SparseProxy(Sparse(indices[0], indices[1], values, *form))
        try:
            yield
        finally:
            for holder, key, _ in self._places:
                holder[key] = None


def _is_sparse(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout != torch.strided
