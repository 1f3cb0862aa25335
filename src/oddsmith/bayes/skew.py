"""How far the posterior's mean lies from its mode, and a cheap way to close that gap."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from oddsmith.arrays import Array, Floats, namespace, to_host
from oddsmith.bayes.belief import Belief
from oddsmith.designs import Rows
from oddsmith.likelihoods import Binomial, LabelNoise, Softmax
from oddsmith.objectives import Dataset, Loss, Objective
from oddsmith.objectives.curvature import Factor


def skewness(loss: Loss, laplace: Belief) -> float:
    """The largest distance from mode to mean, in standard deviations, to first order.

    The mean lies −½ S Φᵀ(loss‴ · variance) from the mode.
    """
    factor, likelihood = laplace.factor, loss.likelihood
    assert factor

    def block(rows: Rows) -> Floats:
        a, variance = rows.predictor(laplace.mean), np.maximum(factor.latent(rows.design), 0)
        step = 0.01 * np.sqrt(variance)
        up, down = (
            likelihood.terms(a + s, rows.target).curvature().diagonal for s in (step, -step)
        )
        return rows.design.adjoint(rows.weighted((up - down) * step))

    shift = factor.solve(loss.data.sweep(block) * (1e4 / 4 / loss.dispersion))
    variances = factor.variances()
    return float(np.sqrt(np.max(shift**2 / variances, where=variances > 0, initial=0)))


def leaders(a: Array) -> Array:
    """For several outputs, weights that pick each row's largest. Ties share."""
    xp = namespace(a)
    leads = xp.astype(a == xp.max(a, axis=0), xp.float64)
    return leads / xp.sum(leads, axis=0)


def needs_stretch(objective: Objective) -> bool:
    """Whether this is a classifier with few enough rows a weight for skew to matter."""
    likelihood, data = objective.loss.likelihood, objective.loss.data
    classifies = isinstance(likelihood, Binomial | Softmax | LabelNoise) and likelihood.unbounded
    return classifies and data.total_weight < 200 * objective.penalty.mean.size


def recentred(objective: Objective, laplace: Belief, origin: Floats) -> Belief:
    assert laplace.factor
    ray = laplace.mean - origin
    share = stretch(objective, laplace.mean, ray, laplace.factor)
    # Along one ray, softmax stays underconfident on held-out rows until it goes half as far again.
    return replace(laplace, shift=share * (1.5 if len(ray) > 1 else 1) * ray)


def stretch(objective: Objective, mode: Floats, ray: Floats, factor: Factor) -> float:
    """How far beyond a classifier's mode its mean lies, as a share of the `ray` from the null model.

    When classes hardly overlap, the posterior is steep towards zero and falls off slowly away
    from it. A Gaussian at the mode then gives weight to boundaries that the rows rule out, and
    its averaged probabilities are underconfident. Under the true posterior the expected
    gradient is zero, and this is the stretch at which that holds along the ray through the mode.
    """
    likelihood, data, penalty = objective.loss.likelihood, objective.loss.data, objective.penalty
    total_weight, several = data.total_weight, len(mode) > 1
    stiffness = float(np.vdot(ray, penalty.pull * ray))
    if penalty.earlier and penalty.earlier.curvature:
        stiffness += float(np.vdot(ray, penalty.earlier.curvature.times(ray)))

    def block(rows: Rows) -> list[tuple[Any, ...]]:
        a, along = rows.predictor(mode), rows.design.apply(ray)
        variance = factor.latent(rows.design, leaders(a) if several else None)
        return [tuple(to_host(v) for v in (a, variance, along, rows.weighted(along)))]

    def find(sample: Dataset) -> float:
        parts = zip(*sample.sweep(block, outputs=len(ray)), strict=True)
        a, variance, along, weighted = (np.concatenate(part, axis=1) for part in parts)
        plug_in = likelihood.mean(a)

        @functools.cache
        def gradient(share: float) -> float:
            odds = likelihood.averaged(a + share * along, np.maximum(variance, 0))
            averaged = np.exp(odds) if several else 1 / (1 + np.exp(-odds))
            pull = float(np.vdot(weighted, averaged - plug_in))
            return pull * total_weight / sample.total_weight + share * stiffness

        most = next((s for s in (0.0, 0.5, 2.0, 10.0) if gradient(s) >= 0), 0.0)
        return float(optimize.brentq(gradient, 0, most, xtol=1e-9)) if most else 0.0

    return float(data.on_sample(max(500, 100_000 // len(ray)), find))
