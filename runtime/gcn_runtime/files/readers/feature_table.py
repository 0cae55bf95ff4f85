"""Node features, with the ids and the labels that a table may hold beside them."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import names
from gcn_runtime.files.readers.choices import Choices, option
from gcn_runtime.files.readers.id_column import id_column
from gcn_runtime.files.readers.ids import are_distinct, require_distinct, within_graphs
from gcn_runtime.files.readers.matrix_market import read_matrix
from gcn_runtime.files.readers.npz import read_npy, read_npz_features
from gcn_runtime.files.readers.opening import (
    is_table_source,
    opened,
    require_no_counted_header,
    unclear_header,
)
from gcn_runtime.files.readers.series import as_series
from gcn_runtime.files.readers.storage import format_of, name_of, reading
from gcn_runtime.files.readers.table import Table, is_number, is_typed_number
from gcn_runtime.files.readers.text_table import TextTable
from gcn_runtime.graph import Graph
from gcn_runtime.graph.frames import is_frame

_ARRAY_READERS = {".npy": read_npy, ".npz": read_npz_features, ".mtx": read_matrix}
_ONE_OR_TWO_NUMBERS = re.compile(r"-?\d+,\d+|-?\d{1,3},\d{3}\.\d+")


@dataclass(frozen=True)
class Features:
    name: str
    x: Any
    """Of no width, for a table that only lists the nodes."""
    ids: Array | None = None
    labels: Array | None = None
    columns: tuple[str, ...] = ()
    """The names of the features."""
    graphs: Array | None = None
    """The id of each node's graph."""
    ids_are_headings: bool = False
    """The ids headed columns of readings, and may be names that the graph's file does not use."""

    def __post_init__(self) -> None:
        if self.x.ndim == 0:
            raise InputError("the features are a single number, not a table.")


def read_features(source: Any, wanted: Array, choices: Choices, *, are_all: bool) -> Features:
    """`wanted` are the ids of the graph's nodes, and `are_all` says that it has no others."""
    source = source.to_frame() if hasattr(source, "to_frame") and not is_frame(source) else source
    is_table = is_table_source(source)
    name = name_of(source, "features") if is_table else "the features"
    with reading(name):
        read = is_table and not is_frame(source) and _ARRAY_READERS.get(format_of(Path(source)))
        if read or not is_table:
            choices.require_unused("id_column", "feature_columns")
            features = Features(name, read(Path(source)) if read else Graph(source, []).x)
            choices.note(name, f"features {list(features.x.shape)} without ids or names")
            return features
        table = opened(source, partial(is_header, choices), choices)
        if not len(table):
            raise InputError("it has a header, but no rows.")
        if not is_header(choices, table.header or []) and (
            series := as_series(table, name, wanted, choices, are_all=are_all)
        ):
            return Features(name, *series, ids_are_headings=True)
        require_no_counted_header(table, choices)
        if table.header is None and choices.header is None and _may_head_years(table, wanted):
            raise unclear_header(table)
        return _by_row(name, table, wanted, choices)


def _may_head_years(table: Table, wanted: Array) -> bool:
    """Whether the first row is like `country,2019,2020`, and is no node that the graph uses."""
    corner, *others = table.top()
    is_run = all(map(str.isdecimal, others)) and {*np.diff([*map(int, others)])} == {1}
    return is_run and not is_number(corner) and corner not in {*map(str, wanted.tolist())}


def is_header(choices: Choices, cells: list[str]) -> bool:
    chosen = (choices.id_column, choices.label_column, *(choices.feature_columns or ()))
    return any(
        names.marked(cell, "ID") or _is_id_name(cell) or (cell in chosen and not is_number(cell))
        for cell in cells
    )


def _is_id_name(cell: str) -> bool:
    return names.is_some_id(cell) and not any(map(str.isdigit, cell))


def label_column(table: Table, choices: Choices) -> int | None:
    """The column that is said or named to hold labels."""
    if choices.label_column is not None:
        return table.chosen(choices.label_column, "label_column")
    named = [n for n, name in enumerate(table.header or ()) if names.marked(name, "LABEL")] or [
        n
        for n in table.named(names.LABEL)
        if table.plain_names[n] != "y" or table.find("x") is None
    ]
    if len(named) > 1:
        raise table.question(
            f"any of {table.listed(named)} could hold the labels.",
            f"Name one with {option('label_column')}.",
        )
    return next(iter(named), None)


def _by_row(name: str, table: Table, wanted: Array, choices: Choices) -> Features:
    chosen = _chosen_features(table, choices)
    label, last = label_column(table, choices), table.width - 1
    label = None if choices.label_column is None and label in chosen else label
    groups = [n for n in table.named(names.GRAPH) if n not in chosen][:1]
    taken = [*chosen, *groups, *[label] * (label is not None)]
    ids = id_column(table, np.arange(0) if groups else wanted, taken, choices)  # type: ignore[arg-type]
    is_free = table.header is None and label is None and last not in (ids, *chosen)
    if is_free and last and not is_number(table.top()[last]) and table.holds_words(last):
        label = last
    rest = [n for n in range(table.width) if n not in (ids, label, *groups)]
    columns = chosen or _numeric_columns(table, rest)
    if twice := {ids, label} & {*columns}:
        raise InputError(f"{table.listed([*twice])} cannot also be a feature.")  # type: ignore[list-item]
    x, node_ids = _values(table, columns), None
    if ids is not None:
        require_distinct(table, node_ids := within_graphs(table, groups, table.ids([ids]))[:, 0])
    left_out = sorted({*rest} - {*columns})
    choices.note(
        name,
        f"{len(table):,} nodes "
        + ("without ids" if ids is None else f"with ids in {table.name(ids)}"),
        f"graphs by {table.listed(groups)}" * bool(groups),
        f"features: {table.listed(columns) or 'none'}",
        "" if label is None else f"labels in {table.name(label)}",
        f"left out: {table.listed(left_out)}" * bool(left_out),
    )
    titles = [*map(table.name, columns)] if table.header and len(columns) == x.shape[1] else []
    for spelling in (each for each in choices.feature_columns or () if titles):
        if (column := table.find(spelling)) is not None and not is_number(str(spelling)):
            titles[columns.index(column)] = names.untyped(str(spelling))
    return Features(
        name,
        x,
        node_ids,
        None if label is None else table.text(label),
        () if all(map(str.isdecimal, titles)) and titles[:1] <= ["1"] else tuple(titles),
        table.ids(groups)[:, 0] if groups else None,
    )


def _chosen_features(table: Table, choices: Choices) -> list[int]:
    """The name of a column of lists stands for all its places."""
    columns = []
    for chosen in choices.feature_columns or ():
        places = [n for n, name in enumerate(table.header or ()) if name.startswith(f"{chosen}[")]
        columns += places or [table.chosen(chosen, "feature_columns")]
    return columns


def _numeric_columns(table: Table, columns: list[int]) -> list[int]:
    """All but further ids and remarks. Any other column of words is a question."""
    header, top = table.header or [], table.top()
    words = [n for n in columns if not is_number(top[n]) and table.holds_words(n)]
    blank = [n for n in columns if not top[n] and not any(table.text(n))]
    aside = {*table.counters, *blank, *table.named(names.ID)}
    aside |= set(table.named(names.REMARK)).intersection(words)
    for n in (n for n in columns if header):
        is_other_id = _is_id_name(header[n]) and (n in words or are_distinct(table.text(n)))
        aside |= {n} if is_other_id or names.marked(header[n], "IGNORE") else set()
    if unread := [n for n in words if n not in aside]:
        raise table.question(
            f"{table.listed(unread)} must hold numbers to be a feature, but "
            f"{table.place(0)} has {top[unread[0]][:40]!r}.",
            f"List the features with {option('feature_columns')}, and name any labels with "
            f"{option('label_column')}.",
        )
    return [n for n in columns if n not in aside]


def _values(table: Table, columns: list[int]) -> Array:
    if not columns:
        return np.empty((len(table), 0), np.float32)
    cell = table.top()[columns[0]]
    is_one_number = table.has_decimal_commas and is_typed_number(cell)
    if len(columns) > 1 or "," not in cell or is_one_number:
        return table.numbers(columns)
    cells = table.text(columns[0])  # One cell holds them all.
    if all(map(_ONE_OR_TWO_NUMBERS.fullmatch, cells)):
        raise table.error(0, f"{cell!r} could be one number or two. Write 0.5, or [0,5].")
    rows, width = [cell.strip("[]") for cell in cells], cell.count(",") + 1
    for number, row in enumerate(rows):
        if row.count(",") + 1 != width:
            raise table.error(number, f"expected {width} features, but found {row.count(',') + 1}.")
    lines = getattr(table, "line_numbers", np.arange(len(rows)))
    return TextTable(rows, lines, ",", width).numbers(range(width))
