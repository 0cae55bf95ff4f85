"""Writing a model's outputs: as arrays, or as rows with an id, a label and scores."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from gcn_runtime.contract import Array, Contract
from gcn_runtime.errors import InputError
from gcn_runtime.files.atomic import replacing, require_writable
from gcn_runtime.files.json_values import without_nan

SUFFIXES = (".npy", ".npz", ".csv", ".json")
ROWS_AT_A_TIME = 4096
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


@dataclass(frozen=True)
class Answer:
    """One output, with a name for each of its rows."""

    name: str
    values: Array
    ids: Sequence[Any] | Array
    classes: tuple[str, ...] = ()
    may_be_classes: bool = True

    @property
    def has_labels(self) -> bool:
        has_columns = self.values.ndim == 2 and self.values.shape[1] > 1
        return self.may_be_classes and has_columns and self.values.dtype.kind == "f"

    def rows(self) -> Iterator[tuple[Any, Any, Array]]:
        for start in range(0, len(self.ids), ROWS_AT_A_TIME):
            values = np.atleast_1d(self.values)[start : start + ROWS_AT_A_TIME]
            ids = np.asarray(self.ids[start : start + ROWS_AT_A_TIME]).tolist()
            labels: list[Any] = values.argmax(1).tolist() if self.has_labels else [None] * len(ids)
            if self.classes and self.has_labels:
                labels = [self.classes[label] for label in labels]
            yield from zip(ids, labels, values, strict=True)


def require_destination(path: Path, contract: Contract) -> None:
    require_writable(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(SUFFIXES)}.")
    if len(contract.outputs) > 1 and path.suffix.lower() in (".npy", ".csv"):
        raise InputError(f"The model has {len(contract.outputs)} outputs; write .npz or .json.")


def write(answers: list[Answer], path: Path) -> None:
    with replacing(path) as draft:
        if (suffix := path.suffix.lower()) in (".csv", ".json"):
            with draft.open("w", encoding="utf-8", newline="") as text:
                (write_csv if suffix == ".csv" else write_json)(answers, text)
            return
        with draft.open("wb") as binary:
            if suffix == ".npy":
                np.save(binary, answers[0].values)
            else:
                np.savez(binary, **{answer.name: answer.values for answer in answers})  # type: ignore[arg-type]


def write_csv(answers: list[Answer], stream: TextIO) -> None:
    (answer,) = answers
    width = int(np.prod(answer.values.shape[1:]))
    scores = (
        [f"score_{name}" for name in answer.classes or range(width)] if width > 1 else ["score"]
    )
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["id", *["label"] * answer.has_labels, *scores])
    number = "{:.9g}".format if answer.values.dtype.kind == "f" else int
    writer.writerows(
        [
            _as_text(name),
            *[_as_text(label)] * answer.has_labels,
            *map(number, values.ravel().tolist()),
        ]
        for name, label, values in answer.rows()
    )


def write_json(answers: list[Answer], stream: TextIO) -> None:
    """A list of rows or, for several outputs, an object of such lists."""
    several = len(answers) > 1
    for position, answer in enumerate(answers):
        stream.write(f"{',' if position else '{'}{json.dumps(answer.name)}: [" if several else "[")
        is_finite = np.isfinite(answer.values).all()
        for number, (name, label, values) in enumerate(answer.rows()):
            row = {
                "id": name,
                **({"label": label} if answer.has_labels else {}),
                "scores": values.tolist(),
            }
            stream.write(
                f"{',' if number else ''}\n{json.dumps(row if is_finite else without_nan(row))}"
            )
        stream.write("\n]")
    stream.write("}\n" if several else "\n")


def _as_text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
