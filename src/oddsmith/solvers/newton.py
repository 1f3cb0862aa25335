"""Damped Newton, which is iteratively reweighted least squares."""

import math
from dataclasses import replace

from oddsmith.arrays import Floats
from oddsmith.objectives import Evaluation, HessianRequest, Objective
from oddsmith.solvers.descent import Method


class Newton(Method):
    """Where the observed curvature fails, one step of Fisher scoring takes its place."""

    gather: HessianRequest
    max_steps = 200

    def __init__(self, gather: HessianRequest, point_only: bool = False) -> None:
        """With `point_only`, the last curvature is not wanted, so it may lie further back."""
        self._point_only = point_only
        self.gather = self._usual = gather
        self._was_safe = False
        self._last_decrease = math.inf

    def direction(self, objective: Objective, here: Evaluation) -> Floats:
        assert here.expansion.curvature
        self._was_safe, self.gather = self.gather.expected, self._usual
        return -objective.inverse(here.expansion.curvature).solve(here.gradient)

    def settled(
        self, objective: Objective, here: Evaluation, predicted_decrease: float, tolerance: float
    ) -> bool:
        at_rounding = self._last_decrease <= predicted_decrease < 1e-7
        # Convergence is quadratic, so the last two gains foretell what this step will leave.
        left = (
            predicted_decrease * (predicted_decrease / self._last_decrease) ** 2
            if self._last_decrease < math.inf
            else math.inf
        )
        self._last_decrease = predicted_decrease or math.inf
        foreseen = self._point_only and predicted_decrease < 1e-4 and left < 1e-11
        return predicted_decrease <= tolerance or at_rounding or foreseen

    def recover(self) -> bool:
        self.gather = replace(self._usual, expected=True)
        return not self._was_safe
