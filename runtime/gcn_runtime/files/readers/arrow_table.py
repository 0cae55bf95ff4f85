"""Parquet files, and the data frames of pandas and polars, all through Arrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.table import Table


class ArrowTable(Table):
    def __init__(self, source: Any) -> None:
        """`source` is a data frame, or the path of a Parquet file."""
        try:
            is_frame = hasattr(source, "columns") or hasattr(source, "__arrow_c_stream__")
            table = pa.table(source) if is_frame else parquet.ParquetFile(source).read()
        except (pa.ArrowException, ValueError, TypeError) as error:
            raise InputError(f"it cannot be read as a table: {error}") from None
        stacked = _index_first(table)
        named = [pair for each in stacked for pair in _flat(*each)]
        self.header, self._columns = [n for n, _ in named], [column for _, column in named]
        self.width, self._length = len(named), len(table)
        self.indexes = (
            len(stacked)
            - table.num_columns
            + sum(isinstance(each, str) for each in _indexes(table))
        )

    def __len__(self) -> int:
        return self._length

    def place(self, row: int) -> str:
        return f"row {row}"

    def top(self) -> list[str]:
        return [_strings(column[:1])[0] for column in self._columns if len(column)]

    def cells(self, columns: Sequence[int]) -> Array:
        return np.stack([_strings(self._columns[n]) for n in columns], axis=1)

    def as_integers(self, columns: Sequence[int]) -> Array | None:
        return self._stacked(columns, pa.int64())

    def as_floats(self, columns: Sequence[int]) -> Array | None:
        return self._stacked(columns, pa.float32())

    def _stacked(self, columns: Sequence[int], kind: Any) -> Array | None:
        chosen = [self._columns[n] for n in columns]
        if any(column.null_count or not _is_numeric(column.type) for column in chosen):
            return None
        try:
            arrays = [each.cast(kind, safe=kind == pa.int64()).to_numpy() for each in chosen]
        except pa.ArrowInvalid:
            return None
        return np.array(arrays).T


def _is_numeric(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _strings(column: Any) -> Array:
    try:
        text = compute.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))
    except pa.ArrowException:
        raise InputError(f"a column of the type {column.type} holds no ids or numbers.") from None
    return np.asarray(text.to_numpy(zero_copy_only=False), object)


def _indexes(table: Any) -> list[Any]:
    """For each level of a pandas index, the name of its column, or its range."""
    return list((table.schema.pandas_metadata or {}).get("index_columns", []))


def _index_first(table: Any) -> list[tuple[str, Any]]:
    """The columns as pandas would write them to CSV, but without an index that only counts."""
    named = list(zip(table.column_names, table.columns, strict=True))
    for index in reversed(_indexes(table)):
        if isinstance(index, str):
            for place in [n for n, (name, _) in enumerate(named) if name == index][:1]:
                name = "" if index.startswith("__index_level_") else index
                named.insert(0, (name, named.pop(place)[1]))
            continue
        rows = range(index["start"], index["stop"], index["step"])
        if len(rows) == len(table) and (index["name"] or rows != range(len(table))):
            named.insert(0, (str(index["name"] or ""), pa.chunked_array([np.array(rows)])))
    return named


def _flat(name: str, column: Any) -> list[tuple[str, Any]]:
    """A column of lists, such as embeddings, is one column for each place."""
    if pa.types.is_dictionary(column.type):
        whole = column.combine_chunks()
        return [
            (name, pa.chunked_array([_strings(whole.dictionary)], pa.string()).take(whole.indices))
        ]
    if not (hasattr(column.type, "value_type") and _is_numeric(column.type.value_type)):
        return [(name, column)]
    lengths = compute.unique(compute.list_value_length(column)).to_pylist()
    if len(lengths) != 1 or not lengths[0]:
        return [(name, column)]
    return [(f"{name}[{n}]", compute.list_element(column, n)) for n in range(lengths[0])]
