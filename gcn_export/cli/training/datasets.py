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
from gcn_models.training.loop import SPARSE_BELOW
from gcn_runtime import Graph, InputError, read_graph
from gcn_runtime.cli.common import progress
from gcn_runtime.contract import Array
from gcn_runtime.files.readers.choices import Choices, option
from gcn_runtime.files.readers.label_table import read_labels
from gcn_runtime.files.readers.storage import format_of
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
UNLABELLED = {*MISSING, "-1", "unknown"}
FEWEST_FOR_A_LEAK = 20  # Among fewer labelled nodes, a column can match them by chance.


@dataclass(frozen=True)
class Dataset:
    graphs: list[Graph]
    labels: Tensor
    """A class for each node, or for each graph; -1 where it is unknown."""
    classes: tuple[str, ...] = ()
    split: tuple[Tensor, ...] | None = None
    """The published training, validation and test masks."""
    is_bag_of_words: bool = False
    has_measurements: bool = False
    """Whether the features are columns of any scale, and not words or their frequencies."""
    is_own: bool = False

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
    """With a table of `labels`, the `label_column` is one of that."""
    graph = read_graph(path, **({**reading, "label_column": None} if labels else reading))
    progress(*graph.notes)
    if not isinstance(graph, Graph) or graph.x is None or graph.x.ndim != 2:
        raise InputError(f"{path} holds no single table of features. Name one with --features.")
    require_settled_direction(graph, path)
    x = as_array("x", graph.x).astype(np.float32, copy=False)
    require_finite("x", x)
    if not graph.has_edge_list:
        raise InputError(f"{path} holds no graph. In an .npz file, name it edge_index or adj.")
    graph = replace(graph, x=x)
    is_binary = bool(((x == 0) | (x == 1)).all())
    are_frequencies = np.abs(x).max() <= 1 and np.count_nonzero(x) < SPARSE_BELOW * x.size
    data = Dataset(
        _parts(graph, path) if task == "graph" else [graph],
        torch.empty(0),
        is_bag_of_words=is_binary,
        has_measurements=not (is_binary or are_frequencies),
        is_own=True,
    )
    if task == "link":
        return data
    names = _label_names(graph, task, len(data.graphs), labels, reading)
    numbered, classes = _numbered(names, None if labels else graph.extras.get("class_names"))
    is_table = format_of(reading.get("features") or path) not in (".npz", ".npy", ".mtx")
    if is_table and reading.get("feature_columns") is None:
        _require_no_leak(graph, numbered.numpy()[graph.batch if task == "graph" else ...])
    return replace(data, labels=numbered, classes=classes)


def _label_names(
    graph: Graph, task: str, graphs: int, table: Path | None, reading: dict[str, Any]
) -> Array:
    ids = graph.node_ids
    if task == "graph":
        ids = np.arange(graphs) if graph.graph_ids is None else graph.graph_ids
    if table is not None:
        choices = Choices(**{name: value for name, value in reading.items() if name != "features"})
        names = read_labels(table, ids, choices)
        progress(*choices.notes)
        return names
    names = np.asarray(graph.extras.get("y", ()))
    if task == "graph" and graphs != len(names) == graph.num_nodes:  # On each row of a graph.
        of_graphs = names[np.searchsorted(graph.batch, np.arange(graphs))]
        names = of_graphs if (of_graphs[graph.batch] == names).all() else names
    if names.shape != ids.shape:
        raise InputError(
            f"There must be one label for each {task}: a column called label or named with "
            f"{option('label_column')}, y in an .npz file, or --labels."
        )
    return names


def _require_no_leak(graph: Graph, labels: Array) -> None:
    """Ask about a feature that has one value for each class, and so is the label."""
    rows = np.flatnonzero(labels >= 0)
    _, firsts, known = np.unique(labels[rows], return_index=True, return_inverse=True)
    typical = graph.x[rows[firsts]]
    is_distinct = np.diff(np.sort(typical, axis=0), axis=0).all(0)
    for column in np.flatnonzero(is_distinct & (len(rows) >= FEWEST_FOR_A_LEAK)):
        if (graph.x[rows, column] == typical[known, column]).all():
            name = graph.feature_names[column] if graph.feature_names else f"number {column + 1}"
            raise InputError(
                f"The feature {name} is the label under another name, so the model would learn "
                f"nothing else. List the features with {option('feature_columns')}, with it only "
                "if it is known whenever the model runs."
            )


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
            f"--task graph needs each node's graph: a column graph_id among the features or, in "
            f"{path}, a batch array that counts up from 0."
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
        Graph(x, ends - start, feature_names=graph.feature_names)
        for x, ends, start in zip(np.split(graph.x, starts[1:]), edges, starts, strict=True)
    ]
