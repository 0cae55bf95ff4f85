"""Keeping sizes symbolic where ordinary Python would freeze them.

`int(batch.max()) + 1` and `len(x)` must return real integers, so torch cannot trace them. For the
length of a capture, the modules that make such calls see versions of `int` and `len` that can.
"""

import dis
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch.fx.experimental.symbolic_shapes import (
    has_free_symbols,
    has_free_unbacked_symbols,
    statically_known_true,
)

from gcn_export import internals
from gcn_export.capture.diagnosis import Frozen
from gcn_export.capture.memo import memoized
from gcn_export.capture.observing import Observed
from gcn_export.capture.pyg import is_normalization, traceable_version_of
from gcn_export.signature.blame import is_model_code, locate_here, package_of
from gcn_runtime.contract import MAX_LENGTH


class Selections:
    """Answers `if x[mask].numel() == 0` as for a selection that is not empty, and notes who asked.

    PyG asks only to take shortcuts. The user's own branches are checked afterwards, for which the
    selections with the numbers `emptied` get the other answer.
    """

    def __init__(self, emptied: Container[int]) -> None:
        self.asked: dict[Any, str] = {}
        self._emptied = emptied

    def decide(self, condition: Any, caller: FrameType) -> bool | None:
        if statically_known_true(condition) or statically_known_true(torch.sym_not(condition)):
            return None
        answer = _for_any_filled_size(condition)
        if answer is None or package_of(caller) == "torch_geometric":
            return answer
        expression = internals.expression_of(condition)
        (length,) = expression.free_symbols
        self.asked.setdefault(length, locate_here())
        is_empty = list(self.asked).index(length) in self._emptied
        return bool(expression.subs(length, 0)) if is_empty else answer


@contextmanager
def symbolic_python(eager: Observed, selections: Selections) -> Iterator[None]:
    """`eager` is a run of the model, which shows whose code takes part."""
    with ExitStack() as patches:
        for code, namespace in eager.namespaces.items():
            calls = {op.argval for op in dis.get_instructions(code) if "NULL" in op.argrepr}
            for name in calls & {"int", "len"} - namespace.keys():
                _shadow(patches, namespace, name, {"int": _Int, "len": _len}[name])
            for name in calls:
                if traceable := traceable_version_of(namespace.get(name)):
                    _shadow(patches, namespace, name, traceable)
                elif is_normalization(namespace.get(name)):
                    _shadow(patches, namespace, name, memoized(namespace[name]))
        patches.enter_context(internals.wrapping_cheb_norm(memoized))
        patches.enter_context(internals.without_segment_matmul())
        patches.enter_context(patch.object(torch.sparse, "FloatTensor", torch.sparse_coo_tensor))
        patches.enter_context(_guarded(torch.SymBool, "__bool__", selections.decide))
        for conversion in ("__index__", "__int__", "__float__"):
            patches.enter_context(_guarded(torch.SymInt, conversion, _refuse_number))
        yield


def _shadow(patches: ExitStack, namespace: dict[str, Any], name: str, value: Any) -> None:
    if name in namespace:
        patches.callback(namespace.__setitem__, name, namespace[name])
    else:
        patches.callback(namespace.pop, name)
    namespace[name] = value


class _LikeInt(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, int | torch.SymInt)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is int or other is torch.SymInt

    def __hash__(cls) -> int:
        return hash(int)

    def __call__(cls, value: Any = 0, *base: Any, **options: Any) -> Any:
        if isinstance(value, torch.Tensor):
            value = value.long().item()
        if isinstance(value, torch.SymInt | torch.SymFloat):
            return torch.sym_int(value)
        return int(value, *base, **options)


class _Int(int, metaclass=_LikeInt):
    """`int`, except that a traced number stays traced."""


def _len(value: Any) -> int:
    return value.size(0) if isinstance(value, torch.Tensor) else len(value)


def _guarded(kind: type, method: str, decide: Callable[[Any, FrameType], bool | None]) -> Any:
    """Let `decide` answer, refuse or pass on the calls that model code makes to a method."""
    original = getattr(kind, method, None) or (lambda size: float(int(size)))

    def guarded(value: Any) -> Any:
        caller = sys._getframe(1)
        answer = (
            decide(value, caller) if is_model_code(caller) and has_free_symbols(value) else None
        )
        return original(value) if answer is None else answer

    return patch.object(kind, method, guarded, create=True)


def _for_any_filled_size(condition: Any) -> bool | None:
    """The answer to a question about one selection's length, if it is the same from 1 upwards."""
    expression = internals.expression_of(condition)
    depends_on_values = internals.example_value_of(condition) is None
    if not (
        len(expression.free_symbols) == 1
        and depends_on_values
        and internals.is_about_lengths(condition)
    ):
        return None
    filled = dict.fromkeys(expression.free_symbols, (1, MAX_LENGTH))
    least, most = internals.bounds_of(expression, filled)
    return bool(least) if least == most else None


def _refuse_number(size: torch.SymInt, caller: FrameType) -> None:
    if has_free_unbacked_symbols(size):
        return  # torch refuses these itself.
    raise Frozen(
        "turns the size of an input into a plain Python number, which would freeze it",
        "Use tensor operations in place of loops and `math`, or export with fixed_graph=True",
    )
