"""The capture itself: a trace, the sizes at which it is valid, and its translation to ONNX."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from functools import cache, partial
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common
from torch.fx.experimental.symbolic_shapes import has_free_symbols, has_free_unbacked_symbols

from gcn_export import internals
from gcn_export.capture.diagnosis import Frozen, explaining_translation
from gcn_export.capture.naming import name_after_modules
from gcn_export.capture.shortcuts import require_selections_may_be_empty, without_shortcuts
from gcn_export.capture.tracing import Trace, trace
from gcn_export.capture.translations import TRANSLATIONS
from gcn_export.errors import ExportError
from gcn_export.ir.marks import SIGNED
from gcn_export.signature import ModelUnderTest
from gcn_runtime.contract import ID_ROLES, Feeds, Role, TensorSpec, find_role

OPSET = 18


def capture(subject: ModelUnderTest) -> tuple[ModelUnderTest, ir.Model]:
    """`subject` with the ranges of sizes for which the trace is valid, and the traced graph."""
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


def _capture_like_the_example(subject: ModelUnderTest) -> tuple[ModelUnderTest, ir.Model]:
    """Trace small generated inputs, unless the model takes another path on the example."""
    if subject.answer(small := subject.draw(37, 101, seed=0)) is not None:
        ranged, model = _capture(subject, small)
        ranges = ranged.contract.size_ranges
        if all(subject.example_sizes[axis] in span for axis, span in ranges.items()):
            return ranged, model
    return _capture(subject, subject.example)


def _capture(subject: ModelUnderTest, feeds: Feeds) -> tuple[ModelUnderTest, ir.Model]:
    traced = trace(subject, feeds)
    with explaining_translation(partial(subject.run, feeds)), torch.no_grad():
        model = common.InlinePass()(_translator()(traced.program)).model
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
            value.meta[SIGNED] = True
    return subject, model


@cache
def _translator() -> Callable[[torch.export.ExportedProgram], ir.Model]:
    # `einsum` becomes matrix products, which every runtime has and runs well.
    return internals.translator(OPSET, TRANSLATIONS, decomposed=[torch.ops.aten.einsum.default])


def _as_traced(subject: ModelUnderTest, traced: Trace, spec: TensorSpec, result: Any) -> TensorSpec:
    """An output's axes from the trace. Runs on small graphs mistake `x[:100]` for all rows."""
    shape, varying = list(spec.shape), list(filter(subject.varies, subject.example_sizes))
    for position, size in enumerate(result.meta["val"].shape[: len(shape)]):
        if has_free_symbols(size) and not has_free_unbacked_symbols(size):
            shape[position] = traced.guards.axis_of(size) or f"{spec.name}_{position}"
        elif not has_free_symbols(size) and shape[position] in varying:
            shape[position] = int(size)
    return replace(spec, shape=tuple(shape))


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
