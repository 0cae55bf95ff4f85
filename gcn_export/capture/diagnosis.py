"""Turning the exporter's pages of logs into the user's module, the line and a way out."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from gcn_export.errors import ExportError
from gcn_export.internals import TorchDispatchMode
from gcn_export.signature.blame import first_line, locate, locate_here

Rehearsal = Callable[..., object]


class Untraceable(Exception):
    """Raised inside the user's code: `what` that line does, and the `cure`."""

    def __init__(self, what: str, cure: str) -> None:
        super().__init__(what, cure)


class Frozen(Untraceable):
    """The line fixes the length of an axis that was meant to vary."""


def branch_on_values() -> Untraceable:
    return Untraceable(
        "lets Python decide something from the values in a tensor, as in a branch or a loop",
        "Use torch.where, masks or scatter operations, which work for all values",
    )


@contextmanager
def explaining_trace() -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except (Exception, SystemExit) as last:
        error = _first_failure(last)
        raise refusal(locate(traceback.walk_tb(error.__traceback__)), error) from error


def _first_failure(error: BaseException) -> BaseException:
    """A model's `except` may ask about values to word an error, and so bury the real one."""
    while isinstance(error, Untraceable) and error.__context__ is not None:
        error = error.__context__
    return error


def refusal(place: str, cause: BaseException) -> ExportError:
    what, cure = _reason(cause)
    error = ExportError(f"Cannot export {place}.\nIt {what}.\n{cure}.")
    error.__cause__ = cause
    return error


def _reason(error: BaseException) -> tuple[str, ...]:
    if isinstance(error, Untraceable):
        return error.args
    if "numpy" in str(error):
        return (
            "takes a detour through numpy, which cannot be traced",
            "Write that step with torch operations, or move it before the model",
        )
    if isinstance(error, GuardOnDataDependentSymNode):
        if "Could not guard" in str(error):
            return branch_on_values().args
        return (
            "needs a size that depends on the values in a tensor to be a plain number",
            "Pad to a size that is known beforehand, or use scatter operations, which need none",
        )
    if "Constraints violated" in str(error):
        return (
            "uses an operation that torch can trace for one size of graph only",
            "Replace that operation, or export with fixed_graph=True",
        )
    return f"cannot be traced: {first_line(error)}", "Rewrite that step with plain torch operations"


@contextmanager
def explaining_translation(rehearse: Rehearsal) -> Iterator[None]:
    """`rehearse` runs the model eagerly, which shows the line that uses an operator."""
    try:
        yield
    except Exception as error:
        causes: list[BaseException] = [error]
        while causes[-1].__cause__ is not None:
            causes.append(causes[-1].__cause__)
        story = "\n".join(map(str, reversed(causes)))
        operator = re.search(r"(?:aten|prims)(?:\.|::)(\w+)", story)
        name = operator[1] if operator else "an operation"
        cause = (
            "has no ONNX form"
            if "No ONNX function" in story
            else f"cannot be translated here ({first_line(causes[-1])[:150]})"
        )
        raise ExportError(
            f"Cannot export {_caller_of(name, rehearse) or _last_line_in(story)}.\n"
            f"It comes down to {name}, which {cause}.\n"
            "Write that step with other operations, or move it out of the model."
        ) from error


def _caller_of(operator: str, rehearse: Rehearsal) -> str | None:
    places = []

    class Finder(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if func.__name__.partition(".")[0].strip("_") == operator.strip("_"):
                places.append(locate_here())
            return func(*args, **kwargs or {})

    rehearse(mode=Finder())  # type: ignore[no-untyped-call]
    return places[0] if places else None


def _last_line_in(story: str) -> str:
    """torch quotes the `forward` methods in which a failing node was made."""
    frames = re.findall(r'File "(.+)", line (\d+), in forward\n\s*(.+)', story)
    own = [frame for frame in frames if not re.search(r"/(torch\w*|gcn_export)/", frame[0])]
    return (
        f"the model ({Path(own[-1][0]).name}, line {own[-1][1]}: `{own[-1][2]}`)"
        if own
        else "the model"
    )
