"""Compiling a kernel when it is first needed, and keeping it on disk where that is possible."""

import inspect
import pickle
import zlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Annotated, Any

from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from gcn_runtime.contract import Array

# A kernel's annotations are its signature. It writes only to what is `New`.
Ids = Annotated[Array, types.Array(types.uint32, 1, "C", readonly=True)]
Longs = Annotated[Array, types.Array(types.int64, 1, "C", readonly=True)]
Numbers = Annotated[Array, types.Array(types.int64, 2, "C", readonly=True)]
Floats = Annotated[Array, types.Array(types.float32, 1, "C", readonly=True)]
Matrix = Annotated[Array, types.Array(types.float32, 2, "A", readonly=True)]
NewIds = Annotated[Array, types.uint32[::1]]
NewFloats = Annotated[Array, types.float32[::1]]
NewMatrix = Annotated[Array, types.float32[:, :]]

_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean, None: types.none}
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_EDITION = zlib.crc32(b"".join(map(Path.read_bytes, _SOURCES)))
"""Numba itself notices a change only to a kernel's own file, and not to what the kernel calls."""


def kernel(make: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Decorates a function that, given some constants, returns a kernel's source.

    The source may close over numbers and strings only, or Numba would never find it on disk again.
    """

    @cache
    @wraps(make)
    def compiled(*constants: object) -> Any:
        source = make(*constants)
        # A file for each variant: processes that add to one index can mix up its entries.
        source.__qualname__ = "_".join(map(str, [make.__name__, *constants, _EDITION]))
        signatures = [_signature(source)]
        try:
            return njit(signatures, nogil=True, error_model="numpy", cache=True)(source)
        except RuntimeError, OSError, EOFError, pickle.UnpicklingError:
            # No folder can be written to, or a kept kernel is damaged.
            return njit(signatures, nogil=True, error_model="numpy")(source)

    return compiled


def address_of(compiled: Any) -> int:
    (only,) = compiled.overloads.values()
    return int(only.library.get_pointer_to_function(only.fndesc.llvm_func_name))


def caller(variants: Callable[..., Any], *constants: object) -> Any:
    """For use in a kernel: `call(address, arguments)` runs the one of `variants` at `address`.

    Any `constants` will do. Unlike a plain call, it does not compile each variant into the caller.
    """
    callee = _signature(inspect.unwrap(variants)(*constants))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, (callee.return_type, callee.args)
        function = builder.inttoptr(values[0], convention.get_function_type(*kinds).as_pointer())
        arguments = cgutils.unpack_tuple(builder, values[1])
        return convention.call_function(builder, function, *kinds, arguments)[1]

    @intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        return callee.return_type(types.intp, types.Tuple(callee.args)), emit

    return call


def _signature(source: Callable[..., Any]) -> Any:
    annotations = inspect.get_annotations(source).values()
    *arguments, result = (_SCALARS.get(kind) or kind.__metadata__[0] for kind in annotations)
    return result(*arguments)
