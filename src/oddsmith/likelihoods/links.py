"""Links from the predictor to the mean of a measurement or a count."""

import math
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, Floats, namespace
from oddsmith.likelihoods.thresholds import Jet


@dataclass(frozen=True)
class Link:
    """a = μ to the power `exponent`, with 0 standing for ln μ."""

    exponent: float

    @property
    def name(self) -> str:
        return next(name for name, link in LINKS.items() if link == self)

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean) if self.exponent == 0 else mean**self.exponent

    def mean(self, a: Array) -> Jet:
        if self.exponent == 1:
            return a, 1.0, 0.0
        if self.exponent == 0:
            mean = namespace(a).exp(a)
            return mean, mean, mean
        power = 1 / self.exponent
        mean = a**power
        return mean, power * mean / a, power * (power - 1) * mean / (a * a)

    def log_mean(self, a: Array) -> Jet:
        """ln μ, which is NaN wherever the mean would not be positive."""
        if self.exponent == 0:
            return a, 1.0, 0.0
        xp = namespace(a)
        first = 1 / (self.exponent * a)
        return xp.where(a > 0, xp.log(a), math.nan) / self.exponent, first, -first / a


LINKS = {
    "identity": Link(1.0),
    "log": Link(0.0),
    "inverse": Link(-1.0),
    "inverse_squared": Link(-2.0),
    "sqrt": Link(0.5),
}
