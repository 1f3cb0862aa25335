"""Jeffreys' prior, which is Firth's correction: the loss less ½ ln det of the information."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, namespace, to_device
from oddsmith.covariance import Full, IndefiniteError
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.objectives import Evaluation, HessianRequest, Objective, Penalty, Quadratic
from oddsmith.solvers import Plan, Result, minimise
from oddsmith.solvers.quasi_newton import Preconditioner, QuasiNewton

INFORMATION = HessianRequest(Full, expected=True)
_STEP = 1e-5


@dataclass(frozen=True)
class Jeffreys(Objective):
    """`model` is 0 for the weights that the information is about, and infinite for the rest."""

    model: Floats

    def evaluate(self, point: Floats, gather: HessianRequest | None = None) -> Evaluation:
        plain = super().evaluate(point, INFORMATION)
        information, likelihood = plain.expansion.curvature, self.loss.likelihood
        assert isinstance(information, Full)
        try:
            covariance = information.inverse(self.model)
        except IndefiniteError:
            return replace(plain, value=np.inf)

        def block(rows: Rows) -> Floats:
            """∂ ln det I / ∂aₖ = tr(V ∂R / ∂aₖ), where V is the row's predictive covariance."""
            a, covariances = rows.predictor(point), covariance.covariances(rows.design)
            xp, slopes = namespace(a), []
            for nudge in _STEP * np.eye(len(point))[:, :, None]:
                up, down = (
                    likelihood.information(a + to_device(n, a)).matrices() for n in (nudge, -nudge)
                )
                slopes.append(xp.sum(covariances * (up - down), axis=(0, 1)))
            return rows.design.adjoint(rows.weighted(xp.stack(slopes)))

        value = plain.value - covariance.log_determinant() / 2
        gradient = plain.gradient - self.loss.data.sweep(block, outputs=len(point)) / (4 * _STEP)
        expansion = Quadratic(
            point, plain.expansion.value, gradient, information if gather else None
        )
        return Evaluation(value, gradient, expansion, plain.pearson)

    def minimise(self, start: Floats, tolerance: float, max_steps: int = 500) -> Result:
        method = QuasiNewton([Preconditioner(INFORMATION, 3)])
        return minimise(self, start, method, tolerance, max_steps)


def firth_mode(plan: Plan, objective: Objective, start: Floats) -> Result:
    """`objective` is that of maximum likelihood."""
    loss, flat = objective.loss, objective.penalty
    if loss.track_pearson or loss.likelihood.nuisance is not None or not loss.likelihood.unbounded:
        raise InputError(
            "prior='jeffreys' needs a model with nothing else to estimate (a dispersion, a shape "
            "or a noise rate) and a link without limits."
        )
    # A weak ridge is cheap to solve, and near to Firth's answer.
    ridge = Penalty(flat.mean, flat.precision + 0.1 * loss.data.rough_moments.variance + 1e-9)
    start = plan.minimise(Objective(loss, ridge), start, 0.1).point
    firth = Jeffreys(loss, flat, flat.precision)
    result = firth.minimise(start, plan.tolerance / 10, plan.max_steps or 500)
    last = objective.evaluate(result.point, INFORMATION)
    return replace(result, last=last, curvature=last.expansion.curvature)
