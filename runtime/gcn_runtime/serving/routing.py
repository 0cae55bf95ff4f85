"""Which engine answers a call. That depends on the file and on the size of the input alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, get_args

from gcn_runtime.contract import PLAN_KEY, Array, Feeds
from gcn_runtime.engines.cores import usable_cores
from gcn_runtime.engines.fused import Unfit
from gcn_runtime.engines.gpu.engine import RoutedEngine
from gcn_runtime.engines.gpu.memory import pinned_copy
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.errors import InputError, MissingExtraError, ModelFileError
from gcn_runtime.graph import Graph
from gcn_runtime.inputs.binding import Bound
from gcn_runtime.inputs.intake import Intake, Sizes
from gcn_runtime.inputs.ordering import EdgeSorter
from gcn_runtime.inputs.values import is_sound_between

if TYPE_CHECKING:
    from gcn_runtime.engines.fused.engine import FusedEngine
    from gcn_runtime.engines.fused.steps import Step

EngineName = Literal["auto", "onnx", "fused"]

WORTH_STARTING_FOR = 2**25
"""The numbers in an input from which one call alone wins back the time that starting it takes."""
TINY = 1 / 8
"""Up to this `Sizes.scale`, the file's operators are quicker than many tapes and stages."""
PINNED_BYTES = range(2**20, 2**28)
"""Inputs of these sizes go to a GPU through pinned memory, which the session then keeps."""
_NOT_INSTALLED = 'an extra is missing. In your gcn-export checkout, run: pip install ".[fast]"'


@dataclass
class Prepared:
    """What the fused engine made of one graph, and the inputs from which it did."""

    sizes: Sizes
    inputs: Feeds
    values: dict[str, Any]
    tapes: list[Step] | None = None

    def fits(self, feeds: Feeds, sizes: Sizes) -> bool:
        pairs = [(array, feeds[name]) for name, array in self.inputs.items()]
        is_same = self.sizes.lengths == sizes.lengths
        return is_same and all(old is new or (old == new).all() for old, new in pairs)


class Router:
    """Checks bound inputs, and runs them on the file's own `operators` or on the fused engine.

    Attributes:
        last_engine: The engine that gave the latest answer.
    """

    def __init__(
        self,
        model: bytes,
        operators: Engine,
        intake: Intake,
        engine: EngineName,
        threads: int | None,
    ) -> None:
        if engine not in get_args(EngineName):
            raise InputError(f"The engine must be auto, onnx or fused, not {engine!r}.")
        if engine == "fused" and operators.gpu is not None:
            raise InputError('The fused engine runs on the CPU. For a GPU, leave engine="auto".')
        if engine == "fused" and not _is_installed():
            raise MissingExtraError(f"The engine cannot be fused, because {_NOT_INSTALLED}")
        self._model, self._operators, self._intake = model, operators, intake
        self._threads, self._sorter = threads, EdgeSorter(intake.contract)
        self._fused: FusedEngine | None = None
        self._obstacle = _obstacle(operators, engine)
        self._is_auto = engine == "auto"
        self._seal_is_checked = False
        self._least_numbers = 0
        # On a small fixed graph the operators are as quick, so the engine need not start.
        self._least_scale = float(intake.contract.fixed_graph) if self._is_auto else -1
        self._most_taped_rows = 0
        self.last_engine = "onnx"

    def expect_one_call(self) -> None:
        """Under "auto", start the fused engine only for an input that pays for that at once."""
        self._least_numbers = WORTH_STARTING_FOR * self._is_auto

    def leave_out_tapes(self) -> bool:
        """Run small inputs step by step too, like large ones. Returns whether that is a change."""
        self.fused()
        had_tapes, self._most_taped_rows = self._most_taped_rows > 0, 0
        return had_tapes

    def obstacle(self) -> str:
        """Why the fused engine gets no input, if that is so. Finding out does not start it."""
        if not (self._obstacle or self._fused or self._seal_is_checked):
            with self._noting_obstacles():
                from gcn_runtime.engines.fused.plan import opened

                opened(self._model)
            self._seal_is_checked = True
        return self._obstacle

    def described(self) -> str:
        if self.obstacle():
            return f"onnx, because {self._obstacle}"
        return "fused" + ", or onnx on a graph too small for that to pay" * self._is_auto

    def fused(self) -> FusedEngine | None:
        if not (self._obstacle or self._fused):
            with self._noting_obstacles():
                from gcn_runtime.engines.fused.engine import FusedEngine

                fused = FusedEngine(self._model, self._thread_count)
                self._most_taped_rows = fused.most_taped_rows
                if self._is_auto and not fused.has_few_tapes:
                    self._least_scale = max(self._least_scale, TINY if fused.most_taped_rows else 1)
                self._fused = fused
        return self._fused

    def run(self, given: dict[str, Any]) -> list[Array]:
        feeds, sizes = self._intake.shaped(given)
        if self._fused_pays(sizes):
            try:
                outputs, self.last_engine = self._run_fused(given, feeds, sizes), "fused"
                return outputs
            except Unfit, InputError:
                pass  # The usual checks name the fault, or the operators can take the input.
            except ModelFileError as error:
                self._obstacle = f"a stage of the plan failed: {error}"
        self.last_engine = "onnx"
        if isinstance(self._operators, RoutedEngine):
            return self._operators.run(self._checked_for_gpu(given, feeds, sizes))
        return self._operators.run(self._sorter.sorted(self._intake.checked(given, feeds, sizes)))

    def run_plan(self, given: Feeds) -> list[Array]:
        """The fused engine's answer, whether or not it pays, unless it cannot take the input."""
        with suppress(Unfit, InputError):
            return self._run_fused(given, *self._intake.shaped(given))
        return self._operators.run(given)

    def _checked_for_gpu(self, given: dict[str, Any], feeds: Feeds, sizes: Sizes) -> Feeds:
        feeds, sound = dict(feeds), set()
        for spec in self._intake.contract.inputs:
            if spec.name not in sizes.sparse and feeds[spec.name].nbytes in PINNED_BYTES:
                copy = pinned_copy(self._operators, feeds[spec.name], self._thread_count)
                feeds[spec.name], extremes = copy
                if is_sound_between(spec, extremes, sizes.limits):
                    sound.add(spec.name)
        return self._intake.checked(given, feeds, sizes, sound)

    @cached_property
    def _thread_count(self) -> int:
        return self._threads or usable_cores() or os.cpu_count() or 1

    def _fused_pays(self, sizes: Sizes) -> bool:
        if self._obstacle or sizes.numbers < self._least_numbers:
            return False
        is_started = self._fused or (sizes.scale > self._least_scale and self.fused())
        return bool(is_started) and sizes.scale > self._least_scale  # Starting can raise that.

    def _run_fused(self, given: dict[str, Any], feeds: Feeds, sizes: Sizes) -> list[Array]:
        fused = self._fused
        assert fused is not None
        graph, is_small = given.graph if type(given) is Bound else None, sizes.scale <= 1
        is_taped = 0 < sizes.nodes <= self._most_taped_rows and (
            is_small or 0 < fused.most_taped_edges >= sizes.edges
        )
        if is_taped and (is_small or graph is None):
            return fused.run_small(self._intake.checked(given, feeds, sizes, fused.checked))
        kept = None if graph is None else graph.prepared.get(fused)
        if kept is not None and kept.fits(feeds, sizes):
            feeds = self._intake.checked(given, feeds, sizes, fused.checked | fused.of_the_graph)
            if is_taped and kept.tapes is None:
                kept.tapes = fused.tapes_for(kept.values)
            return fused.run(feeds, kept.values, kept.tapes)
        feeds = self._intake.checked(given, feeds, sizes, fused.checked)
        values = fused.prepare(feeds) if graph is None else _kept_with(graph, fused, feeds, sizes)
        return fused.run(feeds, values)

    @contextmanager
    def _noting_obstacles(self) -> Iterator[None]:
        try:
            yield
        except (Unfit, InputError, ModelFileError, ImportError) as error:
            self._obstacle = str(error) or "the fused engine cannot take the graph in the file"


def _kept_with(graph: Graph, fused: FusedEngine, feeds: Feeds, sizes: Sizes) -> dict[str, Any]:
    """Only a graph's edges are frozen. Its weights can change, so a copy is kept to compare."""
    arrays = {name: feeds[name] for name in fused.of_the_graph}
    own = {name: a if a is graph.edge_index else a.copy() for name, a in arrays.items()}
    graph.prepared[fused] = kept = Prepared(sizes, own, fused.prepare(feeds | own))
    return kept.values


def _obstacle(operators: Engine, engine: str) -> str:
    if engine == "onnx":
        return "that was asked for"
    if operators.gpu is not None:
        return "the fused engine runs on the CPU"
    if PLAN_KEY not in operators.metadata:
        return "the file has no plan for the fused engine"
    return "" if _is_installed() else _NOT_INSTALLED


def _is_installed() -> bool:
    return bool(find_spec("numba") and find_spec("onnx"))
