"""The whole Hessian, with a large factor's diagonal block eliminated rather than filled in."""

import functools
import itertools
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from oddsmith.arrays import Array, Floats, Integers, namespace, take
from oddsmith.covariance.base import (
    Covariance,
    Curvature,
    IndefiniteError,
    Inverse,
    contrasts,
    less_average,
    scattered,
)
from oddsmith.designs import Arrow, Design
from oddsmith.designs.base import Profile
from oddsmith.likelihoods import RowCurvature


def flattened(vectors: Floats) -> Floats:
    """From (..., outputs, width) to one coordinate for each contrast and column."""
    if vectors.shape[-2] == 1:
        return vectors[..., 0, :]
    return (contrasts(vectors.shape[-2]) @ vectors).reshape(*vectors.shape[:-2], -1)


def unflattened(flat: Floats, outputs: int) -> Floats:
    if outputs == 1:
        return flat[..., None, :]
    return contrasts(outputs).T @ flat.reshape(
        *flat.shape[:-1], outputs - 1, flat.shape[-1] // (outputs - 1)
    )


def _rotated(blocks: Floats, rotation: Floats) -> Floats:
    """Rotate both output axes of an array of shape (outputs, outputs, width, width)."""
    half = np.tensordot(rotation, blocks, axes=(1, 1))
    return np.tensordot(rotation, half, axes=(1, 1))


@dataclass
class Full(Curvature):
    matrix: Arrow
    outputs: int = 1
    exact = True

    @classmethod
    def gather(cls, design: Design, rows: RowCurvature, single: bool = False) -> "Full":
        outputs = rows.diagonal.shape[0]
        if outputs == 1:
            return cls(design.signed_gram(rows.diagonal[0, :], single))
        # Each Rᵢ has rows that sum to zero, so the pairs of classes determine it.
        width = design.profile.width
        blocks = np.zeros((outputs, outputs, width, width))
        for k, j in itertools.combinations(range(outputs), 2):
            pair = design.signed_gram(-rows.entry(k, j), single).matrix()
            blocks[k, j] = blocks[j, k] = -pair
            blocks[k, k] += pair
            blocks[j, j] += pair
        matrix = _rotated(blocks, contrasts(outputs)).transpose(0, 2, 1, 3)
        return cls(Arrow.of(matrix.reshape((outputs - 1) * width, -1)), outputs)

    @staticmethod
    def cells(profile: Profile, outputs: int, n_rows: int) -> float:
        if outputs == 1:
            return profile.width * (profile.width - profile.tail)
        return (outputs * profile.width) ** 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.outputs, len(self.matrix.columns) // max(1, self.outputs - 1)

    def __add__(self, other: "Full") -> "Full":
        return Full(self.matrix + other.matrix, self.outputs)

    def __mul__(self, multiplier: float) -> "Full":
        return Full(self.matrix * multiplier, self.outputs)

    def times(self, vectors: Floats) -> Floats:
        return unflattened(self.matrix.times(flattened(vectors)), self.outputs)

    def widened(self, index: Integers, width: int, tail: int) -> "Full":
        copies, split = max(1, self.outputs - 1), self.matrix.split
        index, size = (index + width * np.arange(copies)[:, None]).ravel(), width * copies
        head = size - (tail if len(self.matrix.tail) else 0)
        columns = scattered(scattered(self.matrix.columns, index[:split], head), index, size, 0)
        diagonal = scattered(self.matrix.tail, index[split:] - head, size - head)
        return Full(Arrow(columns, diagonal), self.outputs)

    def inverse(self, precision: Floats) -> "Cholesky":
        return Cholesky(self, precision)

    @property
    def border(self) -> Floats:
        """Each unknown against those of the head."""
        return self.matrix.columns

    def with_border(self, border: Floats) -> "Full":
        return Full(Arrow(border, self.matrix.tail), self.outputs)

    def plus_diagonal(self, diagonal: Floats) -> "Full":
        split = self.matrix.split
        more = Arrow(np.eye(*self.border.shape) * diagonal[:split], diagonal[split:])
        return Full(self.matrix + more, self.outputs)

    def unknowns(self) -> tuple[Integers, Integers]:
        """The design's column, and the contrast, that each stands for."""
        return np.divmod(np.arange(len(self.border)), self.shape[1])[::-1]

    def flattened(self, vectors: Floats) -> Floats:
        return flattened(vectors)

    def unflattened(self, unknowns: Floats) -> Floats:
        return unflattened(unknowns, self.outputs)

    def column_diagonal(self) -> Floats:
        """Each column's diagonal entries, summed over the outputs."""
        return np.asarray(self.matrix.diagonal().reshape(-1, self.shape[1]).sum(axis=0))

    def well_conditioned(self, inverse: Covariance) -> bool:
        """float32 products, summed in float64, err by about 1e-8 times the variance inflation."""
        inflation = inverse.variances() * self.column_diagonal() / max(1, self.outputs - 1)
        return bool(inflation.max() < 100)


class _Entrywise(Covariance):
    """A covariance whose entries are at hand, wherever ΦᵀRΦ has them."""

    outputs: int

    @property
    @abstractmethod
    def selected(self) -> Arrow: ...

    @functools.cached_property
    def _blocks(self) -> Floats:
        count = self.outputs - 1
        width = self.selected.split // count
        blocks = self.selected.columns.reshape(count, width, count, width).transpose(0, 2, 1, 3)
        return _rotated(blocks, contrasts(self.outputs).T)

    def variances(self) -> Floats:
        if self.outputs == 1:
            return self.selected.diagonal()[None]
        return np.array(np.einsum("kkpp->kp", self._blocks))

    def covariances(self, design: Design, single: bool = False) -> Array:
        if self.outputs == 1:
            return design.quadratics([self.selected], single)[None, ...]
        firsts, seconds = np.triu_indices(self.outputs)
        blocks = self._blocks[firsts, seconds] + self._blocks[seconds, firsts]
        pairs = design.quadratics([Arrow.of(block / 2) for block in blocks], single)
        index = np.zeros((self.outputs,) * 2, int)
        index[firsts, seconds] = index[seconds, firsts] = range(len(firsts))
        return namespace(pairs).reshape(take(pairs, index.ravel()), (*index.shape, -1))

    def latent(self, design: Design, against: Array | None = None, single: bool = False) -> Array:
        if self.outputs == 1:
            return design.quadratics([self.selected], single)
        if against is None:
            own = [Arrow.of(self._blocks[k, k]) for k in range(self.outputs)]
            return design.quadratics(own, single)
        covariances, xp = self.covariances(design, single), namespace(against)
        own = xp.stack([covariances[k, k, :] for k in range(self.outputs)])
        return less_average(own, xp.sum(covariances * against, axis=1), against)


class Cholesky(_Entrywise, Inverse):
    """L Lᵀ is the head's Schur complement, over the weights that are free."""

    def __init__(self, curvature: Full, precision: Floats) -> None:
        arrow, self.outputs = curvature.matrix, curvature.outputs
        if self.outputs > 2:
            precision = np.tile(precision, self.outputs - 1)
        self._split = split = arrow.split
        self._has_tail = len(arrow.tail) > 0
        schur = arrow.columns
        if self._has_tail:
            self._tail_variance = 1 / (arrow.tail + precision[split:])
            if not (np.isfinite(self._tail_variance) & (self._tail_variance >= 0)).all():
                raise IndefiniteError
            self._lean = arrow.cross * self._tail_variance[:, None]
            half = arrow.cross * np.sqrt(self._tail_variance)[:, None]
            schur = arrow.head - half.T @ half
        self._free: slice | Integers = slice(split)
        if np.count_nonzero(np.isinf(precision[:split])):
            self._free = np.flatnonzero(precision[:split] < np.inf)
            schur = schur[self._free][:, self._free]
        self._lower = cholesky(schur, precision[self._free])
        self._plain = self.outputs == 1 and len(schur) == len(precision)

    def _with_tail(self, free: Floats, tail: Floats, size: int) -> Floats:
        """Back-substitute: from the head's free weights, and the tail's given the head, to all."""
        flat = np.zeros((*free.shape[:-1], size))
        flat[..., self._free] = free
        if self._has_tail:
            flat[..., self._split :] = tail - flat[..., : self._split] @ self._lean.T
        return unflattened(flat, self.outputs)

    def solve(self, vectors: Floats) -> Floats:
        if self._plain and vectors.ndim == 2:
            half = blas.dtrsv(self._lower, vectors[0], lower=1)  # `dpotrs` would pack all of L
            return blas.dtrsv(self._lower, half, lower=1, trans=1)[None]  # type: ignore[no-any-return]
        flat = flattened(vectors)
        head, tail = flat, flat[..., self._split :]
        if self._has_tail:
            head, tail = flat[..., : self._split] - tail @ self._lean, tail * self._tail_variance
        free = head[..., self._free]
        if free.size:
            free = lapack.dpotrs(self._lower, free.T, lower=1)[0].T
        return self._with_tail(free, tail, flat.shape[-1])

    def least_pivot(self, columns: int) -> float:
        """The least share of a weight's curvature that the weights before it leave unexplained,
        among those of the first `columns`."""
        count = np.count_nonzero(np.arange(self._split)[self._free] < columns)
        lower = self._lower[:count, :count]
        return float((lower.diagonal() ** 2 / np.einsum("ij,ij->i", lower, lower)).min(initial=1))

    def log_determinant(self) -> float:
        tail = np.log(self._tail_variance[self._tail_variance > 0]).sum() if self._has_tail else 0
        return float(2 * np.log(self._lower.diagonal()).sum() - tail)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        noise = random.standard_normal((len(self._lower), count))
        free = solve_triangular(self._lower, noise, lower=True, trans="T", check_finite=False).T
        spread = np.sqrt(self._tail_variance) if self._has_tail else np.zeros(0)
        tail = spread * random.standard_normal((count, len(spread)))
        return self._with_tail(free, tail, self._split + len(spread))

    @functools.cached_property
    def _root(self) -> Floats:
        """L⁻¹, with a column for every weight of the head. Its square is their covariance."""
        root = lapack.dtrtri(self._lower, lower=1)[0] if self._lower.size else self._lower
        return root if isinstance(self._free, slice) else scattered(root, self._free, self._split)

    def variances(self) -> Floats:
        if self._has_tail:
            return super().variances()
        root = unflattened(self._root, self.outputs)
        return np.asarray(np.einsum("ikp,ikp->kp", root, root))

    @functools.cached_property
    def selected(self) -> Arrow:
        head = self._root.T @ self._root
        if not self._has_tail:
            return Arrow.of(head)
        cross = -self._lean @ head
        tail = self._tail_variance - np.einsum("ij,ij->i", cross, self._lean)
        return Arrow(np.concatenate([head, cross]), tail)


def cholesky(matrix: Floats, precision: Floats) -> Floats:
    """Beside huge collinear columns a prior is lost in rounding. A trace more stands in for it."""
    for trace in (0.0, 1e-13, 1e-10, 1e-7):
        work = matrix.copy()
        diagonal = work.reshape(-1)[:: len(work) + 1]
        diagonal += precision + trace * diagonal if trace else precision
        lower, failed = lapack.dpotrf(work.T, lower=1, overwrite_a=1)
        if not failed:
            return np.asarray(lower)
    raise IndefiniteError


@dataclass
class GivenCovariance(_Entrywise):
    """A covariance that is no curvature's inverse, such as a sandwich. It may be singular."""

    matrix: Floats
    outputs: int

    @property
    def selected(self) -> Arrow:
        return Arrow.of(self.matrix)

    def solve(self, vectors: Floats) -> Floats:
        return unflattened(flattened(vectors) @ self.matrix, self.outputs)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        spread = np.sqrt(self.matrix.diagonal())
        units = np.where(spread > 0, spread, 1)
        values, vectors = np.linalg.eigh(self.matrix / np.outer(units, units))
        noise = random.standard_normal((count, len(values))) * np.sqrt(np.maximum(values, 0))
        return unflattened(noise @ vectors.T * spread, self.outputs)
