"""Smaller weights. They are rounded in the model, stored compactly, and widened again at load.

So all arithmetic stays float32, degrees and sums included, and the file can be held to the rounded
model as strictly as a float32 file is held to the original.
"""

from dataclasses import replace

import numpy as np
import torch

from gcn_export.signature.model_under_test import ModelUnderTest
from gcn_export.signature.working_copy import duplicate
from gcn_runtime import InputError
from gcn_runtime.contract import Array

PRECISIONS = ("fp32", "fp16", "int8")
SMALLEST = 64  # Smaller tensors, and vectors such as biases, are not worth rounding.
INT8_LIMIT = 127


def with_rounded_weights(subject: ModelUnderTest, precision: str) -> ModelUnderTest:
    if precision not in PRECISIONS:
        raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
    if precision == "fp32":
        return subject
    model = duplicate(subject.model)
    for parameter in model.parameters():
        if parameter.layout == torch.strided and is_worth_rounding(
            weights := parameter.numpy(force=True)
        ):
            axis = int(np.argmin([size if size > 1 else np.inf for size in weights.shape[:2]]))
            stored, scale = compact(weights, precision, axis)
            parameter.data = torch.tensor(stored.astype(np.float32) * scale)
    return replace(subject, model=model).amended(precision=precision)


def is_worth_rounding(weights: Array) -> bool:
    if weights.dtype != np.float32 or weights.ndim < 2 or weights.size < SMALLEST:
        return False
    return bool(np.abs(weights).max() <= np.finfo(np.float16).max)


def compact(weights: Array, precision: str, axis: int) -> tuple[Array, Array]:
    """What to store, and the float32 scale that restores it; int8 has a scale along `axis`."""
    if precision == "fp16":
        return weights.astype(np.float16), np.ones((), np.float32)
    others = tuple(other for other in range(weights.ndim) if other != axis)
    mantissa, exponent = np.frexp(np.abs(weights).max(others, keepdims=True) / INT8_LIMIT)
    # With 16 bits of mantissa, scale * 127 is exact, so rounding twice changes nothing.
    scale = np.ldexp(np.round(mantissa * 2**16), exponent - 16).astype(np.float32)
    scale[scale == 0] = 1
    return np.round(weights / scale).astype(np.int8), scale
