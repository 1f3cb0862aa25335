"""The mode, found together with what else must be learnt: dispersion, a nuisance, the prior.

Those are revised on the quadratic model that the last solve left, and the rows are read again
only to finish at the optimum for the revised values.
"""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.bayes.anderson import Anderson
from oddsmith.bayes.learnt import HeavyTailed, LearntPrior
from oddsmith.bayes.nuisance import Nuisance, revise_nuisance
from oddsmith.bayes.skew import needs_stretch, stretch
from oddsmith.objectives import Objective
from oddsmith.objectives.curvature import Diagonal, Factor
from oddsmith.solvers import Plan, Result, Status

MAX_ROUNDS = 100


@dataclass(frozen=True)
class Dispersion:
    """Pearson's estimate. `earlier` is the statistic of rows that the penalty stands for."""

    observations: float
    floor: float
    earlier: float | None = None


@dataclass(frozen=True)
class Mode:
    objective: Objective
    result: Result
    nuisance: Nuisance | None = None
    pearson: float = 0.0


def effective_parameters(factor: Factor, precision: Floats, outputs: int) -> float:
    """How many weights the data determine: γ of PRML 3.5.3."""
    free = precision < np.inf
    count = max(1, outputs - 1) * int(free.sum())
    if not precision[free].any():
        return count
    return float(count - factor.variances().sum(axis=0)[free] @ precision[free])


def find_mode(
    plan: Plan,
    objective: Objective,
    start: Floats,
    tolerance: float,
    prior: LearntPrior | None = None,
    dispersion: Dispersion | None = None,
) -> Mode:
    if prior or dispersion or objective.loss.likelihood.nuisance is not None:
        mode = _learn(replace(plan, solver="auto"), objective, start, tolerance, prior, dispersion)
        # One solve of the final objective is cheap here, or is what the user asked to see.
        if mode.result.converged and (plan.solver != "auto" or (prior and plan.pass_cost < 1e5)):
            again = plan.minimise(mode.objective, mode.objective.penalty.admit(start), tolerance)
            mode = replace(mode, result=again)
    else:
        mode = Mode(objective, plan.minimise(objective, start, tolerance))
    if not plan.point_only:
        mode = replace(mode, result=plan.finish(mode.objective, mode.result, tolerance))
    if dispersion and mode.result.converged:
        return _with_dispersion(mode, dispersion, final=True)
    return mode


def _learn(
    plan: Plan,
    objective: Objective,
    start: Floats,
    tolerance: float,
    prior: LearntPrior | None,
    dispersion: Dispersion | None,
) -> Mode:
    thorough, rough = tolerance < 1e-6, max(tolerance, start.size / 100)
    widens = isinstance(prior, HeavyTailed) and plan.outputs > 1 and needs_stretch(objective)
    # With an exact curvature one round is usually the last, so it may as well finish.
    finishing = plan.form.exact and not widens
    mode, mixer = (
        Mode(objective, plan.minimise(objective, start, 1e-3 if thorough else rough)),
        Anderson(3),
    )
    history, change = mode.result.history, 0.0

    def solved(revised: Mode, start: Floats, exactness: float) -> Mode:
        nonlocal history
        result = plan.minimise(revised.objective, start, exactness, revised.result)
        history = history[:-1] + result.history
        return replace(revised, result=result)

    for round_ in range(MAX_ROUNDS):
        if not mode.result.converged:
            break
        revised, start, change = _revise(plan, mode, prior, dispersion, mixer, tolerance)
        if thorough:  # a round need be no more exact than the values that it is solved for
            mode = solved(
                revised, start, max(tolerance, 1e-4 * min(change, 1) ** 2 * (change > 1e-7))
            )
        else:
            mode = solved(revised, start, tolerance if finishing else rough / 10)
        if change < 1e-7 or (not thorough and _near_enough(mode, change, round_, rough)):
            break
    else:
        if change > 0.05:
            mode = replace(mode, result=replace(mode.result, status=Status.STEP_LIMIT))
    if mode.result.converged and not finishing:
        mode = solved(_widened(mode) if widens else mode, mode.result.point, tolerance)
    return replace(mode, result=replace(mode.result, history=history))


def _widened(mode: Mode) -> Mode:
    """Laplace's evidence sizes softmax's prior for the mode, and the weights lie beyond it.

    So the scales are widened once, by (1 + stretch)², which did best on held-out rows of real and
    simulated tables. Iterating would not settle, because Laplace's covariance, from which the
    stretch is found, overstates the posterior's more as the prior widens.
    """
    objective, result, penalty = mode.objective, mode.result, mode.objective.penalty
    assert result.curvature
    share = stretch(
        objective, result.point, result.point - penalty.mean, objective.factor(result.curvature)
    )
    precision = np.append(penalty.precision[0], penalty.precision[1:] / (1 + min(share, 0.5)) ** 4)
    return replace(
        mode, objective=replace(objective, penalty=replace(penalty, precision=precision))
    )


def _near_enough(mode: Mode, change: float, round_: int, rough: float) -> bool:
    """On a large problem it is enough that the quadratic model foretold the new optimum."""
    exact = mode.result.curvature and mode.result.curvature.exact
    if mode.nuisance:
        return mode.nuisance.gain < 0.02
    surprise = mode.result.history[0] - mode.result.value
    return surprise < (5 if exact else 0.2) * rough or change < 0.05 or round_ >= 9


def _revise(
    plan: Plan,
    mode: Mode,
    prior: LearntPrior | None,
    dispersion: Dispersion | None,
    mixer: Anderson,
    tolerance: float,
) -> tuple[Mode, Floats, float]:
    """New values, the optimum that is foretold for them, and how far they moved."""
    thorough, change = tolerance < 1e-6, 0.0
    crude = isinstance(mode.result.curvature, Diagonal) and plan.form is not Diagonal
    if (thorough and not mode.result.last.evidence.curvature) or crude:
        mode = replace(mode, result=plan.finish(mode.objective, mode.result, tolerance))
    start = mode.result.point
    if dispersion:
        before, mode = mode.objective.loss.dispersion, _with_dispersion(mode, dispersion)
        change = abs(np.log(mode.objective.loss.dispersion / before))
    objective, evidence = mode.objective, mode.result.evidence
    assert evidence.curvature
    if not evidence.curvature.exact:
        evidence.point = start
    if prior:
        state = prior.state
        prior.tune(evidence, 2e-8 if thorough else 0.02)
        change = max(change, np.abs(prior.state - state).max(initial=0))
        if thorough and change < 0.1:
            prior.state = mixer.following(state, prior.state)
        objective = replace(objective, penalty=prior.penalty())
        start = objective.penalty.admit(start)
    if (prior or dispersion) and objective.loss.likelihood.unbounded and evidence.curvature.exact:
        foretold = objective.penalty.minimum(evidence, objective.factor(evidence.curvature))
        start = foretold if not thorough or change < 0.1 else start
    nuisance = None
    if objective.loss.likelihood.nuisance is not None:
        nuisance, objective = revise_nuisance(objective, mode.result)
        change = max(change, abs(nuisance.step) if nuisance.gain > 1e-12 else 0)
    return replace(mode, objective=objective, nuisance=nuisance), start, change


def _with_dispersion(mode: Mode, dispersion: Dispersion, final: bool = False) -> Mode:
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
    spare = dispersion.observations - used
    new = max(pearson / spare, floor) if spare > 0.1 else old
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
