"""Reading a checkpoint without running any code from it.

torch's restricted loader opens the file, but its parser knows only protocol 2 and few containers.
So it is lent Python's own, which is handed the functions that rebuild tensors and nothing else. A
harmless companion of the weights, such as a numpy scalar, becomes an inert stand-in.
"""

import codecs
import pickle
import re
import warnings
from collections import OrderedDict, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from gcn_export.internals import TENSOR_REBUILDERS, unpickling_with
from gcn_export.signature.blame import first_line
from gcn_runtime import InputError

_REBUILDERS: dict[str, Callable[..., Any]] = {
    **TENSOR_REBUILDERS,
    "torch.Size": torch.Size,
    "collections.OrderedDict": OrderedDict,
    "collections.deque": deque,
    "builtins.set": set,
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
}
_HARMLESS = re.compile(
    r"(numpy|argparse|pathlib|collections|datetime|typing|omegaconf|easydict|(pytorch_)?lightning\w*)\..*"
    r"|torch\.(\w+|torch_version\.\w+|_utils\._rebuild\w+|nn\.parameter\.Parameter)"
    r"|types\.SimpleNamespace"
    r"|builtins\.(dict|list|tuple|frozenset|int|float|complex|str|bool|bytes|bytearray|x?range|slice)"
)


class Skipped(dict[Any, Any]):
    """Stands for an object that is not rebuilt. It keeps items, among which weights may lie."""

    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    __setstate__ = append = extend = __init__


def read_checkpoint(path: Path) -> Any:
    with path.open("rb") as stream:
        is_safetensors = stream.read(9)[8:] == b"{"
    try:
        return load_file(path) if is_safetensors else _read_pickle(path)
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except Exception as error:  # A damaged file can fail in any way.
        raise InputError(f"{path} cannot be read as a checkpoint: {first_line(error)}") from None


def _read_pickle(path: Path) -> Any:
    with (
        unpickling_with(_Unpickler),
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as stream,
    ):
        return torch.load(stream, map_location="cpu", weights_only=True)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Always a new object or an immutable one, since a pickle can set attributes on it."""
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if rebuild := _REBUILDERS.get(path):
            return lambda *args: rebuild(*args)
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        if path == "torch.storage.UntypedStorage":
            return torch.serialization.StorageType("ByteStorage")
        if _HARMLESS.fullmatch(path):
            return type(name, (Skipped,), {})
        raise InputError(
            f"holds a pickled {path}, as a whole saved module does. Loading it would run code. "
            "Where you trust the file and have its classes, save the weights alone: "
            'torch.save(model.state_dict(), "weights.pt")'
        )

    def load(self) -> Any:
        if read_storage := getattr(self, "persistent_load", None):

            def storages_only(key: Any) -> Any:
                if key[0] not in ("storage", b"storage"):
                    raise pickle.UnpicklingError("it refers to something other than a tensor")
                return read_storage(key)

            self.persistent_load = storages_only  # type: ignore[method-assign]
        return super().load()
