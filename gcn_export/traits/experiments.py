"""Exact comparisons between two runs of the eager model."""

from collections.abc import Callable, Sequence

import numpy as np

from gcn_runtime.contract import Array


def holds(experiment: Callable[[], bool]) -> bool:
    """The experiment's result. If the model rejects its inputs, nothing has been shown."""
    try:
        return experiment()
    except Exception:  # Whatever the user's model raises is its answer.
        return False


def identical(these: Sequence[Array], those: Sequence[Array]) -> bool:
    """Equal up to the rounding of float64."""
    return all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-10, atol=1e-13, equal_nan=True)
        for a, b in zip(these, those, strict=True)
    )
