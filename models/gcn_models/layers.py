"""Graph convolution layers.

Each takes the graph as a dense matrix, a sparse matrix or an integer `edge_index` [2, E] whose
first row holds the sources. In a matrix, row i receives.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gcn_models.adjacency import EdgeList, Matrix, adjacency
from gcn_models.normalization import row_mean, symmetric


class GraphConvLayer(nn.Module):
    """activation(linear(dropout(D^-1/2 (A + I) D^-1/2 x))) for `x` [..., N, in_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        activation: Callable[[Tensor], Tensor] | None = None,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.activation = activation
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        x: Tensor,
        adj: Tensor,
        add_self_loops: bool = True,
        *,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        graph = adjacency(adj, edge_weight, x)
        if add_self_loops:
            graph = graph.plus_identity()
        out: Tensor = self.linear(self.dropout(symmetric(graph) @ x))
        return out if self.activation is None else self.activation(out)


class GCNLayer(nn.Module):
    """D^-1 A projection(x) for `x` [..., N, c_in]. The graph already holds any self-loops."""

    def __init__(self, c_in: int, c_out: int) -> None:
        super().__init__()
        self.projection = nn.Linear(c_in, c_out)

    def forward(self, x: Tensor, adj: Tensor, *, edge_weight: Tensor | None = None) -> Tensor:
        projected: Tensor = self.projection(x)
        return row_mean(adjacency(adj, edge_weight, x)) @ projected


class GCNConv(nn.Module):
    """D^-1/2 (A + I) D^-1/2 x W + b, with the arguments, results and keys of PyG's `GCNConv`.

    As in PyG, a self-loop of an `edge_index` replaces the identity's entry while one of a matrix
    adds to it, and `improved` needs weights to have an effect. With `cached=True` the first
    graph is reused for every later call.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if add_self_loops and not normalize:
            raise ValueError("add_self_loops=True needs normalize=True.")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.improved = improved
        self.cached = cached
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.normalize = normalize
        self.lin = nn.Linear(in_channels, out_channels, bias=False)
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self._cached_graph: Matrix | EdgeList | None = None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.lin.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)
        self._cached_graph = None

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        graph = self._cached_graph or self._prepare(x, edge_index, edge_weight)
        if self.cached and self.normalize:
            self._cached_graph = graph
        out: Tensor = graph @ self.lin(x)
        return out if self.bias is None else out + self.bias

    def _prepare(self, x: Tensor, given: Tensor, weight: Tensor | None) -> Matrix | EdgeList:
        graph = adjacency(given, weight, x)
        if self.add_self_loops:
            is_matrix = given.is_floating_point() or given.layout != torch.strided
            fill = 2.0 if self.improved and (is_matrix or weight is not None) else 1.0
            if isinstance(graph, EdgeList) and not is_matrix:
                graph = graph.with_remaining_loops(fill)
            else:
                graph = graph.plus_identity(fill)
        return symmetric(graph) if self.normalize else graph
