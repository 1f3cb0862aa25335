"""What every likelihood provides.

A block's predictor `a` has shape (outputs, rows), with one output except under softmax, and its
target `y` has shape (rows,). Outside a link's domain the loss is NaN or infinite, which the line
search treats as a step too far.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from oddsmith.arrays import Array, Floats, Selection, namespace, take, to_device, to_host, total
from oddsmith.likelihoods.quadrature import hermite, trapezoid


@dataclass(slots=True)
class RowCurvature:
    """Each row's matrix of second derivatives.

    Off the diagonal it is Σ c v vᵀ over the `couplings` (c, v), so no row stores a matrix.
    """

    diagonal: Array
    couplings: tuple[tuple[Array, Array], ...] = ()

    def entry(self, k: int, j: int) -> Array:
        if k == j:
            return self.diagonal[k, :]
        return sum(c * v[k, :] * v[j, :] for c, v in self.couplings)

    def __mul__(self, weight: Array) -> "RowCurvature":
        couplings = tuple((c * weight, v) for c, v in self.couplings)
        return RowCurvature(self.diagonal * weight, couplings)

    def __getitem__(self, rows: Selection) -> "RowCurvature":
        couplings = tuple((take(c, rows), take(v, rows, -1)) for c, v in self.couplings)
        return RowCurvature(take(self.diagonal, rows, -1), couplings)

    def map(self, function: Callable[[Array], Array]) -> "RowCurvature":
        """With `function` of each of its arrays."""
        couplings = tuple((function(c), function(v)) for c, v in self.couplings)
        return RowCurvature(function(self.diagonal), couplings)

    def plus_outer(self, c: Array, v: Array) -> "RowCurvature":
        couplings = (*self.couplings, (c, v)) if v.shape[0] > 1 else ()
        return RowCurvature(self.diagonal + c * v * v, couplings)

    def summed(self) -> Floats:
        """The sum of the rows' matrices."""
        matrix: Floats = np.sum([to_host((c * v) @ v.T) for c, v in self.couplings], axis=0)
        np.fill_diagonal(matrix, to_host(namespace(self.diagonal).sum(self.diagonal, axis=1)))
        return matrix

    def times(self, vectors: Array) -> Array:
        """Each row's matrix times its column of `vectors`."""
        product = self.diagonal * vectors
        for c, v in self.couplings:
            own = v * vectors
            product = product + c * v * (namespace(own).sum(own, axis=0) - own)
        return product

    def matrices(self) -> Array:
        """All of it, with shape (outputs, outputs, rows)."""
        outputs = self.diagonal.shape[0]
        if outputs == 1:
            return self.diagonal[None, ...]
        outer = sum((c * v)[:, None, :] * v for c, v in self.couplings)
        same = to_device(np.eye(outputs, dtype=bool)[:, :, None], self.diagonal)
        return namespace(outer).where(same, self.diagonal, outer)


@dataclass(slots=True)
class RowMatrices(RowCurvature):
    """The same written out, as an average of many must be. `entries` is as from `matrices`."""

    entries: Array = None

    def entry(self, k: int, j: int) -> Array:
        return self.entries[k, j, :]

    def matrices(self) -> Array:
        return self.entries

    def summed(self) -> Floats:
        return to_host(namespace(self.entries).sum(self.entries, axis=-1))

    def times(self, vectors: Array) -> Array:
        return namespace(vectors).sum(self.entries * vectors, axis=1)

    def __mul__(self, weight: Array) -> "RowMatrices":
        return RowMatrices(self.diagonal * weight, entries=self.entries * weight)

    def map(self, function: Callable[[Array], Array]) -> "RowMatrices":
        return RowMatrices(function(self.diagonal), entries=function(self.entries))


class Terms(NamedTuple):
    """Each row's loss, its gradient, and its curvature, which most sweeps never ask for."""

    loss: Array
    gradient: Array
    curvature: Callable[[], RowCurvature]


class AncillaryTerms(NamedTuple):
    """The derivatives of some rows' weighted loss in the ancillary parameters."""

    gradient: Floats
    curvature: Floats
    mixed: Array  # each row's own, in each parameter and the predictor


class Likelihood(ABC):
    """ln p(y | a) = constant(y) − loss(a, y) / dispersion."""

    @property
    def outputs(self) -> int:
        return 1

    @property
    def cells(self) -> int:
        """How many numbers a row's derivatives take, by which blocks are sized."""
        return self.outputs if self.ancillary is None else self.outputs + len(self.ancillary)

    @property
    def within_sets(self) -> bool:
        """Whether rows come in sets, and only their differences within a set count."""
        return False

    @property
    def concave(self) -> bool:
        """Whether the curvature is never negative."""
        return True

    @property
    def unbounded(self) -> bool:
        """Whether every real predictor is allowed, so that a Gaussian can be averaged over."""
        return True

    @property
    def canonical(self) -> bool:
        """Whether the curvature is its own expectation."""
        return False

    @property
    def quadratic(self) -> bool:
        """Whether the loss is its own expansion, so that Newton and Laplace are exact."""
        return False

    @property
    def dispersed(self) -> bool:
        """Whether the family has a dispersion of its own."""
        return False

    @property
    def separable(self) -> bool:
        """Whether some rows are fitted best by an infinite predictor."""
        return self.margins(np.zeros((self.outputs, 1)), np.zeros(1)) is not None

    @property
    def nuisance(self) -> float | None:
        """A parameter that is learnt too, on a scale where any real value will do."""
        return None

    def with_nuisance(self, value: Any) -> "Likelihood":
        """`terms` must also work with an array that has a value for each row."""
        raise NotImplementedError

    @property
    def ancillary(self) -> Floats | None:
        """Parameters that are like coefficients with no column: they are found, and are Gaussian,
        jointly with the coefficients. A likelihood that has some gives the next five methods."""
        return None

    def with_ancillary(self, values: Floats) -> "Likelihood":
        """`ancillary_scores` must also work with a row of values for each row of `a`."""
        raise NotImplementedError

    def log_ancillary_prior(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Of each value, with two derivatives."""
        raise NotImplementedError

    def ancillary_scores(self, a: Array, y: Array) -> tuple[Terms, Array]:
        """`terms`, and each row's gradient in each parameter, along a new first axis."""
        raise NotImplementedError

    def ancillary_terms(self, a: Array, y: Array, weight: Array) -> tuple[Terms, AncillaryTerms]:
        raise NotImplementedError

    def smoothed_ancillary(
        self, y: Floats, weight: Any, site: Any, near: Any, cavity: Any, power: Any
    ) -> AncillaryTerms:
        """The same for EP, whose `site` has each row's gradient and curvature in its predictor. The
        rest is as for `smoothed`, with the mean and variance in the `cavity`."""
        raise NotImplementedError

    @abstractmethod
    def describe(self) -> str:
        """The model's name in a summary."""

    @abstractmethod
    def terms(self, a: Array, y: Array) -> Terms: ...

    @abstractmethod
    def information(self, a: Array) -> RowCurvature:
        """The curvature's expectation over y. It is never negative."""

    @abstractmethod
    def mean(self, a: Array) -> Array:
        """The inverse link."""

    def mean_slope(self, a: Array) -> RowCurvature:
        """The mean's derivatives in the predictor. Under a canonical link, the information."""
        return self.information(a)

    @abstractmethod
    def predictor(self, mean: Floats) -> Floats:
        """The link: where a fit starts, given the target's mean or its class shares."""

    @abstractmethod
    def averaged(self, mean: Array, variance: Array) -> Array:
        """A prediction under a Gaussian predictor: a mean, or for classes their log-odds.

        With several outputs, `variance` is as `Covariance.of_rows` gives it.
        """

    def check(self, y: Floats) -> None:  # noqa: B027
        """Refuse a target outside the support."""

    def constant(self, y: Floats, weight: Floats | None, dispersion: Any) -> float:
        """The summed part of the log-likelihood that does not depend on the predictor."""
        return 0.0

    def summed_constant(
        self, y: Floats, weight: Floats | None, dispersion: Any, precise: bool
    ) -> float:
        """`constant`, where a `precise` weight divides its row's dispersion and counts no rows."""
        if precise and weight is not None:
            return self.constant(y, None, dispersion / weight)
        return self.constant(y, weight, dispersion)

    def saturated(self, y: Floats) -> Floats:
        """The loss of a perfect fit, from which deviance is measured."""
        return np.zeros(len(y))

    def margins(self, a: Floats, y: Floats) -> Floats | None:
        """Linear in `a`. Moving by `a` for ever never raises the loss if none is negative.

        `None` where the loss rises in every direction, so that there can be no separation.
        """
        return None

    def margin_matrix(self, y: Floats) -> Any:
        """The sparse matrix that gives the margins from `a`, flattened, and then from anything else
        that may move with it. A likelihood whose margins are not row by row gives this instead."""
        units = np.eye(self.outputs)[:, :, None] * np.ones(len(y))
        slopes = np.array([self.margins(unit, y) for unit in units])
        output, margin, row = np.nonzero(slopes)
        places = margin * len(y) + row, output * len(y) + row
        return sparse.csr_array(
            (slopes[output, margin, row], places), (slopes[0].size, units[0].size)
        )

    def predictor_scale(self, mean: float, variance: float) -> float:
        """The size of a large change in the predictor, given the target's moments."""
        return 1.0

    def first_step(self, explained: float) -> float:
        """How many Newton steps long the first from the null model should be, if the columns
        explain this share of the target's variance."""
        return 1.0

    def pearson(self, a: Array, gradient: Array, weight: Array | None) -> float:
        """Σ (y − μ)² / V(μ)."""
        xp, information = namespace(a), self.information(a).diagonal
        return total(xp.where(information > 0, gradient * gradient / information, 0.0), weight)

    def smoothed(
        self, mean: Floats, variance: Floats, y: Floats, near: tuple[Any, Any], power: Any = 1.0
    ) -> Terms:
        """−ln ∫ exp(−power · loss(a, y)) N(a; mean, variance) da and its derivatives in `mean`.

        `near` is the mean and variance of a Gaussian like the integrand, which places the nodes.
        The derivatives come from the integrand's first two moments, so they hold where it ends at
        the edge of a link's range too. Each row gets the rule for its own width.
        """
        spread = np.sqrt(near[1]).ravel()
        away, variance = (near[0] - mean).ravel(), variance.ravel()
        value, shift, narrowing = np.empty((3, len(y)))
        for rows, nodes, a, cavity in self._nodes(mean, variance, near):
            loss = self.terms(a, y[rows]).loss
            loss *= power[rows] if np.ndim(power) else power
            loss = np.fmin(loss + cavity, 1e300)
            least = loss.min(axis=0)
            size, first, second = np.vander(nodes, 3, True).T @ np.exp(least - loss)
            value[rows], shift[rows] = least - np.log(size), first / size
            narrowing[rows] = second / size - shift[rows] ** 2
        narrowed = spread**2 * np.maximum(narrowing, 0.02)  # the nodes resolve no less
        return Terms(
            (value - np.log(spread / np.sqrt(variance)))[None],
            (-(away + spread * shift) / variance)[None],
            lambda: RowCurvature(((variance - narrowed) / variance**2)[None]),
        )

    def _nodes(
        self, mean: Floats, variance: Floats, near: tuple[Any, Any]
    ) -> Iterator[tuple[Any, Floats, Floats, Floats]]:
        """For the rows of each rule in `smoothed`: its standard nodes, their predictors there, and
        −ln of each node's weight under N(mean, variance), less a constant of the row."""
        spread, away = np.sqrt(near[1]).ravel(), (near[0] - mean).ravel()
        unit = self.predictor_scale(0.5, 1.0) if self.unbounded else 1e-300
        tiers = np.searchsorted([0.25 * unit, 0.7 * unit, 2 * unit], spread)
        for tier in range(tiers.min(), tiers.max() + 1):
            rows: Any = slice(None) if tiers.min() == tiers.max() else np.flatnonzero(tiers == tier)
            nodes, weights = trapezoid(101) if tier == 3 else hermite((6, 14, 32)[tier])
            moves = spread[rows] * nodes[:, None]
            logs = (away[rows] + moves) ** 2 / (2 * variance.ravel()[rows])
            logs -= (np.log(weights) + nodes**2 / 2)[:, None]
            yield rows, nodes, near[0].ravel()[rows] + moves, logs
