"""One of several classes. The target holds class numbers."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, Floats, beside, log1p, namespace
from oddsmith.likelihoods.base import Likelihood, RowCurvature, Terms
from oddsmith.likelihoods.thresholds import Logit


@dataclass(frozen=True)
class Softmax(Likelihood):
    classes: int

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def canonical(self) -> bool:
        return True

    def describe(self) -> str:
        return "Softmax regression"

    def terms(self, a: Array, y: Array) -> Terms:
        """The other classes' probability is summed, never found as 1 − p, so tails hold."""
        xp = namespace(a)
        shifted = a - xp.max(a, axis=0)
        own = xp.take_along_axis(shifted, xp.astype(y, xp.int64)[None, :], axis=0)[0, :]
        hit = beside(np.arange(float(self.classes))[:, None], a) == y
        odds = xp.exp(shifted)
        slope = odds * xp.astype(~hit, xp.float64)
        others = xp.sum(slope, axis=0)
        excess = others + (xp.exp(own) - 1)  # exact if its class leads, and otherwise not small
        share = 1 / (1 + excess)
        slope -= others * xp.astype(hit, xp.float64)
        slope *= share
        return Terms(log1p(excess) - own, slope, lambda: _curvature(odds * share))

    def information(self, a: Array) -> RowCurvature:
        return _curvature(self.mean(a))

    def mean(self, a: Array) -> Array:
        xp = namespace(a)
        p = xp.exp(a - xp.max(a, axis=0))
        p /= xp.sum(p, axis=0)
        return p

    def predictor(self, mean: Floats) -> Floats:
        logs = np.log(np.maximum(mean, 1e-9))
        return np.asarray(logs - logs.mean())

    def log_odds(self, a: Array) -> Array:
        """Log-probabilities."""
        xp = namespace(a)
        shifted = a - xp.max(a, axis=0)
        return shifted - xp.log(xp.sum(xp.exp(shifted), axis=0))

    def averaged(self, mean: Array, variance: Array) -> Array:
        """`variance` is that of each class's difference from the row's leading class.

        Each such contest is an exact logistic integral, and their odds are then normalised.
        """
        lead = namespace(mean).max(mean, axis=0)
        return self.log_odds(Logit().log_odds(mean - lead, variance))

    def margins(self, a: Floats, y: Floats) -> Floats:
        return np.asarray(np.take_along_axis(a, y.astype(np.intp)[None], axis=0) - a)


def _curvature(p: Array) -> RowCurvature:
    xp, rest = namespace(p), 1 - p
    if xp.any(leads := rest < 1e-4):
        rest = xp.where(leads, xp.sum(xp.where(leads, 0.0, p), axis=0), rest)
    return RowCurvature(p * rest, ((-xp.ones_like(p[0, :]), p),))
