"""Many graphs in one table of edges, with the files that TUDataset and OGB keep beside it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.choices import Choices
from gcn_runtime.files.readers.opening import opened
from gcn_runtime.files.readers.storage import MAX_NODES, reading
from gcn_runtime.files.readers.table import Table
from gcn_runtime.graph import Graph
from gcn_runtime.graph.arrays import require_dense_fits


def read_collection(path: Path, choices: Choices) -> Graph | None:
    """None unless the file is part of such a data set."""
    stem, _, ending = path.name.rpartition("_A.")
    if stem and (tu := _Folder(path, f"{stem}_{{}}.{ending}", choices)).has("graph_indicator"):
        return tu.noted(_tu_dataset(tu))
    ogb = _Folder(path, path.name.replace("edge", "{}", 1), choices)
    is_ogb = path.name.startswith("edge.csv") and ogb.has("num-node-list")
    return ogb.noted(_ogb_dataset(ogb)) if is_ogb else None


class _Folder:
    def __init__(self, edges: Path, pattern: str, choices: Choices) -> None:
        self._edges, self._pattern, self._choices = edges, pattern, choices
        self._read: list[str] = []

    def has(self, part: str) -> bool:
        return self._path(part).is_file()

    def table(self, part: str, rows: int | None = None) -> Table:
        with reading(path := self._path(part)):
            table = opened(path, lambda _: False, replace(self._choices, header=None))
            if rows not in (None, len(table)):
                raise InputError(f"it has {len(table):,} rows, where {rows:,} are needed.")
        self._read += [path.name] * (path != self._edges)
        return table

    def integers(self, part: str, rows: int | None = None) -> Array:
        table = self.table(part, rows)
        if (values := table.ids(range(table.width))).dtype == object:
            raise InputError(f"{self._path(part).name} must hold whole numbers.")
        return values

    def numbers(self, part: str, rows: int) -> Array:
        table = self.table(part, rows)
        with reading(self._path(part)):
            return table.numbers(range(table.width))

    def labels(self, part: str, rows: int) -> dict[str, Array]:
        is_one = self.has(part) and (table := self.table(part, rows)).width == 1
        return {"y": table.text(0)} if is_one else {}

    def noted(self, graph: Graph) -> Graph:
        count = 1 if graph.graph_ids is None else len(graph.graph_ids)
        siblings = {path.name for path in self._edges.parent.glob(self._pattern.format("*"))}
        left_out = sorted(siblings - {self._edges.name, *self._read})
        self._choices.note(
            str(self._edges),
            f"{count:,} graphs, with {', '.join(self._read)}",
            f"left out: {', '.join(left_out)}" * bool(left_out),
        )
        return graph

    def _path(self, part: str) -> Path:
        return self._edges.with_name(self._pattern.replace("{}", part))


def _tu_dataset(folder: _Folder) -> Graph:
    """The features are PyG's: the nodes' labels, one-hot, or else their attributes."""
    indicator, edges = folder.integers("graph_indicator")[:, 0], folder.integers("A") - 1
    nodes = len(indicator)
    graph_ids, batch = np.unique(indicator, return_inverse=True)
    if edges.shape[1] != 2 or edges.min() < 0 or edges.max() >= nodes:
        raise InputError(f"each row must hold two of the nodes 1 to {nodes:,}.")
    if (np.diff(batch) < 0).any() or (batch[edges[:, 0]] != batch[edges[:, 1]]).any():
        raise InputError("its graphs do not lie one after the other, as the indicator has them.")
    x = np.ones((nodes, 1), np.float32)
    if folder.has("node_labels"):
        x = np.hstack([*map(_one_hot, folder.integers("node_labels", nodes).T)])
    elif folder.has("node_attributes"):
        x = folder.numbers("node_attributes", nodes)
    extras = folder.labels("graph_labels", len(graph_ids))
    ids = np.arange(1, nodes + 1)
    return Graph(x, edges.T, batch=batch, ids=ids, graph_ids=graph_ids, extras=extras, copy=False)


def _one_hot(labels: Array) -> Array:
    require_dense_fits("The nodes' labels", (len(labels), int(np.ptp(labels)) + 1))
    return np.asarray(labels[:, None] == np.arange(labels.min(), labels.max() + 1), np.float32)


def _ogb_dataset(folder: _Folder) -> Graph:
    """Each graph numbers its own nodes from 0."""
    nodes = folder.integers("num-node-list")[:, 0]
    counts = folder.integers("num-edge-list", len(nodes))[:, 0]
    edges = folder.integers("edge", int(counts.sum()))
    if nodes.min() < 1 or counts.min() < 0 or edges.shape[1] != 2 or nodes.sum() > MAX_NODES:
        raise InputError("the counts beside it do not describe graphs, or it is no list of pairs.")
    if edges.min() < 0 or (edges >= nodes.repeat(counts)[:, None]).any():
        raise InputError("an edge names a node beyond the count of its graph.")
    total, is_one = int(nodes.sum()), len(nodes) == 1
    extras = folder.labels("node-label", total) | folder.labels("graph-label", len(nodes))
    if folder.has("edge-feat"):
        extras["edge_attr"] = folder.numbers("edge-feat", len(edges))
    return Graph(
        folder.numbers("node-feat", total) if folder.has("node-feat") else None,
        (edges + (nodes.cumsum() - nodes).repeat(counts)[:, None]).T,
        batch=None if is_one else np.arange(len(nodes)).repeat(nodes),
        ids=np.arange(total),
        graph_ids=None if is_one else np.arange(len(nodes)),
        extras=extras,
        maybe_undirected=True,
        copy=False,
    )
