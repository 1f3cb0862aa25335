"""Each row's site: the quadratic in its predictors that stands for its loss.

Laplace expands the loss at the posterior's centre. Expectation propagation (EP) matches it over
the whole spread of the row's predictors: the site is right when swapping it for the likelihood
changes neither their mean nor their covariance. The swap gives the tilted distribution.

Sites are for a weight and a dispersion of one, and are expanded at the posterior's mean.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from oddsmith.arrays import Floats, Integers
from oddsmith.covariance.base import CORRELATED_OUTPUTS
from oddsmith.likelihoods import Likelihood, Logistic, RowCurvature, cubature
from oddsmith.likelihoods.base import RowMatrices
from oddsmith.sources.source import blocks

PIECE = 4096
"""So many rows' values at every quadrature node stay in cache."""

_CONTEST = Logistic()


class Site(NamedTuple):
    expected: Floats  # the loss, averaged over the posterior
    gradient: Floats
    curvature: RowCurvature
    value: Floats


def expanded(likelihood: Likelihood, y: Floats, a: Floats) -> Site:
    loss, gradient, curvature = likelihood.terms(a, y)
    return Site(loss, gradient, curvature(), loss)


def entries(curvature: RowCurvature) -> Floats:
    """Each row's matrix, or its diagonal alone if the outputs are taken as independent."""
    many = len(curvature.diagonal) > CORRELATED_OUTPUTS
    return np.asarray(curvature.diagonal[None] if many else curvature.matrices())


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each row's matrix, in the form of `entries`, times its vector."""
    if len(matrices) == 1:
        return np.asarray(matrices[0] * vectors)
    return np.asarray((matrices * vectors).sum(axis=1))


def cavity(
    a: Floats, covariance: Floats, gradient: Floats, matrices: Floats
) -> tuple[Floats, Floats]:
    """The mean and covariance of each row's predictors, with a site taken out."""
    if len(covariance) == 1:  # one predictor, or many that are independent
        wider = covariance / np.maximum(1 - matrices * covariance, 1e-6 if len(a) == 1 else 0.05)
    else:
        kept = np.eye(len(a)) - (1 - 1e-9) * covariance.T @ matrices.T
        wider = np.ascontiguousarray(np.linalg.solve(kept, covariance.T).T)
    return a + times(wider, gradient), wider


class Felt(NamedTuple):
    """How an inexact covariance feels each row's site, as in approximate message passing.

    Such a covariance spreads a site over all outputs, or over all rows as well. So it would count
    in full a curvature that really saturates in a few directions.
    """

    leverage: Floats  # the share of a predictor's precision that it owes to the row's own site
    share: Floats  # of the site's curvature, that gives it the right variances
    log_volume: Floats  # what its log determinant then lacks

    @classmethod
    def of(cls, covariance: Floats, matrices: Floats, by_rows: bool) -> "Felt":
        if len(covariance) == 1:  # or many that are independent
            sizes = covariance[0].T * matrices[0].T
        else:  # no site sees what all outputs share, so that may have any variance
            root = np.linalg.cholesky(
                (covariance + np.trace(covariance)).T + 1e-12 * np.eye(len(covariance))
            )
            sizes = np.linalg.eigvalsh(root.mT @ matrices.T @ root)[:, 1:]
        sizes, leverage = np.maximum(sizes, 1e-200), np.zeros((len(sizes), 1))
        for _ in range(10 * by_rows):
            leverage = np.minimum((sizes / (1 - leverage + sizes)).mean(1, keepdims=True), 0.99)
        whole = 1 - leverage + sizes
        return cls(
            leverage[:, 0],
            (sizes / whole).sum(axis=1) / sizes.sum(axis=1),
            (np.log(whole) + leverage - sizes / whole).sum(axis=1),
        )

    @classmethod
    def among_few(cls, cavity: Floats, curvature: Floats, own: Floats) -> "Felt":
        """For one predictor, of which each column has the share `own`, as in belief propagation.
        A column does not count its own variance as noise."""
        sizes, own = (cavity * curvature).ravel(), np.clip(own.ravel(), 1e-9, 1)
        kept = np.log1p(-own * sizes / (1 + sizes)) / own
        return cls(0 * sizes, 1 / (1 + (1 - own) * sizes), np.log1p(sizes) + kept)


def without_own_row(variance: Floats, curvature: Floats, own: Floats) -> Floats:
    """The sum of a row's columns' variances, had that row not narrowed them. Each has the share
    `own` of it. This solves variance = c (1 − own c r / (1 + c r)) for c."""
    size = variance * curvature
    return np.asarray(2 * variance / (1 - size + np.sqrt((1 - size) ** 2 + 4 * (1 - own) * size)))


def propagated(
    likelihood: Likelihood,
    y: Floats,
    near: tuple[Floats, Floats],
    without: tuple[Floats, Floats],
    power: Any,
) -> Site:
    """EP's site for one predictor. `near` is its mean and variance in the posterior, `without` is
    its cavity, and the row's factor is its likelihood to the `power`."""
    if len(y) > 2 * PIECE:

        def piece(rows: slice) -> Floats:
            a, variance, mean, wider = (v[..., rows] for v in (*near, *without))
            own = power[rows] if np.ndim(power) else power
            site = propagated(likelihood, y[rows], (a, variance), (mean, wider), own)
            return np.array([site.expected, site.gradient, site.curvature.diagonal, site.value])

        found = np.concatenate(list(map(piece, blocks(len(y), PIECE))), axis=-1)
        return Site(found[0], found[1], RowCurvature(found[2]), found[3])
    (a, variance), mean, wider = near, without[0], without[1][0]
    value, first, second = likelihood.smoothed(mean, wider, y, near, power)
    curvature = second().diagonal
    curvature = curvature / np.maximum(1 - curvature * wider, 1e-8)
    # A row may widen the posterior, but many that each widened it much would leave none.
    curvature = np.maximum(curvature, 0 if likelihood.concave else -0.03 / wider)
    narrowing, away = 1 + curvature * wider, mean - a
    gradient = first * narrowing - curvature * away
    value = value + (wider * first**2 * narrowing - np.log(narrowing)) / 2
    value -= away * (gradient + curvature * away / 2)
    expected = (value + curvature * variance / 2) / power
    return Site(expected, gradient / power, RowCurvature(curvature / power), value / power)


def filtered(
    y: Floats, a: Floats, without: tuple[Floats, Floats], power: Any, order: Integers
) -> Site:
    """EP's site for softmax, with the rivals of class `y` taken one at a time, in their `order`.

    p(y) = Π σ(Lⱼ − aⱼ) exactly, where Lⱼ is the log-sum-exp of a_y and the rivals before j. Each
    factor tilts the Gaussian by a logistic integral, and L is then taken as linear in a again.
    That is exact to first order in the variances. Where they are large, it is the usual
    approximation to an orthant's probability by conditioning on one side at a time.
    """
    rows, labels, (count, n_rows) = np.arange(len(y)), y.astype(np.intp), a.shape
    mean, covariance = (part.copy() for part in without)
    rivals = order.T[labels[:, None] != order.T].reshape(n_rows, -1).T
    # The mean of L, and its average gradient and Hessian.
    level, shares, matrices = mean[labels, rows], np.zeros_like(a), np.zeros((count, count, n_rows))
    shares[labels, rows], won = 1, np.ones(n_rows)
    value, volume = np.zeros((2, n_rows))  # −ln of the tilts' mass, and ln of how they narrow it
    for rival in rivals:
        contest = shares.copy()
        contest[rival, rows] -= 1
        along = np.einsum("kjn,jn->kn", covariance, contest)
        lead, variance = level - mean[rival, rows], np.maximum((along * contest).sum(axis=0), 1e-12)
        loss, first, second = _CONTEST.smoothed(lead, variance, won, (lead, variance), power)
        pull, bend = -first.ravel(), np.maximum(second().diagonal.ravel(), 0)
        kept = np.maximum(1 - bend * variance, 1e-8)
        upset, curvature = np.clip(pull / power, 1e-300, 1), bend / (kept * power)
        value, volume = value + loss, (1 - upset) * volume + np.log(kept)
        mean += pull * along
        covariance -= bend * along * along[:, None]
        turn = np.einsum("kjn,jn->kn", matrices, along)
        shares += (pull * (1 - upset) + curvature * kept) * turn - upset * contest
        matrices *= 1 - upset
        matrices += curvature * contest * contest[:, None]
        level = mean[rival, rows] + (1 - upset) * (lead + variance * pull)
        level += special.entr(upset) + special.entr(1 - upset) + curvature * kept * variance / 2
    shares[labels, rows] -= 1
    gradient = shares + np.einsum("kjn,jn->kn", matrices, a - mean)
    # The site's value is what gives the cavity the mass that the likelihood gives it.
    value = (value + volume / 2) / power + (
        shares * (mean - without[0]) + (shares + gradient) * (a - mean)
    ).sum(axis=0) / 2
    site = RowMatrices(np.einsum("kkn->kn", matrices), entries=matrices)
    return Site(value + (matrices * covariance).sum(axis=(0, 1)) / 2, gradient, site, value)


def narrow(likelihood: Likelihood, y: Floats, a: Floats, moves: Floats) -> Site:
    """Softmax's site to first order in the covariance, which is the sum of the `moves`' squares."""
    loss, gradient, curvature = likelihood.terms(a, y)
    p = likelihood.mean(a)
    gaps = moves - np.einsum("dkn,kn->dn", moves, p)[:, None]
    spreads = p * np.einsum("dkn,dkn->kn", gaps, gaps) / 2
    return Site(
        loss + spreads.sum(axis=0), gradient + spreads - p * spreads.sum(axis=0), curvature(), loss
    )


def chained(
    likelihood: Likelihood,
    y: Floats,
    a: Floats,
    without: tuple[Floats, Floats],
    power: Any,
    order: Integers,
) -> Site:
    """`filtered`, for so many classes that their predictors are taken as independent.

    Each rival then meets only L, so this is a Kalman filter on L and a pass back for the
    derivatives. The curvature is the information at the tilted probabilities, to the right trace.
    """
    (mean, variance), rows, labels = without, np.arange(len(y)), y.astype(np.intp)
    rivals = order.T[labels[:, None] != order.T].reshape(len(y), -1).T
    level, spread, won, value = mean[labels, rows], variance[labels, rows], np.ones(len(y)), 0.0
    steps = []
    for other, own in zip(mean[rivals, rows], variance[rivals, rows], strict=True):
        contest = level - other, spread + own + 1e-12
        loss, first, second = _CONTEST.smoothed(*contest, won, contest, power)
        pull, bend = -first.ravel(), np.maximum(second().diagonal.ravel(), 0)
        upset = np.clip(pull / power, 1e-300, 1)
        shared = (1 - upset) * spread - upset * own  # the next L's covariance with the contest
        level = other - pull * own + (1 - upset) * (contest[0] + contest[1] * pull)
        level += special.entr(upset) + special.entr(1 - upset) + bend * contest[1] / (2 * power)
        spread = (1 - upset) ** 2 * spread + upset**2 * own - bend * shared**2
        value += loss.ravel()
        steps.append((pull, bend, upset + bend * shared))
    gradient, felt = np.zeros((2, *a.shape))  # of −ln of the tilts' mass, in the cavity's mean
    later, curved = np.zeros((2, len(y)))
    for rival, (pull, bend, gain) in zip(rivals[::-1], reversed(steps), strict=True):
        bend = bend * np.maximum(1 - later / power, 0)
        gradient[rival, rows], felt[rival, rows] = pull - later * gain, bend + curved * gain**2
        later, curved = pull + later * (1 - gain), bend + curved * (1 - gain) ** 2
    gradient[labels, rows], felt[labels, rows] = -later, curved

    narrowing = np.maximum(1 - variance * felt, 0.05)
    shares = gradient / power
    shares[labels, rows] += 1
    site = likelihood.information(np.log(np.maximum(shares, 1e-300)))
    site *= (felt / narrowing).sum(axis=0) / (power * site.diagonal.sum(axis=0) + 1e-300)
    value -= (variance * gradient**2 - np.log(narrowing)).sum(axis=0) / 2
    away, gradient = a - mean + variance * gradient, gradient / power
    change = site.times(away)
    value = value / power + (away * (gradient + change / 2)).sum(axis=0)
    return Site(value + (site.diagonal * variance).sum(axis=0) / 2, gradient + change, site, value)


def averaged(
    likelihood: Likelihood, y: Floats, a: Floats, covariance: Floats, order: Integers
) -> Site:
    """The variational Gaussian's site, which is EP's as the power goes to zero. It needs no cavity,
    and serves softmax with label noise. Its curvature is the information at the
    averaged probabilities, scaled to the averaged curvature's trace."""
    (expected, trace), (gradient, mean) = np.empty((2, len(y))), np.empty((2, *a.shape))
    for rows, points, weights in cubature.nodes(a, covariance, order):
        flat, shape = points.reshape(len(a), -1), points.shape
        loss, first, curvature = likelihood.terms(flat, np.repeat(y[rows], len(weights)))
        expected[rows], gradient[:, rows] = (
            loss.reshape(shape[1:]) @ weights,
            first.reshape(shape) @ weights,
        )
        trace[rows] = curvature().diagonal.sum(axis=0).reshape(shape[1:]) @ weights
        mean[:, rows] = likelihood.mean(points) @ weights
    site = likelihood.information(np.log(mean + 1e-300))
    site *= np.maximum(trace, 0) / (site.diagonal.sum(axis=0) + 1e-300)
    product = entries(site) * covariance
    return Site(expected, gradient, site, expected - product.reshape(-1, len(y)).sum(axis=0) / 2)
