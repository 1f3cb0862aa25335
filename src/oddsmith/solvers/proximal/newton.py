"""Proximal Newton on a working set, one rate after another."""

import math
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.solvers.descent import StartError, Status
from oddsmith.solvers.proximal.quadratics import Columnwise
from oddsmith.solvers.proximal.working import Evaluation, WorkingSet

MAX_STEPS = 200

EXACT = 1e-20
"""A tolerance that leaves about ten digits of each gradient."""


@dataclass(frozen=True)
class Solution:
    """`point` is the flattened coefficients, and then any ancillary parameters."""

    rate: float
    point: Floats
    loss: float
    gradient: Floats | None = None  # of the loss, if it is known beyond the working set
    status: Status = Status.CONVERGED
    history: tuple[float, ...] = ()


class ProximalNewton:
    """A step's size is sᵀHs / 2. The last is taken on trust, once the sizes of earlier ones show
    that it leaves less than the tolerance.

    A Hessian is gathered again when the steps that a new one might have saved have cost as much.
    """

    def __init__(self, working: WorkingSet, start: Floats) -> None:
        self.working, self.norms, self.model = working, working.norms, working.model
        self._here = working.evaluate(start[self.norms.index], renew=True)
        if not math.isfinite(self._here.loss):
            raise StartError
        self._solved: list[tuple[float, Floats]] = []
        self._wasted = 0
        # The ratio of the next step's size to a correction's, and to a step's from another rate.
        self._contraction, self._foresight = 0.1, (1.0, math.inf)

    def solve(self, rate: float, tolerance: float) -> Solution:
        plan, history = self.working.plan, [self._objective(self._here, rate)]
        if (guess := self._guess(rate)) and self._objective(guess, rate) < history[0]:
            self._here = guess
            history.append(self._objective(guess, rate))
        last, status = math.inf, Status.STEP_LIMIT
        for step in range(len(history) - 1, plan.max_steps or MAX_STEPS):
            here = self._here
            point, size = self.model.minimum(here.point, here.gradient, rate, tolerance / 30)
            linear = float(here.gradient @ (point - here.point))
            creeping = size < 1e-14 and (size >= last or step > MAX_STEPS / 2)  # on rounding
            if self._left(step, size, last) <= tolerance or creeping:
                return self._solution(rate, point, here.loss + linear + size, history)
            self._wasted += step > 0
            renew = self._wasted >= self.working.hessian_passes
            if there := self._search(point, rate, linear, renew):
                if not renew:
                    self.model.learn(there.point - here.point, there.gradient - here.gradient)
                self._here, self._wasted, last = there, self._wasted * (not renew), size
                history.append(self._objective(there, rate))
            elif self.working.single or self._wasted > 1:
                self.working.single, self._wasted, last = False, 0, math.inf
                self._here = self.working.evaluate(here.point, renew=True)
            else:  # rounding in the loss hides so small a gain
                status = Status.CONVERGED if size < 1e-7 else Status.NO_DESCENT
                break
        found = self._solution(rate, self._here.point, self._here.loss, history)
        return replace(found, status=status)

    def _left(self, step: int, size: float, last: float) -> float:
        """What a step of that `size` would leave, after one of the size `last`."""
        if not self.working.loss.likelihood.unbounded:
            return size
        if not step:  # with plentiful rows, the model's error grows as a power of the step
            plan, (ratio, measured_at) = self.working.plan, self._foresight
            if not (plan.quadratic or plan.n_rows > 200 * len(self.norms.index)):
                return size
            return size * min(1.0, 5 * ratio * max(1.0, size / measured_at) ** 1.5)
        if step == 1 and last < math.inf:
            self._foresight = size / last, last
        elif last < math.inf:
            self._contraction = min(max(size / last, 0.3 * self._contraction, 1e-3), 1.0)
        return size * max(self._contraction, min(size / last, 1.0))

    def _guess(self, rate: float) -> Evaluation | None:
        """Where the model's minimum takes many reads, the line through the last two solutions."""
        if not isinstance(self.model, Columnwise) or len(self._solved) < 2:
            return None
        (higher, before), (high, point) = self._solved
        if not 0 < rate < high < higher:
            return None
        share = math.sqrt(rate / high) * math.log(rate / high) / math.log(high / higher)
        guess = self.norms.projected(point + min(share, 1.0) * (point - before), point)
        return self.working.evaluate(guess, renew=True)

    def _objective(self, here: Evaluation, rate: float) -> float:
        return here.loss + self.norms.value(here.point, rate)

    def _search(self, point: Floats, rate: float, linear: float, renew: bool) -> Evaluation | None:
        """Backtrack until Armijo's condition holds, to within rounding."""
        here, before = self._here, self._objective(self._here, rate)
        promised = before - (here.loss + linear + self.norms.value(point, rate))
        rounding, step = 1e-13 * (abs(here.loss) + abs(before)), point - here.point
        for length in 0.4 ** np.arange(25):
            there = self.working.evaluate(
                point if length == 1 else here.point + length * step, renew
            )
            if self._objective(there, rate) <= before + rounding - 1e-4 * length * promised:
                return there
            self._wasted += 1
        return None

    def _solution(self, rate: float, point: Floats, loss: float, history: list[float]) -> Solution:
        self._solved = [*self._solved[-1:], (rate, point)]
        history.append(loss + self.norms.value(point, rate))
        whole = self.working.whole(point)
        return Solution(rate, whole, loss, self._here.whole, history=tuple(history))
