"""Learning a likelihood's own parameter, such as a noise rate, together with the weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, to_host, total
from oddsmith.designs import Arrow, Rows
from oddsmith.objectives import Objective, Quadratic
from oddsmith.objectives.curvature import Full
from oddsmith.objectives.curvature.full import flattened
from oddsmith.solvers import Result

_FARTHEST = 14.0


@dataclass(frozen=True)
class Nuisance:
    """The objective's second derivatives in the parameter, and the step that was taken in it."""

    curvature: float
    coupling: Floats  # with the weights
    variance: float  # with the weights free to follow
    step: float
    gain: float

    def integrated_out(self, evidence: Quadratic) -> Quadratic:
        """The weights' evidence, widened by the parameter's uncertainty: a Schur complement."""
        full = evidence.curvature
        if not isinstance(full, Full) or len(full.matrix.columns) > 4096 or self.variance == np.inf:
            return evidence
        coupling = flattened(self.coupling)
        matrix = full.matrix.matrix() - np.outer(coupling, coupling) / self.curvature
        value = evidence.value + np.log(self.curvature / (2 * np.pi)) / 2
        return replace(evidence, value=value, curvature=Full(Arrow.of(matrix), full.outputs))


def revise_nuisance(
    objective: Objective, result: Result, last: Nuisance | None
) -> tuple[Nuisance, Objective]:
    """One Newton step on the profile, by central differences that share one sweep."""
    loss, point, value = objective.loss, result.point, objective.loss.likelihood.nuisance
    assert value is not None
    assert result.curvature
    h = 1e-3 if value > -6 else 0.1  # near the limit, rounding would swamp a small difference
    likelihoods = [loss.likelihood.with_nuisance(value + k * h) for k in (-1, 0, 1)]

    def block(rows: Rows) -> tuple[Any, ...]:
        a, y = rows.predictor(point), to_host(rows.target)
        weight = None if rows.weight is None else to_host(rows.weight)
        terms = [likelihood.terms(a, rows.target) for likelihood in likelihoods]
        values = [
            total(part.loss, rows.weight) - likelihood.constant(y, weight, 1.0)
            for part, likelihood in zip(terms, likelihoods, strict=True)
        ]
        return np.array(values), rows.design.adjoint(rows.weighted(terms[2].slope - terms[0].slope))

    values, change = loss.data.sweep(block, outputs=len(point))
    below, here, above = values + [likelihood.nuisance_penalty() for likelihood in likelihoods]
    slope, curvature = (above - below) / (2 * h), (above + below - 2 * here) / h**2
    coupling = change / (2 * h)
    profile = curvature - float(
        np.vdot(coupling, objective.factor(result.curvature).solve(coupling))
    )
    # A step is at most one unit, and at most half of the last if it turns back.
    reach = 1.0 if last is None or last.step * slope <= 0 else abs(last.step) / 2
    step = float(np.clip(-slope / max(profile, 1e-300), -reach, reach))
    step = min(max(value + step, -_FARTHEST), _FARTHEST) - value
    nuisance = Nuisance(
        curvature, coupling, 1 / profile if profile > 0 else np.inf, step, -slope * step / 2
    )
    revised = replace(loss, likelihood=loss.likelihood.with_nuisance(value + step))
    return nuisance, replace(objective, loss=revised)
