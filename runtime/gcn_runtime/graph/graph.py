"""A graph with its features, independent of any model."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property, partial
from mmap import mmap
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import (
    as_array,
    converted,
    first,
    is_sparse,
    require_node_ids,
    summable,
)
from gcn_runtime.graph.edges import as_edge_list, is_symmetric, matrix_entries, pair_keys
from gcn_runtime.graph.frames import column_names, is_frame, row_names
from gcn_runtime.graph.names import as_names, looked_up, require_found, table_of
from gcn_runtime.graph.neighbours import NeighbourIndex


@dataclass(frozen=True, eq=False)
class Graph:
    """One graph with its features, which any `Session` can run on.

    It holds copies, so changing an array that it was made from changes no result. Only arrays
    that are mapped from a file are shared. Its edges are frozen, because queries index them.

    Args:
        x: Features [N, F] or [B, N, F], dense or scipy sparse, or a data frame of just the
            features. None if the model takes none.
        edge_index: Edges [2, E], whose first row holds the sources. [E, 2] will do unless E is 2.
        edge_weight: Weights [E], if the edges have any.
        batch: For several graphs side by side, each node's graph [N], from 0.
        ids: The name [N] that each node had in its file.
        extras: Further inputs of the model by name, such as `edge_type`, and labels under `y`.
        feature_names: The name of each column of `x`.
        graph_ids: The name [G] that each of several graphs had in its file.
        notes: What was read from each file, and what was left out.
        ids_from_edges: Whether the nodes are just those that a table of edges names.
        has_edge_list: False for features alone, which is not the same as a graph without edges.
        rows_unknown: Whether the edges come from a matrix that is not symmetric, and nobody has
            said which end of an edge a row is.
        maybe_undirected: Whether they come from a file that may list each undirected edge once.
        copy: False shares the features, weights and extras with the caller, to save their memory.
    """

    x: Any
    edge_index: Any
    edge_weight: Any = None
    batch: Any = None
    _: KW_ONLY
    ids: Array | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)
    feature_names: tuple[str, ...] = ()
    graph_ids: Array | None = None
    notes: tuple[str, ...] = ()
    ids_from_edges: bool = False
    has_edge_list: bool = True
    rows_unknown: bool = False
    maybe_undirected: bool = False
    copy: bool = True

    def __post_init__(self) -> None:
        def assign(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        if is_frame(self.x):
            assign("feature_names", self.feature_names or column_names(self.x))
            assign("ids", row_names(self.x) if self.ids is None else self.ids)
            assign("x", as_array("x", self.x))
        if self.copy:
            for name in ("x", "edge_weight", "batch", "ids"):
                assign(name, _copied(getattr(self, name)))
            assign("extras", {name: _copied(value) for name, value in self.extras.items()})
        if hasattr(self.x, "tocsr"):
            assign("x", summable("x", self.x).tocsr())
        elif self.x is not None:
            assign("x", as_array("x", self.x))
        if is_sparse(self.edge_index):
            raise InputError("For an adjacency matrix, use Graph.from_matrix(x, matrix).")
        edges = as_edge_list("edge_index", self.edge_index)
        if self.copy or edges.flags.writeable or not edges.flags.owndata:
            edges = np.array(edges, order="C")
            edges.flags.writeable = False
        assign("edge_index", edges)
        if self.edge_weight is not None:
            weights = as_array("edge_weight", self.edge_weight)
            if weights.shape[:1] != self.edge_index.shape[1:]:
                raise InputError(
                    f"edge_weight has shape {list(weights.shape)}, "
                    f"but there are {self.edge_index.shape[1]} edges."
                )
            assign("edge_weight", converted("edge_weight", weights, "float32"))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built anew, so that its edges are frozen too."""
        return partial(Graph, **{each.name: getattr(self, each.name) for each in fields(self)}), ()

    @classmethod
    def from_matrix(
        cls,
        x: Any,
        matrix: Any,
        *,
        rows: Literal["sources", "targets"] | None = None,
        copy: bool = True,
    ) -> Graph:
        """A graph with features `x` [N, F] and the entries of a dense or sparse `matrix` [N, N].

        `rows` says which end of an edge a row is, which matters unless the matrix is symmetric.
        `copy` is as for the constructor.
        """
        if rows not in (None, "sources", "targets"):
            raise InputError(f"rows must be 'sources' or 'targets', not {rows!r}.")
        edges, weights = matrix_entries(matrix)
        graph = cls(
            x,
            edges[::-1] if rows == "sources" else edges,
            None if (weights == 1).all() else weights,
            rows_unknown=rows is None and not is_symmetric(edges, weights),
            copy=copy,
        )
        size = np.shape(matrix)[0]
        if x is None:
            return replace(graph, ids=np.arange(size))
        if size not in graph.x.shape[: max(1, graph.x.ndim - 1)]:
            raise InputError(f"The matrix is for {size} nodes, but x has shape {graph.x.shape}.")
        return graph

    @classmethod
    def from_networkx(cls, graph: Any, x: Any = None, *, copy: bool = True) -> Graph:
        """A networkx `graph`, with the "weight" of its edges. An undirected edge goes both ways.

        The features are `x` [N, F], in the graph's order of nodes, or else each node's own "x".
        `copy` is as for the constructor.
        """
        number = {node: position for position, node in enumerate(graph)}
        if (
            x is not None
            and set(number) == set(range(len(number)))
            and list(number) != sorted(number)
        ):
            raise InputError(
                "The graph's nodes are numbers, but not in order, so row i of x could mean node i "
                "or the i-th node. Add the nodes in order, or give each its features as 'x'."
            )
        if x is None and all("x" in values for _, values in graph.nodes(data=True)):
            x = [np.atleast_1d(values["x"]) for _, values in graph.nodes(data=True)]
        if x is not None and np.shape(x := _stacked(x))[0] != len(number):
            raise InputError(f"The graph has {len(number)} nodes, but x has {x.shape[0]} rows.")
        links = [(number[u], number[v], w) for u, v, w in graph.edges(data="weight", default=1)]
        if not graph.is_directed():
            links += [(v, u, w) for u, v, w in links if u != v]
        sources, targets, weights = ([link[k] for link in links] for k in range(3))
        ids = np.fromiter(number, object, len(number))
        weighted = set(weights) - {1}
        return cls(x, [sources, targets], weights if weighted else None, ids=ids, copy=copy)

    @property
    def num_nodes(self) -> int:
        """Features of three axes count as [B, N, F], unless `ids` or a model say otherwise."""
        if self.x is not None and (self.ids is None or self.x.ndim <= 2):
            return int(self.x.shape[-2 if self.x.ndim > 1 else 0])
        return len(self.ids) if self.ids is not None else int(self.edge_index.max(initial=-1)) + 1

    @property
    def node_ids(self) -> Array:
        """The `ids` or, without those, the row numbers."""
        return np.arange(self.num_nodes) if self.ids is None else self.ids

    def rows_of(self, ids: Any) -> Array:
        """The row of each of these `ids`. The number 7 and the text "7" are one id."""
        ids = as_names(ids)
        return require_found(looked_up(ids, self._rows), ids, "The query")

    @cached_property
    def _rows(self) -> dict[str, int]:
        return table_of(self.node_ids)

    @property
    def is_plain(self) -> bool:
        """Whether `x`, `edge_index` and `edge_weight` say all there is to say."""
        is_settled = self.has_edge_list and not (self.rows_unknown or self.maybe_undirected)
        has_more = self.extras or self.feature_names or self.batch is not None
        return is_settled and not has_more

    @cached_property
    def symmetric(self) -> bool:
        """Whether every edge has a reverse."""
        return is_symmetric(self.edge_index)

    @cached_property
    def _indexes(self) -> dict[int, NeighbourIndex]:
        return {}

    @cached_property
    def prepared(self) -> WeakKeyDictionary[Any, Any]:
        """What each engine has worked out from the graph alone, for as long as both live."""
        return WeakKeyDictionary()

    def index(self, nodes: int) -> NeighbourIndex:
        """The index of its edges among that many `nodes`, which is built once."""
        if nodes not in self._indexes:
            require_node_ids("edge_index", self.edge_index, nodes)
            self._indexes[nodes] = NeighbourIndex(self.edge_index, nodes)
        return self._indexes[nodes]

    def undirected(self) -> Graph:
        """This graph with the reverse of each edge that lacks one."""
        edges, weights = self.edge_index, self.edge_weight
        lone = ~np.isin(pair_keys(edges[::-1]), pair_keys(edges))
        if weights is not None and not is_symmetric(edges[:, ~lone], weights[~lone]):
            raise InputError(
                f"{self._conflict(~lone)}, so the graph is not undirected. "
                "Pass --directed, or --ignore-weights."
            )

        def extended(values: Any) -> Any:
            return None if values is None else np.concatenate([values, values[lone]])

        return replace(
            self,
            edge_index=np.concatenate([edges, edges[::-1, lone]], axis=1),
            edge_weight=extended(weights),
            extras={k: extended(v) if k in EDGE_EXTRAS else v for k, v in self.extras.items()},
            rows_unknown=False,
            maybe_undirected=False,
        )

    def _conflict(self, paired: Array) -> str:
        edges, weights = self.edge_index[:, paired], self.edge_weight[paired]
        there, back = (np.lexsort((weights, pair_keys(ends))) for ends in (edges, edges[::-1]))
        differs = (weights[there] != weights[back]) | (edges[0, there] != edges[1, back])
        ends = edges[:, there[first(differs)[0]]]
        u, v = ends if self.ids is None else self.ids[ends]
        return f"The edges from {u} to {v} and back differ in weight or in number"


EDGE_EXTRAS = ("edge_attr", "edge_type")


def _copied(value: Any) -> Any:
    owner = value
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap):
        return value
    if isinstance(value, np.ndarray):
        return value.copy("K")  # Not deeply: ids may be objects that are known by identity.
    return value.detach().clone() if hasattr(value, "detach") else deepcopy(value)


def _stacked(x: Any) -> Any:
    return x if is_sparse(x) else as_array("x", x)
