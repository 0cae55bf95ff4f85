"""Which engine answers a call. That depends on the file and on the size of the input alone."""

from __future__ import annotations

import os
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from gcn_runtime.contract import PLAN_KEY, Array, Feeds
from gcn_runtime.engines.cores import usable_cores
from gcn_runtime.engines.failures import run_failure
from gcn_runtime.engines.fused import Unfit
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.errors import InputError, OutOfMemoryError
from gcn_runtime.extras import optional_imports
from gcn_runtime.inputs.binding import Bound
from gcn_runtime.inputs.intake import Intake, Sizes

if TYPE_CHECKING:
    from gcn_runtime.engines.fused.engine import FusedEngine

ENGINES = ("auto", "onnx", "fused")
FUSED_FROM = 512
"""The nodes or edges from which "auto" takes the fused engine."""
NEVER = 2**62


@dataclass(frozen=True)
class Prepared:
    """What the fused engine made of one graph, and the inputs from which it did."""

    sizes: Sizes
    inputs: Feeds
    values: dict[str, Any]


class Router:
    """Checks bound inputs and runs them.

    Attributes:
        fused_from: The length of its longest axis from which an input goes to the fused engine.
        note: Why none does, if that is so.
    """

    def __init__(
        self, model: bytes, operators: Engine, intake: Intake, engine: str, threads: int | None
    ) -> None:
        if engine not in ENGINES:
            raise InputError(f"The engine must be auto, onnx or fused, not {engine!r}.")
        if engine == "fused" and operators.gpu is not None:
            raise InputError('The fused engine runs on the CPU. For a GPU, leave engine="auto".')
        self._model, self._operators, self._intake, self._threads = (
            model,
            operators,
            intake,
            threads,
        )
        self._fused: FusedEngine | None = None
        self.note = _why_not_fused(operators, engine)
        self.fused_from = NEVER if self.note else FUSED_FROM if engine == "auto" else 0
        if engine == "fused":
            with optional_imports():
                import numba  # noqa: F401

            self.fused()

    def fused(self) -> FusedEngine | None:
        """The fused engine, if it can be used. Starting it takes a second, so that is put off."""
        if self._fused is None and not self.note:
            try:
                from gcn_runtime.engines.fused.engine import FusedEngine

                self._fused = FusedEngine(
                    self._model, self._threads or usable_cores() or os.cpu_count() or 1
                )
            except (Unfit, ImportError) as reason:
                self.note, self.fused_from = str(reason), NEVER
        return self._fused

    def described(self) -> str:
        if not self.fused():
            return f"The file's own operators run, because {self.note}."
        if not self.fused_from:
            return "The fused engine runs."
        return f"The fused engine runs from {self.fused_from:,} nodes or edges on."

    def run(self, given: dict[str, Any]) -> list[Array]:
        feeds, sizes = self._intake.shaped(given)
        if sizes.longest >= self.fused_from and (fused := self.fused()):
            try:
                return self._run_fused(fused, given, feeds, sizes)
            except (Unfit, InputError):
                pass  # The usual checks name the fault, or the file's operators can take the input.
            except OutOfMemoryError:
                raise
            except MemoryError as error:
                raise run_failure(error, "cpu") from None
        return self._operators.run(self._intake.checked(given, feeds, sizes))

    def _run_fused(
        self, fused: FusedEngine, given: dict[str, Any], feeds: Feeds, sizes: Sizes
    ) -> list[Array]:
        graph = given.graph if type(given) is Bound else None
        kept = None if graph is None else graph.prepared.get(fused)
        if kept is not None and _is_current(kept, feeds, sizes):
            feeds = self._intake.checked(given, feeds, sizes, fused.checked | fused.of_the_graph)
            return fused.run(feeds, kept.values)
        feeds = self._intake.checked(given, feeds, sizes, fused.checked)
        if graph is None:
            return fused.run(feeds, fused.prepare(feeds))
        # Only the graph's edges are frozen. Its weights can be changed, so they are compared.
        own = {
            n: a if (a := feeds[n]) is graph.edge_index else a.copy() for n in fused.of_the_graph
        }
        graph.prepared[fused] = kept = Prepared(sizes, own, fused.prepare(feeds | own))
        return fused.run(feeds, kept.values)


def _is_current(kept: Prepared, feeds: Feeds, sizes: Sizes) -> bool:
    return kept.sizes.lengths == sizes.lengths and all(
        array is feeds[name] or np.array_equal(array, feeds[name])
        for name, array in kept.inputs.items()
    )


def _why_not_fused(operators: Engine, engine: str) -> str:
    if engine == "onnx":
        return "that was asked for"
    if operators.gpu is not None:
        return "the fused engine runs on the CPU"
    if PLAN_KEY not in operators.metadata:
        return "the file has no plan for the fused engine"
    if not (find_spec("numba") and find_spec("onnx")):
        return 'the fused engine is not installed: pip install ".[fast]"'
    return ""
