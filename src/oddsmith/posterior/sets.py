"""The variational Gaussian's sites, for rows that come in sets.

A set has a predictor for each of its rows, but they all move with the coefficients. So the average
over the posterior is taken at points in the coefficients' space, whatever the size of the set.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance
from oddsmith.designs import Rows
from oddsmith.likelihoods import Likelihood, cubature
from oddsmith.likelihoods.conditional import SetCurvature, events_of, starts_of
from oddsmith.posterior.sites import Site

WIDE_POINTS = 256
_CELLS = 2**19


def root_of(covariance: Covariance, ranking: Floats) -> Floats:
    """Rows whose outer products add up to the covariance.

    The clearest coefficients of `ranking` get the points' best coordinates. That also makes the
    result the same whatever the columns' order, units and signs.
    """
    std = np.sqrt(covariance.variances()[0])
    free = np.flatnonzero(std)
    free = free[np.argsort(-np.abs(ranking[0, free]) / std[free], kind="stable")]
    units = np.zeros((len(free), len(std)))
    units[np.arange(len(free)), free] = np.copysign(1 / std[free], ranking[0, free])
    moves = covariance.solve(units[:, None])[:, 0]
    lower = np.linalg.cholesky(moves @ units.T + 1e-12 * np.eye(len(free)))
    return np.asarray(np.linalg.solve(lower, moves))


def moves_of(rows: Rows, root: Floats) -> Floats:
    """What each row of `root` does to each predictor, less the mean of its set."""
    moves, starts = rows.design.apply(root), starts_of(rows.target)
    sizes = np.diff(starts, append=len(rows))
    return np.asarray(moves - np.repeat(np.add.reduceat(moves, starts, 1) / sizes, sizes, 1))


class Expectations(NamedTuple):
    """Of each row, over the posterior."""

    loss: Floats
    gradient: Floats
    felt: Floats  # the gradient times the predictor's move


def expectations(likelihood: Likelihood, a: Floats, y: Floats, moves: Floats) -> Expectations:
    """Each set gets the rule for its own variances, whatever sets it comes with."""
    starts, least = starts_of(y), 2 << len(moves).bit_length()
    sizes = np.diff(starts, append=len(y))
    variances = np.add.reduceat((moves**2).sum(axis=0), starts) / sizes  # a quarter of a pair's
    wide = np.repeat(4 * variances > cubature.NARROW, sizes)
    longest = int((sizes * np.add.reduceat(events_of(y), starts)).max())
    sums = np.zeros((3, 1, len(y)))
    for chosen, count in ((~wide, least), (wide, max(WIDE_POINTS, 2 * least))):
        if not len(rows := np.flatnonzero(chosen)):
            continue
        points, own = cubature.rule(len(moves), count)[0].T, moves[:, rows]
        for some in np.array_split(
            points, min(count, count * max(len(rows), longest // 8) // _CELLS + 1)
        ):
            steps = some @ own
            loss, gradient, _ = likelihood.terms(a[:, rows] + steps, y[rows])
            found = loss.sum(axis=0), gradient.sum(axis=0), np.einsum("pn,pn->n", gradient, steps)
            sums[:, 0, rows] += np.array(found) / count
    return Expectations(*sums)


def averaged(likelihood: Likelihood, y: Floats, a: Floats, moves: Floats) -> Site:
    """The curvature is the one at about the averaged probabilities, scaled to the averaged one.
    That one's product with a set's covariance is what its rows have `felt`, by Stein's lemma."""
    expected, gradient, felt = expectations(likelihood, a, y, moves)
    starts, hits = starts_of(y), events_of(y)
    sizes = np.diff(starts, append=len(y))
    averaged, plain = (
        special.logit(np.clip(slope + hits, 1e-15, 1 - 1e-15))
        for slope in (gradient, likelihood.terms(a, y).gradient)
    )
    # A row's log-odds rise with its own predictor, and fall as its rivals' rise.
    curvature = likelihood.terms(a + (averaged - plain) * np.repeat(1 - 1 / sizes, sizes), y)[2]()
    assert isinstance(curvature, SetCurvature)
    trace, scale = np.zeros((2, len(y)))
    for z, r, firsts in curvature.contrasts(lambda rows: moves.take(rows, axis=1), len(moves)):
        trace[firsts] += np.einsum("pjs,pjs,js->s", z, z, r)
    # A set that hardly moves has felt only rounding.
    scale[starts] = (np.add.reduceat(felt[0], starts).clip(0) + 1e-12) / (trace[starts] + 1e-12)
    return Site(expected, gradient, replace(curvature, scale=scale), expected - scale * trace / 2)
