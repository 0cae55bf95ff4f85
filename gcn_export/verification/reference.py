"""What the eager model gives, and how much of that is rounding.

`docs/verification.md` derives the tolerance.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gcn_export.internals import pytree
from gcn_export.signature import ModelUnderTest
from gcn_export.signature.working_copy import duplicate
from gcn_runtime.contract import Array, Feeds

RELATIVE = 1e-5
NOISE_FACTOR = 8
OWN_NOISE_FACTOR = 64  # One element's noise is small by luck more often than a whole row's.
QUIET_SHARE, QUIET_FACTOR = 0.01, 64  # For normal values, about their standard deviation.
# In ONNX Runtime, these operators are right to 2e-7 of 1, not of their result.
SQUASHING = {"Sigmoid", "Elu", "Selu", "Celu", "LogSoftmax", "GRU", "LSTM"}
SQUASHING_ERROR = 2.5e-7
LOUDEST_GATED = 100
JITTERED_RUNS = 6
FLOAT_JITTER = 2.0**-23
DISCRETE_JITTER = RELATIVE


class Run(Protocol):
    def __call__(
        self, feeds: Feeds, *, model: nn.Module, mode: AbstractContextManager[Any] | None = None
    ) -> list[Array]: ...


@dataclass(frozen=True)
class Tolerance:
    """The user's own `atol + rtol * |expected|` if either is given; otherwise the derived one."""

    rtol: float | None = None
    atol: float | None = None
    floors: tuple[Array, ...] = ()
    """For each output, the absolute error that the derived tolerance always allows."""
    squashes: bool = False
    """Whether the file holds one of the `SQUASHING` operators."""

    @property
    def is_derived(self) -> bool:
        return self.rtol is None and self.atol is None

    @property
    def derived(self) -> Tolerance:
        return replace(self, rtol=None, atol=None)

    def __str__(self) -> str:
        if self.is_derived:
            return "derived from the model's own float32 rounding on each graph"
        return f"OVERRIDDEN with atol={self.atol or 0:g}, rtol={self.rtol or 0:g}"


def derived_tolerance(subject: ModelUnderTest, file: ir.Model) -> Tolerance:
    """Its floors are `SQUASHING_ERROR`, lowered for each column that is always tiny."""
    inputs = [subject.example, subject.draw(37, 101, seed=0)]
    runs = [outputs for outputs in map(subject.answer, inputs) if outputs is not None]
    squashes = any(node.op_type in SQUASHING for node in file.graph.all_nodes())
    result = []
    for spec, outputs in zip(subject.contract.outputs, zip(*runs, strict=True), strict=True):
        rows = tuple(n for n, axis in enumerate(spec.shape) if squashes or isinstance(axis, str))
        sizes = [_size(output).max(rows, initial=0, keepdims=True) for output in outputs]
        largest = np.max([size for size in sizes if size.shape == sizes[0].shape], axis=0)
        result.append(np.clip(1e-4 * largest, np.finfo(np.float32).tiny, SQUASHING_ERROR))
    return Tolerance(floors=tuple(result), squashes=squashes)


class Reference:
    """The model's outputs on one graph: `single` in float32 and `exact` in float64."""

    def __init__(self, subject: ModelUnderTest, feeds: Feeds, run: Run | None = None) -> None:
        self._model, self._feeds, self._run = subject.model, feeds, run or subject.run
        self.single = self._run(feeds, model=duplicate(self._model))
        self.exact = self.single
        try:
            exact = run_exactly(subject, feeds, self._run)
        except RuntimeError, TypeError:  # An operator has no float64 kernel.
            exact = []
        if [a.shape for a in exact] == [a.shape for a in self.single]:
            self.exact = exact
        self._noise = [_distance(a, b) for a, b in zip(self.single, self.exact, strict=True)]
        self._is_refined = False

    def allowed(self, output: int, tolerance: Tolerance, *, with_noise: bool = True) -> Array:
        """The error that each element of an output may have."""
        exact, noise = self.exact[output], self._noise[output] * with_noise
        size = _size(exact)
        if not tolerance.is_derived:
            return np.asarray((tolerance.atol or 0) + (tolerance.rtol or 0) * size)
        if exact.dtype.kind != "f":
            return np.where(noise > 0, np.inf, 0)  # Only a near tie may fall the other way.
        scale = np.maximum(_row_max(size), np.median(_row_max(size)) if size.size else 0)
        of_row = RELATIVE * scale + NOISE_FACTOR * _row_max(noise)
        # A loud value in a row, such as a mask of -1e9, must not excuse its neighbours.
        of_element = RELATIVE * np.maximum(size, _column_scale(size)) + OWN_NOISE_FACTOR * noise
        if tolerance.squashes:  # A gate's absolute error grows with what it multiplies.
            of_element = of_element + 4 * SQUASHING_ERROR * np.minimum(scale, LOUDEST_GATED)
        floor = tolerance.floors[output] if tolerance.floors else np.array(SQUASHING_ERROR)
        fits = floor.ndim == size.ndim and all(
            n in (1, m) for n, m in zip(floor.shape, size.shape, strict=True)
        )
        return np.asarray(
            np.minimum(of_row, of_element) + (floor if fits else floor.max(initial=0))
        )

    def refine(self) -> bool:
        """Measure the rounding noise again, on inputs and weights moved by their last bit.

        One float32 run can be accurate by luck. Returns False if this has been done before.
        """
        if self._is_refined:
            return False
        self._is_refined = True
        for is_float, amount in ((True, FLOAT_JITTER), (False, DISCRETE_JITTER)):
            outputs = [n for n, a in enumerate(self.exact) if (a.dtype.kind == "f") == is_float]
            for seed in range(JITTERED_RUNS if outputs else 0):
                results = self._jittered(amount, seed)
                for n in (n for n in outputs if results[n].shape == self.exact[n].shape):
                    self._noise[n] = np.maximum(
                        self._noise[n], _distance(results[n], self.exact[n])
                    )
        return True

    def _jittered(self, amount: float, seed: int) -> list[Array]:
        random = np.random.default_rng(seed)

        def moved(array: Array) -> Array:
            if array.dtype != np.float32:
                return array
            return np.asarray(
                array * (1 + np.float32(amount) * random.integers(-1, 2, array.shape, np.int8))
            )

        model = duplicate(self._model)
        for parameter in (each for each in model.parameters() if each.layout == torch.strided):
            parameter.data = torch.tensor(moved(parameter.numpy(force=True)))
        return self._run({name: moved(array) for name, array in self._feeds.items()}, model=model)


def run_exactly(subject: ModelUnderTest, feeds: Feeds, run: Run | None = None) -> list[Array]:
    """The model's outputs with all of its arithmetic in float64."""
    widened = {
        name: a.astype(np.float64) if a.dtype == np.float32 else a for name, a in feeds.items()
    }
    return (run or subject.run)(widened, model=duplicate(subject.model).double(), mode=_Float64())


class _Float64(TorchFunctionMode):
    """Widens the float32 that `model.double()` misses: `torch.eye(n)`, `x.float()`, attributes."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        options = {name: _all_widened(value) for name, value in (kwargs or {}).items()}
        wide = Tensor.double if func is Tensor.float else func
        return _widened(wide(*map(_all_widened, args), **options))


def _all_widened(argument: Any) -> Any:
    """Only containers go through `tree_map`, which is slow beside an operation on a small graph."""
    is_nested = isinstance(argument, tuple | list | dict)
    return pytree.tree_map(_widened, argument) if is_nested else _widened(argument)


def _widened(value: Any) -> Any:
    if value is torch.float32:
        return torch.float64
    return value.double() if isinstance(value, Tensor) and value.dtype == torch.float32 else value


def _distance(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(np.abs(a.astype(np.float64) - b), posinf=0))


def _size(values: Array) -> Array:
    return np.asarray(np.abs(np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)))


def _column_scale(size: Array) -> Array:
    """The usual size in each column, judged from its smallest values, since most may be masks."""
    if not size.size:
        return size
    columns = np.sort(size.reshape(-1, size.shape[-1] if size.ndim > 1 else 1), axis=0)
    zeros, last = (columns == 0).sum(0), len(columns) - 1
    place = np.minimum(zeros + (QUIET_SHARE * (last - zeros)).astype(int), last)
    quiet = np.take_along_axis(columns, place[None], axis=0)[0]
    scale: Array = np.minimum(QUIET_FACTOR * quiet, columns[-1])
    return scale if size.ndim > 1 else scale.reshape(())


def _row_max(values: Array) -> Array:
    return values.max(-1, keepdims=True, initial=0) if values.ndim > 1 else values
