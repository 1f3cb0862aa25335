"""Approximate leave-one-out along a path, with no refit and no factorisation.

Without its row, a predictor moves by the row's gradient times its cavity variance. That variance is
taken as c Σ φ² / var φ over the coefficients in use, as in approximate message passing, where c
makes the rows' leverages add up to the degrees of freedom.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, to_host
from oddsmith.designs import Design, Explicit, Mixed, Rows
from oddsmith.designs.selection import selected
from oddsmith.likelihoods import Likelihood
from oddsmith.likelihoods.quadrature import hermite
from oddsmith.objectives import Dataset, Loss
from oddsmith.solvers.proximal.newton import Solution
from oddsmith.solvers.proximal.norms import Norms

SAMPLE_ROWS = 5000
"""With over twice as many, a sample gives the optimism, which is then a small part of the loss."""

BANDWIDTH = 0.3
"""Of the kernel that smooths the optimism, in the logarithm of the rate."""

_CELLS = 2**19


class _Fit(NamedTuple):
    """The coefficients that are in use, each by its output and its column."""

    outputs: Integers
    columns: Integers
    values: Floats
    bends: Floats  # the penalty's curvature, which is infinite at a limit
    likelihood: Likelihood

    @classmethod
    def of(cls, solution: Solution, norms: Norms, loss: Loss) -> "_Fit":
        width, likelihood = loss.data.profile.width, loss.likelihood
        norms = norms[norms.in_use(solution.point)]
        v, size = solution.point[norms.index], likelihood.outputs * width
        # A group's norm does not curve along the group's own direction.
        bends = norms.curvature(v, solution.rate)
        bends = bends - (bends - norms.ridge) / norms.spread(norms.sizes)
        bends, own = (
            np.where((norms.lower < v) & (v < norms.upper), bends, np.inf),
            norms.index < size,
        )
        likelihood = likelihood if own.all() else likelihood.with_ancillary(solution.point[size:])
        return cls(*np.divmod(norms.index[own], width), v[own], bends[own], likelihood)


def optimism(loss: Loss, norms: Norms, solutions: Iterable[Solution], copies: bool) -> Floats:
    """How much higher each solution's summed loss is, if every row is predicted from the others."""
    data, fits = loss.data, [_Fit.of(solution, norms, loss) for solution in solutions]
    variances = (
        data.moments.variance if data.profile.sparse else None
    )  # a sample lacks rare columns
    work = _LeaveOneOut(fits, loss.dispersion, copies, data.total_weight, variances)
    return np.asarray(data.on_sample(min(SAMPLE_ROWS, data.largest_sample), work))


def smoothed(gaps: Floats, rates: Floats) -> Floats:
    """The optimism jumps by about one whenever a coefficient enters or leaves, though what it
    estimates is smooth. The kernel narrows as such a jump becomes a small part of it."""
    finite = np.isfinite(gaps) & (rates > 0)
    if finite.sum() < 2:
        return gaps.copy()
    places, (nodes, weights) = -np.log(rates[finite]), hermite(14)
    smooth, widths = gaps.copy(), BANDWIDTH / np.sqrt(1 + np.abs(gaps[finite, None]) / 50)
    smooth[finite] = np.interp(places[:, None] + widths * nodes, places, gaps[finite]) @ weights
    return smooth


@dataclass(frozen=True)
class _LeaveOneOut:
    """It holds no rows, for on a cluster it travels to a worker."""

    fits: list[_Fit]
    dispersion: float
    copies: bool
    total_weight: float
    variances: Floats | None

    def __call__(self, sample: Dataset) -> list[float]:
        return list(
            sample.source.sum(partial(self._of_rows, self.total_weight / sample.total_weight))
        )

    def _of_rows(self, scale: float, rows: Rows) -> list[float]:
        columns = np.unique(np.concatenate([[0], *(fit.columns for fit in self.fits)]))
        design = selected(rows.design, columns)
        design = design if isinstance(design, Mixed) else Explicit(to_host(design.matrix()))
        y, seen = to_host(rows.target), replace(rows, design=design).informative()
        weight = np.ones(len(y)) if rows.weight is None else to_host(rows.weight)
        if self.variances is None or seen is not design:
            variances = seen.adjoint(weight[None], squared=True)[0] / weight.sum()
        else:
            variances = np.append(1, self.variances[columns[1:]])
        variances, marks = np.where(variances > 0, variances, np.inf), _marks(seen, variances)
        power = (np.minimum(weight, 1) if self.copies else weight) / self.dispersion
        counts, outputs, found = (
            weight * scale / self.dispersion,
            self.fits[0].likelihood.outputs,
            [],
        )
        step = max(1, _CELLS // (outputs * len(y)))
        for fits in (self.fits[start : start + step] for start in range(0, len(self.fits), step)):
            coefficients, spreads = np.zeros((2, len(fits), outputs, len(columns)))
            places = [np.searchsorted(columns, fit.columns) for fit in fits]
            shares = [_shares(fit, marks[own]) for fit, own in zip(fits, places, strict=True)]
            for i, (fit, own) in enumerate(zip(fits, places, strict=True)):
                coefficients[i, fit.outputs, own] = fit.values
                spreads[i, fit.outputs, own] = shares[i] / variances[own]
            a = design.apply(coefficients.reshape(-1, len(columns))).reshape(len(fits), outputs, -1)
            a += 0 if rows.offset is None else to_host(rows.offset)
            shapes = seen.apply(spreads.reshape(-1, len(columns)), squared=True).reshape(a.shape)
            for fit, own, share, here, shape in zip(fits, places, shares, a, shapes, strict=True):
                loss, gradient, curvature = fit.likelihood.terms(here, y)
                bend, ridges = (
                    np.maximum(curvature().diagonal, 0),
                    fit.bends * share / variances[own],
                )
                c = _scale(bend * counts, bend * shape * power, shape, fit.outputs, ridges, share)
                after = fit.likelihood.terms(here + c * shape * power * gradient, y).loss
                found.append(
                    float(np.nan_to_num((after - loss).ravel() @ counts, nan=np.inf, posinf=np.inf))
                )
        return found


def _marks(design: Design, variances: Floats) -> Floats:
    """A number for each column, which is the same for copies in any unit."""
    probe = np.random.default_rng(0).standard_normal((1, len(design)))
    marks = np.abs(design.adjoint(probe - probe.mean())[0]) / np.sqrt(variances)
    return np.where(marks > 1e-6, marks.round(8), -np.arange(len(marks)) - 1)


def _shares(fit: _Fit, marks: Floats) -> Floats:
    """Each coefficient's share of a degree of freedom. Copies of a column have one between them."""
    moving = fit.bends < np.inf
    _, which = np.unique(marks + 1j * fit.outputs, return_inverse=True)
    return np.asarray(moving / np.bincount(which, moving).clip(1)[which])


def _scale(
    curvature: Floats, own: Floats, shape: Floats, outputs: Integers, ridges: Floats, shares: Floats
) -> float:
    """c, by Newton's method. A row's leverage is c `own` / (1 + c `own`)."""
    c, ridges = 0.0, np.where(shares > 0, ridges, 0) + 1e-300
    for _ in range(50):
        kept = 1 / (1 + c * own)
        felt = curvature * kept
        precision = felt.sum(axis=1)[outputs]
        freedom = float(shares @ (precision / (precision + ridges)))
        felt *= shape
        step = (freedom - c * felt.sum()) / (np.vdot(felt, kept) + 1e-300)
        c = max(c + step, c / 2)
        if abs(step) <= 1e-2 * c or c > 1e100:
            break
    return c
