"""The capture itself: a trace, the sizes at which it is valid, and its translation to ONNX."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common
from torch.fx.experimental.symbolic_shapes import has_free_symbols, has_free_unbacked_symbols

from gcn_export import internals
from gcn_export.capture.diagnosis import Frozen, branch_on_values, explaining_translation, refusal
from gcn_export.capture.forks import joined
from gcn_export.capture.naming import name_after_modules
from gcn_export.capture.shortcuts import require_selections_may_be_empty, without_shortcuts
from gcn_export.capture.size_tests import general_answer
from gcn_export.capture.tracing import Trace, quiet, trace
from gcn_export.capture.translations import TRANSLATIONS
from gcn_export.errors import ExportError
from gcn_export.ir.marks import SIGNED, UNMERGED
from gcn_export.signature import ModelUnderTest
from gcn_runtime.contract import Feeds, Role, TensorSpec, find_role

OPSET = 18


def capture(subject: ModelUnderTest) -> tuple[ModelUnderTest, ir.Model]:
    """`subject` with the ranges of sizes for which the trace is valid, and the traced graph."""
    try:
        with quiet(), internals.without_assertions_on_fractions():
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


def _capture(
    subject: ModelUnderTest, feeds: Feeds, *sides: bool
) -> tuple[ModelUnderTest, ir.Model]:
    traced = trace(subject, feeds, sides=sides)
    answering = internals.answering_open_guards(general_answer)
    with explaining_translation(partial(subject.run, feeds)), torch.no_grad(), answering:
        model = common.InlinePass()(_translator()(traced.program)).model
    if place := traced.questions.fork:
        (subject, then), (other, otherwise) = (
            _capture(subject, feeds, *sides, side) for side in (True, False)
        )
        if subject.contract != other.contract:
            raise refusal(place, branch_on_values())
        return subject, joined(model, then, otherwise)
    ranges = traced.guards.ranges()  # Only now, since the translation traces some operators anew.
    require_selections_may_be_empty(subject.amended(size_ranges=ranges), traced)
    subject = _with_assertions(subject, traced)
    results = traced.program.graph.output_node().args[0][-len(subject.contract.file_outputs) :]
    as_traced = partial(_as_traced, subject, traced)
    subject = subject.amended(
        size_ranges=without_shortcuts(subject, traced, ranges),
        outputs=tuple(map(as_traced, subject.contract.outputs, results, strict=False)),
    )
    name_after_modules(model.graph, subject.contract)
    model.graph.meta[UNMERGED] = traced.questions.puts_off_merging
    for spec, value in zip(subject.inputs, model.graph.inputs, strict=True):
        if spec.signed:
            value.meta[SIGNED] = True
    return subject, model


def _with_assertions(subject: ModelUnderTest, traced: Trace) -> ModelUnderTest:
    kept, dropped = traced.questions.checks, traced.questions.dropped
    remarks = [f"The runtime checks the assertion in {place} on each call." for place in kept]
    remarks += [
        f"The assertion in {place} is left out of the file, which answers where the model stops."
        for place in dropped
    ]
    # A file holds no source lines.
    checks = tuple(f"{place.partition(': `')[0]})" if ": `" in place else place for place in kept)
    return replace(subject, remarks=(*subject.remarks, *remarks)).amended(checks=checks)


@cache
def _translator() -> Callable[[torch.export.ExportedProgram], ir.Model]:
    # `einsum` becomes matrix products, which every runtime has and runs well.
    return internals.translator(OPSET, TRANSLATIONS, decomposed=[torch.ops.aten.einsum.default])


def _as_traced(subject: ModelUnderTest, traced: Trace, spec: TensorSpec, result: Any) -> TensorSpec:
    """An output's axes from this trace, in which more lengths may be fixed than in the survey's."""
    shape = list(spec.shape)
    for position, size in enumerate(result.meta["val"].shape[: len(shape)]):
        if has_free_symbols(size) and not has_free_unbacked_symbols(size):
            shape[position] = traced.guards.axis_of(size) or f"{spec.name}_{position}"
        elif not has_free_symbols(size) and subject.varies(shape[position]):
            shape[position] = int(size)
    return replace(spec, shape=tuple(shape))
