"""From a path or a data frame to a `Table`."""

import os
import re
from pathlib import Path
from typing import Any

from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.choices import Choices, option
from gcn_runtime.files.readers.layout import IsHeader, table_in
from gcn_runtime.files.readers.names import are_counted
from gcn_runtime.files.readers.storage import format_of, read_text
from gcn_runtime.files.readers.table import Table
from gcn_runtime.files.readers.text_table import TextTable
from gcn_runtime.graph.frames import is_frame

PARQUET = (".parquet", ".pq")
_OTHER_FORMATS = {
    "a spreadsheet": ".xlsx .xlsm .xls .ods .numbers",
    "GEXF": ".gexf",
    "Graphviz": ".dot .gv",
    "a pickle": ".pkl .pickle .gpickle .pt .pth",
    "HDF5": ".h5 .hdf5 .h5ad",
    "MATLAB's format": ".mat",
    "R's format": ".rds .rda .rdata",
    "Feather": ".feather .arrow",
    "ORC or Avro": ".orc .avro",
    "JSON": ".json .jsonl .ndjson",
    "XML": ".xml .graphml",
    "a graph": ".gml .net .pajek",
    "SQLite": ".sqlite .db",
    "an archive": ".zip .tar .tgz .bz2 .xz .zst .7z",
}
_BY_CONTENTS = {
    r"%%MatrixMarket": "this is a Matrix Market file. Give it a name that ends in .mtx.",
    r"% bip\b": "its two columns number two sets of nodes. Read it as a heterogeneous graph.",
}
_NETWORKX_VALUES = re.compile(r" \{('\w.*)?}$", re.MULTILINE)
_NETWORKX_VALUE = re.compile(r"'([^']+)': ('[^']*'|\"[^\"]*\"|[^,]+)")


def is_table_source(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or is_frame(source)


def opened(source: Any, is_header: IsHeader, choices: Choices, *, is_typed: bool = False) -> Table:
    """`is_typed` says that the table belongs to one type of a heterogeneous graph."""
    if is_frame(source) or format_of(Path(source)) in PARQUET:
        from gcn_runtime.files.readers.arrow_table import ArrowTable

        return ArrowTable(source)
    for name, suffixes in _OTHER_FORMATS.items():
        if format_of(Path(source)) in suffixes.split():
            raise InputError(f"it is {name}, which is not read as a table. Save CSV or Parquet.")
    text = read_text(Path(source), choices.encoding)
    for start, refusal in [*_BY_CONTENTS.items()][: 1 if is_typed else None]:
        if re.match(start, text):
            raise InputError(refusal)
    if _NETWORKX_VALUES.search(text, 0, text.find("\n", text.rfind("\n#") + 1) % (len(text) + 1)):
        text = _as_columns(text)
    table = table_in(text, is_header)
    return table.below(1, table.top()) if choices.header and table.header is None else table


def require_no_counted_header(table: Table, choices: Choices) -> None:
    is_csv = isinstance(table, TextTable) and (table.delimiter == "," or table.width == 1)
    is_open = is_csv and choices.header is None and table.header is None
    if is_open and len(table) > 1 and are_counted(table.top()):
        raise unclear_header(table)


def unclear_header(table: Table) -> InputError:
    return table.error(
        0,
        f"{', '.join(table.top()[:4])} could be a header or a row. "
        f"Say which with --no-header or {option('header')}.",
    )


def _as_columns(text: str) -> str:
    """networkx writes an edge as `u v {'weight': 2, 'kind': 'a'}`."""
    rows = [line.partition(" {") for line in text.split("\n")]
    values = [dict(_NETWORKX_VALUE.findall(rest.removesuffix("}"))) for _, _, rest in rows]
    keys = list({key: 0 for each in values for key in each})
    lines = (
        "\t".join([*ends.split(), *(each.get(key, "") for key in keys)]) if mark else ends
        for (ends, mark, _), each in zip(rows, values, strict=True)
    )
    return "\n".join(["\t".join(["source", "target", *keys]), *lines])
