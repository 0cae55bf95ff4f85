"""An array to which appending costs, on average, only what is appended."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Array


class Growing:
    """It grows along `axis`. `buffer` also has the room that is not yet used."""

    def __init__(self, values: Array, axis: int = 0) -> None:
        self._before: tuple[Any, ...] = (slice(None),) * axis
        self.axis, self.size = axis, 0
        self.buffer = values[(*self._before, slice(0))]
        self.append(values)

    @property
    def values(self) -> Array:
        return self.buffer[(*self._before, slice(self.size))]

    def append(self, values: Array) -> None:
        start = self.extend(values.shape[self.axis])
        self.buffer[(*self._before, slice(start, self.size))] = values

    def extend(self, count: int) -> int:
        """Add that many entries, with no values yet, and return the place of the first."""
        start = self.size
        if start + count >= self.buffer.shape[self.axis]:
            shape = list(self.buffer.shape)
            shape[self.axis] = (start + count) * 3 // 2 + 1
            old, self.buffer = self.values, np.empty(shape, self.buffer.dtype)
            self.values[...] = old
        self.size += count
        return start

    def assign(self, places: Array, values: Array) -> None:
        self.buffer[(*self._before, places)] = values
