"""The exporter, a small compiler: signature, capture, simplify, lower, stamp, verify, rename."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import onnx_ir as ir
from torch import nn

from gcn_export.capture import capture
from gcn_export.errors import ExportError, ParityError
from gcn_export.lowering import lower
from gcn_export.notes import beside_float32, notes_on
from gcn_export.passes import share, simplify, tidy
from gcn_export.precision import store_compactly, with_rounded_weights
from gcn_export.report import Report
from gcn_export.signature import Subject, read_signature
from gcn_export.stamp import stamp
from gcn_export.traits import with_traits
from gcn_export.unused_inputs import require_no_stale_graph, without_unused_inputs
from gcn_export.verification import Settings, check_file
from gcn_export.verification.self_tests import record_self_tests
from gcn_runtime import InputError, ModelFileError
from gcn_runtime.atomic import replacing


def export(
    model: nn.Module,
    example: Any,
    path: str | os.PathLike[str],
    *,
    normalize: Literal["symmetric", "row"] | None = None,
    normalize_features: Literal["row"] | None = None,
    fixed_graph: bool = False,
    precision: Literal["fp32", "fp16", "int8"] = "fp32",
    target: Literal["cpu", "cuda"] = "cpu",
    classes: Sequence[str] = (),
    **settings: Any,
) -> Report:
    """Write `model` to `path` as one ONNX file, but only once that file has matched it.

    `example` is a tuple of arguments, a mapping of keywords, a PyG `Data` or `Batch`, or a `Graph`.
    `settings` are those of `verify`. Raises `ExportError` or `ParityError`, and then leaves any
    earlier file as it was.
    """
    options, path = Settings(**settings), Path(path)
    with replacing(path) as draft:
        options.say("Reading the model's signature")
        subject = read_signature(
            model,
            example,
            normalize=normalize,
            normalize_features=normalize_features,
            fixed_graph=fixed_graph,
        )
        subject = _labelled(subject, classes, target, options)
        options.say("Capturing the model")
        rounded, graph = _captured(with_rounded_weights(subject, precision))
        original = replace(rounded, model=subject.model)
        for simplified in (True, False):
            options.say("Compiling" if simplified else "Compiling again, without simplifications")
            draft.write_bytes(_compiled(rounded, graph.clone(), simplified=simplified))
            report = _verified(original, draft, options, precision)
            if not report.failures:
                break
        report = replace(report, path=str(path), notes=notes_on(original, simplified=simplified))
        if report.compression is not None:
            float32 = _compiled(*_captured(subject), simplified=simplified)
            sizes = beside_float32(report.compression, draft.read_bytes(), float32, rounded.example)
            report = replace(report, compression=sizes)
        if not report.passed:
            raise ParityError(report)
    return report


def _captured(subject: Subject) -> tuple[Subject, ir.Model]:
    subject, model = capture(subject)
    tidy(model)
    subject = without_unused_inputs(subject, model.graph)
    require_no_stale_graph(subject)
    return subject, model


def _compiled(subject: Subject, model: ir.Model, *, simplified: bool) -> bytes:
    """Simplifying can move a NaN or an infinity, so a model that makes them may do without."""
    precision = subject.contract.precision
    simplify(model, rewrite=simplified, change_weights=precision == "fp32")
    subject = with_traits(subject, model.graph)
    lower(model, subject.contract, may_move_nans=simplified)
    store_compactly(model.graph, precision)
    share(model)
    return stamp(model, replace(subject.contract, self_tests=tuple(record_self_tests(subject))))


def _verified(subject: Subject, draft: Path, options: Settings, precision: str) -> Report:
    try:
        return check_file(subject, draft, options, precision=precision, is_draft=True)
    except ModelFileError as error:
        raise ExportError(
            f"The model uses something that has no working ONNX form. {error}"
        ) from None


def _labelled(subject: Subject, classes: Sequence[str], target: str, options: Settings) -> Subject:
    if target not in ("cpu", "cuda"):
        raise InputError(f"target must be 'cpu' or 'cuda', not {target!r}.")
    output = subject.contract.outputs[0]
    if len(classes) and output.shape[-1:] != (len(classes),):
        raise InputError(f"There are {len(classes)} class names, but the model gives {output}.")
    return subject.amended(
        classes=tuple(map(str, classes)), target=target, verified_on=tuple(options.devices)
    )
