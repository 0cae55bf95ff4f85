"""Seeded inputs for any contract.

Exported files store only a seed and sizes, so what this module draws for a released format must
never change. That is why it uses `RandomState`, whose stream numpy has frozen.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import RandomState

from gcn_runtime.contract import (
    EDGE_ROLES,
    Array,
    Contract,
    Feeds,
    Ids,
    Role,
    TensorSpec,
    edge_axes,
    node_sets,
)


def random_edges(nodes: int, count: int, random: RandomState) -> Array:
    """One-way edges [2, count] whose targets are skewed, so that degrees vary widely."""
    uniform = random.random_sample((2, count))
    uniform[1] *= uniform[1]
    return (uniform * nodes).astype(np.int64)


def lengths_for(contract: Contract, wanted: dict[str, int]) -> dict[str, int]:
    """Further sets of nodes and lists of edges get a little fewer than "nodes" and "edges"."""
    lengths = {}
    for main, axes in (("nodes", node_sets), ("edges", edge_axes)):
        others = [axis for axis in axes(contract.inputs) if axis != main]
        for number, axis in enumerate(others, start=1):
            lengths[axis] = wanted[main] - number * wanted[main] // (3 * len(others))
    return contract.sizes_near({**lengths, **wanted})


def draw_inputs(
    contract: Contract,
    wanted: dict[str, int],
    seed: int,
    *,
    edges: Array | None = None,
    tidy_by: int | None = None,
) -> Feeds:
    """Inputs of about the `wanted` lengths, on the graph `edges` [2, E] or on a random one.

    Other axes, and the number of graphs, get a small random length. With `tidy_by`, the graph is
    made connected, undirected and simple, and its edges are sorted by that end.
    """
    random, sizes = RandomState(seed), lengths_for(contract, wanted)
    nodes = sizes["nodes"]
    edges = random_edges(nodes, sizes["edges"], random) if edges is None else edges % nodes
    if tidy_by is not None:
        edges = _tidied(edges, nodes)[:: -1 if tidy_by else 1]
        sizes = lengths_for(contract, {**wanted, "edges": edges.shape[1]})
    fewest = min(sizes[axis] or 1 for axis in ("nodes", *node_sets(contract.inputs)))
    drawing = _Drawing(contract, {"graphs": min(random.randint(2, 7), fewest), **sizes}, random)
    return {
        spec.name: drawing.values(spec, edges, tidy_by).astype(spec.dtype)
        for spec in contract.inputs
    }


def _tidied(edges: Array, nodes: int) -> Array:
    path = np.stack([np.arange(nodes - 1), np.arange(1, nodes)])
    edges = np.concatenate([edges[:, edges[0] != edges[1]], path], axis=1)
    return np.unique(np.concatenate([edges, edges[::-1]], axis=1), axis=1)


class _Drawing:
    def __init__(self, contract: Contract, lengths: dict[str, int], random: RandomState) -> None:
        self._specs, self._lengths, self._random = contract.inputs, lengths, random
        for spec in self._specs:  # Nothing can name a row of an empty axis.
            if any(ids.axis and lengths.get(ids.axis) == 0 for ids in spec.ids):
                lengths.update(dict.fromkeys(spec.named_axes, 0))

    def values(self, spec: TensorSpec, edges: Array, tidy_by: int | None) -> Array:
        random, shape = self._random, tuple(self._measured(spec.shape))
        if spec.role in EDGE_ROLES:
            return self._edge_list(spec, shape, edges, tidy_by)
        match spec.role:
            case Role.WEIGHTS:
                return random.uniform(0.25, 2, shape)
            case Role.ADJACENCY:
                edges = _resized(edges, self._lengths["edges"])
                matrix = np.zeros(shape)
                weights = random.uniform(0.25, 2, (*shape[:-2], edges.shape[1]))
                matrix[..., edges[1], edges[0]] = weights
                return matrix if spec.dtype == "float32" else matrix > 0
            case Role.BATCH:
                graphs = max(self._span(spec.ids).stop, 1)
                anywhere = random.randint(0, graphs, shape, dtype=np.int64)
                return np.sort(np.concatenate([np.arange(graphs), anywhere])[: shape[0]])
            case Role.OFFSETS:
                end = self._span(spec.ids).stop - 1
                cuts = np.sort(random.permutation(max(end, shape[0]) - 1)[: shape[0] - 2] + 1)
                return np.concatenate([[0], np.minimum(cuts, end), [end]])[-shape[0] :]
        if spec.dtype == "bool":
            return np.asarray(random.random_sample(shape) < 0.8)
        values = np.zeros(shape, np.int64)
        if spec.dtype == "float32":
            values = np.asarray(random.standard_normal(shape))
            values = values if spec.signed else np.asarray(np.abs(values))
        for place, span in self._spans(spec) if values.size else ():
            values[place] = random.randint(span.start, span.stop, values[place].shape, np.int64)
        return values

    def _edge_list(
        self, spec: TensorSpec, shape: tuple[int, ...], edges: Array, tidy_by: int | None
    ) -> Array:
        if len(shape) == 1:
            ends = [s for s in self._specs if s.role in EDGE_ROLES and s.shape == spec.shape]
            row = {Role.SOURCES: 0, Role.TARGETS: 1}.get(spec.role, ends.index(spec) % 2)
            values = np.resize(edges[row], shape)
        else:
            is_upright = spec.shape[0] == 2
            values = _resized(edges, shape[is_upright])
            values = values if is_upright else values.T
        for place, span in self._spans(spec):
            values[place] = span.start + values[place] % max(len(span), 1)
        if tidy_by is not None and spec.shape[:-1] == (2,):
            return values[:, values[tidy_by].argsort(kind="stable")]
        return values

    def _spans(self, spec: TensorSpec) -> list[tuple[tuple[Any, ...], range]]:
        """Each part of the input that holds ids, and the values that all its limits allow."""
        columns = {ids.column: spec.place_of(ids) for ids in spec.ids}
        return [
            (place, self._span([ids for ids in spec.ids if ids.column == column]))
            for column, place in columns.items()
        ]

    def _span(self, limits: Sequence[Ids]) -> range:
        self._measured([a for ids in limits for a in ids.axes if a not in self._lengths])
        return range(
            max(ids.least for ids in limits), min(ids.end(self._lengths) for ids in limits)
        )

    def _measured(self, axes: Sequence[int | str]) -> list[int]:
        return [
            axis
            if isinstance(axis, int)
            else self._lengths.setdefault(axis, self._random.randint(2, 5))
            for axis in axes
        ]


def _resized(edges: Array, count: int) -> Array:
    return np.stack([np.resize(row, count) for row in edges])
