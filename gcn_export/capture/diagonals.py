"""Idioms on the diagonal of a dense matrix that torch cannot trace, or ONNX cannot express."""

from typing import Any

import torch
from torch import Tensor

from gcn_export.capture.diagnosis import Untraceable

_KEEP_ZEROS = ("sqrt", "float", "to", "clone")


def remember_diagonal(name: str, args: Any, result: Any) -> None:
    """Mark the result of `torch.diag(vector)`, and what is still diagonal after it."""
    is_made = name in ("diag", "diag_embed") and len(args) == 1 and result.dim() > args[0].dim()
    if is_made or (name in _KEEP_ZEROS and args and hasattr(args[0], "is_diagonal")):
        result.is_diagonal = True


def inverse(matrix: Tensor) -> Tensor:
    if not hasattr(matrix, "is_diagonal"):
        raise Untraceable(
            "inverts a matrix, which ONNX cannot do",
            "For a degree matrix, invert the vector of degrees before torch.diag",
        )
    result = torch.diag_embed(1 / matrix.sum(-1))
    result.is_diagonal = True  # type: ignore[attr-defined]
    return result


def fill_diagonal_(matrix: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    if matrix.dim() != 2 or wrap:
        return matrix.fill_diagonal_(fill_value, wrap)
    on_diagonal = torch.arange(matrix.size(0))[:, None] == torch.arange(matrix.size(1))
    return matrix.masked_fill_(on_diagonal, fill_value)
