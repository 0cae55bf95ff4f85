"""What a trace recorded about its nodes."""

from typing import Any

import sympy
import torch
from torch.fx import Node

from gcn_export.internals import expression_of


def base_of(node: Node) -> Any:
    is_view = getattr(node.target, "is_view", False)
    return node.args[0] if is_view and isinstance(node.args[0], Node) else None


def value_of(operand: Any) -> Any:
    return operand.meta.get("val") if isinstance(operand, Node) else operand


def shape_of(node: Node) -> tuple[Any, ...]:
    return tuple(getattr(value_of(node), "shape", ()))


def lengths_of(node: Node) -> list[Any]:
    return [as_expression(size) for size in shape_of(node)]


def as_expression(size: Any) -> Any:
    return expression_of(size) if isinstance(size, torch.SymInt) else sympy.sympify(size)


def from_end(node: Node, dim: int) -> int:
    return dim - len(shape_of(node)) if dim >= 0 else dim
