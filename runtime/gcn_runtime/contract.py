"""What an exported file says about itself. `docs/contract.md` describes the stored form."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Literal

from numpy.typing import NDArray

from gcn_runtime.errors import ModelFileError
from gcn_runtime.stored import typed, upgraded

METADATA_KEY = "gcn_export.contract"
PLAN_KEY = "gcn_export.plan"
ROUTES_KEY = "gcn_export.gpu_routes"
FORMAT = 2
MAX_LENGTH = 2**30 - 2**20  # A file counts nodes plus edges in int32, with room for padding.

Array = NDArray[Any]
Feeds = dict[str, Array]
OutputKind = Literal["classes", "multilabel", "values"]


class Role(StrEnum):
    """What a tensor means, which decides what a `Graph` gives it and how test inputs are drawn."""

    FEATURES = "features"
    EDGES = "edges"
    SOURCES = "sources"
    TARGETS = "targets"
    WEIGHTS = "weights"
    ADJACENCY = "adjacency"
    BATCH = "batch"
    RELATION = "relation"
    """A further list of edges, or one end of it: between two sets of nodes, or of another kind."""
    OFFSETS = "offsets"
    NODE_IDS = "node_ids"
    VALUES = "values"


EDGE_ROLES = frozenset({Role.EDGES, Role.SOURCES, Role.TARGETS, Role.RELATION})
STRUCTURE_ROLES = frozenset({Role.EDGES, Role.SOURCES, Role.TARGETS, Role.ADJACENCY})
"""The forms of the one graph, on the axes "nodes" and "edges", that a `Graph` can stand for."""


@dataclass(frozen=True)
class Ids:
    """The whole numbers that an input may hold: from `least` to below `sum(axes) + plus`.

    Without `axes` they are categories. An axis that no input has is as long as the ids make it.
    """

    axes: tuple[str, ...] = ()
    plus: int = 0
    least: int = 0
    column: int | None = None
    """The place along the input's `column_axis` to which this applies, if not to all."""
    enforced: bool = True
    """False if these are only the values that are known to be valid, and others may be too."""

    @property
    def axis(self) -> str | None:
        """The axis whose rows they name, if they are plain ids of one."""
        return self.axes[0] if len(self.axes) == 1 and self.plus == self.least == 0 else None

    def end(self, lengths: Mapping[str, int]) -> int:
        return sum(lengths[axis] for axis in self.axes) + self.plus


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. Axes that share a name, such as "nodes", have the same length."""

    name: str
    dtype: Literal["float32", "int64", "int32", "bool"]
    shape: tuple[int | str, ...]
    role: Role = Role.VALUES
    signed: bool = True
    """Whether the example held negative values."""
    ids: tuple[Ids, ...] = ()
    column_axis: int = 0

    def __post_init__(self) -> None:
        for column in {each.column for each in self.ids} - {None}:
            if column not in range(int(self.shape[self.column_axis])):
                raise ValueError(f"{self.name} has no column {column}")

    @property
    def named_axes(self) -> list[str]:
        return [axis for axis in self.shape if isinstance(axis, str)]

    def place_of(self, ids: Ids) -> tuple[Any, ...]:
        """The index of the part of an array to which `ids` applies."""
        return (...,) if ids.column is None else (*[slice(None)] * self.column_axis, ids.column)

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class SizeRange:
    """The lengths of an axis at which the model takes the path that the file holds."""

    least: int = 0
    most: int | None = None
    step: int = 1
    """Each length is a multiple of this."""

    def __post_init__(self) -> None:
        if self.step < 1:
            raise ValueError(f"a range of sizes has the step {self.step}")

    def __contains__(self, size: int) -> bool:
        fits = self.least <= size and (self.most is None or size <= self.most)
        return fits and size % self.step == 0

    def near(self, size: int) -> int:
        """A length in the range. A short `size` is added to `least`, so that sizes stay varied."""
        size += self.least * (size < self.least)
        size += -size % self.step
        return size if self.most is None else min(size, self.most - self.most % self.step)

    def __str__(self) -> str:
        ends = f"at least {self.least:,}"
        if self.most is not None:
            ends = f"{self.least:,} to {self.most:,}" if self.least else f"at most {self.most:,}"
        if self.step == 1:
            return ends
        is_open = self.most is None and self.least <= self.step
        return f"{'' if is_open else f'{ends} and '}a multiple of {self.step:,}"


@dataclass(frozen=True)
class Argument:
    """A place in the call to `forward`, and what the file makes of the value there."""

    path: tuple[str, ...]
    """The parameter, then each key, position or attribute on the way into it."""
    kind: Literal["input", "matrix", "count", "constant", "ignored"]
    names: tuple[str, ...] = ()
    """The input; the inputs for a sparse matrix's edges and weights; or the axis that it counts."""
    value: str = ""
    """What a constant must be, as Python writes it."""
    shape: tuple[str | int, ...] = ()
    """The axes of a sparse matrix."""


@dataclass(frozen=True)
class Nest:
    """The form of a result. Its tensors are the outputs, in order."""

    kind: Literal["tensor", "none", "tuple", "list", "dict"] = "tensor"
    items: tuple[Nest, ...] = ()
    keys: tuple[tuple[str, ...] | str | int, ...] = ()

    @property
    def tensors(self) -> int:
        return (self.kind == "tensor") + sum(item.tensors for item in self.items)


@dataclass(frozen=True)
class Reach:
    """The part of a graph that one node's output depends on."""

    hops: int
    follow: Literal["sources", "targets", "both"]
    rim_degrees: bool
    """Whether the halo, which is the ring of nodes at the last hop, needs its full degree."""

    @property
    def rows(self) -> tuple[int, ...]:
        """The rows of the edge list that name the nodes which read an edge."""
        return {"sources": (1,), "targets": (0,), "both": (0, 1)}[self.follow]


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
    tidy_by: Literal[0, 1] | None = None
    """If the model demands a tidy graph, the end by which its edges are sorted."""


@dataclass(frozen=True)
class Contract:
    """The interface of an exported file, and the facts that the exporter established."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    positions: tuple[str, ...]
    """The inputs that positional arguments are, in a call with one array for each."""
    parameters: tuple[str, ...] = ()
    """The names that positional arguments have in the model's `forward`."""
    arguments: tuple[Argument, ...] = ()
    keys_in_order: bool = False
    """Whether the model's result depends on the order of its dicts, which `arguments` then has."""
    result: Nest = Nest()
    checks: tuple[str, ...] = ()
    """The model's assertions. If it has any, a further, last output says which of them hold."""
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
    order_relations_by: dict[str, Literal[0, 1]] = field(default_factory=dict)
    """The same for each further edge list, by its name."""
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
    feature_names_by_type: dict[str, tuple[str, ...]] = field(default_factory=dict)
    node_ids: tuple[str, ...] = ()
    """For a model that is tied to its nodes, the id that each had in the example."""
    weights_hash: str = ""
    """The SHA-256 of the model's parameters and buffers, before any rounding."""
    operators: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    verified_on: tuple[str, ...] = ()
    self_tests: tuple[SelfTestCase, ...] = ()
    format: int = FORMAT

    @property
    def file_outputs(self) -> tuple[TensorSpec, ...]:
        holding = TensorSpec("checks", "bool", (len(self.checks),))
        return (*self.outputs, holding) if self.checks else self.outputs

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
            contract: Contract = typed(cls, upgraded(stored))
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise ModelFileError(f"The contract in the file is damaged: {error}") from None
        return contract


def find_role(specs: tuple[TensorSpec, ...], role: Role) -> TensorSpec | None:
    return next((spec for spec in specs if spec.role is role), None)


def edge_axes(specs: tuple[TensorSpec, ...]) -> list[str]:
    """The axes along which the edge lists run."""
    return list({axis: 0 for spec in specs if spec.role in EDGE_ROLES for axis in spec.named_axes})


def node_sets(specs: tuple[TensorSpec, ...]) -> list[str]:
    """The axes that are "nodes", or that the ends of edges name and some input has."""
    ends = [a for spec in specs if spec.role in EDGE_ROLES for ids in spec.ids for a in ids.axes]
    had = {axis for spec in specs for axis in spec.named_axes} - {*edge_axes(specs)}
    return [axis for axis in dict.fromkeys(["nodes", *ends]) if axis in had]


def find_axis(specs: tuple[TensorSpec, ...], axis: str) -> tuple[int, int] | None:
    """The number of the first tensor that has the axis, and the axis's position in it."""
    shapes = enumerate(spec.shape for spec in specs)
    return next(((number, shape.index(axis)) for number, shape in shapes if axis in shape), None)
