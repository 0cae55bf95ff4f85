"""A run of steps as one step."""

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.blocks import NO_VECTOR
from gcn_runtime.engines.fused.steps import Step, Values
from gcn_runtime.engines.fused.tapes.player import MOST_INPUTS, player
from gcn_runtime.engines.fused.tapes.writing import Program

MOST_PROGRAMS = 64
_LEADING_IDS = {"Group": 3, "LoopWeights": 3, "Row": 1}
"""So many of a step's inputs are whole numbers."""


class Tape:
    """The `results` of the steps, as a function of the values that `inputs` names.

    A program is written for the widths of the inputs, and takes any number of nodes and edges.
    """

    def __init__(self, steps: list[Step], results: list[str], constants: Values) -> None:
        self._steps, self.results, self._constants = steps, results, constants
        made = {name for step in steps for name in step.outputs}
        given = {name: None for step in steps for name in step.inputs if name not in made}
        ids = {name for step in steps for name in step.inputs[: _LEADING_IDS.get(step.kind, 0)]}
        self._ids = [name for name in given if name in ids]
        self._floats = [name for name in given if name not in ids and name not in constants]
        self.inputs = self._floats + self._ids
        self.fits = max(len(self._floats), len(self._ids)) <= MOST_INPUTS
        self._spare_floats = (NO_VECTOR,) * (MOST_INPUTS - len(self._floats))
        self._spare_ids = (np.empty(0, np.int64),) * (MOST_INPUTS - len(self._ids))
        self._programs: dict[tuple[tuple[int, ...], ...], Program] = {}

    def __call__(self, *values: Array) -> list[Array]:
        widths, floats, ids, split = [], self._spare_floats, self._spare_ids, len(self._floats)
        for value in values[:split]:
            widths.append(value.shape[1:])
            floats += (value.ravel(),)
        for value in values[split:]:
            widths.append(value.shape[:-1])
            ids += (np.asarray(value, np.int64).ravel(),)
        program = self._programs.get(key := tuple(widths)) or self._written(key, values)
        require(results := player()(program.lines, floats, ids))
        return [*map(np.ndarray.reshape, results, program.shapes, strict=True)]

    def _written(self, key: tuple[tuple[int, ...], ...], values: tuple[Array, ...]) -> Program:
        if len(self._programs) >= MOST_PROGRAMS:
            self._programs.clear()
        given = self._constants | dict(zip(self.inputs, values, strict=True))
        program = Program(self._steps, given, self._floats, self._ids, self.results)
        self._programs[key] = program
        return program
