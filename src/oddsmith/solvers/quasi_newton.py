"""L-BFGS on the exact gradient, preconditioned by as little curvature as will do."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.objectives import Evaluation, Gather, Objective
from oddsmith.objectives.curvature import Covariance, Diagonal, LowRank
from oddsmith.solvers.descent import Method, Result


class Rung(NamedTuple):
    """A curvature, and what it costs in passes over the rows."""

    gather: Gather
    cost: float


class QuasiNewton(Method):
    """It climbs a `ladder` of dearer curvatures while progress is too slow to do without.

    It waits until it has spent about as much as the next rung costs, so that it never pays much
    more than the best choice in hindsight. The top rung is taken again as often as it helps.
    """

    max_steps = 2000

    def __init__(
        self, ladder: Sequence[Rung], after: Result | None = None, by_level: bool = False
    ) -> None:
        """`after` is the result for a similar objective, whose curvature serves again.

        With `by_level`, each weight has its own few rows, so a small total gain can be a long way.
        """
        self._ladder, self._rung = ladder, 0
        self.gather = ladder[0].gather
        if after and after.curvature:
            self.gather, self.curvature, self.rate = None, after.curvature, after.rate
            forms = [rung.gather.form for rung in ladder]
            self._rung = forms.index(type(after.curvature)) if type(after.curvature) in forms else 0
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=10)
        self._factor: Covariance | None = None
        self._before: Evaluation | None = None
        self._crude, self._gathered_at, self._hidden = False, 0.0, 0.0
        self._by_level, self._far = by_level, 0.0
        self._gains: list[float] = []  # since the curvature was gathered

    def direction(self, objective: Objective, here: Evaluation) -> Floats:
        if (before := self._before) and before.point is not here.point:
            step, turn = here.point - before.point, here.gradient - before.gradient
            if (bend := float(np.vdot(step, turn))) > 0:
                self._pairs.append((step, turn, bend))
        self._before, self.gather = here, None
        self._far = (
            here.point.size if self._by_level else max(here.point.size, abs(here.value) / 50)
        )
        known, self.curvature = self.curvature, None
        if curvature := here.evidence.curvature or known:
            self._gains.clear()
            if curvature.exact:
                self._pairs.clear()
            self._crude, self._gathered_at = isinstance(curvature, Diagonal), here.value
            if isinstance(curvature, Diagonal) and self._ladder[-1].gather.form is LowRank:
                curvature = curvature.evened()
            self._factor = objective.factor(curvature)
        if self._factor is None:
            return np.full_like(here.point, np.nan)
        self._hidden = self._most_left(objective, here)
        return -self._two_loop(here.gradient, self._factor)

    def _most_left(self, objective: Objective, here: Evaluation) -> float:
        """A poor curvature can hide part of the gap, but the prior's alone bounds it.

        The bound is near the truth only in directions of which the rows say nothing. Those are
        the rule with more columns than rows, and common as classes part and curvature vanishes.
        """
        data, precision = objective.loss.data, objective.penalty.precision[1:]
        best, poor = (
            self._ladder[-1].gather.form,
            self._crude or 0 < here.value < self._gathered_at / 2,
        )
        parted = 0 < here.value < 0.02 * data.total_weight
        if best.exact and not precision.all():
            return math.inf if poor else 0.0
        if not (poor or best is LowRank or (parted and data.n_rows < 10 * len(precision))):
            return 0.0
        bound = (here.gradient[:, 1:] ** 2 / np.where(precision > 0, precision, np.inf)).sum() / 2
        return float(bound) / (1 if best is LowRank or parted else 30)

    def _two_loop(self, gradient: Floats, factor: Covariance) -> Floats:
        vector, shares = gradient.copy(), []
        for step, turn, bend in reversed(self._pairs):
            shares.append(np.vdot(step, vector) / bend)
            vector -= shares[-1] * turn
        vector = factor.solve(vector)
        if self._pairs:
            _, turn, bend = self._pairs[-1]
            vector *= bend / np.vdot(turn, factor.solve(turn))
        for (step, turn, bend), share in zip(self._pairs, reversed(shares), strict=True):
            vector += (share - np.vdot(turn, vector) / bend) * step
        return vector

    def settled(self, gain: float, tolerance: float) -> bool:
        """Gains shrink geometrically, so what is left after this step is the series' tail."""
        self._gains.append(gain)
        self.rate = rate = self._rate()
        left = max(
            gain * min((8 if self._crude else 3) * rate / (1 - rate), 100), gain / 30, self._hidden
        )
        if left <= tolerance:
            return True
        following = self._following()
        wait = max(
            2, following.cost / 2, 0 if following.gather.form.exact else 2 ** (self._rung + 1)
        )
        steps_left = math.log(max(gain, left) / tolerance) / -math.log(max(rate, 1e-9))
        # Far from the optimum the curvature is still changing, so a cheap one always pays.
        eager = following.cost < 1.5 and following.gather.form.exact and gain > self._far
        if eager or (len(self._gains) >= wait and steps_left > following.cost + 3):
            self._climb()
        return False

    def _rate(self) -> float:
        """The worse of the last step's contraction and the last five's."""
        gains = self._gains[-6:]
        if len(gains) < 2 or min(gains[:-1]) == 0:
            return self.rate
        return min(
            0.98, max(gains[-1] / gains[-2], (gains[-1] / gains[0]) ** (1 / (len(gains) - 1)))
        )

    def _following(self) -> Rung:
        return self._ladder[min(self._rung + 1, len(self._ladder) - 1)]

    def _climb(self) -> None:
        self.gather = self._following().gather
        self._rung += 1

    def recover(self) -> bool:
        tried_all = (
            self._rung >= len(self._ladder) - 1 and len(self._gains) <= 1 and not self._pairs
        )
        self._pairs.clear()
        self._climb()
        return not tried_all
