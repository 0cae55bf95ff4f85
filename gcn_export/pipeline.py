"""The exporter, a small compiler: signature, capture, analyse, simplify, lower, emit, verify."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, get_args

import onnx_ir as ir
from torch import nn

from gcn_export.analysis import with_analysis
from gcn_export.capture import capture
from gcn_export.capture.unused_inputs import require_no_stale_graph, without_unused_inputs
from gcn_export.emit.notes import beside_float32, notes_on
from gcn_export.emit.plan import with_plan
from gcn_export.emit.precision import store_compactly
from gcn_export.emit.routes import with_routes
from gcn_export.emit.self_tests import record_self_tests
from gcn_export.emit.stamp import stamp
from gcn_export.errors import ExportError, ParityError
from gcn_export.ir.canonical import canonicalize, eliminate_common_subexpressions
from gcn_export.ir.dump import Dump, dumping, log_only
from gcn_export.lowering import can_replay, gpu_routes, lowered, planned, settled, with_steps
from gcn_export.passes import simplified
from gcn_export.reports.report import Report
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.blame import first_line
from gcn_export.signature.rounding import with_rounded_weights
from gcn_export.survey import read_signature
from gcn_export.verification import Settings, Verification, check_file, exclusively
from gcn_runtime import InputError, ModelFileError
from gcn_runtime.contract import Contract, OutputKind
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
    dump: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Report:
    """Write `model` to `path` as one ONNX file, but only once that file has matched it.

    Args:
        model: Any `nn.Module`. It is copied, and stays as it was.
        example: Inputs that the model runs on, of any size: a tuple of arguments, a mapping of
            keywords, a PyG `Data` or `Batch`, or a `Graph`. Usually that is features `x` [N, F]
            and `edge_index` [2, E].
        path: Where the file goes. An earlier file is replaced only if the new one passes.
        normalize: For a model that expects a ready-made matrix, what the file computes from the
            raw graph: "symmetric" is D^-1/2 (A + I) D^-1/2, and "row" is D^-1 (A + I).
        normalize_features: "row" makes the file divide each row of features by its sum.
        fixed_graph: Whether the file holds the example's graph, and takes only the other inputs.
        precision: How weight matrices are stored. Arithmetic is always in float32.
        target: What the file's own operators are tuned for, if it runs without `gcn_runtime`.
        output_kind: Whether the result is "classes", "multilabel" scores or "values".
        classes: A name for each column of the first output [..., C].
        dump: A folder for the graph at each stage, and a log of the rules that rewrote it.
        **settings: `graphs`, `devices`, `seed`, `rtol`, `atol`, `min_agreement`, `max_error`,
            `save_failure` and `progress`, as for `verify`.

    Returns:
        The report, which has passed.

    Raises:
        InputError: An option is wrong, or the model does not run on the example.
        ExportError: The model does something that a file cannot.
        ParityError: The file differs from the model. The error's `report` says where.
    """
    options, path = Settings(**settings), Path(path)
    with exclusively(), dumping(dump) as show, replacing(path) as draft:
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
        subject, graph = canonical_graph(with_rounded_weights(original, precision), show)
        subject = with_analysis(subject, graph)
        subject = subject.amended(self_tests=tuple(record_self_tests(subject)))
        report = _written(subject, graph, original.model, draft, options, show)
        if report.compression is not None:
            wide, rewrite = replace(subject.contract, precision="fp32"), not report.rewrites
            float32 = compiled(
                wide, canonical_graph(original, log_only)[1], log_only, rewrite=rewrite
            )
            sizes = beside_float32(report.compression, draft.read_bytes(), float32, subject.example)
            report = replace(report, compression=sizes)
        report = replace(report.as_export_to(str(path)), notes=notes_on(subject, report))
        if not report.passed:
            raise ParityError(report)
    return report


def canonical_graph(subject: ModelUnderTest, show: Dump) -> tuple[ModelUnderTest, ir.Model]:
    """The model as a graph that is right but slow, and `subject` with what the trace showed."""
    subject, model = capture(subject)
    show("1-captured", model)
    try:
        canonicalize(model)
    except RuntimeError as error:
        raise _no_onnx_form(first_line(error)) from error
    subject = without_unused_inputs(subject, model.graph)
    require_no_stale_graph(subject)
    show("2-canonical", model)
    return subject, model


def _written(
    subject: ModelUnderTest,
    graph: ir.Model,
    unrounded: nn.Module,
    draft: Path,
    options: Settings,
    show: Dump,
) -> Report:
    """Compile to `draft`, and verify it.

    Rewrites reorder sums, and so can move a NaN that the model makes. Only such a failure is cured
    by compiling without them. If that cures any other, it is reported as our bug.
    """

    def attempt(subject: ModelUnderTest, *, rewrite: bool) -> Verification:
        options.say("Compiling" if rewrite else "Compiling again, without rewrites")
        draft.write_bytes(compiled(subject.contract, graph, show, rewrite=rewrite))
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


def compiled(contract: Contract, graph: ir.Model, show: Dump, *, rewrite: bool) -> bytes:
    """The contents of the file for a canonical `graph`."""
    aggregates = simplified(graph, rewrite=rewrite, change_weights=contract.precision == "fp32")
    show("3-aggregates" if rewrite else "5-aggregates-without-rewrites", aggregates)
    ready = settled(aggregates)
    model = lowered(ready, contract, may_move_nans=rewrite)
    show("4-lowered" if rewrite else "6-lowered-without-rewrites", model)
    routes = gpu_routes(ready, contract, may_move_nans=rewrite)
    show("4-gpu" if rewrite else "6-gpu-without-rewrites", routes[0])
    replayable = contract.fixed_graph and can_replay(routes[0])
    for each in (model, *routes):
        store_compactly(each.graph, contract.precision)
        eliminate_common_subexpressions(each)
    file = with_routes(stamp(model, contract), routes, contract, replayable=replayable)
    # A plan goes only into a file whose export can verify it.
    if not (rewrite and find_spec("numba") and (steps := with_steps(aggregates, contract))):
        return file
    show("4-steps", steps)
    store_compactly(steps.graph, contract.precision)
    return with_plan(file, planned(steps, contract))


def _labelled(
    subject: ModelUnderTest,
    kind: str | None,
    classes: Sequence[str],
    target: str,
    options: Settings,
) -> ModelUnderTest:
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
