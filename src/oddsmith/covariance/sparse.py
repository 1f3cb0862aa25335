"""The Hessian of a few dense columns and many sparse ones, such as the levels of long factors.

With C the sparse columns' block and B their products with the dense ones, M = C⁻¹B comes from
conjugate gradients. So the dense columns keep their true covariance, and so does each sparse one
with them. C's own inverse comes from a Cholesky factor that drops its fill-in. That is exact for
one grouping and for nested ones. For crossed ones it leaves out what passes from one level to
another of the same factor, which is small if the levels are many.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from oddsmith.arrays import Array, Floats, Integers
from oddsmith.covariance.base import (
    Curvature,
    IndefiniteError,
    Inverse,
    contrasts,
    less_average,
    scattered,
)
from oddsmith.covariance.full import cholesky
from oddsmith.covariance.pattern import Pattern, kernels
from oddsmith.designs import Design
from oddsmith.designs.base import Profile
from oddsmith.likelihoods import RowCurvature
from oddsmith.sources.threads import share

SOLVED, ROUGH = 1e-6, 1e-4
"""The squared error at which conjugate gradients stop, as a share of the squared solution. During a
fit it may be rough, for the next step makes up for it."""


@dataclass(frozen=True, eq=False)
class SparseStructure:
    """During a fit, `recent` keeps the last inverse's `lean`, from which the next one starts."""

    pattern: Pattern
    recent: list[Floats] | None = None
    exact = True

    def gather(self, design: Design, rows: RowCurvature, single: bool = False) -> "Sparse":
        pattern = self.pattern
        if (count := pattern.dimensions) == 1 == pattern.outputs:
            return Sparse(self, *_gram(pattern, design, rows.diagonal[0]))
        basis, found = contrasts(pattern.outputs), self.zeros()
        weights = np.einsum("ak,kjn,bj->abn", basis, rows.matrices(), basis, optimize=True)
        blocks = found.border.reshape(-1, count, pattern.head, count)
        for a, b in itertools.combinations_with_replacement(range(count), 2):
            border, values = _gram(pattern, design, weights[a, b])
            blocks[:, a, :, b] = blocks[:, b, :, a] = border
            found.values[pattern.slots[a, b]] = found.values[pattern.slots[b, a]] = values
        return found

    def cells(self, profile: Profile, outputs: int, n_rows: int) -> float:
        pattern = self.pattern
        return pattern.dimensions**2 * (profile.width * pattern.head + len(pattern.links.rows))

    def zeros(self) -> "Sparse":
        pattern, count = self.pattern, self.pattern.dimensions
        border = np.zeros((count * len(pattern.order), count * pattern.head))
        return Sparse(self, border, np.zeros(len(pattern.unknowns.rows)))

    def joining(self, pairs: Integers) -> "Sparse":
        """The curvature with a one for each pair of different columns, in each contrast."""
        pattern, found, count = self.pattern, self.zeros(), self.pattern.dimensions
        places = (count * pattern.place[pairs][..., None] + np.arange(count)).reshape(2, -1)
        low, high, head = places.min(axis=0), places.max(axis=0), count * pattern.head
        inside = low >= head
        found.values[pattern.unknowns.positions(high[inside] - head, low[inside] - head)] = 1
        found.border[high[~inside], low[~inside]] = 1
        found.border[:head] += found.border[:head].T
        return found


def _gram(pattern: Pattern, design: Design, weight: Floats) -> tuple[Floats, Floats]:
    dense, entries, shift = design.compressed()
    matrix, weight, head = dense.matrix(), np.ascontiguousarray(weight), pattern.head
    border, values = np.zeros((len(pattern.order), head)), np.zeros(len(pattern.links.rows))
    split = matrix.shape[1]
    rows = *entries.arguments(), pattern.place[split:], matrix, weight
    kernels().gram(*rows, *pattern.links, border, values)
    border[:split, :split] = (matrix.T * weight) @ matrix
    border[:head] = np.where(np.tri(head, dtype=bool), border[:head], border[:head].T)
    if shift is not None:  # only the head is ever centred
        shift = shift[pattern.order[:head]]
        border[:head] -= np.outer(shift, border[0])
        border -= np.outer(border[:, 0], shift)
    return border, values


@dataclass
class Sparse(Curvature):
    """`border` is each unknown against those of the head, and `values` are the tail's entries."""

    form: SparseStructure
    border: Floats
    values: Floats
    exact = True

    @property
    def structure(self) -> SparseStructure:
        return self.form

    @property
    def shape(self) -> tuple[int, int]:
        return self.form.pattern.outputs, len(self.form.pattern.order)

    def __add__(self, other: "Sparse") -> "Sparse":
        return Sparse(self.form, self.border + other.border, self.values + other.values)

    def __mul__(self, multiplier: float) -> "Sparse":
        return Sparse(self.form, self.border * multiplier, self.values * multiplier)

    def times(self, vectors: Floats) -> Floats:
        pattern, head = self.form.pattern, self.border.shape[1]
        flat = pattern.flattened(vectors)
        product = self.border @ flat[:head]
        product[:head] += self.border[head:].T @ flat[head:]
        product[head:] += kernels().times(*pattern.unknowns, self.values, flat[head:], ())
        return pattern.unflattened(product, vectors.shape)

    def with_border(self, border: Floats) -> "Sparse":
        return Sparse(self.form, border, self.values)

    def plus_diagonal(self, diagonal: Floats) -> "Sparse":
        head, values = self.border.shape[1], self.values.copy()
        values[self.form.pattern.unknowns.starts[:-1]] += diagonal[head:]
        return Sparse(self.form, self.border + np.eye(*self.border.shape) * diagonal[:head], values)

    def unknowns(self) -> tuple[Integers, Integers]:
        """The design's column, and the contrast, that each stands for."""
        places, contrast = np.divmod(np.arange(len(self.border)), self.form.pattern.dimensions)
        return self.form.pattern.order[places], contrast

    def flattened(self, vectors: Floats) -> Floats:
        return self.form.pattern.flattened(vectors).T

    def unflattened(self, unknowns: Floats) -> Floats:
        return self.form.pattern.unflattened(unknowns.T, (len(unknowns), *self.shape))

    def column_diagonal(self) -> Floats:
        """Each column's diagonal entries, summed over the outputs."""
        pattern = self.form.pattern
        both = np.append(self.border.diagonal(), self.values[pattern.unknowns.starts[:-1]])
        return np.asarray(both.reshape(-1, pattern.dimensions).sum(axis=1)[pattern.place])

    def on(self, pattern: Pattern) -> "Sparse":
        """In a pattern that has these links and more, and perhaps more columns at its end."""
        found, own = SparseStructure(pattern).zeros(), self.form.pattern.unknowns
        found.border[: len(self.border)] = self.border
        found.values[pattern.unknowns.positions(own.rows, own.columns)] = self.values
        return found

    def widened(self, index: Integers, width: int, tail: int) -> "Sparse":
        old = self.form.pattern
        order = np.append(index[old.order], np.setdiff1d(np.arange(width), index))
        return self.on(Pattern.unlinked(order, old.head, old.outputs).with_pairs(index[old.pairs]))

    def anonymous(self) -> "Sparse":
        """So that its inverse owes nothing to the fit, and is the same once it has been saved."""
        return Sparse(SparseStructure(self.form.pattern), self.border, self.values)

    def inverse(self, precision: Floats) -> "Eliminated":
        return Eliminated(self, precision)


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))


class Eliminated(Inverse):
    """Given the head, the tail has the covariance C⁻¹, and its mean falls by `lean` times the
    head. `root` is R, where RᵀR is the head's covariance."""

    def __init__(self, curvature: Sparse, precision: Floats) -> None:
        self.form = curvature.form
        self._pattern = pattern = curvature.form.pattern
        self._lower, head = pattern.unknowns, curvature.border.shape[1]
        precision, diagonal = precision[pattern.order].repeat(pattern.dimensions), self._diagonal
        own, precision = precision[head:], precision[:head]
        finite = np.where(own < np.inf, own, 0)
        self._values, self.factor = curvature.values.copy(), curvature.values.copy()
        self._values[diagonal] += finite
        self.factor[diagonal] += own
        # Dropped fill-in can take a pivot far below the prior's precision, where none belongs.
        self.is_exact = kernels().factorise(*self._lower, self.factor, 1e-6 * finite)
        if not (self.factor[diagonal] < np.inf).all():
            raise IndefiniteError
        corner, cross = curvature.border[:head], curvature.border[head:]
        recent, whole = self.form.recent, corner.diagonal() + precision
        self.lean, residual = self._given_head(cross, whole, *(recent or ()))
        if recent is not None:
            recent[:] = [self.lean]
        schur = corner - self.lean.T @ (cross if residual is None else cross + residual)
        schur = (schur + schur.T) / 2  # its error is then of second order, and never negative
        free = np.flatnonzero(precision < np.inf)
        lower = cholesky(schur[free][:, free], precision[free])
        self._pivots = lower.diagonal()
        root = lapack.dtrtri(lower, lower=1)[0] if len(free) else lower
        self.root = root if len(free) == head else scattered(root, free, head)

    @property
    def _diagonal(self) -> Integers:
        return self._lower.starts[:-1]

    def _preconditioned(self, vectors: Floats, lanes: tuple[int, ...] = ()) -> Floats:
        vectors = vectors.copy()
        kernels().forward(*self._lower, self.factor, vectors, lanes)
        kernels().backward(*self._lower, self.factor, vectors, lanes)
        return vectors

    def _given_head(
        self, vectors: Floats, whole: Any = np.inf, guess: Floats | None = None
    ) -> tuple[Floats, Floats | None]:
        """C⁻¹ times each column, and the residual. Where the product with the solution is to be
        taken from a `whole`, the error must be small beside what is left."""
        if self.is_exact:
            return self._preconditioned(vectors), None
        count, whole = vectors.shape[1], np.broadcast_to(whole, vectors.shape[1])

        def solved(columns: Integers) -> tuple[Floats, Floats]:
            start = None if guess is None else guess.take(columns, axis=1)
            return self._by_conjugate_gradients(
                vectors.take(columns, axis=1), whole[columns], start
            )

        # Four vectors fill a register. The last panel repeats some to make that up.
        panels = list(np.resize(np.arange(count), (-(-count // 4), 4 if count > 1 else 1)))
        runs = share(lambda run: list(map(solved, run)), panels)
        solution, residual = map(np.hstack, zip(*itertools.chain(*runs), strict=True))
        return np.ascontiguousarray(solution[:, :count]), residual[:, :count]

    def _by_conjugate_gradients(
        self, vectors: Floats, whole: Floats, guess: Floats | None
    ) -> tuple[Floats, Floats]:
        lanes = (0,) * vectors.shape[1]
        if guess is None:
            solution, residual = np.zeros_like(vectors), vectors.copy()
        else:
            solution = guess * (self.factor[self._diagonal, None] > 0)
            residual = vectors - kernels().times(*self._lower, self._values, solution, lanes)
        taken, direction = _dots(solution, vectors + residual), np.zeros_like(vectors)
        size: Any = np.inf
        tolerance = SOLVED if self.form.recent is None else ROUGH
        for _ in range(500):
            step, before = self._preconditioned(residual, lanes), size
            size = _dots(residual, step)
            if (
                size <= tolerance * np.minimum(np.maximum(whole - taken, 1e-12 * taken), taken)
            ).all():
                return solution, residual
            direction = step + size / (before + 1e-300) * direction
            change = kernels().times(*self._lower, self._values, direction, lanes)
            length = size / (_dots(direction, change) + 1e-300)
            solution += length * direction
            residual -= length * change
            taken = taken + length * size
        raise IndefiniteError

    def solve(self, vectors: Floats) -> Floats:
        flat, head = self._pattern.flattened(vectors), self.lean.shape[1]
        first = self.root.T @ (self.root @ (flat[:head] - self.lean.T @ flat[head:]))
        rest = self._given_head(flat[head:])[0] - self.lean @ first
        return self._pattern.unflattened(np.concatenate([first, rest]), vectors.shape)

    def log_determinant(self) -> float:
        inverses = self.factor[self._diagonal]
        return float(2 * np.log(self._pivots).sum() - np.log(inverses[inverses > 0]).sum())

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        first = self.root.T @ random.standard_normal((len(self.root), count))
        rest = random.standard_normal((len(self.lean), count))
        rest *= np.sqrt(self.factor[self._diagonal])[:, None]
        kernels().backward(*self._lower, self.factor, rest, ())
        pattern, flat = self._pattern, np.concatenate([first, rest - self.lean @ first])
        return pattern.unflattened(flat, (count, pattern.outputs, len(pattern.order)))

    @functools.cached_property
    def given_head(self) -> Floats:
        """C⁻¹, where C has entries."""
        return kernels().selected_inverse(*self._lower, self.factor)  # type: ignore[no-any-return]

    @functools.cached_property
    def _border(self) -> Floats:
        """Each unknown's covariance with those of the head."""
        corner = self.root.T @ self.root
        return np.concatenate([corner, self.lean @ -corner])

    def _between(self, a: int, b: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The symmetric part of two contrasts' covariance, as the kernel `quadratics` takes it."""
        pattern, count = self._pattern, self._pattern.dimensions
        whole, lean = (m.reshape(-1, count, m.shape[1]) for m in (self._border, self.lean))
        if count == 1:
            border, values = self._border, self.given_head.copy()
            left, right = -border[pattern.head :], self.lean
        else:
            border = (whole[:, a, b::count] + whole[:, b, a::count]) / 2
            values = self.given_head[pattern.slots[[a, b], [b, a]]].mean(axis=0)
            left = whole[pattern.head :, [a, b]].reshape(len(lean), -1) / -2
            right = lean[:, [b, a]].reshape(len(lean), -1)
        values[pattern.links.starts[:-1]] += np.einsum("ij,ij->i", left, right)
        return border, values, left, right

    @functools.cached_property
    def _only(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self._between(0, 0)

    def _by_class(self, of_contrasts: Any) -> Floats:
        """A matrix between classes, from a function of what `_between` gives."""
        pattern = self._pattern
        if pattern.outputs == 1:
            return np.asarray(of_contrasts(*self._only)[None, None])
        pairs = list(itertools.combinations_with_replacement(range(pattern.dimensions), 2))
        found = np.array([of_contrasts(*self._between(a, b)) * (1 + (a != b)) for a, b in pairs])
        first, second = contrasts(pattern.outputs)[np.transpose(pairs)]
        mix = first[:, :, None] * second[:, None, :]
        return np.tensordot((mix + mix.swapaxes(1, 2)) / 2, found, axes=(0, 0))

    def variances(self) -> Floats:
        pattern = self._pattern

        def diagonal(border: Floats, values: Floats, *_: Floats) -> Floats:
            return np.append(border.diagonal(), values[pattern.links.starts[:-1]])[pattern.place]

        return np.array(np.einsum("kkp->kp", self._by_class(diagonal)))

    def trace(self, curvature: Curvature) -> float:
        assert isinstance(curvature, Sparse)
        lower, head = self._lower, self.lean.shape[1]
        kept = np.flatnonzero(curvature.values != 0)
        later, earlier = lower.rows[kept], np.searchsorted(lower.starts, kept, "right") - 1
        through = np.einsum("ij,ij->i", self._border[head + earlier], self.lean[later])
        tail = (curvature.values[kept] * (1 + (later != earlier))) @ (
            self.given_head[kept] - through
        )
        both = 2 * np.vdot(curvature.border, self._border)
        return float(tail + both - np.vdot(curvature.border[:head], self._border[:head]))

    def covariances(self, design: Design, single: bool = False) -> Array:
        pattern, (dense, entries, shift) = self._pattern, design.compressed()
        matrix = dense.matrix()
        rows = *entries.arguments(), pattern.place[matrix.shape[1] :], matrix, *pattern.links

        def quadratic(border: Floats, *tail: Floats) -> Floats:
            split = matrix.shape[1]
            out: Floats = np.einsum("ji,ji->i", border[:split, :split] @ matrix.T, matrix.T)
            kernels().quadratics(*rows, border, *tail, out)
            if shift is not None:
                moves = (border @ shift[pattern.order[: pattern.head]])[pattern.place]
                out -= 2 * design.apply(moves[None])[0] + moves @ shift
            return out

        return self._by_class(quadratic)

    def latent(self, design: Design, against: Array | None = None, single: bool = False) -> Array:
        covariances = self.covariances(design)
        own = np.einsum("kkn->kn", covariances)
        if against is None:
            return own
        return less_average(own, (covariances * against).sum(axis=1), against)
