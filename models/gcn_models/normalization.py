"""The normalisations of an adjacency matrix and of node features."""

import torch
from torch import Tensor, nn

from gcn_models.adjacency import EdgeList, Matrix


def inverse_power(degree: Tensor, exponent: float) -> Tensor:
    """degree^-exponent, and 0 for degree 0, with finite gradients there too."""
    isolated = degree == 0
    return degree.masked_fill(isolated, 1).pow(-exponent).masked_fill(isolated, 0)


def symmetric[Adjacency: Matrix | EdgeList](graph: Adjacency) -> Adjacency:
    """D^-1/2 A D^-1/2, where D holds the row sums of A."""
    scale = inverse_power(graph.row_sums(), 0.5)
    return graph.scaled(scale, scale)  # type: ignore[return-value]


def row_mean[Adjacency: Matrix | EdgeList](graph: Adjacency) -> Adjacency:
    """D^-1 A, where D holds the row sums of A."""
    return graph.scaled(inverse_power(graph.row_sums(), 1))  # type: ignore[return-value]


def normalize_adj(adj: Tensor, add_self_loops: bool = True) -> Tensor:
    """D^-1/2 (A + I) D^-1/2 for dense matrices `adj` [..., N, N], with D the row sums of A + I.

    Without `add_self_loops`, I is left out. A node of degree 0 gets a row and a column of zeros.
    """
    graph = Matrix(adj if adj.is_floating_point() else adj.float())
    return symmetric(graph.plus_identity() if add_self_loops else graph).values


def normalize_rows(x: Tensor) -> Tensor:
    """Divide each row of `x` [..., F] by its sum. A row that sums to 0 becomes 0."""
    return x * inverse_power(x.sum(-1, keepdim=True), 1)


class Standardizer(nn.Module):
    """`(x - shift) / scale`, with one of each for every column."""

    shift: Tensor
    scale: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(columns))
        self.register_buffer("scale", torch.ones(columns))

    def fit(self, x: Tensor) -> None:
        """To the mean and deviation of the rows `x`. Columns of 0 and 1 stay as they are."""
        deviation, mean = torch.std_mean(x.double(), 0, correction=0)
        is_binary = ((x == 0) | (x == 1)).all(0)
        self.shift.copy_(mean.masked_fill(is_binary, 0))
        self.scale.copy_(deviation.masked_fill(is_binary | (deviation.float() == 0), 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.shift) / self.scale
