"""A heterogeneous graph that was read from tables. It answers as PyG's `HeteroData` does."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


class Store:
    """What one type has: `x`, `ids` and `feature_names`, or `edge_index` and `edge_weight`."""

    def __init__(self, **parts: Any) -> None:
        self.update(parts)

    def update(self, parts: Mapping[str, Any]) -> None:
        vars(self).update(parts)

    def __contains__(self, name: str) -> bool:
        return name in vars(self)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True)
class TypedGraph:
    """`graph["user"].x` and `graph["user", "rates", "item"].edge_index`."""

    stores: Mapping[Any, Store]
    notes: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Store:
        return self.stores[key]

    @property
    def node_types(self) -> list[str]:
        return [key for key in self.stores if isinstance(key, str)]

    @property
    def edge_types(self) -> list[tuple[str, str, str]]:
        return [key for key in self.stores if isinstance(key, tuple)]
