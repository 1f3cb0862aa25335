"""What EP misses in small groups: its rows' errors share one effect, and so add up.

Let r be a row's likelihood over its site, with a mean of one. EP takes the mean of Π r for one too.
Here that mean is found for each group, by moving its rows' predictors together along one variable
z. It is the first correction of Opper, Paquet and Winther (2013), a group at a time.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.designs import Rows
from oddsmith.likelihoods.quadrature import hermite
from oddsmith.posterior.approximation import Matcher, over_blocks
from oddsmith.posterior.conditional import Conditional
from oddsmith.posterior.sites import PIECE
from oddsmith.sources.source import blocks

_NODES, _WEIGHTS = hermite(10)


class Correction(NamedTuple):
    score: Floats  # of θ
    shift: Floats  # of the coefficients' mean


def correction(posterior: Conditional) -> Correction | None:
    """`None` where it would be negligible, or the sites are not EP's for one predictor."""
    target, kept, hessian = (
        posterior.target,
        posterior.state.rows.sites,
        posterior.likelihood.curvature,
    )
    if not (kept and hessian and hessian.exact and len(posterior.mean) == 1):
        return None
    variances, precision = posterior.variances[0], posterior.penalty.precision
    factors = {
        b: block.columns
        for b, block in enumerate(target.prior.blocks)
        if block.are_levels
        and _matters(variances[block.columns], precision[block.columns], target.unit)
    }
    if not factors:
        return None
    marks = np.zeros((len(factors), len(variances)))
    for own, columns in zip(marks, factors.values(), strict=True):
        own[columns] = 1
    curvatures = (hessian.times(marks[:, None])[:, 0] * marks).sum(axis=0)
    spreads = curvatures * np.sqrt(variances)
    # HS = I − ΛS gives each level's covariance with its rows, and so what it explains of them.
    explained = (
        np.where(spreads > 0, (1 - posterior.penalty.finite_precision * variances) / spreads, 0)
        ** 2
    )
    sums = over_blocks(
        target, partial(_log_ratios, posterior.matcher(True), kept, marks * explained)
    )
    score, moves = np.zeros(len(posterior.theta)), np.zeros_like(posterior.mean)
    for b, columns in factors.items():
        mass = _WEIGHTS[:, None] * np.exp(sums[:, columns] - sums[:, columns].max(axis=0))
        first, second = np.array([_NODES, _NODES**2]) @ mass / mass.sum(axis=0)
        score[b] = (precision * variances)[columns] @ (second - 1) / 2
        moves[0, columns] = np.where(spreads[columns] > 0, first / spreads[columns], 0)
    pull = hessian.times(moves)  # z is a group's average predictor, in units of its spread
    score += np.tensordot(posterior.derivatives.responses, pull)
    return Correction(score, posterior.covariance.solve(pull))


def _matters(variances: Floats, precision: Floats, unit: float) -> bool:
    """A group's error is about the square of its skew, and that is about its spread."""
    determined = (1 - precision * variances) ** 2
    return bool(determined @ variances / unit**2 > math.sqrt(determined.sum()))


def _log_ratios(
    matcher: Matcher, kept: dict[int, Floats], own: Floats, key: int, rows: Rows
) -> Floats | None:
    """Σ ln r over each level's rows, at each node. `own` is the variance that each explains."""
    if key not in kept:
        return None
    assert matcher.covariance
    variance, (shift, curvature) = matcher.covariance.of_rows(rows.design, 1), kept[key]
    mean, power = rows.predictor(matcher.mean), matcher.power(rows) * np.ones(len(rows))
    copies = rows.weighted(1 / (power * matcher.dispersion))
    # r departs from one at third order, so a correlation ρ with z leaves ρ³ of that.
    shared = np.minimum(rows.design.apply(own) / variance, 1 - 1e-9)
    shared *= np.sqrt(shared)
    logs = np.empty((len(own), len(_NODES), len(rows)))
    for part in blocks(len(rows), PIECE):
        a = mean[:, part] + np.sqrt(variance[:, part]) * _NODES[:, None]
        ratios = a * (curvature[:, part] * a / 2 - shift[:, part])
        ratios -= matcher.likelihood.terms(a, rows.target[part]).loss
        ratios = np.exp(np.fmax(power[part] * (ratios - np.fmax.reduce(ratios)), -700))
        excess = ratios / (_WEIGHTS @ ratios) - 1
        logs[..., part] = copies[part] * np.log(1 + shared[:, None, part] * excess)
    sums = [rows.design.adjoint(v) * (w > 0) for v, w in zip(logs, own, strict=True)]
    return np.asarray(sum(sums))
