"""Finding the user's module and line among the frames of a stack."""

import linecache
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

from torch import nn

_MACHINERY = {"torch", "numpy", "scipy", "sympy", "gcn_export", *sys.stdlib_module_names}


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def is_model_code(frame: FrameType) -> bool:
    """Whether the frame belongs to a model, be it the user's own or a library's such as PyG."""
    return package_of(frame) not in _MACHINERY


def locate(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The innermost line of the user's own code, from frames listed outermost first."""
    inside: list[tuple[FrameType, int]] = []
    for frame, line in frames:
        if package_of(frame) == "gcn_export" and frame.f_code.co_name == "call":
            inside.clear()  # What came before called the exporter, and is no part of the model.
        elif is_model_code(frame):
            inside.append((frame, line))
    own = [entry for entry in inside if not package_of(entry[0]).startswith("torch_geometric")]
    if not inside:
        return "the model"
    frame, line = (own or inside)[-1]
    owners = [f.f_locals.get("self") for f, _ in inside[: inside.index((frame, line)) + 1]]
    modules = [type(owner).__name__ for owner in owners if isinstance(owner, nn.Module)]
    source = linecache.getline(frame.f_code.co_filename, line).strip()
    place = f"{Path(frame.f_code.co_filename).name}, line {line}"
    return f"{modules[-1] if modules else frame.f_code.co_name} ({place}: `{source}`)"


def asking_frame() -> FrameType:
    """The frame that made the present call to torch, from beyond the modes that pass it on."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name in ("__torch_function__", "handle_torch_function"):
        frame = frame.f_back
    return frame


def locate_here() -> str:
    return locate(reversed([*traceback.walk_stack(sys._getframe())]))


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
