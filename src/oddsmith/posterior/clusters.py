"""What EP misses in small groups: its rows' errors share one effect, and so add up.

Let r be a row's likelihood over its site, with a mean of one. EP takes the mean of Π r for one too.
Here that mean is found for each group, by moving its rows' predictors together along one variable
z. It is the first correction of Opper, Paquet and Winther (2013), a group at a time.
"""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Floats
from oddsmith.designs import Rows
from oddsmith.likelihoods.quadrature import hermite
from oddsmith.posterior.approximation import Matcher, over_blocks
from oddsmith.posterior.conditional import Conditional
from oddsmith.posterior.sites import PIECE
from oddsmith.sources.source import blocks

_NODES, _WEIGHTS = hermite(14)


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
    factors = (_Factor.of(posterior, b) for b in range(len(target.prior.blocks)))
    factor = next(filter(None, factors), None)
    if factor is None:
        return None
    ratios = partial(_log_ratios, posterior.matcher(True), kept, factor.explained)
    logs, marks = over_blocks(target, ratios), factor.marks
    mass = _WEIGHTS[:, None] * np.exp((logs - logs.max(axis=0)) * marks)
    first, second = np.array([_NODES, _NODES**2]) @ mass / mass.sum(axis=0)
    # z is a group's average predictor, standardised.
    pull = hessian.times(first[None] / factor.spreads)
    score = np.tensordot(posterior.derivatives.responses, pull)
    shares = (posterior.penalty.precision * posterior.variances[0])[marks]
    score[factor.block] += shares @ (second[marks] - 1) / 2
    return Correction(score, posterior.covariance.solve(pull))


class _Factor(NamedTuple):
    block: int
    marks: NDArray[np.bool_]  # its levels, among all coefficients
    spreads: Floats  # of each level's share of the gradient
    explained: Floats  # the variance that each level shares with its rows

    @classmethod
    def of(cls, posterior: Conditional, b: int) -> Self | None:
        """Rows move together only with the factor that has most of their variance."""
        block, hessian = posterior.target.prior.blocks[b], posterior.likelihood.curvature
        variances, penalty = posterior.variances[0], posterior.penalty
        own, unit = block.columns, posterior.target.unit
        if not (hessian and block.are_levels):
            return None
        if not _matters(variances[own], penalty.precision[own], unit):
            return None
        marks = np.isin(np.arange(len(variances)), own)
        curvatures = hessian.times(1.0 * marks[None])[0] * marks
        spreads = np.where(curvatures > 0, curvatures * np.sqrt(variances), np.inf)
        # HS = I − ΛS gives each level's covariance with its rows, and so what it explains of them.
        explained = ((1 - penalty.finite_precision * variances) / spreads) ** 2
        dominant = curvatures @ explained > posterior.effective_parameters / 2
        return cls(b, marks, spreads, explained) if dominant else None


def _matters(variances: Floats, precision: Floats, unit: float) -> bool:
    """A group's error is about the square of its skew, and that is about its spread."""
    determined = (1 - precision * variances) ** 2
    return bool(determined @ variances / unit**2 > math.sqrt(determined.sum()))


def _log_ratios(
    matcher: Matcher, kept: dict[int, Floats], explained: Floats, key: int, rows: Rows
) -> Floats | None:
    """Σ ln r over each level's rows, at each node."""
    if key not in kept:
        return None
    assert matcher.covariance
    variance, (shift, curvature) = matcher.covariance.of_rows(rows.design, 1), kept[key]
    mean, power = rows.predictor(matcher.mean), matcher.power(rows) * np.ones(len(rows))
    copies = rows.weighted(1 / (power * matcher.dispersion))
    # r departs from one at third order, so a correlation ρ with z leaves ρ³ of that.
    shared = np.minimum(rows.design.apply(explained[None]) / variance, 1 - 1e-9) ** 1.5
    logs = np.empty((len(_NODES), len(rows)))
    for part in blocks(len(rows), PIECE):
        a = mean[:, part] + np.sqrt(variance[:, part]) * _NODES[:, None]
        ratios = a * (curvature[:, part] * a / 2 - shift[:, part])
        ratios -= matcher.likelihood.terms(a, rows.target[part]).loss
        ratios = np.exp(np.fmax(power[part] * (ratios - np.fmax.reduce(ratios)), -700))
        excess = ratios / (_WEIGHTS @ ratios) - 1
        logs[:, part] = copies[part] * np.log(1 + shared[:, part] * excess)
    return rows.design.adjoint(logs)
