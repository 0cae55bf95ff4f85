"""What a verification found. It is plain data: `gcn_export.reports` renders it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from gcn_runtime.command import without_nan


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

    case: str
    device: str
    status: Literal["passed", "failed", "skipped"]
    nodes: int | None = None
    edges: int | None = None
    difference: Difference | None = None
    reason: str = ""

    @property
    def explanation(self) -> str:
        difference = self.difference if self.status == "failed" else None
        return "; ".join(str(part) for part in (self.reason, difference) if part)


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
    """A smaller precision beside float32, on the user's example."""

    precision: str
    agreement: float
    required: float
    file_bytes: dict[str, int] = field(default_factory=dict)
    weight_bytes: dict[str, int] = field(default_factory=dict)
    milliseconds: dict[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return self.agreement >= self.required


@dataclass(frozen=True)
class Report:
    path: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    checks: tuple[Check, ...]
    hazards: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    counterexample: Counterexample | None = None
    compression: Compression | None = None
    placement: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each CUDA device, the provider of each node."""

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
    def passing_atol(self) -> float | None:
        """The absolute tolerance, rounded up, under which a failing file would pass, if any."""
        if not self.failures or any(check.difference is None for check in self.failures):
            return None
        largest = max(check.difference.absolute for check in self.checks if check.difference)
        return float(f"{largest * 1.05:.1e}") if largest < float("inf") else None

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "passing_atol": self.passing_atol,
            **without_nan(asdict(self)),
        }

    def __str__(self) -> str:
        from gcn_export.reports.text import as_text

        return as_text(self)
