"""A linear layer on the rows that another step has just computed, while they are in the cache.

Narrow layers take half the time of a stage in ONNX Runtime, and wide ones nearly the same.
"""

from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import binding

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import NO_MATRIX, Rows, aligned, rows_in_block
from gcn_runtime.engines.fused.compiling import Matrix, NewMatrix, kernel
from gcn_runtime.engines.fused.lanes import (
    at_least,
    load,
    load_some,
    prefetch,
    splat,
    spread,
    store,
    store_some,
)

HEIGHT = 6
LANES = (8, 16, 32, 64) if binding.get_host_cpu_features().get("avx512f") else (8, 16)
"""The kernel keeps `HEIGHT` rows of so many sums in registers, which the widest nearly fills."""
BAND = 16 * HEIGHT
PANEL_FLOATS = 2**14
"""A band of rows meets this much of the weight at a time, which so stays in the cache."""


class Weight:
    """A matrix [K, F] as panels [K, lanes], one below the other, for the kernel to read."""

    def __init__(self, matrix: Array, *, transposed: bool = False) -> None:
        self._matrix = matrix.T if transposed else matrix
        self.depth, self.width = depth, width = self._matrix.shape
        require(depth and width)
        self.lanes = lanes = next((n for n in LANES if n >= width), LANES[-1])
        padded = np.pad(self._matrix, ((0, 0), (0, -width % lanes)))
        self.panels = aligned((padded.size // lanes, lanes))
        self.panels.reshape(-1, depth, lanes)[:] = padded.reshape(depth, -1, lanes).swapaxes(0, 1)

    @cached_property
    def rows(self) -> Array:
        rows = aligned(self._matrix.shape)
        rows[:] = self._matrix
        return rows


class Linear(Rows):
    """`relu(x @ weight + bias + addend)`."""

    def __init__(
        self,
        x: Array | Rows,
        weight: Weight,
        bias: Array | None = None,
        addend: Array | Rows | None = None,
        *,
        relu: bool = False,
    ) -> None:
        self.shape = len(x), weight.width
        require(x.shape[1:] == (weight.depth,) and (addend is None or addend.shape == self.shape))
        self._x, self._weight, self._addend, self._relu = x, weight, addend, relu
        self._bias = (
            NO_MATRIX if bias is None else np.ascontiguousarray(bias).reshape(1, weight.width)
        )
        self.work = len(x) * weight.panels.size + getattr(x, "work", 0) + getattr(addend, "work", 0)

    def fill(self, start: int, out: Array) -> None:
        weight, addend = self._weight, self._addend
        require(0 <= start <= len(self) - len(out) and out.shape[1] == weight.width)
        multiply, step = (
            product_kernel(weight.lanes),
            rows_in_block(max(weight.depth, weight.width)),
        )
        for first in range(0, len(out), step):
            part = out[first : first + step]
            rows = slice(start + first, start + first + len(part))
            x = np.ascontiguousarray(self._x[rows])
            terms = NO_MATRIX if addend is None else np.ascontiguousarray(addend[rows])
            multiply(x, weight.panels, self._bias, terms, self._relu, part)


@kernel
def product_kernel(lanes: int) -> Any:
    most_depth = PANEL_FLOATS // lanes

    def run(
        x: Matrix, panels: Matrix, bias: Matrix, addend: Matrix, relu: bool, out: NewMatrix
    ) -> None:
        depth, width, last = x.shape[1], out.shape[1], len(out) - 1
        zeros, floor = splat(0.0, lanes), splat(0.0 if relu else -np.inf, lanes)
        for band in range(0, len(out), BAND):
            for low in range(0, depth, most_depth):
                high = min(low + most_depth, depth)
                for left in range(0, width, lanes):
                    panel, columns = left // lanes * depth, width - left
                    first = (
                        load_some(bias, 0, left, lanes, columns) if len(bias) and not low else zeros
                    )
                    # A single, narrow panel may spill into the next rows, which are written later.
                    may_spill = not left and not len(addend)
                    is_plain = high - low == depth and (columns >= lanes or may_spill)
                    for top in range(band, min(band + BAND, len(out)), HEIGHT):
                        # Past the end, the last row is computed again and not stored.
                        i, j, k = top, min(top + 1, last), min(top + 2, last)
                        m, n, o = min(top + 3, last), min(top + 4, last), min(top + 5, last)
                        a = b = c = d = e = f = first
                        for row in range(top + HEIGHT, top + 2 * HEIGHT):
                            prefetch(out, row, left)
                            prefetch(x, row + BAND, low + left)
                        for at in range(low, high):
                            w = load(panels, panel + at, 0, lanes)
                            a = a + spread(x, i, at, lanes) * w
                            b = b + spread(x, j, at, lanes) * w
                            c = c + spread(x, k, at, lanes) * w
                            d = d + spread(x, m, at, lanes) * w
                            e = e + spread(x, n, at, lanes) * w
                            f = f + spread(x, o, at, lanes) * w
                        if is_plain and (last - top - 4) * width >= left + lanes:
                            if len(addend):
                                a, b = (
                                    a + load(addend, i, left, lanes),
                                    b + load(addend, j, left, lanes),
                                )
                                c, d = (
                                    c + load(addend, k, left, lanes),
                                    d + load(addend, m, left, lanes),
                                )
                                e, f = (
                                    e + load(addend, n, left, lanes),
                                    f + load(addend, o, left, lanes),
                                )
                            store(out, i, left, at_least(floor, a))
                            store(out, j, left, at_least(floor, b))
                            store(out, k, left, at_least(floor, c))
                            store(out, m, left, at_least(floor, d))
                            store(out, n, left, at_least(floor, e))
                            store(out, o, left, at_least(floor, f))
                            continue
                        for row in range(top, min(top + HEIGHT, len(out))):
                            sums, a, b, c, d, e = a, b, c, d, e, f
                            if low:
                                sums = sums + load_some(out, row, left, lanes, columns)
                            elif len(addend):
                                sums = sums + load_some(addend, row, left, lanes, columns)
                            sums = at_least(floor, sums) if high == depth else sums
                            store_some(out, row, left, sums, columns)

    return run
