"""Attention: scores for each edge and head, and their softmax over the edges of each node."""

import math
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import Rows
from gcn_runtime.engines.fused.compiling import Ids, Longs, Matrix, NewMatrix, kernel
from gcn_runtime.engines.fused.grouping import AHEAD, Edges, by_position
from gcn_runtime.engines.fused.lanes import (
    LINE,
    combine,
    exp,
    load,
    load_some,
    prefetch,
    splat,
    store,
    store_some,
    total,
)
from gcn_runtime.engines.fused.reducing import PerEdge

MOST_LANES = 8


class Softmax(PerEdge):
    """`exp(score - highest) / (sum + epsilon)`, over the edges into each row.

    With `of_target`, an edge scores `leaky_relu(scores[source] + of_target[target], slope)`, as in
    GAT, for a `slope` above 0 and up to 1. Without, `scores` has a row for each edge.
    """

    def __init__(
        self,
        edges: Edges,
        scores: Array,
        of_target: Array | None = None,
        *,
        epsilon: float = 0.0,
        slope: float = 1.0,
    ) -> None:
        self.edges, self.row, self.widest = edges, scores.shape[1:], math.prod(scores.shape[1:])
        listed = by_position(edges) if of_target is None else edges
        require(self.widest and len(scores) >= listed.reach)
        require(of_target is None or of_target.shape == (edges.rows, *self.row))
        self._scores, self._of_target = (
            np.ascontiguousarray(scores[:0] if each is None else each).reshape(-1, self.widest)
            for each in (scores, of_target)
        )
        self._sources, self.numbers = listed.sources, (slope, epsilon)
        self.kernel = softmax_kernel(math.gcd(self.widest, MOST_LANES))

    def of(self, start: int, stop: int) -> Array:
        begins = self.edges.begins[start : stop + 1]
        out = np.empty((begins[-1] - begins[0], self.widest), np.float32)
        sources, of_target = self._sources[begins[0] :], self._of_target[start:stop]
        self.kernel(begins, sources, self._scores, of_target, *self.numbers, out)
        return out


@kernel
def softmax_kernel(lanes: int) -> Any:
    def run(
        begins: Ids,
        sources: Ids,
        scores: Matrix,
        of_target: Matrix,
        slope: float,
        epsilon: float,
        out: NewMatrix,
    ) -> None:
        """`out` has no gaps between its rows."""
        for row in range(len(begins) - 1):
            first, end = np.uint64(begins[row] - begins[0]), np.uint64(begins[row + 1] - begins[0])
            for head in range(0, out.shape[1], lanes):
                own = load(of_target, row, head, lanes) if len(of_target) else splat(0.0, lanes)
                highest = splat(-np.inf, lanes)
                for edge in range(first, end):
                    prefetch(scores, sources[edge + np.uint64(AHEAD)], head)
                    score = load(scores, sources[edge], head, lanes) + own
                    score = combine("max", score, score * splat(slope, lanes))
                    highest = combine("max", highest, score)
                    store(out, edge, head, score)
                for edge in range(first, end):
                    store(out, edge, head, load(out, edge, head, lanes) - highest)
        for at in range(0, out.size, LINE):  # Across edges, since there may be only one head.
            present = min(out.size - at, LINE)
            store_some(out, 0, at, exp(load_some(out, 0, at, LINE, present)), present)
        for row in range(len(begins) - 1):
            first, end = np.uint64(begins[row] - begins[0]), np.uint64(begins[row + 1] - begins[0])
            for head in range(0, out.shape[1], lanes):
                whole = splat(0.0, lanes)
                for edge in range(first, end):
                    whole = whole + load(out, edge, head, lanes)
                whole = whole + splat(epsilon, lanes)
                for edge in range(first, end):
                    store(out, edge, head, load(out, edge, head, lanes) / whole)

    return run


class Dots(Rows):
    """`(a[i] * b[j]).sum(-1)`: the scores of dot-product attention, or of pairs of nodes."""

    def __init__(self, a: Array, i: Array, b: Array, j: Array) -> None:
        require(i.ndim == 1 and i.shape == j.shape and a.shape[1:] == b.shape[1:])
        require(a.ndim > 1 and (width := math.prod(a.shape[1:])))
        self.shape, self.work = (len(i), *a.shape[1:-1]), 4 * len(i) * width
        self._tables = [np.ascontiguousarray(table).reshape(-1, width) for table in (a, b)]
        self._ids = [np.ascontiguousarray(ids, np.int64) for ids in (i, j)]
        self._kernel = _dot(math.gcd(a.shape[-1], MOST_LANES))

    def fill(self, start: int, out: Array) -> None:
        require(0 <= start <= len(self) - len(out) and out.shape[1] == math.prod(self.shape[1:]))
        require(self._kernel(*self._tables, *(ids[start:] for ids in self._ids), out))


@kernel
def _dot(lanes: int) -> Any:
    def run(a: Matrix, b: Matrix, of_a: Longs, of_b: Longs, out: NewMatrix) -> bool:
        """Returns whether all ids were in range."""
        width = a.shape[1] // out.shape[1]
        for pair in range(len(out)):
            i, j, later = of_a[pair], of_b[pair], min(pair + AHEAD // 2, len(out) - 1)
            if not (0 <= i < len(a) and 0 <= j < len(b)):
                return False
            for column in range(0, a.shape[1], LINE):
                prefetch(a, of_a[later], column)
                prefetch(b, of_b[later], column)
            for head in range(out.shape[1]):
                sums = splat(0.0, lanes)
                for column in range(head * width, (head + 1) * width, lanes):
                    sums = sums + load(a, i, column, lanes) * load(b, j, column, lanes)
                out[pair, head] = total(sums)
        return True

    return run
