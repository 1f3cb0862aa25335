"""Gaussian classes joined by Bayes' rule (PRML 4.2), and Fisher's projection (4.1.4, 4.1.6)."""

import functools
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, Floats, Mask, beside, namespace
from oddsmith.designs import Design, Explicit, Role, Rows
from oddsmith.errors import InputError
from oddsmith.features.schema import Schema
from oddsmith.models.data import require_finite_scores
from oddsmith.models.regression import Facts
from oddsmith.models.scatter import ClassScatter, diagonal_of
from oddsmith.objectives.curvature import Curvature, Full, LowRank
from oddsmith.objectives.curvature.base import scattered

FLOOR = 1e-10
"""The least variance, against a column's own. A direction with none is kept, and decides all."""


@dataclass(frozen=True)
class Whitening:
    """A covariance: the columns' `scale`, and a correlation matrix with these eigenvectors and
    eigenvalues, and the eigenvalue `rest` in every other direction."""

    scale: Floats
    vectors: Floats
    values: Floats
    rest: float
    shrinkage: float

    @classmethod
    def of(
        cls,
        scatter: Curvature,
        weight: float,
        used: Mask,
        variance: Floats,
        shrinkage: float | None,
    ) -> "Whitening":
        """The correlation matrix is shrunk towards the identity, so units do not matter."""
        scale, size = np.sqrt(variance), len(variance)
        vectors, values = np.zeros((size, 0)), np.zeros(0)
        own = np.sqrt(np.maximum(diagonal_of(scatter)[used], FLOOR * variance * weight))
        if isinstance(scatter, LowRank):
            _, singular, across = np.linalg.svd(scatter.root[:, used] / own, full_matrices=False)
            vectors, values = across.T, singular**2
        elif isinstance(scatter, Full):
            correlation = scatter.matrix.matrix()[np.ix_(used, used)] / np.outer(own, own)
            np.fill_diagonal(correlation, 1)
            values, vectors = np.linalg.eigh(correlation)
        else:
            shrinkage = 1.0
        if shrinkage is None:  # oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010)
            trace, squares = values.sum(), values @ values
            excess = (weight + 1) * (squares - trace**2 / max(size, 1))
            shrinkage = float(min(1, (squares + trace**2) / excess)) if excess > 0 else 1.0
        values = np.maximum((1 - shrinkage) * values + shrinkage, FLOOR)
        rest = 1.0 if len(values) == size else max(shrinkage, FLOOR)
        return cls(scale, vectors, values, rest, shrinkage)

    def root(self, standard: Floats) -> Floats:
        """Rows times the inverse square root of the correlation matrix."""
        along = (standard @ self.vectors) * (self.values**-0.5 - self.rest**-0.5)
        return np.asarray(standard * self.rest**-0.5 + along @ self.vectors.T)

    def distances(self, design: Design, used: Mask) -> Array:
        """The squared Mahalanobis length of each row's `used` columns."""
        size, rank = self.vectors.shape
        rest, index, distances = 0 if rank == size else 1 / self.rest, np.flatnonzero(used), 0
        if rank:
            along = design.apply(scattered(self.vectors.T / self.scale, index, len(used)))
            along *= along
            distances = beside(1 / self.values[None] - rest, along) @ along
        if rank == size > 0:
            return distances
        across = scattered(rest / self.scale[None] ** 2, index, len(used))
        return distances + design.apply(across, squared=True)

    @property
    def log_determinant(self) -> float:
        rest = (len(self.scale) - len(self.values)) * np.log(self.rest)
        return float(2 * np.log(self.scale).sum() + np.log(self.values).sum() + rest)


@dataclass(frozen=True, eq=False)
class Discriminant:
    """`shrinkage=None` is automatic. The statistics are of columns less `centre`."""

    schema: Schema
    centre: Floats
    statistics: ClassScatter
    covariance: str
    shrinkage: float | None
    given_priors: Floats | None
    facts: Facts
    bayesian = True  # a new level is no error

    def __post_init__(self) -> None:
        shape = len(self.schema.target.names), 1 + self.schema.encoder.width
        if self.statistics.means.shape != shape or self.centre.shape != shape[1:]:
            raise InputError("The class statistics do not match the model's terms.")

    @property
    def priors(self) -> Floats:
        weights = self.statistics.weights
        priors = weights if self.given_priors is None else self.given_priors * (weights > 0)
        return np.asarray(priors / priors.sum())

    @functools.cached_property
    def _variances(self) -> tuple[Mask, Floats]:
        """The columns that are used, and their pooled variance within the classes."""
        stats, layout = self.statistics, self.schema.layout
        shares = stats.weights / stats.weights.sum()
        within = sum(map(diagonal_of, stats.scatters)) / stats.weights.sum()
        overall = shares @ stats.means
        total = within + shares @ (stats.means - overall) ** 2
        redundant = layout.reference & ((self.shrinkage == 0) | (layout.roles == Role.PAIR))
        used = (total > 1e-26 * (overall + self.centre) ** 2) & (layout.term > 0) & ~redundant
        return used, np.maximum(within, FLOOR * total)[used]

    @functools.cached_property
    def whitenings(self) -> list[Whitening]:
        stats, (used, pooled) = self.statistics, self._variances
        if self.covariance == "shared":
            return [
                Whitening.of(stats.scatters[0], stats.weights.sum(), used, pooled, self.shrinkage)
            ]
        found = []
        for scatter, weight in zip(stats.scatters, np.maximum(stats.weights, 1e-300), strict=True):
            # A column that is constant in one class borrows from the rest, as if from two rows.
            share = (
                2 / (weight + 2)
                if self.shrinkage is None
                else self.shrinkage * (self.covariance == "diagonal")
            )
            variance = (1 - share) * diagonal_of(scatter)[used] / weight + max(
                share, FLOOR
            ) * pooled
            found.append(Whitening.of(scatter, weight, used, variance, self.shrinkage))
        return found

    @functools.cached_property
    def _whitened_means(self) -> tuple[Floats, Floats]:
        """The overall mean, and each class's distance from it where the shared covariance is I."""
        (used, _), shared = self._variances, self.whitenings[0]
        overall = self.priors @ self.statistics.means
        return overall, shared.root((self.statistics.means - overall)[:, used] / shared.scale)

    def _linear(self, whitened: Floats) -> Floats:
        """Weights for the inner products with these whitened directions."""
        (used, _), shared = self._variances, self.whitenings[0]
        weights = np.zeros((len(whitened), len(used)))
        weights[:, used] = shared.root(whitened) / shared.scale
        weights[:, 0] = -weights @ self._whitened_means[0]
        return weights

    @functools.cached_property
    def weights(self) -> Floats:
        """Under a shared covariance: one row of log-odds for two classes, else one for each."""
        means = self._whitened_means[1]
        weights = self._linear(means)
        weights[:, 0] += np.log(np.maximum(self.priors, 1e-300)) - (means**2).sum(axis=1) / 2
        return np.diff(weights, axis=0) if len(weights) == 2 else weights

    @functools.cached_property
    def projection(self) -> tuple[Floats, Floats]:
        """Fisher's directions, each with unit variance within a class, and their eigenvalues."""
        means = self._whitened_means[1]
        _, singular, directions = np.linalg.svd(
            means * np.sqrt(self.priors)[:, None], full_matrices=False
        )
        count = min(len(means) - 1, len(singular))
        towards = np.where(directions[:count] @ (means[1] - means[0]) < 0, -1, 1)
        return self._linear(directions[:count] * towards[:, None]), singular[:count] ** 2

    @property
    def criterion(self) -> float:
        """J of PRML 4.26 for two classes, and of 4.51 for more."""
        means = self._whitened_means[1]
        if len(means) == 2:
            return float(((means[1] - means[0]) ** 2).sum() / self.statistics.weights.sum())
        return float(self.projection[1].sum())

    def log_odds(self, rows: Rows) -> Array:
        """Of the second class, or with more than two, each class's log-probability."""
        a = (
            rows.design.apply(self.weights)
            if self.covariance == "shared"
            else self._quadratic(rows)
        )
        xp = namespace(self.checked(rows, a))
        if a.shape[0] <= 2:
            return a if a.shape[0] == 1 else a[1:, :] - a[:1, :]
        a = a - xp.max(a, axis=0)
        return a - xp.log(xp.sum(xp.exp(a), axis=0))

    def checked(self, rows: Rows, values: Array) -> Array:
        return require_finite_scores(values, rows, self.schema.layout)

    def _quadratic(self, rows: Rows) -> Array:
        used, scores = self._variances[0], []
        design = rows.design if not rows.design.profile.sparse else Explicit(rows.design.matrix())
        for mean, prior, own in zip(
            self.statistics.means, self.priors, self.whitenings, strict=True
        ):
            level = float(np.log(max(prior, 1e-300))) - own.log_determinant / 2
            scores.append(level - own.distances(design.centred(mean * used), used) / 2)
        return namespace(scores[0]).concat(scores)
