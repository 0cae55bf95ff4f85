"""Graph convolution layers.

Each takes the graph as a dense matrix, a sparse matrix or an integer `edge_index` [2, E] whose
first row holds the sources. In a matrix, row i receives.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gcn_models.adjacency import EdgeList, Matrix, adjacency
from gcn_models.normalization import row_mean, symmetric

_REDUCTIONS = {"add": "sum", "sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}


class GraphConvLayer(nn.Module):
    """activation(linear(dropout(D^-1/2 (A + I) D^-1/2 x))), where D holds the row sums of A + I.

    Args:
        in_features: The width of a row of `x`.
        out_features: The width of a row of the result.
        activation: A function for the result, such as `torch.relu`, or None.
        dropout: The share of the aggregated features that is dropped in training.
    """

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
        """Features `x` [..., N, in_features] to [..., N, out_features].

        `adj` is a matrix [..., N, N], or edges [2, E] with an optional `edge_weight` [E]. Without
        `add_self_loops`, I is left out.
        """
        graph = adjacency(adj, edge_weight, x)
        if add_self_loops:
            graph = graph.plus_identity()
        out: Tensor = self.linear(self.dropout(symmetric(graph) @ x))
        return out if self.activation is None else self.activation(out)


class GCNLayer(nn.Module):
    """D^-1 A projection(x), the mean over each node's neighbours. No self-loops are added.

    Args:
        c_in: The width of a row of `x`.
        c_out: The width of a row of the result.
    """

    def __init__(self, c_in: int, c_out: int) -> None:
        super().__init__()
        self.projection = nn.Linear(c_in, c_out)

    def forward(self, x: Tensor, adj: Tensor, *, edge_weight: Tensor | None = None) -> Tensor:
        """Features `x` [..., N, c_in] to [..., N, c_out].

        `adj` is a matrix [..., N, N], or edges [2, E] with an optional `edge_weight` [E].
        """
        projected: Tensor = self.projection(x)
        return row_mean(adjacency(adj, edge_weight, x)) @ projected


class GCNConv(nn.Module):
    """D^-1/2 (A + I) D^-1/2 x W + b, with the arguments, results and keys of PyG's `GCNConv`.

    As in PyG, a self-loop of an `edge_index` replaces the identity's entry, while one of a matrix
    adds to it.

    Args:
        in_channels: The width of a row of `x`. With -1, the first call or checkpoint sets it.
        out_channels: The width of a row of the result.
        improved: Whether to add 2 I in place of I. As in PyG, that needs weights or a matrix.
        cached: Whether the first call's graph is reused for every later call.
        add_self_loops: Whether to add I. By default, the same as `normalize`.
        normalize: Whether to scale by D^-1/2 on both sides.
        bias: Whether to add b.
        aggr: "add", or with an `edge_index` also "mean", "max" or "min".
        flow: "source_to_target", or with an `edge_index` also "target_to_source".
        node_dim: The axis of `x` that holds the nodes.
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
        *,
        aggr: str = "add",
        flow: str = "source_to_target",
        node_dim: int = -2,
    ) -> None:
        super().__init__()
        if aggr not in _REDUCTIONS:
            raise ValueError(f"aggr must be one of {', '.join(_REDUCTIONS)}, not {aggr!r}.")
        if flow not in ("source_to_target", "target_to_source"):
            raise ValueError(f"flow must be source_to_target or target_to_source, not {flow!r}.")
        if add_self_loops and not normalize:
            raise ValueError("add_self_loops=True needs normalize=True.")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.improved = improved
        self.cached = cached
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.normalize = normalize
        self.aggr = aggr
        self.flow = flow
        self.node_dim = node_dim
        self.lin = (
            nn.Linear(in_channels, out_channels, bias=False)
            if in_channels > 0
            else _LazyGlorot(out_channels, bias=False)
        )
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self._cached_graph: Matrix | EdgeList | None = None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_glorot(self.lin)
        if self.bias is not None:
            nn.init.zeros_(self.bias)
        self._cached_graph = None

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Features `x` [..., N, in_channels] to [..., N, out_channels].

        `edge_index` is edges [2, E] with an optional `edge_weight` [E], or a matrix [N, N].
        """
        x = x if self.node_dim == -2 else x.movedim(self.node_dim, -2)
        graph = self._cached_graph or self._prepare(x, edge_index, edge_weight)
        if self.cached and self.normalize:
            self._cached_graph = graph
        h, reduce = self.lin(x), _REDUCTIONS[self.aggr]
        out = graph.aggregate(h, reduce) if isinstance(graph, EdgeList) else graph @ h
        out = out if self.node_dim == -2 else out.movedim(-2, self.node_dim)
        return out if self.bias is None else out + self.bias

    def _prepare(self, x: Tensor, given: Tensor, weight: Tensor | None) -> Matrix | EdgeList:
        is_matrix = given.is_floating_point() or given.layout != torch.strided
        is_reversed = self.flow == "target_to_source"
        graph = adjacency(given.flip(0) if is_reversed and not is_matrix else given, weight, x)
        if (is_matrix and is_reversed) or (
            isinstance(graph, Matrix) and _REDUCTIONS[self.aggr] != "sum"
        ):
            raise ValueError(f"flow={self.flow!r} with aggr={self.aggr!r} needs an edge_index.")
        if self.add_self_loops:
            fill = 2.0 if self.improved and (is_matrix or weight is not None) else 1.0
            if isinstance(graph, EdgeList) and not is_matrix:
                graph = graph.with_remaining_loops(fill)
            else:
                graph = graph.plus_identity(fill)
        return symmetric(graph) if self.normalize else graph


class _LazyGlorot(nn.LazyLinear):
    def reset_parameters(self) -> None:
        _reset_glorot(self)


def _reset_glorot(linear: nn.Linear) -> None:
    if not nn.parameter.is_lazy(linear.weight) and linear.weight.numel():
        nn.init.xavier_uniform_(linear.weight)
