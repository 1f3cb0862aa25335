"""A yes-or-no target, or the share of yeses in some trials."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from oddsmith.arrays import Array, Floats, log1p, namespace
from oddsmith.errors import InputError
from oddsmith.likelihoods.base import Likelihood, RowCurvature, Terms
from oddsmith.likelihoods.thresholds import Jet, Logit, Threshold


@dataclass(frozen=True)
class Binomial(Likelihood):
    link: Threshold

    @property
    def concave(self) -> bool:
        return self.link.concave

    @property
    def unbounded(self) -> bool:
        return self.link.unbounded

    def describe(self) -> str:
        return f"Binomial regression, {self.link.name} link"

    def terms(self, a: Array, y: Array) -> Terms:
        xp = namespace(a)
        if self.link.symmetric and _is_binary(y):
            sign = 2 * y - 1
            return _from_margin(self.link.log_cdf(sign * a), sign)
        # A side that did not happen counts for nothing, even where its logarithm is infinite.
        yes, no = self.link.log_cdf(a), self.link.log_survival(a)
        loss, gradient, curvature = (
            -xp.where(y > 0, y * up, 0.0) - xp.where(y < 1, (1 - y) * down, 0.0)
            for up, down in zip(yes, no, strict=True)
        )
        loss = xp.where(xp.isnan(yes[0] + no[0]), math.nan, loss)
        return Terms(loss, gradient, lambda: RowCurvature(curvature))

    def information(self, a: Array) -> RowCurvature:
        xp = namespace(a)
        product = -self.link.log_cdf(a)[1] * self.link.log_survival(a)[1]  # f² / F(1 − F)
        return RowCurvature(xp.where(xp.isfinite(product), product, 0.0))

    def mean(self, a: Array) -> Array:
        return namespace(a).exp(self.link.log_cdf(a)[0])

    def mean_slope(self, a: Array) -> RowCurvature:
        return RowCurvature(self.mean(a) * self.link.log_cdf(a)[1])

    def predictor(self, mean: Floats) -> Floats:
        return self.link.quantile(np.minimum(np.maximum(mean[-1:], 1e-9), 1 - 1e-9))

    def log_odds(self, a: Array) -> Array:
        return self.link.log_cdf(a)[0] - self.link.log_survival(a)[0]

    def averaged(self, mean: Array, variance: Array) -> Array:
        return self.link.log_odds(mean, variance)

    def check(self, y: Floats) -> None:
        if y.min() < 0 or y.max() > 1:
            raise InputError(
                f"A binomial target lies between 0 and 1, but this one runs from {y.min():g} to "
                f"{y.max():g}. For counts, give successes / trials, with the trials as weights."
            )

    def constant(self, y: Floats, weight: Floats | None, dispersion: Any) -> float:
        mixed = (y > 0) & (y < 1)
        trials, share = 1.0 if weight is None else weight[mixed], y[mixed]
        ways = special.betaln(trials * share + 1, trials * (1 - share) + 1) + np.log1p(trials)
        return -float(ways.sum())

    def saturated(self, y: Floats) -> Floats:
        return np.asarray(special.entr(y) + special.entr(1 - y))

    def margins(self, a: Floats, y: Floats) -> Floats | None:
        return np.concatenate([a * (y > 0), -a * (y < 1)]) if self.unbounded else None

    def predictor_scale(self, mean: float, variance: float) -> float:
        """1 for the logit. Another link's predictor moves as far for the same change in odds."""
        odds = np.array([-0.5, 0.5]) + (0 if self.unbounded else special.logit(mean))
        return float(np.ptp(self.link.quantile(special.expit(np.clip(odds, -20, 20))))) or 1.0

    @property
    def separable(self) -> bool:
        return self.unbounded

    def first_step(self, explained: float) -> float:
        """Newton's is least squares, and this stretches it to the discriminant (PRML 4.1.5)."""
        return 1 / (1 - min(explained, 0.5))

    def smoothed(
        self, mean: Floats, variance: Floats, y: Floats, near: tuple[Any, Any], power: Any = 1.0
    ) -> Terms:
        sign, plain = 2 * y - 1, np.all(power == 1) and _is_binary(y)
        if plain and (jet := self.link.smoothed_log_cdf(sign * mean, variance)):
            return _from_margin(jet, sign)
        return super().smoothed(mean, variance, y, near, power)


@dataclass(frozen=True)
class Logistic(Binomial):
    """The canonical link, whose slope is σ(a) − y: one exponential and one logarithm a row."""

    link: Threshold = Logit()  # noqa: RUF009

    @property
    def canonical(self) -> bool:
        return True

    def describe(self) -> str:
        return "Logistic regression"

    def predictor_scale(self, mean: float, variance: float) -> float:
        return 1.0

    def terms(self, a: Array, y: Array) -> Terms:
        xp = namespace(a)
        odds = xp.exp(-xp.abs(a))
        both = 1 + odds
        rarer = odds / both
        miss = (0.5 + xp.copysign(0.5, a)) - y  # the likelier label, less y
        loss = log1p(odds)
        loss += miss * a
        return Terms(loss, miss - xp.copysign(rarer, a), lambda: RowCurvature(rarer / both))

    def information(self, a: Array) -> RowCurvature:
        xp = namespace(a)
        odds = xp.exp(-xp.abs(a))
        return RowCurvature(odds / (1 + odds) ** 2)

    def mean(self, a: Array) -> Array:
        return 1 / (1 + namespace(a).exp(-a))

    def log_odds(self, a: Array) -> Array:
        return a


def binomial(link: Threshold) -> Binomial:
    return Logistic() if isinstance(link, Logit) else Binomial(link)


def _is_binary(y: Array) -> bool:
    return bool(namespace(y).all((y == 0) | (y == 1)))


def _from_margin(log_cdf: Jet, sign: Array) -> Terms:
    value, first, second = log_cdf
    return Terms(-value, -sign * first, lambda: RowCurvature(-second))
