"""What an exported file says about itself. `docs/contract.md` describes the stored form."""

from __future__ import annotations

import json
import types
import typing
from dataclasses import asdict, dataclass, field, is_dataclass
from enum import StrEnum
from functools import cache
from typing import Any, Literal

from numpy.typing import NDArray

from gcn_runtime.errors import ModelFileError

METADATA_KEY = "gcn_export.contract"
FORMAT = 1
MAX_LENGTH = 2**30 - 2**20  # A file counts nodes plus edges in int32, with room for padding.

Array = NDArray[Any]
Feeds = dict[str, Array]
OutputKind = Literal["classes", "multilabel", "values"]


class Role(StrEnum):
    """What a tensor means, which decides how it is checked and how test inputs are drawn."""

    FEATURES = "features"
    EDGES = "edges"
    SOURCES = "sources"
    TARGETS = "targets"
    WEIGHTS = "weights"
    ADJACENCY = "adjacency"
    BATCH = "batch"
    NODE_IDS = "node_ids"
    VALUES = "values"


ID_ROLES = frozenset({Role.EDGES, Role.SOURCES, Role.TARGETS, Role.NODE_IDS})
STRUCTURE_ROLES = frozenset({Role.EDGES, Role.SOURCES, Role.TARGETS, Role.ADJACENCY})


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. Axes that share a name, such as "nodes", have the same length."""

    name: str
    dtype: Literal["float32", "int64", "int32", "bool"]
    shape: tuple[int | str, ...]
    role: Role = Role.VALUES
    signed: bool = True
    """Whether the example held negative values."""
    categories: int = 1
    """For integers that are not node ids: those below this are known to be valid."""

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class SizeRange:
    """The lengths of an axis at which the model takes the path that the file holds."""

    least: int = 0
    most: int | None = None

    def __contains__(self, size: int) -> bool:
        return self.least <= size and (self.most is None or size <= self.most)

    def near(self, size: int) -> int:
        """A length in the range. A short `size` is added to `least`, so that sizes stay varied."""
        size += self.least * (size < self.least)
        return size if self.most is None else min(size, self.most)

    def __str__(self) -> str:
        if self.most is None:
            return f"at least {self.least:,}"
        return f"{self.least:,} to {self.most:,}" if self.least else f"at most {self.most:,}"


@dataclass(frozen=True)
class Reach:
    """The part of a graph that one node's output depends on."""

    hops: int
    follow: Literal["sources", "targets", "both"]
    rim_degrees: bool
    """Whether the halo, which is the ring of nodes at the last hop, needs its full degree."""


@dataclass(frozen=True)
class DegreeRoot:
    """The model takes the square root of each node's weighted degree, summed like this."""

    row: Literal[0, 1]
    loop_weight: float
    loops_replace: bool
    """Whether a self-loop of the graph replaces `loop_weight` instead of adding to it."""


@dataclass(frozen=True)
class Expectation:
    """A sample of what PyTorch gave for one output. `values` is base64 of float32."""

    shape: tuple[int, ...]
    values: str
    tolerance: float
    """The largest error that any of the values may have."""
    tolerances: str = ""
    """The error that each may have, encoded like `values`."""


@dataclass(frozen=True)
class SelfTestCase:
    """The recipe for synthetic inputs, and the outputs that they must give."""

    seed: int
    nodes: int
    edges: int
    outputs: tuple[Expectation, ...]


@dataclass(frozen=True)
class Contract:
    """The interface of an exported file, and the facts that the exporter established."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    positions: tuple[str, ...]
    """The names that positional arguments take, as in the model's `forward`."""
    returns: Literal["array", "tuple", "dict"] = "array"
    fixed_sizes: dict[str, int] = field(default_factory=dict)
    size_ranges: dict[str, SizeRange] = field(default_factory=dict)
    matrix_argument: str | None = None
    """The sparse matrix argument that the edge list stands for."""
    normalize: Literal["symmetric", "row"] | None = None
    normalize_features: Literal["row"] | None = None
    expects_normalized: bool = False
    undirected: bool = False
    degree_root: DegreeRoot | None = None
    order_by: Literal[0, 1] | None = None
    """The row of the edge list by which a caller may sort it, sparing the file that work."""
    reach: Reach | None = None
    why_no_reach: str = ""
    packable: bool = False
    """Whether graphs packed side by side give the results that they give alone."""
    why_not_packable: str = ""
    fixed_graph: bool = False
    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    target: Literal["cpu", "cuda"] = "cpu"
    output_kind: OutputKind | None = None
    classes: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()
    weights_hash: str = ""
    """The SHA-256 of the model's parameters and buffers, before any rounding."""
    operators: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    verified_on: tuple[str, ...] = ()
    self_tests: tuple[SelfTestCase, ...] = ()
    format: int = FORMAT

    def sizes_near(self, wanted: dict[str, int]) -> dict[str, int]:
        """The lengths `wanted` for a test input, changed where the file takes only others."""
        ranged = {axis: span.near(wanted.get(axis, 3)) for axis, span in self.size_ranges.items()}
        return {**wanted, **ranged, **self.fixed_sizes}

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Contract:
        try:
            stored = json.loads(text)
            if stored["format"] > FORMAT:
                raise ModelFileError(
                    f"The file has format {stored['format']}, but this release reads formats up "
                    f"to {FORMAT}. Upgrade gcn-export."
                )
            contract: Contract = _typed(cls, stored)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise ModelFileError(f"The contract in the file is damaged: {error}") from None
        return contract


def find_role(specs: tuple[TensorSpec, ...], role: Role) -> TensorSpec | None:
    return next((spec for spec in specs if spec.role is role), None)


def find_axis(specs: tuple[TensorSpec, ...], axis: str) -> tuple[int, int] | None:
    """The number of the first tensor that has the axis, and the axis's position in it."""
    shapes = enumerate(spec.shape for spec in specs)
    return next(((number, shape.index(axis)) for number, shape in shapes if axis in shape), None)


_field_types = cache(typing.get_type_hints)


def _typed(kind: Any, value: Any) -> Any:
    """Read a JSON value as the annotation `kind`, or raise `ValueError`."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        exact = type(value) in options
        return value if exact else _typed(options[0], value)
    if origin is Literal and value in options:
        return options[options.index(value)]
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(options[0], item) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _typed(options[1], item) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        fields = _field_types(kind)
        # A later release may add optional fields. One that a reader needs comes with a new format.
        return kind(**{key: _typed(fields[key], value[key]) for key in value.keys() & fields})
    if kind is Role or type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise ValueError(f"{value!r:.60} is not a {getattr(kind, '__name__', kind)}")
