"""The cases embedded in a file: recording what PyTorch gave, and replaying it without torch."""

import base64
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gcn_runtime.contract import Array, Contract, Expectation, Feeds, SelfTestCase
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.errors import InputError, ModelFileError
from gcn_runtime.serving.synthetic import draw_inputs, lengths_for

SAMPLE_SIZE = 160
MAX_ELEMENTS = 2**28

Replay = Callable[[Feeds], list[Array]]


@dataclass(frozen=True)
class CaseResult:
    nodes: int
    edges: int
    passed: bool
    detail: str


@dataclass(frozen=True)
class SelfTest:
    """The result of replaying a file's cases. It is true only if there were some and all passed."""

    device: str
    cases: tuple[CaseResult, ...]
    engines: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return bool(self.cases) and all(case.passed for case in self.cases)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        rows = [
            f"{'ok  ' if case.passed else 'FAIL'} {case.nodes} nodes, {case.edges} edges: "
            f"{case.detail}"
            for case in self.cases
        ]
        return "\n".join([*rows, f"Self-test {'passed' if self else 'FAILED'} on {self.device}."])


def case_inputs(contract: Contract, case: SelfTestCase) -> Feeds:
    sizes = lengths_for(contract, wanted := {"nodes": case.nodes, "edges": case.edges})
    elements = [
        math.prod(axis if isinstance(axis, int) else sizes.get(axis, 4) for axis in spec.shape)
        for spec in contract.inputs
    ]
    if not all(0 <= size <= MAX_ELEMENTS for size in (*elements, *sizes.values(), case.edges)):
        raise ValueError("its sizes are out of range")
    return draw_inputs(contract, wanted, case.seed, tidy_by=case.tidy_by)


def sample(output: Array) -> Array:
    """Entries spread over the whole output. A prime stride visits every column."""
    flat = output.reshape(-1)
    size = max(SAMPLE_SIZE, output.shape[-1] if output.ndim > 1 else 0)
    if flat.size > size:
        flat = flat[np.arange(size, dtype=np.int64) * 1_000_003 % flat.size]
    return flat.astype("<f4")


def record(output: Array, allowed: Array) -> Expectation:
    """`allowed` is the error that each element of `output` may have."""
    values, tolerances = (base64.b64encode(sample(a).tobytes()).decode() for a in (output, allowed))
    return Expectation(output.shape, values, float(sample(allowed).max(initial=0)), tolerances)


def _decoded(text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), "<f4")


def replay(contract: Contract, engine: Engine, fused: Replay | None) -> SelfTest:
    runs: dict[str, Replay] = {"onnx": engine.run, **({"fused": fused} if fused else {})}
    try:
        results = tuple(_replay(contract, case, runs) for case in contract.self_tests)
    except (ValueError, IndexError, OverflowError, ZeroDivisionError) as error:
        raise ModelFileError(f"A self-test case in the file is damaged: {error}") from None
    return SelfTest(engine.device, results, tuple(runs))


def _replay(contract: Contract, case: SelfTestCase, runs: dict[str, Replay]) -> CaseResult:
    feeds = case_inputs(contract, case)
    verdicts = {name: _verdict(contract, case, partial(run, feeds)) for name, run in runs.items()}
    details = [
        f"{text} ({name})" if len(runs) > 1 else text for name, (_, text) in verdicts.items()
    ]
    passed = all(passed for passed, _ in verdicts.values())
    return CaseResult(case.nodes, case.edges, passed, "; ".join(details))


def _verdict(
    contract: Contract, case: SelfTestCase, run: Callable[[], list[Array]]
) -> tuple[bool, str]:
    try:
        outputs = run()[: -1 if contract.checks else None]
    except InputError as refusal:
        return False, str(refusal)
    largest = 0.0
    for output, expected in zip(outputs, case.outputs, strict=True):
        if output.shape != expected.shape:
            return False, f"shape {output.shape}, expected {expected.shape}"
        got, wanted = sample(output), _decoded(expected.values)
        differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
        errors = np.abs(got[differs] - wanted[differs])
        allowed = (
            _decoded(expected.tolerances)[differs] if expected.tolerances else expected.tolerance
        )
        for error, limit in np.broadcast(errors, allowed):
            if not error <= limit:
                return False, f"error {error:.1e}, allowed {limit:.1e}"
        largest = max(largest, float(errors.max(initial=0)))
    return True, f"error {largest:.1e}"
