"""A graph in forms that do not depend on the order of its nodes."""

import numpy as np


def edge_set(graph):
    weights = np.ones(graph.edge_index.shape[1]) if graph.edge_weight is None else graph.edge_weight
    return set(zip(*graph.ids[graph.edge_index].tolist(), weights.tolist(), strict=True))


def rows_by_id(graph):
    return dict(zip(graph.ids.tolist(), graph.x.tolist(), strict=True))
