"""Exponential families for measurements and counts. Each is a few lines; links do the rest."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from oddsmith.arrays import Array, Floats, log1p, namespace, total
from oddsmith.errors import InputError
from oddsmith.likelihoods.base import Likelihood, RowCurvature, Terms
from oddsmith.likelihoods.links import Link
from oddsmith.likelihoods.tables import on_counts, on_grid
from oddsmith.likelihoods.thresholds import Jet


@dataclass(frozen=True)
class Family(Likelihood):
    """A family written in its own parameter m, and joined to its link by the chain rule.

    For all but the Gaussian, m = ln μ, which holds far into the tails.
    """

    link: Link
    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]  # the default first
    allows_zero: ClassVar[bool] = True
    default_is_canonical: ClassVar[bool] = True

    @abstractmethod
    def loss(self, m: Array, y: Array) -> Jet: ...

    @abstractmethod
    def variance(self, mean: Array) -> Array: ...

    @abstractmethod
    def log_constant(self, y: Floats, dispersion: Any) -> Floats: ...

    def parameter(self, a: Array) -> Jet:
        return self.link.log_mean(a)

    @property
    def concave(self) -> bool:
        return self.link.name == self.links[0]

    @property
    def canonical(self) -> bool:
        return self.link.name == self.links[0] and self.default_is_canonical

    @property
    def unbounded(self) -> bool:
        return self.link.name == "log"

    @property
    def dispersed(self) -> bool:
        return True

    def describe(self) -> str:
        return f"{self.name} regression, {self.link.name} link"

    def terms(self, a: Array, y: Array) -> Terms:
        m, dm, d2m = self.parameter(a)
        loss, first, second = self.loss(m, y)
        if m is a:
            return Terms(loss, first, lambda: RowCurvature(second))
        return Terms(loss, first * dm, lambda: RowCurvature(second * dm * dm + first * d2m))

    def information(self, a: Array) -> RowCurvature:
        m, dm, _ = self.parameter(a)
        return RowCurvature(self.loss(m, self.mean(a))[2] * dm * dm)

    def pearson(self, a: Array, gradient: Array, weight: Array | None) -> float:
        mean, dm, _ = self.link.mean(a)
        return total(
            namespace(a).where(gradient != 0, (gradient / dm) ** 2 * self.variance(mean), 0.0),
            weight,
        )

    def mean(self, a: Array) -> Array:
        return namespace(a).exp(self.parameter(a)[0])

    def mean_slope(self, a: Array) -> RowCurvature:
        return RowCurvature(self.link.mean(a)[1] * namespace(a).ones_like(a))

    def predictor(self, mean: Floats) -> Floats:
        return self.link.predictor(np.where(mean > 0, mean, 1e-3))

    def averaged(self, mean: Array, variance: Array) -> Array:
        """exp(μ + v/2), with v counted up to 2. The average comes from √v deviations out, where a
        wide predictor's Gaussian is no guide: the rows cut its upper tail off."""
        lift = namespace(mean).minimum(variance, 2.0) / 2 if self.link.name == "log" else 0
        return self.mean(mean + lift)

    def check(self, y: Floats) -> None:
        if (least := y.min()) < 0 or (least == 0 and not self.allows_zero):
            need = "cannot be negative" if self.allows_zero else "must be positive"
            raise InputError(f"{self.name} regression: the target {need}, but it holds {least:g}.")

    def constant(self, y: Floats, weight: Floats | None, dispersion: Any) -> float:
        return total(self.log_constant(y, dispersion), weight)

    def saturated(self, y: Floats) -> Floats:
        loss, positive = np.zeros(len(y)), np.flatnonzero(y > 0)
        loss[positive] = self.loss(np.log(y[positive]), y[positive])[0]
        return loss

    def margins(self, a: Floats, y: Floats) -> Floats | None:
        """A zero is fitted best by a mean that falls for ever."""
        if self.allows_zero and self.link.name == "log":
            return np.concatenate([a * (y > 0), -a])
        return None

    def predictor_scale(self, mean: float, variance: float) -> float:
        if self.link.name == "log":
            return 1.0
        spread = math.sqrt(variance) or abs(mean) or 1.0
        return spread * float(max(abs(mean), spread) ** (self.link.exponent - 1))


@dataclass(frozen=True)
class Gaussian(Family):
    name = "Gaussian"
    links = ("identity", "log", "inverse")

    @property
    def unbounded(self) -> bool:
        return self.link.name != "inverse"

    @property
    def quadratic(self) -> bool:
        return self.canonical

    def parameter(self, a: Array) -> Jet:
        return self.link.mean(a)

    def mean(self, a: Array) -> Array:
        return self.link.mean(a)[0]

    def loss(self, m: Array, y: Array) -> Jet:
        residual = m - y
        return 0.5 * residual * residual, residual, namespace(m).ones_like(m)

    def variance(self, mean: Array) -> Array:
        return 1.0

    def predictor(self, mean: Floats) -> Floats:
        return mean if self.link.name == "identity" else super().predictor(mean)

    def check(self, y: Floats) -> None:
        """Any real number will do."""

    def log_constant(self, y: Floats, dispersion: Any) -> Floats:
        return np.full(len(y), -0.5 * np.log(2 * np.pi * dispersion))

    def saturated(self, y: Floats) -> Floats:
        return np.zeros(len(y))


@dataclass(frozen=True)
class Poisson(Family):
    name = "Poisson"
    links = ("log", "identity", "sqrt")

    @property
    def dispersed(self) -> bool:
        return False

    def loss(self, m: Array, y: Array) -> Jet:
        mean = namespace(m).exp(m)
        return mean - y * m, mean - y, mean

    def variance(self, mean: Array) -> Array:
        return mean

    def log_constant(self, y: Floats, dispersion: Any) -> Floats:
        return on_counts(lambda y: -special.gammaln(y + 1), y)


@dataclass(frozen=True)
class Gamma(Family):
    name = "Gamma"
    links = ("inverse", "log", "identity")
    allows_zero = False

    @property
    def concave(self) -> bool:
        return self.link.name != "identity"

    def loss(self, m: Array, y: Array) -> Jet:
        ratio = y * namespace(m).exp(-m)
        return ratio + m, 1 - ratio, ratio

    def variance(self, mean: Array) -> Array:
        return mean * mean

    def log_constant(self, y: Floats, dispersion: Any) -> Floats:
        shape = 1 / dispersion
        return np.asarray((shape - 1) * np.log(y) + shape * np.log(shape) - special.gammaln(shape))


@dataclass(frozen=True)
class InverseGaussian(Family):
    name = "Inverse Gaussian"
    links = ("inverse_squared", "log", "inverse", "identity")
    allows_zero = False

    def loss(self, m: Array, y: Array) -> Jet:
        inverse = namespace(m).exp(-m)
        ratio = y * inverse
        return inverse * (ratio / 2 - 1), inverse * (1 - ratio), inverse * (2 * ratio - 1)

    def variance(self, mean: Array) -> Array:
        return mean**3

    def log_constant(self, y: Floats, dispersion: Any) -> Floats:
        return np.asarray(-0.5 * (np.log(2 * np.pi * dispersion * y**3) + 1 / (dispersion * y)))


@dataclass(frozen=True)
class Tweedie(Family):
    """A Poisson number of gamma amounts: V(μ) = μ to a `power` between 1 and 2."""

    power: float = 1.5
    name = "Tweedie"
    default_is_canonical = False
    links = ("log", "identity", "sqrt")

    def describe(self) -> str:
        return f"Tweedie regression, power {self.power:g}, {self.link.name} link"

    def loss(self, m: Array, y: Array) -> Jet:
        xp, up, down = namespace(m), 2 - self.power, self.power - 1
        mass, amount = xp.exp(up * m), y * xp.exp(-down * m)
        return mass / up + amount / down, mass - amount, up * mass + down * amount

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def log_constant(self, y: Floats, dispersion: Any) -> Floats:
        result, paid, up = np.zeros(len(y)), np.flatnonzero(y), 2 - self.power
        log_y = np.log(y[paid])
        log_peak = up * log_y - np.broadcast_to(np.log(up * dispersion), y.shape)[paid]
        series = on_grid(self._log_series, log_peak, step=0.01 * (self.power - 1))
        result[paid] = series + np.exp(log_peak) / (self.power - 1) - log_y
        return result

    def _log_series(self, log_peak: Floats) -> Floats:
        """The sum over the number of amounts (Dunn and Smyth, 2005), less its leading growth.

        The terms form a bell around the peak. Where it is wide, a sparser grid does as well.
        """
        up, down, peak = 2 - self.power, self.power - 1, np.exp(log_peak)
        centres, which = np.unique(np.round(peak), return_inverse=True)
        stride = np.maximum(1, np.floor(0.7 * np.sqrt(centres * down)))
        counts = np.maximum(1, centres - 20 * stride) + stride * np.arange(48)[:, None]
        fixed = np.log(stride) - special.gammaln(counts + 1) - special.gammaln(counts * up / down)
        terms = counts[:, which] * ((log_peak + up * np.log(up / down)) / down) + fixed[:, which]
        top = terms.max(axis=0)
        return np.asarray(top - peak / down + np.log(np.exp(terms - top).sum(axis=0)))


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """V(μ) = μ + μ² / shape."""

    shape: float = 1.0
    learnt: bool = False
    name = "Negative binomial"
    default_is_canonical = False
    links = ("log", "identity", "sqrt")

    @property
    def dispersed(self) -> bool:
        return False

    @property
    def nuisance(self) -> float | None:
        return -math.log(self.shape) if self.learnt else None

    def with_nuisance(self, value: Any) -> "NegativeBinomial":
        return replace(self, shape=np.exp(-value) if np.ndim(value) else math.exp(-value))

    def loss(self, m: Array, y: Array) -> Jet:
        xp = namespace(m)
        excess = m - (np.log if np.ndim(self.shape) else math.log)(self.shape)
        ratio = xp.exp(-xp.abs(excess))
        larger = 1 / (1 + ratio)
        share = xp.where(excess > 0, larger, ratio * larger)  # μ / (μ + shape)
        rest = xp.where(excess > 0, ratio * larger, larger)
        loss = (y + self.shape) * (xp.maximum(excess, 0.0) + log1p(ratio)) - y * m
        return loss, self.shape * share - y * rest, (y + self.shape) * share * rest

    def variance(self, mean: Array) -> Array:
        return mean + mean * mean / self.shape

    def log_constant(self, y: Floats, dispersion: Any) -> Floats:
        def constant(y: Floats) -> Floats:
            ways = -special.betaln(self.shape, y) - np.log(y)
            return np.where(y > 0, ways - y * math.log(self.shape), 0)

        return on_counts(constant, y)


FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
}
