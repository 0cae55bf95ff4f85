"""The capture itself: a trace, the sizes at which it is valid, and its translation to ONNX."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import onnx_ir as ir
import torch
from torch.fx.experimental.symbolic_shapes import has_free_symbols, has_free_unbacked_symbols
from torch.onnx._internal.exporter._registration import ONNXRegistry

from gcn_export.capture.diagnosis import Frozen, explaining_translation
from gcn_export.capture.guards import guarding_all_sizes
from gcn_export.capture.naming import name_after_modules
from gcn_export.capture.shortcuts import require_selections_may_be_empty, without_shortcuts
from gcn_export.capture.tracing import Trace, trace
from gcn_export.capture.translations import TRANSLATIONS
from gcn_export.errors import ExportError
from gcn_export.ir.graph import SIGNED
from gcn_export.signature import Subject
from gcn_runtime.contract import ID_ROLES, Feeds, Role, TensorSpec, find_role

OPSET = 18


def capture(subject: Subject) -> tuple[Subject, ir.Model]:
    """The graph, and the subject with the sizes at which that graph is the model."""
    try:
        with _quiet():
            return _capture_like_the_example(subject)
    except ExportError as error:
        features = find_role(subject.inputs, Role.FEATURES)
        may_be_time = features and features.shape[0] == "batch" and subject.varies("batch")
        if not (may_be_time and isinstance(error.__cause__, Frozen)):
            raise
    # The model steps along the leading axis, so that is time and not a batch.
    fixed = {**subject.contract.fixed_sizes, "batch": subject.example_sizes["batch"]}
    return capture(subject.amended(fixed_sizes=fixed))


def _capture_like_the_example(subject: Subject) -> tuple[Subject, ir.Model]:
    """Small inputs of unequal sizes trace best, if they take the path that the example takes."""
    if subject.answer(small := subject.draw(37, 101, seed=0)) is not None:
        ranged, model = _capture(subject, small)
        ranges = ranged.contract.size_ranges
        if all(subject.example_sizes[axis] in span for axis, span in ranges.items()):
            return ranged, model
    return _capture(subject, subject.example)


def _capture(subject: Subject, feeds: Feeds) -> tuple[Subject, ir.Model]:
    traced = trace(subject, feeds)
    with explaining_translation(partial(subject.run, feeds)), torch.no_grad():
        model = _translated(_without_einsum(traced.program))
    ranges = traced.guards.ranges()  # Only now, since the translation traces some operators anew.
    require_selections_may_be_empty(subject.amended(size_ranges=ranges), traced)
    results = traced.program.graph.output_node().args[0][-len(subject.contract.outputs) :]
    subject = subject.amended(
        size_ranges=without_shortcuts(subject, traced, ranges),
        outputs=tuple(map(partial(_as_traced, subject, traced), subject.contract.outputs, results)),
    )
    name_after_modules(model.graph, subject.contract)
    for spec, value in zip(subject.inputs, model.graph.inputs, strict=True):
        if spec.signed and spec.role not in ID_ROLES:
            value.metadata_props[SIGNED] = "true"
    return subject, model


def _translated(program: torch.export.ExportedProgram) -> ir.Model:
    with patch.object(ONNXRegistry, "from_torchlib", return_value=_registry()):
        # The optimiser's rules take `degree + 1e-8` for `degree + 0`.
        translated = torch.onnx.export(program, opset_version=OPSET, optimize=False, verbose=False)
    assert translated is not None
    return translated.model


@cache
def _registry() -> ONNXRegistry:
    """torch's translations, then ours. torch would spend a tenth of each export listing them."""
    registry = ONNXRegistry.from_torchlib(OPSET)
    for operator, translation in TRANSLATIONS.items():
        registry.register_op(operator, translation)
    return registry


def _as_traced(subject: Subject, traced: Trace, spec: TensorSpec, result: Any) -> TensorSpec:
    """Runs at two sizes take the rows of `x[:100]` for the nodes. The trace knows better."""
    shape, varying = list(spec.shape), list(filter(subject.varies, subject.example_sizes))
    for position, size in enumerate(result.meta["val"].shape[: len(shape)]):
        if has_free_symbols(size) and not has_free_unbacked_symbols(size):
            shape[position] = traced.guards.axis_of(size) or f"{spec.name}_{position}"
        elif not has_free_symbols(size) and shape[position] in varying:
            shape[position] = int(size)
    return replace(spec, shape=tuple(shape))


def _without_einsum(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """As matrix products instead, which every runtime has and runs well."""
    einsum = torch.ops.aten.einsum.default
    if program.graph.find_nodes(op="call_function", target=einsum):
        with guarding_all_sizes():
            program = program.run_decompositions(
                {einsum: torch.export.default_decompositions()[einsum]}
            )
    return program


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back torch's warnings, logs and graph dumps. What matters comes as an exception."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
