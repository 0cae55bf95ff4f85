"""The exporter, a small compiler: signature, capture, analyse, simplify, lower, stamp, verify."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import onnx_ir as ir
from torch import nn

from gcn_export.analysis import with_analysis
from gcn_export.capture import capture
from gcn_export.capture.unused_inputs import require_no_stale_graph, without_unused_inputs
from gcn_export.emit.notes import beside_float32, notes_on
from gcn_export.emit.precision import store_compactly
from gcn_export.emit.self_tests import record_self_tests
from gcn_export.emit.stamp import stamp
from gcn_export.errors import ExportError, ParityError
from gcn_export.ir.tidy import share, tidy
from gcn_export.lowering import lower
from gcn_export.passes import simplify
from gcn_export.reports.report import Report
from gcn_export.signature import Subject, read_signature
from gcn_export.signature.blame import first_line
from gcn_export.signature.rounding import with_rounded_weights
from gcn_export.verification import ONE_AT_A_TIME, Settings, Verification, check_file
from gcn_runtime import InputError, ModelFileError
from gcn_runtime.contract import OutputKind
from gcn_runtime.files.atomic import replacing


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
    output_kind: OutputKind | None = None,
    classes: Sequence[str] = (),
    **settings: Any,
) -> Report:
    """Write `model` to `path` as one ONNX file, but only once that file has matched it.

    `example` is a tuple of arguments, a mapping of keywords, a PyG `Data` or `Batch`, or a `Graph`.
    `output_kind` says whether the result is "classes", "multilabel" scores or "values".
    `settings` are those of `verify`. Raises `ExportError` or `ParityError`, and then leaves any
    earlier file as it was.
    """
    options, path = Settings(**settings), Path(path)
    with ONE_AT_A_TIME, replacing(path) as draft:
        options.say("Reading the model's signature")
        original = read_signature(
            model,
            example,
            normalize=normalize,
            normalize_features=normalize_features,
            fixed_graph=fixed_graph,
        )
        original = _labelled(original, output_kind, classes, target, options)
        options.say("Capturing the model")
        subject, graph = _captured(with_rounded_weights(original, precision))
        report = _written(subject, graph, original.model, draft, options)
        if report.compression is not None:
            float32 = _compiled(*_captured(original), rewrite=report.rewrites != "moved a NaN")
            sizes = beside_float32(report.compression, draft.read_bytes(), float32, subject.example)
            report = replace(report, compression=sizes)
        report = replace(report.as_export_to(str(path)), notes=notes_on(subject, report))
        if not report.passed:
            raise ParityError(report)
    return report


def _captured(subject: Subject) -> tuple[Subject, ir.Model]:
    subject, model = capture(subject)
    try:
        tidy(model)
    except RuntimeError as error:
        raise _no_onnx_form(first_line(error)) from error
    subject = without_unused_inputs(subject, model.graph)
    require_no_stale_graph(subject)
    subject = with_analysis(subject, model)
    return subject.amended(self_tests=tuple(record_self_tests(subject))), model


def _written(
    subject: Subject, graph: ir.Model, unrounded: nn.Module, draft: Path, options: Settings
) -> Report:
    """Rewrites can move a NaN, so a model that makes one may do without. No other failure may."""

    def attempt(subject: Subject, *, rewrite: bool) -> Verification:
        options.say("Compiling" if rewrite else "Compiling again, without rewrites")
        draft.write_bytes(_compiled(subject, graph, rewrite=rewrite))
        try:
            return check_file(replace(subject, model=unrounded), draft, options)
        except ModelFileError as error:
            raise _no_onnx_form(str(error).removeprefix(f"{draft}: ")) from None

    result = attempt(subject, rewrite=True)
    rewrite = not result.has_only_moved_nans
    if not rewrite:
        result = attempt(subject, rewrite=False)
    gate = result.report.compression
    if gate and gate.passed and gate.loses_labels and subject.contract.output_kind is None:
        # Nobody said that there are labels, so none were guarded, and `run` must print none.
        result = attempt(subject.amended(output_kind="values"), rewrite=rewrite)
    report = result.explained()
    if not rewrite:
        return replace(report, rewrites="moved a NaN")
    if result.failures and not attempt(subject, rewrite=False).failures:
        return replace(report, rewrites="are at fault")
    return report


def _no_onnx_form(cause: str) -> ExportError:
    return ExportError(f"The model uses something that has no working ONNX form. {cause}")


def _compiled(subject: Subject, captured: ir.Model, *, rewrite: bool) -> bytes:
    model, precision = captured.clone(), subject.contract.precision
    simplify(model, rewrite=rewrite, change_weights=precision == "fp32")
    lower(model, subject.contract, may_move_nans=rewrite)
    store_compactly(model.graph, precision)
    share(model)
    return stamp(model, subject.contract)


def _labelled(
    subject: Subject, kind: str | None, classes: Sequence[str], target: str, options: Settings
) -> Subject:
    if target not in ("cpu", "cuda"):
        raise InputError(f"target must be 'cpu' or 'cuda', not {target!r}.")
    if kind not in (None, *get_args(OutputKind)):
        raise InputError(f"output_kind must be 'classes', 'multilabel' or 'values', not {kind!r}.")
    output = subject.contract.outputs[0]
    if len(classes) and output.shape[-1:] != (len(classes),):
        raise InputError(f"There are {len(classes)} class names, but the model gives {output}.")
    return subject.amended(
        output_kind=kind or ("classes" if len(classes) else None),
        classes=tuple(map(str, classes)),
        target=target,
        verified_on=tuple(options.devices),
    )
