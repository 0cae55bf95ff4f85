"""The aggregation itself: gather, weigh, reduce and finish each row, without storing a message."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import NO_MATRIX, NO_VECTOR, Rows, rows_in_block
from gcn_runtime.engines.fused.compiling import Floats, Ids, Matrix, NewMatrix, kernel
from gcn_runtime.engines.fused.grouping import AHEAD, Edges
from gcn_runtime.engines.fused.lanes import (
    LINE,
    at_least,
    combine,
    load,
    prefetch,
    splat,
    spread,
    store,
)

LANES = (1, 2, 4, 8, 16, 32)
"""A kernel sums two runs of this many columns. They may overlap, so these few serve all widths."""
NEUTRAL = {"add": 0.0, "max": -math.inf, "min": math.inf}
RUN = 256  # A hub's edges are summed in runs of so many, which keeps the rounding small.
BAND = 32  # So many rows get each span of columns in turn, while their edges are in the cache.
EDGE_WORK = 64  # What an edge costs beyond its columns, in multiplications.


class PerEdge:
    """Rows for each edge, which are computed for one block of a node's edges at a time."""

    edges: Edges
    widest: int
    """The most numbers that an edge has on the way."""
    row: tuple[int, ...]

    def of(self, start: int, stop: int) -> Array:
        """Those of the edges into the rows `start` to `stop`, in grouped order."""
        raise NotImplementedError


class Reduction(Rows):
    """Row i is `relu(scale[i] * (reduce(weights[e] * x[source[e]]) + own[i] * x[i]) + terms)`.

    `weights` are in grouped order, with a column for each head if `x` has heads. The terms are
    `bias` and `addend[i]`. With `zero_if_empty`, a row without edges has 0 for its extreme.
    """

    def __init__(
        self,
        edges: Edges,
        x: Array | PerEdge,
        weights: Array | PerEdge | None = None,
        own: Array | None = None,
        scale: Array | None = None,
        bias: Array | None = None,
        addend: Array | None = None,
        *,
        reduce: str = "add",
        relu: bool = False,
        zero_if_empty: bool = False,
        flatten: bool = False,
    ) -> None:
        rows, count = edges.rows, edges.count
        row = x.row if isinstance(x, PerEdge) else x.shape[1:]
        self._width = width = math.prod(row)
        self.shape = (rows, width) if flatten else (rows, *row)
        computed = [each for each in (x, weights) if isinstance(each, PerEdge)]
        self._widest = max((each.widest for each in computed), default=0)
        self.work = (count + rows) * (2 * width + EDGE_WORK + 16 * self._widest)
        require(width and all(each.edges is edges for each in computed))
        if isinstance(x, PerEdge):
            require(own is None)
        else:
            require(len(x) >= max(edges.reach, 0 if own is None else rows))
            x = np.ascontiguousarray(x).reshape(len(x), width)
        heads = math.prod(weights.row) if isinstance(weights, PerEdge) else 1
        require(heads and width % heads == 0)
        if isinstance(weights, np.ndarray):
            require(weights.shape == (count,))
            weights = weights[:, None]
        require(bias is None or bias.size == width)
        require(addend is None or addend.shape == self.shape)
        self._edges, self._x, self._weights = edges, x, weights
        self.span, lanes = _span_and_lanes(width // heads)
        self.kernel = reducing_kernel(reduce, lanes)
        self.if_empty = 0.0 if zero_if_empty else NEUTRAL[reduce]
        self._finish = (
            _for_rows(own, rows),
            _for_rows(scale, rows),
            NO_MATRIX if bias is None else np.ascontiguousarray(bias).reshape(1, width),
            NO_MATRIX if addend is None else np.ascontiguousarray(addend).reshape(rows, width),
            relu,
            self.if_empty,
        )

    def fill(self, start: int, out: Array) -> None:
        require(0 <= start <= len(self) - len(out) and out.shape[1] == self._width)
        for first, stop in self._runs(start, start + len(out)):
            begins = self._edges.begins[first : stop + 1]
            edge, count = int(begins[0]), int(begins[-1] - begins[0])
            x, sources, weights = self._x, self._edges.sources[edge:], self._weights
            if isinstance(x, PerEdge):
                x = np.ascontiguousarray(x.of(first, stop))
                require(len(x) == count and x.size == count * self._width)
                x, sources = x.reshape(count, self._width), np.arange(count + AHEAD, dtype="u4")
            if isinstance(weights, PerEdge):
                weights = weights.of(first, stop)
            else:
                weights = NO_MATRIX if weights is None else weights[edge:]
            part = out[first - start : stop - start]
            self.kernel(begins, sources, weights, x, self.span, first, *self._finish, part)

    def _runs(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Runs of rows with so few edges that what is computed for those stays in the cache."""
        if not self._widest:
            return iter([(start, stop)])
        begins, most = self._edges.begins, rows_in_block(self._widest)
        cuts = np.searchsorted(begins, np.arange(begins[start], begins[stop], most, dtype="u4"))
        return pairwise(sorted({start, *cuts[1:].tolist(), stop}))


@cache
def _span_and_lanes(width: int) -> tuple[int, int]:
    """How many columns one walk over a row's edges sums, and the kernel for that."""
    span = math.ceil(width / math.ceil(width / (2 * LANES[-1])))
    return span, next(lanes for lanes in LANES if 2 * lanes >= span)


def _for_rows(factor: Array | None, rows: int) -> Array:
    if factor is None:
        return NO_VECTOR
    require(factor.ndim <= 1 and factor.size in (1, rows))
    return factor.ravel()


@kernel
def reducing_kernel(reduce: str, lanes: int) -> Any:
    neutral = NEUTRAL[reduce]

    def run(
        begins: Ids,
        sources: Ids,
        weights: Matrix,
        x: Matrix,
        span: int,
        start: int,
        own: Floats,
        scale: Floats,
        bias: Matrix,
        addend: Matrix,
        relu: bool,
        if_empty: float,
        out: NewMatrix,
    ) -> None:
        """`sources` and `weights` start at the edge `begins[0]`, and `out` at the row `start`."""
        heads, ones = max(weights.shape[1], 1), splat(1.0, lanes)
        width, floor = out.shape[1] // heads, splat(0.0 if relu else -np.inf, lanes)
        walks = math.ceil(width / span)
        for band, walk in np.ndindex(math.ceil(len(out) / BAND), heads * walks):
            head = walk // walks
            left = head * width + min(walk % walks * span, width - span)
            right = left + span - lanes
            for row in range(band * BAND, min((band + 1) * BAND, len(out))):
                # Unsigned, or Numba would test each index for being negative.
                i, edge = np.uint64(start + row), np.uint64(begins[row] - begins[0])
                end = np.uint64(begins[row + 1] - begins[0])
                a = b = splat(neutral if end > edge else if_empty, lanes)
                while edge < end:
                    stop = min(edge + np.uint64(RUN), end)
                    c = d = splat(neutral, lanes)
                    while edge < stop:
                        for line in range(0, 2 * lanes, LINE):
                            prefetch(x, sources[edge + np.uint64(AHEAD)], left + line)
                        w = spread(weights, edge, head, lanes) if len(weights) else ones
                        c = combine(reduce, c, w * load(x, sources[edge], left, lanes))
                        d = combine(reduce, d, w * load(x, sources[edge], right, lanes))
                        edge += np.uint64(1)
                    a, b = combine(reduce, a, c), combine(reduce, b, d)
                if len(own):
                    w = splat(own[min(i, np.uint64(len(own) - 1))], lanes)
                    a, b = a + w * load(x, i, left, lanes), b + w * load(x, i, right, lanes)
                if len(scale):
                    w = splat(scale[min(i, np.uint64(len(scale) - 1))], lanes)
                    a, b = w * a, w * b
                if len(bias):
                    a, b = a + load(bias, 0, left, lanes), b + load(bias, 0, right, lanes)
                if len(addend):
                    a, b = a + load(addend, i, left, lanes), b + load(addend, i, right, lanes)
                store(out, row, left, at_least(floor, a))
                store(out, row, right, at_least(floor, b))

    return run
