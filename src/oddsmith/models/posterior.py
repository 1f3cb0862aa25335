"""A regression's posterior as users see it: in the data's units, in their order, with names."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Array, Floats, Integers, beside, namespace
from oddsmith.bayes.gaussian import Gaussian
from oddsmith.designs import Explicit, Rows
from oddsmith.errors import TooLargeError
from oddsmith.models.regression import Regression

LARGEST_COVARIANCE = 12_000


class Posterior(Gaussian):
    """The Gaussian over a fitted model's weights.

    The intercept comes first, and softmax goes class by class. Without a prior, reference
    levels, aliased columns and softmax's first class are left out. It can be another fit's prior.

    Attributes
    ----------
    names : list of str
    mean, std : ndarray
    covariance : ndarray
        Refused beyond 12,000 weights. The rest always work.
    """

    def __init__(self, model: Regression) -> None:
        self.model, layout, outputs = model, model.schema.layout, model.likelihood.outputs
        self.listed = (
            layout.shown if model.bayesian else layout.shown[~layout.reference[layout.shown]]
        )
        self.columns: Integers = np.setdiff1d(self.listed, model.facts.aliased, assume_unique=True)
        self.has_reference = outputs > 1 and not model.bayesian
        self.first = int(self.has_reference)

    @functools.cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        schema = self.model.schema
        names = [schema.layout.names[j] for j in self.columns]
        if self.model.likelihood.outputs == 1:
            return names
        return [f"{label}: {name}" for label in schema.target.names[self.first :] for name in names]

    def uncentred(self, weights: Floats) -> Floats:
        """From the model's coordinates to the data's, for shape (..., outputs, width)."""
        weights = weights - weights[..., :1, :] if self.has_reference else weights.copy()
        weights[..., 0] -= weights @ self.model.centre
        return weights

    def _flat(self, weights: Floats) -> Floats:
        return weights[..., self.first :, self.columns].reshape(*weights.shape[:-2], -1)

    @functools.cached_property
    def weights(self) -> Floats:
        shared = self.model.shared
        return self.uncentred(self.model.weights) + (shared.mean if shared else 0)

    @functools.cached_property
    def mean(self) -> Floats:  # type: ignore[override]
        return self._flat(self.weights)

    @functools.cached_property
    def std(self) -> Floats:
        model, factor = self.model, self.model.factor
        if factor is None:
            return np.zeros_like(self.mean)
        if self.has_reference:
            return np.sqrt(np.maximum(self.covariance.diagonal(), 0))
        origin = -model.centre[None]
        origin[0, 0] = 1
        variances = factor.variances().copy()
        variances[:, :1] = factor.latent(Explicit(origin))
        variances += model.shared.variance if model.shared else 0
        return np.sqrt(np.maximum(self._flat(variances), 0))

    @functools.cached_property
    def covariance(self) -> Floats:
        if (size := len(self.mean)) > LARGEST_COVARIANCE:
            raise TooLargeError(
                f"The covariance of {size:,} weights would take {8e-9 * size**2:,.1f} GB. "
                "`std` and `sample` do not need it."
            )
        covariance = np.concatenate([self.times(part) for part in _chunks(sparse.eye_array(size))])
        return np.asarray((covariance + covariance.T) / 2)

    def times(self, vectors: Floats) -> Floats:
        """Each row of `vectors` times the covariance."""
        model = self.model
        outputs, width = model.belief.mean.shape
        wide = np.zeros((len(vectors), outputs, width))
        wide[:, self.first :, self.columns] = vectors.reshape(
            len(vectors), outputs - self.first, -1
        )
        shared = wide.sum(axis=1, keepdims=True) * model.shared.variance if model.shared else 0
        wide -= wide[..., :1] * model.centre
        if self.has_reference:
            wide[:, 0] = -wide.sum(axis=1)
        if model.factor is None:
            return np.zeros_like(vectors)
        return self._flat(self.uncentred(model.factor.solve(wide)) + shared)

    def std_of(self, combinations: Any) -> Floats:
        """The standard deviation of each row of a sparse matrix times the weights."""
        combinations = sparse.csr_array(combinations)
        variances = combinations.power(2) @ self.std**2
        mixed = np.flatnonzero(np.diff(combinations.indptr) > 1)
        if len(mixed):
            parts = [(self.times(part) * part).sum(axis=1) for part in _chunks(combinations[mixed])]
            variances[mixed] = np.concatenate(parts)
        return np.asarray(np.sqrt(np.maximum(variances, 0)))

    def _deviations(self, random: np.random.Generator, count: int) -> Floats:
        model = self.model
        if model.factor is None:
            return np.zeros((count, len(self.mean)))
        draws = self.uncentred(model.factor.draw(random, count))
        if model.shared:
            draws += random.standard_normal((count, 1, len(model.centre))) * np.sqrt(
                model.shared.variance
            )
        return self._flat(draws)

    def latent(self, rows: Rows) -> tuple[Array, Array]:
        """The mean and standard deviation of the predictor that these weights give."""
        model, a = self.model, self.model.predictor(rows)
        xp, against = namespace(a), None
        if self.has_reference:
            against = beside(np.eye(len(self.weights))[:, :1], a) * xp.ones_like(a)
            a = a - a[:1, :]
        variance = model.variance(rows, a, against)
        if model.shared:
            raw = rows.design.centred(-model.centre)
            a = a + raw.apply(model.shared.mean[None])
            variance = variance + raw.apply(
                model.shared.variance[None] * (model.kind != "mode"), squared=True
            )
        return a, xp.sqrt(variance)


def _chunks(matrix: Any) -> Any:
    """A sparse matrix's rows, dense, a few million cells at a time."""
    matrix, step = sparse.csr_array(matrix), max(1, 2**22 // max(1, matrix.shape[1]))
    return (
        matrix[start : start + step].toarray() for start in range(0, max(1, matrix.shape[0]), step)
    )
