"""Priors that are learnt by the evidence, from a quadratic model of the likelihood.

Scales are those of standardised columns, in units of a large change in the predictor.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.bayes.anderson import Anderson
from oddsmith.designs import Layout, Role
from oddsmith.objectives import Moments, Penalty, Quadratic

DEGREES_OF_FREEDOM = 3
MANY_LEVELS = 8
INTERCEPT_SCALE = 10.0
FIRST_SCALE = 0.5
_PRUNED = 40.0  # the log-precision that stands for infinity


class LearntPrior(ABC):
    """`state` holds the logarithms of whatever is learnt."""

    state: Floats

    def __init__(self, layout: Layout, moments: Moments, start: Floats, scale: float) -> None:
        """`moments` are those of the centred design, and `start` fits the intercept alone."""
        self.layout, self.dimensions = layout, max(1, len(start) - 1)
        self.units = _units(layout, moments) / scale**2
        self.units[0] = (INTERCEPT_SCALE * scale) ** -2 if layout.has_intercept else 0
        self.learnt = np.flatnonzero(self.units[1:] > 0) + 1
        self._fixed = Penalty(start, np.where(self.units > 0, self.units, np.inf))
        self._mixer = Anderson()

    @abstractmethod
    def precisions(self) -> Floats:
        """Those of the weights in `learnt`, standardised."""

    @abstractmethod
    def update(self, squares: Floats, variances: Floats) -> Floats:
        """The next state, from each such weight's Σ mean² and Σ variance over the outputs."""

    def distance(self, other: Floats) -> float:
        return float(np.abs(self.state - other).max(initial=0))

    def penalty(self) -> Penalty:
        precision = self._fixed.precision.copy()
        precision[self.learnt] *= self.precisions()
        return replace(self._fixed, precision=precision)

    def moments(self, evidence: Quadratic) -> tuple[Floats, Floats]:
        assert evidence.curvature
        penalty = self.penalty()
        factor = evidence.curvature.factor(penalty.precision)
        # An approximate curvature foretells too poorly where the mode would move to.
        mode = penalty.minimum(evidence, factor) if evidence.curvature.exact else evidence.point
        squares, variances = mode**2, factor.variances()
        units = self.units[self.learnt]
        return squares.sum(axis=0)[self.learnt] * units, variances.sum(axis=0)[self.learnt] * units

    def tune(self, evidence: Quadratic, tolerance: float, max_steps: int = 100) -> None:
        """Iterate to the fixed point, or until a step is a twentieth of the first."""
        exact, first = evidence.curvature and evidence.curvature.exact, 0.0
        mixer = self._mixer if exact else Anderson()
        mixer.move_on()
        for _ in range((max_steps if exact else 2) if len(self.learnt) else 0):
            image = self.update(*self.moments(evidence))
            change = self.distance(image)
            self.state, first = mixer.following(self.state, image), first or change
            if change < max(tolerance, min(first / 20, 0.02)):
                break


def _units(layout: Layout, moments: Moments) -> Floats:
    """The variance by which each column is standardised. Zero leaves a constant column out."""
    roles, term = layout.roles, layout.term
    units = moments.variance + (0 if layout.has_intercept else moments.mean**2)
    if layout.numeric[1:].all() and not (roles == Role.BASIS).any():
        return units
    largest = np.zeros(len(layout.terms))
    sums = np.bincount(term, moments.variance + moments.mean**2)
    np.maximum.at(largest, term, units)
    # Two levels, each with half the variance, make the prior of one standardised 0/1 column.
    shared = {Role.BASIS: largest, Role.PAIR: 2 * largest, Role.SLOPE: sums / 2}
    for role, value in shared.items():
        units = np.where(roles == role, value[term], units)
    return np.where(roles == Role.LEVEL, 0.5, units)


class HeavyTailed(LearntPrior):
    """Student-t weights with one learnt scale s, fitted as a precision for each weight.

    A factor with many levels, or a basis, has Gaussian weights with a scale of its own. The
    prior on each scale, sᵏ / (c² + s²)^((k + 1) / 2) in ln s, keeps it off zero and infinity.
    """

    def __init__(self, layout: Layout, moments: Moments, start: Floats, scale: float) -> None:
        super().__init__(layout, moments, start, scale)
        roles, term = layout.roles[self.learnt], layout.term[self.learnt]
        levels = np.bincount(layout.term, ~layout.spare)[term]
        own = (roles == Role.BASIS) | ((roles >= Role.LEVEL) & (levels >= MANY_LEVELS))
        labels, self._group = np.unique(np.where(own, term, 0), return_inverse=True)
        self._floor = np.where(labels == 0, 2.0, 1.0)
        self._heavy = np.flatnonzero(~own)
        ties = np.where(roles == Role.PAIR, -term, self.learnt)[self._heavy]
        _, self._tie, sizes = np.unique(ties, return_inverse=True, return_counts=True)
        self._idle = (sizes - 1) * self.dimensions  # the rows see only a pair's difference
        counts = np.bincount(
            self._group, np.where(roles == Role.PAIR, 0.5, 1) * ~layout.spare[self.learnt]
        )
        self.size = float(counts.sum())  # a two-level factor counts as its 0/1 column does
        self._bend = np.where(labels == 0, 4 / np.maximum(counts, 4), 1)  # c²
        scales = np.minimum(FIRST_SCALE, 3 / np.sqrt(np.maximum(counts, 1)))
        self.state = np.concatenate([-2 * np.log(scales), np.zeros(len(sizes))])

    def narrow(self) -> None:
        """Halve every scale."""
        self.state[: len(self._floor)] += np.log(4)

    def _parts(self) -> tuple[Floats, Floats]:
        """1 / s² for each group, and each weight's own multiple of it."""
        values, groups = np.exp(self.state), len(self._floor)
        own = np.ones(len(self.learnt))
        own[self._heavy] = values[groups:][self._tie]
        return values[:groups], own

    def distance(self, other: Floats) -> float:
        """Among hundreds of weights a few are always between two modes, and matter little."""
        scales, multiples = np.split(np.abs(self.state - other), [len(self._floor)])
        typical = 4 * np.sqrt(multiples @ multiples / max(1, len(multiples)))
        return float(max(scales.max(initial=0), min(multiples.max(initial=0), typical)))

    def precisions(self) -> Floats:
        common, own = self._parts()
        return np.asarray(common[self._group] * own)

    def update(self, squares: Floats, variances: Floats) -> Floats:
        common, own = self._parts()
        group, floor = self._group, self._floor
        determined = np.maximum(self.dimensions - common[group] * own * variances, 0)
        # MacKay's update, with the scale's prior as a few more observations.
        count = np.bincount(group, determined) + (floor + 1) / (1 + common * self._bend)
        renewed = count / (np.bincount(group, own * squares) + floor / common)
        # A weight's multiple is its expectation under the gamma mixture that makes the t.
        size = np.bincount(self._tie, (common[group] * (squares + variances))[self._heavy])
        size = np.maximum(size - self._idle * np.exp(-self.state[len(floor) :]), 0)
        multiples = (DEGREES_OF_FREEDOM + self.dimensions) / (DEGREES_OF_FREEDOM + size)
        return np.asarray(np.log(np.concatenate([renewed, multiples])))


def yielding_precision(layout: Layout, precision: Floats, mean: Floats) -> Floats:
    """The curvature of `HeavyTailed` itself: a weight's precision falls as the weight grows."""
    size = np.where(precision < np.inf, precision, 0) * (mean**2).mean(axis=0)
    softer = np.maximum(1 - 2 * size / (DEGREES_OF_FREEDOM + 1), 0.1)
    return np.where(layout.roles == Role.NUMBER, precision * softer, precision)


class Relevance(LearntPrior):
    """Automatic relevance determination: a free precision for each weight (PRML 7.2.1)."""

    def __init__(self, layout: Layout, moments: Moments, start: Floats, scale: float) -> None:
        super().__init__(layout, moments, start, scale)
        self.learnt = self.learnt[~layout.spare[self.learnt]]
        self.state = np.zeros(len(self.learnt))

    def precisions(self) -> Floats:
        return np.where(self.state < _PRUNED, np.exp(self.state), np.inf)

    def update(self, squares: Floats, variances: Floats) -> Floats:
        precision = self.precisions()
        determined = self.dimensions - precision * variances
        renewed = np.log(np.maximum(determined / squares, INTERCEPT_SCALE**-2))
        # A weight that the prior already dominates, and that still wants more, is on its way out.
        leaving = ~(determined > 1e-3) & ~(renewed < self.state)
        return np.where(leaving | ~(renewed < _PRUNED), _PRUNED, renewed)

    def tune(self, evidence: Quadratic, tolerance: float, max_steps: int = 500) -> None:
        for _ in range(max_steps if len(self.learnt) else 0):
            before, self.state = self.state, self.update(*self.moments(evidence))
            if self.distance(before) < min(tolerance, 1e-3):
                break
