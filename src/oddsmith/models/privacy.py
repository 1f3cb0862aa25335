"""What a fitted model forgets, so that its file gives no row back."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask, to_host
from oddsmith.covariance import Curvature, Full, Kronecker, LowRank, Sparse, SparseStructure
from oddsmith.covariance.pooling import FEWEST_ROWS, Support, pooled
from oddsmith.covariance.truncating import truncated
from oddsmith.designs import Arrow, Role, Rows
from oddsmith.likelihoods import RowCurvature
from oddsmith.models.problem import Problem
from oddsmith.posterior.gaussian import GaussianPosterior


def without_rows(problem: Problem, posterior: GaussianPosterior) -> GaussianPosterior:
    """Under a learnt prior, with no cross-product that few rows support."""
    old, precision = posterior.curvature, posterior.prior.precision
    learnt = np.zeros(len(precision), bool)
    for block in problem.target.prior.blocks:
        learnt[block.columns] = True
    new: Curvature | None = old
    if learnt.any() and isinstance(old, LowRank):
        new = old.truncated(int(_rows(problem) // FEWEST_ROWS), precision)
    elif isinstance(old, Full | Kronecker) and max(_rows(problem), 100) < _numbers(problem, learnt):
        new = truncated(old, int(_rows(problem) // FEWEST_ROWS), precision)
    elif learnt.any() and isinstance(old, Full | Sparse):
        new = _pooled(problem, old, precision, learnt)
    rows = replace(posterior.likelihood_approximation, curvature=new)
    return posterior if new is old else replace(posterior, likelihood_approximation=rows)


def _pooled(
    problem: Problem, curvature: Full | Sparse, precision: Floats, learnt: Mask
) -> Curvature:
    layout, data = problem.layout, problem.data
    coded = (layout.roles >= Role.LEVEL) | layout.grouped
    numbers = learnt & ((layout.roles == Role.NUMBER) | (layout.roles == Role.PAIR))
    rare = numbers & (data.minority(numbers) * _rows(problem) < FEWEST_ROWS - 0.5)
    if not (rare | (learnt & coded)).any():
        return curvature
    counts = _counts(problem, curvature)
    if isinstance(counts, Full) and curvature.shape[0] > 1:  # softmax eliminates no factor
        counts = Full(Arrow.of(counts.matrix.matrix()))
    sets = np.where(learnt & coded, layout.term, -1)
    for number, effect in enumerate(row for bar in layout.bars for row in bar.columns):
        sets[effect] = len(layout.terms) + number
    pools = np.where(rare, 0, _pools(sets, counts.column_diagonal()))
    levels = coded | rare
    levels[curvature.unknowns()[0][curvature.border.shape[1] :]] = True
    support = Support(counts, sets, pools, numbers)
    return pooled(curvature, precision, levels, support)  # type: ignore[type-var]


def _numbers(problem: Problem, learnt: Mask) -> int:
    return int(np.sum(learnt & problem.layout.numeric))


def _rows(problem: Problem) -> float:
    return max(problem.data.n_rows, problem.observations)


def _counts(problem: Problem, curvature: Full | Sparse) -> Full | Sparse:
    """How many rows each two columns share. A frequency stands for that many."""
    structure, copies = curvature.structure, problem.options.weights == "frequency"
    if isinstance(curvature, Sparse):
        structure = SparseStructure(replace(curvature.form.pattern, outputs=1))

    def block(rows: Rows) -> Curvature:
        each = np.ones((1, len(rows)))
        if copies and rows.weight is not None:
            each = np.maximum(each, to_host(rows.weight))
        return structure.gather(rows.design.occupied(), RowCurvature(each))

    return problem.data.sweep(block, structure.cells(problem.data.profile, 1, 0))  # type: ignore[no-any-return]


def _pools(sets: Integers, counts: Floats) -> Integers:
    """A factor's rare levels, and the next rarest until there are enough rows. Otherwise a lone
    one would show as the difference between the whole and the others."""
    pools = np.full(len(sets), -1)
    for own in np.unique(sets[(counts > 0) & (counts < FEWEST_ROWS) & (sets >= 0)]):
        columns = np.flatnonzero((sets == own) & (counts > 0))
        columns = columns[np.argsort(counts[columns], kind="stable")]
        sizes = counts[columns]
        wanted = (sizes < FEWEST_ROWS) | (np.cumsum(sizes) - sizes < FEWEST_ROWS)
        pools[columns[wanted]] = own + 1 if sizes.sum() >= FEWEST_ROWS else 0
    return pools
