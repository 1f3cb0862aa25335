"""Coefficients that share a learnt scale.

Arrays of coefficients here have shape (..., outputs, columns). Under softmax they sum to zero over
the outputs, so each column has one dimension fewer than it has outputs.
"""

import functools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from oddsmith.arrays import Floats, Integers
from oddsmith.priors.hyper import Hyperprior

LEAST_SITE = 0.5
"""Far out, the t curves the wrong way. Sites that followed it would let collinear columns trade
places for ever, so a site keeps this share of the precision that gives the same mean."""

FARTHEST = 20.0
"""A cavity's mean is taken to lie within this many scales of the posterior's."""

MANY_DIMENSIONS = 12
"""With more, a column's own variance is well enough known to be taken at its mode."""


class Match(NamedTuple):
    """What a block makes of a Gaussian posterior's marginals."""

    sites: Floats | None  # the Gaussian that acts on the posterior as the block does
    fitted: Floats  # the precisions of the zero-mean Gaussian that gives the same means
    score: float  # ∂ ln p(rows | θ) / ∂θ
    curvature: float  # −∂² ln p(w | θ) / ∂θ² at the mean
    coupling: Floats  # −∂² ln p(w | θ) / ∂θ ∂w there
    log_ratio: float = 0.0  # of the evidence under the block to that under its sites


@dataclass(frozen=True, eq=False)
class Block:
    """wⱼ √unitⱼ ~ N(0, s²) for each of `columns`, with s² = floor + exp θ.

    If they `are_levels`, each row has a one in exactly one of them.
    """

    columns: Integers
    units: Floats
    hyperprior: Hyperprior
    start: float
    floor: float = 0.0
    are_levels: bool = False

    def variance(self, theta: Any) -> tuple[Any, Any]:
        """s², and the derivative of its logarithm in θ."""
        learnt = np.exp(theta)
        return self.floor + learnt, learnt / (self.floor + learnt)

    def log_density(self, coefficients: Floats, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Less a constant, and with its gradients in the coefficients and in θ."""
        variance, share = self.variance(theta)
        dimensions, precision = max(1, coefficients.shape[-2] - 1), self.units / variance[..., None]
        squares = precision * (coefficients**2).sum(axis=-2)
        value, pull = self._of_squares(squares, dimensions)
        count = dimensions * len(self.columns)
        return (
            value.sum(axis=-1) - count * np.log(variance) / 2,
            -(pull * precision)[..., None, :] * coefficients,
            share * ((pull * squares).sum(axis=-1) - count) / 2,
        )

    def _of_squares(self, squares: Floats, dimensions: int) -> tuple[Floats, Any]:
        """The log density of a standardised column, and −2 times its derivative in `squares`."""
        return -squares / 2, 1.0

    def first_sites(self, outputs: int) -> Floats | None:
        return None

    def gaussian(self, theta: float, sites: Floats | None) -> tuple[Any, Floats]:
        """The mean and the precisions of the Gaussian that stands for the block."""
        return 0.0, self.units / self.variance(theta)[0]

    def match(self, theta: float, sites: Floats | None, mean: Floats, variances: Floats) -> Match:
        """`variances` is each column's posterior variance in one of its dimensions."""
        variance, share = self.variance(theta)
        precision, dimensions = self.units / variance, max(1, len(mean) - 1)
        misfit = float(np.vdot(precision * mean, mean))
        determined = dimensions * (len(precision) - precision @ variances)
        score, curvature = share * (misfit - determined) / 2, share**2 * misfit / 2
        return Match(None, precision, score, curvature, -share * precision * mean)


@dataclass(frozen=True, eq=False)
class StudentBlock(Block):
    """The same with Student's t for the normal: N(0, s² / λⱼ), with λⱼ ~ Gamma(ν/2, ν/2).

    Expectation propagation gives each column a Gaussian site. Its array has the logarithm of the
    precision, and then precision × mean for each output. Both are in units of s, and so follow θ.
    """

    freedom: float = field(kw_only=True)

    def _of_squares(self, squares: Floats, dimensions: int) -> tuple[Floats, Any]:
        power = self.freedom + dimensions
        return -power / 2 * np.log1p(squares / self.freedom), power / (self.freedom + squares)

    def first_sites(self, outputs: int) -> Floats:
        return np.zeros((1 + outputs, len(self.columns)))

    def gaussian(self, theta: float, sites: Floats | None) -> tuple[Any, Floats]:
        assert sites is not None
        unit, precision = self.units / self.variance(theta)[0], np.exp(sites[0])
        return sites[1:] / (precision * np.sqrt(unit)), precision * unit

    def match(self, theta: float, sites: Floats | None, mean: Floats, variances: Floats) -> Match:
        assert sites is not None
        variance, share = self.variance(theta)
        unit, dimensions = self.units / variance, max(1, len(mean) - 1)
        root, site = np.sqrt(unit), np.exp(sites[0])
        mean, variances = mean * root, variances * unit
        if dimensions > MANY_DIMENSIONS:
            return self._at_modes(mean, dimensions * (1 - site * variances), unit, share)
        # The cavity's precision. One that pulls with no curvature would carry a t away for ever.
        pull = site * mean - sites[1:]
        least = np.sqrt((pull**2).mean(axis=0)) / FARTHEST + 1e-9 * site
        cavity = np.maximum(1 / variances - site, least)
        centre = mean + pull / cavity
        squares = (centre**2).sum(axis=0)

        mixing, log_weights = _mixing(self.freedom, dimensions)
        kept = cavity / (cavity + mixing)  # the share of `centre` that is left, given λ
        joint = mixing * kept  # the precision of `centre`, given λ
        log_mass = log_weights + (dimensions * np.log(joint) - joint * squares) / 2
        top = log_mass.max(axis=0)
        mass = np.exp(log_mass - top)
        size = mass.sum(axis=0)
        mass /= size
        first, shrinkage = (mass * joint).sum(axis=0), (mass * kept).sum(axis=0)
        doubt = (mass * (joint - first) ** 2).sum(axis=0) * squares / dimensions
        fitted = first / shrinkage
        precision = np.maximum((first - doubt) / (shrinkage + doubt / cavity), fitted * LEAST_SITE)
        shift = (precision - fitted) * shrinkage * centre

        under_site = site * cavity / (site + cavity)
        misfit = under_site * ((centre - sites[1:] / site) ** 2).sum(axis=0)
        coupling = share * (fitted + precision) / 2 * mean
        return Match(
            np.vstack([np.log(precision), shift]),
            fitted * unit,
            share * float((mass * kept * (joint * squares - dimensions)).sum()) / 2,
            share * float(np.vdot(coupling, mean)) / 2,
            -coupling * root,
            float((top + np.log(size) + (misfit - dimensions * np.log(under_site)) / 2).sum()),
        )

    def _at_modes(self, mean: Floats, determined: Floats, unit: Floats, share: float) -> Match:
        """MacKay's update of each λ, and Laplace's approximation to its integral. EP's one variance
        for all classes would not settle where a column speaks of few of them."""
        half, squares, determined = self.freedom / 2, (mean**2).sum(axis=0), determined.clip(0)
        mixing = (self.freedom + determined) / (self.freedom + squares)
        curvature = half * mixing + determined**2 / (2 * (len(mean) - 1))
        log_mass = half * (np.log(half * mixing) - mixing) + np.log(2 * np.pi / curvature) / 2
        return Match(
            np.vstack([np.log(mixing), np.zeros_like(mean)]),
            mixing * unit,
            share * float(mixing @ squares - determined.sum()) / 2,
            share**2 * float(mixing @ squares) / 2,
            -share * mixing * mean * np.sqrt(unit),
            float(log_mass.sum()) - len(mixing) * math.lgamma(half),
        )


@functools.lru_cache(maxsize=16)
def _mixing(freedom: float, dimensions: int) -> tuple[Floats, Floats]:
    """The trapezoid rule in ln λ, as columns. It is as fine as the posterior of λ can be narrow."""
    step = 1.1 * math.sqrt(2 / (freedom + dimensions))
    logs = np.arange(3, -14, -step)[:, None]
    log_weights = freedom / 2 * (logs - np.exp(logs))
    return np.exp(logs), log_weights - special.logsumexp(log_weights)
