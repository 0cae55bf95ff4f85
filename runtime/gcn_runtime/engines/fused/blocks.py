"""Working on blocks of rows, which stay in the cache and can go to several threads.

Where the blocks start never depends on the number of threads, and so neither do the results.
"""

import math

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.threads import even_blocks, share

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


def threads_for(work: int, threads: int) -> int:
    return max(1, min(threads, work // SHARED_WORK))
