"""Coordinate descent on a quadratic model plus `Norms`.

The model's Hessian is either a matrix, `gram`, or is left as the `rows` that it sums. Those are a
tuple of: where each coordinate's entries start and stop, the entries' rows and values, each
coordinate's output and weighted mean, the rows' curvature as a diagonal plus c v vᵀ, and what the
step so far has made of it: the diagonal's product, c vᵀa, and the summed weights and products.
"""

from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.designs.kernels import compiled


@compiled
def _slope(j: int, slopes: Floats, rows: Any) -> float:
    """With a matrix, `slopes` is kept up to date. With rows, it is the gradient at the start."""
    total = slopes[j]
    if rows is not None:
        firsts, lasts, where, data, outputs, means, _, _, v, products, shared, sums = rows
        own = products[outputs[j]]
        if len(shared):
            along = v[outputs[j]]
            for e in range(firsts[j], lasts[j]):
                total += data[e] * (own[where[e]] + along[where[e]] * shared[where[e]])
        else:
            for e in range(firsts[j], lasts[j]):
                total += data[e] * own[where[e]]
            total -= means[j] * sums[1]
    return float(total)


@compiled
def _move(j: int, step: float, slopes: Floats, gram: Any, rows: Any) -> None:
    if gram is not None:
        column = gram[j]
        for k in range(len(slopes)):
            slopes[k] += step * column[k]
    if rows is not None:
        firsts, lasts, where, data, outputs, means, diagonal, c, v, products, shared, sums = rows
        own, weight = products[outputs[j]], diagonal[outputs[j]]
        for e in range(firsts[j], lasts[j]):
            own[where[e]] += step * data[e] * weight[where[e]]
        sums[1] += step * means[j] * sums[0]
        if len(shared):
            along = v[outputs[j]]
            for e in range(firsts[j], lasts[j]):
                shared[where[e]] += step * data[e] * c[where[e]] * along[where[e]]


@compiled
def _shrunk(
    pulls: Floats, bends: Floats, lower: Floats, upper: Floats, threshold: float, out: Floats
) -> None:
    """Minimise Σ (bend v² / 2 − pull v) + threshold ‖v‖ within the limits.

    Given the norm t, each v is pull / (bend + threshold / t), clipped. Bisection finds t.
    """
    free = least = most = 0.0
    for j in range(len(out)):
        free += pulls[j] ** 2 * (upper[j] > 0 if pulls[j] > 0 else lower[j] < 0)
        least += min(max(0.0, lower[j]), upper[j]) ** 2
        most += min(max(pulls[j] / bends[j], lower[j]), upper[j]) ** 2
    out[:] = 0.0
    if least == 0 and free <= threshold**2:
        return
    least, most = np.sqrt(least), np.sqrt(most)
    while True:
        norm, squares = (least + most) / 2, 0.0
        for j in range(len(out)):
            out[j] = min(max(pulls[j] / (bends[j] + threshold / norm), lower[j]), upper[j])
            squares += out[j] ** 2
        if not most - least > 1e-15 * most:
            return
        least, most = (norm, most) if squares > norm**2 else (least, norm)


@compiled
def descend(
    point: Floats,
    slopes: Floats,
    bends: Floats,
    penalty: tuple[Integers, Floats, Floats, Floats, Floats],
    goal: tuple[int, float, float],
    gram: Any,
    rows: Any,
) -> bool:
    """Whether, within so many epochs, what is left to gain fell under a tolerance or under a share
    of what was gained. Within a group, `bends` must bound the Hessian from above."""
    (starts, thresholds, ridge, lower, upper), (epochs, tolerance, share) = penalty, goal
    pulls, new = np.empty(len(point)), np.empty(len(point))
    gained, last = 0.0, 0.0
    for _ in range(epochs):
        gain = 0.0
        for group in range(len(thresholds)):
            first, stop = starts[group], starts[group + 1]
            for j in range(first, stop):
                pulls[j] = bends[j] * point[j] - _slope(j, slopes, rows)
            if stop - first == 1:
                size = max(abs(pulls[first]) - thresholds[group], 0.0)
                best = np.copysign(size, pulls[first]) / (bends[first] + ridge[first])
                new[first] = min(max(best, lower[first]), upper[first])
            else:
                own = slice(first, stop)
                both = bends[own] + ridge[own]
                _shrunk(pulls[own], both, lower[own], upper[own], thresholds[group], new[own])
            for j in range(first, stop):
                step = new[j] - point[j]
                if step != 0:
                    _move(j, step, slopes, gram, rows)
                    point[j] = new[j]
                    gain += (bends[j] + ridge[j]) * step**2 / 2
        gained += gain
        ratio = min(gain / last, 0.999) if last else 0.9
        if gain * ratio / (1 - ratio) <= max(tolerance, share * gained):
            return True
        last = gain
    return False


@compiled
def bends_of_gram(gram: Floats, starts: Integers, out: Floats) -> None:
    """The diagonal, raised within each group by Gershgorin's bound on its correlations."""
    for group in range(len(starts) - 1):
        for j in range(starts[group], starts[group + 1]):
            out[j] = 1e-100
            for k in range(starts[group], starts[group + 1]):
                if gram[j, j] > 0 and gram[k, k] > 0:
                    out[j] += abs(gram[j, k]) * np.sqrt(gram[j, j] / gram[k, k])


@compiled
def moments_of_rows(rows: Any, curvature: Floats, sums: Floats, squares: Floats) -> None:
    """Each coordinate's entries and their squares, summed by the rows' `curvature`."""
    firsts, lasts, where, data, outputs = rows
    for j in range(len(firsts)):
        weight, first, second = curvature[outputs[j]], 0.0, 0.0
        for e in range(firsts[j], lasts[j]):
            first += weight[where[e]] * data[e]
            second += weight[where[e]] * data[e] * data[e]
        sums[j], squares[j] = first, second


@compiled
def bends_of_rows(rows: Any, roots: Floats, starts: Integers, squares: Floats, out: Floats) -> None:
    """As `bends_of_gram`, for the groups of several. `roots` are those of the rows' curvature."""
    firsts, lasts, where, data, outputs = rows
    crowd = np.zeros(roots.shape[1])
    for group in np.flatnonzero(np.diff(starts) > 1):
        for j in range(starts[group], starts[group + 1]):
            root, size = roots[outputs[j]], np.sqrt(squares[j])
            for e in range(firsts[j], lasts[j]):
                crowd[where[e]] += abs(data[e]) * root[where[e]] / size
        for j in range(starts[group], starts[group + 1]):
            root, size, out[j] = roots[outputs[j]], np.sqrt(squares[j]), 1e-100
            for e in range(firsts[j], lasts[j]):
                out[j] += abs(data[e]) * root[where[e]] * crowd[where[e]] * size
        for j in range(starts[group], starts[group + 1]):
            for e in range(firsts[j], lasts[j]):
                crowd[where[e]] = 0.0


@compiled
def swap_outer(gram: Floats, added: Floats, removed: Floats) -> None:
    """gram += added addedᵀ − removed removedᵀ."""
    for j in range(len(gram)):
        row, a, b = gram[j], added[j], removed[j]
        for k in range(len(row)):
            row[k] += a * added[k] - b * removed[k]
