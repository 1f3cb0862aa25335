"""Constraints as the solvers need them: consistent, with room inside, and with no row that is
constant or pinned twice."""

from dataclasses import replace

import numpy as np
from scipy import linalg, optimize, sparse

from oddsmith.arrays import Floats, Mask
from oddsmith.errors import InputError, listed
from oddsmith.objectives import Penalty
from oddsmith.objectives.constraints import Constraints

_ZERO = 1e-9


def reduced(constraints: Constraints, penalty: Penalty) -> tuple[Constraints, Penalty]:
    """A coefficient that the constraints determine is held by the penalty instead.

    With several outputs, the coefficients sum to zero over them.
    """
    constraints = without_held(
        constraints, np.resize(penalty.precision == np.inf, penalty.mean.size), penalty.mean
    )
    outputs, width = penalty.mean.shape
    entries = constraints.matrix.indices
    if outputs == 1 and len(constraints) == len(entries) == len(np.unique(entries)):
        pins = constraints[constraints.pinned]
        columns, values = pins.matrix.indices, pins.lower / pins.matrix.data
        constraints = constraints[~constraints.pinned]
    else:
        columns = np.unique(entries % width)
        constraints, determined, values = _settled(constraints, columns, outputs)
        columns = columns[determined]
    mean, precision = penalty.mean.copy(), penalty.precision.copy()
    mean[:, columns], precision[columns] = values, np.inf
    constraints = without_held(constraints, np.resize(precision == np.inf, mean.size), mean)
    return constraints, replace(penalty, mean=mean, precision=precision)


def without_held(constraints: Constraints, held: Mask, values: Floats) -> Constraints:
    """What the `held` coefficients add goes into the limits, and a row of them alone must hold."""
    if not held[constraints.matrix.indices].any() and np.diff(constraints.matrix.indptr).all():
        return constraints
    known = constraints.matrix @ (values := np.where(held, values.ravel(), 0))
    matrix = sparse.csr_array(constraints.matrix @ sparse.diags_array(1.0 * ~held))
    matrix.eliminate_zeros()
    matrix.sort_indices()
    moved = Constraints(
        matrix, constraints.lower - known, constraints.upper - known, constraints.names
    )
    constant, rounding = (
        np.diff(matrix.indptr) == 0,
        _ZERO * (abs(constraints.matrix) @ abs(values)),
    )
    if broken := moved[constant & ((moved.lower > rounding) | (moved.upper < -rounding))]:
        raise InputError(
            f"The limits on {listed(dict.fromkeys(broken.names))} cannot hold: the model has no "
            "such coefficient to fit, for its column is constant or others determine it."
        )
    return moved[~constant]


def _settled(
    constraints: Constraints, columns: np.ndarray, outputs: int
) -> tuple[Constraints, Mask, Floats]:
    """With the equalities that they imply made pins. Also which of `columns` the pins determine,
    and their values."""
    rows = constraints.dense.reshape(len(constraints), outputs, -1)[..., columns]
    rows = (rows - rows.mean(axis=1, keepdims=True) * (outputs > 1)).reshape(len(rows), -1)
    sizes = np.linalg.norm(rows, axis=1)
    rows, lower, upper = rows / sizes[:, None], constraints.lower / sizes, constraints.upper / sizes
    given = constraints.pinned
    if np.linalg.matrix_rank(rows, _ZERO) < len(rows):
        lower, upper = _with_implied_pins(rows, lower, upper, constraints.names)
    pins = lower == upper
    if outputs > 1 and (crowded := constraints[pins & ~given]) and not given.any():
        raise InputError(
            f"The limits on {listed(dict.fromkeys(crowded.names))} leave no room, for a column's "
            "coefficients sum to zero over the classes. Give bounds to single classes."
        )
    span, triangle, order = linalg.qr(rows[pins].T, mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > _ZERO)
    span, kept = span[:, :rank], np.flatnonzero(pins)[order[:rank]]
    needed = np.linalg.norm(rows - rows @ span @ span.T, axis=1) > _ZERO
    needed[kept] = True
    known = (span**2).sum(axis=1).reshape(outputs, -1).sum(axis=0)
    determined = known > max(1, outputs - 1) - _ZERO
    values = np.linalg.lstsq(rows[kept], lower[kept])[0].reshape(outputs, -1)[:, determined]
    ends = np.where(pins & ~given, lower * sizes, [constraints.lower, constraints.upper])
    return replace(constraints, lower=ends[0], upper=ends[1])[needed], determined, values


def _with_implied_pins(
    rows: Floats, lower: Floats, upper: Floats, names: tuple[str, ...]
) -> tuple[Floats, Floats]:
    """A linear program finds the point that is farthest inside every limit. If that is not inside,
    its dual names the limits that contradict each other, or that hold each other exactly."""
    ends = np.array([lower, upper])
    unit = np.abs(ends[np.isfinite(ends)]).max() or 1.0
    for pins_too in (True, *[False] * len(rows)):
        side, row = np.nonzero(np.isfinite(ends))
        signs, roomy = 2.0 * side - 1, pins_too | (ends[0] < ends[1])[row]
        system = np.column_stack([rows[row] * signs[:, None], roomy])
        best = optimize.linprog(
            -np.eye(1, system.shape[1], rows.shape[1])[0],
            sparse.csr_array(system),
            signs * ends[side, row] / unit,
            bounds=[(None, None)] * rows.shape[1] + [(None, 1)],
        )
        tight = (best.ineqlin.marginals < -_ZERO) & roomy
        if -best.fun < -_ZERO:
            culprits = dict.fromkeys(names[i] for i in np.sort(row[tight]))
            raise InputError(f"The limits on {listed(culprits)} contradict each other.")
        if -best.fun > _ZERO:
            break
        if not pins_too:
            ends[:, row[tight]] = ends[side[tight], row[tight]]
    return ends[0], ends[1]
