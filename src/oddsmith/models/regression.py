"""A fitted regression, as it is saved, and its predictions for a block of rows."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from oddsmith.arrays import Array, Floats, Mask, namespace, to_device, to_host
from oddsmith.covariance import Covariance, Full, Widened
from oddsmith.covariance.base import leaders
from oddsmith.covariance.tied import Tied, Ties
from oddsmith.designs import Rows
from oddsmith.errors import InputError, notify
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.schema import Schema
from oddsmith.likelihoods import Binomial, LabelNoise, Likelihood, Ordinal, Softmax
from oddsmith.models.averaging import (
    NewLevels,
    class_intervals,
    joint_roots,
    over_draws,
    under_draws,
)
from oddsmith.models.bounds import Limit
from oddsmith.models.data import require_finite_scores
from oddsmith.models.lasso.path import Path
from oddsmith.models.recoding import new_levels_ties
from oddsmith.models.statistics import FitStatistics
from oddsmith.posterior.gaussian import Draws, GaussianPosterior, single_will_do
from oddsmith.priors.automatic import Kind

KINDS = ("laplace", "ep", "variational", "mcmc", "estimate", "mode")


@dataclass(frozen=True, eq=False)
class Shared:
    """The part of softmax coefficients that all classes share. Only the prior speaks of it."""

    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Regression:
    """The posterior is about coefficients on columns less `centre`.

    Predictions are averaged over it, unless `kind` is "estimate" or "mode".
    """

    schema: Schema
    likelihood: Likelihood
    centre: Floats
    posterior: GaussianPosterior
    kind: str
    prior: str | None
    statistics: FitStatistics
    dispersion: float = 1.0
    fitted_mode: Floats | None = None  # under the fitted prior, if that is not the mean
    fitted_precision: Floats | None = None  # that prior's, if it is not the posterior's own
    term_priors: tuple[Kind, ...] = ()  # under an automatic prior
    shared: Shared | None = None
    components: Floats | None = None  # draws of the groups' scales and correlations, one to a row
    limits: tuple[Limit, ...] = ()
    path: Path | None = None  # the lasso's

    def __post_init__(self) -> None:
        """Only a damaged file can fail this."""
        count, scored = self.statistics.observations, self.statistics.log_likelihood is not None
        if self.kind not in KINDS or not (count > 0 if scored else count >= 0):
            raise InputError("The kind of posterior or the count of rows is impossible.")
        shape, posterior = (self.likelihood.outputs, 1 + self.schema.encoder.width), self.posterior
        matrices = [
            posterior.mean,
            posterior.prior.mean,
            posterior.likelihood_approximation.gradient,
        ]
        shapes = [m.shape for m in [*matrices, self.fitted_mode] if m is not None]
        vectors = [self.centre, posterior.prior.precision, self.fitted_precision]
        shapes += [(shape[0], *vector.shape) for vector in vectors if vector is not None]
        shapes += [posterior.curvature.shape] if posterior.curvature else []
        shapes += [] if posterior.directions is None else [posterior.directions.shape[1:]]
        shapes += [posterior.draws.coefficients.shape[2:]] if posterior.draws else []
        flat = [self.path.coefficients] if self.path else []
        flat += [posterior.truncation.constraints.matrix] if posterior.truncation else []
        shapes += [matrix.shape for matrix in flat if matrix.shape[1] != math.prod(shape)]
        terms = (0, len(self.schema.layout.terms))
        if any(other != shape for other in shapes) or len(self.term_priors) not in terms:
            raise InputError("The coefficients do not match the model's terms.")
        parts = sum(math.comb(len(bar.effects) + 1, 2) for bar in self.schema.layout.bars)
        if self.components is not None and self.components.shape[1:] != (parts,):
            raise InputError("The groups' scales do not match the model's terms.")
        if isinstance(full := posterior.curvature, Full):  # compiled code reads it unchecked
            arrow = full.matrix
            tails = (0, self.schema.layout.tail)
            if len(arrow.tail) not in tails or arrow.split + len(arrow.tail) != len(arrow.columns):
                raise InputError("The Hessian does not match the model's terms.")

    @functools.cached_property
    def views(self) -> dict[str, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def bayesian(self) -> bool:
        return self.prior not in (None, "jeffreys")

    @property
    def averages(self) -> bool:
        return self.kind not in ("estimate", "mode") and self.likelihood.unbounded

    @property
    def covariance(self) -> Covariance | None:
        return None if self.kind == "mode" else self.posterior.covariance

    @property
    def clean_likelihood(self) -> Likelihood:
        """That of the true label, in which label noise plays no part."""
        return self.likelihood.clean if isinstance(self.likelihood, LabelNoise) else self.likelihood

    @property
    def has_classes(self) -> bool:
        return isinstance(self.likelihood, Binomial | Softmax | Ordinal | LabelNoise)

    def has_prior(self, kind: Kind) -> Mask:
        """The columns whose term has that kind of prior."""
        layout = self.schema.layout
        return np.isin(layout.term, [t for t, own in enumerate(self.term_priors) if own == kind])

    @functools.cached_property
    def _like_the_rest(self) -> Mask:
        """The columns for new levels that have no pooled or given prior to be drawn from."""
        unpooled = ~self.has_prior(Kind.POOLED) & bool(self.term_priors or not self.bayesian)
        return self.schema.layout.unseen_level & ~self.schema.layout.grouped & unpooled

    def _with_new_levels(self, coefficients: Floats) -> Floats:
        if not self._like_the_rest.any():
            return coefficients
        averaged = self.schema.encoder.with_average_unseen(coefficients)
        return np.where(self._like_the_rest, averaged, coefficients)

    @functools.cached_property
    def coefficients(self) -> Floats:
        """The posterior's mean."""
        return self._with_new_levels(self.posterior.mean)

    @functools.cached_property
    def mode(self) -> Floats:
        """The coefficients of the one linear score: that of plug-in predictions and of exports."""
        known = self.fitted_mode
        return self.coefficients if known is None else self._with_new_levels(known)

    @property
    def prior_precision(self) -> Floats:
        known = self.fitted_precision
        return self.posterior.prior.precision if known is None else known

    @functools.cached_property
    def _single(self) -> bool:
        posterior = self.posterior
        return single_will_do(
            posterior.curvature, posterior.covariance, self.statistics.observations
        )

    def predictor(self, rows: Rows, plug_in: bool = False) -> Array:
        coefficients = self.mode if plug_in else self.coefficients
        a = require_finite_scores(rows.design.apply(coefficients), rows, self.schema.layout)
        xp, (low, high) = namespace(a), self._ordinary
        if float(xp.min(a)) < low or float(xp.max(a)) > high:
            notify(
                "Some rows lie far outside the range of the training rows, so their predictions "
                "are extrapolations. Check the units of their columns."
            )
        if self.statistics.empty_cells:
            cells = np.isin(np.arange(len(self.centre)), self.statistics.empty_cells)
            a = xp.where(rows.design.apply(1.0 * cells[None]) == 0, a, np.nan)
        return a if rows.offset is None else a + rows.offset

    @functools.cached_property
    def _ordinary(self) -> tuple[float, float]:
        """The training rows' scores, widened on each side by twice their range and two units."""
        if self.statistics.reach is None:
            return -np.inf, np.inf
        low, high = self.statistics.reach
        margin = 2 * (
            high
            - low
            + self.likelihood.predictor_scale(
                0.5, self.dispersion if self.likelihood.quadratic else 1
            )
        )
        return low - margin, high + margin

    def _checked(self, values: Array) -> Array:
        """With a notice if some rows have no prediction."""
        if self.likelihood.unbounded and not self.statistics.empty_cells:
            return values
        if namespace(values).any(namespace(values).isnan(values)):
            notify(
                "Some rows have no valid mean, and get NaN. Their cell had no training rows, or "
                "the link would give them a negative mean or a probability past 1."
            )
        return values

    @functools.cached_property
    def _ties(self) -> Ties:
        encoder, covariance = self.schema.encoder, self.covariance
        assert covariance
        assert isinstance(encoder, TableEncoder)
        columns = np.flatnonzero(self._like_the_rest)
        return new_levels_ties(encoder, columns, self.posterior.mean, covariance.variances())

    def _covariance_for(self, rows: Rows, given_theta: bool = False) -> Covariance | Tied:
        covariance = self.covariance
        assert covariance
        if given_theta and isinstance(covariance, Widened):
            covariance = covariance.inner
        if rows.new_levels is None:
            return covariance
        return Tied(covariance, self._ties, self.likelihood.outputs)

    def _draws_for(self, rows: Rows, draws: Draws | None) -> Floats | None:
        if draws is None or rows.new_levels is None:
            return None if draws is None else draws.stacked
        deviations = draws.stacked - self.posterior.mean
        return self.coefficients + deviations + self._ties.gains(deviations)

    def variance(self, rows: Rows, a: Array, against: Array | None = None) -> Array:
        xp = namespace(a)
        if self.covariance is None:
            return xp.zeros_like(a)
        return xp.maximum(self._covariance_for(rows).latent(rows.design, against), 0.0)

    def mean_gradients(self, rows: Rows) -> Floats:
        """For each of the likelihood's means, the gradient of its weighted sum over the rows."""
        a = self.predictor(rows)
        xp, slopes, outputs = namespace(a), self.likelihood.mean_slope(a), range(a.shape[0])
        each = (xp.stack([slopes.entry(k, j) for j in outputs]) for k in outputs)
        return np.array([rows.design.adjoint(rows.weighted(own)) for own in each])

    def variance_along(self, gradients: Floats) -> Floats:
        """By the delta method, for a stack of gradients like those of `mean_gradients`."""
        assert self.covariance
        return np.asarray((self.covariance.solve(gradients) * gradients).sum(axis=(1, 2)))

    def _plugs_in(self, method: str) -> bool:
        return method == "plug_in" or not (self.covariance if method != "auto" else self.averages)

    def _averaged(self, rows: Rows, of_draws: Callable[[Floats], Floats]) -> Array:
        """`Likelihood.averaged`, or `of_draws` of a sampler's predictors."""
        a, likelihood = self.predictor(rows), self.likelihood
        if (draws := self._draws_for(rows, self.posterior.for_averages)) is not None:
            return to_device(over_draws(draws, rows, of_draws), a)
        # A change of θ mostly multiplies the predictors, so it never puts another class ahead.
        # Added to a Gaussian's variance, it would.
        covariance = self._covariance_for(rows, given_theta=self.has_classes)
        variance = covariance.of_rows(rows.design, likelihood.outputs, self._single)
        return likelihood.averaged(a, variance)

    def log_odds(self, rows: Rows, method: str = "auto") -> Array:
        """Of the second class, or with more than two, each class's log-probability."""
        likelihood: Any = self.likelihood
        if self._plugs_in(method):
            return likelihood.log_odds(self.predictor(rows, plug_in=True))
        if method == "scaled_probit":
            a = self.predictor(rows)
            xp, several = namespace(a), a.shape[0] > 1
            variance = self.variance(rows, a, leaders(a) if several else None)
            a = a - xp.max(a, axis=0) if several else a
            return likelihood.log_odds(a / xp.sqrt(1 + np.pi / 8 * variance))

        def of_draws(a: Floats) -> Array:
            logs = np.log(probabilities(likelihood.log_odds(a)).mean(axis=1) + 1e-300)
            return logs if len(a) > 1 else logs[1:] - logs[:1]

        return self._averaged(rows, of_draws)

    def probabilities(self, rows: Rows, method: str = "auto") -> Array:
        if self.likelihood.outputs > 1 and self._plugs_in(method):
            return self._checked(self.likelihood.mean(self.predictor(rows, plug_in=True)))
        return self._checked(probabilities(self.log_odds(rows, method)))

    def mean(self, rows: Rows, method: str = "auto") -> Array:
        """NaN where the link has no valid mean."""
        if self.has_classes:
            return self.probabilities(rows, method)[1:, :]
        if self._plugs_in(method) or not self.likelihood.unbounded:
            return self._checked(self.likelihood.mean(self.predictor(rows, plug_in=True)))
        likelihood = self.likelihood
        return self._averaged(rows, lambda a: _mean_of_draws(likelihood, a))

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        """For the mean or the probability. Where the predictor's interval leaves the link's
        domain, the limit is the end of the mean's range."""
        a, z, likelihood = self.predictor(rows), self.quantile(level), self.likelihood
        xp, shares, draws = (
            namespace(a),
            np.array([1 - level, 1 + level]) / 2,
            self._draws_for(rows, self.posterior.for_intervals),
        )
        if draws is not None:  # one predictor's quantiles go through the link, as a Gaussian's do
            linked = likelihood.mean if a.shape[0] > 1 else np.asarray
            found = over_draws(draws, rows, lambda a: np.quantile(linked(a), shares, axis=1))
        elif a.shape[0] > 1 and self.covariance:
            covariance = to_host(self._covariance_for(rows).of_rows(rows.design, a.shape[0]))
            found = class_intervals(to_host(a), covariance, z, shares)
        elif a.shape[0] > 1:
            return likelihood.mean(a), likelihood.mean(a)
        else:
            found = to_host(a) + np.array([[[-z]], [[z]]]) * np.sqrt(
                to_host(self.variance(rows, a))
            )
        lower, upper = (to_device(end, a) for end in found)
        if a.shape[0] > 1:
            return lower, upper
        lower, upper = likelihood.mean(lower), likelihood.mean(upper)
        if likelihood.unbounded:
            return lower, upper
        middle, rising = likelihood.mean(a), likelihood.mean_slope(a).diagonal > 0
        lower, upper = xp.where(rising, lower, upper), xp.where(rising, upper, lower)
        invalid = 0 * middle  # NaN where the mean is
        least = xp.where(middle > 0, xp.zeros_like(a), -np.inf) + invalid
        most = (1.0 if self.has_classes else np.inf) + invalid
        return xp.where(lower <= middle, lower, least), xp.where(upper >= middle, upper, most)

    def sample(self, random: np.random.Generator, count: int) -> Callable[[Rows], Floats]:
        """A function that gives any rows' predictors under the same `count` draws."""
        return self.under(self.posterior.sample(random, count), random)

    def under(self, draws: Floats, random: np.random.Generator) -> Callable[[Rows], Floats]:
        """The same under these draws from the `posterior`."""
        draws = draws + (self.coefficients - self.posterior.mean)
        if not (self.covariance and self.schema.layout.unseen_level.any()):
            return functools.partial(under_draws, draws)
        ties, variances = self._ties, self.covariance.variances().copy()
        variances[:, ties.columns] *= ties.scales**2
        seen = (draws - self.coefficients) * ~self.schema.layout.unseen_level
        return NewLevels(
            self.schema.layout,
            draws + ties.gains(draws - self.coefficients),
            self.coefficients + ties.gains(seen),
            variances,
            joint_roots(self.schema.layout, self.covariance, len(variances)),
            int(random.integers(2**63)),
        )

    @property
    def residual_freedom(self) -> float | None:
        """Student's degrees of freedom, where few clusters or a dispersion call for them."""
        found = self.statistics
        if self.bayesian or self.kind == "mode" or found.parameters is None:
            return None
        if found.errors == "cluster":
            return found.n_groups - max(found.n_strata, 1)
        robust = self.posterior.sandwich
        return None if found.pearson is None or robust else found.observations - found.parameters

    def quantile(self, level: float) -> float:
        """How many standard deviations a central interval reaches on each side."""
        if not 0 < level < 1:
            raise InputError(f"`level` must be between 0 and 1, such as 0.95, not {level!r}.")
        freedom, share = self.residual_freedom, (1 + level) / 2
        return float(special.stdtrit(freedom, share) if freedom else special.ndtri(share))


def _mean_of_draws(likelihood: Likelihood, a: Floats) -> Array:
    """The draws' average, within the limit that `Likelihood.averaged` puts on a log link's."""
    centre = a.mean(axis=1)
    return np.minimum(likelihood.mean(a).mean(axis=1), likelihood.averaged(centre, np.inf + centre))


def probabilities(log_odds: Array) -> Array:
    """One row for each class, from one row of log-odds or from several of log-probabilities."""
    xp = namespace(log_odds)
    if log_odds.shape[0] > 1:
        return xp.exp(log_odds)
    odds = xp.exp(log_odds)
    return 1 / (1 + xp.concat([odds, 1 / odds]))
