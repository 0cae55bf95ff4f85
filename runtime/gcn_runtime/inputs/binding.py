"""Matching what a caller passes to the inputs of a file, whatever form the graph has."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gcn_runtime.contract import (
    STRUCTURE_ROLES,
    Array,
    Contract,
    Role,
    TensorSpec,
    find_axis,
    find_role,
)
from gcn_runtime.errors import InputError
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import as_array, is_sparse, require_node_ids
from gcn_runtime.graph.edges import dense_matrix, is_matrix
from gcn_runtime.graph.frames import is_frame
from gcn_runtime.graph.typed import TypedGraph
from gcn_runtime.inputs.by_name import (
    OwnNodes,
    in_column_order,
    table_in,
    with_types_in_column_order,
)
from gcn_runtime.inputs.nesting import Unnester


class Bound(dict[str, Any]):
    """The inputs that a graph gave, with the `ids` by which an error should call its nodes."""

    ids: Array | None = None
    graph: Graph | None = None
    """The caller's own `Graph`, if that is what they passed."""
    rows: Array | None = None
    """The model's row for each node, if it has nodes of its own and they are in another order."""


class Binder:
    """Gives each input of one contract its value, or says what is missing or unwanted."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.names = {spec.name for spec in contract.inputs}
        self.features = find_role(contract.inputs, Role.FEATURES)
        self.weights = find_role(contract.inputs, Role.WEIGHTS)
        batches = (spec for spec in contract.inputs if spec.role is Role.BATCH)
        self.batch = next((spec for spec in batches if spec.shape == ("nodes",)), None)
        graphs = (spec for spec in contract.inputs if spec.role in STRUCTURE_ROLES - {Role.TARGETS})
        self.structure = next(graphs, None)
        self._takes_matrix = bool(self.structure and self.structure.role is Role.ADJACENCY)
        self._unnester = Unnester(contract)
        self.own_nodes = OwnNodes(contract) if "nodes" in contract.fixed_sizes else None
        has_constants = any(a.kind == "constant" and a.path[1:] for a in contract.arguments)
        self._takes_plain_graph = self.structure is not None and not has_constants
        self._node_axis = find_axis(contract.inputs, "nodes")
        graph_name = self.structure and self.structure.name
        leading = contract.positions[: len(self.names)]
        self._array_types = [np.ndarray] * len(leading) if self.names == {*leading} else None
        self._graph_at = leading.index(graph_name) if graph_name in leading else None

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The value of each of the file's inputs, by name. The values are not yet checked."""
        if not kwargs and self._are_the_inputs(args):
            return dict(zip(self.contract.positions, args))  # noqa: B905 (`strict` is slow)
        is_whole_graph = len(args) == 1 and not kwargs and self._takes_plain_graph
        if is_whole_graph and (given := self._attributes_that_fit(args[0])):
            return self._bound(given, args[0], args[0]) if type(args[0]) is Graph else given
        if args and type(args[0]) is TypedGraph:
            args = (with_types_in_column_order(args[0], self.contract), *args[1:])
        graph = self.as_graph(args[0]) if args and type(args[0]) is not np.ndarray else None
        is_flat = len(args) == 1 and not kwargs and (is_whole_graph or type(args[0]) is Graph)
        if self._unnester.is_needed and not (graph and is_flat):
            given = self._unnester.inputs(args, kwargs)
            if given is not None and not any(value is args[0] for value in given.values() if graph):
                return self._from_arguments(given)
        if graph:
            if len(args) > 1:
                raise InputError("After a graph, pass any further inputs by name.")
            given = {**self._from_graph(graph), **self._named((), kwargs)}
            return self._bound(given, graph, args[0])
        return self._from_arguments(self._named(args, kwargs))

    def bind_one(self, graph: Any) -> dict[str, Any]:
        """Bind a graph, a tuple of a call's arguments or a dict of its keywords."""
        if isinstance(graph, dict):
            return self.bind((), graph)
        return self.bind(graph if type(graph) is tuple else (graph,), {})

    def as_graph(self, value: Any) -> Graph | None:
        """A `Graph`, a networkx graph or anything like PyG's `Data` as a `Graph`; else None."""
        if isinstance(value, Graph):
            return self.own_nodes.named_by(value) if self.own_nodes else value
        if hasattr(value, "is_multigraph"):
            return Graph.from_networkx(value, copy=False)
        if is_frame(value):
            return None
        if getattr(value, "edge_index", None) is None and not hasattr(value, "adj_t"):
            return None
        attributes = {name: getattr(value, name, None) for name in self.names}
        extras = {name: found for name, found in attributes.items() if found is not None}
        x, weight, batch = (getattr(value, name, None) for name in ("x", "edge_weight", "batch"))
        if value.edge_index is None and hasattr(value, "adj_t"):
            graph = Graph.from_matrix(x, value.adj_t, rows="targets", copy=False)
            return replace(graph, batch=batch, extras=extras)
        return Graph(x, value.edge_index, weight, batch, extras=extras, copy=False)

    def node_count(self, graph: Graph) -> int:
        """The number of nodes, read off the axis on which the model has them."""
        if place := self._node_axis:
            spec, axis = self.contract.inputs[place[0]], place[1]
            rows = graph.extras.get(spec.name, graph.x if spec is self.features else None)
            if len(shape := getattr(rows, "shape", ())) == len(spec.shape):
                return int(shape[axis])
        return self.contract.fixed_sizes.get("nodes") or graph.num_nodes

    def _bound(self, given: dict[str, Any], graph: Graph, passed: Any = None) -> Bound:
        bound = Bound(self._complete(given))
        bound.ids, bound.graph = graph.ids, passed if isinstance(passed, Graph) else None
        bound.rows = self.own_nodes.rows_of(graph) if self.own_nodes else None
        return bound

    def _from_arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        if self.features is None or not is_frame(frame := given.get(self.features.name)):
            return self._complete(self._with_graph_as_taken(given))
        table = table_in(frame, self.contract, self.own_nodes)
        given[self.features.name] = self._in_our_order(table)
        return self._bound(self._with_graph_as_taken(given), table)

    def _are_the_inputs(self, args: tuple[Any, ...]) -> bool:
        """Whether there is an array for each input, and the graph is in the file's own form."""
        if [*map(type, args)] != self._array_types:
            return False
        if self._graph_at is None:
            return True
        shape = args[self._graph_at].shape
        is_square = len(shape) > 1 and shape[-1] == shape[-2]
        return shape != (2, 2) and is_square == self._takes_matrix

    def _attributes_that_fit(self, value: Any) -> dict[str, Any] | None:
        """The inputs straight from a `Data` or `Graph` that holds them as the file takes them."""
        if type(value) is Graph and value.is_plain and not self.own_nodes:
            held = {"x": value.x, "edge_index": value.edge_index, "edge_weight": value.edge_weight}
        elif hasattr(value, "to_dict") and not is_frame(value):
            held = value.to_dict()
        else:
            return None
        given = {name: held[name] for name in self.names if held.get(name) is not None}
        if self.batch and "batch" not in held and hasattr(held.get("x"), "shape"):
            given.setdefault(self.batch.name, np.zeros(held["x"].shape[0], np.int64))
        drops_weights = held.get("edge_weight") is not None and "edge_weight" not in given
        fits = len(given) == len(self.names) and "edge_index" in given and not drops_weights
        return given if fits else None

    def _named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        positions = self.contract.positions
        if len(args) == 4 and args[2] is None and positions[2:] == ("batch",):
            args = (*args[:2], args[3])  # The usual (x, edge_index, edge_weight, batch).
        if len(args) > len(positions) and any(arg is not None for arg in args[len(positions) :]):
            raise self._unwanted(f"argument {len(positions) + 1}")
        given = {name: arg for name, arg in zip(positions, args, strict=False) if arg is not None}
        for name, value in kwargs.items():
            if name == self.contract.matrix_argument and self.structure is not None:
                name = self.structure.name
            if name in given:
                raise InputError(f"{name} was passed twice, by position and by name.")
            if value is not None:
                given[name] = value
        return given

    def _with_graph_as_taken(self, given: dict[str, Any]) -> dict[str, Any]:
        if self.structure is not None and (graph := self._other_form(self.structure, given)):
            given.pop(self.structure.name)
            given.update(self._structure_of(graph))
        return given

    def _other_form(self, spec: TensorSpec, given: dict[str, Any]) -> Graph | None:
        """The graph argument as a `Graph`, if it is not in the form that the file takes."""
        value = given.get(spec.name)
        if value is None or spec.role is Role.SOURCES:
            return None
        x = given.get(self.features.name) if self.features else None
        if hasattr(value, "is_multigraph"):
            return Graph.from_networkx(value, x, copy=False)
        if spec.role is Role.EDGES:
            if not is_matrix(value):
                return None
            if self.weights is not None and self.weights.name in given:
                raise InputError(f"A matrix holds its own weights; leave out {self.weights.name}.")
            return Graph.from_matrix(x, value, copy=False)
        if is_sparse(value):
            return None
        shape = as_array(spec.name, value).shape
        if len(shape) > 2 or (
            len(shape) == 2 and shape[0] == shape[1] and not _two_edges(value, x)
        ):
            return None
        return Graph(x, value, given.pop("edge_weight", None), copy=False)

    def _from_graph(self, graph: Graph) -> dict[str, Any]:
        given = {name: value for name, value in graph.extras.items() if name in self.names}
        if self.features is not None and graph.x is not None:
            given.setdefault(self.features.name, self._in_our_order(graph))
        if graph.batch is not None and (self.batch is not None or "batch" in self.names):
            given[self.batch.name if self.batch else "batch"] = graph.batch
        if self.structure is None and "edge_index" in self.names and graph.has_edge_list:
            held = {"x": graph.x, "edge_index": graph.edge_index, "edge_weight": graph.edge_weight}
            return {**{name: a for name, a in held.items() if a is not None}, **given}
        if self.structure is None and graph.x is not None and "x" in self.names:
            given.setdefault("x", graph.x)
        if self.structure is None and graph.edge_index.size:
            raise self._unwanted("another graph")
        return {**given, **self._structure_of(graph)} if self.structure else given

    def _in_our_order(self, graph: Graph) -> Any:
        return in_column_order(graph.x, graph.feature_names, self.contract.feature_names)

    def _structure_of(self, graph: Graph) -> dict[str, Any]:
        spec, contract = self.structure, self.contract
        assert spec is not None
        if not graph.has_edge_list and spec.name not in graph.extras:
            held = ", ".join(["x"] * (graph.x is not None) + [*graph.extras])
            raise InputError(
                f"The model needs a graph, but was given only {held}. "
                "In an .npz file, name it edge_index or adj."
            )
        if spec.name in graph.extras and not graph.has_edge_list:
            return {}
        takes_matrix = spec.role is Role.ADJACENCY or contract.matrix_argument is not None
        if graph.maybe_undirected and contract.undirected and not graph.symmetric:
            raise InputError(
                "The model was exported on an undirected graph, but the file has one-way edges. "
                "Say which is meant: --undirected (undirected=True) adds the reverse edges, "
                "--directed (undirected=False) keeps them as they are."
            )
        if graph.rows_unknown and not takes_matrix:
            raise InputError(
                "The matrix is not symmetric and the model took an edge list, so its direction "
                "can be read two ways. Say which end of an edge a row is: --rows sources|targets, "
                "or rows= in Graph.from_matrix and read_graph."
            )
        edges, weights = graph.edge_index, graph.edge_weight
        if spec.role is Role.ADJACENCY:
            require_node_ids("edge_index", edges, nodes := self.node_count(graph))
            matrix = dense_matrix(edges, weights, nodes)
            stacked = graph.x.shape[: len(spec.shape) - 2] if graph.x is not None else ()
            return {spec.name: np.broadcast_to(matrix, (*stacked, *matrix.shape))}
        given = {spec.name: edges if spec.shape[0] == 2 else edges.T}
        if targets := find_role(contract.inputs, Role.TARGETS):
            given = {spec.name: edges[0], targets.name: edges[1]}
        if self.weights is None:
            if weights is not None and (weights != 1).any():
                raise self._unwanted("edge weights", "To drop them, pass --ignore-weights.")
        elif weights is not None:
            given[self.weights.name] = weights
        elif not any(name == self.weights.name or _WEIGHTY.search(name) for name in graph.extras):
            given[self.weights.name] = np.ones(edges.shape[1], np.float32)
        return given

    def _complete(self, given: dict[str, Any]) -> dict[str, Any]:
        if given.keys() == self.names:
            return given
        if (
            self.batch
            and self.features
            and self.features.name in given
            and self.batch.name not in given
        ):
            x = given[self.features.name]
            nodes = (x if hasattr(x, "shape") else as_array(self.features.name, x)).shape[:1]
            return self._complete({**given, self.batch.name: np.zeros(nodes, np.int64)})
        for name in sorted(given.keys() - self.names):
            raise self._unwanted(name)
        for spec in self.contract.inputs:
            if spec.name not in given:
                cure = _CURES.get(spec.role, "")
                raise InputError(f"The model needs {spec}, which was not given.{cure}")
        return given

    def _unwanted(self, what: str, cure: str = "") -> InputError:
        takes = ", ".join(spec.name for spec in self.contract.inputs)
        reason = "holds its own graph" if self.contract.fixed_graph else "was exported without it"
        if self._unnester.is_needed and self.contract.parameters:
            takes = f"{takes} (or forward's {', '.join(self.contract.parameters)})"
        return InputError(
            f"The model would ignore {what}: it {reason}, and takes only {takes}. {cure}".strip()
        )


_WEIGHTY = re.compile("weight|edge_attr")  # Ones must not stand in for weights under another name.
_CURES = {
    Role.FEATURES: " On the command line, name the feature table with --features.",
    Role.NODE_IDS: " On the command line, name a table of node pairs with --pairs.",
    Role.WEIGHTS: " For an unweighted graph, pass ones.",
}


def _two_edges(value: Any, x: Any) -> bool:
    """A 2 x 2 array is a matrix only on a graph of two nodes."""
    return len(value) == 2 and x is not None and np.shape(x)[-2:-1] != (2,)
