"""A graph that takes changes, and answers for the state that it is in."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Lock
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import first
from gcn_runtime.inputs.intake import Intake, Run
from gcn_runtime.serving import queries
from gcn_runtime.serving.live.edges import LiveEdges
from gcn_runtime.serving.live.inputs import LiveInputs
from gcn_runtime.serving.live.names import Names, require_in_order
from gcn_runtime.serving.live.reverses import mirrored, with_reverses

FEW_DEAD = 1024
FEW_ROWS, WHOLE_PASS_FROM = 64, 1 / 32
"""From this share of the nodes on, their neighbourhoods cost more than a whole pass."""


class LiveGraph:
    """What `Session.watch` gives: its own copy of a graph, which threads may change and query.

    If the graph has `ids`, every method names nodes by those, and otherwise by their rows. A change
    that raises `InputError` has changed nothing.

    `graph` and `undirected` are as for `watch`, and the session gives `intake`, `run` and `nest`.

    Attributes:
        undirected: Whether each change to an edge is made to its reverse too.
    """

    def __init__(
        self,
        graph: Any,
        undirected: bool | None,
        intake: Intake,
        run: Run,
        nest: Callable[[Sequence[Array]], Any],
    ) -> None:
        self._binder, self._contract = intake.binder, intake.contract
        self._run, self._nest = run, nest
        if self._binder.structure is None:
            held = "holds its own graph" if self._contract.fixed_graph else "takes no such graph"
            raise InputError(f"A live graph has one set of nodes and edges, but the model {held}.")
        given, graph = graph, self._binder.as_graph(graph)
        if graph is None or not graph.has_edge_list:
            raise InputError(f"Expected a Graph(x, edge_index), not this {type(given).__name__}.")
        self._inputs = LiveInputs(intake, graph)
        self._names = Names(graph.ids, self._binder.node_count(graph))
        self.undirected = self._pair_up(graph.edge_index, undirected)
        self._edges = LiveEdges(graph.edge_index, self._names.count)
        self._lock = Lock()
        self._whole: Graph | None = None
        self._changed_rows: set[int] = set()
        self._changed_ends: set[int] = set()

    def add_nodes(self, x: Any = None, *, ids: Any = None, **extras: Any) -> Array:
        """Add nodes without edges, and return their rows or ids.

        Args:
            x: Their features [K, F].
            ids: Their names [K], if the graph has ids.
            **extras: Each other input that the model takes for a node.
        """
        if "nodes" in self._contract.fixed_sizes:
            raise InputError("The model is tied to its nodes, so none can be added.")
        with self._lock:
            require_in_order(x, names := self._names.fresh(ids))
            feeds, count = self._inputs.for_new_nodes(
                x, extras, None if ids is None else len(names)
            )
            self._inputs.of_nodes.append(feeds)
            self._edges.add_nodes(count)
            self._note(self._changed_rows, rows := self._names.add(names, count))
            return self._names.of(rows)

    def set_features(self, rows: Any, x: Any = None, **extras: Any) -> None:
        """Give the nodes `rows` [K] the features `x` [K, F], or new values of their `extras`."""
        if x is None and not extras:
            raise InputError("Pass the new features as x.")
        with self._lock:
            rows = self._names.rows(rows)
            require_in_order(x, self._names.of(rows))
            self._inputs.of_nodes.assign(rows, self._inputs.for_nodes(x, extras, len(rows))[0])
            self._note(self._changed_rows, rows)

    def add_edges(self, edge_index: Any, edge_weight: Any = None, **extras: Any) -> None:
        """Add edges, even those that are there already.

        Args:
            edge_index: Edges [2, K], whose first row holds the sources. In an undirected graph,
                one that comes without its reverse gets it.
            edge_weight: Their weights [K]. If the graph was unweighted, they are 1 by default.
            **extras: Each other input that the model takes for an edge, such as `edge_attr`.
        """
        with self._lock:
            edges, columns = self._names.edges(edge_index), self._inputs.of_edges
            feeds = self._inputs.for_new_edges(edge_weight, extras, edges.shape[1])
            if self.undirected:
                edges, origins = with_reverses(edges)
                feeds = columns.taken(feeds, origins)
                if (paired := mirrored(edges, columns.vectors(feeds))) is None:
                    raise InputError("In an undirected graph, an edge has its reverse's values.")
                feeds = columns.taken(feeds, paired)
            if edges.size:
                columns.append(feeds)
                self._edges.add(edges)
                self._note_ends(edges)

    def remove_edges(self, edge_index: Any) -> None:
        """Remove the oldest copy of each edge in `edge_index` [2, K], as often as it is named."""
        with self._lock:
            edges = self._names.edges(edge_index)
            edges = with_reverses(edges)[0] if self.undirected else edges
            if (is_absent := self._edges.remove(edges)).any():
                source, target = self._names.of(edges[:, first(is_absent)[0]])
                raise InputError(f"The graph has no edge from {source} to {target} left to remove.")
            self._note_ends(edges)
            # Starting afresh costs nodes plus edges, so it waits for about as many removals.
            alive, nodes = self._edges.count, self._names.count
            if self._edges.ends.size - alive > alive + nodes // 4 + FEW_DEAD:
                kept = self._edges.living()
                self._edges = LiveEdges(self._edges.ends.buffer.take(kept, axis=1), nodes)
                self._inputs.of_edges.keep(kept)

    def predict(self, rows: Any = None) -> Any:
        """What a call on the graph as it stands gives for the nodes `rows` [K], or for all."""
        if rows is None:
            return self._nest(self._whole_pass())
        queries.require_nodewise(self._contract)
        with self._lock:
            rows = self._names.rows(rows)
            query = self._cut_out(rows)
        if query is not None:
            with suppress(InputError):  # A whole pass then names the fault.
                return self._nest(queries.rows_of(self._contract, self._run(query[0]), query[1]))
        return self._nest(queries.rows_of(self._contract, self._whole_pass(), rows))

    def changed(self) -> Array:
        """The nodes whose outputs may differ since this was last asked, or since `watch`."""
        with self._lock:
            rows, ends = (
                np.fromiter(s, np.int64) for s in (self._changed_rows, self._changed_ends)
            )
            self._changed_rows, self._changed_ends = set(), set()
            if (reach := self._contract.reach) is not None:
                return self._names.of(self._edges.reading(rows, ends, reach))
            return self._names.of(np.arange(self._names.count if len(rows) + len(ends) else 0))

    def snapshot(self) -> Graph:
        """A copy of the graph as it stands, with the edges in the order in which they came."""
        with self._lock:
            return self._snapshot()

    def _snapshot(self) -> Graph:
        ids = self._names.ids
        if ids is None and self._binder.features is None:  # Nothing else would count the nodes.
            ids = np.arange(self._names.count)
        return self._inputs.as_graph(self._edges.ends.buffer, self._edges.living(), ids)

    def _whole_pass(self) -> list[Array]:
        with self._lock:
            graph = self._whole = self._whole or self._snapshot()
        return self._run(self._binder.bind((graph,), {}))

    def _cut_out(self, rows: Array) -> tuple[dict[str, Any], Array] | None:
        """The inputs that these rows depend on, and their rows in those, if that saves time."""
        reach, nodes, edges = self._contract.reach, self._names.count, self._edges
        if reach is None or not nodes or len(rows) > max(nodes * WHOLE_PASS_FROM, FEW_ROWS):
            return None
        queries.require_sizes(self._contract, {"nodes": nodes, "edges": edges.count})
        part, stored = edges.around(rows, reach), {"nodes": nodes, "edges": edges.ends.size}
        return queries.restricted(self._contract, self._inputs.values, part, stored), part.queried

    def _pair_up(self, edges: Array, undirected: bool | None) -> bool:
        """Whether the graph is undirected, in which case each edge is paired with a reverse."""
        if undirected is None and (edges[0] == edges[1]).all():  # Nothing shows what it is.
            undirected = self._contract.undirected
        if undirected is not None and not undirected:
            return False
        columns = self._inputs.of_edges
        if (paired := mirrored(edges, columns.vectors(columns.values))) is not None:
            columns.keep(paired)
        elif undirected:
            raise InputError("Some edge has no equal reverse. Watch graph.undirected() instead.")
        return paired is not None

    def _note_ends(self, edges: Array) -> None:
        reach = self._contract.reach
        self._note(self._changed_ends, edges.take(reach.rows, axis=0) if reach else edges)

    def _note(self, changes: set[int], rows: Array) -> None:
        changes.update(rows.ravel().tolist())
        self._whole = None
