"""Reading and editing ONNX graphs: the small vocabulary that the passes and lowerings share."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from gcn_runtime.contract import Array

DOMAIN = "gcn_export"
MODULE_OUTPUT = ":output"
"""Marks the value that a module returned, as in `conv1:output2` for its second call."""

SIGNED = "signed"
"""Marks an input that may hold negative numbers."""

_OWN_LENGTH = "rows_of_"
_NEW = ":new"  # No argument of a model can have such a name.
_NAMES = map(f"{_NEW}{{}}".format, itertools.count())  # Unique across a graph and its subgraphs.

Rule = Callable[[ir.Node, "Ops"], ir.Value | None]
"""Returns a value to replace the node's output, or None if it does not apply."""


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
            output.name = next(_NAMES)
        if self._before is None:
            self.graph.append(node)
        else:
            self.graph.insert_before(self._before, node)
        return node.outputs

    def constant(self, value: Any) -> ir.Value:
        array = np.asarray(value)
        if array.dtype.kind == "i" and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.int64)  # Before numpy 2, Windows would choose int32.
        tensor = ir.tensor(array.astype(np.float32) if array.dtype == np.float64 else array)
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
    return ir.Value(name=next(_NAMES), type=ir.TensorType(dtype), shape=ir.Shape(shape))


def allow_overwriting(value: ir.Value, row: Sequence[Any]) -> None:
    """Name the length of `value`. ONNX Runtime scatters in place only if it knows the size."""
    if all(isinstance(size, int) for size in row):
        value.shape, value.dtype = ir.Shape([f"{_OWN_LENGTH}{value.name}", *row]), ir.DataType.FLOAT


def has_own_length(value: ir.Value) -> bool:
    return _OWN_LENGTH in str(value.shape)


def serialized(model: ir.Model) -> bytes:
    """The model as a file, with types and shapes for its inputs and outputs only.

    Traced shapes assume sizes of 2 or more, and ONNX Runtime would plan its memory by them.
    """
    bare = model.clone()
    for graph in bare.graphs():
        for value in (value for node in graph for value in node.outputs):
            is_result = graph is bare.graph and value.is_graph_output() and value.type
            if not (is_result or has_own_length(value)):
                value.shape = value.type = None
    proto = ir.to_proto(bare)
    del proto.graph.value_info[:]
    return bytes(proto.SerializeToString())


def apply(rule: Rule, graph: ir.Graph) -> bool:
    """Try `rule` on each node, and say whether it changed any."""
    changed = False
    for node in list(graph):
        if is_used(node.outputs[0]) and (new := rule(node, Ops(graph, node))) is not None:
            substitute(node.outputs[0], new)
            changed = True
    return changed


def substitute(old: ir.Value, new: ir.Value) -> None:
    """Put `new` in the place of `old`, whose shape it inherits, and whose name if it matters."""
    new.shape, new.type = old.shape or new.shape, old.type or new.type
    producer = old.producer()
    assert producer is not None
    assert producer.graph is not None
    if old.is_graph_output():
        new = Ops(producer.graph, producer).Identity(new)
        new.shape, new.type = old.shape, old.type
    is_new = (new.name or "").startswith(_NEW)
    if old.is_graph_output() or (is_new and MODULE_OUTPUT in (old.name or "")):
        old.name, new.name = next(_NAMES), old.name
    old.replace_all_uses_with(new, replace_graph_outputs=True)
    _remove_if_unused(producer)


def _remove_if_unused(node: ir.Node) -> None:
    pending = [node]
    while pending:
        node = pending.pop()
        if node.graph is not None and not any(map(is_used, node.outputs)):
            pending += filter(None, (value.producer() for value in node.inputs if value))
            node.graph.remove(node, safe=True)


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def used_once(value: ir.Value) -> bool:
    return len(value.uses()) == 1 and not value.is_graph_output()


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that produces `value`, if it is one of `op_types`."""
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in op_types else None


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def constant(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def dims(value: ir.Value | None) -> tuple[Any, ...]:
    """The known shape of `value`; empty for a scalar and for an unknown shape."""
    return tuple(value.shape or ()) if value is not None else ()


def axis_of(node: ir.Node) -> int:
    """The node's `axis` attribute, counted from the front."""
    axis = node.attributes.get_int("axis", 0)
    return axis + len(dims(node.inputs[0])) if axis < 0 else axis


def same_size(a: Any, b: Any) -> bool:
    """Whether two axes are known to have the same length."""
    return a is not None and getattr(a, "value", a) is not None and a == b


def same_shape(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(same_size, a, b))


def reads(node: ir.Node) -> Iterator[ir.Value]:
    """The values that a node depends on, those that its subgraphs capture included."""
    yield from operands(node)
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            for inner in attribute.as_graph():
                yield from reads(inner)


def downstream(
    graph: ir.Graph, sources: Sequence[ir.Value], *, shapes: bool = True
) -> set[ir.Value]:
    """`sources` and what is computed from them; with `shapes=False`, from their contents."""
    reached = set(sources)
    for node in graph:
        if (shapes or node.op_type not in ("Shape", "Size")) and not reached.isdisjoint(
            reads(node)
        ):
            reached.update(node.outputs)
    return reached
