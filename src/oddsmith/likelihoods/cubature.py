"""Points that stand for the Gaussian over a row's several predictors.

Only differences between the predictors matter, so K of them need K − 1 dimensions. Each row takes
its classes from the likeliest down. That gives the classes which matter the best coordinates, and
makes the result the same whatever the classes are called.
"""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import special

from oddsmith.arrays import Floats, Integers

NARROW, WIDE = 0.15, 2.0
"""Variances of a difference, up to which a rule of degree three, and then few points, will do."""

REACH = 4.0
"""A class this many standard deviations behind, counting the labels' own noise, hardly matters."""

_CELLS = 2**15


@functools.lru_cache(maxsize=64)
def rule(dimensions: int, count: int, tails: bool = False) -> tuple[Floats, Floats]:
    """Antithetic Sobol points for a standard normal, one to a column, and their weights.

    Moments up to the third are exact if the pairs outnumber the dimensions. With `tails`, the
    first two coordinates reach further out, where a well-classified row has all its curvature.
    """
    from scipy.stats import qmc

    half = count // 2
    cells = np.floor(qmc.Sobol(dimensions, rng=0).random(half).T * half)
    points, weights = special.ndtri((cells + 0.25) / half), np.ones(half)
    if tails:
        weights = np.exp((1 - 1.4**2) * (points[:2] ** 2).sum(axis=0) / 2)
        points[:2] *= 1.4
    weights /= weights.sum()
    if half > dimensions:
        points = np.linalg.solve(np.linalg.cholesky(points * weights @ points.T), points)
    else:
        points /= np.sqrt(points**2 @ weights)[:, None]
    return np.hstack([points, -points]), np.tile(weights / 2, 2)


def against_leader(mean: Floats, covariance: Floats) -> Floats:
    """The variance of each predictor's difference from its row's largest.

    `covariance` has shape (outputs, outputs, rows), or (outputs, rows) if they are independent.
    """
    leader, rows = mean.argmax(axis=0), np.arange(mean.shape[1])
    if covariance.ndim == 2:
        variance = covariance + covariance[leader, rows]
        variance[leader, rows] = 0
        return np.asarray(variance)
    own = np.einsum("kkn->kn", covariance)
    return np.asarray(np.maximum(own + own[leader, rows] - 2 * covariance[:, leader, rows], 0))


def ranked(a: Floats) -> Integers:
    """Each row's outputs, from the largest down."""
    return np.argsort(-a, axis=0, kind="stable")


def predictors(mean: Floats, covariance: Floats, order: Integers, points: Floats) -> Floats:
    """Each row's predictors at `points`, with shape (outputs, rows, points). The first in its
    `order` stays at its mean, and the others move as their differences from that one do."""
    rows = np.arange(mean.shape[1])
    if covariance.ndim == 2:
        moves = np.sqrt(covariance)[..., None] * points[np.argsort(order, axis=0)]
        return np.asarray(moves - moves[order[0], rows] + mean[..., None])
    ranked = covariance[order.T[:, :, None], order.T[:, None, :], rows[:, None, None]]
    gaps = ranked[:, 1:, 1:] - ranked[:, 1:, :1] - ranked[:, :1, 1:] + ranked[:, :1, :1]
    np.einsum("nkk->nk", gaps)[:] += 1e-9 * np.einsum("nkk->n", ranked)[:, None] + 1e-200
    root = np.zeros((*mean.shape, len(mean) - 1))
    root[order[1:], rows] = np.linalg.cholesky(gaps).swapaxes(0, 1)
    a = (root.reshape(mean.size, -1) @ points).reshape(*mean.shape, -1)
    a += mean[..., None]
    return np.asarray(a)


def nodes(
    mean: Floats, covariance: Floats, order: Integers, effort: int = 1
) -> Iterator[tuple[Integers, Floats, Floats]]:
    """Some rows at a time: their numbers, their `predictors`, and the points' weights.

    Each row gets the rule for its own variances, whatever rows it comes with. One whose leader is
    out of all reach needs the least. `effort` multiplies the points.
    """
    dimensions, contests = len(mean) - (covariance.ndim == 3), against_leader(mean, covariance)
    least = 4 << (dimensions.bit_length() - 1) if covariance.ndim == 3 else 16
    within_reach = mean + REACH * np.sqrt(contests + 2) > mean.max(axis=0)
    tiers = np.searchsorted([NARROW, WIDE], (contests * within_reach).max(axis=0))
    for tier, count in enumerate([least, max(32, least), 128]):
        chosen = np.flatnonzero(tiers == tier)
        step = max(1, _CELLS // (len(mean) * count * effort))
        for start in range(0, len(chosen), step):
            points, weights = rule(dimensions, count * effort, tails=tier == 2)
            rows = chosen[start : start + step]
            yield (
                rows,
                predictors(mean[:, rows], covariance[..., rows], order[:, rows], points),
                weights,
            )
