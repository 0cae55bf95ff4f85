"""Data to train on: PyG's named sets, or the user's own files."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcn_export.cli.loading.job import require_settled_direction
from gcn_export.signature.blame import first_line
from gcn_runtime import Graph, InputError, read_graph
from gcn_runtime.contract import Array
from gcn_runtime.files.readers.feature_table import read_labels
from gcn_runtime.files.readers.joining import positions_of
from gcn_runtime.files.readers.table import MISSING, is_number
from gcn_runtime.graph.arrays import as_array, require_finite

# In the order of the Planetoid files' labels.
PLANETOID = {
    "Cora": (
        "Theory",
        "Reinforcement_Learning",
        "Genetic_Algorithms",
        "Neural_Networks",
        "Probabilistic_Methods",
        "Case_Based",
        "Rule_Learning",
    ),
    "CiteSeer": (),
    "PubMed": (),
}
UNLABELLED = {*MISSING, "-1"}


@dataclass(frozen=True)
class Dataset:
    graphs: list[Graph]
    labels: Tensor
    """A class for each node, or for each graph; -1 where it is unknown."""
    classes: tuple[str, ...] = ()
    split: tuple[Tensor, ...] | None = None
    """The published training, validation and test masks."""
    is_bag_of_words: bool = False

    def __str__(self) -> str:
        counts = torch.bincount(self.labels + 1).tolist()
        classes = [
            f"{name} ({n})"
            for name, n in zip(self.classes or range(len(counts) - 1), counts[1:], strict=False)
        ]
        return f"Classes: {', '.join(classes)}. Unlabelled: {counts[0]}."


def named_dataset(name: str, root: Path, task: str) -> Dataset:
    from torch_geometric.datasets import Planetoid, TUDataset

    planetoid = next((known for known in PLANETOID if known.lower() == name.lower()), None)
    if (planetoid is None) != (task == "graph"):
        raise InputError(
            f"{name} does not suit --task {task}. Nodes and links take {', '.join(PLANETOID)}; "
            "graphs take a TUDataset such as MUTAG."
        )
    try:
        with redirect_stdout(sys.stderr):
            loaded = Planetoid(str(root), planetoid) if planetoid else TUDataset(str(root), name)
    except Exception as error:  # Downloads and files fail in many ways.
        raise InputError(f"PyG could not load {name} under {root}: {first_line(error)}") from error
    graphs = [
        Graph(torch.ones(d.num_nodes, 1) if d.x is None else d.x, d.edge_index) for d in loaded
    ]
    if planetoid is None:
        if loaded.y.is_floating_point():
            raise InputError(f"{name} has numbers to predict, not classes.")
        return Dataset(graphs, loaded.y)
    data = loaded[0]
    masks = (data.train_mask, data.val_mask, data.test_mask)
    return Dataset(graphs, data.y, PLANETOID[planetoid], masks, is_bag_of_words=True)


def own_dataset(path: Path, labels: Path | None, task: str, **reading: Any) -> Dataset:
    graph = read_graph(path, **reading)
    require_settled_direction(graph, path)
    if graph.x is None or graph.x.ndim != 2:
        raise InputError(f"{path} holds no table of features. Name one with --features.")
    x = as_array("x", graph.x).astype(np.float32, copy=False)
    require_finite("x", x)
    if not graph.has_edge_list:
        raise InputError(f"{path} holds no graph. In an .npz file, name it edge_index or adj.")
    graph = replace(graph, x=x)
    graphs = _parts(graph, path) if task == "graph" else [graph]
    is_binary = bool(((x == 0) | (x == 1)).all())
    if task == "link":
        return Dataset(graphs, torch.empty(0), is_bag_of_words=is_binary)
    count = len(graphs) if task == "graph" else graph.num_nodes
    ids = np.arange(count) if task == "graph" or graph.ids is None else graph.ids
    names = graph.extras.get("y") if labels is None else _joined(labels, ids)
    if names is None or names.shape != (count,):
        raise InputError(
            f"There must be one label for each {task}: a label column, y, or --labels."
        )
    numbered, classes = _numbered(
        names, graph.extras.get("class_names") if labels is None else None
    )
    return Dataset(graphs, numbered, classes, is_bag_of_words=is_binary)


def _joined(path: Path, ids: Array) -> Array:
    listed, labels = read_labels(path)
    rows = positions_of(listed, ids)
    if (rows < 0).any():
        raise InputError(f"{path} labels {listed[rows.argmin()]}, which is not in the graph.")
    names = np.full(len(ids), "", object)
    names[rows] = labels
    return names


def _numbered(labels: Array, class_names: Array | None) -> tuple[Tensor, tuple[str, ...]]:
    names = [str(label).removesuffix(".0") for label in labels.tolist()]
    known = {name for name in names if name.lower() not in UNLABELLED}
    for name in (name for name in known if is_number(name) and not name.lstrip("-").isdecimal()):
        raise InputError(f"The label {name} is a measurement, but training is for classes.")
    if "1" in known and known <= {"1"} and "-1" in names:  # The two classes are +1 and -1.
        known.add("-1")
    classes = sorted(known, key=lambda name: (int(name) if name.isdecimal() else -1, name))
    if len(classes) < 2:
        raise InputError(
            f"Training needs at least two classes, but the labels hold {len(classes)}."
        )
    number = {name: position for position, name in enumerate(classes)}
    if class_names is not None and classes == [str(n) for n in range(len(class_names))]:
        classes = [str(name) for name in class_names]
    return torch.tensor([number.get(name, -1) for name in names]), tuple(classes)


def _parts(graph: Graph, path: Path) -> list[Graph]:
    """The graphs that lie side by side in `graph`."""
    batch = graph.batch
    if (
        batch is None
        or batch.shape != (graph.num_nodes,)
        or not np.isin(np.diff(batch, prepend=-1), (0, 1)).all()
    ):
        raise InputError(
            f"--task graph needs a batch array in {path}: each node's graph, counting up from 0."
        )
    owners = batch[graph.edge_index]
    if graph.edge_weight is not None or (owners[0] != owners[1]).any():
        raise InputError(
            f"--task graph takes no edge weights, and no edges between the graphs of {path}."
        )
    starts = np.flatnonzero(np.diff(batch, prepend=-1))
    order = np.argsort(owners[0], kind="stable")
    edges = np.split(
        graph.edge_index[:, order], np.searchsorted(owners[0, order], batch[starts[1:]]), 1
    )
    return [
        Graph(x, ends - start)
        for x, ends, start in zip(np.split(graph.x, starts[1:]), edges, starts, strict=True)
    ]
