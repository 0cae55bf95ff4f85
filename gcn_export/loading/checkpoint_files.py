"""Reading a checkpoint without running any code from it.

torch's restricted loader does the reading. Where a file names a harmless companion of the weights,
such as a numpy scalar, the loader is given an inert stand-in under that name, never the real thing.
"""

import pickle
import re
import warnings
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from gcn_export.blame import first_line
from gcn_runtime import InputError

_HARMLESS = re.compile(
    r"(numpy|argparse|pathlib|collections|datetime|typing|omegaconf|easydict|(pytorch_)?lightning\w*)\..*"
    r"|types\.SimpleNamespace|(builtins\.)?(dict|list|tuple|set|frozenset|int|float|str|bool|range|slice)"
)


def read_checkpoint(path: Path) -> Any:
    with path.open("rb") as stream:
        is_safetensors = stream.read(9)[8:] == b"{"
    try:
        return load_file(path) if is_safetensors else _read_pickle(path)
    except InputError:
        raise
    except Exception as error:  # A damaged file can fail in any way.
        cause = str(error).partition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
        raise InputError(
            f"{path} cannot be read as a checkpoint: {cause or first_line(error)}"
        ) from None


def _read_pickle(path: Path) -> Any:
    stand_ins: dict[str, type] = {}
    while True:
        allowed: list[Any] = [(kind, _qualified(name)) for name, kind in stand_ins.items()]
        try:
            with (
                torch.serialization.safe_globals(allowed),
                warnings.catch_warnings(action="ignore"),
                path.open("rb") as stream,
            ):
                return torch.load(stream, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            refused = re.search(r"GLOBAL (\S+)", str(error))
            if refused is None or refused[1] in stand_ins:
                raise
        if not _HARMLESS.fullmatch(refused[1]):
            raise InputError(
                f"{path} holds a pickled {refused[1]}, as a whole saved module does. Loading it "
                "would run code. Where you trust the file and have its classes, save the weights "
                'alone: torch.save(model.state_dict(), "weights.pt")'
            )
        stand_ins[refused[1]] = _InertValue if refused[1].startswith("numpy") else _InertMapping


def _qualified(name: str) -> str:
    return name if "." in name else f"builtins.{name}"


class _InertValue:
    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _InertMapping:
    """Gives a plain mapping, the only thing into which the restricted loader will put items."""

    def __new__(cls, *args: Any) -> Any:
        return OrderedDict()
