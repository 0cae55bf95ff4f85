"""Branches for empty things, such as `if edge_index.numel() == 0: return x`.

A trace takes the general branch. Often the other is only a shortcut to the same result, and the
file can then serve both. That is established by tracing the other branch too, and running the two.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gcn_export.capture.diagnosis import Untraceable, refusal
from gcn_export.capture.guards import shortest
from gcn_export.capture.tracing import Trace, trace
from gcn_export.errors import ExportError
from gcn_export.internals import lengths_made_by, pytree
from gcn_export.signature import ModelUnderTest
from gcn_runtime.contract import Array, Feeds, SizeRange

MOST_SELECTIONS, MOST_SHORT_LENGTHS = 6, 32  # Each costs a trace.
SCALES = (1, -1, 0, 1e-9, 1e3, -1e6, 1e12)


def without_shortcuts(
    subject: ModelUnderTest, general: Trace, ranges: dict[str, SizeRange]
) -> dict[str, SizeRange]:
    """`ranges`, each widened downwards for as long as the model's other path is only a shortcut."""
    subject, widened = subject.amended(size_ranges=ranges), {}
    for axis, span in ranges.items():
        while shortest(axis) < span.least <= MOST_SHORT_LENGTHS and span.step == 1:
            fixed = {**subject.contract.fixed_sizes, axis: span.least - 1}
            short = subject.amended(fixed_sizes=fixed)
            is_general = general.guards.hold_at(axis, span.least - 1)
            if not (is_general or _agrees(short, general, short.draw(37, 101, seed=0))):
                break
            span = replace(span, least=span.least - 1)
        if span != SizeRange(shortest(axis)):
            widened[axis] = span
    return widened


def require_selections_may_be_empty(subject: ModelUnderTest, general: Trace) -> None:
    """No range can keep `x[mask]` from being empty, so a branch on that must be a shortcut."""
    places = list(general.questions.selections.values())
    # Each trial costs a trace. So empty the first few selections one at a time, then one for each
    # further line that asks, and then all together.
    alone = {*range(len(places))[:MOST_SELECTIONS], *map(places.index, places)}
    for emptied in [
        *([number] for number in sorted(alone)),
        *[range(len(places))] * (len(places) > 1),
    ]:
        if not _agrees(subject, general, general.feeds, emptied):
            raise refusal(
                places[emptied[0]],
                Untraceable(
                    "does something else when a selection is empty, which depends on the values",
                    "Use torch.where, masks or scatter operations, which work for all values",
                ),
            )


def _agrees(
    subject: ModelUnderTest, general: Trace, feeds: Feeds, emptied: Sequence[int] = ()
) -> bool:
    try:
        other = trace(subject, feeds, emptied=emptied, sides=general.questions.sides)
        needed = other.guards.ranges().items()
        results = [_run(each, feeds, emptied) for each in (general, other)]
    except ExportError, RuntimeError, IndexError, ValueError:
        return False
    is_in_range = needed <= subject.contract.size_ranges.items()
    return is_in_range and all(map(_same, *results, strict=True))


def _same(a: Array, b: Array) -> bool:
    noise = 1e-6 * np.abs(b.astype(float)).max(initial=0, where=np.isfinite(b))
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-5, atol=noise, equal_nan=True)


def _run(traced: Trace, feeds: Feeds, emptied: Sequence[int]) -> list[Array]:
    """The outputs at each of the `SCALES`, with the masks of the `emptied` selections all false."""
    module = traced.program.module(check_guards=False)
    lengths = [
        length for number, length in enumerate(traced.questions.selections) if number in emptied
    ]
    masks = {mask for length in lengths for mask in _masks_behind(module, length)}

    class Unchecked(torch.fx.Interpreter):
        def run_node(self, node: torch.fx.Node) -> Any:
            if "_assert" in str(node.target):
                return None
            result = super().run_node(node)
            return torch.zeros_like(result) if node in masks else result

    def at(scale: float) -> Any:
        inputs = (torch.tensor(a * scale if a.dtype.kind == "f" else a) for a in feeds.values())
        outputs = Unchecked(module).run(*inputs, enable_io_processing=False)
        return outputs[: len(outputs) - bool(traced.questions.checks)]

    with torch.no_grad():
        return [output.numpy(force=True) for output in pytree.tree_leaves(list(map(at, SCALES)))]


def _masks_behind(module: torch.fx.GraphModule, length: Any) -> Collection[torch.fx.Node]:
    """The masks of the operation that makes a selection of that symbolic `length`."""
    masks = [
        operand
        for node in module.graph.nodes
        if length in lengths_made_by(node)
        for operand in node.all_input_nodes
        if getattr(operand.meta.get("val"), "dtype", None) == torch.bool
    ]
    if not masks:
        raise ValueError("No mask decides the length.")
    return masks
