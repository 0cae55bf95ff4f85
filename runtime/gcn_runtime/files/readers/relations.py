"""A heterogeneous graph, from a table for each set of nodes and for each relation."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.choices import Choices
from gcn_runtime.files.readers.edge_table import read_edge_table
from gcn_runtime.files.readers.feature_table import Features, read_features
from gcn_runtime.files.readers.ids import from_text
from gcn_runtime.files.readers.joining import Source, known_edges, row_numbers
from gcn_runtime.files.readers.storage import MAX_NODES, name_of, reading
from gcn_runtime.graph.names import positions_of
from gcn_runtime.graph.typed import Store, TypedGraph


def tables_in(folder: Path) -> tuple[dict[Any, Path], dict[Any, Path]]:
    """The relations, named like `user__rates__item.csv`, and the sets, named like `user.csv`."""
    files: dict[tuple[str, ...], Path] = {}
    for path in sorted(path for path in folder.iterdir() if path.is_file()):
        key = tuple(path.name.partition(".")[0].split("__"))
        if files.setdefault(key, path) != path and key != ("",):
            raise InputError(f"{files[key].name} and {path.name} are for the same type.")
    relations = {key: path for key, path in files.items() if len(key) == 3}
    if not relations:
        raise InputError("it is a folder, but has no table named like user__rates__item.csv.")
    ends = {(key[end],) for key in relations for end in (0, 2)}
    return relations, {key[0]: path for key, path in files.items() if key in ends}


def read_relations(
    relations: Mapping[Any, Any], sets: Mapping[str, Any], choices: Choices
) -> TypedGraph:
    if not all(type(key) is tuple and len(key) == 3 for key in relations):
        raise InputError('Each relation needs a key such as ("user", "rates", "item").')
    if choices.undirected:
        raise InputError("Between sets of nodes, give each direction as a relation of its own.")
    names = {key: name_of(table, "__".join(key)) for key, table in relations.items()}
    sources = {}
    for key, table in relations.items():
        with reading(names[key]):
            own = choices.of_type(key)
            sources[key] = read_edge_table(table, names[key], own, is_alone=False, sets=key[::2])
    kinds = dict.fromkeys([*sets, *(key[end] for key in relations for end in (0, 2))])
    nodes = {kind: _nodes(kind, sets.get(kind), sources, choices.of_type(kind)) for kind in kinds}
    stores: dict[Any, Store] = {kind: _node_store(table) for kind, table in nodes.items()}
    for key, source in sources.items():
        with reading(names[key]):
            stores[key] = _edge_store(source, [nodes[key[0]], nodes[key[2]]], choices)
    return TypedGraph(stores, tuple(choices.notes))


def _nodes(kind: str, table: Any, sources: dict[Any, Source], choices: Choices) -> Features:
    used = [
        source.graph.node_ids[np.unique(source.graph.edge_index[end])]
        for key, source in sources.items()
        for end in (0, 1)
        if key[2 * end] == kind
    ]
    wanted = from_text(sorted({str(name) for names in used for name in names.tolist()}))
    if table is None:
        if (
            wanted.dtype == object
            or not 0 <= wanted.min(initial=0) <= wanted.max(initial=0) < MAX_NODES
        ):
            raise InputError(f"The ids of {kind} are no row numbers, so it needs a table of nodes.")
        ids = np.arange(wanted.max(initial=-1) + 1)  # They are the rows of an embedding.
        return Features(kind, np.empty((len(ids), 0)), ids)
    features = read_features(table, wanted, choices, are_all=False)
    with reading(features.name):
        ids = (
            row_numbers(wanted, features, len(features.x), choices)
            if features.ids is None
            else features.ids
        )
    return replace(features, ids=ids)


def _node_store(table: Features) -> Store:
    store = Store(ids=table.ids, feature_names=table.columns, num_nodes=table.x.shape[0])
    store.update({"x": table.x} if table.x.shape[1] else {})
    store.update({} if table.labels is None else {"y": table.labels})
    return store


def _edge_store(source: Source, ends: list[Features], choices: Choices) -> Store:
    graph = source.graph
    rows: list[Array] = [positions_of(graph.node_ids, np.asarray(end.ids)) for end in ends]
    edges = np.stack([own[ids] for own, ids in zip(rows, graph.edge_index, strict=True)])
    kept = known_edges(source, edges, ends, choices)
    weights = {} if graph.edge_weight is None else {"edge_weight": graph.edge_weight[kept]}
    return Store(edge_index=edges[:, kept], **weights)
