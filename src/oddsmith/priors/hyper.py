"""Priors on what is learnt beside the coefficients. Each is a density on the whole real line."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from oddsmith.likelihoods.thresholds import Jet


class Hyperprior(ABC):
    @abstractmethod
    def log_density(self, theta: Any) -> Jet:
        """With its two derivatives, of a number or of each in an array."""


@dataclass(frozen=True)
class HalfCauchy(Hyperprior):
    """Of θ = ln s², where s is half-Cauchy with this `median`."""

    median: float = 1.0

    def log_density(self, theta: Any) -> Jet:
        excess = theta - 2 * math.log(self.median)
        share = special.expit(excess)
        value = excess / 2 - np.logaddexp(0, excess) - math.log(math.pi)
        return value, 0.5 - share, share * (share - 1)


@dataclass(frozen=True)
class Exponential(Hyperprior):
    """Of θ = ln s², where s is exponential with this `mean`.

    Under a heavier tail, separated classes would leave the coefficients with no mean.
    """

    mean: float

    def log_density(self, theta: Any) -> Jet:
        log_ratio = theta / 2 - math.log(self.mean)
        ratio = np.exp(log_ratio)
        return log_ratio - ratio - math.log(2), (1 - ratio) / 2, -ratio / 4


@dataclass(frozen=True)
class DispersionPrior(Hyperprior):
    """Of θ = ln φ, where p(φ) ∝ φ^(−¾) exp(−φ / `most` − `least` / φ).

    Between those two ends it is worth half a row, so intervals are nearly Student's. It is proper,
    which flat in ln φ is not once the coefficients can fit every row.
    """

    most: float
    least: float

    @classmethod
    def of(cls, null: float, coefficients: int, observations: float) -> "DispersionPrior":
        """`null` is the dispersion of the model with no columns, and the prior ends at three times
        that much noise. Its lower end is above rounding error. But with about as many coefficients
        as rows, an exact fit is no sign that there is no noise, so that end rises."""
        crowding = min(max(5 * coefficients / observations - 4, 0), 1)
        return cls(9 * null, null * (1e-12 + crowding / 20))

    def log_density(self, theta: Any) -> Jet:
        upper, lower = np.exp(theta) / self.most, self.least * np.exp(-theta)
        middle, width = math.log(self.most * self.least) / 2, 2 * math.sqrt(self.least / self.most)
        value = (theta - middle) / 4 - upper - lower - math.log(2 * special.kv(0.25, width))
        return value, 0.25 - upper + lower, -upper - lower


@dataclass(frozen=True)
class NoiseRatePrior(Hyperprior):
    """Of the log-odds that a label was drawn at random, where that share is Beta(1, 5).

    A weak signal with few such labels looks like a strong one with many. This favours the first.
    """

    def log_density(self, theta: Any) -> Jet:
        share = special.expit(theta)
        value = math.log(5) + theta - 6 * np.logaddexp(0, theta)
        return value, 1 - 6 * share, 6 * share * (share - 1)


@dataclass(frozen=True)
class PartialCorrelationPrior(Hyperprior):
    """Of θ = artanh r, where (1 + r) / 2 is Beta(`shape`, `shape`).

    Under the LKJ prior, the canonical partial correlations are independent and of this form
    (Lewandowski, Kurowicka and Joe, 2009).
    """

    shape: float

    def log_density(self, theta: Any) -> Jet:
        power, r = 2 * self.shape, np.tanh(theta)
        constant = math.log(2) - special.betaln(self.shape, self.shape)
        return constant - power * np.logaddexp(theta, -theta), -power * r, power * (r * r - 1)
