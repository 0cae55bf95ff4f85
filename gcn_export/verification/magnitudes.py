"""Inputs with zero, negative, tiny and large values, which a random graph of unit size lacks."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import RandomState

from gcn_export.signature import ModelUnderTest
from gcn_runtime.contract import Array, Feeds

Factors = Callable[[RandomState, tuple[int, ...], tuple[int, ...]], Array]
"""Gives random factors for an input, from its shape and the shape of one number for each row."""


def _signs(random: RandomState, shape: tuple[int, ...], share: float, factor: float) -> Array:
    return np.where(random.random_sample(shape) < share, factor, 1)


# The first form on which the model stays finite is used, so the most extreme comes first.
_KINDS: dict[str, list[Factors]] = {
    "zeros in": [
        lambda r, shape, rows: _signs(r, shape, 0.3, 0) * _signs(r, rows, 0.3, 0),
        lambda r, shape, rows: _signs(r, shape, 0.1, 0),
    ],
    "negative": [
        lambda r, shape, rows: _signs(r, shape, 0.5, -3),
        lambda r, shape, rows: _signs(r, shape, 0.2, -0.1),
    ],
    "tiny": [
        lambda r, shape, rows: 10 ** r.uniform(-14, -3, rows),
        lambda r, shape, rows: 10 ** r.uniform(-5, -2, rows),
    ],
    "large": [
        lambda r, shape, rows: 10 ** r.uniform(1, 6, rows) * _signs(r, shape, 0.3, -1),
        lambda r, shape, rows: 10 ** r.uniform(1, 6, rows),
        lambda r, shape, rows: r.uniform(2, 20, rows),
    ],
}


def at_other_magnitudes(
    subject: ModelUnderTest, feeds: Feeds, random: RandomState
) -> Iterator[tuple[str, Feeds]]:
    """`feeds` with one float input changed at a time, wherever the model then gives numbers."""
    for spec in (spec for spec in subject.inputs if spec.dtype == "float32" and not spec.ids):
        values = feeds[spec.name]
        rows = tuple(
            size if isinstance(axis, str) else 1
            for axis, size in zip(spec.shape, values.shape, strict=True)
        )
        for kind, forms in _KINDS.items():
            if kind == "negative" and (values < 0).any():
                continue
            for factors in forms:
                scaled = np.asarray(values * factors(random, values.shape, rows), np.float32)
                if _gives_numbers(subject, changed := {**feeds, spec.name: scaled}, feeds):
                    yield f"{kind} {spec.name}", changed
                    break


def _gives_numbers(subject: ModelUnderTest, feeds: Feeds, usual: Feeds) -> bool:
    """Infinities that the model gives for `usual` inputs too, as a mask does, are its own."""
    try:
        outputs = subject.run(feeds)
        return all(np.isfinite(output).all() for output in outputs) or all(
            (np.isfinite(a) >= np.isfinite(b)).all()
            for a, b in zip(outputs, subject.run(usual), strict=True)
        )
    except Exception:  # Whatever the user's model raises is its answer.
        return False
