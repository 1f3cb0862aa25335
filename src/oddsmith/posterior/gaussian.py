"""The posterior that a model keeps, in the design's own centred coordinates."""

import functools
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance, Curvature, Full, GivenCovariance, Inverse, Widened
from oddsmith.covariance.full import flattened
from oddsmith.covariance.narrowed import Narrowed
from oddsmith.objectives import Penalty, Quadratic
from oddsmith.objectives.border import Border, Schur
from oddsmith.posterior.gibbs import sample
from oddsmith.posterior.truncation import Truncation

CUT_DRAWS = 2048


@dataclass(frozen=True, eq=False)
class Draws:
    """The first two axes of each array are the chains and their draws."""

    coefficients: Floats
    others: dict[str, Floats]  # each part of θ by name, as a scale, a dispersion, a shape or a rate
    ancillary: Floats | None = None

    @property
    def stacked(self) -> Floats:
        return self.coefficients.reshape(-1, *self.coefficients.shape[2:])


@dataclass(frozen=True)
class GaussianPosterior:
    """A diagonal prior times a quadratic likelihood, which is all that a later update needs.

    The likelihood is expanded at the mean. With no curvature, this is a point.
    """

    likelihood_approximation: Quadratic
    prior: Penalty
    directions: Floats | None = None  # of the variance that θ's doubt adds: see `Widened`
    sandwich: GivenCovariance | None = None  # it takes the place of the inverse Hessian
    draws: Draws | None = None  # they take the place of the Gaussian
    # How each of `directions` moves the likelihood's ancillary parameters. The last are those
    # parameters' own directions, one for each, and the rest of the covariance is given them.
    ancillary: Floats | None = None
    truncation: Truncation | None = None  # its sites are in the covariance

    @classmethod
    def at(
        cls, mean: Floats, value: float, curvature: Curvature | None, prior: Penalty
    ) -> "GaussianPosterior":
        """With this mean, where the likelihood's and the prior's losses add up to `value`."""
        rows = prior.balanced(mean, value, curvature and curvature.anonymous())
        return cls(rows, Penalty(prior.mean, prior.precision))

    def with_border(self, border: Border, schur: Schur) -> "GaussianPosterior":
        """With the doubt about ancillary parameters. θ moves them only through the coefficients."""
        known = schur.directions[:0] if self.directions is None else self.directions
        return replace(
            self,
            directions=np.concatenate([known, schur.directions]),
            ancillary=np.concatenate([border.following(known), schur.root]),
        )

    @property
    def mean(self) -> Floats:
        return self.likelihood_approximation.point

    @property
    def curvature(self) -> Curvature | None:
        return self.likelihood_approximation.curvature

    @functools.cached_property
    def inverse_hessian(self) -> Inverse | None:
        return self.inverse_of(self.curvature) if self.curvature else None

    def inverse_of(self, curvature: Curvature) -> Inverse:
        """With the prior, and with any constraints."""
        inverse = curvature.inverse(self.prior.precision)
        return self.truncation.narrowed(inverse, self.mean.shape) if self.truncation else inverse

    @property
    def given_directions(self) -> Covariance | None:
        return self.sandwich or self.inverse_hessian

    @functools.cached_property
    def covariance(self) -> Covariance | None:
        if self.draws:
            matrix = np.cov(flattened(self.draws.stacked).T)
            return GivenCovariance(np.atleast_2d(matrix), len(self.mean))
        inner = self.given_directions
        return Widened(inner, self.directions) if inner and self.directions is not None else inner

    def sample(self, random: np.random.Generator, count: int) -> Floats:
        if self.draws:
            stacked = self.draws.stacked
            return random.choice(stacked, count, replace=count > len(stacked))
        if self.is_cut:
            return self.sample_cut(random, count).stacked
        assert self.covariance
        return self.mean + self.covariance.draw(random, count)

    @property
    def is_cut(self) -> bool:
        """Whether it is a truncated Gaussian."""
        return bool(self.truncation and self.truncation.cuts)

    def sample_cut(self, random: np.random.Generator, count: int, balanced: bool = False) -> Draws:
        """See `gibbs.sample`. Ancillary parameters are less their mean."""
        assert self.truncation
        assert self.inverse_hessian
        drawn, along = sample(
            self.truncation,
            self.mean,
            self.inverse_hessian,
            self.directions,
            random,
            count,
            balanced,
        )
        return Draws(
            drawn[None], {}, None if self.ancillary is None else (along @ self.ancillary)[None]
        )

    @functools.cached_property
    def for_intervals(self) -> Draws | None:
        """The draws whose quantiles are the intervals, unless it is Gaussian."""
        if not self.is_cut:
            return self.draws
        count = int(np.clip(costs.REMEMBERED_CELLS / self.mean.size, 256, CUT_DRAWS))
        return self.sample_cut(np.random.default_rng(0), count)

    @functools.cached_property
    def for_averages(self) -> Draws | None:
        """Those that predictions average over. Every row has the same, so monotone stays monotone.

        Balanced draws err by about √(variance / pairs) / 2 of a predictor's standard deviation.
        """
        if not (self.is_cut and self.curvature and self.inverse_hessian):
            return self.draws
        first = np.eye(1, self.mean.size).reshape(self.mean.shape)
        count = effective_parameters(self.inverse_hessian.variances(), self.prior.precision)
        typical = count / max(float(np.vdot(first, self.curvature.times(first))), 1e-300)
        pairs = np.clip(
            4000 * typical,
            32,
            min(CUT_DRAWS / 4, max(32, costs.REMEMBERED_CELLS / (2 * first.size))),
        )
        return self.sample_cut(np.random.default_rng(0), int(pairs), balanced=True)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def effective_parameters(variances: Floats, precision: Floats) -> float:
    """How many coefficients the data determine: γ of PRML 3.5.3."""
    free = precision < np.inf
    count = max(1, len(variances) - 1) * int(free.sum())
    return float(count - variances.sum(axis=0)[free] @ precision[free])


def determined_by_matrix(covariance: Covariance, prior: Penalty) -> float:
    """How many of those it is a prior's precision matrix that determines, or a constraint."""
    limited = covariance.measured if isinstance(covariance, Narrowed) else 0.0
    if not (prior.earlier and prior.earlier.curvature):
        return limited
    return limited + covariance.trace(prior.earlier.curvature)


def single_will_do(curvature: Curvature | None, inverse: Covariance | None, n_rows: float) -> bool:
    """With a hundred rows a coefficient, float32's error in a row's variance is harmless."""
    if not (inverse and isinstance(curvature, Full) and n_rows >= 100 * np.prod(curvature.shape)):
        return False
    return curvature.well_conditioned(inverse)


def log_mass(loss: float, mean: Floats, inverse: Inverse, prior: Penalty) -> tuple[float, int]:
    """ln ∫ exp(−quadratic likelihood) prior(w) dw, given the likelihood's `loss` at the posterior's
    `mean`. A flat direction of the prior has unit density, and their number comes second."""
    precision, earlier, dimensions = prior.precision, prior.earlier, max(1, len(mean) - 1)
    here = prior.with_earlier(Quadratic(mean, loss, np.zeros_like(mean)))
    mass, flat = -prior.added_to(here)[0] - inverse.log_determinant() / 2, precision == 0
    if earlier is None:
        mass += dimensions * float(np.log(precision[~flat & (precision < np.inf)]).sum()) / 2
    else:
        assert earlier.curvature
        probe = np.zeros_like(mean)
        probe[0] = flat * np.sqrt(2 + np.arange(len(flat)))  # no sum of these is zero by chance
        flat &= ~earlier.curvature.times(probe).any(axis=0)
        before = earlier.curvature.inverse(precision + flat)
        least = earlier.around(prior.minimum(earlier, before))
        mass += prior.added_to(least)[0] + before.log_determinant() / 2
    count = dimensions * int(flat.sum())
    return mass + count * float(np.log(2 * np.pi)) / 2, count
