"""Compiling a kernel when it is first needed, and keeping it on disk where that is possible."""

import inspect
import pickle
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from numba import njit, types

if TYPE_CHECKING:
    from gcn_runtime.contract import Array

    Ids = Longs = Flags = Floats = Matrix = NewIds = NewFloats = NewMatrix = Array
else:  # A kernel's annotations are its signature. It writes only to what is `New`.
    Ids = types.Array(types.uint32, 1, "C", readonly=True)
    Longs = types.Array(types.int64, 1, "C", readonly=True)
    Flags = types.Array(types.boolean, 1, "C", readonly=True)
    Floats = types.Array(types.float32, 1, "C", readonly=True)
    Matrix = types.Array(types.float32, 2, "A", readonly=True)
    NewIds, NewFloats, NewMatrix = (kind.copy(readonly=False) for kind in (Ids, Floats, Matrix))

_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean}


def kernel(make: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Decorates a function that, given some constants, returns a kernel's source."""

    @cache
    def compiled(*constants: object) -> Any:
        source = make(*constants)
        # A file for each variant: processes that add to one index can mix up its entries.
        source.__qualname__ = "_".join(map(str, [make.__name__, *constants]))
        kinds = [each.annotation for each in inspect.signature(source).parameters.values()]
        signatures = [tuple(_SCALARS.get(kind, kind) for kind in kinds)]
        try:
            return njit(signatures, nogil=True, error_model="numpy", cache=True)(source)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            # No folder can be written to, or a kept kernel is damaged.
            return njit(signatures, nogil=True, error_model="numpy")(source)

    return compiled
