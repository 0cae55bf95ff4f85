"""Joining a graph's node ids to the rows of its features."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.feature_table import Features
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import first


@dataclass(frozen=True)
class Source:
    """A graph as its file gave it. A table of edges knows only the nodes that have an edge."""

    graph: Graph
    edge_lines: Array | None = None

    @property
    def lists_its_nodes(self) -> bool:
        graph = self.graph
        return self.edge_lines is None and (graph.ids is not None or graph.x is not None)


def joined(source: Source, features: Features, first_id: int | None) -> Graph:
    """The graph with one node for each row of the features, in their order."""
    graph, count = source.graph, features.x.shape[-2 if features.x.ndim > 1 else 0]
    extras = {**graph.extras, **({} if features.labels is None else {"y": features.labels})}
    graph = replace(graph, feature_names=features.columns, copy=False)
    if features.ids_are_headings and not _names_nodes(graph, features.ids):
        features = replace(features, ids=None)
    if features.ids is None and source.edge_lines is None:
        if source.lists_its_nodes and count != graph.num_nodes:
            raise InputError(
                f"it has {graph.num_nodes} nodes, but {features.name} has {count} rows."
            )
        return replace(graph, x=features.x, extras=extras)
    names = np.arange(graph.num_nodes) if graph.ids is None else graph.ids
    ids = _row_numbers(names, features, count, first_id) if features.ids is None else features.ids
    rows = positions_of(names, ids)
    if (rows < 0).any():
        _refuse_unknown(source, names, rows, features)
    if graph.batch is not None or graph.extras.keys() - {"y", "class_names"}:
        if not np.array_equal(rows, np.arange(count)):
            raise InputError(
                f"it holds further arrays, so {features.name} must list its nodes in order."
            )
    elif "y" in graph.extras and features.labels is None:
        extras["y"] = np.full(count, -1 if graph.extras["y"].dtype.kind in "iu" else "", object)
        extras["y"][rows] = graph.extras["y"]
    return replace(graph, x=features.x, edge_index=rows[graph.edge_index], ids=ids, extras=extras)


def _names_nodes(graph: Graph, headings: Array | None) -> bool:
    """Headings cannot be joined to nodes that are merely counted, unless they count them too."""
    if headings is None or graph.ids is None:
        return False
    is_counted = graph.ids.dtype.kind == "i" and np.array_equal(
        np.diff(graph.ids), np.ones(len(graph.ids) - 1)
    )
    return not is_counted or bool((positions_of(graph.ids, headings) >= 0).all())


def positions_of(names: Any, ids: Array) -> Array:
    """The position of each name among `ids`, or -1. The number 7 and the text "7" are one name."""
    names = np.asarray(names)
    if names.dtype.kind in "iu" and ids.dtype.kind in "iu" and len(ids):
        order = np.argsort(ids, kind="stable")
        found = order.take(np.searchsorted(ids, names, sorter=order), mode="clip")
        return np.where(ids[found] == names, found, -1)
    number = {str(name): position for position, name in enumerate(ids.tolist())}
    return np.array([number.get(str(name), -1) for name in names.tolist()], np.int64)


def _row_numbers(names: Array, features: Features, count: int, first_id: int | None) -> Array:
    """The ids of features that have none: row numbers, from 0 or from 1."""
    if first_id is None and names.dtype != object and len(names):
        low, high = names.min(), names.max()
        if low > 0 and high < count:
            raise InputError(
                f"its ids run from {low} to {high} and {features.name} has {count} rows without "
                "ids, so the first row could be node 0 or node 1. Pass --first-id (first_id=)."
            )
        first_id = int(low > 0)
    return np.arange(count) + (first_id or 0)


def _refuse_unknown(source: Source, names: Array, rows: Array, features: Features) -> NoReturn:
    place, hint, node = "", "", first(rows < 0)[0]
    if source.edge_lines is not None:
        edge, end = first((rows < 0)[source.graph.edge_index.T])
        place, node = f"line {source.edge_lines[edge]}: ", source.graph.edge_index[end, edge]
        hint = " If that line is a header, name its columns source and target." * (
            place == "line 1: "
        )
    size = f", which has {features.x.shape[0]} rows and no ids" if features.ids is None else ""
    raise InputError(f"{place}node {names[node]} is not in {features.name}{size}.{hint}")
