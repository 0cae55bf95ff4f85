"""How one output of the new file differs from the old file's, row by row."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.files.writers import Answer
from gcn_runtime.graph.names import listed, positions_of
from gcn_runtime.serving.ranges import shares_of_range


class Incomparable(Exception):
    """Why two outputs have no rows or columns to set side by side."""


@dataclass(frozen=True)
class Transition:
    old: str
    new: str
    rows: int


@dataclass(frozen=True)
class Mover:
    id: Any
    change: float
    """The largest among its scores."""
    old_label: str | None
    new_label: str | None


@dataclass(frozen=True)
class OutputChange:
    name: str
    rows: int
    labels_changed: float | None
    """The share of the rows whose label did, if they have labels."""
    transitions: list[Transition]
    largest_change: float
    median_change: float
    """Over the rows, of the largest change in each."""
    largest_share_of_range: float | None
    """None for whole numbers and flags, which count as labels."""
    moved_most: list[Mover]


def compare_all(
    old: dict[str, Answer], new: dict[str, Answer], *, threshold: float | None, top: int
) -> tuple[list[OutputChange], list[str]]:
    """The change of each old output, or else why it cannot be compared."""
    changes, incomparable = [], [f"{name} is gone" for name in old if name not in new]
    for name in (name for name in old if name in new):
        try:
            changes.append(compare(old[name], new[name], threshold=threshold, top=top))
        except Incomparable as reason:
            incomparable.append(f"{name} {reason}")
    return changes, incomparable


def compare(old: Answer, new: Answer, *, threshold: float | None, top: int) -> OutputChange:
    """With a `threshold`, each score above it is a label. Otherwise the largest of a row is."""
    old, new = _aligned(old, new)
    before, after = (
        each.values.reshape(len(each.ids), len(old.score_names)).astype(float)
        for each in (old, new)
    )
    with np.errstate(invalid="ignore"):
        same = (before == after) | (np.isnan(before) & np.isnan(after))
        changes = np.where(
            same, 0, np.nan_to_num(np.abs(after - before), nan=np.inf, posinf=np.inf)
        )
    moves = changes.max(1, initial=0)
    are_labels = old.values.dtype.kind != "f"  # The model has taken the argmax or a threshold.
    has_labels = are_labels or threshold is not None or old.has_labels or new.has_labels
    labels = [_Labels(old, scores, threshold) for scores in (before, after)]
    (flipped,) = (labels[0].held != labels[1].held).any(1).nonzero()
    pairs = Counter((labels[0].of(row), labels[1].of(row)) for row in flipped if has_labels)
    order = np.argsort(-moves, kind="stable")[:top]
    return OutputChange(
        name=old.name,
        rows=len(moves),
        labels_changed=len(flipped) / max(len(moves), 1) if has_labels else None,
        transitions=[Transition(*pair, rows) for pair, rows in pairs.most_common()],
        largest_change=float(moves.max(initial=0)),
        median_change=float(np.quantile(moves, 0.5, method="lower")) if len(moves) else 0.0,
        largest_share_of_range=None
        if are_labels
        else float(shares_of_range(after, before).max(initial=0)),
        moved_most=[
            Mover(
                np.asarray(old.ids[row]).tolist(),
                float(moves[row]),
                *(each.of(row) if has_labels else None for each in labels),
            )
            for row in order[moves[order] > 0]
        ],
    )


class _Labels:
    """`held` [rows, columns] says which labels each row has, unless the values are the labels."""

    def __init__(self, answer: Answer, scores: Array, threshold: float | None) -> None:
        self._names = np.array([*map(str, answer.classes or range(scores.shape[1]))])
        if answer.values.dtype.kind != "f":
            self.held = scores
        elif threshold is None and scores.size:
            self.held = np.arange(scores.shape[1]) == scores.argmax(1, keepdims=True)
        else:
            self.held = scores > (threshold or 0)

    def of(self, row: int) -> str:
        if self.held.dtype != bool:
            return ", ".join(f"{value:g}" for value in self.held[row])
        return ", ".join(self._names[self.held[row]]) or "none"


def _aligned(old: Answer, new: Answer) -> tuple[Answer, Answer]:
    """Rows are matched by their ids and, if both files name them, columns by their classes."""
    if old.values.shape != new.values.shape:
        raise Incomparable(f"had shape {list(old.values.shape)}, and has {list(new.values.shape)}")
    values = new.values
    if not np.array_equal(old.ids, new.ids):
        if ((rows := positions_of(old.ids, np.asarray(new.ids))) < 0).any():
            raise Incomparable("has other rows")
        values = values[rows]
    if old.classes and new.classes and old.classes != new.classes:
        if gone := [name for name in old.classes if name not in new.classes]:
            raise Incomparable(f"lacks the classes {listed(gone)}")
        values = values[..., [new.classes.index(name) for name in old.classes]]
    return replace(old, classes=old.classes or new.classes), replace(new, values=values)
