"""Cutting a failing graph down to the few nodes and edges that the failure needs."""

import time
from collections.abc import Callable

import numpy as np

from gcn_export.signature import ModelUnderTest
from gcn_export.verification.cases import Case
from gcn_export.verification.rearranging import (
    can_rearrange,
    length_of,
    with_rows,
    without_empty_graphs,
)
from gcn_runtime.contract import edge_axes, node_sets

SECONDS = 10
MOST_TRIALS = 400


def shrink(subject: ModelUnderTest, case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """Delete runs of nodes, then of edges, and halve the run once none can be deleted."""
    deadline, trials = time.monotonic() + SECONDS, 0
    specs = subject.inputs
    sets, lists = node_sets(specs), edge_axes(specs)
    for axis in (
        a for a in (*sets, *lists, *sets) if subject.varies(a) and can_rearrange(specs, a)
    ):
        run = max(length_of(specs, case.feeds, axis) // 2, 1)
        while run:
            start = 0
            while start < (length := length_of(specs, case.feeds, axis)):
                if trials == MOST_TRIALS or time.monotonic() > deadline:
                    return case
                rows = np.delete(np.arange(length), slice(start, start + run))
                trials += 1
                smaller = None
                if len(rows) or axis in lists:
                    smaller = without_empty_graphs(specs, with_rows(specs, case.feeds, axis, rows))
                if smaller and still_fails(cut := case.on(subject, smaller)):
                    case = cut
                else:
                    start += run
            run //= 2
    return case
