"""Running the example once, to learn which tensors the model reads and whether it is repeatable."""

import traceback
import warnings
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gcn_export.errors import ExportError
from gcn_export.internals import pytree
from gcn_export.signature.blame import first_line, locate, locate_here
from gcn_export.signature.results import flat_outputs
from gcn_export.signature.template import Template
from gcn_export.signature.working_copy import duplicate

_HALVES = (torch.bfloat16, torch.float16)


class _Unreadable:
    """Stands for a number, to show whether the model looks at it."""

    def __eq__(self, other: object) -> bool:
        raise TypeError

    def __bool__(self) -> bool:
        raise TypeError

    __hash__ = None  # type: ignore[assignment]


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.touched: set[int] = set()
        self.random_at: str | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.touched.update(map(id, pytree.tree_leaves((args, kwargs))))
        if func in (torch.autograd.grad, torch.autograd.backward, Tensor.backward):
            raise ExportError(
                f"Cannot export {locate_here()}.\nIt takes a gradient with autograd, and a file "
                "only runs forwards.\nWrite the derivative out as tensor operations, or return "
                "the value and differentiate it outside the file."
            )
        before = torch.get_rng_state()
        result = func(*args, **kwargs or {})
        if torch.is_autocast_enabled("cpu") and getattr(result, "dtype", None) in _HALVES:
            raise ExportError(
                f"Cannot export {locate_here()}.\nIt runs under autocast, in {result.dtype}, and "
                "a file computes in float32.\nTurn autocast off for the export. For a smaller "
                'file, pass precision="fp16".'
            )
        if self.random_at is None and not torch.equal(before, torch.get_rng_state()):
            self.random_at = locate_here()
        return result


def first_run(model: nn.Module, template: Template) -> tuple[Any, list[str]]:
    """The model's result on the example, and the names of the leaves and numbers that it reads."""

    def run(watcher: _Watcher, emptied: Collection[str] = ()) -> tuple[Any, list[str]]:
        leaves = {
            name: _emptied(leaf) if name in emptied else _private(leaf)
            for name, leaf in template.leaves.items()
        }
        numbers = {name: _Unreadable() for name in template.numbers if name in emptied}
        private = duplicate(model)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"), watcher:
            result = template.call(private, leaves | numbers)
        watcher.touched.update(map(id, pytree.tree_leaves(result)))
        return result, [name for name, leaf in leaves.items() if id(leaf) not in watcher.touched]

    def is_same_without(names: Collection[str]) -> bool:
        try:
            again = run(_Watcher(), names)[0]
        except Exception:  # The model needs one of them.
            return False
        pairs = zip(flat_outputs(result)[1], flat_outputs(again)[1], strict=False)
        return all(a.shape == b.shape and torch.allclose(a, b, equal_nan=True) for a, b in pairs)

    with torch.random.fork_rng(devices=[]):
        result, untouched = run(watcher := _Watcher())
        if watcher.random_at is not None and not is_same_without(()):
            raise ExportError(
                f"{watcher.random_at} draws random numbers in eval mode, so no file can match it. "
                "For dropout, pass training=self.training, or make the nn.Dropout in __init__."
            )
        untouched += [name for name in template.numbers if name in template.attributes]
        # Some readers escape the watcher, such as legacy constructors and C++ extensions.
        if untouched and not is_same_without(untouched):
            untouched = [name for name in untouched if is_same_without([name])]
    template.leaves.update(
        {n: _emptied(leaf) for n, leaf in template.leaves.items() if n in untouched}
    )
    return result, [name for name in template.paths if name not in untouched]


def _private(leaf: Tensor) -> Tensor:
    return leaf.float().clone() if leaf.is_floating_point() else leaf.clone()


def _emptied(leaf: Tensor) -> Tensor:
    """What stands for a tensor that is not read. The example's own value could get frozen in."""
    return torch.empty(0, dtype=leaf.dtype)


def failure_of(error: Exception) -> str:
    return f"{locate(traceback.walk_tb(error.__traceback__))} raised {first_line(error)}"
