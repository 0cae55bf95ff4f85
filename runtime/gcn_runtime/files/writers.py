"""Writing a model's outputs: as arrays, or as rows with an id, a label and scores."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from gcn_runtime.contract import Array, Contract
from gcn_runtime.errors import InputError
from gcn_runtime.files.atomic import replacing, require_writable
from gcn_runtime.files.json_values import without_nan

SUFFIXES = (".npy", ".npz", ".csv", ".json", ".parquet")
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

    @property
    def score_names(self) -> list[str]:
        width = int(np.prod(self.values.shape[1:]))
        return (
            [f"score_{name}" for name in self.classes or range(width)] if width > 1 else ["score"]
        )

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
    if len(contract.outputs) > 1 and path.suffix.lower() in (".npy", ".csv", ".parquet"):
        raise InputError(f"The model has {len(contract.outputs)} outputs; write .npz or .json.")
    if path.suffix.lower() == ".parquet":
        import_module("pyarrow")  # Before the work, and not after it.


def write(answers: list[Answer], path: Path) -> None:
    with replacing(path) as draft:
        if (suffix := path.suffix.lower()) in (".csv", ".json"):
            with draft.open("w", encoding="utf-8", newline="") as text:
                (write_csv if suffix == ".csv" else write_json)(answers, text)
            return
        with draft.open("wb") as binary:
            if suffix == ".parquet":
                _write_parquet(answers[0], binary)
            elif suffix == ".npy":
                np.save(binary, answers[0].values)
            else:
                np.savez(binary, **{answer.name: answer.values for answer in answers})  # type: ignore[arg-type]


def write_csv(answers: list[Answer], stream: TextIO) -> None:
    (answer,) = answers
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["id", *["label"] * answer.has_labels, *answer.score_names])
    number = "{:.9g}".format if answer.values.dtype.kind == "f" else int
    writer.writerows(
        [
            _as_text(name),
            *[_as_text(label)] * answer.has_labels,
            *map(number, values.ravel().tolist()),
        ]
        for name, label, values in answer.rows()
    )


def _write_parquet(answer: Answer, stream: BinaryIO) -> None:
    import pyarrow
    from pyarrow import parquet

    scores = answer.values.reshape(len(answer.ids), len(answer.score_names))
    columns = [("id", np.asarray(answer.ids))]
    if answer.has_labels:
        best = scores.argmax(1)
        columns.append(("label", np.array(answer.classes)[best] if answer.classes else best))
    names, arrays = zip(*columns, *zip(answer.score_names, scores.T, strict=True), strict=True)
    parquet.write_table(pyarrow.table(list(arrays), names=list(names)), stream)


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
