"""A covariance after some combinations of the coefficients have been measured."""

import functools
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from oddsmith.arrays import Array, Floats, namespace
from oddsmith.covariance.base import Curvature, Inverse
from oddsmith.covariance.full import cholesky
from oddsmith.designs import Design


class Narrowed(Inverse):
    """S − S Aᵀ (A S Aᵀ + diag `noise`)⁻¹ A S, given the sparse `matrix` A and the `products` A S.

    With no noise, a combination is known exactly.
    """

    def __init__(self, inner: Inverse, matrix: Any, products: Floats, noise: Floats) -> None:
        self.inner, self.matrix, self.noise = inner, matrix, noise
        flat = products.reshape(len(noise), -1)
        self._lower = cholesky(matrix @ flat.T, noise)
        self._directions: Floats = self._whitened(flat).reshape(products.shape)

    def _whitened(self, vectors: Floats) -> Floats:
        return np.asarray(solve_triangular(self._lower, vectors, lower=True, check_finite=False))

    @functools.cached_property
    def measured(self) -> float:
        """How many coefficients the measurements determine."""
        return len(self.noise) - float((self._whitened(np.diag(np.sqrt(self.noise))) ** 2).sum())

    def solve(self, vectors: Floats) -> Floats:
        along = np.tensordot(vectors, self._directions, axes=((-2, -1), (1, 2)))
        return self.inner.solve(vectors) - np.tensordot(along, self._directions, axes=1)

    def variances(self) -> Floats:
        before = self.inner.variances()
        after = before - (self._directions**2).sum(axis=0)
        return np.where(after > 1e-13 * before, after, 0)

    def trace(self, curvature: Curvature) -> float:
        lost = np.vdot(curvature.times(self._directions), self._directions)
        return self.inner.trace(curvature) - float(lost)

    def log_determinant(self) -> float:
        """Less the infinite part of an exact measurement."""
        noise = np.log(self.noise[self.noise > 0]).sum()
        return self.inner.log_determinant() + float(
            2 * np.log(self._lower.diagonal()).sum() - noise
        )

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        free = self.inner.draw(random, count)
        errors = np.sqrt(self.noise)[:, None] * random.standard_normal((len(self.noise), count))
        along = self._whitened(self.matrix @ free.reshape(count, -1).T + errors)
        return free - np.tensordot(along.T, self._directions, axes=1)

    def _moves(self, design: Design) -> Array:
        """Of each row's predictors along each direction, with shape (directions, outputs, rows)."""
        count, outputs, width = self._directions.shape
        moves = design.apply(self._directions.reshape(-1, width))
        return namespace(moves).reshape(moves, (count, outputs, -1))

    def covariances(self, design: Design, single: bool = False) -> Array:
        a = self._moves(design)
        a = namespace(a).permute_dims(a, (2, 1, 0))
        return self.inner.covariances(design) - namespace(a).permute_dims(a @ a.mT, (1, 2, 0))

    def latent(self, design: Design, against: Array | None = None, single: bool = False) -> Array:
        xp = namespace(a := self._moves(design))
        gaps = a if against is None else a - xp.sum(a * against, axis=1, keepdims=True)
        return self.inner.latent(design, against) - xp.sum(gaps * gaps, axis=0)
