"""Functions of torch that look at values or sizes to pick a kernel, written so that they do not."""

import math
from typing import Any

import torch
from torch import Tensor


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "") -> Tensor:
    if p != 2:
        return torch.norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, dim=-1)  # type: ignore[no-any-return]
    # A product needs no tensor of rows by rows by width. In float64, it cancels harmlessly.
    a, b = x1.double(), x2.transpose(-1, -2).double()
    squares = (a * a).sum(-1, keepdim=True) + (b * b).sum(-2, keepdim=True) - 2 * (a @ b)
    return squares.to(x1.dtype).clamp(min=0).sqrt()


def allclose(a: Tensor, b: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """A tensor, so that the `if` or the `assert` that follows asks about it."""
    return torch.isclose(a, b, *args, **kwargs).all()


def equal(a: Tensor, b: Tensor) -> Any:
    return a.shape == b.shape and (a == b).all()


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return input.flatten()[indices.flatten()]
    across = [
        -1 if n == dim % input.dim() else other if isinstance(own, int) and own == 1 else own
        for n, (own, other) in enumerate(zip(input.shape, indices.shape, strict=True))
    ]
    return input.expand(across).gather(dim, indices.expand(across))


def assign(tensor: Tensor, index: Any, value: Any) -> None:
    """`x[start:end] = value`. Only in a read does torch keep such bounds symbolic."""
    items = index if isinstance(index, tuple) else (index,)
    bounds = [end for item in items if isinstance(item, slice) for end in (item.start, item.stop)]
    is_view = not any(isinstance(item, list) or getattr(item, "ndim", 0) for item in items)
    if is_view and any(isinstance(end, Tensor | torch.SymInt) for end in bounds):
        (tensor[index].copy_ if isinstance(value, Tensor) else tensor[index].fill_)(value)
    elif _is_mask(index) and not isinstance(value, Tensor | list | tuple):
        # torch would fill in place, which it cannot trace on a transposed view of unknown size.
        tensor.index_put_((index,), tensor.new_full((), value))
    else:
        tensor[index] = value


def _is_mask(index: Any) -> bool:
    return isinstance(index, Tensor) and index.dtype == torch.bool and index.dim() > 0


class Shape(tuple[Any, ...]):
    """A `torch.Size` that can be joined to a traced count: `x.shape[:1] + (ids.max() + 1,)`."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Shape(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> Shape:
        return Shape((*self, *other))

    def __radd__(self, other: Any) -> Shape:
        return Shape((*other, *self))

    def numel(self) -> Any:
        return math.prod(self)


SUBSTITUTES: dict[Any, Any] = {
    Tensor.__setitem__: assign,
    torch.cdist: cdist,
    **dict.fromkeys([torch.take_along_dim, Tensor.take_along_dim], take_along_dim),
    **dict.fromkeys([torch.allclose, Tensor.allclose], allclose),
    **dict.fromkeys([torch.equal, Tensor.equal], equal),
}
