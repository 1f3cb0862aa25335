"""Sparse columns and factor codes, beside dense ones. No dummy matrix is formed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats, Integers, Selection
from oddsmith.designs.arrow import Arrow
from oddsmith.designs.base import Design, Profile, weighted_medians
from oddsmith.designs.dense import kernels
from oddsmith.sources.source import blocks

CACHED_CELLS = 2**17
"""So many cells of the dense columns stay in cache while a Hessian reads them several times."""

MANY_VECTORS = 256
"""Past this, as with draws, a compiled call for each would take longer than its work."""


@dataclass(slots=True)
class Entries:
    """Compressed rows, with rising columns in each. Factor codes have no `data`: all are one."""

    starts: Integers
    columns: Integers
    data: Floats | None
    width: int

    @classmethod
    def of(cls, matrix: Floats) -> "Entries":
        rows = sparse.csr_array(matrix)
        return cls(rows.indptr, rows.indices, rows.data, matrix.shape[1])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: Selection) -> "Entries":
        first, last = self.starts[:-1][rows], self.starts[1:][rows]
        picked: Selection
        if isinstance(rows, slice):
            starts = np.append(first, last[-1:] if len(last) else 0)
            picked, starts = slice(starts[0], starts[-1]), starts - starts[0]
        else:
            starts = np.zeros(len(rows) + 1, first.dtype)
            np.cumsum(last - first, out=starts[1:])
            picked = np.repeat(first - starts[:-1], last - first) + np.arange(starts[-1])
        data = None if self.data is None else self.data[picked]
        return Entries(starts, self.columns[picked], data, self.width)

    def apply_many(self, vectors: Floats) -> Floats:
        """One product for all the vectors, with only the columns that these rows use."""
        used, columns = np.unique(self.columns, return_inverse=True)
        data = np.ones(len(columns)) if self.data is None else self.data
        matrix = sparse.csr_array((data, columns, self.starts), (len(self), len(used)))
        return np.asarray(matrix @ vectors.T[used]).T

    def adjoint(self, values: Floats, squared: bool = False) -> Floats:
        values, entries = np.ascontiguousarray(values), self.arguments(squared)
        out, in_fours = np.zeros((len(values), self.width)), len(values) // 4 * 4
        for k in range(0, in_fours, 4):
            sums = np.zeros((self.width, 4))
            kernels().sparse_adjoint_of_four(*entries, values[k : k + 4], sums)
            out[k : k + 4] = sums.T
        for k in range(in_fours, len(values)):
            kernels().sparse_adjoint(*entries, values[k], out[k])
        return out

    def weighted(self, weight: Floats) -> Floats:
        """Each entry's row's weight."""
        return np.repeat(weight, np.diff(self.starts))

    def arguments(self, squared: bool = False) -> tuple[Any, ...]:
        """For the kernels. Unsigned indices spare them a test for negative ones."""
        data = np.square(self.data, dtype=float) if squared and self.data is not None else self.data
        return *(a.view(f"u{a.itemsize}") for a in (self.starts, self.columns)), data


class Compressed(NamedTuple):
    """Φ = [dense, entries] − 1 shiftᵀ."""

    dense: Design
    entries: Entries
    shift: Floats | None = None


class Mixed(Design):
    """Φ = [dense, entries]. At most one of a row's entries lies in the last `tail` columns."""

    def __init__(self, dense: Design, entries: Entries, tail: int = 0) -> None:
        self.dense, self.entries, self.tail = dense, entries, tail
        self.split = dense.profile.width

    @property
    def profile(self) -> Profile:
        per_row = len(self.entries.columns) / max(1, len(self))
        return Profile(self.split + self.entries.width, self.split, per_row, self.tail)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, rows: Selection) -> "Mixed":
        return Mixed(self.dense[rows], self.entries[rows], self.tail)

    def centred(self, centre: Floats) -> Design:
        inner = Mixed(self.dense.centred(centre[: self.split]), self.entries, self.tail)
        rest = np.concatenate([np.zeros(self.split), centre[self.split :]])
        return Shifted(inner, rest) if rest.any() else inner

    def stacked(self, parts: Sequence[Self]) -> "Mixed":
        pieces = [part.entries for part in parts]
        starts = np.cumsum(np.concatenate([[0], *(np.diff(piece.starts) for piece in pieces)]))
        columns = np.concatenate([piece.columns for piece in pieces])
        data = None if pieces[0].data is None else np.concatenate([p.data for p in pieces])
        dense = self.dense.stacked([part.dense for part in parts])
        return Mixed(dense, Entries(starts, columns, data, self.entries.width), self.tail)

    def matrix(self) -> Floats:
        matrix, entries = np.zeros((len(self), self.profile.width), order="F"), self.entries
        matrix[:, : self.split] = self.dense.matrix()
        rows = np.repeat(np.arange(len(self)), np.diff(entries.starts))
        matrix[:, self.split :][rows, entries.columns] = 1 if entries.data is None else entries.data
        return matrix

    def occupied(self) -> "Mixed":
        return Mixed(self.dense, replace(self.entries, data=None), self.tail)

    def compressed(self) -> Compressed:
        return Compressed(self.dense, self.entries)

    def medians(self, weight: Floats | None) -> Floats:
        entries, rows = self.entries, np.ones(len(self)) if weight is None else weight
        stored = np.bincount(entries.columns, entries.weighted(rows), entries.width)
        medians, full = np.zeros(entries.width), np.flatnonzero(stored > rows.sum() / 2)
        data = np.ones(len(entries.columns)) if entries.data is None else entries.data
        matrix = sparse.csr_array((data, entries.columns, entries.starts), (len(self), len(stored)))
        medians[full] = weighted_medians(matrix[:, full].toarray(), weight)
        return np.append(self.dense.medians(weight), medians)

    def mismatches(self, values: Floats, weight: Floats) -> Floats:
        entries, own = self.entries, values[self.split :]
        expected, data = own[entries.columns], 1 if entries.data is None else entries.data
        # Start as if every entry were zero, and put right those that are stored.
        changes = entries.weighted(weight) * (1.0 * (data != expected) - (expected != 0))
        counts = weight.sum() * (own != 0) + np.bincount(entries.columns, changes, len(own))
        return np.append(self.dense.mismatches(values[: self.split], weight), counts)

    def apply(self, coefficients: Floats, squared: bool = False) -> Floats:
        out: Floats = self.dense.apply(coefficients[:, : self.split], squared)
        if len(coefficients) > MANY_VECTORS and not squared:
            out += self.entries.apply_many(coefficients[:, self.split :])
            return out
        entries = self.entries.arguments(squared)
        for vector, target in zip(np.ascontiguousarray(coefficients), out, strict=True):
            kernels().sparse_apply(*entries, vector[self.split :], target)
        return out

    def adjoint(self, values: Floats, squared: bool = False) -> Floats:
        sums = self.entries.adjoint(values, squared)
        return np.concatenate([self.dense.adjoint(values, squared), sums], axis=1)

    def gram(self, weight: Floats, single: bool = False) -> Arrow:
        split, count = self.split, self.entries.width
        columns, diagonal = np.zeros((split + count, split + count - self.tail)), np.zeros(count)
        weight = np.ascontiguousarray(weight)
        corner, cross = np.zeros((split, split)), np.zeros((count, split))
        kernels().sparse_gram(*self.entries.arguments(), weight, split, columns, diagonal)
        for rows in blocks(len(self), max(1024, 4 * count, CACHED_CELLS // split)):
            dense = self.dense[rows].matrix()
            weighted = np.multiply(dense, weight[rows, None], order="F")
            corner += weighted.T @ dense
            cross += self.entries[rows].adjoint(weighted.T).T
        columns[split:, :split], head = cross, columns[: columns.shape[1]]
        columns[:split, :split] = corner / 2
        head += head.T
        np.fill_diagonal(head[split:, split:], diagonal[: count - self.tail])
        return Arrow(columns, diagonal[count - self.tail :])

    def quadratics(self, inners: Sequence[Arrow], single: bool = False) -> Floats:
        results: Floats = self.dense.quadratics(inners)
        rows = *self.entries.arguments(), self.dense.matrix()
        for inner, out in zip(inners, results, strict=True):
            lower, diagonal = inner.columns[self.split :], inner.diagonal()[self.split :]
            kernels().sparse_quadratic(*rows, np.ascontiguousarray(lower), diagonal, out)
        return results


class Shifted(Design):
    """Φ = inner − 1 shiftᵀ: sparse columns, centred without being filled in. Never the tail."""

    def __init__(self, inner: Design, shift: Floats) -> None:
        self.inner, self.shift = inner, shift

    @property
    def profile(self) -> Profile:
        return self.inner.profile

    def __len__(self) -> int:
        return len(self.inner)

    def __getitem__(self, rows: Selection) -> "Shifted":
        return Shifted(self.inner[rows], self.shift)

    def centred(self, centre: Floats) -> "Shifted":
        return Shifted(self.inner, self.shift + centre)

    def stacked(self, parts: Sequence[Self]) -> "Shifted":
        return Shifted(self.inner.stacked([part.inner for part in parts]), self.shift)

    def matrix(self) -> Floats:
        return np.asarray(self.inner.matrix() - self.shift)

    def occupied(self) -> Design:
        return self.inner.occupied()

    def compressed(self) -> Compressed:
        return self.inner.compressed()._replace(shift=self.shift)

    def medians(self, weight: Floats | None) -> Floats:
        """Those before the shift, which `mismatches` can then compare without rounding."""
        return self.inner.medians(weight)

    def mismatches(self, values: Floats, weight: Floats) -> Floats:
        return self.inner.mismatches(values, weight)

    def apply(self, coefficients: Floats, squared: bool = False) -> Floats:
        product: Floats = self.inner.apply(coefficients, squared)
        if not squared:
            return product - (coefficients @ self.shift)[:, None]
        leaning = coefficients * self.shift
        return np.asarray(product - 2 * self.inner.apply(leaning) + (leaning @ self.shift)[:, None])

    def adjoint(self, values: Floats, squared: bool = False) -> Floats:
        plain = self.inner.adjoint(values)
        if not squared:
            return plain - plain[:, :1] * self.shift
        squares = self.inner.adjoint(values, squared)
        return squares - self.shift * (2 * plain - plain[:, :1] * self.shift)

    def gram(self, weight: Floats, single: bool = False) -> Arrow:
        gram = self.inner.gram(weight, single)
        gram.columns -= np.outer(self.shift, gram.columns[0])
        gram.columns -= np.outer(gram.columns[:, 0], self.shift[: gram.split])
        return gram

    def quadratics(self, inners: Sequence[Arrow], single: bool = False) -> Floats:
        leaning = np.array([inner.times(self.shift) for inner in inners])
        plain, cross = self.inner.quadratics(inners), self.inner.apply(leaning)
        return np.asarray(plain - 2 * cross + (leaning @ self.shift)[:, None])
