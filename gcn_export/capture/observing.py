"""Watching the model's own Python: which functions run, and which exceptions reach them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

# Loops and look-ups use these as signals, and torch makes look-ups of its own while it traces.
_SIGNALS = (StopIteration, GeneratorExit, AttributeError, KeyError)


@dataclass
class Observed:
    namespaces: dict[CodeType, dict[str, Any]] = field(default_factory=dict)
    """The globals of each function that ran."""
    errors: dict[tuple[CodeType, int], BaseException] = field(default_factory=dict)
    """The exception, if any, that each line met."""


def observing(
    is_wanted: Callable[[FrameType], bool], seen: Observed
) -> AbstractContextManager[None]:
    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        if not is_wanted(frame):
            return None
        seen.namespaces[frame.f_code], frame.f_trace_lines = frame.f_globals, False
        return on_event

    def on_event(frame: FrameType, event: str, details: Any) -> Any:
        if event == "exception" and not isinstance(details[1], _SIGNALS):
            seen.errors[frame.f_code, frame.f_lineno] = details[1].with_traceback(details[2])
        return on_event

    return _tracing_with(on_call)


def unobserved() -> AbstractContextManager[None]:
    """For torch's own tracing machinery, which is much slower while it is watched."""
    return _tracing_with(None)


@contextmanager
def _tracing_with(function: Callable[..., Any] | None) -> Iterator[None]:
    earlier = sys.gettrace()
    sys.settrace(function)
    try:
        yield
    finally:
        sys.settrace(earlier)
