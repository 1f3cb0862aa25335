"""One more look at the fitted rows: how far they reach, and how well the model suits them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, to_host, total
from oddsmith.classical.parallel import parallel_tests
from oddsmith.designs import Role, Rows
from oddsmith.likelihoods import Likelihood, Ordinal
from oddsmith.models.estimates import Estimate
from oddsmith.models.problem import Problem
from oddsmith.models.statistics import FitStatistics
from oddsmith.priors.automatic import Kind

SAMPLE_CELLS = 2**20
UNPOOLED = (Kind.FIXED, Kind.WEAK, Kind.ADAPTIVE)


def with_checks(problem: Problem, estimate: Estimate, found: FitStatistics) -> FitStatistics:
    """A sample shows all of it but the balance, which a canonical link's intercept ensures."""
    likelihood, data, target = estimate.loss.likelihood, problem.data, problem.frame.require_rows()
    mode = estimate.posterior.mean if estimate.mode is None else estimate.mode
    amounts = target.classes is None and target.extremes[0] >= 0 and target.mean > 0
    weighs = amounts and not (likelihood.canonical and problem.layout.has_intercept)
    # A yes-or-no target shows no dispersion, and an estimate from squares leaves none over.
    varies = target.classes is None and (target.fractional or target.extremes[1] > 1)
    squares = varies and not (estimate.loss.track_pearson or likelihood.quadratic)
    block = partial(_sums, likelihood, mode, squares, weighs, problem.target.copies)
    size = min(50_000, int(SAMPLE_CELLS / (data.profile.dense + data.profile.sparse)) + 100)
    if weighs or (data.source.in_memory and data.n_rows <= size):
        ends, count, pearson, predicted = data.sweep(block)
    else:
        ends, count, pearson, predicted = data.on_sample(size, lambda sample: sample.sweep(block))
    freedom = count * (1 - (found.parameters or 0) / found.observations)
    # Where the rows hardly bound the intercept, its mean lies far from its mode.
    shifts = [0.0, *(estimate.posterior.mean[:, 0] - mode[:, 0]).tolist()]
    return replace(
        found,
        reach=(float(min(ends) + min(shifts)), float(max(ends) + max(shifts))),
        overdispersion=pearson / (freedom * estimate.loss.dispersion)
        if squares and freedom > 1
        else None,
        balance=predicted / (target.mean * data.total_weight) if weighs else None,
        empty_cells=_empty_cells(problem)
        if problem.aliased and not problem.options.bayesian
        else (),
        parallel=_parallel(problem, likelihood, mode) if isinstance(likelihood, Ordinal) else {},
    )


def _sums(
    likelihood: Likelihood, mode: Floats, squares: bool, weighs: bool, copies: bool, rows: Rows
) -> tuple[Any, ...]:
    score = rows.design.apply(mode)
    a, host = score if rows.offset is None else score + rows.offset, to_host(score)
    return (
        [host.min(), host.max()],
        total(rows.weight) if copies and rows.weight is not None else len(rows),
        likelihood.pearson(a, likelihood.terms(a, rows.target).gradient, rows.weight)
        if squares
        else 0,
        total(likelihood.mean(a), rows.weight) if weighs else 0,
    )


def _parallel(problem: Problem, likelihood: Ordinal, mode: Floats) -> dict[int, tuple[float, int]]:
    """Pooled levels and the curved parts of splines are not tested, and stay as fitted."""
    layout, pooled = problem.layout, [kind not in UNPOOLED for kind in problem.term_priors]
    tested = ~(layout.reference | layout.unseen_level) & (layout.term > 0)
    if pooled:
        tested &= ~np.array(pooled)[layout.term] & (layout.roles != Role.BASIS)
    tested[list(problem.aliased)] = False
    columns = np.flatnonzero(tested)
    return dict(parallel_tests(problem.data, likelihood, mode, columns, layout.term[columns]))


def _empty_cells(problem: Problem) -> tuple[int, ...]:
    """The combinations of levels that no row has. Each costs the design a column."""
    layout = problem.layout
    crossed = np.array([len(columns) > 1 for columns in layout.columns])[layout.term]
    cells = crossed & (layout.roles == Role.LEVEL) & ~layout.unseen_level
    if not cells.any():
        return ()
    return tuple(np.flatnonzero(cells & (problem.data.moments.mean == 0)).tolist())
