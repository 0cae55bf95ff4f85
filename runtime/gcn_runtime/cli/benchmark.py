"""Timing a model on the device at hand, for `gcn-runtime bench`."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gcn_runtime.session import Session

WARM_UP_RUNS = 2


@dataclass(frozen=True)
class Timings:
    device: str
    engine: str
    runs: int
    load_ms: float
    median_ms: float
    p95_ms: float
    peak_memory_mib: float | None
    """The most that the whole process has held in RAM. A GPU's memory is not counted."""

    def __str__(self) -> str:
        memory = "unknown" if self.peak_memory_mib is None else f"{self.peak_memory_mib:.0f} MiB"
        return (
            f"Load         {self.load_ms:.1f} ms on {self.device}\n"
            f"Engine       {self.engine}\n"
            f"Median       {self.median_ms:.3f} ms over {self.runs} runs\n"
            f"95th centile {self.p95_ms:.3f} ms\n"
            f"Peak memory  {memory}"
        )


def measure(
    call: Callable[[], object], runs: int, session: Session, *, load_seconds: float
) -> Timings:
    seconds = []
    for _ in range(WARM_UP_RUNS + runs):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    median, p95 = 1000 * np.percentile(seconds[WARM_UP_RUNS:], [50, 95])
    engine = session.router.last_engine
    return Timings(
        session.device,
        engine,
        runs,
        1000 * load_seconds,
        float(median),
        float(p95),
        _peak_memory_mib(),
    )


def _peak_memory_mib() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
