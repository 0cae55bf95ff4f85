"""Tracing a pure function once for each set of arguments.

Every `GCNConv` normalises the graph anew, and a recurrent model calls dozens of them. The copies
would be merged in the end, but tracing them takes most of the export.
"""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from gcn_export.capture.sparse import SparseProxy
from gcn_export.internals import expression_of, pytree, write_count


def memoized(function: Callable[..., Any]) -> Callable[..., Any]:
    # Each entry holds on to its arguments, so that no other tensor can get their ids.
    calls: dict[Hashable, tuple[list[Any], Any]] = {}

    def once(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = pytree.tree_flatten((args, kwargs))
        identities = tuple(map(_identity, leaves))
        if None in identities:
            return function(*args, **kwargs)
        if (key := (str(structure), identities)) not in calls:
            calls[key] = leaves, function(*args, **kwargs)

        def own(tensor: Tensor) -> Tensor:
            """The caller may change a result in place, so it gets a copy of each new tensor."""
            return tensor if any(tensor is leaf for leaf in leaves) else tensor.clone()

        return pytree.tree_map_only(Tensor, own, calls[key][1])

    return once


def _identity(value: Any) -> tuple[Any, ...] | None:
    """Equal for two arguments only if they hold the same. None if that cannot be told."""
    if isinstance(value, Tensor) and not isinstance(value, SparseProxy):
        writes = write_count(value)
        return None if writes is None else (Tensor, id(value), writes)
    if isinstance(value, torch.SymInt):
        return torch.SymInt, expression_of(value)
    is_plain = value is None or isinstance(value, int | float | str | torch.dtype)
    return (type(value), value) if is_plain else None
