"""Edges grouped by the node that receives them, and the values that go with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import NO_VECTOR
from gcn_runtime.engines.fused.compiling import Floats, Ids, Longs, NewFloats, NewIds, kernel
from gcn_runtime.engines.fused.lanes import prefetch

AHEAD = 16
"""How many edges ahead a kernel fetches rows. Lists of ids are padded by as many."""
END_OF_IDS = 2**31


@dataclass(frozen=True)
class Edges:
    """Row i receives the edges `begins[i]` to `begins[i + 1]`, in the order in which they came."""

    begins: Array
    sources: Array
    reach: int
    """Every source is below this."""
    positions: Array | None = None
    """The place that each edge had in the model's list."""
    weights: Array | None = None

    @property
    def rows(self) -> int:
        return len(self.begins) - 1

    @property
    def count(self) -> int:
        return int(self.begins[-1])


def group(
    target: Array,
    source: Array,
    rows: Array,
    weights: Array | None = None,
    *,
    square: bool = False,
    drop_loops: bool = False,
    add_loops: bool = False,
    numbered: bool = False,
) -> Edges:
    """One pass checks the ids and counts, and a second puts each edge and weight in its place.

    Sources of a `square` graph are rows too. `add_loops` gives each row an edge from itself, after
    `drop_loops` has removed those that there were. `numbered` asks for the edges' `positions`.
    """
    count, target, source = int(rows.item()), *_ends(target, source, weights)
    require(0 <= count < END_OF_IDS - len(target) and (weights is None or not add_loops))
    room = len(target) + count * add_loops + AHEAD
    begins, sources = np.zeros(count + 1, np.uint32), np.empty(room, np.uint32)
    positions = np.empty(room * numbered, np.uint32)
    carried = np.empty(0 if weights is None else len(weights), np.float32)
    given, made = (target, source, _or_empty(weights)), (begins, sources, positions, carried)
    reach = grouping_kernel()(*given, square, drop_loops, add_loops, *made)
    require(reach >= 0)
    return Edges(begins, sources, reach, positions if numbered else None, carried[: begins[-1]])


@kernel
def grouping_kernel() -> Any:
    def run(
        target: Longs,
        source: Longs,
        weights: Floats,
        square: bool,
        drop_loops: bool,
        add_loops: bool,
        begins: NewIds,
        sources: NewIds,
        positions: NewIds,
        carried: NewFloats,
    ) -> int:
        """`begins` holds zeros. Returns the reach of the sources, or -1 for an id out of range."""
        rows, highest = np.uint64(len(begins) - 1), np.uint64(0)
        for edge in range(len(target)):
            i, j = np.uint64(target[edge]), np.uint64(source[edge])  # A negative id becomes huge.
            if i >= rows:
                return -1
            highest = max(highest, j)
            begins[i + np.uint64(1)] += (i != j) | (not drop_loops)
        for row in range(len(begins) - 1):
            begins[row + 1] += begins[row] + add_loops
        if len(target) and highest >= (rows if square else np.uint64(END_OF_IDS)):
            return -1
        reach = max(int(np.int64(highest)) + (len(target) > 0), (len(begins) - 1) * add_loops)

        cursors, count, kept = begins.copy(), begins[-1], 0
        for edge in range(len(target) + (len(begins) - 1) * add_loops):
            later = np.uint64(target[edge + AHEAD]) if edge + AHEAD < len(target) else rows
            if later < rows:
                prefetch(sources, cursors[later], 0)
                if len(positions):
                    prefetch(positions, cursors[later], 0)
                if len(weights):
                    prefetch(carried, cursors[later], 0)
            if edge < len(target):
                i, j = np.uint64(target[edge]), np.uint64(source[edge])
                if drop_loops and i == j:
                    continue
            else:
                i = j = np.uint64(edge - len(target))
            # Another thread may have changed the caller's array since it was counted.
            if i >= rows or j >= np.uint64(reach) or cursors[i] >= count:
                return -1
            place = cursors[i]
            cursors[i], sources[place] = place + 1, j
            if len(positions):
                positions[place] = kept
            if len(weights):
                carried[place] = weights[edge]
            kept += 1
        for row in range(len(begins) - 1):
            if cursors[row] != begins[row + 1]:
                return -1
        return reach

    return run


def carried(edges: Edges) -> Array:
    """The weights that were grouped with the edges."""
    assert edges.weights is not None
    return edges.weights


def loop_weights(
    target: Array, source: Array, rows: Array, weights: Array, *, fill: float = 0
) -> Array:
    """The weight of each row's last edge from itself, or `fill` if it has none."""
    require(0 <= rows.item() < END_OF_IDS)
    out = np.full(rows.item(), fill, np.float32)
    require(loop_kernel()(*_ends(target, source, weights), weights.ravel(), out))
    return out


@kernel
def loop_kernel() -> Any:
    def run(target: Longs, source: Longs, weights: Floats, out: NewFloats) -> bool:
        """Returns whether all loops were in range."""
        for edge in range(len(target)):
            i = target[edge]
            if i == source[edge]:
                if not 0 <= i < len(out):
                    return False
                out[i] = weights[edge]
        return True

    return run


def by_position(edges: Edges) -> Edges:
    """The same groups, for a table that has a row for each edge."""
    assert edges.positions is not None
    return Edges(edges.begins, edges.positions, edges.count, edges.positions)


def at_sources(edges: Edges, values: Array, factors: Array | None = None) -> Array:
    """`values[source] * factors` for each edge. `factors` and the result are in grouped order."""
    require(values.ndim == 1 and len(values) >= edges.reach)
    require(factors is None or factors.shape == (edges.count,))
    out = np.empty(edges.count, np.float32)
    taking_kernel()(edges.sources, np.ascontiguousarray(values), _or_empty(factors), out)
    return out


@kernel
def taking_kernel() -> Any:
    def run(ids: Ids, values: Floats, factors: Floats, out: NewFloats) -> None:
        for edge in range(len(out)):
            out[edge] = values[ids[edge]] * factors[edge] if len(factors) else values[ids[edge]]

    return run


def degrees(edges: Edges, weights: Array | None = None) -> Array:
    """The number of each row's edges, or the sum of their `weights`, which are in grouped order."""
    require(weights is None or weights.shape == (edges.count,))
    out = np.empty(edges.rows, np.float32)
    degree_kernel()(edges.begins, _or_empty(weights), out)
    return out


@kernel
def degree_kernel() -> Any:
    def run(begins: Ids, weights: Floats, out: NewFloats) -> None:
        for row in range(len(out)):
            first, end = np.uint64(begins[row]), np.uint64(begins[row + 1])
            if len(weights):
                total = 0.0
                for edge in range(first, end):
                    total += weights[edge]
                out[row] = total
            else:
                out[row] = end - first

    return run


def _ends(target: Array, source: Array, weights: Array | None) -> tuple[Array, Array]:
    require(target.ndim == 1 and target.shape == source.shape)
    require(weights is None or weights.shape == target.shape)
    return np.ascontiguousarray(target, np.int64), np.ascontiguousarray(source, np.int64)


def _or_empty(vector: Array | None) -> Array:
    return NO_VECTOR if vector is None else np.ascontiguousarray(vector)
