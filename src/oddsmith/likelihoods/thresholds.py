"""Links for a yes-or-no target: y = 1 when a passes a random threshold, so P(y = 1) = F(a).

Each gives ln F and ln(1 − F) directly, never one from the other, with two derivatives.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy import special

from oddsmith.arrays import Array, Floats, log_ndtr, namespace, to_device
from oddsmith.likelihoods.quadrature import hermite, logistic_mixture, trapezoid

Jet: TypeAlias = tuple[Array, Array, Array]
"""A function's value, with its first and second derivatives."""


class Threshold(ABC):
    name: ClassVar[str]
    concave: ClassVar[bool] = True
    unbounded: ClassVar[bool] = True
    symmetric: ClassVar[bool] = False

    @abstractmethod
    def log_cdf(self, a: Array) -> Jet: ...

    @abstractmethod
    def quantile(self, probability: Floats) -> Floats: ...

    def log_survival(self, a: Array) -> Jet:
        """This is right for a symmetric threshold. The others give their own."""
        value, first, second = self.log_cdf(-a)
        return value, -first, second

    def smoothed_log_cdf(self, mean: Array, variance: Array) -> Jet | None:
        """ln E F(a) for a Gaussian a, and its derivatives in the mean, if they have a formula."""
        return None

    def log_odds(self, mean: Array, variance: Array) -> Array:
        """The log-odds of E F(a) for a Gaussian a."""
        xp = namespace(mean)
        if rarer := self.smoothed_log_cdf(-xp.abs(mean), variance):
            return _odds(mean, rarer[0])

        def integral(rule: tuple[Floats, Floats], mean: Array, variance: Array) -> Array:
            yes = no = xp.full_like(mean, -math.inf)
            for node, log_weight in zip(rule[0].tolist(), np.log(rule[1]).tolist(), strict=True):
                a = mean + node * xp.sqrt(variance)
                yes = xp.logaddexp(yes, self.log_cdf(a)[0] + log_weight)
                no = xp.logaddexp(no, self.log_survival(a)[0] + log_weight)
            return yes - no

        fine = functools.partial(integral, trapezoid(241))
        return _amended(integral(hermite(7), mean, variance), mean, variance, variance > 0.02, fine)


def _odds(mean: Array, log_rarer: Array) -> Array:
    xp = namespace(mean)
    return xp.sign(mean) * (xp.log1p(-xp.exp(log_rarer)) - log_rarer)


def _amended(
    cheap: Array,
    mean: Array,
    variance: Array,
    where: Array,
    costly: Callable[[Array, Array], Array],
) -> Array:
    if namespace(cheap).any(where):
        cheap[where] = costly(mean[where], variance[where])
    return cheap


def _as_first_axis(rule: tuple[Floats, Floats], like: Array) -> list[Array]:
    return [to_device(column.reshape(-1, *[1] * like.ndim), like) for column in rule]


_FOR_SERIES = 0.06

_FOR_NODES = 1.0
"""Up to this variance twelve nodes do as well as the mixture of probits, and sooner."""


@dataclass(frozen=True)
class Logit(Threshold):
    name = "logit"
    symmetric = True

    def log_cdf(self, a: Array) -> Jet:
        xp = namespace(a)
        odds = xp.exp(-xp.abs(a))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        return (
            xp.minimum(a, 0.0) - xp.log1p(odds),
            xp.where(a > 0, rarer, likelier),
            -rarer * likelier,
        )

    def quantile(self, probability: Floats) -> Floats:
        return np.asarray(special.logit(probability))

    def smoothed_log_cdf(self, mean: Array, variance: Array) -> Jet:
        xp, wide = namespace(mean), variance > _FOR_NODES
        count = int(xp.count_nonzero(wide))
        if 3 * count > math.prod(wide.shape) or (count and wide.shape != mean.shape):
            return self._by_mixture(mean, variance)
        narrow = xp.where(wide, 0.0, variance) if count else variance
        widest = float(xp.max(narrow))
        nodes = 4 if widest < 0.06 else 6 if widest < 0.2 else 8 if widest < 0.45 else 12
        jet = self._by_nodes(mean, narrow, nodes)
        if count:
            for part, own in zip(jet, self._by_mixture(mean[wide], variance[wide]), strict=True):
                part[wide] = own
        return jet

    def _by_nodes(self, mean: Array, variance: Array, count: int = 12) -> Jet:
        """Gauss-Hermite quadrature, with exp(mean) taken out of the sum so that tails hold."""
        xp = namespace(mean)
        nodes, weights = _as_first_axis(hermite(count), mean)
        below = xp.minimum(mean, 0.0)
        rest = xp.exp(nodes * xp.sqrt(variance) + (below - mean))
        parts = 1 / (xp.exp(below) + rest)
        rest *= parts  # 1 − σ
        parts *= weights
        size = xp.sum(parts, axis=0)
        parts *= rest
        first = xp.sum(parts, axis=0) / size
        second = 2 * xp.sum(parts * rest, axis=0) / size - first * (1 + first)
        return below + xp.log(size), first, second

    def _by_mixture(self, mean: Array, variance: Array) -> Jet:
        """σ as a mixture of probits, each of which has an exact integral.

        No mixture is accurate in relative terms far down the left tail, but the identity
        p(μ, v) = exp(μ + v/2) p(−μ − v, v) turns that tail into the right one.
        """
        xp = namespace(mean)
        far = mean < -variance / 2
        near = xp.where(far, -mean - variance, mean)
        spreads, weights = _as_first_axis(logistic_mixture(), mean)
        scale = 1 / xp.sqrt(variance + spreads)
        z = near * scale
        log_parts = log_ndtr(z)
        top = xp.max(log_parts, axis=0)
        size = xp.sum(weights * xp.exp(log_parts - top), axis=0)
        density = weights * scale * xp.exp(-0.5 * z * z - top) / math.sqrt(2 * math.pi)
        value, first = top + xp.log(size), xp.sum(density, axis=0) / size
        second = -xp.sum(density * z * scale, axis=0) / size - first * first
        return (
            xp.where(far, value + mean + variance / 2, value),
            xp.where(far, 1 - first, first),
            second,
        )

    def log_odds(self, mean: Array, variance: Array) -> Array:
        """A narrow predictor, which is what plentiful rows give, needs one exponential."""
        xp = namespace(mean)
        if variance.shape == (1, 1) and variance[0, 0] > _FOR_SERIES:  # one row is being served
            return super().log_odds(mean, variance)
        lean = 2 / (1 + xp.exp(mean)) - 1  # 1 − 2σ(μ)
        series = mean + variance * lean * (0.5 - 0.25 * variance * (1 - lean * lean))
        # Each row gets the rule for its own variance, whatever rows it comes with.
        between = (variance > 0.06) & (variance <= _FOR_NODES)
        odds = _amended(
            series, mean, variance, between, lambda a, v: _odds(a, self._by_nodes(-abs(a), v)[0])
        )
        return _amended(odds, mean, variance, variance > _FOR_NODES, super().log_odds)


@dataclass(frozen=True)
class Probit(Threshold):
    name = "probit"
    symmetric = True

    def log_cdf(self, a: Array) -> Jet:
        xp = namespace(a)
        value = log_ndtr(a)
        hazard = xp.exp(-0.5 * a * a - value - 0.5 * math.log(2 * math.pi))
        excess = hazard + a
        if xp.any(far := a < -20):
            # hazard + a cancels here. Laplace's continued fraction gives it directly.
            fraction = xp.zeros_like(a)
            for k in range(12, 0, -1):
                fraction = k / (fraction - a)
            hazard, excess = xp.where(far, fraction - a, hazard), xp.where(far, fraction, excess)
        return value, hazard, -hazard * excess

    def quantile(self, probability: Floats) -> Floats:
        return np.asarray(special.ndtri(probability))

    def smoothed_log_cdf(self, mean: Array, variance: Array) -> Jet:
        scale = 1 / namespace(mean).sqrt(1 + variance)
        value, first, second = self.log_cdf(mean * scale)
        return value, first * scale, second * scale * scale


@dataclass(frozen=True)
class Cloglog(Threshold):
    name = "cloglog"

    def log_cdf(self, a: Array) -> Jet:
        xp = namespace(a)
        u = xp.exp(xp.minimum(a, 700.0))
        cdf, small = -xp.expm1(-u), u < 1e-3
        value = xp.where(u > 1, xp.log1p(-xp.exp(-u)), xp.log(cdf))
        first = xp.exp(a - u) / cdf
        return (
            xp.where(small, a - u / 2 + u * u / 24, value),
            xp.where(small, 1 - u / 2 + u * u / 12, first),
            xp.where(small, u * (u / 6 - 0.5 - u**3 / 180), first * (1 - u - first)),
        )

    def log_survival(self, a: Array) -> Jet:
        value = -namespace(a).exp(a)
        return value, value, value

    def quantile(self, probability: Floats) -> Floats:
        return np.log(-np.log1p(-probability))


@dataclass(frozen=True)
class Loglog(Threshold):
    """The mirror image of `Cloglog`."""

    name = "loglog"

    def log_cdf(self, a: Array) -> Jet:
        value, first, second = Cloglog().log_survival(-a)
        return value, -first, second

    def log_survival(self, a: Array) -> Jet:
        value, first, second = Cloglog().log_cdf(-a)
        return value, -first, second

    def quantile(self, probability: Floats) -> Floats:
        return -np.log(-np.log(probability))


@dataclass(frozen=True)
class Cauchit(Threshold):
    name = "cauchit"
    concave = False
    symmetric = True

    def log_cdf(self, a: Array) -> Jet:
        xp = namespace(a)
        rarer = xp.atan2(xp.ones_like(a), xp.abs(a)) / math.pi
        value = xp.where(a > 0, xp.log1p(-rarer), xp.log(rarer))
        first = xp.exp(-value) / (math.pi * (1 + a * a))
        return value, first, -first * (2 * a / (1 + a * a) + first)

    def quantile(self, probability: Floats) -> Floats:
        return np.tan(np.pi * (probability - 0.5))


@dataclass(frozen=True)
class LogRisk(Threshold):
    """F(a) = exp a, for a < 0. Its coefficients are log risk ratios."""

    name = "log"
    unbounded = False

    def log_cdf(self, a: Array) -> Jet:
        xp = namespace(a)
        return xp.where(a <= 0, a, math.nan), xp.ones_like(a), xp.zeros_like(a)

    def log_survival(self, a: Array) -> Jet:
        xp = namespace(a)
        survival = -xp.expm1(a)
        first = -xp.exp(a) / survival
        return xp.where(a < -1, xp.log1p(-xp.exp(a)), xp.log(survival)), first, first / survival

    def quantile(self, probability: Floats) -> Floats:
        return np.log(probability)


@dataclass(frozen=True)
class Risk(Threshold):
    """F(a) = a, between 0 and 1. Its coefficients are risk differences."""

    name = "identity"
    unbounded = False

    def log_cdf(self, a: Array) -> Jet:
        xp = namespace(a)
        return xp.where(a <= 1, xp.log(a), math.nan), 1 / a, -1 / (a * a)

    def log_survival(self, a: Array) -> Jet:
        value, first, second = self.log_cdf(1 - a)
        return value, -first, second

    def quantile(self, probability: Floats) -> Floats:
        return probability


@dataclass(frozen=True)
class Distribution(Threshold):
    """The threshold follows a SciPy continuous distribution. For the CPU only."""

    law: Any
    name = "distribution"
    concave = False

    def log_cdf(self, a: Array) -> Jet:
        return self._jet(self.law.logcdf(a), a, 1)

    def log_survival(self, a: Array) -> Jet:
        return self._jet(self._method("logsf", "logccdf")(a), a, -1)

    def quantile(self, probability: Floats) -> Floats:
        return np.asarray(self._method("ppf", "icdf")(probability))

    def _method(self, classic: str, modern: str) -> Any:
        return getattr(self.law, classic if hasattr(self.law, classic) else modern)

    def _jet(self, value: Floats, a: Floats, sign: int) -> Jet:
        first = sign * np.exp(self.law.logpdf(a) - value)
        step = 1e-5 * np.ptp(self.quantile(np.array([0.25, 0.75])))
        score = (self.law.logpdf(a + step) - self.law.logpdf(a - step)) / (2 * step)
        return value, first, first * (np.where(np.isfinite(score), score, 0) - first)


THRESHOLDS = {
    link.name: link
    for link in (Logit(), Probit(), Cloglog(), Loglog(), Cauchit(), LogRisk(), Risk())
}
