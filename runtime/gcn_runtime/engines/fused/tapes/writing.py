"""Writing steps as the lines that `player` describes."""

import math
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import factors, grouping, linear, require
from gcn_runtime.engines.fused.blocks import Rows
from gcn_runtime.engines.fused.compiling import address_of
from gcn_runtime.engines.fused.grouping import Edges
from gcn_runtime.engines.fused.plan import ARITHMETIC
from gcn_runtime.engines.fused.steps import Step, Values
from gcn_runtime.engines.fused.tapes.player import LINE_LENGTH, Line

KINDS = {
    *("Group", "ByPosition", "Carried", "LoopWeights", "AtSources", "Degrees", "Arithmetic"),
    *("EdgeSoftmax", "Reduce", "Linear", "View"),
}
_GROUP_OPTIONS = ("square", "drop_loops", "add_loops")


class Program:
    """Runs the steps once in the usual way, which checks every width and chooses every kernel.

    Attributes:
        lines: What the player runs.
        shapes: That of each result, with -1 for its rows.
    """

    def __init__(
        self,
        steps: list[Step],
        values: Values,
        floats: list[str],
        ids: list[str],
        results: list[str],
    ) -> None:
        self._values, self._ids = values, ids
        self._lines: list[list[int]] = []
        self._held: list[Array] = []  # Lines hold their addresses.
        self._tables, self._groups = {"": 0}, {}
        self._table_count = self._group_count = 0
        for number, name in enumerate(floats):
            self._tables[name] = self._table(Line.INPUT, 0, _width(values[name].shape), number)
        for step in steps:
            result = step.run(*[values[name] for name in step.inputs])
            self._write(step, result)
            values[step.outputs[0]] = result.whole(1) if isinstance(result, Rows) else result
        self._lines += [[Line.RESULT, 0, 0, self._tables[name]] for name in results]
        self.lines = np.array([n + [0] * (LINE_LENGTH - len(n)) for n in self._lines], np.int64)
        self.shapes = [(-1, *values[name].shape[1:]) for name in results]
        del self._values

    def _write(self, step: Step, result: Any) -> None:
        (name,), options = step.outputs, step.options
        a, b, c, d, *_ = inputs = step.inputs + [""] * 6
        table, edges = self._table_of, self._edges_of
        match step.kind:
            case "Group":
                flags = [options.get(each, 0) for each in _GROUP_OPTIONS]
                operands = *map(self._ids.index, (a, b, c)), table(d), *flags
                made = self._table(Line.GROUP, grouping.grouping_kernel(), 1, *operands)
                self._groups[name] = self._next_group()
            case "ByPosition":
                self._groups[name] = self._by_position(edges(a))
                return
            case "Carried":
                made = table(a)
            case "LoopWeights":
                operands = (
                    *map(self._ids.index, (a, b, c)),
                    table(d),
                    self._number(options.get("fill", 0)),
                )
                made = self._table(Line.LOOP_WEIGHTS, grouping.loop_kernel(), 1, *operands)
            case "AtSources":
                operands = edges(a), table(b), table(c)
                made = self._table(Line.AT_SOURCES, grouping.taking_kernel(), 1, *operands)
            case "Degrees":
                made = self._table(Line.DEGREES, grouping.degree_kernel(), 1, edges(a), table(b))
            case "Arithmetic":
                operands = ARITHMETIC.index(options["kind"]), table(a), table(b)
                made = self._table(Line.ARITHMETIC, factors.arithmetic_kernel(), 1, *operands)
            case "EdgeSoftmax":
                listed = edges(a) if c else self._by_position(edges(a))
                operands = listed, table(b), table(c), *map(self._number, result.numbers)
                made = self._table(Line.SOFTMAX, result.kernel, result.widest, *operands)
            case "Reduce":
                finish = self._number(result.if_empty), result.span, options.get("relu", 0)
                operands = edges(a), *map(table, inputs[1:7]), *finish
                made = self._table(Line.REDUCE, result.kernel, _width(result.shape), *operands)
            case "Linear":
                weight = self._values[b]
                kernel, panels = linear.product_kernel(weight.lanes), self._constant(weight.panels)
                operands = table(a), panels, table(c), table(d), options.get("relu", 0)
                made = self._table(Line.LINEAR, kernel, weight.width, *operands)
            case "View":
                made = self._table(Line.COPY, 0, 0, table(a))
        self._tables[name] = made

    def _table(self, line: Line, kernel: Any, width: int, *operands: int) -> int:
        """Add a line that makes a table, and return that table's number."""
        self._lines.append([line, kernel and address_of(kernel), width, *operands])
        self._table_count += 1
        return self._table_count

    def _next_group(self) -> int:
        self._group_count += 1
        return self._group_count

    def _table_of(self, name: str) -> int:
        if name not in self._tables:
            self._tables[name] = self._constant(self._values[name])
        return self._tables[name]

    def _edges_of(self, name: str) -> int:
        if name not in self._groups:
            edges: Edges = self._values[name]
            lists = (
                edges.begins,
                edges.sources,
                edges.sources if edges.positions is None else edges.positions,
            )
            self._lines.append(
                [Line.EDGES, 0, 0, *map(self._address, lists), edges.rows, edges.reach]
            )
            self._groups[name] = self._next_group()
        return self._groups[name]

    def _by_position(self, group: int) -> int:
        self._lines.append([Line.BY_POSITION, 0, 0, group])
        return self._next_group()

    def _number(self, number: float) -> int:
        return self._constant(np.array([number], np.float32))

    def _constant(self, array: Array) -> int:
        array = np.ascontiguousarray(array, np.float32)
        return self._table(Line.CONSTANT, 0, _width(array.shape), self._address(array), len(array))

    def _address(self, array: Array) -> int:
        self._held.append(array)
        return int(array.ctypes.data)


def _width(shape: tuple[int, ...]) -> int:
    require(width := math.prod(shape[1:]))
    return width
