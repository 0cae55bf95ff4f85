"""A run of steps as one step."""

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import NO_VECTOR
from gcn_runtime.engines.fused.steps import Step, Values
from gcn_runtime.engines.fused.tapes.player import MOST_INPUTS, player
from gcn_runtime.engines.fused.tapes.writing import Program

MOST_PROGRAMS = 64
_NO_IDS = np.empty(0, np.int64)


class Tape:
    """The `results` of the steps, as a function of the values that `inputs` names.

    A program is written for the shapes that the inputs' rows have, and takes any number of rows.
    """

    def __init__(self, steps: list[Step], results: list[str], constants: Values) -> None:
        self._steps, self._results, self._constants = steps, results, constants
        on_ids = (step for step in steps if step.kind in ("Group", "LoopWeights"))
        self._ids = [*{name: None for step in on_ids for name in step.inputs[:3]}]
        others = {*self._ids, *constants, *(name for step in steps for name in step.outputs)}
        self._floats = [*{n: None for step in steps for n in step.inputs if n not in others}]
        self.inputs = self._floats + self._ids
        self.fits = max(len(self._floats), len(self._ids)) <= MOST_INPUTS
        self._spare_floats = [NO_VECTOR] * (MOST_INPUTS - len(self._floats))
        self._spare_ids = [_NO_IDS] * (MOST_INPUTS - len(self._ids))
        self._programs: dict[tuple[tuple[int, ...], ...], Program] = {}

    def __call__(self, *values: Array) -> list[Array]:
        rows, split = tuple([value.shape[1:] for value in values]), len(self._floats)
        if (program := self._programs.get(rows)) is None:
            if len(self._programs) >= MOST_PROGRAMS:
                self._programs.clear()
            given = self._constants | dict(zip(self.inputs, values, strict=True))
            program = Program(self._steps, given, self._floats, self._ids, self._results)
            self._programs[rows] = program
        floats = [value.ravel() for value in values[:split]] + self._spare_floats
        ids = [np.ascontiguousarray(value, np.int64) for value in values[split:]] + self._spare_ids
        results = player()(program.lines, tuple(floats), tuple(ids))
        require(results)
        return [*map(np.ndarray.reshape, results, program.shapes)]
