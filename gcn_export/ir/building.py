"""Adding nodes to a graph."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from gcn_export.ir.reading import same_size
from gcn_runtime.contract import Array

DOMAIN = "gcn_export"
"""The domain of `Aggregate` and `Coalesce`, the two operators that no finished file holds."""

# Unique across a graph and its subgraphs. No argument of a model can have such a name.
_NAMES = map(":{}".format, itertools.count())


def fresh_name() -> str:
    return next(_NAMES)


class Ops:
    """Adds nodes to a graph: `ops.Gather(x, ids, axis=0)`. Numbers and lists become constants."""

    def __init__(self, graph: ir.Graph, before: ir.Node | None = None, scope: str = "") -> None:
        self.graph = graph
        self._before = before
        self._scope = scope if before is None else (before.name or "").rpartition("/")[0]

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        return lambda *inputs, **attributes: self.node(op_type, inputs, attributes)[0]

    def node(
        self,
        op_type: str,
        inputs: Sequence[Any],
        attributes: dict[str, Any],
        outputs: int = 1,
        domain: str = "",
    ) -> Sequence[ir.Value]:
        values = [v if v is None or isinstance(v, ir.Value) else self.constant(v) for v in inputs]
        name = f"{self._scope}/{op_type}".lstrip("/")
        node = ir.node(op_type, values, attributes, domain=domain, num_outputs=outputs, name=name)
        for output in node.outputs:
            output.name = fresh_name()
        if self._before is None:
            self.graph.append(node)
        else:
            self.graph.insert_before(self._before, node)
        return node.outputs

    def constant(self, value: Any) -> ir.Value:
        array = np.asarray(value)
        if array.dtype.kind == "i" and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.int64)  # Before numpy 2, Windows would choose int32.
        return self.exactly(array.astype(np.float32) if array.dtype == np.float64 else array)

    def exactly(self, array: Array) -> ir.Value:
        """A constant of the array's own type."""
        tensor = ir.tensor(array)
        (output,) = self.node("Constant", [], {"value": tensor})
        output.const_value, output.shape, output.dtype = tensor, tensor.shape, tensor.dtype  # type: ignore[assignment]
        return output

    def full(self, shape: Any, value: Any) -> ir.Value:
        """`value` is a numpy scalar, whose type the result has."""
        return self.ConstantOfShape(shape, value=ir.tensor(np.array([value])))

    def length(self, value: ir.Value, axis: int = 0) -> ir.Value:
        """The length of an axis as a tensor [1], if possible without computing `value`."""
        size = None if value.shape is None else value.shape[axis]
        if isinstance(size, int):
            return self.constant([size])
        for given in self.graph.inputs:
            for position, other in enumerate(given.shape or ()):
                if same_size(size, other):
                    return self.Shape(given, start=position, end=position + 1)
        return self.Shape(value, start=axis, end=axis + 1)

    def choose(
        self,
        condition: ir.Value,
        then: Callable[[Ops], Sequence[ir.Value]],
        otherwise: Callable[[Ops], Sequence[ir.Value]],
    ) -> Sequence[ir.Value]:
        branches = {
            "then_branch": self._subgraph([], then),
            "else_branch": self._subgraph([], otherwise),
        }
        return self.node("If", [condition], branches, len(branches["then_branch"].outputs))

    def stack(self, count: ir.Value, item: Callable[[Ops, ir.Value], ir.Value]) -> ir.Value:
        """`np.stack([item(i) for i in range(count)])`. OpenVINO cannot load this as a `Scan`."""
        index, go_on = _variable(ir.DataType.INT64, []), _variable(ir.DataType.BOOL, [])
        body = self._subgraph([index, go_on], lambda ops: [ops.Identity(go_on), item(ops, index)])
        return self.Loop(count, np.array(True), body=body)

    def fold(
        self, count: ir.Value, start: ir.Value, rank: int, step: Callable[..., ir.Value]
    ) -> ir.Value:
        """`for i in range(count): start = step(ops, i, start)`, on floats with `rank` axes."""
        index, go_on = _variable(ir.DataType.INT64, []), _variable(ir.DataType.BOOL, [])
        total = _variable(ir.DataType.FLOAT, [None] * rank)
        body = self._subgraph(
            [index, go_on, total], lambda ops: [ops.Identity(go_on), step(ops, index, total)]
        )
        return self.Loop(count, np.array(True), start, body=body)

    def repeat(
        self,
        condition: ir.Value,
        vectors: Sequence[tuple[ir.Value, ir.DataType]],
        step: Callable[..., Sequence[ir.Value]],
        *,
        most: int,
    ) -> Sequence[ir.Value]:
        """`while condition: condition, *vectors = step(ops, *vectors)`, for at `most` turns."""
        state = [_variable(dtype, [None]) for _, dtype in vectors]
        counters = [_variable(ir.DataType.INT64, []), _variable(ir.DataType.BOOL, [])]
        body = self._subgraph([*counters, *state], lambda ops: step(ops, *state))
        inputs = [most, condition, *(value for value, _ in vectors)]
        return self.node("Loop", inputs, {"body": body}, len(vectors))

    def _subgraph(
        self, inputs: list[ir.Value], build: Callable[[Ops], Sequence[ir.Value]]
    ) -> ir.Graph:
        graph = ir.Graph(inputs, [], nodes=[], name="body")
        graph.outputs.extend(build(Ops(graph, scope=self._scope)))
        return graph


def _variable(dtype: ir.DataType, shape: list[None]) -> ir.Value:
    return ir.Value(name=fresh_name(), type=ir.TensorType(dtype), shape=ir.Shape(shape))
