"""Edges that come and go. Each has a number for as long as its `LiveEdges` lasts."""

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.graph.edges import pair_keys, ranks_among_equals, stable_order
from gcn_runtime.graph.neighbours import NeighbourIndex, spans
from gcn_runtime.serving.live.growing import Growing

FIRST_ROOM = 2
"""The edges that each node can gain before its list first has to move."""


class LiveEdges(NeighbourIndex):
    """A removed edge stays where it is, marked as dead, so that no other has to move."""

    def __init__(self, edge_index: Array, nodes: int) -> None:
        self.ends = Growing(edge_index, axis=1)
        super().__init__(self.ends.buffer, nodes)
        self.count = edge_index.shape[1]
        self._is_alive = Growing(np.ones(self.count, bool))
        self._lists = [_Lists(ends, nodes, self._is_alive) for ends in edge_index]
        self._finder = _Finder()
        self._finder.catch_up(edge_index)

    def add_nodes(self, count: int) -> None:
        self._nodes += count
        for lists in self._lists:
            lists.add_nodes(count)

    def add(self, edge_index: Array) -> None:
        """The lists and the finder catch up when they are next asked, which some never are."""
        self.ends.append(edge_index)
        first = self._is_alive.extend(edge_index.shape[1])
        self._is_alive.buffer[first : self.ends.size] = True
        self._edge_index, self.count = self.ends.buffer, self.count + edge_index.shape[1]

    def remove(self, edge_index: Array) -> Array:
        """Remove the oldest copy of each, or nothing if one is absent. Returns which are absent."""
        self._finder.catch_up(self.ends.values)
        edges = self._finder.take(pair_keys(edge_index))
        if not (is_absent := edges < 0).any():
            self._is_alive.buffer[edges] = False
            self.count -= len(edges)
        return is_absent

    def living(self) -> Array:
        return self._is_alive.values.nonzero()[0]

    def edges_at(self, nodes: Array, row: int) -> Array:
        if (lists := self._lists[row]).seen < self.ends.size:
            lists.catch_up(self.ends.values[row])
        edges = lists.at(nodes)
        return edges if self.count == self.ends.size else edges[self._is_alive.buffer.take(edges)]


class _Lists:
    """The edges at each node, in the order in which they came, in one pool.

    A list that is full moves to the end of the pool, with twice the room and without its dead.
    """

    def __init__(self, ends: Array, nodes: int, is_alive: Growing) -> None:
        self.seen, self._is_alive = len(ends), is_alive
        self._places = Growing(np.zeros((nodes, 3), np.int64))
        """For each node, where its list starts, how long it is, and how long it may become."""
        self._pool, lengths = Growing(np.zeros(0, np.int64)), np.bincount(ends, minlength=nodes)
        self._settle(np.arange(nodes), stable_order(ends), lengths, lengths + FIRST_ROOM)

    def add_nodes(self, count: int) -> None:
        self._places.append(np.zeros((count, 3), np.int64))

    def at(self, nodes: Array) -> Array:
        """The edges of these nodes, dead or alive."""
        places = self._places.buffer.take(nodes, axis=0)
        return np.asarray(self._pool.buffer.take(spans(places[:, 0], places[:, 1])))

    def catch_up(self, ends: Array) -> None:
        order = ends[self.seen :].argsort(kind="stable") + self.seen
        nodes, self.seen = ends.take(order), len(ends)
        places = self._places.buffer.take(nodes, axis=0)
        if ((slots := places[:, 1] + ranks_among_equals(nodes)) >= places[:, 2]).any():
            distinct, counts = np.unique(nodes, return_counts=True)
            _, lengths, room = self._places.buffer[distinct].T
            is_full = lengths + counts > room
            self._move(distinct[is_full], lengths[is_full], counts[is_full])
            places = self._places.buffer.take(nodes, axis=0)
            slots = places[:, 1] + ranks_among_equals(nodes)
        self._pool.buffer.put(places[:, 0] + slots, order)
        np.add.at(self._places.buffer[:, 1], nodes, 1)

    def _move(self, nodes: Array, lengths: Array, counts: Array) -> None:
        is_alive = self._is_alive.buffer.take(edges := self.at(nodes))
        lengths = np.bincount(np.arange(len(nodes)).repeat(lengths)[is_alive], minlength=len(nodes))
        self._settle(nodes, edges[is_alive], lengths, 2 * (lengths + counts))

    def _settle(self, nodes: Array, edges: Array, lengths: Array, room: Array) -> None:
        starts = self._pool.extend(int(room.sum())) + room.cumsum() - room
        self._pool.buffer[spans(starts, lengths)] = edges
        self._places.buffer[nodes] = np.array([starts, lengths, room]).T


class _Finder:
    """Edges by their two ends, in a time that does not depend on their degrees.

    It holds sorted runs of keys, each older than the next and at least twice as long. A key is odd
    while its edge lives. The oldest copies go first, so making a key even keeps its run sorted.
    """

    def __init__(self) -> None:
        self._runs: list[tuple[Array, Array]] = []
        self._seen = 0

    def catch_up(self, edge_index: Array) -> None:
        edges = np.arange(self._seen, edge_index.shape[1])
        if not len(edges):
            return
        keys, self._seen = 2 * pair_keys(edge_index[:, self._seen :]) + 1, edge_index.shape[1]
        while self._runs and len(self._runs[-1][0]) < 2 * len(keys):
            keys, edges = map(np.concatenate, zip(self._runs.pop(), (keys, edges), strict=True))
        order = np.argsort(keys, kind="stable")
        self._runs.append((keys[order], edges[order]))

    def take(self, pairs: Array) -> Array:
        """The edge for each pair, or -1. Only if all are found are they taken out."""
        order = np.argsort(pairs, kind="stable")
        wanted = 2 * pairs[order] + 1
        ahead, found, taken = ranks_among_equals(wanted), np.full(len(pairs), -1), []
        for keys, edges in self._runs:
            first = keys.searchsorted(wanted)
            copies = keys.searchsorted(wanted, "right") - first
            is_here = (ahead >= 0) & (ahead < copies)
            taken.append((first + ahead)[is_here])
            found[order[is_here]] = edges[taken[-1]]
            ahead -= copies
        for (keys, _), places in zip(self._runs, taken, strict=True) if (found >= 0).all() else ():
            keys[places] -= 1
        return found
