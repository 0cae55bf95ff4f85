"""From a path or a frame to a `Graph`: pick a reader, join the features, settle the direction."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.choices import Choices, Column
from gcn_runtime.files.readers.collections import read_collection
from gcn_runtime.files.readers.edge_table import read_edge_table
from gcn_runtime.files.readers.feature_table import read_features
from gcn_runtime.files.readers.joining import Source, joined
from gcn_runtime.files.readers.matrix_market import read_matrix_market
from gcn_runtime.files.readers.npz import read_lone_array, read_npz
from gcn_runtime.files.readers.opening import is_table_source
from gcn_runtime.files.readers.relations import read_relations, tables_in
from gcn_runtime.files.readers.storage import format_of, name_of, reading
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import require_node_ids
from gcn_runtime.graph.frames import is_frame

_NETWORKS = (".graphml", ".gml", ".net", ".pajek", ".json")


def read_graph(
    path: Any,
    *,
    features: Any = None,
    undirected: bool | None = None,
    rows: Literal["sources", "targets"] | None = None,
    source_column: Column | None = None,
    target_column: Column | None = None,
    weight_column: Column | None = None,
    ignore_weights: bool = False,
    id_column: Column | None = None,
    label_column: Column | None = None,
    feature_columns: Sequence[Column] | None = None,
    first_id: Literal[0, 1] | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    drop_unknown: bool = False,
) -> Any:
    """Read a graph from files or data frames. `docs/files.md` lists the formats.

    Most options answer a question that a file can leave open. Without an answer that it needs,
    reading or running raises an `InputError` that names the option. A column is given by its name,
    or by its number from 1.

    Args:
        path: A table of edges, as a file or a frame; a matrix; or a file of a whole graph. For
            several sets of nodes, a dict of tables by relation, or a folder of them.
        features: The node features, if they are kept apart: a path, a frame or an array [N, F].
            For several sets of nodes, a dict of those.
        undirected: True adds the reverse of each one-way edge, and False keeps the edges as given.
        rows: Which end of an edge a row of a matrix is.
        source_column, target_column: The columns of the edge table that hold an edge's ends.
        weight_column: The column of the edge table that holds weights.
        ignore_weights: Whether to read the graph as unweighted.
        id_column: The column of the features that holds ids, or "none".
        label_column: The column of the features that holds labels.
        feature_columns: The columns that are features, in order. The others are left out.
        first_id: The id of the first row of features that have no ids of their own.
        header: Whether the first row is a header, in each table where that is unclear.
        encoding: That of the text files, UTF-8 by default.
        drop_unknown: Whether to leave out the edges that name a node which has no features.

    Returns:
        A `Graph` or, for several sets of nodes, an object that is indexed like PyG's `HeteroData`.
        Its `notes` say what was read, and what was left out.
    """
    options = {name: value for name, value in locals().items() if name not in ("path", "features")}
    if isinstance(feature_columns, str):
        options["feature_columns"] = [feature_columns]
    choices = Choices(**options)
    if isinstance(path, Mapping):
        return read_relations(path, features or {}, choices)
    if not is_table_source(path):
        raise InputError(f"A graph is read from a path or a frame, not a {type(path).__name__}.")
    name = name_of(path, "edges")
    if not is_frame(path) and Path(path).is_dir():
        with reading(name):
            if features is not None:
                raise InputError("a folder holds its own tables of features.")
            tables = tables_in(Path(path))
        return read_relations(*tables, choices)
    with reading(name):
        source = _source(path, name, choices, is_alone=features is None)
    return _completed(source, name, features, choices)


def _source(path: Any, name: str, choices: Choices, *, is_alone: bool) -> Source:
    suffix = "" if is_frame(path) else format_of(path := Path(path))
    if suffix in _NETWORKS:
        from gcn_runtime.files.readers.networks import read_network

        return Source(read_network(path, choices, with_features=is_alone))
    if is_alone:
        choices.require_unused("id_column", "label_column", "feature_columns")
    match suffix:
        case ".npz":
            graph: Graph | None = read_npz(path, choices.rows)
        case ".npy":
            graph = read_lone_array(path, choices.rows, is_graph=not is_alone)
        case ".mtx":
            graph = read_matrix_market(path, choices.rows)
        case _:
            graph = None if is_frame(path) else read_collection(path, choices)
    if graph is None:
        return read_edge_table(path, name, choices, is_alone=is_alone)
    choices.require_unused("source_column", "target_column", "weight_column")
    if not choices.notes:
        parts = {"x": graph.x, "edge_weight": graph.edge_weight, "batch": graph.batch}
        held = [key for key, part in {**parts, **graph.extras}.items() if part is not None]
        choices.note(name, f"{graph.edge_index.shape[1]:,} edges", ", ".join(held))
    return Source(graph)


def _completed(source: Source, name: str, features: Any, choices: Choices) -> Graph:
    graph, table = source.graph, None
    if features is not None:
        table = read_features(features, graph.node_ids, choices, are_all=source.lists_its_nodes)
    with reading(name):
        if source.has_graphs and (table is None or table.graphs is None):
            raise InputError("it holds many graphs, so it needs features with the same column.")
        graph = graph if table is None else joined(source, table, choices)
        if graph.x is not None and graph.x.ndim <= 2:
            require_node_ids("edge_index", graph.edge_index, graph.num_nodes)
        graph = replace(
            graph,
            edge_weight=None if choices.ignore_weights else graph.edge_weight,
            maybe_undirected=graph.maybe_undirected and choices.undirected is None,
            notes=tuple(choices.notes),
            copy=False,
        )
        return graph.undirected() if choices.undirected else graph
