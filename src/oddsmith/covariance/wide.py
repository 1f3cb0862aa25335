"""Curvature for designs too wide for a matrix: a diagonal, or the low rank that few rows give.

Both eliminate the intercept exactly, which is to centre each column on its weighted mean.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from oddsmith.arrays import Array, Floats, Integers, namespace, to_device, to_host
from oddsmith.covariance.base import (
    Curvature,
    IndefiniteError,
    Inverse,
    Structure,
    less_average,
    scattered,
)
from oddsmith.covariance.full import Full
from oddsmith.designs import Arrow, Design, Mixed
from oddsmith.designs.base import Profile
from oddsmith.designs.selection import selected
from oddsmith.likelihoods import RowCurvature
from oddsmith.sources.source import add_all, blocks
from oddsmith.sources.threads import claim_threads, share


@dataclass
class Diagonal(Curvature):
    """Σ rφ and Σ rφ² for each output. Columns and outputs are taken as uncorrelated."""

    sums: Floats
    squares: Floats
    exact = False

    @classmethod
    def gather(cls, design: Design, rows: RowCurvature, single: bool = False) -> "Diagonal":
        return cls(design.adjoint(rows.diagonal), design.adjoint(rows.diagonal, squared=True))

    @staticmethod
    def cells(profile: Profile, outputs: int, n_rows: int) -> float:
        return 2 * outputs * profile.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.sums.shape[0], self.sums.shape[1]

    @property
    def means(self) -> Floats:
        return self.sums / np.where(self.sums[:, :1] > 0, self.sums[:, :1], 1)

    @property
    def scatter(self) -> Floats:
        return np.maximum(self.squares - self.sums * self.means, 0)

    def __add__(self, other: "Diagonal") -> "Diagonal":
        return Diagonal(self.sums + other.sums, self.squares + other.squares)

    def __mul__(self, multiplier: float) -> "Diagonal":
        return Diagonal(self.sums * multiplier, self.squares * multiplier)

    def times(self, vectors: Floats) -> Floats:
        level = (vectors * self.means).sum(axis=-1, keepdims=True)
        return _sum_to_zero(level * self.sums + self.scatter * vectors)

    def widened(self, index: Integers, width: int, tail: int) -> "Diagonal":
        return Diagonal(scattered(self.sums, index, width), scattered(self.squares, index, width))

    def evened(self) -> "Diagonal":
        """With one scatter for all columns, if theirs are near.

        Where columns outnumber rows, a solver that treats them alike stays in the rows' span.
        """
        scatter = self.scatter[:, 1:]
        if scatter.max() > 5 * np.median(scatter):
            return self
        return Diagonal(self.sums, self.sums * self.means + scatter.mean(axis=1, keepdims=True))

    def inverse(self, precision: Floats) -> "Centred":
        level = self.sums[:, :1] + precision[0]
        scatter = self.scatter + self.sums * (self.means - self.sums / level)
        return Centred(level, self.sums / level, scatter + precision)


@dataclass
class LowRank(Curvature):
    """ZᵀZ, kept as Z. It is exact, and smaller while rows are fewer than columns.

    Once it is `truncated`, a `diagonal` stands for the directions that it has lost.
    """

    root: Floats
    diagonal: Any = 0.0
    exact = True

    @classmethod
    def gather(cls, design: Design, rows: RowCurvature, single: bool = False) -> "LowRank":
        weight = np.maximum(to_host(rows.diagonal), 0)
        return cls(to_host(design.matrix()) * np.sqrt(weight).T)

    @staticmethod
    def cells(profile: Profile, outputs: int, n_rows: int) -> float:
        return n_rows * profile.width

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.root.shape[1]

    def __add__(self, other: "LowRank") -> "LowRank":
        return LowRank(np.concatenate([self.root, other.root]), self.diagonal + other.diagonal)

    def __mul__(self, multiplier: float) -> "LowRank":
        return LowRank(self.root * np.sqrt(multiplier), self.diagonal * multiplier)

    def times(self, vectors: Floats) -> Floats:
        return np.asarray(vectors @ self.root.T @ self.root + self.diagonal * vectors)

    def widened(self, index: Integers, width: int, tail: int) -> "LowRank":
        diagonal = scattered(self.diagonal + np.zeros(len(index)), index, width)
        return LowRank(scattered(self.root, index, width), diagonal)

    def anonymous(self) -> "LowRank":
        """The principal axes depend on ZᵀZ alone, and are never more than the columns."""
        root: Floats = self.root
        if len(root) > root.shape[1]:
            root = np.asarray(np.linalg.qr(root, mode="r"))
        return LowRank(np.linalg.eigh(root @ root.T)[1].T @ root, self.diagonal)

    def truncated(self, rank: int, precision: Floats) -> "LowRank":
        """The columns' means and the `rank` axes that the rows determine best. The diagonal gives
        each coefficient back the variance that it had."""
        if len(self.root) <= 1 + rank or np.any(self.diagonal):
            return self
        ones = self.root[:, 0] / np.linalg.norm(self.root[:, 0])
        means = ones @ self.root
        centred = self.root - np.outer(ones, means)
        whitened = centred[:, 1:] / np.sqrt(precision[1:])
        axes = np.linalg.eigh(whitened @ whitened.T)[1][:, ::-1][:, :rank]
        kept, wanted = (
            LowRank(np.vstack([means, axes.T @ centred])),
            self.inverse(precision).variances()[0],
        )
        free = (wanted > 0) & (np.arange(len(wanted)) > 0)
        for _ in range(3):
            change = 1 / wanted - 1 / kept.inverse(precision).variances()[0]
            kept = LowRank(kept.root, np.where(free, np.maximum(kept.diagonal + change, 0), 0))
        return kept

    def as_structure(self, structure: Structure, tail: int) -> Curvature:
        """For when more rows have made the rank high."""
        if structure is Diagonal:
            return Diagonal(
                (self.root[:, 0] @ self.root)[None],
                (self.root**2).sum(axis=0)[None] + self.diagonal,
            )
        if structure is not Full:
            return self
        return Full(Arrow.of(self.times(np.eye(self.shape[1])), tail))

    def inverse(self, precision: Floats) -> "Centred":
        ones = self.root[:, 0]
        mass, sums = ones @ ones, (ones @ self.root)[None]
        level = np.array([[mass + precision[0]]])
        taken = (1 - np.sqrt(1 - mass / level)) / (mass or 1.0)
        root = blas.dger(-taken.item(), ones, sums[0], a=self.root)
        return Centred(level, sums / level, (precision + self.diagonal)[None], root)


@dataclass(frozen=True, eq=False)
class DiagonalBeside:
    """A diagonal structure for one output, but for a few `columns` that keep their covariance. The
    intercept's is the first."""

    columns: Integers
    exact = False

    def gather(self, design: Design, rows: RowCurvature, single: bool = False) -> "Joint":
        plain, own = Diagonal.gather(design, rows), selected(design, self.columns).matrix()
        return Joint(plain.sums, plain.squares, self, to_host((own.T * rows.diagonal) @ own))

    def cells(self, profile: Profile, outputs: int, n_rows: int) -> float:
        return Diagonal.cells(profile, outputs, n_rows)


@dataclass
class Joint(Diagonal):
    """`block` has the products of the `form`'s columns."""

    form: DiagonalBeside
    block: Floats

    @property
    def structure(self) -> DiagonalBeside:
        return self.form

    def __add__(self, other: "Joint") -> "Joint":  # type: ignore[override]
        return Joint(
            self.sums + other.sums,
            self.squares + other.squares,
            self.form,
            self.block + other.block,
        )

    def __mul__(self, multiplier: float) -> "Joint":
        return Joint(
            self.sums * multiplier, self.squares * multiplier, self.form, self.block * multiplier
        )

    def anonymous(self) -> LowRank:  # type: ignore[override]
        columns, first = self.form.columns, self.block[0] / np.sqrt(self.block[0, 0])
        centred = (self.block - np.outer(first, first))[1:, 1:]
        units = np.sqrt(centred.diagonal().clip(1e-300))
        values, vectors = np.linalg.eigh(centred / np.outer(units, units))
        rest = scattered((vectors * np.sqrt(values.clip(0))).T * units, columns[1:], self.shape[1])
        diagonal = self.scatter[0]
        diagonal[columns] = 0
        return LowRank(np.vstack([self.sums / np.sqrt(self.block[0, 0]), rest]), diagonal)

    def times(self, vectors: Floats) -> Floats:
        return self.anonymous().times(vectors)

    def inverse(self, precision: Floats) -> "Centred":
        return self.anonymous().inverse(precision)


def _by_columns(function: Callable[[Floats], Floats], matrix: Floats) -> list[Floats]:
    """`function` of each thread's share of the columns, if the products are large."""
    parts = np.array_split(matrix, 1 if len(matrix) * matrix.size < 2**26 else claim_threads(), 1)
    return [result for run in share(lambda run: list(map(function, run)), parts) for result in run]


def _lower_times(lower: Floats, matrix: Floats) -> Floats:
    """By panels, which skip most of the zeros. SciPy's triangular product holds Python's lock."""
    panels = blocks(len(lower), max(64, len(lower) // 6))
    return np.concatenate([lower[rows, : rows.stop] @ matrix[: rows.stop] for rows in panels])


def _sum_to_zero(vectors: Floats) -> Floats:
    return vectors if vectors.shape[-2] == 1 else vectors - vectors.mean(axis=-2, keepdims=True)


def _variance_less_mean(variances: Array) -> Array:
    """The variances of independent outputs, once their mean is taken from each."""
    if (count := variances.shape[0]) == 1:
        return variances
    return variances * (1 - 2 / count) + namespace(variances).sum(variances, axis=0) / count**2


class Centred(Inverse):
    """The predictor at the row `means` has precision `level`, independently of the slopes.

    The slopes have precision diag(diagonal) + rootᵀroot, inverted by Woodbury's identity.
    """

    def __init__(
        self, level: Floats, means: Floats, diagonal: Floats, root: Floats | None = None
    ) -> None:
        self._means = means.copy()
        self._means[:, 0] = 0
        self._spread = 1 / np.concatenate([level, diagonal[:, 1:]], axis=1)
        if not (np.isfinite(self._spread) & (self._spread >= 0)).all():
            raise IndefiniteError
        self._root = root
        self._rounded: Floats = np.zeros((0, means.shape[1]))
        if root is not None:
            root[:, 0] = 0
            root *= np.sqrt(self._spread)
            # In float32 the products err by about 1e-7 of this trace, beside the identity.
            single = len(root) * root.size > 2**24 and np.einsum("ij,ij", root, root) < 2e4
            self._rounded = root.astype(np.float32) if single else root
            inner = add_all(_by_columns(lambda part: part @ part.T, self._rounded)).astype(float)
            inner += np.diag(1 + 1e-14 * inner.diagonal())
            self._lower = linalg.cholesky(inner, lower=True, check_finite=False)

    def _explained(self, centred: Floats) -> Floats:
        """What Woodbury's identity takes from the diagonal's answer."""
        assert self._root is not None
        deviation, flat = np.sqrt(self._spread), centred.reshape(-1, centred.shape[-1])
        inner = self._root @ (flat * deviation).T
        inner = linalg.cho_solve((self._lower, True), inner, check_finite=False)
        return np.asarray((inner.T @ self._root) * deviation).reshape(centred.shape)

    @functools.cached_property
    def _correction(self) -> Floats:
        """B, where the slopes' covariance is I − BᵀB in units of the root of their `spread`."""
        if self._root is None:
            return self._rounded
        inverse = lapack.dtrtri(self._lower, lower=1)[0].astype(self._rounded.dtype)
        return np.hstack(_by_columns(lambda part: _lower_times(inverse, part), self._rounded))

    def _uncentred(self, vectors: Floats) -> Floats:
        vectors[..., 0] -= (vectors * self._means).sum(axis=-1)
        return _sum_to_zero(vectors)

    def solve(self, vectors: Floats) -> Floats:
        vectors = _sum_to_zero(vectors)
        centred = vectors - vectors[..., :1] * self._means
        solved = centred * self._spread
        return self._uncentred(solved if self._root is None else solved - self._explained(centred))

    def log_determinant(self) -> float:
        outputs = len(self._spread)
        diagonal = -np.log(self._spread[self._spread > 0]).sum() * max(1, outputs - 1) / outputs
        inner = 0 if self._root is None else 2 * np.log(self._lower.diagonal()).sum()
        return float(diagonal + inner)

    def variances(self) -> Floats:
        correction, scaled = self._correction, self._means * np.sqrt(self._spread)
        variances = self._spread * (1 - np.einsum("ij,ij->j", correction, correction))
        explained = correction @ scaled.T.astype(correction.dtype)
        variances[:, 0] += (scaled**2).sum(axis=1) - (explained**2).sum(axis=0)
        return np.asarray(_variance_less_mean(np.maximum(variances, 0)))

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        noise = random.standard_normal((count, *self._spread.shape))
        if self._root is not None:  # Matheron's rule: condition a draw from the prior
            seen = self._root @ noise[:, 0].T + random.standard_normal((len(self._root), count))
            noise[:, 0] -= (
                linalg.solve_triangular(self._lower, seen, lower=True).T @ self._correction
            )
        return self._uncentred(noise * np.sqrt(self._spread))

    def concentration(self, design: Design) -> Floats:
        """For each row, the sum of the squares of what its columns add to its variance."""
        # A joint column's variance is not in its spread.
        squares = self._spread**2 * (np.einsum("ij,ij->j", self._rounded, self._rounded) < 1e-3)
        if not design.profile.sparse:
            return np.asarray(squares[:, 1:] @ to_host(design.matrix())[:, 1:].T ** 4)
        dense, entries, _ = design.compressed()
        fourth = replace(entries, data=None if entries.data is None else entries.data**2)
        squares[:, : dense.profile.width] = 0
        return Mixed(dense, fourth).apply(squares, squared=True)

    def _independent(self, design: Design) -> Array:
        """Each output's variance before their mean is taken from them."""
        linear = -2 * self._spread * self._means
        linear[:, 0] = (self._spread * self._means**2).sum(axis=1)
        own = design.apply(self._spread, squared=True) + design.apply(linear)
        if self._root is None:
            return own
        if design.profile.sparse or not design.profile.on_host:
            return own - namespace(own).sum(design.apply(self._shifted_correction) ** 2, axis=0)
        scaled = np.empty((len(design), design.profile.width), self._correction.dtype)
        np.multiply(
            design.matrix() - self._means, np.sqrt(self._spread), out=scaled, casting="unsafe"
        )
        explained = scaled @ self._correction.T
        return own - np.einsum("ij,ij->i", explained, explained)

    def covariances(self, design: Design, single: bool = False) -> Array:
        own = self._independent(design)
        return to_device(np.eye(own.shape[0])[:, :, None], own) * own

    def latent(self, design: Design, against: Array | None = None, single: bool = False) -> Array:
        own = self._independent(design)
        if against is None:
            return _variance_less_mean(own)
        return less_average(own, own * against, against)

    @functools.cached_property
    def _shifted_correction(self) -> Floats:
        shifted: Floats = self._correction * np.sqrt(self._spread)
        shifted[:, 0] = -shifted @ self._means[0]
        return shifted
