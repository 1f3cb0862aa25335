"""One of several classes. The target holds class numbers."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, Floats, log1p, namespace, to_device, to_host
from oddsmith.likelihoods import cubature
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
        hit = to_device(np.arange(float(self.classes))[:, None], a) == y
        odds = xp.exp(shifted)
        gradient = odds * xp.astype(~hit, xp.float64)
        others = xp.sum(gradient, axis=0)
        excess = others + (xp.exp(own) - 1)  # exact if its class leads, and otherwise not small
        share = 1 / (1 + excess)
        gradient -= others * xp.astype(hit, xp.float64)
        gradient *= share
        return Terms(log1p(excess) - own, gradient, lambda: _curvature(odds * share))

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
        """A narrow row takes the second-order series, and the others take cubature.

        No points reach a hopeless class's tail. But its contest with the leader alone is an exact
        logistic integral, so each class's average is scaled by what the points miss of that.
        """
        a, covariance = to_host(mean), to_host(variance)
        contests, log_p = cubature.against_leader(a, covariance), self.log_odds(a)
        p = np.exp(log_p)
        if covariance.ndim == 2:
            log_p += covariance * (0.5 - p)
        else:
            log_p += np.einsum("kkn->kn", covariance) / 2 - np.einsum("kjn,jn->kn", covariance, p)
        wide = np.flatnonzero(contests.max(axis=0) > cubature.NARROW)
        a, covariance, contests = (
            (a - a.max(axis=0))[:, wide],
            covariance[..., wide],
            contests[:, wide],
        )
        exact = -np.logaddexp(0, -Logit().log_odds(a, contests))
        for rows, gaps, weights in cubature.nodes(a, covariance, cubature.ranked(a), effort=4):
            odds = np.exp(np.clip(gaps, -300, 300))
            shares = (odds / odds.sum(axis=0)) @ weights / ((odds / (1 + odds)) @ weights)
            log_p[:, wide[rows]] = exact[:, rows] + np.log(shares)
        return to_device(self.log_odds(log_p), mean)

    def margins(self, a: Floats, y: Floats) -> Floats:
        return np.asarray(np.take_along_axis(a, y.astype(np.intp)[None], axis=0) - a)


def _curvature(p: Array) -> RowCurvature:
    xp, rest = namespace(p), 1 - p
    if xp.any(leads := rest < 1e-4):
        rest = xp.where(leads, xp.sum(xp.where(leads, 0.0, p), axis=0), rest)
    return RowCurvature(p * rest, ((-xp.ones_like(p[0, :]), p),))
