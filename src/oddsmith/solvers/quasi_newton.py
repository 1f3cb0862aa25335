"""L-BFGS on the exact gradient, preconditioned by as little curvature as will do."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance, Diagonal, Kronecker, LowRank
from oddsmith.covariance.full import Cholesky
from oddsmith.objectives import Evaluation, HessianRequest, Objective
from oddsmith.solvers.descent import Method, Result


class Preconditioner(NamedTuple):
    """A curvature, and what it costs in passes over the rows."""

    gather: HessianRequest
    cost: float


class _Memory:
    """The last few steps, and how the gradient turned over each."""

    def __init__(self) -> None:
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=10)
        self._before: Evaluation | None = None

    def note(self, here: Evaluation) -> None:
        before, self._before = self._before, here
        if before and before.point is not here.point:
            step, turn = here.point - before.point, here.gradient - before.gradient
            if (secant := float(np.vdot(step, turn))) > 0:
                self.pairs.append((step, turn, secant))

    def interrupt(self) -> None:
        """The next gradient is of another function, so it makes no pair."""
        self._before = None

    def solve(self, gradient: Floats, covariance: Covariance) -> Floats:
        """Nocedal's two loops, around `covariance`."""
        vector, shares = gradient.copy(), []
        for step, turn, secant in reversed(self.pairs):
            shares.append(np.vdot(step, vector) / secant)
            vector -= shares[-1] * turn
        vector = covariance.solve(vector)
        if self.pairs:
            _, turn, secant = self.pairs[-1]
            vector *= secant / np.vdot(turn, covariance.solve(turn))
        for (step, turn, secant), share in zip(self.pairs, reversed(shares), strict=True):
            vector += (share - np.vdot(turn, vector) / secant) * step
        return vector


@dataclass
class _Spell:
    """The steps under one curvature, which was gathered where the objective was `value`."""

    covariance: Covariance
    value: float
    crude: bool
    erratic: bool  # its gains may drop tenfold for a step, with the gap hardly less
    blurred: bool  # float32's rounding may pass for curvature between collinear columns
    decreases: list[float] = field(default_factory=list)

    def rate(self, otherwise: float) -> float:
        """The worse of the last step's contraction and the last five's."""
        decreases = self.decreases[-6:]
        if len(decreases) < 2 or min(decreases[:-1]) == 0:
            return otherwise
        recent = (decreases[-1] / decreases[0]) ** (1 / (len(decreases) - 1))
        return min(0.98, max(decreases[-1] / decreases[-2], recent))

    def pace(self, rate: float) -> float:
        """The contraction to plan by in a long spell, where one poor step says little."""
        now, then = max(self.decreases[-2:]), max(self.decreases[-16:-14])
        return min(rate, float((now / then) ** (1 / 14))) if then else rate

    def left(self, rate: float) -> float:
        """Gains shrink geometrically, so what is left after this step is the series' tail."""
        tail = (8 if self.crude else 3) * rate / (1 - rate)
        floor = self.decreases[-2:][0] / 4 if self.erratic else 0
        return max(floor, self.decreases[-1] * min(max(tail, 1 / 30), 100))


class QuasiNewton(Method):
    """It climbs a `schedule` of dearer curvatures while progress is too slow to do without.

    It waits until it has spent about as much as the next rung costs, so that it never pays much
    more than the best choice in hindsight. The top rung is taken again as often as it helps.
    """

    max_steps = 2000

    def __init__(self, schedule: Sequence[Preconditioner], after: Result | None = None) -> None:
        """`after` is the result for a similar objective, whose curvature serves again."""
        self._schedule, self._stage = schedule, 0
        self.gather, self._last_decrease = schedule[0].gather, math.inf
        if after and after.curvature:
            self.gather, self.curvature, self.rate = None, after.curvature, after.rate
            self._last_decrease = after.predicted_decrease or math.inf
            structures = [preconditioner.gather.structure for preconditioner in schedule]
            self._stage = (
                structures.index(after.curvature.structure)
                if after.curvature.structure in structures
                else 0
            )
        self._memory = _Memory()
        self._spell: _Spell | None = None

    def direction(self, objective: Objective, here: Evaluation) -> Floats:
        self._memory.note(here)
        single = bool(self.gather and self.gather.single)
        known, self.curvature, self.gather = self.curvature, None, None
        if curvature := here.expansion.curvature or known:
            if curvature.exact:
                self._memory.pairs.clear()
            if isinstance(curvature, Diagonal) and self._schedule[-1].gather.structure is LowRank:
                curvature = curvature.evened()
            self._spell = None  # it stays so if the curvature is indefinite
            covariance = objective.inverse(curvature)
            erratic = isinstance(curvature, Kronecker) and curvature.span is None
            crude, dense = isinstance(curvature, Diagonal), objective.loss.data.profile.dense
            blurred = (
                single and isinstance(covariance, Cholesky) and covariance.least_pivot(dense) < 1e-6
            )
            self._spell = _Spell(covariance, here.value, crude, erratic, blurred)
        if self._spell is None:
            return np.full_like(here.point, np.nan)
        return -self._memory.solve(here.gradient, self._spell.covariance)

    def settled(
        self, objective: Objective, here: Evaluation, predicted_decrease: float, tolerance: float
    ) -> bool:
        spell, following = self._spell, self._following()
        assert spell
        spell.decreases.append(predicted_decrease)
        # An inherited rate may be too hopeful, which the first gain shows beside the last one.
        self.rate = spell.rate(min(0.98, max(self.rate, predicted_decrease / self._last_decrease)))
        self._last_decrease = math.inf
        if spell.blurred:
            self._stage = len(self._schedule) - 2
            self._advance()
            return False
        left = max(spell.left(self.rate), self._hidden(objective, here, spell))
        if left <= tolerance:
            return True
        exact = following.gather.structure.exact
        wait = max(2, following.cost / 2, 0 if exact else 2 ** (self._stage + 1))
        pace = spell.pace(self.rate) if 20 <= len(spell.decreases) < following.cost else self.rate
        steps_left = math.log(max(predicted_decrease, left) / tolerance) / -math.log(
            max(pace, 1e-9)
        )
        # Far from the optimum the curvature is still changing, so a cheap one always pays. Where
        # each weight has its own few rows, a small total gain can be a long way.
        far = max(
            here.point.size, 0 if objective.loss.data.profile.sparse else abs(here.value) / 50
        )
        eager = exact and following.cost < 1.5 and predicted_decrease > far
        if eager or (len(spell.decreases) >= wait and steps_left > following.cost + 3):
            self._advance()
        return False

    def _hidden(self, objective: Objective, here: Evaluation, spell: _Spell) -> float:
        """A poor curvature can hide part of the gap, but the prior's alone bounds it.

        The bound is near the truth only in directions of which the rows say nothing. Those are
        the rule with more columns than rows, and common as classes part and curvature vanishes.
        """
        data = objective.loss.data
        slopes = slice(1, data.profile.width)  # any curvature has the rest nearly right
        precision, gradient = objective.penalty.precision[slopes], here.gradient[:, slopes]
        best = self._schedule[-1].gather.structure
        poor = spell.crude or 0 < here.value < spell.value / 2
        parted = 0 < here.value < 0.02 * data.total_weight
        if best.exact and not precision.all():
            return math.inf if poor else 0.0
        if not (poor or best is LowRank or (parted and data.n_rows < 10 * len(precision))):
            return 0.0
        bound = (gradient**2 / np.where(precision > 0, precision, np.inf)).sum() / 2
        return float(bound) / (1 if best is LowRank or parted else 30)

    def carry_over(self) -> None:
        """Keep what it has learnt, for an objective that differs by rounding."""
        self._memory.interrupt()

    def _following(self) -> Preconditioner:
        return self._schedule[min(self._stage + 1, len(self._schedule) - 1)]

    def _advance(self) -> None:
        self.gather = self._following().gather
        self._stage += 1

    def recover(self) -> bool:
        fresh = not self._memory.pairs and not (self._spell and len(self._spell.decreases) > 1)
        tried_all = fresh and self._stage >= len(self._schedule) - 1
        self._memory.pairs.clear()
        self._advance()
        return not tried_all
