"""Changes to scores as shares of their column's range, so that a loud column hides no other."""

import numpy as np

from gcn_runtime.contract import Array

WHOLE_OVER_INNER_RANGE = 2  # Values within this many times the inner 90% are no outliers.


def shares_of_range(got: Array, wanted: Array) -> Array:
    """Each error over its column's range or, for an outlier, its distance from the middle."""
    shares = np.zeros(wanted.shape)
    for column in range(wanted.shape[1]):
        small, full = got[:, column], wanted[:, column]
        moved = (small != full) & ~(np.isnan(small) & np.isnan(full))
        computed = full[moved & np.isfinite(full)]  # A mask of -1e9 does not move.
        with np.errstate(divide="ignore", invalid="ignore"):
            scale = _range_for(full[moved], computed) if len(computed) else 0
            shares[moved, column] = np.abs(small - full)[moved] / scale
    return np.nan_to_num(shares, nan=np.inf, posinf=np.inf)


def _range_for(values: Array, column: Array) -> Array:
    low, middle, high = np.quantile(column, [0.05, 0.5, 0.95], method="nearest")
    spread = np.ptp(column)
    if column.min() < 0 or column.max() > 1:  # Probabilities have no outliers, only rare events.
        spread = min(spread, WHOLE_OVER_INNER_RANGE * (high - low))
    return np.asarray(np.maximum(spread or abs(middle), np.abs(values - middle)))
