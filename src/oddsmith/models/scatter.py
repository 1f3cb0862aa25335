"""Each class's weight, mean and scatter, from one sweep. They add up, which gives `partial_fit`."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, namespace, take, to_device, to_host
from oddsmith.covariance import Curvature, Diagonal, Full, LowRank, Structure
from oddsmith.covariance.base import scattered
from oddsmith.designs import Arrow, Explicit, Rows
from oddsmith.likelihoods import RowCurvature
from oddsmith.objectives import Dataset
from oddsmith.sources.limits import require_memory


def diagonal_of(scatter: Any) -> Floats:
    if isinstance(scatter, LowRank):
        return np.asarray(np.einsum("ij,ij->j", scatter.root, scatter.root))
    return np.maximum(
        scatter.matrix.diagonal() if isinstance(scatter, Full) else scatter.squares[0], 0
    )


def _scatter(structure: Structure, residuals: Any, weight: Any) -> Curvature:
    return structure.gather(Explicit(residuals), RowCurvature(weight[None, :]))


@dataclass(frozen=True, eq=False)
class ClassScatter:
    """One scatter for each class, or a single pooled one."""

    weights: Floats
    means: Floats
    scatters: tuple[Curvature, ...]

    def __add__(self, other: "ClassScatter") -> "ClassScatter":
        """Chan's update: the scatters, and that of the two means about the joint one."""
        weights, gaps = self.weights + other.weights, other.means - self.means
        shares, structure = other.weights / np.maximum(weights, 1e-300), self.scatters[0].structure
        between, pooled = self.weights * shares, len(self.scatters) == 1
        scatters = tuple(
            mine + theirs + _scatter(structure, gaps[classes], between[classes])
            for k, (mine, theirs) in enumerate(zip(self.scatters, other.scatters, strict=True))
            for classes in [np.flatnonzero(between) if pooled else [k]]
        )
        return ClassScatter(weights, self.means + shares[:, None] * gaps, scatters)

    def widened(self, index: Integers, width: int) -> "ClassScatter":
        scatters = tuple(scatter.widened(index, width, 0) for scatter in self.scatters)
        return ClassScatter(self.weights, scattered(self.means, index, width), scatters)

    def anonymous(self) -> "ClassScatter":
        return replace(self, scatters=tuple(scatter.anonymous() for scatter in self.scatters))


def gather_classes(
    data: Dataset, classes: int, covariance: str, structure: Structure | None
) -> ClassScatter:
    width, count = data.profile.width, 1 if covariance == "shared" else classes
    if structure is None:
        structure = (
            Diagonal
            if covariance == "diagonal"
            else LowRank
            if width > max(data.n_rows, 200)
            else Full
        )
    cells = structure.cells(data.profile._replace(tail=0), 1, data.n_rows // count) * count
    require_memory(6 * cells, "The classes' scatter", "covariance='diagonal' would fit.")
    if structure is Full and count == 1 and data.n_rows * width > 2**22:
        sums, gram = data.sweep(functools.partial(_totals, classes), cells, 1 + classes // 8)
        weights, means = sums[:, 0], sums / np.maximum(sums[:, :1], 1e-300)
        within = gram.matrix() - sums.T @ means
        # Total less between is quick, but it is only as good as what the subtraction leaves.
        if _keeps_its_digits(within, gram.diagonal(), data):
            within[0] = within[:, 0] = 0
            return ClassScatter(weights, means, (Full(Arrow.of(within)),))
    if structure is not Diagonal:  # the blocks are written out, so they are sized as dense ones
        data = replace(data, profile=data.profile._replace(dense=width, sparse=0))
    block = functools.partial(_pooled if count == 1 else _class_by_class, classes, structure)
    gathered: ClassScatter = data.sweep(
        block, min(cells, 2**20) if structure is Full else 0, 1 + classes // 8
    )
    return gathered


def _members(classes: int, rows: Rows) -> Any:
    xp = namespace(rows.target)
    return rows.weighted(
        xp.astype(
            to_device(np.arange(float(classes))[:, None], rows.target) == rows.target, xp.float64
        )
    )


def _totals(classes: int, rows: Rows) -> tuple[Floats, Arrow]:
    members = _members(classes, rows)
    total = namespace(members).sum(members, axis=0)
    return rows.design.adjoint(members), rows.design.gram(
        total, single=not rows.design.profile.sparse
    )


def _keeps_its_digits(within: Floats, total: Floats, data: Dataset) -> bool:
    varying = np.flatnonzero(total[1:] > 0) + 1
    scaled = within[np.ix_(varying, varying)] / np.sqrt(np.outer(total[varying], total[varying]))
    if data.profile.sparse:  # exact products, and dummies that are collinear by design
        return bool(scaled.diagonal().min(initial=1) > 1e-6)
    return bool(np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled).min(initial=1) > 1e-2)


def _pooled(classes: int, structure: Structure, rows: Rows) -> ClassScatter:
    xp, matrix, members = namespace(rows.target), rows.design.matrix(), _members(classes, rows)
    weights = to_host(xp.sum(members, axis=1))
    means = to_host(members @ matrix) / np.maximum(weights, 1e-300)[:, None]
    residuals = matrix - take(to_device(means, matrix), to_host(rows.target).astype(int))
    return ClassScatter(weights, means, (_scatter(structure, residuals, xp.sum(members, axis=0)),))


def _class_by_class(classes: int, structure: Structure, rows: Rows) -> ClassScatter:
    if rows.design.profile.sparse and structure is not Diagonal:
        rows = replace(rows, design=Explicit(rows.design.matrix()))
    width, labels = rows.design.profile.width, to_host(rows.target)
    weights, means, scatters = np.zeros(classes), np.zeros((classes, width)), []
    for k in range(classes):
        if not len(index := np.flatnonzero(labels == k)):
            scatters.append(_scatter(structure, np.zeros((0, width)), np.zeros(0)))
            continue
        own = rows[index]
        weight = own.weighted(namespace(own.target).ones_like(own.target))[None, :]
        sums = own.design.adjoint(weight)[0]
        weights[k], means[k] = sums[0], sums / sums[0]
        about_mean = own.design.centred(np.append(0, means[k, 1:]))
        scatters.append(structure.gather(about_mean, RowCurvature(weight)))
    return ClassScatter(weights, means, tuple(scatters))
