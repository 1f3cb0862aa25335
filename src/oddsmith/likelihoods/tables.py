"""A costly function of many values, found from a table where that is shorter."""

from collections.abc import Callable

import numpy as np

from oddsmith.arrays import Floats

Elementwise = Callable[[Floats], Floats]


def on_counts(function: Elementwise, values: Floats) -> Floats:
    """For values that are never negative, and are often small whole numbers."""
    if 2 * (most := values.max()) < len(values) and ((index := values.astype(int)) == values).all():
        return np.take(function(np.arange(most + 1)), index)
    return function(values)


def on_grid(function: Elementwise, values: Floats, step: float) -> Floats:
    """For a smooth function. The spline errs by step⁴ / 77 times its fourth derivative."""
    if not len(values):
        return values
    if not (count := np.ptp(values) / step + 4) < len(values) / 4:
        return function(values)
    from scipy.interpolate import CubicSpline

    grid = values.min() + step * (np.arange(int(count)) - 1)
    return np.asarray(CubicSpline(grid, function(grid))(values))
