"""Matrix Market files, through scipy. Their nodes are numbered from 1."""

import codecs
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.storage import read_bytes, require_size
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import require_dense_fits

_FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"ee")  # scipy would read 2.5D-03 as 2.5.


def read_matrix_market(path: Path, rows: Any) -> Graph:
    graph = Graph.from_matrix(None, read_matrix(path), rows=rows)
    return replace(graph, ids=np.arange(1, graph.num_nodes + 1), maybe_undirected=True)


def read_matrix(path: Path) -> Any:
    from scipy.io import mminfo, mmread

    contents = read_bytes(path).removeprefix(codecs.BOM_UTF8).strip() + b"\n"
    body = contents[contents.find(b"\n", contents.rfind(b"\n%") + 1) :]
    if b"," in body or b"\0" in contents:  # scipy would read 0,5 as 0.
        line = contents.count(b"\n", 0, len(contents) - len(body) + body.find(b",")) + 1
        raise InputError(
            f"line {line}: Matrix Market takes spaces between numbers, and decimal points."
        )
    try:
        height, width, entries, layout, field, _ = mminfo(io.BytesIO(contents))
        require_size(height, width)
        if layout == "array":
            require_dense_fits("Its matrix", (height, width))
        if field == "integer" and re.search(rb"[.eEdD]", body):  # scipy would read 1e3 as 1.
            raise InputError("it is declared integer, but holds other numbers. Declare it real.")
        if entries > len(contents):
            raise InputError(f"it announces {entries:,} entries, but is far too short for them.")
        head = contents[: len(contents) - len(body)]
        return mmread(io.BytesIO(head + body.translate(_FORTRAN_EXPONENTS)))
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(str(error).replace("Line ", "line ", 1)) from None
