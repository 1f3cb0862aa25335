"""Linear limits on the coefficients, which is what bounds and monotone terms both are."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, sparse

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.covariance import Covariance


@dataclass(frozen=True, eq=False)
class Constraints:
    """`lower` ≤ A w ≤ `upper`, for the sparse `matrix` A and the flattened coefficients w.

    Equal limits pin a combination. Each row has the name of what asked for it.
    """

    matrix: Any
    lower: Floats
    upper: Floats
    names: tuple[str, ...]

    def __getitem__(self, rows: Mask | Integers) -> "Constraints":
        rows = np.arange(len(self.lower))[rows]
        if np.array_equal(rows, np.arange(len(self))):
            return self
        names = tuple(self.names[i] for i in rows)
        return Constraints(self.matrix[rows], self.lower[rows], self.upper[rows], names)

    def __len__(self) -> int:
        return len(self.lower)

    @functools.cached_property
    def pinned(self) -> Mask:
        return np.asarray(self.lower == self.upper)

    @functools.cached_property
    def dense(self) -> Floats:
        return np.asarray(self.matrix.toarray())

    def of(self, coefficients: Floats) -> Floats:
        """A w, for shape (..., outputs, width)."""
        flat = coefficients.reshape(*coefficients.shape[:-2], self.matrix.shape[1])
        return np.asarray((self.matrix @ flat.T).T)

    def products(self, covariance: Covariance, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """A S, with a row of that `shape` for each of A's, and A S Aᵀ."""
        products = covariance.solve(self.dense.reshape(-1, *shape))
        return products, self.of(products)

    def held_at(self, point: Floats) -> "Constraints":
        """With each row pinned to the limit that is nearer to `point`."""
        values = self.of(point)
        nearer = np.where(values - self.lower < self.upper - values, self.lower, self.upper)
        return replace(self, lower=nearer, upper=nearer)

    def binding(self, point: Floats) -> Mask:
        """The rows that are at a limit, to within rounding."""
        return np.asarray(np.less_equal(*self._room(point)))

    def allow(self, point: Floats) -> bool:
        room, rounding = self._room(point)
        return bool((room >= -rounding).all())

    def _room(self, point: Floats) -> tuple[Floats, Floats]:
        """How far inside its limits each row is, and the rounding error in that."""
        values, sizes, counts = self.of(point), np.abs(point.ravel()), np.diff(self.matrix.indptr)
        row, entries = np.arange(len(self)).repeat(counts), self.matrix.indices
        sizes = sizes[entries] + (counts[row] > 1) * sizes.max() / 100
        rounding = 1e-12 * np.bincount(row, np.abs(self.matrix.data) * sizes, len(self))
        return np.minimum(values - self.lower, self.upper - values), rounding

    def padded(self, size: int) -> "Constraints":
        """For points that have so many coordinates, with the coefficients first."""
        parts = self.matrix.data, self.matrix.indices, self.matrix.indptr
        return replace(self, matrix=sparse.csr_array(parts, (len(self), size)))

    def nearest(self, point: Floats, covariance: Covariance) -> tuple[Floats, Integers]:
        """The allowed point that is nearest in the metric S⁻¹, and the rows that hold it there.

        This is least-distance programming, whose dual is non-negative least squares (Lawson and
        Hanson, chapter 23). Only the rows that some answer has violated take part.
        """
        best, holding, values = point, np.zeros(0, int), self.of(point)
        taken, moved = np.zeros(len(self), bool), values
        while (violated := ((moved < self.lower) | (moved > self.upper)) & ~taken).any():
            own = np.flatnonzero(taken := taken | violated)
            products = covariance.solve(self.dense[own].reshape(-1, *point.shape))
            inner = self.of(products)[:, own]
            std = np.sqrt(inner.diagonal())
            inner = inner / np.outer(std, std)
            gaps = (np.array([self.lower, self.upper]) - values)[:, own] / std
            side, rows = _holding(inner, gaps)
            pulls = np.linalg.lstsq(inner[np.ix_(rows, rows)], gaps[side, rows])[0] / std[rows]
            best, holding = point + np.tensordot(pulls, products[rows], 1), own[rows]
            moved = self.of(best)
        return best, holding

    def snapped(self, point: Floats, rows: Integers) -> Floats:
        """With no rounding error in a coefficient that one of `rows` holds, or ties to another."""
        limits, point, starts = self.held_at(point).lower, point.copy(), self.matrix.indptr
        for row in rows[np.diff(starts)[rows] <= 2].tolist():
            own = slice(starts[row], starts[row + 1])
            (*others, last), values = self.matrix.indices[own], self.matrix.data[own]
            point.flat[last] = (limits[row] - point.flat[others] @ values[:-1]) / values[-1] + 0.0
        return point


def _holding(correlation: Floats, gaps: Floats) -> tuple[Integers, Integers]:
    """The side and the row of each limit that binds. `gaps` is the way from the point to each."""
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0))
    side, rows = np.nonzero(np.isfinite(gaps))
    signs = 1.0 - 2 * side
    needed = signs * gaps[side, rows]
    system = np.vstack([root[rows].T * signs, needed / needed.max()])
    system /= np.linalg.norm(system, axis=0)
    pulls = optimize.nnls(system, np.eye(1, len(system), len(root))[0], maxiter=30 * len(rows))[0]
    return side[pulls > 0], rows[pulls > 0]
