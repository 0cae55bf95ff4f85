"""Traceable versions of PyG's utility functions that take shortcuts by looking at the data.

These are functions, not layers, so there is no subclass or hook to miss; and the verifier compares
the file with the model that calls the originals.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gcn_export.capture.coalescing import coalesce
from gcn_export.internals import assume


def traceable_version_of(function: Any) -> Callable[..., Any] | None:
    is_pyg = str(getattr(function, "__module__", "")).startswith("torch_geometric.utils")
    versions = {
        "coalesce": partial(_coalesce, function),
        "to_dense_adj": _to_dense_adj,
        "to_dense_batch": _to_dense_batch,
    }
    return versions.get(getattr(function, "__name__", "")) if is_pyg else None  # type: ignore[return-value]


def is_normalization(function: Any) -> bool:
    """Whether it is PyG's `gcn_norm`, whose result depends on its arguments alone."""
    origin = getattr(function, "__module__", None), getattr(function, "__name__", None)
    return origin == ("torch_geometric.nn.conv.gcn_conv", "gcn_norm")


def _coalesce(
    original: Callable[..., Any],
    edge_index: Tensor,
    edge_attr: Any = "absent",
    num_nodes: int | None = None,
    reduce: str = "sum",
    is_sorted: bool = False,
    sort_by_row: bool = True,
) -> Any:
    weighted = not (edge_attr is None or isinstance(edge_attr, str))
    summable = (
        isinstance(edge_attr, Tensor) and edge_attr.dim() == 1 and edge_attr.is_floating_point()
    )
    if weighted and not (summable and reduce in ("sum", "add")):
        return original(edge_index, edge_attr, num_nodes, reduce, is_sorted, sort_by_row)
    step = 1 if sort_by_row else -1
    major, minor = (edge_index[0], edge_index[1])[::step]
    *ends, values = coalesce(major, minor, edge_attr if weighted else torch.ones(major.shape))
    edges = torch.stack(ends[::step])
    return edges if isinstance(edge_attr, str) else (edges, values if weighted else None)


def _to_dense_adj(
    edge_index: Tensor,
    batch: Tensor | None = None,
    edge_attr: Tensor | None = None,
    max_num_nodes: int | None = None,
    batch_size: int | None = None,
) -> Tensor:
    values = torch.ones(edge_index.size(1)) if edge_attr is None else edge_attr
    rows, columns = edge_index[0], edge_index[1]
    if batch is None:
        graphs, owners, largest = batch_size or 1, torch.zeros_like(rows), _count(edge_index)
    else:
        (graphs, largest, places), owners = _places(batch, batch_size), batch[rows]
        rows, columns = places[rows], places[columns]
    side = largest if max_num_nodes is None else max_num_nodes
    fits = (rows < side) & (columns < side)
    matrices = values.new_zeros((graphs, side, side, *values.shape[1:]))
    return matrices.index_put(
        (owners[fits], rows[fits], columns[fits]), values[fits], accumulate=True
    )


def _to_dense_batch(
    x: Tensor,
    batch: Tensor | None = None,
    fill_value: float = 0.0,
    max_num_nodes: int | None = None,
    batch_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    if batch is None:
        if max_num_nodes is None:
            return x.unsqueeze(0), torch.ones(1, x.size(0), dtype=torch.bool)
        batch, batch_size = torch.zeros(x.size(0), dtype=torch.int64), batch_size or 1
    graphs, largest, places = _places(batch, batch_size)
    side = largest if max_num_nodes is None else max_num_nodes
    # Scattering the numbers of the rows and gathering those is quicker than scattering the rows.
    assume((count := x.size(0)) == batch.size(0))
    slots = torch.where(places < side, batch * side + places, graphs * side)
    rows = batch.new_full((graphs * side + 1,), count).index_put((slots,), torch.arange(count))
    rows = rows.narrow(0, 0, graphs * side).view(graphs, side)
    return torch.cat([x, x.new_full((1, *x.shape[1:]), fill_value)])[rows], rows < count


def _places(batch: Tensor, batch_size: int | None) -> tuple[Any, Any, Tensor]:
    """The number of graphs, the size of the largest, and each node's place in its own."""
    graphs = _count(batch) if batch_size is None else batch_size
    sizes = batch.new_zeros(graphs).index_add(0, batch, torch.ones_like(batch))
    return graphs, _count(sizes - 1), torch.arange(batch.size(0)) - (sizes.cumsum(0) - sizes)[batch]


def _count(ids: Tensor) -> Any:
    """The largest id plus one, as a traced size."""
    count = torch.cat([ids.flatten() + 1, ids.new_zeros(1)]).max().item()
    assume(count >= 0)
    return count
