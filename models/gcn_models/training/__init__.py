"""Training for nodes, links and graphs. Each function keeps its best epoch on validation data."""

from gcn_models.training.graphs import train_graph_classifier
from gcn_models.training.links import split_edges, train_link_predictor
from gcn_models.training.loop import Recipe, split_indices
from gcn_models.training.nodes import train_node_classifier

__all__ = [
    "Recipe",
    "split_edges",
    "split_indices",
    "train_graph_classifier",
    "train_link_predictor",
    "train_node_classifier",
]
