"""A mode with what was learnt beside it, and Pearson's estimate of the dispersion there."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.bayes.nuisance import Nuisance
from oddsmith.objectives import Objective
from oddsmith.objectives.curvature import Covariance
from oddsmith.solvers import Result


@dataclass(frozen=True)
class Dispersion:
    """Pearson's estimate. `earlier` is the statistic of rows that the penalty stands for."""

    observations: float
    floor: float
    earlier: float | None = None
    guess: float = 0.0  # if there is one, it counts as a row


@dataclass(frozen=True)
class Mode:
    objective: Objective
    result: Result
    nuisance: Nuisance | None = None
    pearson: float = 0.0
    on_edge: bool = False  # of the link's range


def effective_parameters(factor: Covariance, precision: Floats, outputs: int) -> float:
    """How many weights the data determine: γ of PRML 3.5.3."""
    free = precision < np.inf
    count = max(1, outputs - 1) * int(free.sum())
    if not precision[free].any():
        return count
    return float(count - factor.variances().sum(axis=0)[free] @ precision[free])


def with_dispersion(mode: Mode, dispersion: Dispersion, final: bool = False) -> Mode:
    """Set the dispersion to Pearson's estimate at this mode, and rescale what depends on it."""
    objective, result = mode.objective, mode.result
    penalty, old, pearson = objective.penalty, objective.loss.dispersion, result.last.pearson
    assert result.curvature
    if dispersion.earlier is not None and penalty.earlier:
        moved = penalty.earlier.around(result.point).value - penalty.earlier.value
        pearson += max(0.0, dispersion.earlier + 2 * old * moved)
    used = effective_parameters(objective.factor(result.curvature), penalty.precision, 1)
    # The floor keeps the solver clear of rounding. Without a prior it need not bias the report.
    floor = dispersion.floor * (1e-20 if final and not penalty.pull.any() else 1)
    spare = dispersion.observations - used + (dispersion.guess > 0)
    new = max((pearson + dispersion.guess) / spare, floor) if spare > 0.1 else old
    # A prior given as a matrix does not scale with the dispersion. Earlier rows do.
    fixed = penalty.earlier if dispersion.earlier is None else None
    evidence = result.evidence * (old / new)
    if fixed:
        evidence += fixed * (1 - old / new)
    elif penalty.earlier:
        penalty = replace(penalty, earlier=penalty.earlier * (old / new))
    value, gradient = penalty.added_to(evidence)
    last = replace(result.last, value=value, gradient=gradient, evidence=evidence)
    value = penalty.added_to(evidence.around(result.point))[0]
    result = replace(result, last=last, curvature=evidence.curvature, value=value)
    objective = replace(objective, loss=replace(objective.loss, dispersion=new), penalty=penalty)
    return replace(mode, objective=objective, result=result, pearson=pearson)
