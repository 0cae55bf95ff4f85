"""Keeping sizes symbolic where ordinary Python would freeze them.

`int(batch.max()) + 1` and `len(x)` must return real integers, so torch cannot trace them. For the
length of a capture, the modules that make such calls see versions of `int` and `len` that can.
"""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch.fx.experimental.symbolic_shapes import (
    has_free_symbols,
    has_free_unbacked_symbols,
)

from gcn_export import internals
from gcn_export.capture.diagnosis import Frozen, Untraceable
from gcn_export.capture.memo import memoized
from gcn_export.capture.observing import Observed
from gcn_export.capture.pyg import is_normalization, traceable_version_of
from gcn_export.capture.questions import Questions
from gcn_export.capture.size_tests import general_answer
from gcn_export.signature.blame import is_model_code


@contextmanager
def symbolic_python(eager: Observed, questions: Questions, *, may_freeze: bool) -> Iterator[None]:
    """`eager` is a run of the model, which shows whose code takes part."""
    utilities = getattr(sys.modules.get("torch_geometric.utils"), "__dict__", {})
    with ExitStack() as patches:
        for code, namespace in eager.namespaces.items():
            calls = {op.argval for op in dis.get_instructions(code) if "NULL" in op.argrepr}
            for name in calls & {"int", "len"} - namespace.keys():
                _shadow(patches, namespace, name, {"int": _Int, "len": _len}[name])
            if internals.skips_hooks_in_a_trace(code):
                _shadow(patches, namespace, "is_compiling", lambda: False)
            # A function is called by its own name, or as an attribute of a module of PyG.
            for holder, name in product([namespace, utilities], code.co_names):
                if traceable := traceable_version_of(holder.get(name)):
                    _shadow(patches, holder, name, traceable)
                elif is_normalization(holder.get(name)):
                    _shadow(patches, holder, name, memoized(holder[name]))
        patches.enter_context(internals.wrapping_cheb_norm(memoized))
        patches.enter_context(internals.without_segment_matmul())
        patches.enter_context(patch.object(torch.sparse, "FloatTensor", torch.sparse_coo_tensor))
        patches.enter_context(_guarded(torch.SymBool, "__bool__", questions.about_sizes))
        patches.enter_context(internals.answering_open_guards(general_answer))
        refuse = _refuse_value if may_freeze else _refuse_number
        for conversion in ("__index__", "__int__", "__float__"):
            patches.enter_context(_guarded(torch.SymInt, conversion, refuse))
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


def _refuse_value(size: torch.SymInt, caller: FrameType) -> None:
    if has_free_unbacked_symbols(size):
        raise Untraceable(
            "turns a number that depends on the values in a tensor into a plain Python number",
            "Use tensor operations in place of loops and `math`",
        )


def _refuse_number(size: torch.SymInt, caller: FrameType) -> None:
    _refuse_value(size, caller)
    raise Frozen(
        "turns the size of an input into a plain Python number, which would freeze it",
        "Use tensor operations in place of loops and `math`, or export with fixed_graph=True",
    )
