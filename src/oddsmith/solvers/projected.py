"""Newton's method under linear constraints: each step ends at the allowed point that is nearest to
Newton's own, in the Hessian's metric. That is the proximal Newton step for a set."""

import math
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance, IndefiniteError
from oddsmith.objectives import Evaluation, HessianRequest, Objective
from oddsmith.objectives.constraints import Constraints
from oddsmith.solvers.descent import Result, StartError, minimise
from oddsmith.solvers.newton import Newton
from oddsmith.solvers.plan import Plan

SLOW = 0.02
"""A Hessian serves again while each step's gain is at most this share of the last."""


class ProjectedNewton(Newton):
    confined = True
    gather: HessianRequest | None  # type: ignore[assignment]

    def __init__(self, plan: Plan, constraints: Constraints, after: Result | None) -> None:
        super().__init__(HessianRequest(plan.structure), plan.point_only)
        self._constraints = constraints
        self._inverse: Covariance | None = None
        self._thrifty = plan.concave and plan.tolerance > 1e-7 and not plan.near_edge
        self.end: Floats = np.zeros(0)  # of the last step
        if self._thrifty and after and after.curvature:
            self.gather, self.curvature = None, after.curvature

    def direction(self, objective: Objective, here: Evaluation) -> Floats:
        self._was_safe, self.gather = bool(self.gather and self.gather.expected), self._usual
        if here.expansion.curvature or not self._inverse:
            self.curvature = here.expansion.curvature or self.curvature
            assert self.curvature
            self._inverse = objective.inverse(self.curvature)
        newton = here.point - self._inverse.solve(here.gradient)
        self.end = self._constraints.snapped(*self._constraints.nearest(newton, self._inverse))
        # What is held keeps its gradient, whose rounding can hide the last step's gain.
        step, sizes = self.end - here.point, np.abs(here.point) + np.abs(newton)
        hidden = abs(np.vdot(here.gradient, step)) < 1e-14 * np.vdot(np.abs(here.gradient), sizes)
        return 0 * step if hidden and self._constraints.allow(here.point) else step

    def settled(
        self, objective: Objective, here: Evaluation, predicted_decrease: float, tolerance: float
    ) -> bool:
        rate = predicted_decrease / self._last_decrease
        last = predicted_decrease * (rate or SLOW) < tolerance and not self._point_only
        if self._thrifty and rate < SLOW and not last:
            self.gather = None
        near = super().settled(objective, here, predicted_decrease, tolerance)
        return near and bool(here.expansion.curvature or self._point_only)


def constrained_mode(
    plan: Plan, objective: Objective, start: Floats, after: Result | None = None
) -> Result:
    """The `start` need not be allowed."""
    assert plan.constraints
    constraints = plan.constraints.padded(start.size)
    method = ProjectedNewton(plan, constraints, after)
    if not constraints.allow(start):
        start = _allowed(objective, start, method)
    steps = plan.max_steps or method.max_steps
    result = minimise(objective, start, method, plan.tolerance, steps, plan.watch, plan.ceiling)
    took_last_step = result.converged and np.array_equal(
        result.point, result.last.point + result.step
    )
    return replace(result, point=method.end) if took_last_step else result


def _allowed(objective: Objective, point: Floats, method: ProjectedNewton) -> Floats:
    """The end of the first whole step. One is cut short only to stay in the link's domain."""
    here = objective.evaluate(point, method.gather)
    for _ in range(50):
        if not math.isfinite(here.value + here.gradient.sum()):
            break
        try:
            step, length = method.direction(objective, here), 1.0
        except IndefiniteError:
            if not method.recover():
                raise
            here = objective.evaluate(here.point, method.gather)
            continue
        if objective.loss.likelihood.unbounded:
            return method.end
        while length > 1e-9 and not math.isfinite(
            objective.evaluate(here.point + length * step).value
        ):
            length /= 2
        if length == 1:
            return method.end
        here = objective.evaluate(here.point + length * step, method.gather)
    raise StartError
