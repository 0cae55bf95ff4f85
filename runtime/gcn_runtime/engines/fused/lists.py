"""Work on lists that ONNX Runtime does several times slower, or by making a copy."""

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


def top_k(
    values: Array, k: Array, *, axis: int = -1, largest: bool = True, **_: int
) -> list[Array]:
    """Of equal values, the earlier comes first."""
    lines = np.moveaxis(values, axis, -1)
    require(0 <= k.item() <= lines.shape[-1] < END_OF_IDS)
    if values.dtype == np.float32:
        require(not np.isnan(values).any())
        bits = (lines + np.float32(0)).view(np.int32)  # Minus zero becomes zero.
        lines = bits ^ (bits >> 31 & np.int32(2**31 - 1))  # Integers in the floats' order.
    order = _stable_order(~lines if largest else lines)[..., : k.item()]
    places = np.ascontiguousarray(np.moveaxis(order, -1, axis))
    return [np.take_along_axis(values, places, axis), places]


def _stable_order(lines: Array) -> Array:
    """A value and its place in one key sort several times faster than `argsort`."""
    if lines.min(initial=0) < -(2**31) or lines.max(initial=0) >= 2**31:
        return lines.argsort(kind="stable")
    keys = lines.astype(np.int64, order="C") << 32
    keys |= np.arange(keys.shape[-1])
    keys.sort()
    return keys & 2**32 - 1
