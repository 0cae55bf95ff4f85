"""All that a model takes of a live graph beside its edges: by node, by edge, and for the whole."""

from typing import Any

import numpy as np

from gcn_runtime.contract import STRUCTURE_ROLES, Array, Feeds, Role, TensorSpec
from gcn_runtime.errors import InputError
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import as_array
from gcn_runtime.graph.frames import column_names, is_frame
from gcn_runtime.inputs.by_name import in_column_order
from gcn_runtime.inputs.intake import Intake
from gcn_runtime.serving.live.columns import Columns

_MATRIX_ENTRIES = TensorSpec("edge_weight", "float32", ("edges",), Role.WEIGHTS)


class LiveInputs:
    """They are kept as the file takes them, so a query has only to cut out its part."""

    def __init__(self, intake: Intake, graph: Graph) -> None:
        self._binder, contract = intake.binder, intake.contract
        given = self._binder.bind((graph,), {})
        feeds, sizes = intake.shaped(given)
        if self._binder.node_count(graph) or graph.edge_index.size:  # It may start empty.
            feeds = intake.checked(given, feeds, sizes)
        specs = [spec for spec in contract.inputs if spec.role not in STRUCTURE_ROLES]
        if any(spec.role is Role.ADJACENCY for spec in contract.inputs):
            specs.append(_MATRIX_ENTRIES)
            ones = np.ones(graph.edge_index.shape[1], np.float32)
            feeds[_MATRIX_ENTRIES.name] = ones if graph.edge_weight is None else graph.edge_weight
        self._constants = {s.name: feeds[s.name].copy() for s in specs if _is_constant(s)}
        self.of_nodes, self.of_edges = (
            Columns([spec for spec in specs if axis in spec.shape], axis, feeds)
            for axis in ("nodes", "edges")
        )
        self._weights = next((spec.name for spec in specs if spec.role is Role.WEIGHTS), "")
        self._is_weighted = graph.edge_weight is not None or self._weights in graph.extras
        self._their_columns = graph.feature_names
        self._our_columns = contract.feature_names or graph.feature_names
        self._is_one_graph = self._binder.batch is not None and graph.batch is None

    @property
    def values(self) -> Feeds:
        """Views, which still hold the entries of dead edges."""
        return self.of_nodes.values | self.of_edges.values | self._constants

    def for_nodes(self, x: Any, extras: dict[str, Any], count: int | None) -> tuple[Feeds, int]:
        """Some of the inputs of `count` nodes, checked. Columns are named as in the graph."""
        if x is not None:
            theirs = column_names(x) if is_frame(x) else self._their_columns
            if theirs != self._our_columns and np.shape(x)[-1:] == (len(theirs),):
                x = in_column_order(as_array("x", x), theirs, self._our_columns)
            extras = {self._binder.features.name if self._binder.features else "x": x, **extras}
        return self.of_nodes.checked(extras, count)

    def for_new_nodes(self, x: Any, extras: dict[str, Any], count: int | None) -> tuple[Feeds, int]:
        feeds, count = self.for_nodes(x, extras, count)
        if self._is_one_graph and (batch := self._binder.batch):
            feeds.setdefault(batch.name, np.zeros(count, batch.dtype))
        self.of_nodes.require_all(feeds)
        return feeds, count

    def for_new_edges(self, weights: Any, extras: dict[str, Any], count: int) -> Feeds:
        if weights is None and self._weights and not self._is_weighted:
            weights = np.ones(count, np.float32)
        given = extras if weights is None else {self._weights or "edge_weight": weights, **extras}
        self.of_edges.require_all(given)
        return self.of_edges.checked(given, count)[0]

    def as_graph(self, edge_index: Array, kept: Array, ids: Array | None) -> Graph:
        """A copy, with the edges `kept`."""
        held = {name: a.copy() for name, a in (self.of_nodes.values | self._constants).items()}
        held |= self.of_edges.taken(self.of_edges.values, kept)
        x, batch = (s and held.pop(s.name) for s in (self._binder.features, self._binder.batch))
        return Graph(
            x,
            edge_index.take(kept, axis=1),
            held.pop(self._weights, None),
            batch,
            ids=ids,
            extras=held,
            feature_names=self._their_columns and self._our_columns,
            copy=False,
        )


def _is_constant(spec: TensorSpec) -> bool:
    """Whether no change touches the input. One that a change would put out of step is refused."""
    axes = [axis for axis in spec.shape if axis in ("nodes", "edges")]
    named = {axis for ids in spec.ids for axis in ids.axes}
    is_a_graph_too = len(axes) > 1 or spec.role in (Role.RELATION, Role.OFFSETS)
    if is_a_graph_too or "edges" in named or (axes and named - {"graphs"}):
        raise InputError(f"A live graph cannot keep {spec.name} in step with its nodes and edges.")
    return not axes
