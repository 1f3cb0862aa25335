"""The conditional logit: which rows of a set are its events, given how many it has.

    p(events) = exp(Σ over the events of a) / Σ over all subsets of that size of exp(Σ a)

A set's rows lie together. A row's target is 1 for an event or 0, plus twice its place in its set,
so any run of whole sets tells its own shape.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from oddsmith.arrays import Array, Floats, Integers
from oddsmith.likelihoods.base import Likelihood, RowCurvature, Terms

_CELLS, _STEPS = 2**18, 2**22
_SURE = 300.0
_NEVER = -1e100
"""The predictor of a row that only pads a set. Unlike −∞, it can be taken from itself."""


def starts_of(y: Floats) -> Integers:
    return np.flatnonzero(y < 2)


def events_of(y: Floats) -> Integers:
    return y.astype(np.intp) & 1


class Batch(NamedTuple):
    """Sets of about one size, a column each. One past the last row stands for padding."""

    rows: Integers
    events: Integers

    def of(self, padded: Floats) -> "Choice | Chain":
        """The law of each set's events, from predictors whose last axis is the rows."""
        a = padded.take(self.rows, axis=-1)
        return Choice(a) if self.events.max() == 1 else Chain(a, self.events)


def batches(y: Floats, cells: int, points: int = 1) -> Iterator[Batch]:
    """Each has up to about `_CELLS` numbers if a row takes `cells`, and `_STEPS` in its chains at
    so many `points`."""
    starts = starts_of(y)
    sizes, events = np.diff(starts, append=len(y)), np.add.reduceat(events_of(y), starts)
    step = 1 << np.maximum(np.frexp(sizes)[1] - 3, 0)  # so that under a quarter is padding
    kinds = 2 * (-(-sizes // step) * step) + (events > 1)
    for kind in np.flatnonzero(np.bincount(kinds)):
        chosen = np.flatnonzero(kinds == kind)
        places = np.arange(sizes[chosen].max())[:, None]
        count = max(
            1, min(_CELLS // (cells or 1), _STEPS // (points * events[chosen].max())) // len(places)
        )
        for some in np.split(chosen, range(count, len(chosen), count)):
            yield Batch(np.where(places < sizes[some], starts[some] + places, len(y)), events[some])


class Choice:
    """One event: a softmax over the rows, which are on the last axis but one."""

    def __init__(self, a: Floats) -> None:
        self.a = a - a.max(axis=-2, keepdims=True)
        self.chances = np.exp(self.a)
        total = self.chances.sum(axis=-2, keepdims=True)
        self.chances /= total
        self.log_total = np.log(total[..., 0, :])

    def contrasts(self, values: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Pairs z and r such that the covariance of `values`, summed over the events, is Σ r z zᵀ.
        `values` has the columns on a first axis, and is used up."""
        values -= np.einsum("pjs,js->ps", values, self.chances)[:, None]
        yield values, self.chances


class Chain:
    """Several events, by the recursion of Gail, Lubin and Rubinstein (1981).

    It is kept in ratios, which never overflow: the sum over the subsets of k + 1 of the rows so
    far, over that for k. Read from the last row back, it is a Markov chain on the events that are
    left to place. With k + 1 left, row j takes one with the chance `takes[j, k]`.
    """

    def __init__(self, a: Floats, events: Integers) -> None:
        # A row that is far from the likeliest subset's last is surely in, or surely out.
        self.a = a - np.sort(a, axis=-2)[..., None, -events, np.arange(len(events))]
        odds = np.exp(np.moveaxis(self.a, -2, 0).clip(-_SURE, _SURE))
        ratios = np.zeros((events.max(), *odds.shape[1:]))
        self.takes, leaves = np.empty((2, len(odds), *ratios.shape))
        for own, takes, rest in zip(odds, self.takes, leaves, strict=True):
            whole = ratios + own
            np.divide(own, whole, out=takes)
            np.divide(ratios, whole, out=rest)
            whole[1:] *= rest[:-1]
            ratios = whole
        left = np.expand_dims(np.arange(1, len(ratios) + 1), tuple(range(1, ratios.ndim)))
        self.log_total = np.log(np.where(left <= events, ratios, 1)).sum(axis=0)
        self.log_total += np.maximum(self.a - _SURE, 0).sum(axis=-2)
        states, chances = (left == events) * np.ones_like(ratios), np.empty_like(odds)
        for j in reversed(range(len(odds))):
            placed = states * self.takes[j]
            chances[j] = placed.sum(axis=0)
            states *= leaves[j]
            states[:-1] += placed[1:]
            leaves[j] *= placed
        self.chances, self._variances = np.moveaxis(chances, 0, -2), leaves

    def contrasts(self, values: Floats) -> Iterator[tuple[Floats, Floats]]:
        """As for `Choice`. Each step of the chain adds the variance of its own toss."""
        means = np.zeros((len(values), self.takes.shape[1] + 1, values.shape[-1]))
        for j, (takes, variances) in enumerate(zip(self.takes, self._variances, strict=True)):
            difference = values[:, j, None] + means[:, :-1] - means[:, 1:]
            means[:, 1:] += takes * difference
            yield difference, variances


def _padded(a: Floats) -> Floats:
    return np.concatenate([a, np.full((*a.shape[:-1], 1), _NEVER)], axis=-1)


@dataclass(slots=True)
class SetCurvature(RowCurvature):
    """That of whole sets at the predictors `a`, each times the `scale` of its first row. Its
    `diagonal` leaves out what ties a set's rows together, and `contrasts` has it all."""

    a: Array = None
    y: Array = None
    scale: Array = None

    def __mul__(self, weight: Array) -> "SetCurvature":
        return replace(self, diagonal=self.diagonal * weight, scale=self.scale * weight)

    def contrasts(
        self, columns: Callable[[Integers], Floats], width: int
    ) -> Iterator[tuple[Floats, Floats, Integers]]:
        """Independent rows z with curvatures r that have the same Hessian, and each set's first
        row. `columns` gives any rows' `width` columns, transposed. The sets are the last axis."""
        padded, last = _padded(self.a[0]), len(self.y) - 1
        for batch in batches(self.y, width):
            values = columns(np.minimum(batch.rows, last).ravel()).reshape(-1, *batch.rows.shape)
            values -= values[:, :1].copy()  # so a column that is constant in a set is exactly zero
            for z, r in batch.of(padded).contrasts(values):
                yield z, r * self.scale[batch.rows[0]], batch.rows[0]


@dataclass(frozen=True)
class ConditionalLogit(Likelihood):
    """A set's loss is at its first row. `a` may have a row for each of several points."""

    @property
    def within_sets(self) -> bool:
        return True

    @property
    def canonical(self) -> bool:
        return True

    @property
    def separable(self) -> bool:
        return True

    def describe(self) -> str:
        return "Conditional logistic regression"

    def terms(self, a: Array, y: Array) -> Terms:
        padded, hits = _padded(a), np.append(events_of(y), 0).astype(float)
        loss, chances = np.zeros_like(a), np.empty_like(padded)
        for batch in batches(y, len(a), len(a)):
            law = batch.of(padded)
            chances[:, batch.rows] = law.chances
            loss[:, batch.rows[0]] = law.log_total - np.einsum(
                "cjs,js->cs", law.a, hits[batch.rows]
            )
        chances = chances[:, :-1]
        return Terms(
            loss,
            chances - hits[:-1],
            lambda: SetCurvature(chances * (1 - chances), a=a, y=y, scale=np.ones(len(y))),
        )

    def information(self, a: Array) -> RowCurvature:
        """Of a row that is paired with an equal one, for want of its set."""
        return RowCurvature(np.full_like(a, 0.25))

    def mean(self, a: Array) -> Array:
        """The odds against a row whose score is zero."""
        return np.exp(a)

    def mean_slope(self, a: Array) -> RowCurvature:
        return RowCurvature(np.exp(a))

    def predictor(self, mean: Floats) -> Floats:
        return np.zeros(1)

    def averaged(self, mean: Array, variance: Array) -> Array:
        """The median: odds have too long a tail for their mean to be of use."""
        return np.exp(mean)

    def margin_matrix(self, y: Floats) -> Any:
        """Each event must stay above each other row of its set."""
        sets, hits = np.cumsum(y < 2) - 1, events_of(y)
        members = (sparse.csr_array((1.0 * (hits == k), (np.arange(len(y)), sets))) for k in (1, 0))
        events, others = (next(members) @ next(members).T).nonzero()
        rows = sparse.eye_array(len(y), format="csr")
        return rows[events] - rows[others]
