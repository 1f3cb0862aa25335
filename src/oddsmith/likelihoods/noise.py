"""Labels that are sometimes wrong: p(y | a) = floor(y) + span · p_clean(y | a)."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from oddsmith.arrays import Array, Floats, beside, namespace
from oddsmith.likelihoods.base import Likelihood, RowCurvature, Terms
from oddsmith.likelihoods.binomial import Binomial
from oddsmith.likelihoods.softmax import Softmax


@dataclass(frozen=True)
class LabelNoise(Likelihood):
    """`floors[k]` is the chance of seeing class k when the truth is any one other class."""

    clean: Binomial | Softmax
    floors: tuple[float, ...]
    learnt: bool = False

    @classmethod
    def at_rate(cls, clean: Binomial | Softmax, rate: float, learnt: bool = False) -> "LabelNoise":
        """A share `rate` of labels is wrong, and spread evenly over the other classes."""
        classes = max(clean.outputs, 2)
        return cls(clean, (rate / (classes - 1),) * classes, learnt)

    @property
    def rate(self) -> float:
        return self.floors[0] * (len(self.floors) - 1)

    @property
    def span(self) -> float:
        return 1 - sum(self.floors)

    @property
    def outputs(self) -> int:
        return self.clean.outputs

    @property
    def concave(self) -> bool:
        return False

    @property
    def nuisance(self) -> float | None:
        """The log-odds that a label was drawn at random."""
        return float(special.logit(sum(self.floors))) if self.learnt else None

    def with_nuisance(self, value: float) -> "LabelNoise":
        classes = len(self.floors)
        return replace(self, floors=(float(special.expit(value)) / classes,) * classes)

    def nuisance_penalty(self) -> float:
        """Beta(1, 5) on the share drawn at random: a weak signal leaves it undetermined."""
        return -math.log(1 - self.span) - 5 * math.log(self.span) if self.learnt else 0.0

    def describe(self) -> str:
        return f"{self.clean.describe()} with label noise"

    def terms(self, a: Array, y: Array) -> Terms:
        return self._blurred(self.clean.terms(a, y), y)

    def smoothed(self, mean: Floats, variance: Floats, y: Floats, near: tuple[Any, Any]) -> Terms:
        return self._blurred(self.clean.smoothed(mean, variance, y, near), y)

    def _blurred(self, clean: Terms, y: Array) -> Terms:
        xp = namespace(y)
        floor = xp.take(beside(np.log(self.floors), y), xp.astype(y, xp.int64))
        honest = math.log(self.span) - xp.reshape(clean.loss, (-1,))
        seen = xp.logaddexp(floor, honest)
        trust, doubt = xp.exp(honest - seen), xp.exp(floor - seen)
        return Terms(
            -seen,
            trust * clean.slope,
            lambda: (clean.curvature() * trust).plus_outer(-trust * doubt, clean.slope),
        )

    def information(self, a: Array) -> RowCurvature:
        xp = namespace(a)
        expected = RowCurvature(xp.zeros_like(a))
        for label in range(len(self.floors)):
            loss, slope, _ = self.terms(a, xp.full_like(a[0, :], label))
            expected = expected.plus_outer(xp.exp(-loss), slope)
        return expected

    def observed(self, probabilities: Array) -> Array:
        """From the true label's probabilities, a row each, to those of the label as recorded."""
        return beside(np.array(self.floors), probabilities) + self.span * probabilities

    def mislabelled(self, probabilities: Array, y: Array) -> Array:
        """The chance that the truth is not `y`, given a row of probabilities for each class."""
        xp = namespace(y)
        labels = xp.astype(y, xp.int64)
        own = xp.take_along_axis(probabilities, labels[None, :], axis=0)[0, :]
        floor = xp.take(beside(np.array(self.floors), y), labels)
        return floor * (1 - own) / (floor + self.span * own)

    def mean(self, a: Array) -> Array:
        return self.clean.mean(a)

    def mean_slope(self, a: Array) -> RowCurvature:
        return self.clean.mean_slope(a)

    def log_odds(self, a: Array) -> Array:
        return self.clean.log_odds(a)

    def averaged(self, mean: Array, variance: Array) -> Array:
        return self.clean.averaged(mean, variance)

    def predictor(self, mean: Floats) -> Floats:
        return self.clean.predictor(
            np.clip((mean - self.floors) / self.span, mean / 4, 1 - (1 - mean) / 4)
        )

    def margins(self, a: Floats, y: Floats) -> Floats | None:
        return self.clean.margins(a, y)

    def predictor_scale(self, mean: float, variance: float) -> float:
        return self.clean.predictor_scale(mean, variance)
