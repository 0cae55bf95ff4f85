"""Seeded inputs for any contract.

Exported files store only a seed and sizes, so what this module draws is part of format 1 and
must never change. That is why it uses `RandomState`, whose stream numpy has frozen.
"""

from collections.abc import Mapping

import numpy as np
from numpy.random import RandomState

from gcn_runtime.contract import Array, Feeds, Role, TensorSpec


def random_edges(nodes: int, count: int, random: RandomState) -> Array:
    """One-way edges [2, count] whose targets are skewed, so that degrees vary widely."""
    uniform = random.random_sample((2, count))
    uniform[1] *= uniform[1]
    return (uniform * nodes).astype(np.int64)


def draw_inputs(
    specs: tuple[TensorSpec, ...], edges: Array, sizes: Mapping[str, int], random: RandomState
) -> Feeds:
    """Inputs for the graph `edges` [2, E] on `sizes["nodes"]` nodes.

    Named axes that `sizes` leaves open, and the number of graphs, get a small random length.
    """
    graphs = min(random.randint(2, 7), sizes["nodes"])
    lengths = {"edges": edges.shape[1], "graphs": graphs, **sizes}
    if lengths["edges"] != edges.shape[1]:
        edges = np.stack([np.resize(row, lengths["edges"]) for row in edges])
    feeds = {}
    for spec in specs:
        shape = tuple(
            axis if isinstance(axis, int) else lengths.setdefault(axis, random.randint(2, 5))
            for axis in spec.shape
        )
        feeds[spec.name] = _draw(spec, shape, edges, lengths, random).astype(spec.dtype)
    return feeds


def _draw(
    spec: TensorSpec,
    shape: tuple[int, ...],
    edges: Array,
    lengths: Mapping[str, int],
    random: RandomState,
) -> Array:
    nodes = lengths["nodes"]
    match spec.role:
        case Role.EDGES:
            return edges if spec.shape[0] == 2 else edges.T
        case Role.SOURCES | Role.TARGETS:
            return np.asarray(edges[int(spec.role is Role.TARGETS)])
        case Role.NODE_IDS:
            return random.randint(0, nodes, shape, dtype=np.int64)
        case Role.WEIGHTS:
            return random.uniform(0.25, 2, shape)
        case Role.ADJACENCY:
            matrix = np.zeros(shape)
            matrix[..., edges[1], edges[0]] = random.uniform(0.25, 2, (*shape[:-2], edges.shape[1]))
            return matrix if spec.dtype == "float32" else matrix > 0
        case Role.BATCH:
            anywhere = random.randint(0, lengths["graphs"], nodes, dtype=np.int64)
            return np.sort(np.concatenate([np.arange(lengths["graphs"]), anywhere])[:nodes])
    if spec.dtype == "bool":
        return np.asarray(random.random_sample(shape) < 0.8)
    if spec.dtype != "float32":
        return random.randint(0, spec.categories, shape, dtype=np.int64)
    values = random.standard_normal(shape)
    return np.asarray(values if spec.signed else np.abs(values))
