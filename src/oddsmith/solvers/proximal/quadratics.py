"""The loss's quadratic model on a working set, and its minimum with the penalty.

Each kind is also the structure in which a sweep gathers it.
"""

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.linalg import lapack

from oddsmith.arrays import Floats, Integers, to_host
from oddsmith.designs import Arrow, Dense, Design, Mixed
from oddsmith.designs.base import Profile
from oddsmith.designs.selection import selected, transposed
from oddsmith.likelihoods import RowCurvature
from oddsmith.objectives import Quadratic
from oddsmith.solvers.proximal.norms import Norms

MOST_EPOCHS = 2000
MOST_ROUNDS = 100

SHARE, COLUMNWISE_SHARE = 1e-5, 1e-2
"""A step is found when what is left of its gain is this share of it. By columns, an epoch costs
as much as a new model does."""


def kernels() -> Any:
    return importlib.import_module("oddsmith.solvers.proximal.kernels")


@dataclass(frozen=True, eq=False)
class Pairs:
    """The working coordinates: each is an output, and a place among the design's `columns`."""

    columns: Integers
    outputs: Integers
    places: Integers
    exact = False

    def gather(self, design: Design, rows: RowCurvature, single: bool = False) -> Any:
        """Several outputs take a product for each, and one for each of their couplings."""
        design = selected(design, self.columns)
        if rows.diagonal.shape[0] == 1 and single and type(design) is Dense:
            return Arrow.of(design.narrow_gram(np.maximum(rows.diagonal[0], 0)))
        if rows.diagonal.shape[0] == 1:
            return Arrow.of(design.signed_gram(rows.diagonal[0, :], single).matrix())
        rows, matrix = rows.map(to_host), to_host(design.matrix())
        gram, own = np.zeros((len(self.places),) * 2), rows.diagonal.copy()
        for c, v in rows.couplings:
            both = matrix[:, self.places] * v.T[:, self.outputs]
            gram += (both.T * c) @ both
            own -= c * v * v
        for k in np.unique(self.outputs):
            members = np.flatnonzero(self.outputs == k)
            part = matrix[:, self.places[members]]
            gram[np.ix_(members, members)] += (part.T * own[k]) @ part
        return Arrow.of(gram)

    def cells(self, profile: Profile, outputs: int, n_rows: int) -> float:
        return len(self.places) ** 2


@dataclass(frozen=True)
class EachRow:
    """The rows' curvature as it is, block by block."""

    blocks: tuple[RowCurvature, ...] = ()
    exact = False

    def __add__(self, other: "EachRow") -> "EachRow":
        return EachRow(self.blocks + other.blocks)

    def __mul__(self, multiplier: float) -> "EachRow":
        return EachRow(tuple(block * multiplier for block in self.blocks))

    def gather(self, design: Design, rows: RowCurvature, single: bool = False) -> Any:
        return EachRow((rows,))

    def cells(self, profile: Profile, outputs: int, n_rows: int) -> float:
        return 0


class Model(ABC):
    structure: Any

    def __init__(self, norms: Norms) -> None:
        self.norms = norms

    @abstractmethod
    def renew(self, expansion: Quadratic, single: bool) -> None:
        """Take the curvature that a sweep has gathered."""

    def learn(self, step: Floats, change: Floats) -> None:  # noqa: B027
        """Take note of how a `step` changed the gradient."""

    @abstractmethod
    def minimum(
        self, point: Floats, gradient: Floats, rate: float, tolerance: float
    ) -> tuple[Floats, float]:
        """That of the model about `point` with the penalty, and sᵀHs / 2 for the step s to it."""

    def _penalty(self, rate: float) -> tuple[Any, ...]:
        norms = self.norms
        return norms.starts, rate * norms.weights, norms.ridge, norms.lower, norms.upper


class Gram(Model):
    """The Hessian as a matrix. It costs a sweep of any source, and BFGS keeps it fit for long."""

    def __init__(self, norms: Norms, pairs: Pairs) -> None:
        super().__init__(norms)
        self.structure = pairs

    def renew(self, expansion: Quadratic, single: bool) -> None:
        pairs, gathered = self.structure, cast(Arrow, expansion.curvature)
        gram, local = gathered.columns, pairs.columns[pairs.places]
        if len(expansion.point) == 1 and not np.array_equal(local, pairs.columns):
            gram = gram[np.ix_(pairs.places, pairs.places)]
        if border := expansion.border:
            coupling = border.coupling[:, pairs.outputs, local]
            gram = np.block([[gram, coupling.T], [coupling, border.curvature]])
        # Rounding must not leave a direction in which it curves the wrong way.
        gram.flat[:: len(gram) + 1] *= 1 + (1e-5 if single else 1e-13)
        self.gram = np.ascontiguousarray(gram)

    def learn(self, step: Floats, change: Floats) -> None:
        expected = (self.gram @ step.astype(self.gram.dtype)).astype(float)
        found, foretold = change @ step, expected @ step
        if foretold > 1e-20:
            if found < foretold / 5:  # Powell's damping keeps it positive
                share = 0.8 * foretold / (foretold - found)
                change, found = share * change + (1 - share) * expected, foretold / 5
            kernels().swap_outer(self.gram, change / np.sqrt(found), expected / np.sqrt(foretold))

    def minimum(
        self, point: Floats, gradient: Floats, rate: float, tolerance: float
    ) -> tuple[Floats, float]:
        """Coordinate descent finds the support. Where it then creeps, a factorisation ends it."""
        new, slopes, bends = point.copy(), gradient.copy(), np.empty(len(point))
        kernels().bends_of_gram(self.gram, self.norms.starts, bends)
        penalty, count = self._penalty(rate), np.count_nonzero(point) + 1
        epochs = int(count / 20 + 10 + 1e5 / (count * len(point) + 500))  # a factorisation's worth
        for _ in range(MOST_ROUNDS):
            if kernels().descend(
                new, slopes, bends, penalty, (epochs, tolerance, SHARE), self.gram, None
            ):
                break
            self._newton(new, slopes, rate)
            bent = float((new - point) @ (slopes - gradient)) / 2
            tolerance = max(tolerance, SHARE * bent / 10)
        return new, max(float((new - point) @ (slopes - gradient)) / 2, 0.0)

    def _newton(self, point: Floats, slopes: Floats, rate: float) -> None:
        """Newton's step in the coordinates that are free to move, as far as it lowers the model."""
        norms, lengths = self.norms, self.norms.spread(self.norms.lengths(point))
        pull, inside = (
            rate * norms.spread(norms.weights),
            (norms.lower < point) & (point < norms.upper),
        )
        free = np.flatnonzero(inside & ((lengths > 0) | (pull == 0)))
        unit, own = point[free] / (lengths[free] + 1e-300), self.gram[free]
        hessian, bend = own[:, free].astype(float), norms.curvature(point, rate)[free]
        hessian.flat[:: len(free) + 1] += bend + 1e-11 * hessian.diagonal() + 1e-100
        if norms.grouped:
            group, along = norms.spread(np.arange(len(norms.sizes)))[free], bend - norms.ridge[free]
            hessian -= (group[:, None] == group) * np.outer(along * unit, unit)
        gradient = slopes[free] + norms.ridge[free] * point[free] + pull[free] * unit
        _, step, failed = lapack.dposv(hessian.T, -gradient, lower=1, overwrite_a=1)
        if failed:
            return
        ends = np.where(step < 0, norms.lower[free], norms.upper[free])
        kink = (step * point[free] < 0) & (pull[free] > 0) & (np.abs(unit) == 1)
        ends = np.where(kink, np.clip(0, norms.lower[free], norms.upper[free]), ends)
        first = min(0.5, np.abs((ends - point[free]) / step).min(initial=1) * (1 + 1e-12))
        for length in (1, 0.5, 0.2, first, first / 4, first / 16):
            moved = point.copy()
            moved[free] += length * step
            moved = np.where(
                pull == 0, np.clip(moved, norms.lower, norms.upper), norms.projected(moved, point)
            )
            change = (taken := (moved - point)[free]) @ own
            # The norms' change is written so that nothing cancels.
            after = norms.spread(norms.lengths(moved))[free]
            mean = (moved + point)[free] * (
                norms.ridge[free] / 2 + pull[free] / (after + lengths[free] + 1e-300)
            )
            if taken @ (slopes[free] + change[free] / 2 + mean) < 0:
                point[free] = moved[free]
                slopes += change
                return


class Columnwise(Model):
    """The Hessian as the sparse columns and the rows' curvature, for a working set too large for a
    matrix. With one output the intercept is profiled out, which centres the columns."""

    structure = EachRow()

    def __init__(self, norms: Norms, pairs: Pairs, design: Mixed) -> None:
        super().__init__(norms)
        starts, where, data = transposed(design, pairs.columns).arguments()
        self._entries = starts[pairs.places], starts[pairs.places + 1], where, data, pairs.outputs
        unlimited = (
            norms.upper[0] - norms.lower[0] == np.inf and norms.lower[0] < 0 < norms.upper[0]
        )
        self._centres = norms.index[0] == 0 and unlimited and not pairs.outputs.any()

    def renew(self, expansion: Quadratic, single: bool) -> None:
        blocks = cast(EachRow, expansion.curvature).blocks
        own = np.hstack([block.diagonal for block in blocks])
        c, v = np.zeros(0), np.zeros((1, 0))
        if len(blocks[0].couplings) == 1:
            c, v = (np.hstack([block.couplings[0][i] for block in blocks]) for i in (0, 1))
        elif len(own) > 1:
            own *= 2  # which bounds the matrix of any mixture of classes
        sums, squares = np.empty((2, len(self.norms.index)))
        kernels().moments_of_rows(self._entries, own, sums, squares)
        self._total = sums[0] if self._centres else np.inf
        self._means, squares = sums / self._total, squares + 1e-100
        self._bends = np.maximum(squares - sums * self._means, 1e-6 * squares)
        if self.norms.grouped:
            kernels().bends_of_rows(
                self._entries, np.sqrt(own), self.norms.starts, squares, self._bends
            )
        self._curvature = own - c * v * v if len(c) else own, c, v

    def minimum(
        self, point: Floats, gradient: Floats, rate: float, tolerance: float
    ) -> tuple[Floats, float]:
        (diagonal, c, _), new, penalty = self._curvature, point.copy(), self._penalty(rate)
        products, shared = np.zeros_like(diagonal), np.zeros(len(c))
        sums = np.array([self._total if self._centres else 0.0, 0.0])
        if self._centres:
            lower, upper = self.norms.lower.copy(), self.norms.upper.copy()
            lower[0] = upper[0] = point[0]
            penalty = *penalty[:3], lower, upper
        rows = *self._entries, self._means, *self._curvature, products, shared, sums
        slopes, goal = (
            gradient - self._means * gradient[0],
            (MOST_EPOCHS, tolerance, COLUMNWISE_SHARE),
        )
        kernels().descend(new, slopes, self._bends, penalty, goal, None, rows)
        new[0] -= (gradient[0] + sums[1]) / self._total
        bent = np.vdot(products, products / (diagonal + 1e-300)) + shared @ (shared / (c - 1e-300))
        return new, max(float(bent + (gradient[0] ** 2 - sums[1] ** 2) / self._total) / 2, 0.0)
