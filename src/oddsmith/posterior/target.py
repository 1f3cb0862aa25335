"""The density that a fit is about: p(w, θ | rows) ∝ p(rows | w, θ) p(w | θ) p(θ).

θ has the logarithm of each block's variance, and then any correlations. If the likelihood has a
parameter to learn, that comes last: the logarithm of a dispersion, or `Likelihood.nuisance`.
"""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.likelihoods import LabelNoise
from oddsmith.objectives import Loss, Objective, Penalty, Quadratic
from oddsmith.priors import DispersionPrior, HalfCauchy, Hyperprior, NoiseRatePrior, Prior
from oddsmith.solvers import Plan

_SPACING = 0.25


@dataclass(frozen=True)
class Dispersion:
    """A dispersion φ that is learnt: ln p(rows | w, φ) = normaliser(ln φ) − misfit(w) / φ.

    The misfit is half the deviance. A quasi-likelihood takes half of Pearson's statistic instead,
    with the Gaussian's normaliser, and its `loss` tracks that statistic.
    """

    loss: Loss
    prior: DispersionPrior
    observations: float
    earlier: float = 0.0  # the misfit of rows that are gone, at their own fit
    _known: dict[float, float] = field(default_factory=dict)

    @property
    def _is_gaussian(self) -> bool:
        return self.loss.track_pearson or self.loss.likelihood.quadratic

    @functools.cached_property
    def saturated(self) -> float:
        """The loss less the misfit."""
        return 0.0 if self._is_gaussian else self.loss.saturated()

    def normaliser(self, logs: Floats) -> Floats:
        if self._is_gaussian:
            return -self.observations / 2 * logs
        if new := [value for value in logs.tolist() if value not in self._known]:
            found = self.loss.constants(np.exp(new)) - self.saturated / np.exp(new)
            self._known.update(zip(new, found.tolist(), strict=True))
        return np.array([self._known[value] for value in logs.tolist()])

    def count(self, log: float) -> float:
        """−2 times the normaliser's derivative. It changes slowly, so it comes from a grid."""
        middle = round(log / _SPACING)
        below, here, above = self.normaliser(_SPACING * (middle + np.arange(-1.0, 2)))
        change = (above - below) / 2 + (log / _SPACING - middle) * (above - 2 * here + below)
        return float(-2 * change / _SPACING)


@dataclass(frozen=True)
class Target:
    """`loss` has the first values of the likelihood's parameters."""

    loss: Loss
    prior: Prior
    plan: Plan
    unit: float = 1.0  # the size of a large change in the predictor
    copies: bool = True  # whether a row of weight w is w rows, and not one that is surer
    dispersion: Dispersion | None = None
    earlier: Quadratic | None = None  # the loss of rows that are gone, at a dispersion of one
    ranking: Floats | None = (
        None  # coefficients that fix cubature's order, so that sites are smooth
    )
    thorough: bool = False  # whether every row is matched exactly, whatever that costs
    tilt: Any = 0.0  # what a correction to the evidence adds to the score of θ

    @property
    def has_nuisance(self) -> bool:
        return self.loss.likelihood.nuisance is not None

    @functools.cached_property
    def hyperpriors(self) -> list[Hyperprior]:
        priors = self.prior.hyperpriors
        if self.has_nuisance:  # a negative binomial's is the variance of its rate, as a block's is
            noisy = isinstance(self.loss.likelihood, LabelNoise)
            priors.append(NoiseRatePrior() if noisy else HalfCauchy())
        return priors + ([self.dispersion.prior] if self.dispersion else [])

    @functools.cached_property
    def start(self) -> Floats:
        own = math.log(self.loss.dispersion) if self.dispersion else self.loss.likelihood.nuisance
        return np.array(self.prior.start.tolist() + [own] * (own is not None))

    def log_hyperprior(self, theta: Floats) -> Floats:
        """The values, gradients and second derivatives of each part's, stacked."""
        parts = [prior.log_density(t) for prior, t in zip(self.hyperpriors, theta.T, strict=True)]
        return np.moveaxis(np.array(parts).reshape(len(parts), 3, *theta.shape[:-1]), 0, -1)

    def loss_at(self, theta: Floats) -> Loss:
        if self.has_nuisance:
            return replace(self.loss, likelihood=self.loss.likelihood.with_nuisance(theta[-1]))
        return replace(self.loss, dispersion=math.exp(theta[-1])) if self.dispersion else self.loss

    def objective(self, theta: Floats, penalty: Penalty) -> Objective:
        """What has the mode given θ and a Gaussian prior."""
        loss = self.loss_at(theta)
        if self.earlier:
            penalty = replace(penalty, earlier=self.earlier * (1 / loss.dispersion))
        return Objective(loss, penalty)
