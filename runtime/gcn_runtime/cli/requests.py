"""One request from the command line: files and node names in, named rows out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime.contract import Array, Contract, Role, find_role
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import read_graph
from gcn_runtime.files.readers.feature_table import read_features
from gcn_runtime.files.readers.joining import positions_of
from gcn_runtime.files.writers import Answer
from gcn_runtime.graph import Graph
from gcn_runtime.inputs.binding import Binder
from gcn_runtime.session import Session, outputs_in


@dataclass(frozen=True)
class Request:
    graph: Graph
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
    ) -> "Request":
        if path is not None:
            graph = read_graph(path, **options)
        elif options["features"] is not None:
            features = read_features(options["features"], contract.fixed_sizes.get("nodes"))
            graph = Graph(
                features.x,
                [],
                ids=features.ids,
                feature_names=features.columns,
                has_edge_list=False,
                copy=False,
            )
        else:
            raise InputError("Name a graph file or, for a model that holds its graph, --features.")
        if graph.ids is None:
            graph = replace(graph, ids=np.arange(Binder(contract).node_count(graph)))
        if pairs is not None:
            graph = _with_pairs(graph, contract, pairs)
        names = [name.strip() for each in nodes for name in each.split(",") if name.strip()]
        if nodes and not names:
            raise InputError("--nodes names no node.")
        return cls(graph, _rows_of(graph, names, "--nodes") if nodes else None)

    def run(self, session: Session) -> Any:
        if self.nodes is None:
            return session(self.graph)
        return session.predict_nodes(self.graph, self.nodes)

    def answers(self, contract: Contract, result: Any) -> list[Answer]:
        answers = [
            Answer(
                spec.name,
                values,
                self._row_names(contract, spec.shape[:1], values),
                may_be_classes=contract.output_kind in (None, "classes"),
            )
            for spec, values in zip(contract.outputs, outputs_in(result), strict=True)
        ]
        return [replace(answers[0], classes=contract.classes), *answers[1:]]

    def _row_names(self, contract: Contract, axis: tuple[int | str, ...], values: Array) -> Any:
        pairs = find_role(contract.inputs, Role.NODE_IDS)
        if axis == ("nodes",):
            return _ids_of(self.graph)[slice(None) if self.nodes is None else self.nodes]
        if (
            pairs
            and pairs.shape == (2, *axis)
            and np.shape(ends := self.graph.extras[pairs.name])[0] == 2
        ):
            return [f"{u} {v}" for u, v in _ids_of(self.graph)[np.asarray(ends, np.int64)].T]
        return np.arange(len(np.atleast_1d(values)))


def _with_pairs(graph: Graph, contract: Contract, path: Path) -> Graph:
    spec = find_role(contract.inputs, Role.NODE_IDS)
    if spec is None or len(spec.shape) != 2:
        raise InputError("The model would ignore --pairs: it does not score pairs of nodes.")
    listed = read_graph(path, ignore_weights=True)
    ends = _rows_of(graph, _ids_of(listed), str(path))[listed.edge_index]
    return replace(
        graph, extras={**graph.extras, spec.name: ends if spec.shape[0] == 2 else ends.T}
    )


def _ids_of(graph: Graph) -> Array:
    return np.arange(graph.num_nodes) if graph.ids is None else graph.ids


def _rows_of(graph: Graph, names: Any, origin: str) -> Array:
    rows = positions_of(names, _ids_of(graph))
    if (rows < 0).any():
        raise InputError(
            f"{origin} names node {names[int(rows.argmin())]}, which is not in the graph."
        )
    return rows
