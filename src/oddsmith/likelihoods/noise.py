"""Labels that are sometimes wrong: p(y | a) = floor(y) + span · p_clean(y | a)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from oddsmith.arrays import Array, Floats, namespace, to_device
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

    def with_nuisance(self, value: Any) -> "LabelNoise":
        classes, share = len(self.floors), special.expit(value)
        return replace(
            self, floors=((share if np.ndim(value) else float(share)) / classes,) * classes
        )

    def describe(self) -> str:
        return f"{self.clean.describe()} with label noise"

    def terms(self, a: Array, y: Array) -> Terms:
        return self._blurred(self.clean.terms(a, y), y)

    def smoothed(
        self, mean: Floats, variance: Floats, y: Floats, near: tuple[Any, Any], power: Any = 1.0
    ) -> Terms:
        if np.any(power != 1):
            return super().smoothed(mean, variance, y, near, power)
        return self._blurred(self.clean.smoothed(mean, variance, y, near), y)

    def _blurred(self, clean: Terms, y: Array) -> Terms:
        xp, floors = namespace(y), to_device(np.log(self.floors), y)
        floor = floors[0, ...] if self.learnt else xp.take(floors, xp.astype(y, xp.int64))
        honest = to_device(np.asarray(np.log(self.span)), y) - clean.loss
        seen = xp.logaddexp(floor, honest)
        trust, doubt = xp.exp(honest - seen), xp.exp(floor - seen)
        return Terms(
            -seen,
            trust * clean.gradient,
            lambda: (clean.curvature() * trust).plus_outer(-trust * doubt, clean.gradient),
        )

    def information(self, a: Array) -> RowCurvature:
        xp = namespace(a)
        expected = RowCurvature(xp.zeros_like(a))
        for label in range(len(self.floors)):
            loss, gradient, _ = self.terms(a, xp.full_like(a[0, :], label))
            expected = expected.plus_outer(xp.exp(-loss), gradient)
        return expected

    def observed(self, probabilities: Array) -> Array:
        """From the true label's probabilities, a row each, to those of the label as recorded."""
        return to_device(np.array(self.floors), probabilities) + self.span * probabilities

    def mislabelled(self, probabilities: Array, y: Array) -> Array:
        """The chance that the truth is not `y`, given a row of probabilities for each class."""
        xp = namespace(y)
        labels = xp.astype(y, xp.int64)
        own = xp.take_along_axis(probabilities, labels[None, :], axis=0)[0, :]
        floor = xp.take(to_device(np.array(self.floors), y), labels)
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
