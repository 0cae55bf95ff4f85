"""Seeing through the reshapes and broadcasts in which PyTorch wraps simple things."""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import constant, dims, made_by, operands, same_size

_RESHAPES = ("Reshape", "Unsqueeze", "Squeeze")


def fill_of(value: ir.Value | None) -> float | None:
    """The number that fills all of `value`, as after `zeros`, `ones_like` or `full`."""
    if (array := constant(value)) is not None:
        return float(array.flat[0]) if array.size and (array == array.flat[0]).all() else None
    if node := made_by(value, "ConstantOfShape"):
        tensor = node.attributes.get_tensor("value")
        return 0.0 if tensor is None else float(tensor.numpy().flat[0])
    if node := made_by(value, "Expand", "Tile", "Gather", "Compress", "Transpose", *_RESHAPES):
        return fill_of(node.inputs[0])
    if node := made_by(value, "Cast"):
        return fill if (fill := fill_of(node.inputs[0])) in (0, 1) else None
    node = made_by(value, "Concat", "ScatterElements")
    if node is None or node.attributes.get_string("reduction", "none") != "none":
        return None
    fills = set(map(fill_of, node.inputs if node.op_type == "Concat" else node.inputs[::2]))
    return fills.pop() if len(fills) == 1 else None


def unexpanded(value: ir.Value) -> ir.Value:
    """`value` before `expand` or `repeat` stretched its axes of length 1."""
    while node := made_by(value, "Expand", "Tile"):
        inner = operands(node)[0]
        if node.op_type == "Tile" and not _only_stretches(node):
            break
        value = inner
    return value


def unshaped(value: ir.Value) -> ir.Value:
    """`value` before it was reshaped."""
    while node := made_by(value, *_RESHAPES):
        value = operands(node)[0]
    return value


def lies_along(value: ir.Value, axis: int, rank: int) -> bool:
    """Whether `value`, broadcast to `rank` axes, varies along `axis` and no other."""
    inner = unexpanded(value)
    shape = (1,) * (rank - len(dims(inner))) + dims(inner)
    return inner.shape is not None and all(
        (size != 1) == (n == axis) for n, size in enumerate(shape)
    )


def as_vector(ops: Ops, value: ir.Value) -> ir.Value:
    """The one-dimensional form of a value that `lies_along` an axis."""
    value = inner = unexpanded(value)
    while len(dims(inner)) != 1 and (node := made_by(inner, *_RESHAPES)):
        inner = operands(node)[0]
    if len(dims(inner)) == 1:
        return inner
    vector = ops.Reshape(value, [-1])
    length = [size for size in dims(value) if size != 1] or [1]
    vector.shape, vector.type = ir.Shape(length), value.type
    return vector


def factors_of(value: ir.Value) -> list[ir.Value]:
    """The factors of a product, through every `*` whose result has the rank of `value`."""
    node = made_by(value, "Mul")
    if node is None:
        return [value]
    return [
        factor
        for side in operands(node)
        for factor in (factors_of(side) if _same_layout(side, value) else [side])
    ]


def product(ops: Ops, factors: list[ir.Value | None]) -> ir.Value | None:
    """The product of the factors that are not None. Without any, None, which stands for 1."""
    result = None
    for factor in filter(None, factors):
        if result is not None:
            widest = max(result, factor, key=lambda each: len(dims(each)))
            factor = ops.Mul(result, factor)
            factor.shape, factor.type = widest.shape, widest.type
        result = factor
    return result


def is_arange(value: ir.Value | None) -> bool:
    """Whether `value` is 0, 1, 2 and so on."""
    if (array := constant(value)) is not None:
        return (
            array.ndim == 1 and array.dtype.kind == "i" and np.array_equal(array, range(len(array)))
        )
    node = made_by(value, "Range")
    return node is not None and fill_of(node.inputs[0]) == 0 and fill_of(node.inputs[2]) == 1


def before_loops(ids: ir.Value | None, nodes: object) -> ir.Value | None:
    """The `edges` of `cat([edges, arange(nodes)])`, which is how self-loops are appended."""
    node = made_by(ids, "Concat")
    if node is None or len(node.inputs) != 2 or not is_arange(node.inputs[1]):
        return None
    return node.inputs[0] if same_size(dims(node.inputs[1])[0], nodes) else None


def _only_stretches(tile: ir.Node) -> bool:
    before, after = dims(tile.inputs[0]), dims(tile.outputs[0])
    if not before or len(before) != len(after):
        return False
    repeats = constant(tile.inputs[1])
    if repeats is not None:
        return all(size == 1 or times == 1 for size, times in zip(before, repeats, strict=True))
    return all(a == 1 or same_size(a, b) for a, b in zip(before, after, strict=True))


def _same_layout(a: ir.Value, b: ir.Value) -> bool:
    return [size == 1 for size in dims(a)] == [size == 1 for size in dims(b)]
