"""What a verification found. It is plain data, which the other modules here render."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self


@dataclass(frozen=True)
class Difference:
    """How far the file's outputs are from the model's, on one graph."""

    absolute: float
    relative: float
    budget_used: float
    """The largest ratio of error to allowed error. Above 1 the check fails."""
    output: str
    worst_node: int | None = None
    worst_degree: int | None = None
    labels_changed: float | None = None
    by_degree: tuple[tuple[int, float], ...] = ()
    """For a range of in-degrees, the largest `budget_used` among nodes of about that degree."""

    def __str__(self) -> str:
        parts = [f"largest error {self.absolute:.2e} absolute, {self.relative:.2e} relative"]
        if self.worst_node is not None:
            degree = "" if self.worst_degree is None else f" (degree {self.worst_degree})"
            parts.append(
                f"furthest out of tolerance at node {self.worst_node}{degree} of {self.output}"
            )
        if self.labels_changed is not None:
            parts.append(f"{self.labels_changed:.1%} of labels changed")
        return "; ".join(parts)


@dataclass(frozen=True)
class Check:
    """One graph on one device."""

    AS_GIVEN: ClassVar = "the example, in float64"
    FUSED: ClassVar = "on the fused engine"
    ROUTED: ClassVar = "on a route for a GPU"
    QUERIED: ClassVar = "through predict_nodes"
    PACKED: ClassVar = "through predict_many"

    case: str
    device: str
    status: Literal["passed", "failed", "skipped"]
    nodes: int | None = None
    edges: int | None = None
    difference: Difference | None = None
    reason: str = ""
    way: str = ""
    """How the file was run when it failed, if not plainly."""
    is_rounding: bool = False
    """Whether it failed only the user's tolerance, and meets the derived one."""

    @property
    def explanation(self) -> str:
        difference = self.difference if self.status == "failed" else None
        return "; ".join(str(part) for part in (self.reason, self.way, difference) if part)


@dataclass(frozen=True)
class Counterexample:
    """The smallest failing graph that was found."""

    path: str
    model_file: str
    nodes: int | None
    edge_count: int | None
    edges: tuple[tuple[int, int], ...]
    worst_node: int | None
    replay: str
    first_module: str | None = None
    """The first module whose output diverges."""


@dataclass(frozen=True)
class Compression:
    """A smaller precision beside float32, on the user's example and graphs."""

    precision: str
    agreement: float
    required: float
    agreement_of: str
    """What `agreement` is the kept share of: labels, or the values in the worst column."""
    error: float
    """The largest error, as a share of the range of its column, which is `error_at`."""
    max_error: float
    error_at: str
    labels_kept: float | None
    """The share of rows whose largest score is still the same, be they classes or not."""
    file_bytes: dict[str, int] = field(default_factory=dict)
    weight_bytes: dict[str, int] = field(default_factory=dict)
    milliseconds: dict[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return self.agreement >= self.required and self.error <= self.max_error

    @property
    def loses_labels(self) -> bool:
        return self.labels_kept is not None and self.labels_kept < self.required


@dataclass(frozen=True)
class Sources:
    """What was compared with what."""

    model: str
    checkpoint: str
    weights_hash: str
    file_hash: str
    file_weights_hash: str
    """The hash of the weights that the file was exported from, if it says."""
    example: str
    tolerance: str
    versions: dict[str, str]
    date: str


@dataclass(frozen=True)
class Results:
    """All that one verification found."""

    path: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    checks: tuple[Check, ...]
    sources: Sources | None = None
    hazards: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    counterexample: Counterexample | None = None
    compression: Compression | None = None
    placement: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each CUDA device, the provider of each node."""
    abilities: dict[str, str] = field(default_factory=dict)
    """For our own files: what becomes of queries, packs and sizes."""
    is_export: bool = False
    rewrites: Literal["", "moved a NaN", "are at fault"] = ""
    error: str = ""
    """Why the verification did not finish."""

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status == "failed")

    @property
    def passed(self) -> bool:
        """True if nothing failed and something was compared."""
        compared = any(check.status == "passed" for check in self.checks)
        gate = self.compression is None or self.compression.passed
        return compared and gate and not self.failures

    @property
    def weights_differ(self) -> bool:
        sources = self.sources
        return sources is not None and sources.file_weights_hash not in ("", sources.weights_hash)

    @property
    def passing_atol(self) -> float | None:
        """The absolute tolerance, rounded up, that would pass, if all that failed is rounding."""
        if not self.failures or self.weights_differ:
            return None
        errors = [c.difference.absolute for c in self.failures if c.is_rounding and c.difference]
        return float(f"{max(errors) * 1.05:.1e}") if len(errors) == len(self.failures) else None

    def with_sources(self, **sources: Any) -> Self:
        return replace(self, sources=self.sources and replace(self.sources, **sources))

    def as_export_to(self, path: str) -> Self:
        """This report on a draft, as one on the file that the draft becomes if it passes."""
        found = self.counterexample
        if found is not None:
            replay = f"the same call to export, with graphs=[{found.path!r}]"
            found = replace(found, model_file=path, replay=replay)
        return replace(self, path=path, is_export=True, counterexample=found)

    def __bool__(self) -> bool:
        return self.passed
