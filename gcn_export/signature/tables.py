"""The names of columns and the ids of nodes that an example brings from its tables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from gcn_export.signature.conventions import as_hetero_data
from gcn_runtime import Graph
from gcn_runtime.graph.frames import is_frame
from gcn_runtime.graph.typed import TypedGraph


def readings_of(example: Any, model: nn.Module) -> Iterator[tuple[Any, Graph | TypedGraph | None]]:
    """The example as the model takes it, with what has its names. The likelier comes first."""
    if isinstance(example, TypedGraph):
        kept = ("x", "edge_index", "edge_weight")
        stores = {k: {n: s[n] for n in kept if n in s} for k, s in example.stores.items()}
        for kind in (kind for kind in example.node_types if not stores[kind]):
            stores[kind]["num_nodes"] = example[kind]["num_nodes"]
        yield as_hetero_data(stores), example
    elif isinstance(example, Graph):
        if _may_name_rows(example, model):
            yield replace(example, edge_index=example.node_ids[example.edge_index], ids=None), None
        yield example, example
    elif type(example) in (tuple, list) and any(map(is_frame, example)):
        first = next(n for n, each in enumerate(example) if is_frame(each))
        table = Graph(example[first], [])
        yield (*example[:first], table.x, *example[first + 1 :]), table
    elif is_frame(example):
        yield from readings_of((example,), model)
    else:
        yield example, None


def _may_name_rows(graph: Graph, model: nn.Module) -> bool:
    """Whether the ids of a bare table of edges can be the rows of the model's embeddings."""
    rows = sum(len(weight) for weight in model.parameters() if weight.dim() > 1)
    ids = graph.node_ids
    are_numbers = graph.ids_from_edges and graph.x is None and ids.dtype.kind == "i"
    return are_numbers and bool(((ids >= 0) & (ids < rows)).all())


def names_in(
    table: Graph | TypedGraph | None, fixed: Mapping[str, int], *, is_held: bool
) -> dict[str, Any]:
    """The contract's fields. `is_held` says that the file holds the table's graph."""
    if table is None:
        return {}
    if isinstance(table, TypedGraph):
        named = {kind: table[kind]["feature_names"] for kind in table.node_types}
        return {"feature_names_by_type": {kind: names for kind, names in named.items() if names}}
    ids = table.node_ids
    rows = np.sort(ids) if ids.dtype.kind == "i" and not is_held else ids
    has_own = len(ids) == fixed.get("nodes") and not np.array_equal(rows, np.arange(len(ids)))
    return {"feature_names": table.feature_names, "node_ids": tuple(map(str, ids)) * has_own}
