"""Cutting a failing graph down to the few nodes and edges that the failure needs."""

import time
from collections.abc import Callable

import numpy as np

from gcn_export.signature import ModelUnderTest
from gcn_export.verification.cases import Case
from gcn_runtime.contract import ID_ROLES, Array, Feeds, Role, TensorSpec

SECONDS = 10
MOST_TRIALS = 400


def shrink(subject: ModelUnderTest, case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """Delete runs of nodes, then of edges, and halve the run once none can be deleted."""
    deadline, trials = time.monotonic() + SECONDS, 0
    axes = {axis for spec in subject.inputs for axis in spec.shape} - {
        *subject.contract.fixed_sizes
    }
    for axis in (axis for axis in ("nodes", "edges", "nodes") if axis in axes):
        run = max(_length(case, axis) // 2, 1)
        while run:
            start = 0
            while start < (length := _length(case, axis)):
                if trials == MOST_TRIALS or time.monotonic() > deadline:
                    return case
                keep = np.ones(length, bool)
                keep[start : start + run] = False
                trials += 1
                smaller = (
                    _CUTS[axis](subject.inputs, case, keep)
                    if keep.any() or axis == "edges"
                    else None
                )
                if smaller and still_fails(cut := case.on(subject, smaller)):
                    case = cut
                else:
                    start += run
            run //= 2
    return case


def _length(case: Case, axis: str) -> int:
    return (case.nodes if axis == "nodes" else case.edge_count) or 0


def _cut(specs: tuple[TensorSpec, ...], feeds: Feeds, axis: str, keep: Array) -> Feeds:
    cut = dict(feeds)
    for spec in specs:
        for position in (n for n, name in enumerate(spec.shape) if name == axis):
            cut[spec.name] = cut[spec.name].compress(keep, position)
    return cut


def _with_edges(specs: tuple[TensorSpec, ...], case: Case, keep: Array) -> Feeds:
    return _cut(specs, case.feeds, "edges", keep)


def _with_nodes(specs: tuple[TensorSpec, ...], case: Case, keep: Array) -> Feeds:
    feeds = _cut(specs, case.feeds, "nodes", keep)
    if case.edges is not None:
        feeds = _cut(specs, feeds, "edges", keep[case.edges[0]] & keep[case.edges[1]])
    renumbered = np.maximum(keep.cumsum() - 1, 0)
    for spec in specs:
        if spec.role in ID_ROLES:
            feeds[spec.name] = renumbered[feeds[spec.name]].astype(spec.dtype)
        elif spec.role is Role.BATCH:
            alive, batch = np.unique(feeds[spec.name], return_inverse=True)
            feeds = _cut(
                specs, feeds, "graphs", np.isin(np.arange(case.feeds[spec.name].max() + 1), alive)
            )
            feeds[spec.name] = batch.astype(spec.dtype)
    return feeds


_CUTS = {"nodes": _with_nodes, "edges": _with_edges}
