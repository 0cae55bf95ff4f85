"""Writing steps as the lines that `player` describes."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import factors, grouping, linear, require
from gcn_runtime.engines.fused.blocks import Rows
from gcn_runtime.engines.fused.compiling import address_of
from gcn_runtime.engines.fused.plan import ARITHMETIC
from gcn_runtime.engines.fused.steps import Step, Values
from gcn_runtime.engines.fused.tapes.player import LINE_LENGTH, MOST_INPUTS, Line


class Program:
    """Runs the steps once in the usual way, which checks every width and chooses every kernel.

    Attributes:
        lines: What the player runs, given `floats` and `ids` at the ends of its tuples.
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
        self._values = values
        self._ids = {name: place for place, name in enumerate(ids, MOST_INPUTS - len(ids))}
        self._lines: list[list[int]] = []
        self._held: list[Array] = []  # Lines hold their addresses.
        self._tables = {"": 0}
        self._lists: dict[str, int] = {}
        self._groups: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        for name in {name: None for step in steps for name in step.inputs}:
            if type(edges := values.get(name)) is grouping.Edges:
                self._groups[name] = self._known_group(edges)
        for place, name in enumerate(floats, MOST_INPUTS - len(floats)):
            self._tables[name] = self._table(Line.INPUT, None, _width(values[name].shape), place)
        for step in steps:
            result = step.run(*[values[name] for name in step.inputs])
            self._write(step, result)
            values[step.outputs[0]] = result.whole(1) if isinstance(result, Rows) else result
        self._lines += [[Line.RESULT, 0, 0, self._tables[name]] for name in results]
        self.lines = np.array([n + [0] * (LINE_LENGTH - len(n)) for n in self._lines], np.int64)
        self.shapes = [(-1, *values[name].shape[1:]) for name in results]
        del self._values

    def _write(self, step: Step, result: Any) -> None:
        name, source = step.outputs[0], step.inputs[0]
        match step.kind:
            case "Row":
                rows = len(self._values[source])
                operands = self._ids[source], step.options["number"] % rows, rows
                self._lists[name] = self._added("lists", Line.ROW, *operands)
            case "Shape":
                self._lists[name] = self._added("lists", Line.LENGTH, self._table_of(source))
            case "ByPosition":
                self._groups[name] = self._added("groups", Line.BY_POSITION, self._groups[source])
            case "Carried":
                self._tables[name] = self._tables[source]
            case _:
                self._tables[name] = self._table(*self._call(step, result))
        if step.kind == "Group":  # Its table holds the weights that it carries.
            self._counts["groups"] += 1
            self._groups[name] = self._counts["groups"]

    def _call(self, step: Step, result: Any) -> tuple[Any, ...]:
        """A line, its kernel, the width of its table, and its operands."""
        a, b, c, d, *_ = inputs = step.inputs + [""] * 6
        table, edges, options = self._table_of, self._groups.get(a), defaultdict(int, step.options)
        match step.kind:
            case "Group":
                listed = *map(self._list_of, (a, b, c)), table(d)
                flags = options["square"], options["drop_loops"], options["add_loops"]
                return Line.GROUP, grouping.grouping_kernel(), 1, *listed, *flags
            case "LoopWeights":
                listed, fill = (*map(self._list_of, (a, b, c)), table(d)), options["fill"]
                return Line.LOOP_WEIGHTS, grouping.loop_kernel(), 1, *listed, self._number(fill)
            case "AtSources":
                return Line.AT_SOURCES, grouping.taking_kernel(), 1, edges, table(b), table(c)
            case "Degrees":
                return Line.DEGREES, grouping.degree_kernel(), 1, edges, table(b)
            case "Arithmetic":
                kind, four = ARITHMETIC.index(options["kind"]), map(table, (step.inputs * 4)[:4])
                return Line.ARITHMETIC, factors.arithmetic_kernel(), 1, kind, *four
            case "EdgeSoftmax":
                edges = edges if c else self._added("groups", Line.BY_POSITION, self._groups[a])
                scores = table(b), table(c), *map(self._number, result.numbers)
                return Line.SOFTMAX, result.kernel, result.widest, edges, *scores
            case "Reduce":
                tables = *map(table, inputs[1:7]), self._number(result.if_empty)
                width, relu = _width(result.shape), options["relu"]
                return Line.REDUCE, result.kernel, width, edges, *tables, result.span, relu
        weight = self._values[b]
        operands = table(a), self._constant(weight.panels), table(c), table(d), options["relu"]
        return Line.LINEAR, linear.product_kernel(weight.lanes), weight.width, *operands

    def _added(
        self, to: str, line: Line, *operands: int, kernel: Any = None, width: int = 0
    ) -> int:
        """Add a line, and return the number that its result has in the player's list."""
        self._lines.append([line, address_of(kernel) if kernel else 0, width, *operands])
        self._counts[to] += 1
        return self._counts[to]

    def _table(self, line: Line, kernel: Any, width: int, *operands: int) -> int:
        return self._added("tables", line, *operands, kernel=kernel, width=width)

    def _table_of(self, name: str) -> int:
        if name not in self._tables:
            self._tables[name] = self._constant(self._values[name])
        return self._tables[name]

    def _list_of(self, name: str) -> int:
        if name not in self._lists:
            self._lists[name] = self._added("lists", Line.ROW, self._ids[name], 0, 1)
        return self._lists[name]

    def _known_group(self, edges: grouping.Edges) -> int:
        positions = edges.sources if edges.positions is None else edges.positions
        self._held += (lists := [edges.begins, edges.sources, positions])
        places = *(each.ctypes.data for each in lists), *map(len, lists)
        return self._added("groups", Line.KNOWN_GROUP, *places, edges.reach)

    def _number(self, number: float) -> int:
        return self._constant(np.array([number], np.float32))

    def _constant(self, array: Array) -> int:
        self._held.append(array := np.ascontiguousarray(array, np.float32))
        return self._table(Line.CONSTANT, None, _width(array.shape), array.ctypes.data, len(array))


def _width(shape: tuple[int, ...]) -> int:
    require(width := math.prod(shape[1:]))
    return width
