"""A table of labels, for some or all of the nodes or graphs."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import names
from gcn_runtime.files.readers.choices import Choices, option
from gcn_runtime.files.readers.feature_table import is_header, label_column
from gcn_runtime.files.readers.id_column import id_column
from gcn_runtime.files.readers.ids import require_distinct
from gcn_runtime.files.readers.opening import opened, require_no_counted_header
from gcn_runtime.files.readers.storage import name_of, reading
from gcn_runtime.graph.names import positions_of


def read_labels(source: Any, ids: Array, choices: Choices) -> Array:
    """The label of each of the `ids`, as text. It is empty for those that the table leaves out."""
    with reading(name := name_of(source, "labels")):
        table = opened(source, partial(_is_header, choices), choices)
        label = label_column(table, choices)
        if isinstance(choices.id_column, str) and table.find(choices.id_column) is None:
            choices = replace(choices, id_column=None)  # It was meant for the features.
        counters = table.counters
        others = [n for n in range(table.width) if n not in (label, *counters)]
        if label is None and len(others) == 2 - (len(counters) == table.width - 1):
            has_id_last = names.is_some_id(table.name(others[-1]))
            label = others.pop(0 if has_id_last else -1)
        if label is None or table.width < 2:
            raise table.question(
                "it is unclear which columns hold the ids and the labels.",
                f"Name them with {option('id_column')} and {option('label_column')}.",
            )
        column = others[0] if len(others) == 1 else id_column(table, ids[:0], [label], choices)
        if column is None:
            raise table.question("it has no ids.", f"Name them with {option('id_column')}.")
        listed = table.ids([column])[:, 0]
        if (listed[1:] == listed[:1]).any():  # Only then is `0,1` more than node 0 of class 1.
            require_no_counted_header(table, choices)
        require_distinct(table, listed)
        if ((rows := positions_of(listed, ids)) < 0).any():
            raise InputError(f"it labels {listed[rows.argmin()]}, which is not in the graph.")
    left_out = [n for n in range(table.width) if n not in (column, label)]
    choices.note(
        name,
        f"{len(table):,} labels in {table.name(label)}, with ids in {table.name(column)}",
        f"left out: {table.listed(left_out)}" * bool(left_out),
    )
    labels = np.full(len(ids), "", object)
    labels[rows] = table.text(label)
    return labels


def _is_header(choices: Choices, cells: list[str]) -> bool:
    has_label = any(names.LABEL.fullmatch(names.plain(cell)) and len(cell) > 1 for cell in cells)
    return len(cells) > 1 and (has_label or is_header(choices, cells))
