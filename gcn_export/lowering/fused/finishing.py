"""What follows a `Reduce` step row by row goes into it, while the row is still in registers."""

import math
from typing import Any

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import fill_of, product
from gcn_export.ir.reading import dims, made_by, operands, same_shape, used_once
from gcn_export.ir.rules import rule
from gcn_export.lowering.fused.steps import step

_INPUTS = ("edges", "x", "weights", "own", "scale", "bias", "addend")
LARGEST_FACTOR = 2**10  # A factor that is moved must not make anything overflow.


def _open_reduce(value: ir.Value) -> dict[str, Any] | None:
    """The inputs and attributes of the step that gives `value`, if more can go into it."""
    node = made_by(value, "Reduce")
    if node is None or not used_once(value) or "relu" in node.attributes:
        return None
    inputs = dict.fromkeys(_INPUTS) | dict(zip(_INPUTS, node.inputs, strict=False))
    return inputs | {name: attribute.value for name, attribute in node.attributes.items()}


def _emit(ops: Ops, parts: dict[str, Any], **changes: Any) -> ir.Value:
    parts = parts | changes
    return step(ops, "Reduce", *[parts.pop(name) for name in _INPUTS], **parts)


@rule("Reshape")
def absorb_joining_of_heads(node: ir.Node, ops: Ops) -> ir.Value | None:
    heads, joined = operands(node)[0], node.outputs[0]
    parts, row = _open_reduce(heads), dims(heads)[1:]
    if parts is None or parts["addend"] or not all(isinstance(size, int) for size in row):
        return None
    return _emit(ops, parts, flatten=True) if dims(joined)[1:] == (math.prod(row),) else None


@rule("Mul")
def absorb_factor(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`(1 - alpha) * sum`, as in APPNP."""
    for rows, factor in (operands(node), operands(node)[::-1]):
        parts, size = _open_reduce(rows), abs(fill_of(factor) or 0)
        if parts is None or factor.shape != () or parts["bias"] or parts["addend"]:
            continue
        if 1 / LARGEST_FACTOR < size < LARGEST_FACTOR:
            return _emit(ops, parts, scale=product(ops, [parts["scale"], factor]))
    return None


@rule("Add")
def absorb_term(node: ir.Node, ops: Ops) -> ir.Value | None:
    for rows, term in (operands(node), operands(node)[::-1]):
        if (parts := _open_reduce(rows)) is None or len(dims(rows)) < 2:
            continue
        if same_shape(dims(term), dims(rows)) and not parts["addend"]:
            return _emit(ops, parts, addend=term)
        is_row = same_shape(dims(term), dims(rows)[1:]) or same_shape(
            dims(term), (1, *dims(rows)[1:])
        )
        if is_row and not parts["bias"]:
            return _emit(ops, parts, bias=term)
    return None


@rule("Relu")
def absorb_relu(node: ir.Node, ops: Ops) -> ir.Value | None:
    parts = _open_reduce(operands(node)[0])
    return None if parts is None else _emit(ops, parts, relu=True)


FINISHING = (absorb_joining_of_heads, absorb_factor, absorb_term, absorb_relu)
