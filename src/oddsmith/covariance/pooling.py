"""Taking out of a Hessian the cross-products that few rows support, which would give those back.

The posterior of the ordinary coefficients stays exactly as it is. So does each level's regression
on them, unless the level is rare. What changes is how levels go with each other, given the rest.
"""

import contextlib
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.covariance.base import Covariance, IndefiniteError
from oddsmith.covariance.full import Full, cholesky
from oddsmith.covariance.pattern import Lower, Pattern
from oddsmith.covariance.sparse import Sparse, SparseStructure

FEWEST_ROWS = 5

HARMLESS = 0.05
"""A pool is not split if it takes no more than this share from any level's variance."""

C = TypeVar("C", Full, Sparse)


@dataclass(frozen=True)
class Support:
    """Columns in one of `sets` never share a row, as the levels of a factor do not. A negative set
    is for columns whose cells are to be left alone. `pools` is the same for the rare columns."""

    counts: Full | Sparse  # of the rows that each two columns share, for one output
    sets: Integers
    pools: Integers
    numbers: Mask  # the numeric columns whose cells are not to be left alone


def pooled(curvature: C, precision: Floats, levels: Mask, support: Support) -> C:
    """`levels` are the columns that are not ordinary."""
    border = _swapped(curvature, support)
    if border is not None or (support.pools >= 0).any():
        changed = curvature if border is None else curvature.with_border(border)
        changed = _apart(changed, support.numbers & (support.pools >= 0))
        curvature = _rebuilt(curvature, changed, precision, levels, support)
    return _unlinked(curvature, precision, support) if isinstance(curvature, Sparse) else curvature


def _indicators(labels: Integers) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


def _small(counts: Floats, first: Integers, second: Integers, sets: Integers) -> Mask:
    """Which cells of the columns `first` and `second` are to go. Where every level of a factor
    lies within one of another's, their cells say only that, and stay."""
    one, other, size = sets[first], sets[second], sets.max() + 1
    cells = (one >= 0) & (other >= 0) & (one != other) & (counts > 0)
    few: Mask = cells & (counts < FEWEST_ROWS)
    if not few.any():
        return few
    one, other, first, second = (
        np.broadcast_to(v, cells.shape)[cells] for v in (one, other, first, second)
    )
    partners = np.bincount(np.append(first * size + other, second * size + one))
    column, partner = np.divmod(np.flatnonzero(partners > 1), size)
    crossed = np.zeros((size, size), bool)
    crossed[sets[column], partner] = True
    few[cells] &= (crossed & crossed.T)[one, other]
    return few


def _swapped(curvature: Full | Sparse, support: Support) -> Floats | None:
    """The border, as if the rows in two factors' small cells had swapped levels at random."""
    counts, sets, (columns, contrasts) = support.counts, support.sets, curvature.unknowns()
    own, head = counts.unknowns()[0], curvature.border.shape[1]
    lower = np.tril(counts.border, -1)
    lower *= _small(lower, own[:, None], own[: lower.shape[1]], sets)
    if not lower.any():
        return None
    lower[: lower.shape[1]] += lower[: lower.shape[1]].T
    place = np.argsort(own)[columns]
    rows = lower[np.ix_(place, place[:head])]
    sums = curvature.border * (rows > 0)
    labels = np.unique(sets[columns] * (contrasts.max() + 1) + contrasts, return_inverse=True)[1]
    down, across = _indicators(labels), _indicators(labels)[:head]

    def margins(table: Floats) -> tuple[Floats, Floats, Floats]:
        """For each cell, the sums of its row, of its column and of all, within its two factors."""
        by_row, by_column = table @ across, down.T @ table
        whole = (by_column @ across)[np.ix_(labels, labels[:head])]
        return by_row[:, labels[:head]], by_column[labels], whole

    (left, top, whole), (left_rows, top_rows, all_rows) = margins(sums), margins(rows)
    left_rows, top_rows = left_rows / all_rows.clip(1), top_rows / all_rows.clip(1)
    return np.asarray(
        curvature.border - sums + left * top_rows + left_rows * (top - whole * top_rows)
    )


def _apart(curvature: C, rare: Mask) -> C:
    """Rare numeric columns have no factor within which to swap, so they meet no other column."""
    columns = curvature.unknowns()[0]
    lone, head = rare[columns], curvature.border.shape[1]
    if not lone.any():
        return curvature
    kept = ~(lone[:, None] | lone[:head]) | (columns[:, None] == columns[:head])
    return curvature.with_border(curvature.border * kept)


def _pooled_lean(
    lean: Floats, loadings: Floats, spread: Floats, shares: Floats, support: Support
) -> Floats:
    """Like columns share a regression, each by the `shares` of it that the rows determine.

    `loadings` @ `lean` has the columns' moves with independent standard normals, and `spread` is
    their own standard deviation beside those.
    """
    counts, pools = support.counts.column_diagonal(), support.pools
    lean[..., pools == 0] = 0  # that pool has too few rows even so

    def share_out(columns: Integers) -> None:
        own, weight = lean[..., columns], shares[columns].clip(1e-12)
        together = own.sum(axis=-1, keepdims=True) * (weight / weight.sum())
        lost = (loadings @ (own - together).reshape(len(own), -1)).reshape(-1, len(columns))
        if ((lost / spread[columns]) ** 2).sum(axis=0).max() > HARMLESS:
            widest = np.linalg.eigh(lost @ lost.T)[1][:, -1] @ lost
            order = columns[np.argsort(widest / weight, kind="stable")]
            before = np.cumsum(counts[order])
            cuts = np.flatnonzero(np.minimum(before, before[-1] - before) >= FEWEST_ROWS) + 1
            if len(cuts):
                for half in np.split(order, [cuts[len(cuts) // 2]]):
                    share_out(half)
                return
        lean[..., columns] = together

    for pool in np.unique(pools[pools > 0]):
        share_out(np.flatnonzero(pools == pool))
    return lean


def _rebuilt(old: C, new: C, precision: Floats, levels: Mask, support: Support | None = None) -> C:
    """With the `levels`' block of `new`, and their old regression on the rest, but for the rare
    ones that a `support` names."""
    columns, head = old.unknowns()[0], old.border.shape[1]
    rest, given = np.flatnonzero(~levels[columns[:head]]), np.where(levels, precision, np.inf)
    before, finite = old.inverse(given), np.where(given < np.inf, given, 0)
    variances = _variances(before)
    lean = before.solve(old.unflattened(old.border[:, rest].T))
    schur = old.border[np.ix_(rest, rest)] - old.flattened(lean) @ old.border[:, rest]
    if support and (support.pools >= 0).any():
        own = precision[columns[rest]]
        lower = cholesky(schur, np.minimum(own, 1e100))
        loadings = solve_triangular(lower, np.eye(len(rest)), lower=True)
        spread = np.sqrt(np.where(variances > 0, variances, np.inf))
        lean = _pooled_lean(lean, loadings, spread, 1 - finite * variances, support)
    new = new if new is old else _with_variances(old, new, variances, given)
    cross = new.flattened((new.times(lean) + finite * lean) * levels)
    corner = schur + new.flattened(lean) @ cross.T
    cross[:, rest] = (corner + corner.T) / 2
    border = new.border.copy()
    border[:, rest], border[rest] = cross.T, cross[:, :head]
    return new.with_border(border)


def _dominating(change: Floats, std: Floats) -> Floats:
    """The diagonal with which a border's `change` is positive semidefinite, by Gershgorin's
    theorem in units of `std`."""
    sizes, head = np.abs(change), change.shape[1]
    sums = sizes @ std[:head]
    sums[:head] += std[head:] @ sizes[head:]
    return np.asarray(sums / np.where(std > 0, std, np.inf))


def _with_variances(old: C, new: C, wanted: Floats, precision: Floats) -> C:
    """With the diagonal that gives each column the `wanted` variance, as far as that is safe."""
    columns, free = new.unknowns()[0], precision < np.inf

    def changed(change: Floats, shares: tuple[float, ...]) -> C | None:
        for share in shares:
            with contextlib.suppress(IndefiniteError):
                # With a quarter of the prior to spare, no direction's variance runs away.
                (found := new.plus_diagonal(share * change)).inverse(0.75 * precision)
                return found
        return None

    # Swapping among three factors that nearly determine each other can leave a negative direction.
    diagonal = (new.column_diagonal() * free)[columns] / max(1, new.shape[0] - 1)
    enough = _dominating(new.border - old.border, np.sqrt(wanted.clip(0))[columns])
    if (safe := changed(np.maximum(diagonal, enough), (0.0, 1e-3, 0.01, 0.1, 1.0, 100.0))) is None:
        raise IndefiniteError
    new, found = safe, _variances(safe.inverse(precision))
    change = np.where(wanted > 0, 1 / wanted - 1 / found, 0)
    if np.max(np.abs(change * wanted)) < HARMLESS / 5:
        return new
    return changed(change[columns], (1.0, 0.5)) or new


def _variances(covariance: Covariance) -> Floats:
    """Each column's, in one contrast."""
    variances = covariance.variances()
    return np.asarray(variances.sum(axis=0) / max(1, len(variances) - 1))


def _unlinked(curvature: Sparse, precision: Floats, support: Support) -> Sparse:
    """Small cells between long factors are dropped, and each level keeps its variance."""
    assert isinstance(support.counts, Sparse)
    pattern, counts = curvature.form.pattern, support.counts.values
    first, second = pattern.pairs
    small = _small(counts, first, second, support.sets)
    small |= (counts < FEWEST_ROWS) & (first != second) & support.numbers[first]
    if not small.any():
        return curvature
    links = Lower.of(pattern.keys[~small], len(pattern.order) - pattern.head)
    fewer = Pattern(pattern.order, pattern.head, links, pattern.outputs)
    own = fewer.unknowns
    values = curvature.values[pattern.unknowns.positions(own.rows, own.columns)]
    new = Sparse(SparseStructure(fewer), curvature.border, values)
    return _rebuilt(curvature, new, precision, pattern.place >= pattern.head)
