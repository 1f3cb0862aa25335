"""Maximum likelihood of what is estimated beside the coefficients, in turn with them."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.designs import Rows
from oddsmith.likelihoods import LabelNoise
from oddsmith.objectives import Loss, NuisanceDerivatives, Objective
from oddsmith.priors import NoiseRatePrior
from oddsmith.solvers import Plan, Result, find_mode

MAX_ROUNDS = 100
FARTHEST = 14.0


def with_nuisance(
    plan: Plan, objective: Objective, mode: Result
) -> tuple[Objective, Result, float, Floats]:
    """Newton's method on the profile likelihood of a shape or a noise rate.

    It also gives that parameter's variance, and the coefficients' derivative in it.
    """
    step, history = 0.0, mode.history
    for _ in range(MAX_ROUNDS):
        loss, value = objective.loss, objective.loss.likelihood.nuisance
        assert value is not None
        assert mode.curvature
        gradient, curvature, coupling = derivatives(loss, mode.point)
        response = -objective.inverse(mode.curvature).solve(coupling)
        curvature = max(curvature + float(np.vdot(coupling, response)), 1e-300)
        # A step is at most one unit, and at most half of the last if it turns back.
        reach = 1.0 if step * gradient <= 0 else abs(step) / 2
        step = float(np.clip(-gradient / curvature, -reach, reach))
        step = min(max(value + step, -FARTHEST), FARTHEST) - value
        if not mode.converged or -gradient * step < max(plan.tolerance, 1e-12):
            break
        loss = replace(loss, likelihood=loss.likelihood.with_nuisance(value + step))
        objective = replace(objective, loss=loss)
        mode = find_mode(plan, objective, mode.point, mode)
        history = history[:-1] + mode.history
    return objective, replace(mode, history=history), 1 / curvature, response


def derivatives(loss: Loss, point: Floats) -> NuisanceDerivatives:
    likelihood = loss.likelihood

    def block(rows: Rows) -> NuisanceDerivatives:
        a, y = rows.predictor(point), rows.target
        return NuisanceDerivatives.of(
            rows, likelihood, likelihood.terms(a, y), lambda other: other.terms(a, y)
        )

    gradient, curvature, coupling = loss.data.sweep(block, outputs=len(point))
    if isinstance(likelihood, LabelNoise):  # a weak signal leaves the rate undetermined
        _, first, second = NoiseRatePrior().log_density(likelihood.nuisance)
        gradient, curvature = gradient - first, curvature - second
    return NuisanceDerivatives(gradient, curvature, coupling)


def with_pearson(
    plan: Plan, objective: Objective, mode: Result, freedom: float, earlier: float, least: float
) -> tuple[Objective, Result, float]:
    """At Pearson's estimate of the dispersion, with that statistic. `earlier` is its part from the
    rows that the penalty stands for.

    The mode does not depend on the dispersion, but the meaning of the tolerance does.
    """

    def statistic() -> float:
        rows, pearson = objective.penalty.earlier, mode.last.pearson
        moved = rows.around(mode.point).value - rows.value if rows else 0.0
        return pearson + max(0.0, earlier + 2 * objective.loss.dispersion * moved)

    if freedom <= 0.1:
        return objective, mode, statistic()
    if (estimate := max(statistic() / freedom, least)) < objective.loss.dispersion / 4:
        objective, rescaled = _at(objective, mode, estimate)
        again = find_mode(plan, objective, mode.point, rescaled)
        mode = replace(again, history=rescaled.history[:-1] + again.history)
    pearson = statistic()
    # `least` keeps the solver clear of rounding, and need not bias the report.
    return *_at(objective, mode, max(pearson / freedom, 1e-20 * least)), pearson


def _at(objective: Objective, mode: Result, dispersion: float) -> tuple[Objective, Result]:
    ratio, penalty = objective.loss.dispersion / dispersion, objective.penalty
    penalty = replace(penalty, earlier=penalty.earlier and penalty.earlier * ratio)
    expansion, history = mode.expansion * ratio, tuple(value * ratio for value in mode.history)
    last = replace(mode.last, expansion=expansion)
    mode = replace(
        mode, value=history[-1], history=history, last=last, curvature=expansion.curvature
    )
    return Objective(replace(objective.loss, dispersion=dispersion), penalty), mode
