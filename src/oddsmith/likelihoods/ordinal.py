"""Ordered classes: the noisy threshold with several cuts, P(y ≤ k) = F(cₖ − a).

The cuts add up to zero, and the intercept in `a` places them. What is left to learn is the gaps
between them, whose logarithms are the likelihood's ancillary parameters.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Array, Floats, log1p, namespace, to_device, to_host
from oddsmith.likelihoods.base import AncillaryTerms, Likelihood, RowCurvature, Terms
from oddsmith.likelihoods.binomial import Binomial, binomial
from oddsmith.likelihoods.thresholds import THRESHOLDS, Jet, Threshold

MIRRORS = {"logit": "logit", "probit": "probit", "cloglog": "loglog"}
"""The links, each with its mirror image."""

MEAN_SPAN = 10.0
"""That of the prior from the first cut to the last, in the predictor's unit."""


@dataclass(frozen=True, eq=False)
class Ordinal(Likelihood):
    """Class k is seen when a plus noise falls between cut k − 1 and cut k.

    A sampler's `gaps` have a row for each row of `a`. Predictions also take an `a` with a row for
    each cut, which is how a draw of the cuts reaches them.
    """

    link: Threshold
    gaps: Floats

    @property
    def classes(self) -> int:
        return int(self.gaps.shape[-1]) + 2

    @functools.cached_property
    def placing(self) -> Floats:
        """The matrix that takes the gaps to the cuts."""
        sums = np.tri(self.classes - 1, self.classes - 2, -1)
        return np.asarray(sums - sums.mean(axis=0))

    @functools.cached_property
    def cuts(self) -> Floats:
        return self.gaps @ self.placing.T

    @property
    def separable(self) -> bool:
        return True

    def describe(self) -> str:
        return f"Ordinal regression, {self.link.name} link"

    # A row's loss is a function of its class's width, and of how far the lower cut lies above a.
    # The first class has no lower cut and takes its upper one. It and the last have no width.

    @functools.cached_property
    def _anchors(self) -> Floats:
        return np.concatenate([self.cuts[..., :1], self.cuts], axis=-1)

    @functools.cached_property
    def _widths(self) -> Floats:
        none = np.zeros((*self.gaps.shape[:-1], 1))
        return np.concatenate([none, self.gaps, none], axis=-1)

    def terms(self, a: Array, y: Array) -> Terms:
        return self._interval(a, y)[0]

    def _interval(self, a: Array, y: Array) -> tuple[Terms, Callable[[], Jet]]:
        """With the loss's derivatives in the width: the first, the second, and the mixed one.

        A difference of F is taken in the tail where it is small, as ln p = A + ln(1 − exp(B − A)).
        A and B are that tail's log probabilities beyond the near end and the far one.
        """
        xp, of = namespace(a), _by_class(y)
        lower, width = of(self._anchors) - a, of(self._widths)
        middle = (y > 0) & (y < self.classes - 1)
        below = xp.where(middle, lower + width / 2 < 0, y == 0)
        lift = xp.where(below, width, 0.0)
        near, near1, near2 = self._log_tail(lower + lift, below)
        far, far1, far2 = self._log_tail(lower + (width - lift), below)
        excess = xp.where(middle, 1 / xp.expm1(near - far), 0.0)  # the far tail over p
        bend, apart = excess * (1 + excess), near1 - far1

        def in_width() -> Jet:
            share = xp.where(below, xp.where(middle, -1 - excess, 0.0), excess)
            first, second = xp.where(below, near1, far1), xp.where(below, near2, far2)
            mixed = bend * apart * xp.where(below, -first, first) - share * second
            return share * first, share * second + bend * first * first, mixed

        def curvature() -> RowCurvature:
            return RowCurvature(xp.maximum(bend * apart**2 - near2 - excess * (near2 - far2), 0.0))

        return Terms(xp.log1p(excess) - near, near1 + excess * apart, curvature), in_width

    def _log_tail(self, z: Array, below: Array) -> Jet:
        xp = namespace(z)
        if self.link.symmetric:
            sign = 2 * xp.astype(below, xp.float64) - 1
            value, first, second = self.link.log_cdf(sign * z)
            return value, sign * first, second
        pairs = zip(self.link.log_cdf(z), self.link.log_survival(z), strict=True)
        value, first, second = (xp.where(below, *pair) for pair in pairs)
        return value, first, second

    @property
    def ancillary(self) -> Floats:
        return np.log(self.gaps)

    def with_ancillary(self, values: Floats) -> "Ordinal":
        return replace(self, gaps=np.exp(values))

    def log_ancillary_prior(self, values: Floats) -> Jet:
        """Each gap is gamma, so that their sum is exponential. However many there are, that is
        worth one row. As in `_in_gaps`, the curvature is that in the gap, times its square."""
        shape = 1 / (self.classes - 2)
        log_ratio = values - math.log(MEAN_SPAN * self.predictor_scale(0.5, 1.0))
        ratio = np.exp(log_ratio)
        value = shape * log_ratio - ratio - math.lgamma(shape)
        return value, shape - ratio, np.full_like(ratio, -shape)

    @functools.cached_property
    def _moves(self) -> tuple[Floats, Floats]:
        """How each gap moves a against each class's anchor, and each class's width."""
        count = self.classes - 2
        return -np.vstack([self.placing[:1], self.placing]).T, np.eye(count, count + 2, 1)

    def _chained(self, y: Array, in_a: Array, in_width: Array) -> Array:
        """From derivatives in a and in the width to those in the gaps, along a new first axis."""
        of = _by_class(y)
        shift, widen = (
            of(moves[:, None] * self.gaps.T.reshape(len(moves), -1, 1)) for moves in self._moves
        )
        return shift * in_a + widen * in_width

    def ancillary_scores(self, a: Array, y: Array) -> tuple[Terms, Array]:
        terms, in_width = self._interval(a, y)
        return terms, self._chained(y, terms.gradient, in_width()[0])

    def ancillary_terms(self, a: Array, y: Array, weight: Array) -> tuple[Terms, AncillaryTerms]:
        (loss, gradient, curvature), in_width = self._interval(a, y)
        known = curvature()
        found = self._in_gaps(y, weight, gradient, known.diagonal, in_width())
        return Terms(loss, gradient, lambda: known), found

    def smoothed_ancillary(
        self, y: Floats, weight: Any, site: Any, near: Any, cavity: Any, power: Any
    ) -> AncillaryTerms:
        """Moving both ends of a class is moving a, which the site knows. Its part in the width is
        the regression of the loss's gradient in that on a, under the tilted distribution."""
        in_width, power = np.empty((3, 1, len(y))), np.broadcast_to(power, y.shape)
        for rows, nodes, a, logs in self._nodes(cavity[0], cavity[1], near):
            terms, derivatives = self._interval(a, y[rows])
            first, second, _ = derivatives()
            logs = np.fmin(logs + power[rows] * terms.loss, 1e300)
            mass = np.exp(logs.min(axis=0) - logs)
            mass /= mass.sum(axis=0)
            first, second = (np.where(mass > 0, part, 0.0) for part in (first, second))
            centre, average = nodes @ mass, (pull := mass * first).sum(axis=0)
            spread = np.maximum(nodes**2 @ mass - centre**2, 0.02)
            slope = (nodes @ pull - centre * average) / spread
            unexplained = (pull * first).sum(axis=0) - average**2 - slope**2 * spread
            in_width[:, 0, rows] = (
                average - slope * centre,
                (mass * second).sum(axis=0) - power[rows] * unexplained,
                slope / np.sqrt(near[1][0, rows]),
            )
        first, second, mixed = in_width
        return self._in_gaps(
            y, weight, site.gradient, site.curvature.diagonal, (first, second, mixed)
        )

    def _in_gaps(
        self, y: Array, weight: Array, gradient: Array, curvature: Array, in_width: Jet
    ) -> AncillaryTerms:
        """The logarithm's own curvature is left out, as by Gauss and Newton. It vanishes with the
        gradient, and the rest is never negative."""
        codes, (shift, widen) = to_host(y).astype(np.intp), self._moves
        first, second, own_first, own_second, mixed = (
            np.bincount(codes, to_host(v if weight is None else v * weight).ravel(), self.classes)
            for v in (gradient, curvature, *in_width)
        )
        cross = shift * mixed @ widen.T
        matrix = shift * second @ shift.T + cross + cross.T + widen * own_second @ widen.T
        return AncillaryTerms(
            self.gaps * (shift @ first + widen @ own_first),
            matrix * np.outer(self.gaps, self.gaps),
            self._chained(y, curvature, in_width[2])[:, 0, :],
        )

    def in_cuts(self, a: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Each row's gradient in the two ends of its class, the lower first, and its Hessian."""
        (_, gradient, curvature), in_width = self._interval(a, y)
        first, second, mixed = (part[0] for part in in_width())
        bend = curvature().diagonal[0]
        rest = [[bend + 2 * mixed + second, -mixed - second], [-mixed - second, second]]
        return np.array([-gradient[0] - first, first]), np.array(rest)

    def information(self, a: Array) -> RowCurvature:
        xp = namespace(a)
        each = (self.terms(a, xp.full_like(a[0, :], k)) for k in range(self.classes))
        parts = (xp.exp(-loss) * gradient**2 for loss, gradient, _ in each)
        return RowCurvature(sum(xp.where(xp.isfinite(part), part, 0.0) for part in parts))

    def _below_cuts(self, a: Array) -> Array:
        return to_device(self.cuts.reshape(-1, *[1] * (a.ndim - 1)), a) - a

    def log_odds(self, a: Array) -> Array:
        """Log-probabilities."""
        return self.between(self._below_cuts(a))

    def between(self, ends: Array) -> Array:
        """The log-probabilities that the noise falls below, between and above the rising `ends`."""
        return _between(binomial(self.link).log_odds(ends))

    def mean(self, a: Array) -> Array:
        """Each class's probability."""
        return namespace(a).exp(self.log_odds(a))

    def densities(self, a: Array) -> Array:
        """F′ at each cut."""
        value, first, _ = self.link.log_cdf(self._below_cuts(a))
        return namespace(a).exp(value) * first

    def mean_slope(self, a: Array) -> RowCurvature:
        """Its diagonal has a row for each class."""
        xp, densities = namespace(a), self.densities(a)
        none = xp.zeros_like(densities[:1, :])
        return RowCurvature(xp.concat([none, densities]) - xp.concat([densities, none]))

    def predictor(self, mean: Floats) -> Floats:
        return -np.array([self.link.quantile(np.cumsum(mean)[:-1]).mean()])

    def averaged(self, mean: Array, variance: Array) -> Array:
        """Each P(y ≤ k) is averaged, with a `variance` for each cut or one for all.

        A Gaussian lets two cuts cross, which the posterior never does. So however far out a row
        lies, a class keeps half of the width that the row's variance leaves it.
        """
        xp, centre = namespace(mean), self._below_cuts(mean)
        variance = variance + xp.zeros_like(centre)
        odds = self.link.log_odds(centre, variance)
        least = to_device(self.gaps[:, None], mean) / (2 * xp.sqrt(1 + variance[1:, :]))
        logs = _between(odds, least)
        return logs - xp.log(xp.sum(xp.exp(logs), axis=0))

    def margin_matrix(self, y: Floats) -> Any:
        """Each row must stay above its lower cut and below its upper one."""
        codes, rows = y.astype(np.intp), sparse.eye_array(len(y), format="csr")
        above, below = np.flatnonzero(codes > 0), np.flatnonzero(codes < self.classes - 1)
        cuts = sparse.csr_array(self.placing)
        blocks = [[rows[above], -cuts[codes[above] - 1]], [-rows[below], cuts[codes[below]]]]
        return sparse.block_array(blocks, format="csr")

    def predictor_scale(self, mean: float, variance: float) -> float:
        return _unit(self.link)


@dataclass(frozen=True, eq=False)
class ProportionalOdds(Ordinal):
    """The logit link, where p factorises: σ(u) − σ(l) = σ(u) σ(−l) (1 − exp(l − u))."""

    def _interval(self, a: Array, y: Array) -> tuple[Terms, Callable[[], Jet]]:
        xp, of, last = namespace(a), _by_class(y), self.classes - 1
        has_lower, has_upper = xp.astype(y > 0, xp.float64), xp.astype(y < last, xp.float64)
        excess = 1 / np.expm1(np.where(self._widths > 0, self._widths, np.inf))
        lower, upper = of(self._anchors) - a, a - of(self._anchors + self._widths)
        # Each end adds ln(1 + exp z), taken as z where that is positive, and ln(1 + exp −|z|).
        low, high = xp.exp(-xp.abs(lower)) * has_lower, xp.exp(-xp.abs(upper)) * has_upper
        under, over = (xp.astype(z >= 0, xp.float64) for z in (lower, upper))
        under, over = under * has_lower, over * has_upper
        loss = under * lower + over * upper + log1p(low + high + low * high) + of(np.log1p(excess))
        low, high = low / (1 + low), high / (1 + high)
        rising = over + high * (1 - 2 * over)

        def in_width() -> Jet:
            bend = has_lower * high * (1 - high)
            return -has_lower * rising - of(excess), bend + of(excess * (1 + excess)), -bend

        def curvature() -> RowCurvature:
            return RowCurvature(low * (1 - low) + high * (1 - high))

        return Terms(loss, rising - (under + low * (1 - 2 * under)), curvature), in_width


def ordinal(link: str, gaps: Floats) -> Ordinal | Binomial:
    """Two classes have no gap. They are binomial, with P(y = 1) = 1 − F(−a)."""
    if not len(gaps):
        return binomial(THRESHOLDS[MIRRORS[link]])
    return (ProportionalOdds if link == "logit" else Ordinal)(THRESHOLDS[link], gaps)


def matching(link: str, shares: Floats) -> Ordinal | Binomial:
    """With the gaps that give the classes these shares."""
    return ordinal(link, np.diff(THRESHOLDS[link].quantile(np.cumsum(shares)[:-1])))


@functools.cache
def _unit(link: Threshold) -> float:
    return Binomial(link).predictor_scale(0.5, 1.0)


def _by_class(y: Array) -> Callable[[Floats], Array]:
    """A function that gives each row its class's entry on the last axis of a table."""
    xp = namespace(y)
    codes = xp.astype(y, xp.int64)
    return lambda table: xp.take(to_device(table, y), codes, axis=-1)


def _between(odds: Array, least: Array = 0.0) -> Array:
    """Each class's log-probability, from the log-odds of lying below each cut. No probability is
    taken from another, so both tails keep their digits."""
    xp = namespace(odds)
    none = xp.zeros_like(odds[:1, ...])
    rises = odds[1:, ...] - odds[:-1, ...]
    inside = xp.log(-xp.expm1(-xp.where(rises > least, rises, least)))
    below, above = (-xp.logaddexp(none, sign * odds) for sign in (-1, 1))
    return xp.concat([below[:1, ...], below[1:, ...] + above[:-1, ...] + inside, above[-1:, ...]])
