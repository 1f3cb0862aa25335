"""Searching for the coefficients and a likelihood's ancillary parameters as one vector."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import Curvature
from oddsmith.objectives import Evaluation, HessianRequest, Objective, Penalty
from oddsmith.objectives.border import Border, Schur
from oddsmith.solvers.descent import Result
from oddsmith.solvers.plan import Plan


@dataclass(slots=True)
class _JointEvaluation(Evaluation):
    joined: Floats

    @property
    def point(self) -> Floats:
        return self.joined


@dataclass(frozen=True)
class _JointInverse:
    schur: Schur

    def solve(self, vector: Floats) -> Floats:
        if vector.ndim > 2:
            return np.array(list(map(self.solve, vector)))
        schur = self.schur
        head, rest = np.split(vector, [-len(schur.root)], axis=1)
        rest = schur.ancillary_part(head, rest[0])
        return _joined(schur.inner.solve(head) + np.tensordot(rest, schur.responses, 1), rest)

    def variances(self) -> Floats:
        return self.schur.inner.variances()


@dataclass(frozen=True)
class _Joint(Objective):
    """`inner`, of points that end with the ancillary parameters. The `penalty` is for all."""

    inner: Objective
    _latest: list[Border] = field(default_factory=list)

    def evaluate(self, point: Floats, gather: HessianRequest | None = None) -> Evaluation:
        coefficients, values = np.split(point, [len(self.inner.penalty.precision)], axis=1)
        objective = replace(self.inner, loss=self.loss.with_ancillary(values[0]))
        here = objective.evaluate(coefficients, gather and replace(gather, expected=False))
        border = here.expansion.border
        assert border
        own = slice(coefficients.shape[1], None)
        away, precision = values[0] - self.penalty.mean[0, own], self.penalty.precision[own]
        pull = precision * away
        self._latest[:] = [replace(border, curvature=border.curvature + np.diag(precision))]
        gradient = _joined(here.gradient, border.gradient + pull)
        return _JointEvaluation(
            here.value + float(pull @ away) / 2, gradient, here.expansion, here.pearson, point
        )

    def inverse(self, curvature: Curvature) -> Any:
        """With the border of the last evaluation, which is where a method asks for it."""
        return _JointInverse(Schur(self._latest[0], self.inner.inverse(curvature), curvature.exact))


def jointly(
    search: Callable[[Plan, Objective, Floats], Result],
    plan: Plan,
    objective: Objective,
    start: Floats,
    precision: float = 0.0,
) -> Result:
    """`search`, which also moves any ancillary parameters from where the likelihood has them. That
    is their prior's mean, if it has a `precision`. The result's expansion has a border at their
    best values."""
    if (values := objective.loss.likelihood.ancillary) is None:
        return search(plan, objective, start)
    width, penalty, own = start.shape[1], objective.penalty, np.full(len(values), precision)
    if watch := plan.watch:
        plan = replace(plan, watch=lambda number, step, gain: watch(number, step[:, :width], gain))
    wider = Penalty(_joined(penalty.mean, values), np.append(penalty.precision, own))
    found = search(plan, _Joint(objective.loss, wider, objective), _joined(start, values))
    there = found.last.expansion.with_ancillary(found.point[0, width:])
    last = Evaluation(*penalty.added_to(there), there, found.last.pearson)
    return replace(found, point=found.point[:, :width], step=found.step[:, :width], last=last)


def _joined(coefficients: Floats, ancillary: Floats) -> Floats:
    return np.append(coefficients, ancillary)[None]
