"""From a path to a `Graph`: choose the reader, join the features, settle the direction."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from gcn_runtime.errors import InputError
from gcn_runtime.extras import optional_imports
from gcn_runtime.files.readers.edge_table import read_edge_table
from gcn_runtime.files.readers.feature_table import Features, read_features
from gcn_runtime.files.readers.graphml import read_graphml
from gcn_runtime.files.readers.joining import Source, joined
from gcn_runtime.files.readers.matrix_market import read_matrix_market
from gcn_runtime.files.readers.npz import read_lone_array, read_npz
from gcn_runtime.files.readers.storage import format_of, reading
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import require_node_ids


def read_graph(
    path: str | os.PathLike[str],
    *,
    features: Any = None,
    undirected: bool | None = None,
    rows: Literal["sources", "targets"] | None = None,
    weight_column: str | int | None = None,
    ignore_weights: bool = False,
    first_id: Literal[0, 1] | None = None,
) -> Graph:
    """Read a graph from a file. `docs/files.md` lists the formats.

    Most options answer a question that a file can leave open. Without an answer that it needs,
    reading or running raises an `InputError` that names the option.

    Args:
        path: A table of edges, a matrix, or an .npz, .mtx or .graphml file.
        features: The node features, if they are kept apart: a path, or an array [N, F].
        undirected: True adds the reverse of each one-way edge, and False keeps the edges as given.
        rows: Which end of an edge a row of a matrix is.
        weight_column: The column of the edge table that holds weights: a name, or a number from 1.
        ignore_weights: Whether to read the graph as unweighted.
        first_id: The id of the first row of features that have no ids of their own.
    """
    path = Path(path)
    with reading(path), optional_imports():
        if weight_column is not None and format_of(path) in (".npz", ".npy", ".mtx"):
            raise InputError("it has no columns, so --weight-column would be ignored.")
        match format_of(path):
            case ".npz":
                source = Source(read_npz(path, rows))
            case ".npy":
                source = Source(read_lone_array(path, rows, is_graph=features is not None))
            case ".mtx":
                source = Source(read_matrix_market(path, rows))
            case ".graphml":
                source = Source(read_graphml(path, weight_column, with_features=features is None))
            case _:
                source = read_edge_table(path, rows, weight_column, ignore_weights)
    table = _features(features, source)
    with reading(path):
        graph = source.graph if table is None else joined(source, table, first_id)
        if graph.x is not None and graph.x.ndim <= 2:
            require_node_ids("edge_index", graph.edge_index, graph.num_nodes)
        if ignore_weights:
            graph = replace(graph, edge_weight=None)
        if undirected is None:
            return graph
        return graph.undirected() if undirected else replace(graph, maybe_undirected=False)


def _features(features: Any, source: Source) -> Features | None:
    if features is None:
        return None
    if not isinstance(features, str | os.PathLike):
        return Features("the features", Graph(features, []).x)
    return read_features(Path(features), source.graph.num_nodes if source.lists_its_nodes else None)
