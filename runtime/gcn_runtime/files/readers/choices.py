"""What the user has said about their tables, and the account of what was then read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from gcn_runtime.errors import InputError

Column = str | int
"""A name, or a number from 1."""


@dataclass(frozen=True)
class Choices:
    """The options of `read_graph`."""

    undirected: bool | None = None
    rows: Literal["sources", "targets"] | None = None
    source_column: Column | None = None
    target_column: Column | None = None
    weight_column: Column | None = None
    ignore_weights: bool = False
    id_column: Column | None = None
    label_column: Column | None = None
    feature_columns: Sequence[Column] | None = None
    first_id: Literal[0, 1] | None = None
    header: bool | None = None
    encoding: str | None = None
    drop_unknown: bool = False
    notes: list[str] = field(default_factory=list)

    def of_type(self, key: Any) -> Choices:
        """In a heterogeneous graph, an option may be a dict with a value for some of the types."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        own: dict[str, Any] = {n: v.get(key) for n, v in values.items() if isinstance(v, Mapping)}
        return replace(self, **own)

    def require_unused(self, *names: str) -> None:
        for name in (name for name in names if getattr(self, name) is not None):
            raise InputError(f"it has no such columns, so {option(name)} would be ignored.")

    def note(self, name: str, *parts: str) -> None:
        text = f"Read {name}: {'; '.join(filter(None, parts))}."
        self.notes.append("".join(each if each.isprintable() else " " for each in text))


def option(name: str) -> str:
    return f"--{name.replace('_', '-')} ({name}=)"
