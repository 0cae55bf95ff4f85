"""Compiling a kernel when it is first needed, and keeping it on disk where that is possible."""

import inspect
import pickle
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from numba import njit, types

from gcn_runtime.contract import Array

# A kernel's annotations are its signature. It writes only to what is `New`.
Ids = Annotated[Array, types.Array(types.uint32, 1, "C", readonly=True)]
Longs = Annotated[Array, types.Array(types.int64, 1, "C", readonly=True)]
Floats = Annotated[Array, types.Array(types.float32, 1, "C", readonly=True)]
Matrix = Annotated[Array, types.Array(types.float32, 2, "A", readonly=True)]
NewIds = Annotated[Array, types.uint32[::1]]
NewFloats = Annotated[Array, types.float32[::1]]
NewMatrix = Annotated[Array, types.float32[:, :]]

_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean}


def kernel(make: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Decorates a function that, given some constants, returns a kernel's source.

    The source may close over numbers and strings only, or Numba would never find it on disk again.
    """

    @cache
    def compiled(*constants: object) -> Any:
        source = make(*constants)
        # A file for each variant: processes that add to one index can mix up its entries.
        source.__qualname__ = "_".join(map(str, [make.__name__, *constants]))
        kinds = [each.annotation for each in inspect.signature(source).parameters.values()]
        signatures = [tuple(_SCALARS.get(kind) or kind.__metadata__[0] for kind in kinds)]
        try:
            return njit(signatures, nogil=True, error_model="numpy", cache=True)(source)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            # No folder can be written to, or a kept kernel is damaged.
            return njit(signatures, nogil=True, error_model="numpy")(source)

    return compiled
