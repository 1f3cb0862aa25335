"""How far the posterior's mean lies from its mode, and a cheap way to close that gap."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from oddsmith.arrays import Array, Floats, namespace, to_host
from oddsmith.bayes.belief import Belief
from oddsmith.designs import Rows
from oddsmith.objectives import Dataset, Loss, Objective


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


def recentred(objective: Objective, laplace: Belief) -> Belief:
    """Move a classifier's Gaussian out along its slopes, to where the mean is.

    When classes hardly overlap, the posterior is steep towards zero and falls off slowly away
    from it. A Gaussian at the mode then gives weight to boundaries that the rows rule out, and
    its averaged probabilities are underconfident. Under the true posterior the expected
    gradient is zero. This stretches the mean until that holds along the ray through the mode.
    """
    likelihood, factor, data = objective.loss.likelihood, laplace.factor, objective.loss.data
    assert factor
    ray = laplace.mean - objective.penalty.mean
    ray[:, 0] *= objective.penalty.precision[0] > 0
    stiffness = float(np.vdot(ray, objective.penalty.pull * ray))
    if objective.penalty.earlier and objective.penalty.earlier.curvature:
        stiffness += float(np.vdot(ray, objective.penalty.earlier.curvature.times(ray)))
    total_weight, several = data.total_weight, len(ray) > 1

    def find(sample: Dataset) -> float:
        def block(rows: Rows) -> list[tuple[Any, ...]]:
            a = rows.predictor(laplace.mean)
            variance = factor.latent(rows.design, leaders(a) if several else None)
            along = rows.design.apply(ray)
            return [tuple(to_host(v) for v in (a, variance, along, rows.weighted(along)))]

        parts = zip(*sample.sweep(block, outputs=len(ray)), strict=True)
        a, variance, along, weighted = (np.concatenate(part, axis=1) for part in parts)
        plug_in = likelihood.mean(a)

        def gradient(stretch: float) -> float:
            odds = likelihood.averaged(a + stretch * along, np.maximum(variance, 0))
            averaged = np.exp(odds) if several else 1 / (1 + np.exp(-odds))
            pull = float(np.vdot(weighted, averaged - plug_in))
            return pull * total_weight / sample.total_weight + stretch * stiffness

        if gradient(0) >= 0:
            return 0.0
        most = next((s for s in (0.1, 1.0, 10.0) if gradient(s) > 0), 0.0)
        return float(optimize.brentq(gradient, 0, most, xtol=1e-9)) if most else 0.0

    return replace(laplace, shift=data.on_sample(max(500, 200_000 // len(ray)), find) * ray)
