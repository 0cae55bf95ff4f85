"""Reading a contract's JSON, of this format or an earlier one, into typed objects."""

import typing
from dataclasses import is_dataclass
from enum import EnumType
from functools import cache
from typing import Any, Literal

_field_types = cache(typing.get_type_hints)


def typed(kind: Any, value: Any) -> Any:
    """Read a JSON value as the annotation `kind`, or raise `ValueError`."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        exact = type(value) in options
        return value if exact else typed(options[0], value)
    if origin is Literal and value in options:
        return options[options.index(value)]
    if origin is tuple and isinstance(value, list):
        return tuple(typed(options[0], item) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: typed(options[1], item) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        fields = _field_types(kind)
        # A later release may add optional fields. One that a reader needs comes with a new format.
        return kind(**{key: typed(fields[key], value[key]) for key in value.keys() & fields})
    if isinstance(kind, EnumType) or type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise ValueError(f"{value!r:.60} is not a {getattr(kind, '__name__', kind)}")


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """What the same file would say today. Format 1 had one set of nodes, and flat results."""
    if stored["format"] > 1:
        return stored
    names = [spec["name"] for spec in stored["outputs"]]
    result: dict[str, Any] = {
        "kind": stored.get("returns"),
        "items": [{}] * len(names),
        "keys": names,
    }
    return {
        **stored,
        "inputs": [{**spec, "ids": _implied_ids(spec)} for spec in stored["inputs"]],
        "result": {} if result["kind"] in ("array", None) else result,
    }


def _implied_ids(spec: dict[str, Any]) -> list[dict[str, Any]]:
    if spec["role"] in ("edges", "sources", "targets", "node_ids"):
        return [{"axes": ["nodes"]}]
    if spec["role"] == "batch":
        return [{"axes": ["graphs"]}]
    is_integer = spec["dtype"] in ("int64", "int32") and spec["role"] != "adjacency"
    return [{"plus": spec["categories"], "enforced": False}] if is_integer else []
