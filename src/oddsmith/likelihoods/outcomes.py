"""The distribution of a new outcome given its mean: draws from it, and its distribution function.

`dispersion` is that of the one row, so it is already divided by any precision weight.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.likelihoods import families
from oddsmith.likelihoods.base import Likelihood
from oddsmith.likelihoods.binomial import Binomial

Random = np.random.Generator


class Outcome(ABC):
    """`cdf` of a count joins its steps smoothly, so that any quantile is a root, rounded up."""

    is_count: ClassVar[bool] = False
    is_signed: ClassVar[bool] = False

    @abstractmethod
    def draw(self, random: Random, mean: Floats, dispersion: Any) -> Floats: ...

    @abstractmethod
    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Any: ...


class Normal(Outcome):
    is_signed = True

    def draw(self, random: Random, mean: Floats, dispersion: Any) -> Floats:
        return random.normal(mean, np.sqrt(dispersion))

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Any:
        return special.ndtr((y - mean) / np.sqrt(dispersion))


class Gamma(Outcome):
    def draw(self, random: Random, mean: Floats, dispersion: Any) -> Floats:
        return np.asarray(random.gamma(1 / dispersion, mean * dispersion))

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Any:
        return special.gammainc(1 / dispersion, y / (mean * dispersion))


class InverseGaussian(Outcome):
    def draw(self, random: Random, mean: Floats, dispersion: Any) -> Floats:
        return random.wald(np.maximum(mean, 1e-100), 1 / dispersion)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Any:
        root = 1 / np.sqrt(dispersion * y)
        below, above = root * (y / mean - 1), root * (y / mean + 1)
        return special.ndtr(below) + np.exp(-(below**2) / 2) * special.erfcx(above / 2**0.5) / 2


@dataclass(frozen=True)
class Tweedie(Outcome):
    """A Poisson number of gamma amounts."""

    power: float

    def _parts(self, mean: Floats, dispersion: Any) -> tuple[Floats, float, Floats]:
        """The mean number of amounts, and the shape and the scale of each."""
        up, down = 2 - self.power, self.power - 1
        return mean**up / (dispersion * up), up / down, dispersion * down * mean**down

    def draw(self, random: Random, mean: Floats, dispersion: Any) -> Floats:
        rate, shape, scale = self._parts(mean, dispersion)
        return random.gamma(shape * random.poisson(rate), scale)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Any:
        """The numbers within six deviations count. Where those are many, a sparser grid does."""
        rate, shape, scale = self._parts(mean, dispersion)
        stride = np.maximum(1, np.floor(0.7 * np.sqrt(rate * (self.power - 1))))
        first, total = np.maximum(1, np.floor(rate - 6 * np.sqrt(rate))), np.exp(-rate)
        for step in range(math.ceil(np.nanmax((rate + 6 * np.sqrt(rate) + 3 - first) / stride))):
            count = first + step * stride
            chance = stride * np.exp(special.xlogy(count, rate) - rate - special.gammaln(count + 1))
            total = total + chance * special.gammainc(count * shape, y / scale)
        return total


@dataclass(frozen=True)
class Count(Outcome):
    """Poisson, or negative binomial where the variance, dispersion · (μ + μ² / shape), is more."""

    shape: Any = math.inf
    is_count = True

    def _excess(self, mean: Floats, dispersion: Any) -> Any:
        """The variance over the mean, less one."""
        return np.maximum(dispersion * (1 + mean / self.shape) - 1, 0)

    def draw(self, random: Random, mean: Floats, dispersion: Any) -> Floats:
        if (excess := self._excess(mean, dispersion)).any():
            mean = random.gamma(mean / np.maximum(excess, 1e-12), np.maximum(excess, 1e-12))
        return random.poisson(np.minimum(mean, 1e18)).astype(float)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Any:
        if not (excess := self._excess(mean, dispersion)).any():
            return special.gammaincc(y + 1, mean)
        excess = np.maximum(excess, 1e-9)
        return special.betainc(mean / excess, y + 1, 1 / (1 + excess))


@dataclass(frozen=True)
class Successes(Outcome):
    """Binomial, or beta-binomial under a dispersion above one. `mean` is the expected count."""

    trials: Any
    is_count = True

    def _concentration(self, dispersion: Any) -> Any:
        correlation = (dispersion - 1) / np.maximum(self.trials - 1, 1)
        return 1 / np.clip(correlation, 1e-9, 1 - 1e-9) - 1

    def draw(self, random: Random, mean: Floats, dispersion: Any) -> Floats:
        chance = np.clip(mean / self.trials, 0, 1)
        if np.any(dispersion > 1):
            sides = np.maximum(
                np.array([chance, 1 - chance]) * self._concentration(dispersion), 1e-300
            )
            chance = random.beta(sides[0], sides[1])
        return np.asarray(random.binomial(np.asarray(self.trials, np.int64), chance), float)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Any:
        chance, failures = np.clip(mean / self.trials, 0, 1), np.maximum(self.trials - y, 0)
        if not np.any(dispersion > 1):
            return np.where(failures > 0, special.betainc(failures, y + 1, 1 - chance), 1.0)
        from scipy.stats import betabinom

        size = self._concentration(dispersion)
        law, below = betabinom(self.trials, chance * size, (1 - chance) * size), np.floor(y)
        return law.cdf(below) + (y - below) * law.pmf(below + 1)


def outcome_of(likelihood: Likelihood, weights: Any, shape: Any = None) -> Outcome:
    """A count with a weight is a rate: its outcome is that of the weight times its mean.

    `shape` takes the place of the negative binomial's own.
    """
    match likelihood:
        case Binomial():
            if np.any(weights % 1):
                raise InputError(
                    "The weights of a proportion are its trials, so they must be whole."
                )
            return Successes(weights)
        case families.Poisson():
            return Count()
        case families.NegativeBinomial():
            return Count(weights * (likelihood.shape if shape is None else shape))
        case families.Tweedie():
            return Tweedie(likelihood.power)
    plain = {
        families.Gaussian: Normal,
        families.Gamma: Gamma,
        families.InverseGaussian: InverseGaussian,
    }
    if type(likelihood) not in plain:
        raise InputError(f"{likelihood.describe()} has no distribution of outcomes.")
    return plain[type(likelihood)]()  # type: ignore[abstract,index]
