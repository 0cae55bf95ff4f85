"""The whole route on Zachary's karate club (1977): train, export, verify, predict."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import networkx
import numpy as np
import torch

from gcn_export.pipeline import export
from gcn_export.reports.report import Report
from gcn_models import train_node_classifier
from gcn_runtime import Graph, load

CLUBS = ("Mr. Hi", "Officer")
LEADERS = [0, 33]


@dataclass(frozen=True)
class Demo:
    model: torch.nn.Module
    report: Report
    predicted: list[str]
    actual: list[str]

    @property
    def accuracy(self) -> float:
        return float(np.mean(np.array(self.predicted) == self.actual))

    def __str__(self) -> str:
        guesses = np.array(self.predicted)
        members = [f"{club:8} {np.flatnonzero(guesses == club).tolist()}" for club in CLUBS]
        summary = (
            f"Told only the two leaders' clubs, it places {self.accuracy:.0%} of the members right."
        )
        return "\n".join(
            [str(self.report), "", "Predicted through gcn_runtime:", *members, summary]
        )


def karate_club() -> tuple[Graph, list[str]]:
    """The graph, with one-hot features, and the club that each member joined."""
    club = networkx.karate_club_graph()
    edges = Graph.from_networkx(club).edge_index
    return Graph(np.eye(len(club), dtype=np.float32), edges), [
        name for _, name in club.nodes("club")
    ]


def run_demo(path: Path, progress: Callable[[str], None]) -> Demo:
    graph, clubs = karate_club()
    progress("Training on Zachary's karate club")
    labels, leaders = torch.tensor([CLUBS.index(club) for club in clubs]), torch.tensor(LEADERS)
    x, edges = torch.tensor(graph.x), torch.tensor(graph.edge_index)
    trained = train_node_classifier(x, edges, labels, leaders, leaders)
    scaling = trained.config.normalize_features
    report = export(
        trained.model, graph, path, normalize_features=scaling, classes=CLUBS, progress=progress
    )
    return Demo(
        trained.model, report, [CLUBS[label] for label in load(path)(graph).argmax(1)], clubs
    )
