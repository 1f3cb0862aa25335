"""The one loop. Each method supplies a direction and says when it is near enough."""

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import Curvature, IndefiniteError
from oddsmith.objectives import Evaluation, HessianRequest, Objective, Quadratic

Watch = Callable[[int, Floats, float], None]
"""Is shown each step's number, direction and gain. It ends the search by raising."""


class Status(enum.Enum):
    CONVERGED = "it converged"
    STEP_LIMIT = "it reached the step limit"
    NO_DESCENT = "no step lowered the objective"


class StartError(ArithmeticError):
    """The objective is not finite, or is past a ceiling, where the search was to start."""


@dataclass(frozen=True)
class Result:
    """On convergence `point` is one `step` past `last`, and `value` is as predicted for it."""

    point: Floats
    value: float
    status: Status
    history: tuple[float, ...]
    last: Evaluation
    step: Floats
    curvature: Curvature | None  # the latest that was gathered
    rate: float  # how the gain was shrinking from step to step
    on_edge: bool = False  # of the link's range

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def predicted_decrease(self) -> float:
        """That of the last step."""
        return self.history[-2:][0] - self.history[-1]

    @property
    def expansion(self) -> Quadratic:
        return replace(self.last.expansion, curvature=self.curvature)

    @property
    def ancillary(self) -> Floats | None:
        """The likelihood's ancillary parameters at the `point`."""
        border = self.last.expansion.border
        return border.values if border else None


class Method(ABC):
    """`gather` is the curvature that the method wants with the next evaluation."""

    gather: HessianRequest | None
    max_steps: int
    rate = 0.95
    curvature: Curvature | None = None  # known from the start
    confined = False  # whether it may go no further than the end of a step

    @abstractmethod
    def direction(self, objective: Objective, here: Evaluation) -> Floats: ...

    @abstractmethod
    def settled(
        self, objective: Objective, here: Evaluation, predicted_decrease: float, tolerance: float
    ) -> bool:
        """Whether a last step with this decrease ends within `tolerance` of the optimum."""

    @abstractmethod
    def recover(self) -> bool:
        """Ask for a safer curvature after a failure, if there is one."""


def minimise(
    objective: Objective,
    start: Floats,
    method: Method,
    tolerance: float,
    max_steps: int,
    watch: Watch | None = None,
    ceiling: float = math.inf,
) -> Result:
    """The gain is half the squared Newton decrement, so stopping does not depend on units."""
    here = objective.evaluate(start, method.gather)
    if not _is_finite(here) or here.value > ceiling:
        raise StartError
    history, curvature, step = [here.value], method.curvature, np.zeros_like(start)

    def result(status: Status, point: Floats) -> Result:
        return Result(
            point, history[-1], status, tuple(history), here, step, curvature, method.rate
        )

    def arrived(predicted_decrease: float) -> Result:
        """The last step is taken on trust, unless it could leave the link's domain."""
        point = here.point + step
        if not (objective.loss.likelihood.unbounded or _is_finite(objective.evaluate(point))):
            return result(Status.CONVERGED, here.point)
        history.append(here.value - predicted_decrease)
        return result(Status.CONVERGED, point)

    while True:
        curvature = here.expansion.curvature or curvature
        try:
            step = method.direction(objective, here)
            predicted_decrease = -float(np.vdot(here.gradient, step)) / 2
        except IndefiniteError:
            predicted_decrease = math.nan
        if watch:
            watch(len(history), step, predicted_decrease)
        if predicted_decrease > -tolerance and method.settled(
            objective, here, abs(predicted_decrease), tolerance
        ):
            return arrived(abs(predicted_decrease))
        if len(history) > max_steps:
            return result(Status.STEP_LIMIT, here.point)
        length = 1.0
        from_null = len(history) == 1 and not (method.confined or start[:, 1:].any())
        if from_null and predicted_decrease > 0:
            loss = objective.loss
            length = loss.likelihood.first_step(2 * predicted_decrease / loss.data.total_weight)
        if predicted_decrease > 0 and (
            there := search(
                objective, here, length * step, length * predicted_decrease, method.gather
            )
        ):
            here = there
            history.append(here.value)
        elif method.recover():
            here = objective.evaluate(here.point, method.gather)
        elif (
            0 < predicted_decrease < 1e-6
        ):  # rounding in the loss hides so small a gain, but not its gradient
            return arrived(predicted_decrease)
        else:
            return result(Status.NO_DESCENT, here.point)


def search(
    objective: Objective,
    here: Evaluation,
    step: Floats,
    predicted_decrease: float,
    gather: HessianRequest | None,
) -> Evaluation | None:
    """Backtrack on the true objective until Armijo's condition holds, to within rounding."""
    length, rounding = 1.0, 1e-14 * abs(here.value)
    for _ in range(60):
        there = objective.evaluate(here.point + length * step, gather)
        rise, promised = there.value - here.value, 2 * predicted_decrease * length
        if not _is_finite(there):
            length *= 0.3 if length > 0.01 else 0.03
        elif rise <= rounding - 1e-4 * promised:
            return there
        elif promised < rounding:
            break
        else:
            length *= min(0.5, max(0.1, promised / (2 * (rise + promised))))
    return None


def _is_finite(evaluation: Evaluation) -> bool:
    return math.isfinite(evaluation.value + evaluation.gradient.sum())
