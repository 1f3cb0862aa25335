"""New outcomes under the posterior predictive distribution: draws, and central intervals.

Beside the coefficients, a learnt dispersion is uncertain too, as ν φ / χ²(ν) for its ν degrees of
freedom, and so is a learnt shape, as a Gaussian in its logarithm.
"""

from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from oddsmith.arrays import Floats, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.features.batch import Batch
from oddsmith.features.schema import announce
from oddsmith.likelihoods import Binomial, LabelNoise
from oddsmith.likelihoods.families import NegativeBinomial
from oddsmith.likelihoods.outcomes import outcome_of
from oddsmith.likelihoods.quadrature import hermite, trapezoid
from oddsmith.models.predict import by_block, encoded
from oddsmith.models.regression import Regression
from oddsmith.sources.limits import require_memory


def weights_shape_outcomes(model: Regression) -> bool:
    """Trials and precisions make a row's outcome surer. Copies of a row do not."""
    is_share = isinstance(model.likelihood, Binomial) and model.schema.target.classes is None
    kind = model.statistics.weights
    return kind == "precision" or (is_share and kind == "frequency")


def _freedom(model: Regression) -> float:
    """That of the dispersion."""
    found = model.statistics
    if found.pearson is None or model.covariance is None:
        return np.inf
    return max(found.observations - (found.parameters or 0), 3.0 if model.bayesian else 1.0)


def _shape_spread(model: Regression) -> float:
    is_learnt = isinstance(model.likelihood, NegativeBinomial) and model.covariance is not None
    return min(model.statistics.nuisance_std or 0.0, 2.0) if is_learnt else 0.0


def _scale(model: Regression) -> float:
    """φ of ν φ / χ²(ν), over the model's dispersion. A posterior's is that distribution's mean."""
    return 1 - 2 * model.bayesian / _freedom(model)


def _others(model: Regression, z: Floats) -> tuple[Floats, Floats | None]:
    """The dispersion over the model's, and the shape, at standard normal deviates. The
    coefficients' covariance is in proportion to the dispersion."""
    freedom, shape = _freedom(model), getattr(model.likelihood, "shape", None)
    ratio = np.ones_like(z)
    if freedom < np.inf:
        ratio = _scale(model) * freedom / special.chdtri(freedom, special.ndtr(z))
    return ratio, None if shape is None else shape * np.exp(_shape_spread(model) * z)


def _weights(rows: Rows) -> Floats:
    if rows.weight is None:
        return np.ones(len(rows))
    if not (weights := to_host(rows.weight)).all():
        raise InputError("A row with a weight of zero has no outcome. Leave it out first.")
    return weights


class Simulation:
    """Gives any block of rows its outcomes under the same `count` draws, as (count, rows). A class
    is its position."""

    def __init__(self, model: Regression, random: np.random.Generator, count: int) -> None:
        require_memory(2 * count * model.coefficients.size, "The draws", "Ask for fewer at a time.")
        self.model, self.count = model, count
        self.drawn = model.sample(random, count) if model.covariance else None
        self.ratio, self.shape = _others(model, random.standard_normal((count, 1)))
        self.seed = int(random.integers(2**63))

    def of_chunk(self, numbered: tuple[int, Batch]) -> list[Floats]:
        position, batch = numbered
        require_memory(2 * self.count * len(batch), "The outcomes", "Ask for fewer at a time.")
        rows, step = encoded(self.model, batch, announce), max(1, 2**20 // self.count)
        random = np.random.default_rng([self.seed, position])
        return [self(rows[start : start + step], random) for start in range(0, len(rows), step)]

    def __call__(self, rows: Rows, random: np.random.Generator) -> Floats:
        model, likelihood = self.model, self.model.likelihood
        centre = to_host(model.predictor(rows))[:, None]
        a = self.drawn(rows) if self.drawn else centre.repeat(self.count, axis=1)
        means = likelihood.mean(centre + (a - centre) * np.sqrt(self.ratio))
        if not likelihood.unbounded:  # a draw may leave the link's range
            means = np.where(np.isnan(means), likelihood.mean(centre), means)
        if model.schema.target.classes is not None:
            return self._labels(means, random)
        weights, is_valid = _weights(rows), ~np.isnan(means[0])
        outcome = outcome_of(likelihood, weights, self.shape)
        per, rest = (weights, 1) if outcome.is_count else (1, weights)
        means, dispersion = np.where(is_valid, means[0], 1), model.dispersion * self.ratio / rest
        return np.where(is_valid, outcome.draw(random, per * means, dispersion) / per, np.nan)

    def _labels(self, means: Floats, random: np.random.Generator) -> Floats:
        if np.isnan(means).any():
            raise InputError("Some rows have no valid probability. Leave them out first.")
        chances = np.vstack([1 - means, means]) if len(means) == 1 else means
        if isinstance(noise := self.model.likelihood, LabelNoise):
            chances = noise.observed(chances.T).T
        return np.asarray(
            (chances[:-1].cumsum(axis=0) <= random.random(means.shape[1:])).sum(axis=0)
        )


def outcome_intervals(model: Regression, level: float, batch: Batch) -> list[Floats]:
    rows = encoded(model, batch, announce)
    return by_block(model, lambda block: _outcome_interval(model, block, level), rows)


def _outcome_interval(model: Regression, rows: Rows, level: float) -> Floats:
    """The quantiles of each row's outcome, as (2, rows), with its predictor taken as Gaussian.

    The wider the predictor is against the outcome's own spread, the more nodes it takes.
    """
    likelihood, weights = model.likelihood, _weights(rows)
    a, shares = model.predictor(rows), np.array([[1 - level], [1 + level]]) / 2
    variance, a = to_host(model.variance(rows, a))[0], to_host(a)[0]
    if likelihood.quadratic:
        spread = np.sqrt(_scale(model) * (variance + model.dispersion / weights))
        return np.asarray(a + special.stdtrit(_freedom(model), shares) * spread)
    information = likelihood.information(a[None]).diagonal[0] * weights / model.dispersion
    widths = variance * np.maximum(information, likelihood.predictor_scale(0.5, 1) ** -2)
    tiers = np.searchsorted([1e-4, 0.05, 0.7], widths)
    limits, is_valid = np.full((2, len(a)), np.nan), np.isfinite(likelihood.mean(a[None])[0])
    for tier in np.unique(tiers[is_valid]):
        own = np.flatnonzero((tiers == tier) & is_valid)
        rule = trapezoid(145) if tier == 3 else hermite((1, 3, 10)[tier])
        for part in np.array_split(own, 1 + len(own) * len(rule[0]) // 2**16):
            limits[:, part] = _quantiles(
                model, a[part], variance[part], weights[part], rule, shares
            )
    return limits


def _quantiles(
    model: Regression,
    a: Floats,
    variance: Floats,
    weights: Floats,
    rule: tuple[Floats, Floats],
    shares: Floats,
) -> Floats:
    """The roots of Σ mass · F(y | node) = share, over the nodes of the predictor and the rest."""
    likelihood, doubt = model.likelihood, 2 / _freedom(model) + _shape_spread(model) ** 2
    z, others = hermite(1 if doubt < 1e-3 else 3 if doubt < 0.05 else 7)
    (ratio, shape), masses = _others(model, z[:, None, None]), np.outer(others, rule[1])
    moves = rule[0][:, None] * np.sqrt(variance * ratio)
    outcome, centre = outcome_of(likelihood, weights), likelihood.mean(a[None])[0]
    per, rest = (weights, np.ones(len(a))) if outcome.is_count else (np.ones(len(a)), weights)
    means = likelihood.mean(a + moves)
    means = per * np.where(np.isnan(means), centre, means)

    def excess(y: Floats, row: Any, share: Floats) -> Any:
        own, dispersion = outcome_of(likelihood, weights[row], shape), model.dispersion / rest[row]
        return np.tensordot(masses, own.cdf(y, means[..., row], ratio * dispersion)) - share

    row, share = (v.ravel() for v in np.broadcast_arrays(np.arange(len(a)), shares))
    limits, start = np.zeros(len(row)), (per * centre)[row]
    if outcome.is_signed:
        sought, undo = np.arange(len(row)), np.asarray
    else:  # the search is in the logarithm, for the limits that are not zero
        sought = np.flatnonzero((start > 0) & ~(excess(limits, row, share) >= 0))
        start, undo = np.log(start), np.exp  # type: ignore[assignment]

    def function(x: Floats, row: Any, share: Floats) -> Any:
        return excess(undo(x), row.astype(np.intp), share)

    if len(sought):
        arguments, close = (row[sought], share[sought]), {"fatol": 1e-9}
        ends = elementwise.bracket_root(
            function, start[sought] - 1, start[sought] + 1, args=arguments
        )
        found = elementwise.find_root(function, ends.bracket, args=arguments, tolerances=close)
        limits[sought] = undo(found.x)
    return np.asarray(
        (np.ceil(limits - 1e-6) + 0.0 if outcome.is_count else limits).reshape(2, -1) / per
    )
