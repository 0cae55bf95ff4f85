"""Building a model from `models.py:Net` or `package.module:factory`."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from gcn_export.signature.blame import first_line
from gcn_export.signature.devices import GpuRedirect
from gcn_runtime import InputError

_WORDS = {"true": True, "false": False, "none": None}


def build_model(spec: str, arguments: Sequence[str]) -> tuple[nn.Module, bool]:
    """The model, and whether it came straight from its class and so has random weights."""
    location, _, name = spec.rpartition(":")
    if not location:
        raise InputError(
            f"Name the model as models.py:Net or package.module:factory, not {spec!r}."
        )
    keywords = dict(map(_keyword, arguments))
    try:
        with GpuRedirect(torch.device("cpu")):
            found: Any = reduce(getattr, name.split("."), _import(location))
            model = found if isinstance(found, nn.Module) else found(**keywords)
    except (Exception, SystemExit) as error:  # Whatever the user's code raises is theirs to see.
        hint = " Pass its arguments as --arg name=value." if "argument" in str(error) else ""
        raise InputError(f"Cannot build {spec}: {first_line(error)}.{hint}") from error
    if not isinstance(model, nn.Module):
        raise InputError(f"{spec} gave a {type(model).__name__}, not a torch.nn.Module.")
    if model is found and keywords:
        raise InputError(f"{spec} is a finished model, so --arg would be ignored.")
    return model, isinstance(found, type)


def _import(location: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    if not location.endswith(".py"):
        return importlib.import_module(location)
    path = Path(location).resolve(strict=True)
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").exists():  # Inside a package, so that relative imports work.
        root, parts = root.parent, [root.name, *parts]
    sys.path[:0] = [str(root), str(path.parent)]
    if len(parts) > 1:
        return importlib.import_module(".".join(parts))
    name = path.stem if path.stem.isidentifier() and path.stem not in sys.modules else "users_model"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _keyword(argument: str) -> tuple[str, Any]:
    name, equals, text = argument.partition("=")
    if not equals:
        raise InputError(f"--arg takes name=value, not {argument!r}.")
    try:
        return name.strip(), ast.literal_eval(text.strip())
    except ValueError, SyntaxError:
        return name.strip(), _WORDS.get(text.strip().lower(), text)
