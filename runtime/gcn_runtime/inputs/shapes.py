"""Giving each input the type and the shape that the file takes, or saying why it cannot."""

from collections.abc import Mapping
from typing import Any

from gcn_runtime.contract import (
    EDGE_ROLES,
    MAX_LENGTH,
    Contract,
    Feeds,
    Role,
    TensorSpec,
)
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import (
    as_array,
    as_csr,
    converted,
)
from gcn_runtime.graph.edges import as_edge_list

Lengths = dict[str, tuple[int, str]]
"""The length of each named axis, and the input that set it."""

_PAIR_ROLES = {*EDGE_ROLES, Role.NODE_IDS}


def conformed(contract: Contract, given: Mapping[str, Any]) -> tuple[Feeds, Lengths]:
    """The inputs with the types and shapes that the file takes. Sparse features stay sparse."""
    feeds = {}
    lengths = {axis: (size, "the model") for axis, size in contract.fixed_sizes.items()}
    for spec in contract.inputs:
        feeds[spec.name] = array = _converted(spec, given[spec.name])
        _check_shape(spec, array.shape, lengths)
    for axis in contract.size_ranges.keys() & lengths:
        require_in_range(contract, axis, lengths[axis][0])
    return feeds, lengths


def require_in_range(contract: Contract, axis: str, size: int) -> None:
    if (allowed := contract.size_ranges.get(axis)) is not None and size not in allowed:
        raise InputError(
            f"The input has {size:,} {axis}, but the file is for {allowed}: at other sizes the "
            "model takes another path or stops. Export it with an example of such a size."
        )


def _converted(spec: TensorSpec, value: Any) -> Any:
    if spec.role in _PAIR_ROLES and len(spec.shape) == 2 and spec.shape[0] == 2:
        return converted(spec.name, as_edge_list(spec.name, value), spec.dtype)
    may_be_sparse = spec.role in (Role.FEATURES, Role.VALUES) and spec.dtype == "float32"
    if may_be_sparse and hasattr(value, "tocsr") and value.ndim == 2 and not spec.ids:
        return as_csr(spec.name, value)
    array = converted(spec.name, as_array(spec.name, value), spec.dtype)
    lacks_column = spec.role is Role.WEIGHTS and (array.ndim, len(spec.shape)) == (1, 2)
    return array[:, None] if lacks_column else array


def _check_shape(spec: TensorSpec, shape: tuple[int, ...], lengths: Lengths) -> None:
    if len(shape) != len(spec.shape):
        raise InputError(f"{spec.name} has shape {list(shape)}, but the model takes {spec}.")
    for axis, size in zip(spec.shape, shape, strict=True):
        if isinstance(axis, int):
            if axis != size:
                raise InputError(
                    f"{spec.name} has shape {list(shape)}, but the model takes {spec}."
                )
            continue
        expected, owner = lengths.setdefault(axis, (size, spec.name))
        if size != expected:
            raise InputError(f"{spec.name} is for {size} {axis}, but {owner} has {expected}.")
        if size > MAX_LENGTH:
            raise InputError(f"{spec.name} has {size:,} {axis}; the limit is {MAX_LENGTH:,}.")
