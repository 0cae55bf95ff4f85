"""What follows a `Reduce` or a `Linear` row by row goes into it, while the row is in registers."""

from itertools import zip_longest
from typing import Any

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import fill_of, product
from gcn_export.ir.reading import dims, made_by, operands, same_shape, static_size, used_once
from gcn_export.ir.rules import rule
from gcn_export.lowering.fused.steps import step

_INPUTS = {
    "Reduce": ("edges", "x", "weights", "own", "scale", "bias", "addend"),
    "Linear": ("x", "weight", "bias", "addend"),
}
LARGEST_FACTOR = 2**10  # A factor that is moved must not make anything overflow.


def _unfinished(value: ir.Value, *kinds: str) -> dict[str, Any] | None:
    """The name, inputs and attributes of the step that gives `value`, if more can go into it."""
    node = made_by(value, *kinds or _INPUTS)
    if node is None or not used_once(value) or "relu" in node.attributes:
        return None
    inputs = dict(zip_longest(_INPUTS[node.op_type], node.inputs))
    return {"name": node.op_type, **inputs, **{key: a.value for key, a in node.attributes.items()}}


def _emit(ops: Ops, parts: dict[str, Any], **changes: Any) -> ir.Value:
    parts = parts | changes
    name = parts.pop("name")
    return step(ops, name, *[parts.pop(key) for key in _INPUTS[name]], **parts)


@rule("Reshape")
def absorb_joining_of_heads(node: ir.Node, ops: Ops) -> ir.Value | None:
    heads, joined = operands(node)[0], node.outputs[0]
    parts, width = _unfinished(heads, "Reduce"), static_size(dims(heads)[1:])
    if parts is None or parts["addend"] or not width:
        return None
    return _emit(ops, parts, flatten=True) if dims(joined)[1:] == (width,) else None


@rule("Mul")
def absorb_factor(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`(1 - alpha) * sum`, as in APPNP."""
    for rows, factor in (operands(node), operands(node)[::-1]):
        parts, size = _unfinished(rows, "Reduce"), abs(fill_of(factor) or 0)
        if parts is None or factor.shape != () or parts["bias"] or parts["addend"]:
            continue
        if 1 / LARGEST_FACTOR < size < LARGEST_FACTOR:
            return _emit(ops, parts, scale=product(ops, [parts["scale"], factor]))
    return None


@rule("Add")
def absorb_term(node: ir.Node, ops: Ops) -> ir.Value | None:
    for rows, term in (operands(node), operands(node)[::-1]):
        if (parts := _unfinished(rows)) is None or len(dims(rows)) < 2:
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
    parts = _unfinished(operands(node)[0])
    return None if parts is None else _emit(ops, parts, relu=True)


FINISHING = (absorb_joining_of_heads, absorb_factor, absorb_term, absorb_relu)
