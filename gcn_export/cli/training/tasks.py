"""Each task: how its data is split and trained on, and how the exported file is scored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import gcn_models
from gcn_export.cli.training.datasets import Dataset
from gcn_export.cli.training.scores import Scores, of_classes, of_links
from gcn_models import Recipe, Trained
from gcn_models.training import graphs, links, nodes
from gcn_runtime import Graph, Session

NODE_SHARES, GRAPH_SHARES = (0.2, 0.2), (0.1, 0.1)


@dataclass(frozen=True)
class Outcome:
    trained: Trained
    example: Graph
    score: Callable[[Session], Scores]
    """The score on the test data, which training has not seen."""


@dataclass(frozen=True)
class Task:
    recipe: Recipe
    train: Callable[..., Outcome]


def _for_nodes(data: Dataset, *, seed: int, **options: Any) -> Outcome:
    (graph,) = data.graphs
    train, validation, test = data.split or gcn_models.split_indices(data.labels, NODE_SHARES, seed)
    x, edges, weights = _tensors(graph)
    trained = gcn_models.train_node_classifier(
        x,
        edges,
        data.labels,
        train,
        validation,
        edge_weight=weights,
        classes=data.classes,
        seed=seed,
        **options,
    )
    chosen = test.numpy()
    return Outcome(
        trained,
        graph,
        lambda session: of_classes(session(graph)[chosen], data.labels[test].numpy()),
    )


def _for_links(data: Dataset, *, seed: int, **options: Any) -> Outcome:
    x, edges, weights = _tensors(data.graphs[0])
    split = gcn_models.split_edges(edges, len(x), seed, weights)
    trained = gcn_models.train_link_predictor(x, split, seed=seed, **options)
    seen = Graph(x, split.edge_index, split.edge_weight)

    def score(session: Session) -> Scores:
        return of_links(session(seen, pairs=split.test.pairs), split.test.is_edge)

    return Outcome(trained, seen, score)


def _for_graphs(data: Dataset, *, seed: int, **options: Any) -> Outcome:
    train, validation, test = gcn_models.split_indices(data.labels, GRAPH_SHARES, seed)
    pairs = [_tensors(graph)[:2] for graph in data.graphs]
    trained = gcn_models.train_graph_classifier(
        pairs, data.labels, train, validation, classes=data.classes, seed=seed, **options
    )

    def score(session: Session) -> Scores:
        logits = np.concatenate(list(session.predict_many(data.graphs[n] for n in test.tolist())))
        return of_classes(logits, data.labels[test].numpy())

    return Outcome(trained, max(data.graphs[:100], key=lambda graph: graph.edge_index.size), score)


def _tensors(graph: Graph) -> tuple[Any, Any, Any]:
    weights = None if graph.edge_weight is None else torch.tensor(graph.edge_weight)
    return torch.tensor(graph.x), torch.tensor(graph.edge_index), weights


TASKS = {
    "node": Task(nodes.RECIPE, _for_nodes),
    "link": Task(links.RECIPE, _for_links),
    "graph": Task(graphs.RECIPE, _for_graphs),
}
