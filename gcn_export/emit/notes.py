"""What a user should know about a finished file."""

import timeit
from dataclasses import replace
from functools import partial

import onnx

from gcn_export.reports.report import Report
from gcn_export.reports.results import Compression
from gcn_export.signature import ModelUnderTest
from gcn_runtime import Session
from gcn_runtime.contract import Feeds

TIMED_RUNS = 7


def notes_on(subject: ModelUnderTest, report: Report) -> tuple[str, ...]:
    contract, notes = subject.contract, [*report.notes]
    if contract.expects_normalized:
        notes.append(
            "The example's matrix looks already normalised, and the file expects it that way. "
            "To have the file do it, pass the raw graph and normalize='symmetric' or 'row'."
        )
    if contract.fixed_graph:
        held, taken = ", ".join(subject.held), ", ".join(spec.name for spec in subject.inputs)
        notes.append(f"The file holds the example's graph ({held or 'none'}), and takes {taken}.")
    if sizes := {
        a: n for a, n in contract.fixed_sizes.items() if a == "batch" or not contract.fixed_graph
    }:
        lengths = ", ".join(f"{axis} = {size}" for axis, size in sizes.items())
        notes.append(
            f"The model ties these axes to the example's length, and so does the file: {lengths}."
        )
    if ignored := [
        name for name in subject.ignored if name not in ("y", "ptr") and "mask" not in name
    ]:
        notes.append(f"The model ignores {', '.join(ignored)}, so the file does not take it.")
    if report.rewrites == "moved a NaN":
        notes.append("Rewrites would move a NaN that the model makes, so this is the plain one.")
    gate = report.compression
    if gate and gate.passed and gate.loses_labels and contract.output_kind is None:
        notes.append(
            f"The largest score changes its column in {1 - (gate.labels_kept or 0):.1%} of the "
            "rows, so the file is marked as giving values, not labels. If they are classes, "
            'pass output_kind="classes", which guards them.'
        )
    return tuple(notes)


def beside_float32(gate: Compression, small: bytes, float32: bytes, example: Feeds) -> Compression:
    files = {"fp32": float32, gate.precision: small}
    calls = {name: partial(Session(file, threads=1), **example) for name, file in files.items()}
    times: dict[str, list[float]] = {name: [] for name in files}
    for _ in range(TIMED_RUNS):
        for name, call in calls.items():
            times[name].append(timeit.timeit(call, number=1))
    return replace(
        gate,
        file_bytes={name: len(file) for name, file in files.items()},
        weight_bytes={name: _weight_bytes(file) for name, file in files.items()},
        milliseconds={name: 1000 * min(seconds) for name, seconds in times.items()},
    )


def _weight_bytes(file: bytes) -> int:
    tables = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
    constants = onnx.load_from_string(file).graph.initializer
    return sum(len(tensor.raw_data) for tensor in constants if tensor.data_type not in tables)
