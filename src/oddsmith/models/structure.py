"""Choosing the structure in which a fit's curvature is gathered, and its covariance kept."""

import numpy as np

from oddsmith.arrays import Floats, to_host
from oddsmith.covariance import Diagonal, Full, Kronecker, LowRank, SparseStructure, Structure
from oddsmith.covariance.wide import DiagonalBeside
from oddsmith.designs import Layout, Role, Rows
from oddsmith.designs.base import Profile
from oddsmith.designs.selection import selected
from oddsmith.likelihoods import Likelihood
from oddsmith.models.elimination import sparse_structure
from oddsmith.models.options import Options
from oddsmith.objectives import Dataset, Penalty
from oddsmith.priors import Normal
from oddsmith.solvers import Plan
from oddsmith.sources.limits import require_memory

LARGEST_MATRIX = 4096
LARGEST_SOFTMAX = 2048
LONG_HEAD = 512
MANY_DOCUMENTS = 256
"""Limits on the exact covariance. Past them the summary names the approximation that is taken."""

JOINT_COLUMNS = 128
INFLATION = 1.2
"""Of a variance by the other dense columns. Past it, a column is not left to the diagonal."""


def plan_for(data: Dataset, likelihood: Likelihood, options: Options, structure: Structure) -> Plan:
    return Plan(
        data.profile,
        data.n_rows,
        slowness=data.source.slowness,
        outputs=likelihood.outputs,
        structure=structure,
        concave=likelihood.concave,
        quadratic=likelihood.quadratic,
        solver=options.solver,
        max_steps=options.max_iter,
        tol=options.tol,
        row_weight=data.total_weight / data.n_rows,
    )


def require_full(data: Dataset, outputs: int, remedy: str) -> None:
    require_memory(5 * Full.cells(data.profile, outputs, 0), "The full Hessian", remedy)


def choose_sparse(
    data: Dataset, layout: Layout, likelihood: Likelihood, options: Options
) -> SparseStructure | None:
    """For groups, and wherever the full matrix would be slow because of long factors or sparse
    columns. It is chosen before the columns are centred, for its tail cannot be."""
    profile, outputs, prior = data.profile, likelihood.outputs, options.prior
    if likelihood.within_sets:
        return None
    if layout.bars:
        return sparse_structure(data, layout, outputs)
    diagonal = isinstance(prior, str | dict) or (
        isinstance(prior, Normal) and np.ndim(prior.precision) < 2
    )
    free = (
        options.posterior == "auto" and options.solver == "auto" and options.weights != "sampling"
    )
    if not (free and diagonal and options.bayesian and profile.sparse and profile.on_host):
        return None
    if outputs > 1:
        slow = (outputs - 1) * profile.width > LARGEST_SOFTMAX or profile.tail > 0
    else:
        # Only the full matrix sees all the ways in which levels that are not pooled can trade.
        pooled = (
            options.automatic
            and prior != "weak"
            and not layout.named[layout.term[layout.roles >= Role.LEVEL]].any()
        )
        head = profile.width - profile.tail
        slow = not _is_modest(profile) or (
            pooled and head - profile.dense > LONG_HEAD and profile.tail > 0
        )
    return sparse_structure(data, layout, outputs) if slow else None


def _is_modest(profile: Profile) -> bool:
    head = profile.width - profile.tail
    return head <= LARGEST_MATRIX and head * profile.width <= 2**25


def choose_structure(
    data: Dataset, likelihood: Likelihood, options: Options, penalty: Penalty
) -> Structure:
    """The exact curvature if it is of a modest size or is asked for, else the best that is."""
    profile, outputs, n_rows = data.profile, likelihood.outputs, data.n_rows
    head = profile.width - profile.tail
    if penalty.earlier and penalty.earlier.curvature:
        return penalty.earlier.curvature.structure
    few_rows = 1.5 * n_rows < head and n_rows <= LARGEST_MATRIX and n_rows * profile.width <= 2**26
    robust = options.weights == "sampling" and options.posterior != "mode"  # a sandwich is a matrix
    asked = options.posterior in ("laplace", "ep", "mcmc") or options.solver == "newton"
    asked |= likelihood.within_sets  # a set ties its rows' columns together
    free = options.automatic and not (asked or robust)
    many = (n_rows > MANY_DOCUMENTS or n_rows * profile.width > 2**23) and not profile.tail
    if outputs == 1 and free and many and n_rows < head and _mostly_rare(data):
        return _diagonal(data)
    if (
        outputs == 1
        and few_rows
        and head > 100
        and likelihood.concave
        and not robust
        and penalty.precision[1:].all()
    ):
        return LowRank
    if outputs == 1:
        modest = _is_modest(profile)
    else:
        modest = (outputs - 1) * profile.width <= LARGEST_SOFTMAX
    if modest or asked or robust or not options.bayesian:
        require_full(
            data, outputs, "posterior='auto' or 'diagonal', with solver='auto', would fit."
        )
        return Full
    require_memory(
        40 * outputs * profile.width, "The coefficients", "Use fewer columns or classes."
    )
    if outputs == 1 and options.posterior == "auto":
        return _diagonal(data)
    fits = 1 < outputs <= LARGEST_MATRIX and profile.width <= LARGEST_MATRIX
    return Kronecker if fits and not _mostly_rare(data) else Diagonal


def _diagonal(data: Dataset) -> Structure:
    """Among mostly empty columns, dense ones that are correlated keep their covariance."""
    shares = data.minority(np.ones(data.profile.width, bool))
    commonest = np.argsort(-shares, kind="stable")[:JOINT_COLUMNS]
    columns = np.append(0, np.sort(commonest[shares[commonest] >= 0.1]))
    if len(columns) < 3 or not _mostly_rare(data):
        return Diagonal

    def block(rows: Rows) -> list[Floats]:
        return [to_host(selected(rows.design, columns).matrix())[:, 1:]]

    sample = np.concatenate(data.on_sample(2000, lambda some: some.sweep(block)))
    correlations = np.nan_to_num(np.corrcoef(sample.T)) + 1e-9 * np.eye(len(columns) - 1)
    inflated = np.linalg.inv(correlations).diagonal() * (1 - len(columns) / len(sample)) > INFLATION
    return DiagonalBeside(columns[np.append(True, inflated)]) if inflated.any() else Diagonal


def _mostly_rare(data: Dataset) -> bool:
    """Columns that seldom leave one value, such as words, are hardly correlated."""
    return bool(np.median(data.minority(np.ones(data.profile.width, bool))) < 0.1)
