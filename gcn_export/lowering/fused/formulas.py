"""Messages that are a short formula of rows become a program for one kernel."""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.linear import Linear
from gcn_export.ir.reading import axis_of, dims, operands
from gcn_export.ir.row_steps import row_inputs, row_width
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.fused.steps import step
from gcn_export.lowering.tiled.messages import Deferred
from gcn_runtime.engines.fused.plan import INSTRUCTIONS, MOST_TABLES

LANES = 8
DEEPEST = 16  # A deeper product is quicker in ONNX Runtime.
FIRST_ROW, OWN_ROW, FIRST_IDS = range(3)


@rule("Messages")
def lower_formula(node: ir.Node, ops: Ops, *, deferred: Deferred) -> ir.Value:
    edges, messages = operands(node)
    if row_width(messages) % LANES:
        raise Refused(f"the width is no multiple of {LANES}")
    program = _Program(ops, messages, deferred)
    if len(program.tables) > MOST_TABLES:
        raise Refused("the formula reads too many tables")
    row = dims(messages)[1:]
    forms = {"transposed": ops.Transpose, "spread": lambda value: ops.Expand(value, [1, *row])}
    tables = [forms[form](value) if form else value for value, form in program.tables]
    inputs = [edges, *tables, *program.ids]
    return step(ops, "Formula", *inputs, program=program.numbers, tables=len(tables), row=row)


class _Program:
    """The instructions for a deferred value, as the engine's `Formula` describes them."""

    def __init__(self, ops: Ops, messages: ir.Value, deferred: Deferred) -> None:
        self.numbers: list[int] = []
        self.tables: dict[tuple[ir.Value, str], int] = {}
        self.ids: dict[ir.Value, int] = {}
        self._row, self._deferred = dims(messages)[1:], deferred
        self._ones = ops.constant(np.ones((1, *self._row)))  # It spreads a column over a row.
        self._results: dict[ir.Value, int] = {}
        self._result(messages)

    def _result(self, value: ir.Value) -> int:
        if value.dtype == ir.DataType.FLOAT and dims(value)[1:] == (1,) and len(self._row) == 1:
            return self._emit("MatMul", self._table(value), self._table(self._ones))
        if value.dtype != ir.DataType.FLOAT or dims(value)[1:] != self._row:
            raise Refused("not all rows in the formula are floats of one shape")
        if value not in self._results:
            node = value.producer() if value in self._deferred else None
            self._results[value] = (
                self._computed(node) if node else self._emit("Gather", self._table(value), OWN_ROW)
            )
        return self._results[value]

    def _computed(self, node: ir.Node) -> int:
        inputs, rows = operands(node), row_inputs(node)
        if node.op_type == "Gather" and axis_of(node) == 0 and len(dims(inputs[1])) == 1:
            ids = self.ids.setdefault(inputs[1], len(self.ids))
            return self._emit("Gather", self._table(inputs[0]), FIRST_IDS + ids)
        linear = Linear.of(node)
        if linear and linear.widths[0] <= DEEPEST and linear.x not in self._deferred:
            weight = self._table(linear.weight, "transposed" if linear.transposed else "")
            product = self._emit("MatMul", self._table(linear.x), weight)
            if linear.bias is None:
                return product
            return self._emit("Add", product, self._same_for_all(linear.bias))
        if node.op_type not in INSTRUCTIONS or node.op_type in ("Gather", "MatMul"):
            raise Refused(f"the kernel has no such {node.op_type}")
        results = [self._result(v) if v in rows else self._same_for_all(v) for v in inputs]
        return self._emit(node.op_type, results[0], results[-1])

    def _same_for_all(self, value: ir.Value) -> int:
        if dims(value)[: -len(self._row)] not in ((), (1,)):
            raise Refused("a term is neither one row nor a row for each edge")
        return self._emit("Gather", self._table(value, "spread"), FIRST_ROW)

    def _table(self, value: ir.Value, form: str = "") -> int:
        return self.tables.setdefault((value, form), len(self.tables))

    def _emit(self, name: str, a: int, b: int) -> int:
        self.numbers += [INSTRUCTIONS.index(name), a, b]
        return len(self.numbers) // 3 - 1
