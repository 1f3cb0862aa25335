"""Columns that the earlier ones already determine."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from oddsmith.arrays import Floats, Integers, Mask, namespace
from oddsmith.designs import Arrow, Layout, Role, Rows
from oddsmith.objectives import Dataset

TOLERANCE = 1e-13
"""The share of a column's variance that the others must leave unexplained."""


def aliased(data: Dataset, layout: Layout, free: Mask) -> Integers:
    """Which of the `free` columns to drop. Of a dependent set, it is the user's last."""
    size = max(2000, 10 * layout.width)
    if not data.profile.sparse and 4 * size < data.n_rows:
        empty, null = data.on_sample(size, lambda sample: _null_space(_gram(sample), free))
        if not len(empty) and not len(null):  # if some rows have full rank, so have all
            return np.zeros(0, int)
    empty, null = _null_space(_gram(data), free)
    if not len(null):
        return empty
    dropped, order = list(empty), np.argsort(layout.term, kind="stable")
    while len(null):
        null /= np.abs(null).max(axis=1, keepdims=True)
        last = order[np.flatnonzero(np.abs(null).max(axis=0)[order] > 1e-6)[-1]]
        pivot = np.abs(null[:, last]).argmax()
        null = np.delete(null - np.outer(null[:, last] / null[pivot, last], null[pivot]), pivot, 0)
        dropped.append(last)
    return np.array(sorted(dropped), int)


def visible_shares(data: Dataset, layout: Layout) -> Floats:
    """For each column, the share of its term's variance that lies within sets. A level has no
    scale, so its share is one, unless its whole term is constant in every set."""

    def block(rows: Rows) -> Floats:
        return rows.informative().adjoint(rows.weighted(np.ones((1, len(rows)))), squared=True)

    within, whole = (
        np.bincount(layout.term, v) for v in (data.sweep(block)[0], data.moments.scatter)
    )
    shares = np.divide(within, whole, out=np.zeros_like(whole), where=whole > 0)[layout.term]
    return np.where(layout.roles == Role.LEVEL, shares > 0, shares)


def _gram(data: Dataset) -> Arrow:
    def block(rows: Rows) -> Arrow:
        return rows.informative().gram(namespace(rows.target).ones_like(rows.target))

    profile = data.profile
    gram: Arrow = data.sweep(block, profile.width * (profile.width - profile.tail))
    return gram


def _null_space(gram: Arrow, free: Mask) -> tuple[Integers, Floats]:
    """The columns that are all zero, and a basis for the rest's dependencies, on unit columns."""
    size, split = np.sqrt(gram.diagonal()), gram.split
    live = free & (size > 0)
    (columns,), count = live.nonzero(), np.count_nonzero(live[:split])
    head, tail = columns[:count], columns[count:]
    scaled = gram.columns[columns[:, None], head] / (size[columns, None] * size[head])
    cross = scaled[count:]
    schur = scaled[:count] - cross.T @ cross if len(tail) else scaled
    rank, null = 0, np.zeros((0, len(size)))
    if len(head):
        tolerance = TOLERANCE * max(1, len(head) / 10)
        upper, pivots, rank, _ = lapack.dpstrf(schur, tol=tolerance)
        rank = rank if schur.diagonal().max() > tolerance else 0
    if rank < len(head):
        basis = np.zeros((len(head) - rank, len(head)))
        basis[:, pivots[rank:] - 1] = np.eye(len(basis))
        basis[:, pivots[:rank] - 1] = -solve_triangular(upper[:rank, :rank], upper[:rank, rank:]).T
        null = np.zeros((len(basis), len(size)))
        null[:, head], null[:, tail] = basis, -basis @ cross.T
    return (free ^ live).nonzero()[0], null
