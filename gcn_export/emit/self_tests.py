"""Recording the cases that a file carries, so that a device can check it without torch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gcn_export.signature import ModelUnderTest
from gcn_export.verification.budget import FEWEST_TILED_NODES
from gcn_export.verification.reference import Reference, Tolerance
from gcn_export.verification.ties import turns_on_a_tie
from gcn_runtime.contract import SelfTestCase, edge_axes, node_sets
from gcn_runtime.serving.self_tests import case_inputs, record

SIZES = ((19, 23), (60, 9000), (FEWEST_TILED_NODES, 9000))  # One for each lowering.
OTHER_HARDWARE = 2  # The factor on the tolerance, since a device may add in yet another order.


def record_self_tests(subject: ModelUnderTest) -> Iterator[SelfTestCase]:
    # Without an axis of edges or of nodes, the last case or two would only repeat a size.
    has_edges, has_nodes = edge_axes(subject.inputs), node_sets(subject.inputs)
    sizes = SIZES if has_edges else SIZES[:2] if has_nodes else SIZES[:1]
    allowed_sizes = (subject.contract.sizes_near({"nodes": n, "edges": e}) for n, e in sizes)
    distinct = dict.fromkeys((each["nodes"], each["edges"]) for each in allowed_sizes)
    for seed, (nodes, edges) in enumerate(distinct):
        case = SelfTestCase(seed, nodes, edges, (), subject.tidy_by)
        try:
            reference = Reference(subject, feeds := case_inputs(subject.contract, case))
            reference.refine()
        except Exception:  # The model rejects this case, so the file need not pass it.
            continue
        if turns_on_a_tie(subject, feeds, reference):
            continue
        outputs = []
        for n, expected in enumerate(reference.exact):
            allowed = np.broadcast_to(reference.allowed(n, Tolerance()), expected.shape)
            outputs.append(record(expected, np.minimum(OTHER_HARDWARE * allowed, 1e30)))
        yield replace(case, outputs=tuple(outputs))
