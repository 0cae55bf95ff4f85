"""Catching, during a trace, the calls that need another route than torch's own."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.overrides import TorchFunctionMode

from gcn_export import internals
from gcn_export.capture import diagonals, extensions, recurrences, segments, substitutes
from gcn_export.capture.diagnosis import Frozen
from gcn_export.capture.observing import unobserved
from gcn_export.capture.questions import Questions, remember_origin
from gcn_export.capture.sparse import Sparse, SparseProxy, SparseSums, unsupported
from gcn_export.internals import pytree
from gcn_export.signature.blame import asking_frame, is_model_code

_PRODUCTS = ("matmul", "mm", "spmm", "_sparse_mm")
_FROM_DENSE = {
    Tensor.to_sparse: torch.sparse_coo,
    Tensor.to_sparse_coo: torch.sparse_coo,
    Tensor.to_sparse_csr: torch.sparse_csr,
}


class Rerouting(TorchFunctionMode):
    """`sizes` are the symbolic lengths that must stay so."""

    def __init__(self, sizes: list[Any], questions: Questions) -> None:
        super().__init__()
        self._sizes, self._questions = sizes, questions

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        leaves = pytree.tree_leaves((args, kwargs))
        if any(isinstance(leaf, SparseProxy) for leaf in leaves):
            args, kwargs = pytree.tree_map_only(
                SparseProxy, lambda proxy: proxy.content, (args, kwargs)
            )
            result = _on_sparse(func, args, kwargs)
        elif func in _FROM_DENSE:
            result = _from_dense(args[0], kwargs.get("layout") or _FROM_DENSE[func])
        elif func in (Tensor.__bool__, Tensor.is_nonzero, torch.is_nonzero):
            return self._questions.about_tensor(args[0], asking_frame())
        elif func is internals.assert_true:
            return self._questions.assert_that(args[0].bool(), like=args[0])
        elif replacement := _REPLACEMENTS.get(func) or extensions.replacement_of(func):
            result = replacement(*args, **kwargs)
            remember_origin(name, args, kwargs, result)
        else:
            with nullcontext() if _may_run_model_code(func, leaves) else unobserved():
                result = func(*args, **kwargs)
            segments.propagate_row_ids(name, args, kwargs, result)
            diagonals.remember_diagonal(name, args, result)
            remember_origin(name, args, kwargs, result)
        if not all(map(has_free_symbols, self._sizes)):
            raise Frozen(
                f"uses {name}, which torch can trace for one size of input only",
                "Replace that operation, or export with fixed_graph=True",
            )
        if type(result) is torch.Size and is_model_code(asking_frame()):
            return substitutes.Shape(result)
        if isinstance(result, Sparse) and result.coalesces_lazily:
            self._questions.puts_off_merging = True
        return SparseProxy(result) if isinstance(result, Sparse | SparseSums) else result


def _may_run_model_code(func: Any, arguments: list[Any]) -> bool:
    module = getattr(func, "__module__", None) or "torch"
    return module.partition(".")[0] != "torch" or any(map(callable, arguments))


def _on_sparse(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    is_property = func.__name__ == "__get__"
    name = func.__self__.__name__ if is_property else func.__name__
    name = name.strip("_") if name.startswith("__") else name
    if name in ("rmul", "radd", "rmatmul"):
        name, args = name[1:], args[::-1]
    if not args or not isinstance(args[0], Sparse | SparseSums):
        return _with_dense_first(name, args, kwargs)
    if not hasattr(args[0], name):
        raise unsupported(name)
    found = getattr(args[0], name)
    return found if is_property else found(*args[1:], **kwargs)


def _with_dense_first(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if name in _PRODUCTS and len(args) == 2:
        dense, sparse = args
        return sparse.t().matmul(dense.mT).mT if dense.dim() > 1 else sparse.t().matmul(dense)
    if name in ("mul", "multiply"):
        return args[1].mul(args[0])
    if name in ("add", "sub"):
        return getattr(torch, name)(args[0], args[1].to_dense(), **kwargs)
    if name in ("addmm", "_sparse_addmm") and isinstance(args[1], Sparse):
        return kwargs.get("beta", 1) * args[0] + kwargs.get("alpha", 1) * args[1].matmul(args[2])
    raise unsupported(name)


def _coo(indices: Any, values: Any, size: Any = None, **options: Any) -> Sparse:
    indices = torch.as_tensor(indices).long()
    values = torch.as_tensor(values, dtype=options.get("dtype"))
    if indices.size(0) != 2 or values.dim() != 1:
        raise unsupported("sparse_coo_tensor with other than two axes")
    shape = torch.Size(size or [indices[row].max().item() + 1 for row in (0, 1)])
    coalesced = bool(options.get("is_coalesced"))
    return Sparse(indices[0], indices[1], values, shape, coalesced=coalesced)


def _csr(
    crow_indices: Tensor, col_indices: Tensor, values: Tensor, size: Any = None, **_: Any
) -> Sparse:
    if size is None or len(size) != 2:
        raise unsupported("sparse_csr_tensor without a size of two axes")
    rows = segments.rows_of(crow_indices, values.size(0))
    return Sparse(rows, col_indices.long(), values, torch.Size(size), torch.sparse_csr, True)


def _from_dense(matrix: Tensor, layout: torch.layout) -> Sparse:
    if matrix.dim() != 2:
        raise unsupported("to_sparse with other than two axes")
    rows, columns = matrix.nonzero().unbind(1)
    return Sparse(rows, columns, matrix[rows, columns], matrix.shape, layout, True)


_REPLACEMENTS: dict[Any, Any] = {
    torch.sparse_coo_tensor: _coo,
    torch.sparse_csr_tensor: _csr,
    internals.coo_to_csr: segments.offsets_of,
    **dict.fromkeys([torch.inverse, Tensor.inverse, torch.linalg.inv], diagonals.inverse),
    Tensor.fill_diagonal_: diagonals.fill_diagonal_,
    **substitutes.SUBSTITUTES,
    **recurrences.SUBSTITUTES,
    internals.segment_reduce: segments.segment_reduce,
    torch.repeat_interleave: segments.repeat_interleave,
    Tensor.repeat_interleave: segments.repeat_interleave,
}
