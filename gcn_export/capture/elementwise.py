"""Element-wise functions whose stock translations lose PyTorch's values somewhere in float32.

Most round a small result against 1, or overflow on the way to a finite one. So do ONNX Runtime's
own `Sigmoid`, `Elu`, `Selu` and `Celu`, which are therefore not used. Its `Softplus` is slow.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from onnxscript import opset18

from gcn_export.internals import aten_div_mode
from gcn_export.ir.reading import made_by

op: Any = opset18
aten = torch.ops.aten
Value = Any

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def sigmoid(self: Value) -> Value:
    return op.Reciprocal(op.Add(op.Exp(op.Neg(self)), 1.0))


def silu(self: Value) -> Value:
    return op.Div(self, op.Add(op.Exp(op.Neg(self)), 1.0))


def glu(self: Value, dim: int = -1) -> Value:
    values, gates = op.Split(self, axis=dim, num_outputs=2)
    return op.Mul(values, sigmoid(gates))


def log_sigmoid(self: Value) -> Value:
    return op.Sub(op.Min(self, 0.0), _above_relu(self))


def softplus(self: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    x = _times(self, beta)
    smooth = _times(op.Add(op.Relu(x), _above_relu(x)), 1 / beta)
    if beta == 1 and threshold >= 20:  # From there on, it rounds to x anyway.
        return smooth
    return op.Where(op.Greater(x, float(threshold)), self, smooth)


def mish(self: Value) -> Value:
    return op.Mul(self, op.Tanh(softplus(self)))


def _above_relu(x: Value) -> Value:
    """`log1p(exp(-|x|))`, which unlike `log1p` itself meets no infinity."""
    return op.Sub(*_log_and_excess(op.Exp(op.Neg(op.Abs(x)))))


def _log_and_excess(x: Value) -> tuple[Value, Value]:
    """`log(1 + x)`, and what the rounding of that sum added to it."""
    total = op.Add(x, 1.0)
    return op.Log(total), op.Div(op.Sub(op.Sub(total, 1.0), x), total)


def log1p(self: Value) -> Value:
    log, excess = _log_and_excess(self)
    return op.Sub(log, _unless_nan(excess, 0.0))


def expm1(self: Value) -> Value:
    """e^x - 1 = tanh(x / 2) (e^x + 1), in which nothing cancels."""
    return op.Mul(op.Tanh(op.Mul(self, 0.5)), op.Add(op.Exp(self), 1.0))


def elu(self: Value, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Value:
    negative = expm1(_times(op.Min(self, 0.0), input_scale))
    return op.Add(_times(op.Relu(self), scale), _times(negative, alpha * scale))


def celu(self: Value, alpha: float = 1.0) -> Value:
    return elu(self, alpha, 1.0, 1 / alpha)


def selu(self: Value) -> Value:
    return elu(self, SELU_ALPHA, SELU_SCALE)


def logaddexp(self: Value, other: Value) -> Value:
    return op.Add(op.Max(self, other), log1p(op.Exp(_negative_gap(self, other))))


def logaddexp2(self: Value, other: Value) -> Value:
    smaller = op.Exp(op.Mul(_negative_gap(self, other), math.log(2)))
    return op.Add(op.Max(self, other), op.Div(log1p(smaller), math.log(2)))


def erfc(self: Value) -> Value:
    tail = op.Mul(_scaled_tail(op.Abs(self)), op.Exp(op.Neg(op.Mul(self, self))))
    return op.Where(op.Less(self, 0.0), op.Sub(2.0, tail), tail)


def erfcx(self: Value) -> Value:
    tail = _scaled_tail(op.Abs(self))
    return op.Where(op.Less(self, 0.0), op.Sub(op.Mul(op.Exp(op.Mul(self, self)), 2.0), tail), tail)


def atan2(self: Value, other: Value) -> Value:
    # A reciprocal tells -0 from 0, and `Sign` settles 0 / 0 and inf / inf.
    is_left, is_below = (op.Less(op.Add(v, op.Reciprocal(v)), 0.0) for v in (other, self))
    if made_by(other, "ReduceSum"):  # torch starts a sum from 0, so it never gives -0.
        is_left = op.Less(other, 0.0)
    ratio = op.Abs(op.Div(self, other))
    angle = op.Atan(_unless_nan(ratio, op.Abs(op.Mul(op.Sign(self), op.Sign(other)))))
    angle = op.Where(is_left, op.Sub(math.pi, angle), angle)
    return op.Where(is_below, op.Neg(angle), angle)


def remainder(self: Value, other: Value) -> Value:
    if not _is_float(self, other):
        return op.Mod(self, other)
    self, other = _tensors(self, other)
    rest = op.Mod(self, other, fmod=1)
    return op.Where(_differ_in_sign(rest, other), op.Add(rest, other), rest)


def floor_divide(self: Value, other: Value) -> Value:
    """`floor(x / y)` would be one too large where the division rounds up to a whole number."""
    if not _is_float(self, other):
        return op.Div(op.Sub(self, op.Mod(self, other)), other)
    self, other = _tensors(self, other)
    rest = op.Mod(self, other, fmod=1)
    whole = op.Round(op.Div(op.Sub(self, rest), other))
    whole = op.Where(_differ_in_sign(rest, other), op.Sub(whole, 1.0), whole)
    return op.Where(op.Equal(other, 0.0), op.Div(self, other), whole)


def divide(self: Value, other: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(self, other)
    return aten_div_mode(self, other, rounding_mode)


def clamp(self: Value, min: float | None = None, max: float | None = None) -> Value:
    """With one bound, `Clip` would make an infinity finite."""
    self = self if min is None else op.Max(self, op.CastLike(min, self))
    return self if max is None else op.Min(self, op.CastLike(max, self))


def clamp_max(self: Value, max: float) -> Value:
    return clamp(self, None, max)


def sign(self: Value) -> Value:
    return _unless_nan(op.Sign(self), 0.0) if _is_float(self) else op.Sign(self)


def heaviside(self: Value, values: Value) -> Value:
    return op.Where(op.Equal(self, 0), values, op.CastLike(op.Greater(self, 0), self))


def angle(self: Value) -> Value:
    return op.Mul(op.Relu(op.Neg(op.Sign(self))), math.pi)


def logit(self: Value, eps: float | None = None) -> Value:
    self = self if eps is None else clamp(self, eps, 1 - eps)
    return op.Log(op.Div(self, op.Sub(1.0, self)))


def xlogy(self: Value, other: Value) -> Value:
    self, other = _tensors(self, other)
    return _times_log(self, other, op.Log(other))


def xlog1py(self: Value, other: Value) -> Value:
    self, other = _tensors(self, other)
    return _times_log(self, other, log1p(other))


def addcmul(self: Value, tensor1: Value, tensor2: Value, value: float = 1) -> Value:
    return op.Add(self, op.Mul(_times(tensor1, value), tensor2))


def addcdiv(self: Value, tensor1: Value, tensor2: Value, value: float = 1) -> Value:
    return op.Add(self, op.Div(_times(tensor1, value), tensor2))


def _times(x: Value, factor: float) -> Value:
    return x if factor == 1 else op.Mul(x, op.CastLike(factor, x))


def _unless_nan(x: Value, other: Value) -> Value:
    return op.Where(op.IsNaN(x), other, x)


def _times_log(x: Value, y: Value, log: Value) -> Value:
    return op.Where(op.And(op.Equal(x, 0.0), op.Not(op.IsNaN(y))), x, op.Mul(x, log))


def _negative_gap(a: Value, b: Value) -> Value:
    """-|a - b|, and 0 between two equal infinities."""
    return op.Where(op.Equal(a, b), 0.0, op.Neg(op.Abs(op.Sub(a, b))))


def _differ_in_sign(a: Value, b: Value) -> Value:
    return op.Less(op.Mul(op.Sign(a), op.Sign(b)), 0.0)


def _is_float(*values: Value) -> bool:
    return any(value.dtype.is_floating_point() for value in values if hasattr(value, "dtype"))


def _tensors(a: Value, b: Value) -> tuple[Value, Value]:
    """Two operands, of which one may be a Python number."""
    if not hasattr(a, "dtype"):
        return op.CastLike(a, b), b
    return a, b if hasattr(b, "dtype") else op.CastLike(b, a)


def _scaled_tail(x: Value) -> Value:
    """e^(x^2) erfc(x) for x >= 0, as t times a polynomial in t = 2 / (2 + x)."""
    t = op.Div(2.0, op.Add(x, 2.0))
    total, *others = _tail_coefficients()
    for coefficient in others:
        total = op.Add(op.Mul(t, total), coefficient)
    return op.Mul(t, total)


@cache
def _tail_coefficients() -> list[float]:
    t = (1 + np.cos(np.linspace(0, np.pi, 200, endpoint=False))) / 2
    tail = torch.special.erfcx(torch.tensor(2 / t - 2)).numpy()
    return [float(coefficient) for coefficient in np.polyfit(t, tail / t, 10)]


ELEMENTWISE: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([aten.sigmoid.default, aten.special_expit.default], sigmoid),
    **dict.fromkeys([aten.log1p.default, aten.special_log1p.default], log1p),
    **dict.fromkeys([aten.expm1.default, aten.special_expm1.default], expm1),
    **dict.fromkeys([aten.erfc.default, aten.special_erfc.default], erfc),
    **dict.fromkeys([aten.sign.default, aten.sgn.default], sign),
    **dict.fromkeys([aten.logit.default, aten.special_logit.default], logit),
    **dict.fromkeys([aten.clamp.default, aten.clamp_min.default], clamp),
    **dict.fromkeys([aten.div.Tensor_mode, aten.div.Scalar_mode], divide),
    **dict.fromkeys([aten.floor_divide.default, aten.floor_divide.Scalar], floor_divide),
    **dict.fromkeys(
        [aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor], remainder
    ),
    **dict.fromkeys([aten.xlogy.Tensor, aten.xlogy.Scalar_Self, aten.xlogy.Scalar_Other], xlogy),
    aten.special_xlog1py.default: xlog1py,
    aten.special_erfcx.default: erfcx,
    aten.silu.default: silu,
    aten.glu.default: glu,
    aten.log_sigmoid.default: log_sigmoid,
    aten.softplus.default: softplus,
    aten.mish.default: mish,
    aten.elu.default: elu,
    aten.celu.default: celu,
    aten.selu.default: selu,
    aten.logaddexp.default: logaddexp,
    aten.logaddexp2.default: logaddexp2,
    aten.atan2.default: atan2,
    aten.clamp_max.default: clamp_max,
    aten.heaviside.default: heaviside,
    aten.angle.default: angle,
    aten.addcmul.default: addcmul,
    aten.addcdiv.default: addcdiv,
}
