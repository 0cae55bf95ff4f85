"""Branches for empty things, such as `if edge_index.numel() == 0: return x`.

A trace takes the general branch. Often the other is only a shortcut to the same result, and the
file can then serve both. That is established by tracing the other branch too, and running the two.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from gcn_export.capture.diagnosis import Untraceable, refusal
from gcn_export.capture.guards import shortest
from gcn_export.capture.tracing import Trace, trace
from gcn_export.errors import ExportError
from gcn_export.signature import Subject
from gcn_runtime.contract import Feeds, SizeRange


def without_shortcuts(
    subject: Subject, general: Trace, ranges: dict[str, SizeRange]
) -> dict[str, SizeRange]:
    """`ranges`, widened to the lengths 1 and 0 where the model only takes a shortcut there."""
    subject, widened = subject.amended(size_ranges=ranges), {}
    for axis, span in ranges.items():
        while shortest(axis) < span.least <= 2:
            fixed = {**subject.contract.fixed_sizes, axis: span.least - 1}
            short = subject.amended(fixed_sizes=fixed)
            if not _agrees(short, general, short.draw(37, 101, seed=0)):
                break
            span = replace(span, least=span.least - 1)
        if span != SizeRange(shortest(axis)):
            widened[axis] = span
    return widened


def require_selections_may_be_empty(subject: Subject, general: Trace) -> None:
    """No range can keep `x[mask]` from being empty, so a branch on that must be a shortcut."""
    for place in general.selections:
        if not _agrees(subject, general, general.feeds, empty_at=place):
            raise refusal(
                place,
                Untraceable(
                    "does something else when a selection is empty, which depends on the values",
                    "Use torch.where, masks or scatter operations, which work for all values",
                ),
            )


def _agrees(subject: Subject, general: Trace, feeds: Feeds, empty_at: str | None = None) -> bool:
    try:
        other = trace(subject, feeds, empty_at=empty_at)
        needed = other.guards.ranges().items()
        results = [_run(each, feeds, empty_at) for each in (general, other)]
    except (ExportError, RuntimeError, IndexError, ValueError):
        return False
    return needed <= subject.contract.size_ranges.items() and all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-5, atol=1e-7, equal_nan=True)
        for a, b in zip(*results, strict=True)
    )


def _run(traced: Trace, feeds: Feeds, empty_at: str | None) -> list[Any]:
    module = traced.program.module(check_guards=False)
    masks = () if empty_at is None else _masks_behind(module, traced.selections[empty_at])

    class Unchecked(torch.fx.Interpreter):
        def run_node(self, node: torch.fx.Node) -> Any:
            if "_assert" in str(node.target):
                return None
            result = super().run_node(node)
            return torch.zeros_like(result) if node in masks else result

    with torch.no_grad():
        outputs: list[Tensor] = pytree.tree_leaves(
            Unchecked(module).run(*map(torch.tensor, feeds.values()), enable_io_processing=False)
        )
    return [output.numpy(force=True) for output in outputs]


def _masks_behind(module: torch.fx.GraphModule, length: Any) -> Collection[torch.fx.Node]:
    """The masks of the operation that makes a selection of that symbolic `length`."""
    masks = [
        operand
        for node in module.graph.nodes
        if length in node.meta.get("unbacked_bindings", ())
        for operand in node.all_input_nodes
        if getattr(operand.meta.get("val"), "dtype", None) == torch.bool
    ]
    if not masks:
        raise ValueError("No mask decides the length.")
    return masks
