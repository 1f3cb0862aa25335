"""What every likelihood provides.

A block's predictor `a` has shape (outputs, rows), with one output except under softmax, and its
target `y` has shape (rows,). Outside a link's domain the loss is NaN or infinite, which the line
search treats as a step too far.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Array, Floats, Selection, beside, namespace, take, total
from oddsmith.likelihoods.quadrature import hermite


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

    def plus_outer(self, c: Array, v: Array) -> "RowCurvature":
        return RowCurvature(self.diagonal + c * v * v, (*self.couplings, (c, v)))

    def matrices(self) -> Array:
        """All of it, with shape (outputs, outputs, rows)."""
        outputs = self.diagonal.shape[0]
        if outputs == 1:
            return self.diagonal[None, ...]
        outer = sum((c * v)[:, None, :] * v for c, v in self.couplings)
        same = beside(np.eye(outputs, dtype=bool)[:, :, None], self.diagonal)
        return namespace(outer).where(same, self.diagonal, outer)


class Terms(NamedTuple):
    """Each row's loss, its slope, and its curvature, which most sweeps never ask for."""

    loss: Array
    slope: Array
    curvature: Callable[[], RowCurvature]


class Likelihood(ABC):
    """ln p(y | a) = constant(y) − loss(a, y) / dispersion."""

    @property
    def outputs(self) -> int:
        return 1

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
    def nuisance(self) -> float | None:
        """A parameter to be learnt beside the weights, on a scale where any real value will do."""
        return None

    def with_nuisance(self, value: float) -> "Likelihood":
        raise NotImplementedError

    def nuisance_penalty(self) -> float:
        """Minus the log of the nuisance parameter's prior."""
        return 0.0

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
        """A prediction under a Gaussian predictor: a mean, or for classes their log-odds."""

    def check(self, y: Floats) -> None:  # noqa: B027
        """Refuse a target outside the support."""

    def constant(self, y: Floats, weight: Floats | None, dispersion: Any) -> float:
        """The summed part of the log-likelihood that does not depend on the predictor."""
        return 0.0

    def saturated(self, y: Floats) -> Floats:
        """The loss of a perfect fit, from which deviance is measured."""
        return np.zeros(len(y))

    def margins(self, a: Floats, y: Floats) -> Floats | None:
        """Linear in `a`. Moving by `a` for ever never raises the loss if none is negative.

        `None` where the loss rises in every direction, so that there can be no separation.
        """
        return None

    def predictor_scale(self, mean: float, variance: float) -> float:
        """The size of a large change in the predictor, given the target's moments."""
        return 1.0

    def first_step(self, explained: float) -> float:
        """How many Newton steps long the first from the null model should be, if the columns
        explain this share of the target's variance."""
        return 1.0

    def pearson(self, a: Array, slope: Array, weight: Array | None) -> float:
        """Σ (y − μ)² / V(μ)."""
        xp, information = namespace(a), self.information(a).diagonal
        return total(xp.where(information > 0, slope * slope / information, 0.0), weight)

    def smoothed(self, mean: Floats, variance: Floats, y: Floats, near: tuple[Any, Any]) -> Terms:
        """−ln ∫ exp(−loss(a, y)) N(a; mean, variance) da and its derivatives in `mean`.

        `near` is the mean and variance of a Gaussian like the integrand, to place the nodes.
        """
        return integrate(
            lambda a: self.terms(a, y), mean, variance, near, self.predictor_scale(0.5, 1.0)
        )


def integrate(
    terms: Callable[[Floats], Terms],
    mean: Floats,
    variance: Floats,
    near: tuple[Any, Any],
    unit: float,
) -> Terms:
    """`Likelihood.smoothed` by Gauss-Hermite quadrature. Nodes take the place of outputs.

    The loss is nearly a quadratic within a `unit` of the predictor, so narrow rows need few nodes.
    """
    widest = near[1].max() / unit**2
    count = 8 if widest < 0.02 else 16 if widest < 0.2 else 48
    nodes, weights = (column[:, None] for column in hermite(count))
    a = near[0] + np.sqrt(near[1]) * nodes
    loss, slope, curvature = terms(a)
    log_mass = np.log(weights) - loss + (nodes**2 - (a - mean) ** 2 / variance) / 2
    top = log_mass.max(axis=0)
    mass = np.exp(log_mass - top)
    size = mass.sum(axis=0)

    def expect(values: Floats) -> Floats:
        return np.asarray(np.where(mass > 0, mass * values, 0).sum(axis=0, keepdims=True) / size)

    first = expect(slope)
    second = RowCurvature(expect(curvature().diagonal - (slope - first) ** 2))
    return Terms(-top - np.log(size * np.sqrt(near[1] / variance)), first, lambda: second)
