"""Work on lists of edges that ONNX Runtime does several times slower, or by making a copy."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.grouping import END_OF_IDS
from gcn_runtime.graph.arrays import are_below
from gcn_runtime.graph.edges import pair_keys


def shape(value: Any, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(value.shape[start:end], np.int64)


def row(matrix: Array, *, number: int) -> Array:
    return matrix[number]  # type: ignore[no-any-return]


def view(values: Array, *, row: list[int]) -> Array:
    return values.reshape(len(values), *row)


def compress(values: Array, mask: Array, *, axis: int) -> Array:
    """Most masks drop self-loops, of which most graphs have none."""
    require(mask.shape == (values.shape[axis],))
    return values if mask.all() else values.take(mask.nonzero()[0], axis)


def coalesce(rows: Array, columns: Array, values: Array) -> list[Array]:
    """The entries of a matrix in order, with repeated ones added up."""
    require(are_below(rows, END_OF_IDS) and are_below(columns, END_OF_IDS))
    keys = pair_keys((rows, columns))
    if (keys[1:] > keys[:-1]).all():
        return [rows, columns, values]
    order = keys.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    kept = order[firsts]
    return [rows[kept], columns[kept], np.add.reduceat(values[order], firsts)]
