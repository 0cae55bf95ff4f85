"""Questions about the nodes and values of a graph."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import onnx_ir as ir

from gcn_runtime.contract import Array


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def used_once(value: ir.Value) -> bool:
    return len(value.uses()) == 1 and not value.is_graph_output()


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that produces `value`, if it is one of `op_types`."""
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in op_types else None


def fed_by(node: ir.Node | None, *op_types: str) -> ir.Node | None:
    """The node that produces the first input of `node`, if it is one of `op_types`."""
    return None if node is None else made_by(node.inputs[0], *op_types)


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def constant(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def dims(value: ir.Value | None) -> tuple[Any, ...]:
    """The known shape of `value`; empty for a scalar and for an unknown shape."""
    return tuple(value.shape or ()) if value is not None else ()


def static_size(shape: Sequence[Any]) -> int:
    """The number of elements, or 0 if that varies."""
    return math.prod(shape) if all(isinstance(size, int) for size in shape) else 0


def axis_of(node: ir.Node) -> int:
    """The node's `axis` attribute, counted from the front."""
    axis = node.attributes.get_int("axis", 0)
    return axis + len(dims(node.inputs[0])) if axis < 0 else axis


def is_known_size(size: Any) -> bool:
    """Whether the length of an axis is a number or has a name."""
    return getattr(size, "value", size) is not None


def same_size(a: Any, b: Any) -> bool:
    """Whether two axes are known to have the same length."""
    return is_known_size(a) and a == b


def same_shape(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(same_size, a, b, strict=True))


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


def upstream(graph: ir.Graph, results: Sequence[ir.Value]) -> set[ir.Node]:
    """The nodes that `results` are computed by."""
    wanted, found = set(results), set()
    for node in reversed(graph):
        if not wanted.isdisjoint(node.outputs):
            found.add(node)
            wanted.update(reads(node))
    return found
