"""What a model returns, as a list of named tensors and the form in which they are nested."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gcn_export.errors import ExportError
from gcn_runtime.contract import Nest
from gcn_runtime.inputs.nesting import key_of


def flat_outputs(result: Any) -> tuple[list[str], list[Tensor]]:
    found: list[tuple[tuple[str, ...], Tensor]] = []
    _walk(result, (), found)
    prefix = () if isinstance(result, Mapping) else ("output",)
    names: list[str] = []
    for name in ("_".join((*prefix, *path)) for path, _ in found):
        names.append(f"{name}_{len(names)}" if name in names else name)
    return names, [tensor for _, tensor in found]


def form_of(result: Any) -> Nest:
    form = _walk(result, (), [])
    if not form.tensors:
        raise ExportError("The model returns no tensor.")
    return form


def _walk(value: Any, path: tuple[str, ...], found: list[tuple[tuple[str, ...], Tensor]]) -> Nest:
    if isinstance(value, Tensor) and value.layout == torch.strided:
        found.append((path, value))
        return Nest()
    if value is None:
        return Nest("none")
    if isinstance(value, tuple | list):
        steps = getattr(value, "_fields", range(len(value)))
        items = (_walk(v, (*path, str(step)), found) for step, v in zip(steps, value, strict=True))
        return Nest("list" if isinstance(value, list) else "tuple", tuple(items))
    if isinstance(value, Mapping):
        items = (_walk(item, (*path, key_of(key)), found) for key, item in value.items())
        return Nest("dict", tuple(items), tuple(map(_storable, value)))
    kind = "sparse tensor" if isinstance(value, Tensor) else type(value).__name__
    raise ExportError(
        f"The model's result{''.join(f'[{step}]' for step in path)} is a {kind}. "
        "Return dense tensors only: alone, or in tuples, lists and dicts."
    )


def _storable(key: Any) -> tuple[str, ...] | str | int:
    if isinstance(key, tuple):
        return tuple(map(str, key))
    return key if type(key) is int else str(key)
