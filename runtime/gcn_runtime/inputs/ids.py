"""The limits of the inputs that hold ids or categories. A file checks none of them."""

from typing import Any, NamedTuple

import numpy as np

from gcn_runtime.contract import EDGE_ROLES, MAX_LENGTH, Array, Ids, Role, TensorSpec
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import are_below, first, require_node_ids
from gcn_runtime.inputs.shapes import Lengths

MAX_EMPTY_GROUPS = 2**16


class Limit(NamedTuple):
    """The values of the input lie from `least` to below `end`: numbers, or one for each column."""

    spec: TensorSpec
    least: Any
    end: Any
    is_plain: bool


def limits_of(specs: tuple[TensorSpec, ...], lengths: Lengths) -> list[Limit]:
    limits = []
    for spec in specs:
        if not (enforced := [ids for ids in spec.ids if ids.enforced]):
            continue
        if len(enforced) == 1 and (ids := enforced[0]).column is None:
            is_plain = ids.least == 0 and spec.dtype != "float32"
            limits.append(Limit(spec, ids.least, _end(ids, lengths), is_plain))
            continue
        shape = [1] * len(spec.shape)
        if any(ids.column is not None for ids in enforced):
            shape[spec.column_axis] = int(spec.shape[spec.column_axis])
        least, end = np.full(shape, -np.inf), np.full(shape, np.inf)
        for ids in enforced:
            place = spec.place_of(ids)
            least[place] = np.maximum(least[place], ids.least)
            end[place] = np.minimum(end[place], _end(ids, lengths))
        limits.append(Limit(spec, least, end, False))
    return limits


def require_within(limit: Limit, array: Array, lengths: Lengths) -> None:
    spec, least, end, is_plain = limit
    if not (are_below(array, end) if is_plain else _are_between(array, least, end)):
        for ids in (ids for ids in spec.ids if ids.enforced):
            _require(spec, ids, array, lengths)
    if spec.role is Role.OFFSETS and not _are_offsets(array, end - 1):
        raise InputError(f"{spec.name} must start at 0, never fall, and end at {end - 1}.")


def _are_between(array: Array, least: Any, end: Any) -> bool:
    if array.ndim == 2 and len(array) < array.shape[1] and np.ndim(end) and end.shape[1] == 1:
        lowest, highest = array.min(1, keepdims=True), array.max(1, keepdims=True)
        return bool((lowest >= least).all() and (highest < end).all())
    return bool((array >= least).all() and (array < end).all())


def _are_offsets(array: Array, last: int) -> bool:
    return bool(array.size and array[0] == 0 and array[-1] == last and (np.diff(array) >= 0).all())


def _end(ids: Ids, lengths: Lengths) -> int:
    if len(ids.axes) == 1 and ids.axes[0] in lengths:
        return lengths[ids.axes[0]][0] + ids.plus
    sizes = {axis: size for axis, (size, _) in lengths.items()}
    if all(axis in sizes for axis in ids.axes):
        return ids.end(sizes)
    # The ids themselves set the length, so a stray one would ask for any amount of memory.
    return min(max(MAX_EMPTY_GROUPS, *sizes.values(), 0), MAX_LENGTH)


def _require(spec: TensorSpec, ids: Ids, array: Array, lengths: Lengths) -> None:
    end, place = _end(ids, lengths), spec.place_of(ids)
    is_outside = np.zeros(array.shape, bool)
    is_outside[place] = (array[place] < ids.least) | (array[place] >= end)
    if not is_outside.any():
        return
    position = first(is_outside)
    value = array[tuple(position)]
    if value < 0 <= ids.least and ids.axis not in lengths:
        raise InputError(f"{spec.name}{position} is negative: {value}.")
    owner = lengths.get(ids.axis or "", (0, ""))[1]
    are_nodes = spec.role in EDGE_ROLES or ids.axis == "nodes"
    if owner and are_nodes and ids.column is None and spec.dtype != "float32":
        require_node_ids(spec.name, array, end, owner)
    span = f"{ids.least} to {end - 1}" if end > ids.least else "none"
    if owner:
        noun = "rows" if are_nodes else ids.axes[0].rpartition("_")[2]
        reason = f"{owner} has {end} {noun} (ids {span})"
    elif spec.role is Role.BATCH:
        raise InputError(f"{spec.name} names graph {value}, but ids must be below {end}.")
    elif ids.axes:
        reason = f"ids of {' and '.join(ids.axes)} go from {span}"
    else:
        reason = f"the model has {end - ids.least} ids or categories for it ({span})"
    raise InputError(f"{spec.name}{position} is {value}, but {reason}.")
