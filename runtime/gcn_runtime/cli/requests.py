"""One request from the command line: files and node names in, named rows out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime.cli.common import progress
from gcn_runtime.contract import Array, Contract, Role, TensorSpec, find_role
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import read_graph
from gcn_runtime.files.readers.choices import Choices
from gcn_runtime.files.readers.feature_table import read_features
from gcn_runtime.files.writers import Answer
from gcn_runtime.graph import Graph
from gcn_runtime.graph.names import positions_of, require_found
from gcn_runtime.graph.typed import TypedGraph
from gcn_runtime.inputs.binding import Binder
from gcn_runtime.session import Session, outputs_in


@dataclass(frozen=True)
class Request:
    graph: Graph | TypedGraph
    nodes: Array | None = None
    """The rows that are wanted, if not all."""

    @classmethod
    def read(
        cls,
        contract: Contract,
        path: Path | None,
        *,
        nodes: Sequence[str] = (),
        pairs: Path | None = None,
        **options: Any,
    ) -> Request:
        binder = Binder(contract)
        if path is None and options["features"] is None and not (pairs and binder.own_nodes):
            raise InputError("Name a graph file or, for a model that holds its graph, --features.")
        graph = read_graph(path, **options) if path else _without_edges(binder, **options)
        progress(*graph.notes)
        if isinstance(graph, TypedGraph):
            if nodes or pairs:
                raise InputError("--nodes and --pairs need a graph with one set of nodes.")
            return cls(graph)
        graph = binder.as_graph(graph) or graph
        if graph.ids is None:
            own = binder.own_nodes
            graph = replace(graph, ids=own.ids if own else np.arange(binder.node_count(graph)))
        if pairs is not None:
            graph = _with_pairs(graph, contract, pairs, options)
        names = [name.strip() for each in nodes for name in each.split(",") if name.strip()]
        if nodes and not names:
            raise InputError("--nodes names no node.")
        return cls(graph, _rows_of(graph, names, "--nodes") if nodes else None)

    @property
    def node_ids(self) -> Array:
        """Those of the nodes that are answered for."""
        assert isinstance(self.graph, Graph)
        return self.graph.node_ids[slice(None) if self.nodes is None else self.nodes]

    def run(self, session: Session) -> Any:
        graph = self.graph
        if self.nodes is not None:
            return session.predict_nodes(graph, self.nodes)
        if isinstance(graph, Graph) and graph.graph_ids is not None:
            _require_kept_apart(session.contract)
        return session(graph)

    def answers(self, contract: Contract, result: Any) -> list[Answer]:
        answers = [
            Answer(
                spec.name,
                values,
                self._row_names(contract, spec, len(np.atleast_1d(values))),
                may_be_classes=contract.output_kind in (None, "classes"),
            )
            for spec, values in zip(contract.outputs, outputs_in(result), strict=True)
        ]
        return [replace(answers[0], classes=contract.classes), *answers[1:]]

    def _row_names(self, contract: Contract, spec: TensorSpec, count: int) -> Any:
        graph, axis = self.graph, spec.shape[:1]
        if isinstance(graph, TypedGraph):
            kinds = [k for k in graph.node_types if axis == (f"{k}_nodes",) or spec.name == k]
            is_named = kinds and len(graph[kinds[0]]["ids"]) == count
            return graph[kinds[0]]["ids"] if is_named else np.arange(count)
        pairs = find_role(contract.inputs, Role.NODE_IDS)
        if axis == ("nodes",):
            return self.node_ids
        if axis == ("graphs",) and graph.graph_ids is not None:
            return graph.graph_ids
        if (
            pairs
            and pairs.shape == (2, *axis)
            and np.shape(ends := graph.extras[pairs.name])[0] == 2
        ):
            return [f"{u} {v}" for u, v in graph.node_ids[np.asarray(ends, np.int64)].T]
        return np.arange(count)


def require_no_input(output: Path, inputs: Sequence[Path | None]) -> None:
    files = [f for path in inputs if path and path.exists() for f in (path, *path.glob("*"))]
    if output.exists() and any(map(output.samefile, files)):
        raise InputError(f"{output} is an input of this run; write the result elsewhere.")


def _without_edges(binder: Binder, features: Path | None, **options: Any) -> Graph:
    own, choices = binder.own_nodes, Choices(**options)
    if features is None:
        return Graph(None, [], has_edge_list=False)
    table = read_features(features, own.ids if own else np.arange(0), choices, are_all=bool(own))
    parts = {"ids": table.ids, "feature_names": table.columns, "notes": tuple(choices.notes)}
    return Graph(table.x, [], **parts, has_edge_list=False, copy=False)  # type: ignore[arg-type]


def _require_kept_apart(contract: Contract) -> None:
    if not (contract.packable or find_role(contract.inputs, Role.BATCH)):
        raise InputError(
            "The file holds many graphs, but the model takes one at a time: it has no batch input."
        )


def _with_pairs(graph: Graph, contract: Contract, path: Path, options: dict[str, Any]) -> Graph:
    spec = find_role(contract.inputs, Role.NODE_IDS)
    if spec is None or len(spec.shape) != 2:
        raise InputError("The model would ignore --pairs: it does not score pairs of nodes.")
    shared = {
        name: options[name] for name in ("source_column", "target_column", "header", "encoding")
    }
    listed = read_graph(path, ignore_weights=True, **shared)
    progress(*listed.notes)
    ends = _rows_of(graph, listed.node_ids, str(path))[listed.edge_index]
    return replace(
        graph, extras={**graph.extras, spec.name: ends if spec.shape[0] == 2 else ends.T}
    )


def _rows_of(graph: Graph, names: Any, origin: str) -> Array:
    return require_found(positions_of(names, graph.node_ids), names, origin)
