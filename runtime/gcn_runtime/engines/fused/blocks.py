"""Working on blocks of rows, which stay in the cache and can go to several threads.

Where the blocks start never depends on the number of threads, and so neither do the results.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise

import numpy as np

from gcn_runtime.contract import Array

NO_VECTOR, NO_MATRIX = np.empty(0, np.float32), np.empty((0, 0), np.float32)
"""What a kernel gets for an input that is left out."""
LINE_BYTES = 64
LEAST_ALIGNED = 2**12
BLOCK_FLOATS = 2**17
"""About how many numbers the widest value of a block holds."""
LEAST_BLOCK_ROWS = 256
SHARED_WORK = 2**22
"""The multiplications that make it worth waking another thread."""


class Rows:
    """A tensor of which any block of rows is computed when it is asked for."""

    shape: tuple[int, ...]
    work: int
    """About how many multiplications all rows take."""

    def fill(self, start: int, out: Array) -> None:
        """Write the rows from `start` on into the matrix `out`."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        out = np.empty((rows.stop - rows.start, math.prod(self.shape[1:])), np.float32)
        self.fill(rows.start, out)
        return out.reshape(len(out), *self.shape[1:])

    def whole(self, threads: int) -> Array:
        out = aligned((len(self), math.prod(self.shape[1:])))
        if self.work >= 4 * SHARED_WORK:
            # Each part costs a turn at Python's lock, so four times the work gets twice the parts.
            parts = 2 ** min((self.work // SHARED_WORK).bit_length() // 2, 7)
            blocks = even_blocks(len(out), math.ceil(len(out) / parts))
            share(lambda rows: self.fill(rows.start, out[rows]), blocks, threads)
        else:
            self.fill(0, out)
        return out.reshape(self.shape)


def aligned(shape: tuple[int, ...]) -> Array:
    """An empty array that starts a cache line, so that a row of 16 floats is one miss, not two."""
    if (size := math.prod(shape)) < LEAST_ALIGNED:
        return np.empty(shape, np.float32)
    room = np.empty(size + LINE_BYTES // 4, np.float32)
    start = -room.ctypes.data % LINE_BYTES // 4
    return room[start : start + size].reshape(shape)


def rows_in_block(width: int) -> int:
    return max(BLOCK_FLOATS // max(width, 1), LEAST_BLOCK_ROWS)


def even_blocks(count: int, most: int) -> list[slice]:
    blocks = max(math.ceil(count / max(most, 1)), 1)
    return [slice(*ends) for ends in pairwise(count * n // blocks for n in range(blocks + 1))]


def threads_for(work: int, threads: int) -> int:
    return max(1, min(threads, work // SHARED_WORK))


def share(task: Callable[[slice], None], blocks: Sequence[slice], threads: int) -> None:
    """Run `task` on each block. This thread works too, so a busy pool holds nobody up."""

    def drain(pending: Iterator[slice]) -> None:
        for block in pending:
            task(block)

    pending, helpers = iter(blocks), []
    with suppress(RuntimeError):  # Python starts no threads while it exits.
        for _ in range(min(threads, len(blocks)) - 1):
            helpers.append(_pool().submit(drain, pending))
    try:
        drain(pending)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gcn_runtime")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its threads.
