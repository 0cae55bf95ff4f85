"""A graph as a matrix or as an edge list, behind one small interface.

Both forms stand for the same matrix A, where row i receives: an edge from j to i is A[i, j].
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Matrix:
    """A dense adjacency matrix [..., N, N]."""

    values: Tensor

    def plus_identity(self, times: float = 1.0) -> Matrix:
        values = self.values
        identity = torch.eye(values.size(-1), dtype=values.dtype, device=values.device)
        return Matrix(values.add(identity, alpha=times))

    def row_sums(self) -> Tensor:
        return self.values.sum(-1)

    def scaled(self, rows: Tensor, columns: Tensor | None = None) -> Matrix:
        values = rows.unsqueeze(-1) * self.values
        return Matrix(values if columns is None else values * columns.unsqueeze(-2))

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.values @ x


@dataclass(frozen=True)
class EdgeList:
    """The entries of a sparse adjacency matrix, each [E]. Repeated edges add up."""

    source: Tensor
    target: Tensor
    weight: Tensor
    nodes: int

    def with_loops(self, weight: Tensor) -> EdgeList:
        """Append one self-loop a node, with weights [N]."""
        loops = torch.arange(self.nodes, device=self.source.device)
        return EdgeList(
            torch.cat([self.source, loops]),
            torch.cat([self.target, loops]),
            torch.cat([self.weight, weight]),
            self.nodes,
        )

    def with_remaining_loops(self, fill: float) -> EdgeList:
        """Leave exactly one self-loop a node. One that is already there keeps its weight."""
        is_loop = self.source == self.target
        loop_weight = self.weight.new_full((self.nodes,), fill)
        loop_weight[self.source[is_loop]] = self.weight[is_loop]
        keep = ~is_loop
        others = EdgeList(self.source[keep], self.target[keep], self.weight[keep], self.nodes)
        return others.with_loops(loop_weight)

    def plus_identity(self, times: float = 1.0) -> EdgeList:
        return self.with_loops(self.weight.new_full((self.nodes,), times))

    def row_sums(self) -> Tensor:
        return self.weight.new_zeros(self.nodes).index_add(0, self.target, self.weight)

    def scaled(self, rows: Tensor, columns: Tensor | None = None) -> EdgeList:
        weight = rows[self.target] * self.weight
        return replace(self, weight=weight if columns is None else weight * columns[self.source])

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.aggregate(x, "sum")

    def aggregate(self, x: Tensor, reduce: str) -> Tensor:
        """The "sum", "mean", "amax" or "amin" of the weighted neighbours; 0 without any."""
        messages = x.index_select(-2, self.source) * self.weight.unsqueeze(-1)
        index, zeros = self.target.unsqueeze(-1).expand_as(messages), messages.new_zeros(x.shape)
        if reduce == "sum":
            return zeros.scatter_add(-2, index, messages)
        return zeros.scatter_reduce(-2, index, messages, reduce, include_self=False)


def edge_list(edge_index: Tensor, edge_weight: Tensor | None, x: Tensor) -> EdgeList:
    """Read edges [2, E], with weights [E] or [E, 1], between the nodes of `x` [..., N, F]."""
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        raise ValueError(
            f"An integer graph must be an edge_index [2, E], not {list(edge_index.shape)}. "
            "Pass an adjacency matrix as floats."
        )
    weight = edge_weight
    if weight is None:
        weight = torch.ones(edge_index.size(1), dtype=x.dtype, device=x.device)
    elif weight.dim() == 2:
        weight = weight.squeeze(1)
    return EdgeList(edge_index[0].long(), edge_index[1].long(), weight.to(x.dtype), x.size(-2))


def adjacency(graph: Tensor, edge_weight: Tensor | None, x: Tensor) -> Matrix | EdgeList:
    """Read a dense matrix, a sparse matrix or, if it holds integers, an `edge_index`."""
    if graph.layout == torch.strided and graph.dtype in (torch.int32, torch.int64):
        return edge_list(graph, edge_weight, x)
    if edge_weight is not None:
        raise ValueError("edge_weight goes with an edge_index; a matrix holds its own weights.")
    if graph.layout == torch.strided:
        return Matrix(graph.to(x.dtype))
    entries = graph.to_sparse_coo().coalesce()
    target, source = entries.indices().unbind()
    return EdgeList(source, target, entries.values().to(x.dtype), x.size(-2))
