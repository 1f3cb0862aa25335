"""How far the posterior's mean lies from its mode, and a cheap way to close that gap."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from oddsmith.arrays import Floats, beside, to_host
from oddsmith.bayes.belief import Belief
from oddsmith.designs import Rows
from oddsmith.likelihoods import Binomial, LabelNoise, Likelihood, Softmax
from oddsmith.objectives import Dataset, Loss, Objective
from oddsmith.objectives.curvature import Covariance
from oddsmith.objectives.curvature.base import leaders, less_average


def skewness(loss: Loss, laplace: Belief) -> float:
    """The largest distance from mode to mean, in standard deviations, to first order.

    The mean lies −½ S Φᵀ(loss‴ · variance) from the mode.
    """
    factor, likelihood = laplace.factor, loss.likelihood
    assert factor
    single = laplace.single_will_do(loss.data.n_rows)

    def block(rows: Rows) -> Floats:
        a = rows.predictor(laplace.mean)
        variance = np.maximum(factor.latent(rows.design, single=single), 0)
        step = 0.01 * np.sqrt(variance)
        up, down = (
            likelihood.terms(a + s, rows.target).curvature().diagonal for s in (step, -step)
        )
        return rows.design.adjoint(rows.weighted((up - down) * step))

    shift = factor.solve(loss.data.sweep(block) * (1e4 / 4 / loss.dispersion))
    variances = factor.variances()
    return float(np.sqrt(np.max(shift**2 / variances, where=variances > 0, initial=0)))


def needs_stretch(objective: Objective) -> bool:
    """Whether this is a classifier with few enough rows a weight for skew to matter."""
    likelihood, data = objective.loss.likelihood, objective.loss.data
    classifies = isinstance(likelihood, Binomial | Softmax | LabelNoise) and likelihood.unbounded
    return classifies and data.total_weight < 200 * objective.penalty.mean.size


def without_each_row(
    likelihood: Likelihood, factor: Any, rows: Rows, mode: Floats, share: Any
) -> tuple[Floats, Floats]:
    """For softmax, each row's predictors at the mode that it would have had without that row's
    `share` of weight, and the variances of their differences from the leader.

    A row that alone fixes a weight gets NaN.
    """
    a = rows.predictor(mode)
    _, slope, curvature = likelihood.terms(a, rows.target)
    slope, count = to_host(slope) * share, len(mode)
    if not hasattr(factor, "covariances"):  # an averaged curvature owes little to any one row
        a = to_host(a) + to_host(factor.latent(rows.design)) * slope * count / (count - 1)
        return a, to_host(factor.behind_leader(rows.design, beside(a, rows.target)))
    spread = to_host(factor.covariances(rows.design)).T
    site = (to_host(curvature().matrices()) * share).T
    kept = np.eye(count) - spread @ site
    alone = np.linalg.det(kept) < 1e-9
    kept[alone] = np.eye(count)
    wider = np.linalg.solve(kept, spread)
    a = np.where(alone, np.nan, to_host(a) + np.einsum("nkj,jn->kn", wider, slope))
    lead = leaders(a)
    return a, less_average(np.einsum("nkk->kn", wider), np.einsum("nkj,jn->kn", wider, lead), lead)


def recentred(objective: Objective, laplace: Belief, origin: Floats) -> Belief:
    """Move the Gaussian out along the ray from `origin`, the null model, through its mode."""
    assert laplace.factor
    ray = laplace.mean - origin
    share = stretch(objective, laplace.mean, ray, laplace.factor)
    if len(ray) > 1 and share:
        share = _best_held_out(objective, laplace, origin, share)
    return replace(laplace, shift=share * ray)


def _best_held_out(objective: Objective, laplace: Belief, origin: Floats, least: float) -> float:
    """Softmax's training rows are surer of their classes than new rows will be, so `stretch` can
    fall short. This is the one, of up to four times it, with the least leave-one-out loss."""
    likelihood, mode, factor = objective.loss.likelihood, laplace.mean, laplace.factor

    def block(rows: Rows) -> tuple[Floats, ...]:
        y = to_host(rows.target)
        weight = np.ones(len(y)) if rows.weight is None else to_host(rows.weight)
        return (
            *without_each_row(likelihood, factor, rows, mode, np.minimum(weight, 1)),
            y[None],
            weight[None],
        )

    def find(sample: Dataset) -> float:
        a, variance, y, weight = sample.by_row(block, len(mode))
        shares, losses = least * np.array([1, 1.3, 1.7, 2.3, 3, 4]), []
        for share in shares:
            scores = likelihood.averaged(a + share * (a - origin[:, :1]), np.maximum(variance, 0))
            losses.append(np.nansum(weight * likelihood.terms(scores, y[0]).loss))
        # A gain of half a unit of log-likelihood is no reason to go further.
        return float(shares[np.argmax(losses <= np.min(losses) + 0.5)])

    return float(objective.loss.data.on_sample(_sample_size(len(mode)), find))


def stretch(objective: Objective, mode: Floats, ray: Floats, factor: Covariance) -> float:
    """How far beyond a classifier's mode its mean lies, as a share of the `ray` to the mode.

    When classes hardly overlap, the posterior is steep towards zero and falls off slowly away
    from it. A Gaussian at the mode then gives weight to boundaries that the rows rule out, and
    its averaged probabilities are underconfident. Under the true posterior the expected
    gradient is zero, and this is the stretch at which that holds along the ray.
    """
    likelihood, data, penalty = objective.loss.likelihood, objective.loss.data, objective.penalty
    total_weight, several = data.total_weight, len(mode) > 1
    stiffness = float(np.vdot(ray, penalty.pull * ray))
    if penalty.earlier and penalty.earlier.curvature:
        stiffness += float(np.vdot(ray, penalty.earlier.curvature.times(ray)))

    def block(rows: Rows) -> tuple[Floats, ...]:
        a, along = rows.predictor(mode), rows.design.apply(ray)
        variance = factor.behind_leader(rows.design, a)
        return tuple(to_host(values) for values in (a, variance, along, rows.weighted(along)))

    def find(sample: Dataset) -> float:
        a, variance, along, weighted = sample.by_row(block, len(mode))
        plug_in = likelihood.mean(a)

        @functools.cache
        def gradient(share: float) -> float:
            odds = likelihood.averaged(a + share * along, np.maximum(variance, 0))
            averaged = np.exp(odds) if several else 1 / (1 + np.exp(-odds))
            pull = float(np.vdot(weighted, averaged - plug_in))
            return pull * total_weight / sample.total_weight + share * stiffness

        most = next((share for share in (0.0, 0.5, 2.0, 10.0) if gradient(share) >= 0), 0.0)
        return (
            float(optimize.brentq(gradient, 0, most, xtol=1e-9 if a.size < 5e4 else 1e-3))
            if most
            else 0.0
        )

    return float(data.on_sample(_sample_size(len(mode)), find))


def _sample_size(outputs: int) -> int:
    return max(1000, 50_000 // outputs)
