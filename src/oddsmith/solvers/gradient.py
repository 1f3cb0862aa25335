"""Gradient descent, on standardised columns."""

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance, Diagonal
from oddsmith.objectives import Evaluation, HessianRequest, Objective
from oddsmith.solvers.descent import Method


class GradientDescent(Method):
    """w ← w − η∇E, with Barzilai and Borwein's η as the line search's first try.

    A small gradient does not show that the optimum is near, so every tenth step gathers a
    curvature, `judge`, and stopping is by the Newton decrement like any other method's.
    """

    max_steps = 100_000

    def __init__(self, judge: HessianRequest, tolerance: float) -> None:
        self.gather = HessianRequest(Diagonal, expected=True)
        self._judge, self._tolerance = judge, tolerance
        self._units: Covariance | None = None
        self._before: Evaluation | None = None
        self._steps, self._done = 0, False

    def direction(self, objective: Objective, here: Evaluation) -> Floats:
        curvature, before, rate = here.expansion.curvature, self._before, 1.0
        self._before, self._steps = here, self._steps + 1
        self.gather = self._judge if self._steps % 10 == 0 else None
        if self._units is None:
            assert curvature
            self._units = objective.inverse(curvature)
        elif curvature:
            last = -objective.inverse(curvature).solve(here.gradient)
            self._done = -np.vdot(last, here.gradient) / 2 <= self._tolerance
            if self._done:
                return last
        if before:
            turn = here.gradient - before.gradient
            if (secant := np.vdot(here.point - before.point, turn)) > 0:
                rate = float(secant / np.vdot(turn, self._units.solve(turn)))
        return -rate * self._units.solve(here.gradient)

    def settled(
        self, objective: Objective, here: Evaluation, predicted_decrease: float, tolerance: float
    ) -> bool:
        return self._done or predicted_decrease == 0

    def recover(self) -> bool:
        return False
