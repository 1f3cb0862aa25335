"""A fitted regression, as it is saved, and its predictions for a block of rows."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from oddsmith.arrays import Array, Floats, namespace
from oddsmith.bayes.belief import Belief
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.features.schema import Schema
from oddsmith.likelihoods import Binomial, LabelNoise, Likelihood, Softmax
from oddsmith.models.data import require_finite_scores
from oddsmith.objectives.curvature import Covariance, Full
from oddsmith.objectives.curvature.base import leaders

KINDS = ("laplace", "ep", "diagonal", "kronecker", "estimate", "mode")


@dataclass(frozen=True)
class Facts:
    """What is known of a fit beyond its weights. `None` is for what it does not have."""

    n_rows: int
    observations: float  # the rows, or their summed weights if those are frequencies
    left_out: dict[str, int] = field(default_factory=dict)
    fingerprint: int = 0
    stopped: str | None = None  # why, if it did not converge
    history: tuple[float, ...] = ()
    log_likelihood: float | None = None
    log_evidence: float | None = None
    flat_directions: int = 0
    deviance: float | None = None
    null_deviance: float | None = None
    parameters: float | None = None  # the weights that the data determine
    extra_parameters: int = 0  # a dispersion, a shape or a noise rate
    pearson: float | None = None  # if the dispersion was estimated from it
    nuisance_std: float | None = None
    errors: str = "observed"
    weights: str = "frequency"
    n_groups: int = 0
    aliased: tuple[int, ...] = ()
    on_edge: bool = False  # of the link's range


@dataclass(frozen=True, eq=False)
class Shared:
    """The part of softmax weights that all classes share. Only the prior speaks of it."""

    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Regression:
    """The belief is about weights on columns less `centre`.

    Predictions are averaged over it, unless `kind` is "estimate" or "mode".
    """

    schema: Schema
    likelihood: Likelihood
    centre: Floats
    belief: Belief
    kind: str
    prior: str | None
    facts: Facts
    dispersion: float = 1.0
    shared: Shared | None = None

    def __post_init__(self) -> None:
        count, scored = self.facts.observations, self.facts.log_likelihood is not None
        if self.kind not in KINDS or not (count > 0 if scored else count >= 0):
            raise InputError("The kind of posterior or the count of rows is impossible.")
        shape, belief = (self.likelihood.outputs, 1 + self.schema.encoder.width), self.belief
        shapes = [belief.mean.shape, belief.prior.mean.shape, belief.evidence.gradient.shape]
        shapes += [(shape[0], *vector.shape) for vector in (self.centre, belief.prior.precision)]
        if any(
            other != shape
            for other in [*shapes, getattr(belief.evidence.curvature, "shape", shape)]
        ):
            raise InputError("The weights do not match the model's terms.")
        if isinstance(full := belief.evidence.curvature, Full):  # compiled code reads it unchecked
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
    def factor(self) -> Covariance | None:
        return None if self.kind == "mode" else self.belief.factor

    @property
    def clean_likelihood(self) -> Likelihood:
        """That of the true label, in which label noise plays no part."""
        return self.likelihood.clean if isinstance(self.likelihood, LabelNoise) else self.likelihood

    @property
    def has_classes(self) -> bool:
        return isinstance(self.likelihood, Binomial | Softmax | LabelNoise)

    @functools.cached_property
    def weights(self) -> Floats:
        """The posterior's centre, with a weight for a gap that only new rows have."""
        mean = self.belief.mean
        return mean if self.bayesian else self.schema.encoder.with_average_spares(mean)

    @functools.cached_property
    def _single(self) -> bool:
        return self.belief.single_will_do(self.facts.observations)

    def predictor(self, rows: Rows) -> Array:
        a = require_finite_scores(rows.design.apply(self.weights), rows, self.schema.layout)
        return a if rows.offset is None else a + rows.offset

    def variance(self, rows: Rows, a: Array, against: Array | None = None) -> Array:
        xp = namespace(a)
        if self.factor is None:
            return xp.zeros_like(a)
        return xp.maximum(self.factor.latent(rows.design, against), 0.0)

    def _to_average_over(self, rows: Rows, a: Array) -> Array:
        xp = namespace(a)
        if self.factor is None:
            return xp.zeros_like(a)
        return xp.maximum(self.factor.behind_leader(rows.design, a, self._single), 0.0)

    def _plugs_in(self, method: str) -> bool:
        return method == "plug_in" or (method == "auto" and not self.averages)

    def log_odds(self, rows: Rows, method: str = "auto") -> Array:
        """Of the second class, or with more than two, each class's log-probability."""
        likelihood: Any = self.likelihood
        a = self.predictor(rows)
        if self._plugs_in(method):
            return likelihood.log_odds(a)
        variance = self._to_average_over(rows, a)
        if method == "scaled_probit":
            xp = namespace(a)
            a = a - xp.max(a, axis=0) if a.shape[0] > 1 else a
            return likelihood.log_odds(a / xp.sqrt(1 + np.pi / 8 * variance))
        return likelihood.averaged(a, variance)

    def probabilities(self, rows: Rows, method: str = "auto") -> Array:
        if self.likelihood.outputs > 1 and self._plugs_in(method):
            return self.likelihood.mean(self.predictor(rows))
        return probabilities(self.within_domain(self.log_odds(rows, method)))

    def mean(self, rows: Rows) -> Array:
        if self.has_classes:
            return self.probabilities(rows)[1:, :]
        a = self.predictor(rows)
        if self.averages:
            return self.likelihood.averaged(a, self._to_average_over(rows, a))
        return self.within_domain(self.likelihood.mean(a))

    def within_domain(self, values: Array) -> Array:
        xp = namespace(values)
        if not self.likelihood.unbounded and xp.any(xp.isnan(values)):
            raise InputError(
                f"Some rows lie where the model ({self.likelihood.describe()}) has no valid mean: "
                "it would be negative, or a probability past 1. `predict_latent` shows which. "
                "A log or logit link has no such limit."
            )
        return values

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        """For the mean or the probability. Where the predictor's interval leaves the link's
        domain, the limit is the end of the mean's range."""
        a, z = self.predictor(rows), self.quantile(level)
        xp = namespace(a)
        if a.shape[0] > 1:
            odds, spread = self._against_the_rest(rows, a)
            return 1 / (1 + xp.exp(z * spread - odds)), 1 / (1 + xp.exp(-z * spread - odds))
        spread = xp.sqrt(self.variance(rows, a))
        ends = [self.likelihood.mean(a + k * z * spread) for k in (-1, 1)]
        if self.likelihood.unbounded:
            return ends[0], ends[1]
        middle = self.within_domain(self.likelihood.mean(a))
        rising = self.likelihood.mean_slope(a).diagonal > 0
        lower, upper = xp.where(rising, ends[0], ends[1]), xp.where(rising, ends[1], ends[0])
        least = xp.where(middle > 0, xp.zeros_like(a), -np.inf)
        most = 1.0 if self.has_classes else np.inf
        return xp.where(lower <= middle, lower, least), xp.where(upper >= middle, upper, most)

    def _against_the_rest(self, rows: Rows, a: Array) -> tuple[Array, Array]:
        """Each class's log-odds against all others, and its standard deviation to first order."""
        xp = namespace(a)
        leads = leaders(a) > 0
        rivals = xp.where(leads, -np.inf, a)
        log_p: Array = self.likelihood.log_odds(a)  # type: ignore[attr-defined]
        p = xp.exp(log_p)
        rest = xp.where(leads, xp.sum(xp.where(leads, 0.0, p), axis=0), 1 - p)
        trailing = self.variance(rows, a, p) / xp.where(leads, 1.0, rest) ** 2
        leading = self.variance(rows, a, self.likelihood.mean(rivals))
        return log_p - xp.log(rest), xp.sqrt(xp.where(leads, leading, trailing))

    @property
    def residual_freedom(self) -> float | None:
        """Student's degrees of freedom, where an estimated dispersion calls for them."""
        facts = self.facts
        if (
            self.bayesian
            or facts.pearson is None
            or self.belief.sandwich
            or facts.parameters is None
        ):
            return None
        return None if self.kind == "mode" else facts.observations - facts.parameters

    def quantile(self, level: float) -> float:
        """How many standard deviations a central interval reaches on each side."""
        if not 0 < level < 1:
            raise InputError(f"`level` must be between 0 and 1, such as 0.95, not {level!r}.")
        freedom, share = self.residual_freedom, (1 + level) / 2
        return float(special.stdtrit(freedom, share) if freedom else special.ndtri(share))


def probabilities(log_odds: Array) -> Array:
    """One row for each class, from one row of log-odds or from several of log-probabilities."""
    xp = namespace(log_odds)
    if log_odds.shape[0] > 1:
        return xp.exp(log_odds)
    odds = xp.exp(log_odds)
    return 1 / (1 + xp.concat([odds, 1 / odds]))
