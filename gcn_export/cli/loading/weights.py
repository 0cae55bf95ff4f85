"""Finding a model's weights in a checkpoint, under the names that the model has today."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gcn_export.cli.loading.checkpoint_files import Skipped, read_checkpoint
from gcn_runtime import InputError

State = dict[str, Any]
"""Tensors, and under keys that end in `_extra_state`, whatever a module chose to save."""

MOST_KEYS_LISTED = 12
DEEPEST = 4
EXTRA = "_extra_state"
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
_RENAMED_BY_PYG = (
    ("lin_l.", "lin_rel."),
    ("lin_r.", "lin_root."),
    ("att_l", "att_src"),
    ("att_r", "att_dst"),
    *((f"lin_{end}.", "lin.") for end in ("l", "r", "src", "dst")),
)


def load_weights(model: nn.Module, path: Path, key: str | None = None) -> None:
    """Every key must match. `key` picks one of several state dicts, as in `ema` or `best/model`."""
    wanted = model.state_dict()
    found = {
        where: _with_tied(_renamed(state, wanted), model)
        for where, state in _state_dicts(read_checkpoint(path))
    }
    if key is not None:
        if key not in found:
            raise InputError(f"{path} has no weights under {key!r}, only under {list(found)[:8]}.")
        found = {key: found[key]}
    if not found:
        raise InputError(
            f"{path} holds no state dict. Save one: torch.save(model.state_dict(), path)"
        )
    problems = {where: list(_mismatches(state, wanted)) for where, state in found.items()}
    fitting = [where for where in found if not problems[where]]
    if not fitting:
        closest = max(
            found, key=lambda where: (len(found[where].keys() & wanted), len(found[where]))
        )
        lines, rest = problems[closest][:MOST_KEYS_LISTED], problems[closest][MOST_KEYS_LISTED:]
        listing = "\n  ".join(lines + [f"and {len(rest)} more"] * bool(rest))
        raise InputError(f"The weights in {path} do not fit {type(model).__name__}:\n  {listing}")
    state = found[fitting[0]]
    if not all(_agrees(found[where], state) for where in fitting[1:]):
        raise InputError(
            f"{path} holds several sets of weights: {fitting}. Choose with --weights-key."
        )
    for name in (name for name, value in state.items() if _holds_skipped(value)):
        raise InputError(
            f"{name} in {path} holds an object that cannot be loaded without running code. "
            "Let get_extra_state return tensors, numbers and text."
        )
    model.load_state_dict(state)


def _with_tied(state: State, model: nn.Module) -> State:
    """safetensors stores a tensor that has several names under one of them."""
    tensors = {k: v for k, v in model.state_dict(keep_vars=True).items() if isinstance(v, Tensor)}
    stored = {id(tensors[key]): state[key] for key in state.keys() & tensors}
    return {key: stored[id(each)] for key, each in tensors.items() if id(each) in stored} | state


def _holds_skipped(value: Any) -> bool:
    if isinstance(value, Skipped):
        return True
    parts = value.items() if isinstance(value, Mapping) else value
    return isinstance(value, Mapping | list | tuple | set | deque) and any(
        map(_holds_skipped, parts)
    )


def _state_dicts(content: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[str, State]]:
    if len(place) > DEEPEST or not isinstance(content, Mapping | list | tuple):
        return
    items = list(content.items() if isinstance(content, Mapping) else enumerate(content))
    if state := {
        key: value
        for key, value in items
        if isinstance(key, str) and (isinstance(value, Tensor) or key.endswith(EXTRA))
    }:
        yield "/".join(place), state
    for key, value in items:
        yield from _state_dicts(value, (*place, str(key)))


def _renamed(state: State, wanted: State) -> State:
    """`state` without the prefixes of wrappers, and with PyG's old keys brought up to date."""
    if state.keys() == wanted.keys():
        return state
    today = {_WRAPPERS.sub("", key): key for key in wanted}
    bare = {_WRAPPERS.sub("", key): value for key, value in state.items()}
    if len(bare) < len(state):
        return state
    levels = zip(*(key.split(".")[:-1] for key in bare), strict=False)
    shared = list(takewhile(lambda names: len(set(names)) == 1, levels))  # Lightning's `model.`
    options = [
        _modernised({key.split(".", depth)[depth]: value for key, value in bare.items()}, today)
        for depth in range(len(shared) + 1)
    ]
    best = max(options, key=lambda option: len(option.keys() & today))
    return {today.get(key, key): value for key, value in best.items()}


def _modernised(state: State, known: Mapping[str, str]) -> State:
    result = {key: value for key, value in state.items() if key in known}
    for key, value in ((key, value) for key, value in state.items() if key not in known):
        layer = key.removesuffix("weight")
        forms = [{key.replace(old, new): value} for old, new in _RENAMED_BY_PYG]
        rank = value.dim() if isinstance(value, Tensor) else 0
        if rank == 2:  # GCNConv held its own [in, out] matrix,
            forms.append({f"{layer}lin.weight": value.T})
        elif rank == 3:  # and ChebConv a stack of them.
            forms.append({f"{layer}lins.{k}.weight": part.T for k, part in enumerate(value)})
        fitting = (form for form in forms if form.keys() <= known.keys() and _agrees(form, result))
        result |= next(fitting, {key: value})
    return result


def _agrees(part: State, whole: State) -> bool:
    pairs = ((whole.get(key, value), value) for key, value in part.items())
    return all(torch.equal(a, b) for a, b in pairs if isinstance(a, Tensor))


def _mismatches(state: State, wanted: State) -> Iterator[str]:
    def shape(tensor: Any) -> Any:
        if not isinstance(tensor, Tensor):
            return "(extra state)"
        return "(lazy)" if nn.parameter.is_lazy(tensor) else list(tensor.shape)

    for key, tensor in wanted.items():
        if key not in state:
            if not key.endswith("num_batches_tracked"):  # Old files lack it, and nothing reads it.
                yield f"missing     {key} {shape(tensor)}"
        elif shape(tensor) not in ("(lazy)", shape(state[key])):
            shapes = f"{shape(state[key])} in the file, {shape(tensor)} in the model"
            yield f"wrong shape {key} is {shapes}"
    yield from (f"unexpected  {key} {shape(t)}" for key, t in state.items() if key not in wanted)
