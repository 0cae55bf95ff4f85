"""Multi-layer networks for nodes, links and whole graphs."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from gcn_models.adjacency import EdgeList, Matrix, adjacency
from gcn_models.normalization import Standardizer, row_mean, symmetric

ACTIVATIONS = {
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
}
NORMALIZATIONS = ("symmetric", "mean", "none")
POOLINGS = {"add": "sum", "mean": "mean", "max": "amax"}


class GCN(nn.Module):
    """A stack of graph convolutions: `x` [..., N, in_channels] to [..., N, out_channels].

    Each layer computes `norm(A + I) x W + b`. With `root_weight` it computes
    `norm(A) x W + x R + b`, which tells apart nodes whose neighbourhoods are equal.
    Dropout comes before every layer and the activation between them.

    Args:
        in_channels: The width of a row of `x`.
        hidden_channels: The width between layers.
        out_channels: The width of a row of the result.
        num_layers: The number of layers, and so of hops that a node sees.
        activation: "relu", "elu", "gelu", "leaky_relu" or "tanh".
        dropout: The share of each layer's input that is dropped in training.
        normalization: `norm(A)` is D^-1/2 A D^-1/2 for "symmetric", D^-1 A for "mean", or "none".
        root_weight: Whether a node's own features get their own weight R in place of I.
        standardize: Whether it starts with `(x - shift) / scale`, of which both are buffers.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int = 2,
        *,
        activation: str = "relu",
        dropout: float = 0.5,
        normalization: Literal["symmetric", "mean", "none"] = "symmetric",
        root_weight: bool = False,
        standardize: bool = False,
    ) -> None:
        super().__init__()
        _require("activation", activation, tuple(ACTIVATIONS))
        _require("normalization", normalization, NORMALIZATIONS)
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, not {num_layers}.")
        widths = [in_channels, *[hidden_channels] * (num_layers - 1), out_channels]
        self.layers = nn.ModuleList(_Layer(a, b, root_weight) for a, b in pairwise(widths))
        self.activation = ACTIVATIONS[activation]()
        self.dropout = dropout
        self.normalization = normalization
        self.root_weight = root_weight
        self.standardizer = Standardizer(in_channels) if standardize else None

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """`x` on edges `edge_index` [2, E] with `edge_weight` [E], or on a matrix [N, N]."""
        graph = self._normalized(adjacency(edge_index, edge_weight, x))
        x = x if self.standardizer is None else self.standardizer(x)
        for depth, layer in enumerate(self.layers):
            x = layer(self._dropped(self.activation(x) if depth else x), graph)
        return x

    def _normalized(self, graph: Matrix | EdgeList) -> Matrix | EdgeList:
        if not self.root_weight:
            graph = graph.plus_identity()
        if self.normalization == "none":
            return graph
        return symmetric(graph) if self.normalization == "symmetric" else row_mean(graph)

    def _dropped(self, x: Tensor) -> Tensor:
        if x.layout != torch.sparse_csr:
            return functional.dropout(x, self.dropout, self.training)
        # Bag-of-words features are mostly zeros, which dropout would leave as they are.
        values = functional.dropout(x.values(), self.dropout, self.training)
        return torch.sparse_csr_tensor(
            x.crow_indices(), x.col_indices(), values, x.shape, check_invariants=False
        )


class LinkPredictor(nn.Module):
    """Scores pairs of nodes by the inner product of the embeddings that `encoder` gives them."""

    def __init__(self, encoder: GCN) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(
        self, x: Tensor, edge_index: Tensor, pairs: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Logits [P] for `pairs` [2, P], from `x` [N, F], `edge_index` and `edge_weight`."""
        z: Tensor = self.encoder(x, edge_index, edge_weight)
        return (z.index_select(0, pairs[0]) * z.index_select(0, pairs[1])).sum(-1)


class GraphClassifier(nn.Module):
    """Pools the embeddings of each graph's nodes, and classifies the result.

    Args:
        encoder: The network that embeds the nodes.
        channels: The width of its embeddings.
        classes: The number of classes.
        pooling: "add", "mean" or "max".
    """

    def __init__(
        self,
        encoder: GCN,
        channels: int,
        classes: int,
        *,
        pooling: Literal["add", "mean", "max"] = "mean",
    ) -> None:
        super().__init__()
        _require("pooling", pooling, tuple(POOLINGS))
        self.encoder = encoder
        self.pooling = pooling
        self.head = nn.Linear(channels, classes)

    def forward(
        self, x: Tensor, edge_index: Tensor, batch: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Logits [G, classes] for G graphs that lie side by side.

        They share `x` [N, F], `edge_index` [2, E] and `edge_weight` [E]. `batch` [N] holds each
        node's graph, from 0.
        """
        h = self.encoder.activation(self.encoder(x, edge_index, edge_weight))
        pooled = h.new_zeros(int(batch.max()) + 1, h.size(-1)).scatter_reduce(
            0, batch.unsqueeze(-1).expand_as(h), h, POOLINGS[self.pooling], include_self=False
        )
        logits: Tensor = self.head(pooled)
        return logits


class _Layer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, root_weight: bool) -> None:
        super().__init__()
        self.weight = _glorot(in_channels, out_channels)
        self.root = _glorot(in_channels, out_channels) if root_weight else None
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor, graph: Matrix | EdgeList) -> Tensor:
        out = graph @ _project(x, self.weight) + self.bias
        return out if self.root is None else out + _project(x, self.root)


def _project(x: Tensor, weight: Tensor) -> Tensor:
    if x.layout != torch.sparse_csr:
        return x @ weight
    # Unlike a sparse product, a bag of embeddings needs no transposed copy for its gradient.
    return functional.embedding_bag(
        x.col_indices(),
        weight,
        x.crow_indices(),
        mode="sum",
        per_sample_weights=x.values(),
        include_last_offset=True,
    )


def _glorot(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))


def _require(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{option} must be one of {', '.join(choices)}, not {value!r}.")
