"""Joining a graph's node ids to the rows of its features."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.choices import Choices, option
from gcn_runtime.files.readers.feature_table import Features
from gcn_runtime.files.readers.ids import numbered
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import first
from gcn_runtime.graph.names import positions_of


@dataclass(frozen=True)
class Source:
    """A graph as its file gave it. A table of edges knows only the nodes that have an edge."""

    graph: Graph
    place_of_edge: Callable[[int], str] | None = None
    has_graphs: bool = False
    """Whether a column names the graph of each edge."""

    @property
    def lists_its_nodes(self) -> bool:
        graph = self.graph
        return not graph.ids_from_edges and (graph.ids is not None or graph.x is not None)


def joined(source: Source, features: Features, choices: Choices) -> Graph:
    """The graph with one node for each row of the features, in their order."""
    if features.graphs is not None:
        return _side_by_side(source, features, choices)
    graph, count = source.graph, features.x.shape[-2 if features.x.ndim > 1 else 0]
    x = features.x if features.x.shape[-1] else None
    extras = {**graph.extras, **({} if features.labels is None else {"y": features.labels})}
    graph = replace(graph, feature_names=features.columns, ids_from_edges=False, copy=False)
    is_apart = features.ids_are_headings and not _names_nodes(graph, features.ids)
    if (features.ids is None or is_apart) and source.place_of_edge is None:
        if source.lists_its_nodes and count != graph.num_nodes:
            raise InputError(
                f"it has {graph.num_nodes} nodes, but {features.name} has {count} rows."
            )
        return replace(
            graph, x=x, extras=extras, ids=graph.ids if features.ids is None else features.ids
        )
    names, ids = graph.node_ids, features.ids
    ids = row_numbers(names, features, count, choices) if ids is None else ids
    rows = positions_of(names, ids)
    edges = rows[graph.edge_index]
    kept = known_edges(source, edges, [features] * 2, choices)
    if (rows < 0).any() and source.place_of_edge is None:
        raise InputError(f"node {names[rows.argmin()]} is not in {features.name}.")
    if graph.batch is not None or graph.extras.keys() - {"y", "class_names"}:
        if not np.array_equal(rows, np.arange(count)):
            raise InputError(
                f"it holds further arrays, so {features.name} must list its nodes in order."
            )
    elif "y" in graph.extras and features.labels is None:
        extras["y"] = np.full(count, -1 if graph.extras["y"].dtype.kind in "iu" else "", object)
        extras["y"][rows] = graph.extras["y"]
    weights = None if graph.edge_weight is None else graph.edge_weight[kept]
    return replace(
        graph, x=x, edge_index=edges[:, kept], edge_weight=weights, ids=ids, extras=extras
    )


def known_edges(
    source: Source, edges: Array, ends: list[Features], choices: Choices
) -> Array | slice:
    """Those of the `edges` to keep. An end is -1 where its table of nodes does not list it."""
    is_unknown = edges < 0
    if source.place_of_edge is None or not is_unknown.any():
        return slice(None)
    if choices.drop_unknown:
        count = int(is_unknown.any(0).sum())
        choices.note("the edges", f"{count:,} name unknown nodes, and were dropped")
        return np.flatnonzero(~is_unknown.any(0))
    edge, end = first(is_unknown.T)
    node, table = source.graph.node_ids[source.graph.edge_index[end, edge]], ends[end]
    size = f", which has {table.x.shape[0]} rows and no ids" if table.ids is None else ""
    cure = (
        f"If another column holds its ids, name that with {option('id_column')}. "
        f"To leave such edges out, pass {option('drop_unknown')}."
    )
    if source.place_of_edge(edge) == "line 1":
        cure = f"If that line is a header, pass {option('header')}."
    raise InputError(
        f"{source.place_of_edge(edge)}: node {node} is not in {table.name}{size}. {cure}"
    )


def _side_by_side(source: Source, features: Features, choices: Choices) -> Graph:
    """Many graphs, whose nodes a column of the features groups."""
    assert features.graphs is not None
    graph_ids, batch = numbered(features.graphs)
    ids = features.ids
    if ids is not None and not source.has_graphs:
        ids = np.array([name.partition("/")[2] for name in ids], object)
        if len(set(ids)) < len(ids):
            raise InputError(
                f"ids repeat among the graphs of {features.name}, so it needs graph_id too."
            )
    graph = joined(source, replace(features, ids=ids, graphs=None), choices)
    order = np.argsort(batch, kind="stable")
    edges = np.argsort(order)[graph.edge_index]
    if (batch[order][edges[0]] != batch[order][edges[1]]).any():
        raise InputError(f"an edge joins two of the graphs of {features.name}.")
    return replace(
        graph,
        x=None if graph.x is None else graph.x[order],
        edge_index=edges,
        batch=batch[order],
        ids=graph.node_ids[order],
        graph_ids=graph_ids,
        extras={name: values[order] for name, values in graph.extras.items()},
    )


def _names_nodes(graph: Graph, headings: Array | None) -> bool:
    """Headings cannot be joined to nodes that are merely counted, unless they count them too."""
    if headings is None or graph.ids is None:
        return False
    is_counted = graph.ids.dtype.kind == "i" and (np.diff(graph.ids) == 1).all()
    return not is_counted or bool((positions_of(graph.ids, headings) >= 0).all())


def row_numbers(names: Array, features: Features, count: int, choices: Choices) -> Array:
    """The ids of features that have none: row numbers, from 0 or from 1."""
    first_id: int | None = choices.first_id
    if first_id is None and names.dtype != object and len(names):
        low, high = names.min(), names.max()
        if low > 0 and high < count:
            raise InputError(
                f"its ids run from {low} to {high} and {features.name} has {count} rows without "
                f"ids, so the first row could be node 0 or node 1. Pass {option('first_id')}."
            )
        first_id = int(low > 0)
    return np.arange(count) + (first_id or 0)
