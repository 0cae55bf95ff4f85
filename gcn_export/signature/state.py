"""Refusing a model that remembers its earlier calls, which a file cannot do.

A model may write to its attributes, as long as neither they nor its answer depend on what it was
asked before. The exception is a cache of the graph, which is written once; the file does without.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gcn_export.errors import ExportError
from gcn_export.internals import MODULE_TABLES, write_count
from gcn_export.signature.model_under_test import ModelUnderTest
from gcn_export.signature.working_copy import dense_parts, duplicate
from gcn_runtime.contract import EDGE_ROLES, STRUCTURE_ROLES, Feeds, Role, TensorSpec

_TORCHS_OWN = vars(nn.Module()).keys() - set(MODULE_TABLES)


@dataclass(frozen=True)
class _Outcome:
    """The last answer and the attributes after some calls to a fresh copy of the model."""

    answer: Any
    attributes: dict[str, Any]
    written: list[str]

    def differences(self, other: _Outcome) -> list[str]:
        names = {**self.attributes, **other.attributes}
        return [n for n in names if not _same(self.attributes.get(n), other.attributes.get(n))]

    def matches(self, other: _Outcome) -> bool:
        return _same(self.answer, other.answer) and not self.differences(other)


def require_no_state(subject: ModelUnderTest) -> None:
    """Call fresh copies of the model on two inputs in turn, in both orders, and compare.

    The second call must end as it does alone. If it does not, only a cache of the graph is excused:
    an attribute that depends on the graph, and that the second call left as the first wrote it.
    """
    example, (once, twice) = subject.example, require_repeatable(subject)
    if not twice.written:
        return
    other_size = subject.draw(11, 397, seed=0) if subject.example_sizes else example
    others = (_other_values(subject), False), (_other_graph(subject), True), (other_size, True)
    for other, is_graph in others:
        alone = _after(subject, other)
        forth, back = _after(subject, example, other), _after(subject, other, example)
        if alone.answer is None or (forth.matches(alone) and back.matches(once)):
            continue
        rewritten = {*forth.differences(once), *back.differences(alone)}
        if not (is_graph and set(once.differences(alone)) - rewritten):
            raise _refusal(forth.differences(alone) or back.differences(once) or forth.written)


def require_repeatable(subject: ModelUnderTest) -> tuple[_Outcome, _Outcome]:
    """The part that needs no other inputs than the example. It gives both outcomes."""
    once, twice = (_after(subject, *[subject.example] * calls) for calls in (1, 2))
    if not twice.matches(once):
        raise _refusal(twice.differences(once) or twice.written)
    return once, twice


def _refusal(names: list[str]) -> ExportError:
    culprits = list(dict.fromkeys(name.partition("[")[0] for name in names))
    if not culprits:
        return ExportError(
            "The model gives another answer each time that it is called, through something outside "
            "its attributes, such as a global variable, an iterator or a random generator. A file "
            "has no memory: pass that value to forward as an argument."
        )
    word = culprits[0].rpartition(".")[2].strip("_")
    return ExportError(
        f"The model carries {', '.join(culprits[:4])} from one call to the next, and a file has no "
        f"memory.\nPass it as an argument and return its new value: `def forward(self, ..., "
        f"{word}): ...; return out, new_{word}`. If the answer does not need it, update it only "
        "when self.training is set."
    )


def _after(subject: ModelUnderTest, *calls: Feeds) -> _Outcome:
    model = duplicate(subject.model)
    before = {name: (v, _writes_to(v), _frozen(v)) for name, v in _attributes(model, "", set())}
    try:
        answer = [subject.run(feeds, model=model) for feeds in calls][-1]
    except Exception:  # Whatever the user's model raises is its answer.
        answer = None
    now = dict(_attributes(model, "", set()))
    frozen = {name: _frozen(value) for name, value in now.items()}

    def is_written(name: str) -> bool:
        value, version, contents = before.get(name, (None, None, None))
        is_touched = value is not now[name] or version != _writes_to(value)
        return (is_touched and isinstance(value, Tensor)) or not _same(contents, frozen[name])

    return _Outcome(answer, frozen, list(filter(is_written, now)))


def _attributes(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Each tensor, array, number and text that `value` holds, however deep, by its path."""
    if isinstance(value, Tensor | np.ndarray | np.generic | int | float | str):
        yield path, value
    elif id(value) not in seen:
        seen.add(id(value))
        for step, part in _parts(value):
            yield from _attributes(part, f"{path}{step}".lstrip("."), seen)


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, nn.Module):
        own = {name: part for name, part in vars(value).items() if name not in _TORCHS_OWN}
        for table in MODULE_TABLES:
            own |= own.pop(table)
        shared = {name: part for name, part in vars(type(value)).items() if name[:2] != "__"}
        yield from ((f".{name}", part) for name, part in (shared | own).items())
    elif isinstance(value, Mapping | list | tuple | deque | set):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        yield from ((f"[{key}]", part) for key, part in items)
    elif isinstance(value, torch.Generator):
        yield "", value.get_state()
    elif not (callable(value) or isinstance(value, ModuleType)):
        names = (*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ()))
        yield from (
            (f".{n}", getattr(value, n, None)) for n in names if not str(n).startswith("__")
        )


def _writes_to(value: Any) -> int | None:
    return write_count(value) if isinstance(value, Tensor) else None


def _frozen(value: Any) -> Any:
    if isinstance(value, Tensor) and value.layout != torch.strided:
        return list(map(_frozen, dense_parts(value)))
    if isinstance(value, Tensor):
        value = (value.float() if value.is_floating_point() else value).numpy(force=True)
    return value.copy() if isinstance(value, np.ndarray) else value


def _same(a: Any, b: Any) -> bool:
    """Equal but for the order in which torch's threads add."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b, strict=True))
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return type(a) is type(b) and bool(a == b or (a != a and b != b))
    if a.shape != b.shape or a.dtype.kind != "f" or b.dtype.kind != "f":
        return np.array_equal(a, b)
    noise = 1e-5 * np.abs(a).max(initial=0, where=np.isfinite(a))
    return np.allclose(a, b, rtol=0, atol=noise, equal_nan=True)


def _other_values(subject: ModelUnderTest) -> Feeds:
    """The example's graph with other features, some far beyond the example's at both ends."""
    random, feeds = np.random.RandomState(0), dict(subject.example)
    for spec in (spec for spec in subject.inputs if spec.role in (Role.FEATURES, Role.VALUES)):
        values = feeds[spec.name]
        if spec.dtype == "float32" and not spec.ids:
            spread = random.uniform(-9 * spec.signed, 9, values.shape)
            feeds[spec.name] = np.asarray(spread * (1 + np.abs(values)), np.float32)
        else:
            feeds[spec.name] = np.roll(values, 1, _row_axis(spec)) if values.ndim else values
    return feeds


def _row_axis(spec: TensorSpec) -> int:
    has_columns = any(ids.column is not None for ids in spec.ids)
    return int(has_columns and spec.column_axis == 0)


def _other_graph(subject: ModelUnderTest) -> Feeds:
    """The example with its edges' ends moved on by one place."""
    feeds = dict(subject.example)
    for spec in subject.inputs:
        if spec.role in {*EDGE_ROLES, *STRUCTURE_ROLES, Role.NODE_IDS} - {Role.TARGETS}:
            # Columns with limits of their own must keep their values.
            columns = [spec.place_of(ids) for ids in spec.ids if ids.column is not None]
            moved, place = feeds[spec.name].copy(), next(iter(columns), ...)
            moved[place] = np.roll(moved[place], 1)
            feeds[spec.name] = moved
    return feeds
