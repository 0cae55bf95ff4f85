"""What the example's graph suggests about the graphs that the model expects."""

import numpy as np

from gcn_export.signature import ModelUnderTest
from gcn_runtime.graph.edges import edges_of, is_symmetric

POWER_STEPS = 40


def is_undirected(subject: ModelUnderTest) -> bool:
    graph = edges_of(subject.inputs, subject.example)
    return graph is not None and bool((graph[0][0] != graph[0][1]).any()) and is_symmetric(graph[0])


def looks_normalized(subject: ModelUnderTest) -> bool:
    graph = edges_of(subject.inputs, subject.example)
    if graph is None or subject.contract.normalize:
        return False
    (source, target), weights = graph
    if weights is None or not len(weights) or (weights == 1).all() or weights.min() < 0:
        return False

    # Every normalisation leaves a largest eigenvalue of 1, so repeated products keep their size.
    vector = np.ones(max(source.max(), target.max()) + 1)
    for _ in range(POWER_STEPS):
        vector = np.bincount(target, weights * vector[source], len(vector))
        growth = np.linalg.norm(vector)
        vector = vector / (growth or 1)
    return bool(abs(growth - 1) < 0.02)
