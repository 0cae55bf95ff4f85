"""Watching the model's own Python: which functions run, and which exceptions reach them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


@contextmanager
def observing(is_wanted: Callable[[FrameType], bool], seen: Observed) -> Iterator[None]:
    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        if not is_wanted(frame):
            return None
        seen.namespaces[frame.f_code], frame.f_trace_lines = frame.f_globals, False
        return on_event

    def on_event(frame: FrameType, event: str, details: Any) -> Any:
        if event == "exception" and not isinstance(details[1], _SIGNALS):
            seen.errors[frame.f_code, frame.f_lineno] = details[1].with_traceback(details[2])
        return on_event

    debugger = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(debugger)


@contextmanager
def unobserved() -> Iterator[None]:
    """For torch's own tracing machinery, which takes twice as long while it is watched."""
    observer = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(observer)
