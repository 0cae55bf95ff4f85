"""Finding nodes by the ids that they had in their file."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError

MOST_LISTED = 24


def positions_of(names: Any, ids: Array) -> Array:
    """The position of each name among `ids`, or -1. The number 7 and the text "7" are one name."""
    names = np.asarray(names)
    if names.dtype.kind in "iu" and ids.dtype.kind in "iu" and len(ids):
        order = np.argsort(ids, kind="stable")
        found = order.take(np.searchsorted(ids, names, sorter=order), mode="clip")
        return np.where(ids[found] == names, found, -1)
    return looked_up(names.tolist(), table_of(ids))


def as_names(names: Any) -> list[Any]:
    """One id, or several in any container."""
    if hasattr(names, "tolist"):
        names = names.tolist()
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def table_of(ids: Array) -> dict[str, int]:
    return dict(zip(map(str, ids.tolist()), range(len(ids)), strict=True))


def looked_up(names: Any, table: dict[str, int]) -> Array:
    return np.array([table.get(str(name), -1) for name in names], np.int64)


def require_found(rows: Array, names: Any, origin: str, holder: str = "the graph") -> Array:
    if (rows < 0).any():
        raise InputError(
            f"{origin} names node {names[int(rows.argmin())]}, which is not in {holder}."
        )
    return rows


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more
