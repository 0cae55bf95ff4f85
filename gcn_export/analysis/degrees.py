"""Whether negative weights can put a negative degree under a square root, and when."""

import numpy as np

from gcn_export.signature import ModelUnderTest
from gcn_runtime.contract import DegreeRoot, Role, find_role


def degree_root(subject: ModelUnderTest) -> DegreeRoot | None:
    """Lower one node's degree step by step, and see where the model starts to give NaN."""
    spec = find_role(subject.inputs, Role.WEIGHTS) or find_role(subject.inputs, Role.ADJACENCY)
    takes_a_ring = subject.contract.sizes_near({"edges": 3})["edges"] == 3
    if spec is None or spec.dtype != "float32" or not takes_a_ring or subject.tidy_by is not None:
        return None

    def gives_nan(edges: list[list[int]], weights: list[float]) -> bool:
        feeds = subject.draw(3, np.array(edges), seed=0, pairs=20, selected=20)
        if spec.role is Role.ADJACENCY:
            feeds[spec.name][..., edges[1], edges[0]] = weights
        else:
            feeds[spec.name][...] = np.resize(weights, feeds[spec.name].shape)
        return any(np.isnan(output).any() for output in subject.answer(feeds) or ())

    # A ring of three has every degree 1. Then one more edge, of negative weight, takes node 2's
    # degree below 0 if degrees are summed by `row`. Summed by the other row, none is negative.
    ring, ones = [[0, 1, 2], [1, 2, 0]], [1.0] * 3
    if gives_nan(ring, ones):
        return None
    for row in (1, 0):
        edges = [[1, 2, 0, 0], [2, 0, 2, 1]][:: 1 if row else -1]
        for loop_weight in (0.0, 1.0, 2.0):
            drop = loop_weight + 1.5
            if gives_nan(edges, [1, 1, -drop, drop + 1]):
                looped = [[*ends, 0] for ends in ring]
                replaces = loop_weight > 0 and gives_nan(looped, [*ones, -1.5])
                return DegreeRoot(row, loop_weight, replaces)
    return None
