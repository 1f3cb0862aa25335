"""Jeffreys' prior, which is Firth's correction: the loss less ½ ln det of the information."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, beside, namespace
from oddsmith.designs import Rows
from oddsmith.objectives import Evaluation, Gather, Objective, Quadratic
from oddsmith.objectives.curvature import Full, IndefiniteError
from oddsmith.solvers import Result, minimise
from oddsmith.solvers.quasi_newton import QuasiNewton, Rung

INFORMATION = Gather(Full, expected=True)
_STEP = 1e-5


@dataclass(frozen=True)
class Jeffreys(Objective):
    """`model` is 0 for the weights that the information is about, and infinite for the rest."""

    model: Floats

    def evaluate(self, point: Floats, gather: Gather | None = None) -> Evaluation:
        plain = super().evaluate(point, INFORMATION)
        information, likelihood = plain.evidence.curvature, self.loss.likelihood
        assert isinstance(information, Full)
        try:
            factor = information.factor(self.model)
        except IndefiniteError:
            return replace(plain, value=np.inf)

        def block(rows: Rows) -> Floats:
            """∂ ln det I / ∂aₖ = tr(V ∂R / ∂aₖ), where V is the row's predictive covariance."""
            a, covariances = rows.predictor(point), factor.covariances(rows.design)
            xp, slopes = namespace(a), []
            for nudge in _STEP * np.eye(len(point))[:, :, None]:
                up, down = (
                    likelihood.information(a + beside(n, a)).matrices() for n in (nudge, -nudge)
                )
                slopes.append(xp.sum(covariances * (up - down), axis=(0, 1)))
            return rows.design.adjoint(rows.weighted(xp.stack(slopes)))

        value = plain.value - factor.log_determinant() / 2
        gradient = plain.gradient - self.loss.data.sweep(block, outputs=len(point)) / (4 * _STEP)
        evidence = Quadratic(point, plain.evidence.value, gradient, information if gather else None)
        return Evaluation(value, gradient, evidence, plain.pearson)

    def minimise(self, start: Floats, tolerance: float, max_steps: int = 500) -> Result:
        return minimise(self, start, QuasiNewton([Rung(INFORMATION, 3)]), tolerance, max_steps)
