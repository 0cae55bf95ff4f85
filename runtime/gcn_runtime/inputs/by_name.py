"""Matching a caller's columns to the file's by their names, and rows by their ids."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gcn_runtime.contract import Array, Contract, Feeds
from gcn_runtime.errors import InputError
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import as_array
from gcn_runtime.graph.frames import column_names
from gcn_runtime.graph.names import listed, looked_up, require_found, table_of
from gcn_runtime.graph.typed import Store, TypedGraph


def in_column_order(x: Any, theirs: tuple[str, ...], ours: tuple[str, ...]) -> Any:
    """Where either side has no names, columns go by position."""
    if theirs == ours or not (theirs and ours):
        return x
    if sorted(theirs) != sorted(ours) or len(set(ours)) < len(ours):
        missing, unknown = (
            [n for n in a if n not in {*b}] for a, b in ((ours, theirs), (theirs, ours))
        )
        raise InputError(
            f"The model takes the features {listed(ours)}, but was given {listed(theirs)}. "
            f"Missing: {listed(missing) or 'none'}. Not the model's: {listed(unknown) or 'none'}. "
            "Rename them, or read the table with --feature-columns or --label-column."
        )
    position = {name: column for column, name in enumerate(theirs)}
    return x[..., [position[name] for name in ours]]


def table_in(frame: Any, contract: Contract, own: OwnNodes | None) -> Graph:
    """The features and ids of a frame. Its one column that is no feature may hold the ids."""
    names, ours = column_names(frame), contract.feature_names
    others = [name for name in names if name not in ours]
    if own and ours and len(others) == 1 and len(names) > len(ours):
        ids = np.asarray(frame[others[0]])
        if (looked_up(ids.tolist(), own.rows) >= 0).any():
            x = np.stack([as_array(name, frame[name]) for name in ours], axis=1)
            return Graph(x, [], ids=ids, feature_names=ours, copy=False)
    table = Graph(frame, [], copy=False)
    if not ours and {*names} & {*contract.node_ids}:  # Readings, with a column for each node.
        return Graph(table.x.T, [], ids=np.array(names, object), copy=False)
    return table


def with_types_in_column_order(graph: TypedGraph, contract: Contract) -> TypedGraph:
    stores = dict(graph.stores)
    for kind, ours in contract.feature_names_by_type.items():
        if kind in stores and "x" in (store := stores[kind]):
            x = in_column_order(store["x"], store["feature_names"], ours)
            stores[kind] = Store(**{**vars(store), "x": x, "feature_names": ours})
    return replace(graph, stores=stores)


class OwnNodes:
    """The nodes of a model that holds a graph, or a row of an embedding for each.

    Their ids are those of the example or, if it had none, the numbers of the rows.
    """

    def __init__(self, contract: Contract) -> None:
        self._contract, self._count = contract, contract.fixed_sizes["nodes"]

    @cached_property
    def ids(self) -> Array:
        names = np.array(self._contract.node_ids, object)
        is_numeric = all(name.isdecimal() and str(int(name)) == name[:18] for name in names)
        return (
            np.arange(self._count)
            if not len(names)
            else names.astype(np.int64)
            if is_numeric
            else names
        )

    @cached_property
    def rows(self) -> dict[str, int]:
        return table_of(self.ids)

    def named_by(self, graph: Graph) -> Graph:
        """A `graph` without features, over all of the model's nodes."""
        if graph.x is not None or graph.ids is None or graph.ids is self.ids:
            return graph
        rows = looked_up(graph.ids.tolist(), self.rows)
        if self._go_by_position(graph.ids, rows):
            return graph
        require_found(rows, graph.ids, "The graph", "the model")
        return replace(graph, edge_index=rows[graph.edge_index], ids=self.ids, copy=False)

    def rows_of(self, graph: Graph) -> Array | None:
        """The model's row for each of the graph's, or None if they are the same."""
        if graph.x is None or graph.ids is None:
            return None
        rows = looked_up(graph.ids.tolist(), self.rows)
        if self._go_by_position(graph.ids, rows):
            return None
        require_found(rows, graph.ids, "The table of features", "the model")
        if len(absent := np.setdiff1d(np.arange(self._count), rows)):
            names = [*map(str, self.ids[absent])]
            raise InputError(f"The model has nodes that the features lack: {listed(names)}.")
        if len(rows) > self._count:
            raise InputError("The features list a node twice.")
        return None if (np.diff(rows) == 1).all() else rows

    def _go_by_position(self, ids: Array, rows: Array) -> bool:
        """Whether all the nodes are there, but one side has no ids to match them by."""
        has_none = not self._contract.node_ids or np.array_equal(ids, np.arange(len(ids)))
        return has_none and len(ids) == self._count and bool((rows < 0).any())


def in_model_order(contract: Contract, feeds: Feeds, rows: Array) -> Feeds:
    """Checked inputs, with the caller's row i moved to `rows[i]`."""
    moved, order = {}, np.argsort(rows)
    for spec in contract.inputs:
        array = feeds[spec.name].copy()
        for position in (n for n, axis in enumerate(spec.shape) if axis == "nodes"):
            array = array.take(order, position)
        for place in (spec.place_of(ids) for ids in spec.ids if ids.axis == "nodes"):
            array[place] = rows[array[place].astype(np.intp)]
        moved[spec.name] = array
    return moved


def in_callers_order(contract: Contract, outputs: list[Array], rows: Array) -> list[Array]:
    return [
        output.take(rows, spec.shape.index("nodes")) if "nodes" in spec.shape else output
        for spec, output in zip(contract.outputs, outputs, strict=True)
    ]
