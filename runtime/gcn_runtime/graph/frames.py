"""Data frames of pandas and polars, and Arrow tables, where features are expected."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Array


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") and hasattr(value, "shape")


def column_names(frame: Any) -> tuple[str, ...]:
    """Empty if they only count."""
    is_arrow = hasattr(type(frame), "column_names")
    names = tuple(map(str, frame.column_names if is_arrow else frame.columns))
    return () if names == tuple(map(str, range(len(names)))) else names


def row_names(frame: Any) -> Array | None:
    """The index of a pandas frame, unless it has no name and only counts."""
    if not hasattr(type(frame), "index"):
        return None
    index = np.asarray(frame.index)
    is_counter = frame.index.name is None and np.array_equal(index, np.arange(len(index)))
    return None if is_counter else index


def values_of(frame: Any) -> Array:
    """Columns of mixed types, such as numbers and booleans, would come as objects."""
    values = np.asarray(frame)
    return values.astype(np.float64) if values.dtype == object else values
