"""Graph convolutional networks in plain PyTorch, and their training."""

from gcn_models.checkpoint import Trained
from gcn_models.layers import GCNConv, GCNLayer, GraphConvLayer
from gcn_models.networks import GCN, GraphClassifier, LinkPredictor
from gcn_models.normalization import normalize_adj
from gcn_models.training import (
    Recipe,
    split_edges,
    split_indices,
    train_graph_classifier,
    train_link_predictor,
    train_node_classifier,
)

__all__ = [
    "GCN",
    "GCNConv",
    "GCNLayer",
    "GraphClassifier",
    "GraphConvLayer",
    "LinkPredictor",
    "Recipe",
    "Trained",
    "normalize_adj",
    "split_edges",
    "split_indices",
    "train_graph_classifier",
    "train_link_predictor",
    "train_node_classifier",
]
