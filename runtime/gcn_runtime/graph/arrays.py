"""Turning what callers pass into arrays of the right type, without changing a value."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.graph.frames import is_frame, values_of

MAX_DENSE_BYTES = 2**33
_FEW = 1024  # On so few, `argmax` is quicker than `max`. It copies a read-only array, though.
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def is_sparse(value: Any) -> bool:
    """Whether `value` is a scipy sparse matrix or a sparse torch tensor."""
    return (
        hasattr(value, "tocoo")
        or getattr(value, "is_sparse", False)
        or getattr(value, "is_sparse_csr", False)
    )


def summable(name: str, matrix: Any) -> Any:
    """A sound sparse matrix, in a type in which repeated entries add up without wrapping around."""
    if not hasattr(matrix, "tocoo"):
        return (
            matrix if matrix.is_floating_point() or "bool" in str(matrix.dtype) else matrix.long()
        )
    _require_sound(name, matrix)
    if matrix.dtype.kind not in "iu":
        return matrix
    entries = matrix.tocoo(copy=True)
    entries.data = entries.data.astype(np.int64)  # `astype` may add them up first.
    return entries


def require_dense_fits(name: str, shape: tuple[int, ...]) -> None:
    size = 4 * np.prod(shape, dtype=float)
    if size > MAX_DENSE_BYTES:
        raise InputError(
            f"{name} would be a dense {' x '.join(map(str, shape))} matrix of "
            f"{size / 2**30:,.0f} GiB; the limit is {MAX_DENSE_BYTES // 2**30} GiB."
        )


def as_array(name: str, value: Any) -> Array:
    """A numeric array from a list, an array, a tensor or a sparse matrix."""
    if type(value) is not np.ndarray:
        if is_sparse(value):
            require_dense_fits(name, tuple(value.shape))
            value = summable(name, value)
            value = value.astype("f4").toarray() if hasattr(value, "tocoo") else value.to_dense()
        try:
            value = values_of(value) if is_frame(value) else value
            value = value.numpy(force=True) if hasattr(value, "detach") else np.asarray(value)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    array: Array = value
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    return array


def as_csr(name: str, matrix: Any) -> Any:
    """A scipy sparse matrix as float32, row by row. One that is so already is not checked."""
    if matrix.format == "csr" and matrix.dtype == np.float32:
        return matrix
    return summable(name, matrix).astype(np.float32, copy=False).tocsr()


def _require_sound(name: str, matrix: Any) -> None:
    """scipy makes a compressed matrix of any indices, and then writes wherever they point."""
    if hasattr(matrix, "check_format"):
        try:
            matrix.check_format()
        except ValueError as error:
            raise InputError(f"{name} is a damaged sparse matrix: {error}.") from None


def converted(name: str, array: Array, dtype: str) -> Array:
    """`array` as `dtype`. Floats are rounded; integers and booleans must come out exact."""
    if array.dtype == dtype:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(dtype)
    if dtype != "float32" and not np.array_equal(result, array):
        position = first(result != array)
        kind = "0 or 1" if dtype == "bool" else f"whole numbers that fit {dtype}"
        raise InputError(f"{name}{position} is {array[tuple(position)]}, but it must hold {kind}.")
    return result


def is_finite(array: Array) -> bool:
    # One BLAS pass with no temporary array. Overflow only sends us to the exact check.
    flat = array.ravel("K")
    return bool(np.vdot(flat, flat) < np.inf or np.isfinite(flat).all())


def require_finite(name: str, array: Any) -> None:
    """`array` may be a CSR matrix."""
    values = array if isinstance(array, np.ndarray) else array.data
    if is_finite(values):
        return
    position = first(~np.isfinite(values))
    value = values[tuple(position)]
    if values is not array:
        entry = position[0]
        position = [int(array.indptr.searchsorted(entry, "right")) - 1, int(array.indices[entry])]
    raise InputError(
        f"{name}{position} is {value} as a float32. "
        "Fill in or remove the values that are not finite."
    )


def are_below(ids: Array, end: int) -> bool:
    """Read as unsigned, a negative id is huge, so one pass checks both ends."""
    return bool(ids.size == 0 or largest(ids.view(_UNSIGNED[ids.itemsize])) < end)


def require_node_ids(name: str, ids: Array, nodes: int, features: str = "x") -> None:
    if are_below(ids, nodes):
        return
    position = first((ids < 0) | (ids >= nodes))
    place = f"column {position[1]}" if ids.ndim == 2 and len(ids) == 2 else f"position {position}"
    hint = " Are the ids 1-based?" if ids.min() >= 1 and ids.max() == nodes else ""
    raise InputError(
        f"{name} names node {ids[tuple(position)]} in {place}, but {features} has {nodes} rows "
        f"(ids 0 to {nodes - 1}).{hint}"
    )


def largest(array: Array) -> Any:
    return array.item(array.argmax()) if array.size < _FEW else array.max()


def has_negatives(array: Array) -> bool:
    if array.size == 0:
        return False
    return bool((array.item(array.argmin()) if array.size < _FEW else array.min()) < 0)


def first(mask: Array) -> list[int]:
    """The position of the first true entry."""
    return [int(index) for index in np.unravel_index(mask.argmax(), mask.shape)]
