"""Wide features times a weight. If most are zero, that is an aggregation of the weight's rows."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import Rows
from gcn_runtime.engines.fused.compiling import Matrix, NewFloats, NewIds, kernel
from gcn_runtime.engines.fused.grouping import AHEAD, END_OF_IDS, Edges, degrees
from gcn_runtime.engines.fused.lanes import load, lowest_bit, nonzero_bits
from gcn_runtime.engines.fused.linear import Linear, Weight
from gcn_runtime.engines.fused.reducing import Reduction
from gcn_runtime.graph.arrays import are_below, is_finite

RUN = 64
"""The columns that are searched at once, and so the fewest that features must have."""
DENSEST = 8
"""An array counts as sparse while at most one in this many of its numbers is not zero."""
GRACE_ROWS = 4

Entries = tuple[Edges, Array]


def entries(x: Any) -> Entries | Array:
    """The numbers of an array or a CSR matrix that are not zero, or the array if they are many."""
    require(len(x.shape) == 2 and x.shape[1] >= RUN)
    if isinstance(x, np.ndarray):
        return _entries_of_array(np.ascontiguousarray(x))
    begins, count = x.indptr.astype(np.uint32), len(x.data)
    columns = np.concatenate([x.indices, np.zeros(AHEAD, x.indices.dtype)])
    require(begins.shape == (x.shape[0] + 1,) and columns.shape == (count + AHEAD,))
    require(begins[0] == 0 and (begins[1:] >= begins[:-1]).all() and begins[-1] == count)
    require(are_below(columns, x.shape[1]) and is_finite(x.data))
    return Edges(begins, columns.astype(np.uint32), x.shape[1]), x.data


def _entries_of_array(x: Array) -> Entries | Array:
    # Dense features are told by their first rows, before room for all is taken.
    for part in (x[: 2 * GRACE_ROWS], x):
        room = part.size // DENSEST + (GRACE_ROWS + 1) * x.shape[1]
        if room >= END_OF_IDS:
            return x
        begins, columns = np.empty(len(part) + 1, np.uint32), np.empty(room + AHEAD, np.uint32)
        values = np.empty(room, np.float32)
        if (count := _search()(part, begins, columns, values)) < 0:
            return x
    columns[count : count + AHEAD] = 0
    require(is_finite(values[:count]))
    return Edges(begins, columns, x.shape[1]), values[:count]


@kernel
def _search() -> Any:
    def run(x: Matrix, begins: NewIds, columns: NewIds, values: NewFloats) -> int:
        """Returns the number of entries, or -1 as soon as they are too many."""
        width, count = x.shape[1], 0
        begins[0] = 0
        for row in range(len(x)):
            for column in range(0, width, RUN):
                left = min(column, width - RUN)
                bits = nonzero_bits(load(x, row, left, RUN)) >> np.uint64(column - left)
                while bits:
                    found, place = np.uint64(column + lowest_bit(bits)), np.uint64(count)
                    columns[place], values[place] = found, x[row, found]
                    bits &= bits - np.uint64(1)
                    count += 1
            if count > (row + 1) * width // DENSEST + GRACE_ROWS * width:
                return -1
            begins[row + 1] = count
        return count

    return run


def row_sums(x: Entries | Array) -> Array:
    with np.errstate(all="ignore"):
        return degrees(*x) if isinstance(x, tuple) else x.sum(1)


def scale_rows(x: Entries | Array, scale: Array, *, divide: bool = False) -> Entries | Array:
    apply = np.divide if divide else np.multiply
    with np.errstate(all="ignore"):
        if not isinstance(x, tuple):
            return apply(x, scale[:, None])
        edges, values = x
        require(scale.shape == (edges.rows,) and not apply(0, scale).any())  # Zeros must stay so.
        return edges, apply(values, scale.repeat(np.diff(edges.begins)))


class Product(Rows):
    """`x @ weight + bias`. It checks that `x` is finite, which saves a pass over it."""

    def __init__(self, x: Entries | Array, weight: Weight, bias: Array | None = None) -> None:
        self._x = x
        self._rows: Rows = (
            Reduction(x[0], weight.rows, x[1], bias=bias)
            if isinstance(x, tuple)
            else Linear(x, weight, bias)
        )
        self.shape, self.work = self._rows.shape, self._rows.work

    def fill(self, start: int, out: Array) -> None:
        self._rows.fill(start, out)
        # A NaN or an infinity in `x` spreads over its row.
        require(
            isinstance(self._x, tuple)
            or is_finite(out)
            or is_finite(self._x[start : start + len(out)])
        )
