"""The mode under a fixed prior, which may lie on the edge of a link's range.

A count of zero is fitted best by a mean of zero, and an event by a probability of one, so nothing
in their loss holds a fit off the edge. Moving each target a share ε of the way to the targets'
mean adds exactly a log barrier of weight ε. This is an interior-point method, then, and for risk
ratios it is the COPY method of Deddens, Petersen and Lei (2003).
"""

import contextlib
import math
from dataclasses import replace
from functools import partial

from oddsmith.arrays import Floats, total
from oddsmith.covariance import IndefiniteError
from oddsmith.designs import Rows
from oddsmith.objectives import HessianRequest, Objective
from oddsmith.solvers.descent import Result
from oddsmith.solvers.joint import jointly
from oddsmith.solvers.plan import Plan
from oddsmith.solvers.projected import constrained_mode
from oddsmith.solvers.rounding import by_way_of_rounding

PATIENCE = 30
"""A search that takes more steps than this is probably creeping along the edge."""

BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)


def find_mode(
    plan: Plan, objective: Objective, start: Floats, after: Result | None = None, hold: bool = False
) -> Result:
    """Unless the plan wants the point only, the result has a positive curvature of all rows there.

    `after` is the result for a similar objective, whose curvature serves again. Ancillary
    parameters are found too, unless it is to `hold` them.
    """
    if objective.loss.likelihood.ancillary is not None and not hold:
        return jointly(partial(_search, after=after), plan, objective, start)
    hurried = plan.max_steps and plan.max_steps <= PATIENCE
    if objective.loss.likelihood.unbounded or hurried or not plan.structure.exact:
        return _search(plan, objective, start, after)
    with contextlib.suppress(IndefiniteError):
        result = _search(replace(plan, max_steps=PATIENCE), objective, start, after)
        if result.converged and _is_inside(objective, result.point + 10 * result.step):
            return result
    plan, data = replace(plan, near_edge=True), objective.loss.data
    mean = data.sweep(lambda rows: total(rows.target, rows.weight)) / data.total_weight
    for barrier in BARRIERS:
        source = data.source.map(partial(_shrunk, mean, barrier))
        loss = replace(objective.loss, data=replace(data, source=source))
        result = _search(plan, replace(objective, loss=loss), start, None)
        if not result.converged:
            return result
        step, start = result.point - start, result.point
    # A row that the barrier holds came a hundred times nearer to the edge in the last stage.
    return replace(result, on_edge=not _is_inside(objective, start + step))


def _search(plan: Plan, objective: Objective, start: Floats, after: Result | None) -> Result:
    if plan.constraints:
        result = constrained_mode(plan, objective, start, after)
    else:  # with slack, the Hessian is gathered a step early, and its Newton step does the rest
        tolerance = max(plan.tolerance, 2 * plan.slack)
        quick = None if after else by_way_of_rounding(plan, objective, start, tolerance)
        result = quick or plan.minimise(objective, start, tolerance, after)
        if not plan.point_only:
            result = plan.finish(objective, result, max(plan.tolerance, plan.slack))
    if plan.point_only or (result.converged and (plan.concave or _is_definite(objective, result))):
        return result
    last = objective.evaluate(result.point, HessianRequest(plan.structure, expected=True))
    return replace(result, last=last, curvature=last.expansion.curvature)


def _is_definite(objective: Objective, result: Result) -> bool:
    """A likelihood that is not concave can end on a ridge. Its expected curvature then serves."""
    try:
        return bool(result.curvature and objective.inverse(result.curvature))
    except IndefiniteError:
        return False


def _shrunk(mean: float, share: float, rows: Rows) -> Rows:
    return replace(rows, target=rows.target + share * (mean - rows.target))


def _is_inside(objective: Objective, point: Floats) -> bool:
    return math.isfinite(objective.evaluate(point).value)
