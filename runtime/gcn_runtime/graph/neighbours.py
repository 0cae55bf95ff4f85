"""Finding the part of a graph that a few nodes depend on."""

from dataclasses import dataclass

import numpy as np

from gcn_runtime.contract import Array, Reach
from gcn_runtime.graph.edges import stable_order


@dataclass(frozen=True)
class Neighbourhood:
    """The part of a graph within reach of a query. The nodes at its last hop are its *halo*.

    Its nodes are `nodes`, and then one more that stands for all nodes beyond the halo.
    """

    nodes: Array
    edges: Array
    """The positions of its edges in the whole graph."""
    edge_index: Array
    queried: Array
    """The positions of the queried nodes in `nodes`."""


class NeighbourIndex:
    """The edges at each node, built for each end on first use."""

    def __init__(self, edge_index: Array, nodes: int) -> None:
        self._edge_index = edge_index
        self._nodes = nodes
        self._tables: dict[int, tuple[Array, Array]] = {}

    def around(self, queried: Array, reach: Reach) -> Neighbourhood:
        rows = reach.rows
        inner, nodes = self._within(queried, reach.hops, rows)
        # The usual k-hop subgraph stops at `inner`'s edges, which leaves the halo too low a degree.
        complete = nodes if reach.rim_degrees else inner
        parts = [self.edges_at(complete, row) for row in rows]
        edges = parts[0] if len(parts) == 1 else _distinct(*parts)
        local = self._renumbered(self._edge_index.take(edges, axis=1), nodes)
        return Neighbourhood(nodes, edges, local, nodes.searchsorted(queried))

    def reading(self, nodes: Array, ends: Array, reach: Reach) -> Array:
        """The nodes whose neighbourhoods hold one of the `nodes`, or the edges at one of `ends`."""
        backwards = tuple(1 - row for row in reach.rows)
        if reach.rim_degrees:
            return self._within(np.append(nodes, ends), reach.hops, backwards)[1]
        if reach.hops:  # A node sees edges one hop less far than it sees features.
            nodes = np.append(self._within(nodes, 1, backwards)[1], ends)
        return self._within(nodes, reach.hops - 1, backwards)[1]

    def _within(self, start: Array, hops: int, rows: tuple[int, ...]) -> tuple[Array, Array]:
        """The nodes up to one hop less from `start`, and those up to `hops`, in order."""
        inner, nodes = start[:0], _distinct(start)
        for _ in range(hops):
            frontier = nodes[_places(nodes, inner) == len(inner)] if len(inner) else nodes
            found = [self._edge_index[1 - row].take(self.edges_at(frontier, row)) for row in rows]
            inner, nodes = nodes, _distinct(nodes, *found)
        return inner, nodes

    def _renumbered(self, ids: Array, nodes: Array) -> Array:
        """The position of each id in `nodes`, or `len(nodes)` where it is absent."""
        if ids.size * 100 > self._nodes:  # A full table is then cheaper than searching.
            table = np.full(self._nodes, len(nodes))
            table[nodes] = np.arange(len(nodes))
            return table.take(ids)
        return _places(ids, nodes)

    def edges_at(self, nodes: Array, row: int) -> Array:
        if row not in self._tables:
            ends = self._edge_index[row]
            offsets = np.concatenate([[0], np.bincount(ends, minlength=self._nodes).cumsum()])
            self._tables[row] = stable_order(ends), offsets
        order, offsets = self._tables[row]
        return np.asarray(order.take(spans(offsets[nodes], offsets[nodes + 1] - offsets[nodes])))


def spans(starts: Array, lengths: Array) -> Array:
    """`range(start, start + length)` for each, one after another."""
    places: Array = (starts + lengths - lengths.cumsum()).repeat(lengths)
    places += np.arange(len(places))
    return places


def _places(ids: Array, ordered: Array) -> Array:
    places = ordered.searchsorted(ids)
    places[ordered.take(places, mode="clip") != ids] = len(ordered)
    return places


def _distinct(*parts: Array) -> Array:
    """`np.unique` of them all, which is several times slower on integers."""
    (ids := np.concatenate(parts)).sort()
    is_first = np.empty(len(ids), bool)
    is_first[:1] = True
    np.not_equal(ids[1:], ids[:-1], out=is_first[1:])
    return ids[is_first]
