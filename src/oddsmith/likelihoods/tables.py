"""A costly function of many values, found from a table where that is shorter."""

import math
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
    """For a smooth function. The cubic through the four nearest points errs by step⁴ / 42 times
    its fourth derivative."""
    if not len(values):
        return values
    if not (count := np.ptp(values) / step + 4) < len(values) / 4:
        return function(values)
    least = values.min()
    table = function(least + step * (np.arange(int(count) + 1) - 1))
    place = (values - least) / step
    cell = place.astype(np.intp)
    t = place - cell
    first, second, third = ((np.diff(table, k) / math.factorial(k))[cell] for k in (1, 2, 3))
    return np.asarray(table[cell] + (t + 1) * (first + t * (second + (t - 1) * third)))
