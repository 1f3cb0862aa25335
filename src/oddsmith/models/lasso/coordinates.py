"""The coordinates that the lasso is about, in which every limit is a simple bound."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.classical.rank import visible_shares
from oddsmith.designs import Role, Rows
from oddsmith.designs.selection import extended
from oddsmith.errors import InputError, listed
from oddsmith.models.bounds import Limits, limits_of
from oddsmith.models.feasibility import without_held
from oddsmith.models.problem import Problem
from oddsmith.objectives import Dataset
from oddsmith.priors.automatic import column_units
from oddsmith.priors.lasso import Lasso
from oddsmith.solvers.proximal.norms import Norms


@dataclass(frozen=True)
class Coordinates:
    """Most are the design's own coefficients. A limited combination of several, such as a rise from
    one level to the next, takes the place of one of them, with a column of its own in `data`."""

    data: Dataset
    norms: Norms
    start: Floats
    to_design: Any  # the sparse matrix that gives one output's coefficients, or `None` if it is I
    ridge: Floats  # that of each of the design's own columns

    def coefficients(self, point: Floats, outputs: int) -> Floats:
        own = point[: outputs * self.data.profile.width].reshape(outputs, -1)
        return own.copy() if self.to_design is None else np.asarray(own @ self.to_design.T)


def coordinates_of(problem: Problem, lasso: Lasso, scaled: bool) -> Coordinates:
    """If it is `scaled`, each column's penalty is by its standard deviation."""
    layout, data, likelihood = problem.layout, problem.data, problem.target.loss.likelihood
    units = _units(problem) if scaled else np.ones(layout.width)
    ridge = np.append(0, lasso.ridge * units[1:])
    # Of two levels the lasso needs only one.
    pair = (layout.roles == Role.PAIR) & (scaled or not lasso.ridge)
    held = layout.unseen_level | (layout.reference & pair) | (units == 0)
    held |= problem.target.prior.fixed.precision == np.inf
    lower, upper = (np.full(problem.start.shape, end) for end in (-np.inf, np.inf))
    term, to_design = layout.term, None
    limits = limits_of(
        problem.frame.schema, problem.centre, likelihood, problem.options.bounds, False
    )
    if limits.names:  # a level's are against its reference
        held |= layout.reference & np.isin(term, term[limits.rows.indices])
        limits = _on_free_columns(limits, held)
        if (several := np.diff(limits.rows.indptr) > 1).any():
            origins, to_design, limits = _recoded(limits, several, data.profile.dense)
            data, held, units = _with_new_columns(data, origins, to_design, held, units, scaled)
            term = term[origins]
        lower, upper = _boxes(limits, len(term))

    norms, start = _norms(lasso, term, ~held, units, lower, upper), np.zeros(lower.shape)
    start[:, 0] = problem.start[:, 0]
    if (ancillary := likelihood.ancillary) is not None:
        norms = norms.with_free(start.size + np.arange(len(ancillary)))
    return Coordinates(
        data, norms, np.append(start, [] if ancillary is None else ancillary), to_design, ridge
    )


def _units(problem: Problem) -> Floats:
    """Those of the automatic priors, where a level is like a 0/1 column."""
    layout, data = problem.layout, problem.data
    units = column_units(layout, data) / np.where(layout.roles >= Role.LEVEL, 2, 1)
    return (
        units * visible_shares(data, layout)
        if problem.target.loss.likelihood.within_sets
        else units
    )


def _norms(
    lasso: Lasso, term: Integers, free: Mask, units: Floats, lower: Floats, upper: Floats
) -> Norms:
    """The coordinates go by term, then by column, and then by output."""
    (outputs, width), columns = lower.shape, np.flatnonzero(free)
    columns = columns[np.argsort(term[columns], kind="stable")]
    index, columns = (
        (columns[:, None] + width * np.arange(outputs)).ravel(),
        columns.repeat(outputs),
    )
    units = units[columns] * (columns > 0)
    sizes, weights = np.ones(len(index), int), np.sqrt(units)
    if lasso.by_term and len(index):  # but each intercept is by itself
        starts = np.flatnonzero((np.diff(term[columns], prepend=-1) > 0) | (columns == 0))
        sizes, weights = (
            np.diff(starts, append=len(index)),
            np.sqrt(np.add.reduceat(units, starts) / outputs),
        )
    return Norms(
        index, sizes, weights, lasso.ridge * units, lower.ravel()[index], upper.ravel()[index]
    )


def _on_free_columns(limits: Limits, held: Mask) -> Limits:
    outputs = len(limits.lower)
    without_held(limits.constraints(), np.tile(held, outputs), np.zeros(outputs * len(held)))
    rows = sparse.csr_array(limits.rows @ sparse.diags_array(1.0 * ~held))
    rows.eliminate_zeros()
    return replace(limits, rows=rows)


def _recoded(limits: Limits, several: Mask, dense: int) -> tuple[Integers, Any, Limits]:
    """The columns in the rows of `several` get new coordinates, which come after the `dense` ones:
    one for each row, and as many of the old as it takes to span them. It gives the old column that
    each coordinate is or stands for, the matrix back to the old, and the limits on the new."""
    rows, width = limits.rows, limits.rows.shape[1]
    involved = np.unique(rows[several].indices)
    touching = np.flatnonzero(abs(rows[:, involved]).sum(axis=1))
    block = rows[touching][:, involved].toarray()
    if np.linalg.matrix_rank(block) < len(block):
        names = listed(dict.fromkeys(limits.names[i] for i in touching))
        raise InputError(
            f"Under the lasso, the limits on {names} are too many for their coefficients. Give a "
            "term either bounds or `monotone`."
        )
    pivots = linalg.qr(block, mode="r", pivoting=True)[1][: len(block)]
    change = np.eye(len(involved))
    change[pivots] = block
    origins = np.insert(np.arange(width), dense, involved)
    old = sparse.eye_array(width, format="csc")
    to_design = sparse.hstack(
        [old[:, :dense], old[:, involved] @ np.linalg.inv(change), old[:, dense:]], "csr"
    )
    new = sparse.lil_array(
        sparse.hstack(
            [rows[:, :dense], sparse.csr_array((rows.shape[0], len(involved))), rows[:, dense:]]
        )
    )
    new[touching] = 0
    new[touching, dense + pivots] = 1
    return origins, to_design, replace(limits, rows=sparse.csr_array(new))


def _with_new_columns(
    data: Dataset, origins: Integers, to_design: Any, held: Mask, units: Floats, scaled: bool
) -> tuple[Dataset, Mask, Floats]:
    """The old columns that they replace are held at zero."""
    profile, count = data.profile, len(origins) - data.profile.width
    new = slice(profile.dense, profile.dense + count)
    source = data.source.map(partial(_extended, to_design[:, new].T.toarray()))
    profile = profile._replace(width=len(origins), dense=new.stop, tail=0)
    data = Dataset(source, profile, data.n_rows, data.total_weight)
    held, units = held[origins] | np.isin(origins, origins[new]), units[origins]
    held[new] = False
    if scaled:
        units[new] = np.where(data.moments.variance[new] > 0, data.moments.variance[new], 1)
    return data, held, units


def _extended(combinations: Floats, rows: Rows) -> Rows:
    return replace(rows, design=extended(rows.design, combinations))


def _boxes(limits: Limits, width: int) -> tuple[Floats, Floats]:
    """Each row has one entry at most. Where limits are against the first class, it has zero."""
    lower, upper = (np.full((len(limits.lower), width), end) for end in (-np.inf, np.inf))
    ends = np.array([limits.lower, limits.upper])
    ends[:, 0, limits.relative] = 0
    rows = np.flatnonzero(np.diff(limits.rows.indptr))
    low, high = np.sort(ends[..., rows] / limits.rows.data, axis=0)
    np.maximum.at(lower.T, limits.rows.indices, low.T)
    np.minimum.at(upper.T, limits.rows.indices, high.T)
    if (crossed := np.any(lower > upper, axis=0).take(limits.rows.indices)).any():
        names = dict.fromkeys(limits.names[i] for i in rows[crossed])
        raise InputError(f"The limits on {listed(names)} contradict each other.")
    return lower + 0.0, upper + 0.0
