"""Gaussian classes joined by Bayes' rule (PRML 4.2), and Fisher's projection (4.1.4, 4.1.6)."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, Floats, Mask, namespace, to_device
from oddsmith.covariance import Curvature, Full, LowRank
from oddsmith.covariance.base import scattered
from oddsmith.designs import Design, Role, Rows
from oddsmith.errors import InputError
from oddsmith.features.schema import Schema
from oddsmith.models.data import require_finite_scores
from oddsmith.models.scatter import ClassScatter, diagonal_of
from oddsmith.models.statistics import FitStatistics
from oddsmith.sources.source import add_all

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
    def of(cls, scatter: Curvature, used: Mask, units: Floats) -> "Whitening":
        """The scatter of the `used` columns, with each divided by its unit."""
        vectors, values = np.zeros((len(units), 0)), np.zeros(0)
        if isinstance(scatter, LowRank):
            _, singular, across = np.linalg.svd(scatter.root[:, used] / units, full_matrices=False)
            vectors, values = across.T, singular**2
        elif isinstance(scatter, Full):
            matrix = scatter.matrix.matrix()[np.ix_(used, used)]
            values, vectors = np.linalg.eigh(matrix / np.outer(units, units))
        return cls(units, vectors, values, 0.0, 0.0)

    def shrunk(self, shrinkage: float) -> "Whitening":
        """Towards the identity, so that the columns' own units do not matter."""
        values = np.maximum((1 - shrinkage) * self.values + shrinkage, FLOOR)
        rest = 1.0 if len(values) == len(self.scale) else max(shrinkage, FLOOR)
        return Whitening(self.scale, self.vectors, values, rest, shrinkage)

    def oracle_shrinkage(self, n_rows: float) -> float:
        """The oracle approximating rule of Chen, Wiesel, Eldar and Hero (2010)."""
        trace, squares = self.values.sum(), self.values @ self.values
        excess = (n_rows + 1) * (squares - trace**2 / max(len(self.scale), 1))
        return float(min(1, (squares + trace**2) / excess)) if excess > 0 else 1.0

    def root(self, standard: Floats) -> Floats:
        """Rows times the inverse square root of the correlation matrix."""
        along = (standard @ self.vectors) * (self.values**-0.5 - self.rest**-0.5)
        return np.asarray(standard * self.rest**-0.5 + along @ self.vectors.T)

    def distances(self, design: Design, as_weights: Callable[[Floats], Floats]) -> Array:
        """Each row's squared Mahalanobis length. `as_weights` places vectors in the design."""
        size, rank = self.vectors.shape
        rest = 0 if rank == size else 1 / self.rest
        distances: Array = 0
        if rest or not rank:
            distances = design.apply(as_weights(rest / self.scale[None] ** 2), squared=True)
        for start in range(0, rank, 64):
            some = slice(start, start + 64)
            along = design.apply(as_weights(self.vectors.T[some] / self.scale))
            along *= along
            distances = distances + to_device(1 / self.values[None, some] - rest, along) @ along
        return distances

    @property
    def log_determinant(self) -> float:
        rest = (len(self.scale) - len(self.values)) * np.log(self.rest)
        return float(2 * np.log(self.scale).sum() + np.log(self.values).sum() + rest)


@dataclass(frozen=True, eq=False)
class Discriminant:
    """`shrinkage=None` is automatic. The statistics are of columns less `centre`."""

    schema: Schema
    centre: Floats
    class_statistics: ClassScatter
    covariance: str
    shrinkage: float | None
    given_priors: Floats | None
    statistics: FitStatistics
    bayesian = True  # a new level is no error

    def __post_init__(self) -> None:
        shape = len(self.schema.target.names), 1 + self.schema.encoder.width
        if self.class_statistics.means.shape != shape or self.centre.shape != shape[1:]:
            raise InputError("The class statistics do not match the model's terms.")

    @property
    def priors(self) -> Floats:
        weights = self.class_statistics.weights
        priors = weights if self.given_priors is None else self.given_priors * (weights > 0)
        return np.asarray(priors / priors.sum())

    @functools.cached_property
    def _variances(self) -> tuple[Mask, Floats]:
        """The columns that are used, and their pooled variance within the classes."""
        stats, layout = self.class_statistics, self.schema.layout
        shares = stats.weights / stats.weights.sum()
        within = sum(map(diagonal_of, stats.scatters)) / stats.weights.sum()
        overall = shares @ stats.means
        total = within + shares @ (stats.means - overall) ** 2
        singular = self.shrinkage == 0 and self.covariance != "diagonal"
        redundant = layout.reference & (singular | (layout.roles == Role.PAIR))
        used = (total > 1e-26 * (overall + self.centre) ** 2) & (layout.term > 0) & ~redundant
        return used, np.maximum(within, FLOOR * total)[used]

    @functools.cached_property
    def _shared(self) -> Whitening:
        """Not yet shrunk."""
        used, pooled = self._variances
        return Whitening.of(self._within, used, np.sqrt(pooled))

    @functools.cached_property
    def _within(self) -> Curvature:
        within: Curvature = add_all(self.class_statistics.scatters)
        return within * float(1 / self.class_statistics.weights.sum())

    @functools.cached_property
    def whitenings(self) -> list[Whitening]:
        """The shared covariance, or each class's. One shrinkage serves all, or it would pass for a
        difference between the classes."""
        weights, given = self.class_statistics.weights, self.shrinkage
        if self.covariance == "shared":
            automatic = self._shared.oracle_shrinkage(weights.sum())
            return [self._shared.shrunk(automatic if given is None else given)]
        # A class borrows two rows from the rest, in case a column is constant in it.
        if self.covariance == "diagonal":
            shares = 2 / (weights + 2) if given is None else np.full(len(weights), given)
            return [own.shrunk(1.0) for own in self._of_classes(shares)]
        if given is not None:
            return [own.shrunk(given) for own in self._of_classes(0 * weights)]
        alone = zip(self._of_classes(2 / (weights + 2)), weights, strict=True)
        shrinkage = float(
            np.average([own.oracle_shrinkage(n) for own, n in alone], weights=weights)
        )
        # As far as there are correlations to learn, it borrows a row for each column too.
        rows = 2 + (1 - shrinkage) * len(self._variances[1])
        return [own.shrunk(shrinkage) for own in self._of_classes(rows / (weights + rows))]

    def _of_classes(self, borrowed: Floats) -> Iterator[Whitening]:
        """Each class's covariance, with that share of the shared one in it (Friedman, 1989)."""
        stats, (used, pooled) = self.class_statistics, self._variances
        for scatter, weight, share in zip(stats.scatters, stats.weights, borrowed, strict=True):
            mixed = scatter * ((1 - share) / max(weight, 1e-300))
            mixed = mixed + self._within * share if share else mixed
            yield Whitening.of(
                mixed, used, np.sqrt(np.maximum(diagonal_of(mixed)[used], FLOOR * pooled))
            )

    @functools.cached_property
    def _levels(self) -> Floats:
        """Each class's log-prior and log-normaliser.

        In some directions no class varies, as across a factor's levels or between copies of a
        column. The densities are conditional on those, where shrinkage alone sets the variance.
        """
        volumes = np.array([own.log_determinant for own in self.whitenings])
        # With fewer rows than this, it is only the sample that is flat.
        if self.covariance == "per_class" and self.statistics.observations > 2 * len(
            self._variances[1]
        ):
            shared = self._shared
            flat = shared.vectors[:, shared.values < min(self.whitenings[0].shrinkage, 0.1) / 10]
            for k, own in enumerate(self.whitenings):
                scaled = flat * (own.scale / shared.scale)[:, None]
                volumes[k] -= np.linalg.slogdet(scaled.T @ scaled)[1]
        return np.asarray(np.log(np.maximum(self.priors, 1e-300)) - volumes / 2)

    def _as_weights(self, vectors: Floats) -> Floats:
        """From the columns that are used to all. A new level counts as the mix of the old."""
        used, encoder = self._variances[0], self.schema.encoder
        weights = scattered(vectors, np.flatnonzero(used), len(used))
        return encoder.with_average_unseen(weights) if self.covariance != "diagonal" else weights

    @functools.cached_property
    def _whitened_means(self) -> tuple[Floats, Floats]:
        """The overall mean, and each class's distance from it where the shared covariance is I."""
        (used, _), shared = self._variances, self.whitenings[0]
        overall = self.priors @ self.class_statistics.means
        return overall, shared.root((self.class_statistics.means - overall)[:, used] / shared.scale)

    def _linear(self, whitened: Floats) -> Floats:
        """Weights for the inner products with these whitened directions."""
        shared = self.whitenings[0]
        weights = self._as_weights(shared.root(whitened) / shared.scale)
        weights[:, 0] = -weights @ self._whitened_means[0]
        return weights

    @functools.cached_property
    def coefficients(self) -> Floats:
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
            return float(((means[1] - means[0]) ** 2).sum() / self.class_statistics.weights.sum())
        return float(self.projection[1].sum())

    def log_odds(self, rows: Rows) -> Array:
        """Of the second class, or with more than two, each class's log-probability."""
        a = (
            rows.design.apply(self.coefficients)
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
        means, scores = self.class_statistics.means * self._variances[0], []
        for mean, level, own in zip(means, self._levels.tolist(), self.whitenings, strict=True):
            scores.append(level - own.distances(rows.design.centred(mean), self._as_weights) / 2)
        return namespace(scores[0]).concat(scores)
