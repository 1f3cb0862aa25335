"""Approximate leave-one-out along a path, with no refit and no factorisation.

Without its row, a predictor moves by the row's gradient times its cavity variance. That variance is
taken as c Σ φ² / var φ over the coefficients in use, as in approximate message passing, where c
makes the rows' leverages add up to the degrees of freedom.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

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
    thresholds: Floats  # its gradient, unless it is smooth at zero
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
        thresholds = solution.rate * norms.spread(norms.weights * (norms.sizes == 1))
        likelihood = likelihood if own.all() else likelihood.with_ancillary(solution.point[size:])
        return cls(
            *np.divmod(norms.index[own], width), v[own], bends[own], thresholds[own], likelihood
        )


def optimism(loss: Loss, norms: Norms, solutions: Iterable[Solution], copies: bool) -> Floats:
    """How much higher each solution's summed loss is, if every row is predicted from the others."""
    data, fits = loss.data, [_Fit.of(solution, norms, loss) for solution in solutions]
    # A sample lacks rare columns.
    variances = data.moments.variance if data.profile.sparse else None
    work = _LeaveOneOut(fits, loss.dispersion, copies, data.total_weight, variances)
    whole = data.n_rows <= 2 * min(SAMPLE_ROWS, data.largest_sample)
    size = data.n_rows if whole else min(SAMPLE_ROWS, data.largest_sample // 2)
    return np.asarray(data.on_sample(size, work))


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
        scale = self.total_weight / sample.total_weight
        return list(sample.source.sum(partial(self._of_rows, scale)))

    def _of_rows(self, scale: float, rows: Rows) -> list[float]:
        """`scale` is how many rows each stands for."""
        used = np.unique(np.concatenate([[0], *(fit.columns for fit in self.fits)]))
        design = selected(rows.design, used)
        design = design if isinstance(design, Mixed) else Explicit(to_host(design.matrix()))
        y, offset = to_host(rows.target), 0 if rows.offset is None else to_host(rows.offset)
        weight = np.ones(len(y)) if rows.weight is None else to_host(rows.weight)
        known = None if self.variances is None else self.variances[used]
        columns = _Columns.of(
            replace(rows, design=design), weight, known, 0 in self.fits[0].columns
        )
        power = (np.minimum(weight, 1) if self.copies else weight) / self.dispersion
        counts, outputs, found = (
            weight * scale / self.dispersion,
            self.fits[0].likelihood.outputs,
            [],
        )
        step, freedom = max(1, _CELLS // (outputs * len(y))), rows.freedom()
        for start in range(0, len(self.fits), step):
            fits = [
                fit._replace(columns=np.searchsorted(used, fit.columns))
                for fit in self.fits[start : start + step]
            ]
            a = _applied(design, fits, [fit.values for fit in fits], squared=False) + offset
            terms = [fit.likelihood.terms(here, y) for fit, here in zip(fits, a, strict=True)]
            bends = [np.maximum(own.curvature().diagonal, 0) for own in terms]
            typical = [
                np.sqrt((own.gradient * power) ** 2 @ counts / counts.sum()) for own in terms
            ]
            shares = list(map(columns.shares, fits, typical, (bend @ counts for bend in bends)))
            spreads = [
                own / columns.variances[fit.columns] for fit, own in zip(fits, shares, strict=True)
            ]
            shapes = _applied(columns.design, fits, spreads, squared=True)
            for i, (fit, shape) in enumerate(zip(fits, shapes, strict=True)):
                ridges = fit.bends * spreads[i]
                c = _scale(
                    bends[i] * counts,
                    bends[i] * shape * power / freedom,
                    shape,
                    fit.outputs,
                    ridges,
                    shares[i],
                )
                after = fit.likelihood.terms(a[i] + c * shape * power * terms[i].gradient, y).loss
                gap = float((after - terms[i].loss).ravel() @ counts)
                found.append(math.inf if math.isnan(gap) else gap)
        return found


def _applied(design: Design, fits: list[_Fit], values: list[Any], squared: bool) -> Floats:
    """The design times each fit's `values`, with the shape (fits, outputs, rows)."""
    stack = np.zeros((len(fits), fits[0].likelihood.outputs, design.profile.width))
    for own, fit, numbers in zip(stack, fits, values, strict=True):
        own[fit.outputs, fit.columns] = numbers
    product = design.apply(stack.reshape(-1, stack.shape[-1]), squared)
    return np.asarray(product).reshape(*stack.shape[:2], -1)


class _Columns(NamedTuple):
    """Those in use, as the likelihood sees them beside any intercept."""

    design: Design
    variances: Floats
    marks: Floats  # which are the same for copies in any unit
    peaks: Floats  # the root of the kurtosis, from the share of rows off the commonest value

    @classmethod
    def of(cls, rows: Rows, weight: Floats, known: Floats | None, centre: bool) -> "_Columns":
        design, shares = rows.informative(), weight / weight.sum()
        off = design.mismatches(
            design[np.linspace(0, len(rows) - 1, 63).astype(int)].medians(None), shares
        )
        if centre:
            design = design.centred(np.append(0, design.adjoint(shares[None])[0, 1:]))
        if known is None or not centre:
            known = design.adjoint(shares[None], squared=True)[0]
        variances = np.append(1, np.where(known > 0, known, np.inf)[1:])
        probe = np.random.default_rng(0).standard_normal((1, len(design)))
        marks = np.abs(design.adjoint(probe - probe.mean())[0]) / np.sqrt(variances)
        marks = np.where(marks > 1e-6, marks.round(8), -np.arange(len(marks)) - 1)
        return cls(design, variances, marks, np.clip(off, 1 / len(rows), 1 / 3) ** -0.5)

    def shares(self, fit: _Fit, gradient: Floats, precision: Floats) -> Floats:
        """Each coefficient's share of a degree of freedom, given each output's typical `gradient`
        in a row and its summed curvature.

        Copies of a column have one between them. And a coefficient that a row would take to zero
        stops there, unless it is pulled out on the other side. A rare column's often is so taken.
        """
        moving, std = fit.bends < np.inf, np.sqrt(self.variances[fit.columns])
        _, copies = np.unique(self.marks[fit.columns] + 1j * fit.outputs, return_inverse=True)
        pull = gradient[fit.outputs] * self.peaks[fit.columns]
        to_zero = np.bincount(copies, np.abs(fit.values) * std)[copies] * precision[fit.outputs]
        lost = np.nan_to_num(np.clip(pull - to_zero, 0, 2 * fit.thresholds / std) / pull)
        return np.asarray(moving / np.bincount(copies, moving).clip(1)[copies] * (1 - lost))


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
