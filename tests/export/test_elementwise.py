"""Each element-wise function that can be exported, against PyTorch over the whole float32 range."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy.ndimage import maximum_filter1d
from torch import special
from torch.nn import functional as F

from gcn_export.capture import capture
from gcn_export.ir.canonical import canonicalize
from gcn_export.ir.serializing import serialized
from gcn_export.survey import read_signature
from gcn_runtime.engines.onnx_runtime import Engine

names_in = str.split
UNARY = {
    **{
        name: getattr(torch, name)
        for name in names_in("""
            abs acos acosh angle asin asinh atan atanh ceil cos cosh deg2rad erf erfc exp exp2
            expm1 floor frac isfinite isinf isnan isneginf isposinf log log10 log1p log2 logit
            nan_to_num neg rad2deg reciprocal round rsqrt sgn sigmoid sign signbit sin sinc sinh
            sqrt square tan tanh trunc
        """)
    },
    **{
        name: getattr(F, name)
        for name in names_in("""
            celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish
            relu relu6 selu silu softplus softshrink softsign tanhshrink
        """)
    },
    **{
        f"special.{name}": getattr(special, name)
        for name in names_in("""
            entr erfc erfcx expit expm1 log1p log_ndtr logit ndtr sinc
        """)
    },
    "celu, alpha": lambda x: F.celu(x, 0.3),
    "clamp": lambda x: x.clamp(-1e-20, 1e20),
    "clamp, min": lambda x: x.clamp(min=1),
    "clamp, max": lambda x: x.clamp(max=-1),
    "clamp_max": lambda x: x.clamp_max(1e-30),
    "clamp_min": lambda x: x.clamp_min(1e-30),
    "elu, alpha": lambda x: F.elu(x, 0.3),
    "gelu, tanh": lambda x: F.gelu(x, approximate="tanh"),
    "glu": lambda x: F.glu(torch.cat([x.tanh(), x], 1)),
    "logit, eps": lambda x: x.logit(1e-6),
    "prelu": lambda x: F.prelu(x, x.new_full((1,), 0.2)),
    "round, decimals": lambda x: x.round(decimals=2),
    "softplus, beta": lambda x: F.softplus(x, beta=3, threshold=5),
    "softplus, negative beta": lambda x: F.softplus(x, beta=-0.5),
    "threshold": lambda x: F.threshold(x, 0.5, -2),
    "x + 1e-30": lambda x: x + 1e-30,
    "x / 3": lambda x: x / 3,
    "1 - x": lambda x: 1 - x,
    "x % 0.3": lambda x: x % 0.3,
    "x // 0.1": lambda x: x // 0.1,
    "7 % x": lambda x: 7 % x,
    "integers, %": lambda x: x.nan_to_num().clamp(-1e9, 1e9).long() % -7,
    "integers, //": lambda x: x.nan_to_num().clamp(-1e9, 1e9).long() // 7,
    "integers, sigmoid": lambda x: x.nan_to_num().clamp(-1e9, 1e9).long().sigmoid(),
    "integers, clamp": lambda x: x.nan_to_num().clamp(-1e9, 1e9).long().clamp(min=0.5),
    "2 ** x": lambda x: 2**x,
    **{f"x ** {p}": lambda x, p=p: x**p for p in (-2, -1, 0, 1.5, 2, 3)},
    # At -inf, PyTorch's answer depends on whether the exponent is a number or a tensor.
    **{f"x ** {p}": lambda x, p=p: x.clamp(min=-3e38) ** p for p in (-0.5, 0.5)},
}
BINARY = {
    **{
        name: getattr(torch, name)
        for name in names_in("""
            add atan2 div eq floor_divide fmod ge gt heaviside le logaddexp logaddexp2 logical_and
            logical_or logical_xor lt maximum minimum mul ne pow remainder sub xlogy
        """)
    },
    "xlog1py": special.xlog1py,
    "addcdiv": lambda x, y: torch.addcdiv(x, x, y, value=0.5),
    "addcmul": lambda x, y: torch.addcmul(x.sign(), x, y, value=0.5),
    "div, floor": lambda x, y: x.div(y, rounding_mode="floor"),
    "div, trunc": lambda x, y: x.div(y, rounding_mode="trunc"),
    "lerp": lambda x, y: x.lerp(y, 0.25),
    "where": lambda x, y: torch.where(x > y, x, y),
}
FUNCTIONS = UNARY | BINARY
# These are defined as differences of two terms of the size of x, so they are as exact as those.
DIFFERENCES = ("tanhshrink", "gelu, tanh")
TINY = np.finfo(np.float32).tiny


def both_signs(magnitudes):
    return np.unique(np.concatenate([-magnitudes, [0], magnitudes]).astype(np.float32))


NEAR_ONE = 1 + both_signs(np.geomspace(1e-7, 0.5, 200))
FINE = both_signs(np.r_[np.geomspace(1e-44, 3.4e38, 6000), np.arange(0, 110, 1 / 64), NEAR_ONE])
COARSE = both_signs(np.r_[np.geomspace(1e-37, 3e38, 60), 0.1, 0.5, 1, 2, 3, 7.3, 23, 100])
UNBOUNDED = np.array([-np.inf, np.inf, np.nan], np.float32)  # A model's own steps can give these.


class Table(torch.nn.Module):
    def __init__(self, names):
        super().__init__()
        self.names = names

    def forward(self, x):
        u, v = x[:, :1], x[:, 1:]
        return [FUNCTIONS[name](*(u, v)[: 1 + (name in BINARY)]) for name in self.names]


def engine_of(names):
    _, model = capture(read_signature(Table(names), torch.rand(5, 2)))
    canonicalize(model)
    del model.opset_imports["gcn_export"]
    return Engine(serialized(model), threads=1)


@cache
def results(is_binary):
    """For each function: the file's values, PyTorch's, and PyTorch's in float64."""
    names = list(BINARY if is_binary else UNARY)
    values = np.r_[COARSE if is_binary else FINE, UNBOUNDED]
    x = np.stack(np.meshgrid(values, values if is_binary else values[:1]), -1).reshape(-1, 2)
    eager = [Table(names)(torch.tensor(x, dtype=dtype)) for dtype in (torch.float32, torch.float64)]
    columns = zip(engine_of(names).run({"x": x}), *eager, strict=True)
    flat = ([np.asarray(each).astype(np.float64).ravel() for each in three] for three in columns)
    return x, dict(zip(names, flat, strict=True))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_file_gives_pytorchs_values(name):
    x, table = results(name in BINARY)
    got, single, exact = table[name]
    with np.errstate(all="ignore"):
        noise = np.nan_to_num(np.abs(single - exact), posinf=0)
        if name in UNARY:  # Where PyTorch's own formula cancels, one value can be right by luck.
            noise = maximum_filter1d(np.r_[noise[:-3], 0, 0, 0], 9)
        if name in DIFFERENCES:
            noise = np.maximum(noise, 2.0**-23 * np.abs(np.nan_to_num(x[:, 0])))
        allowed = 1e-5 * np.nan_to_num(np.abs(single), posinf=0) + 4 * noise + TINY
        is_right = np.abs(got - single) <= allowed
        is_right |= np.isclose(got, exact, rtol=1e-5, atol=0) | (got == single)
    is_right |= np.isnan(got) & np.isnan(single)
    wrong = np.column_stack([x, got, single])[~is_right]
    assert not len(wrong), f"x, y, file, PyTorch ({len(wrong)}):\n{wrong[:: len(wrong) // 5 + 1]}"
