"""Jeffreys' prior, which is Firth's correction: the loss less ½ ln det of the information."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, namespace, to_device
from oddsmith.covariance import Full, IndefiniteError
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.likelihoods import Likelihood
from oddsmith.objectives import Evaluation, HessianRequest, Objective, Penalty, Quadratic
from oddsmith.posterior.sets import moves_of, root_of
from oddsmith.solvers import Plan, Result, minimise
from oddsmith.solvers.quasi_newton import Preconditioner, QuasiNewton

INFORMATION = HessianRequest(Full, expected=True)
_STEP, _SECOND_STEP = 1e-5, 1e-3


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
        root = root_of(covariance, point) if likelihood.within_sets else point

        def block(rows: Rows) -> Floats:
            """∂ ln det I / ∂aₖ = tr(V ∂R / ∂aₖ), where V is the row's predictive covariance."""
            if likelihood.within_sets:
                return rows.design.adjoint(rows.weighted(_bends(rows, likelihood, point, root)))
            a, covariances = rows.predictor(point), covariance.covariances(rows.design)
            xp, slopes = namespace(a), []
            for nudge in _STEP * np.eye(len(point))[:, :, None]:
                up, down = (
                    likelihood.information(a + to_device(n, a)).matrices() for n in (nudge, -nudge)
                )
                slopes.append(xp.sum(covariances * (up - down), axis=(0, 1)))
            return rows.design.adjoint(rows.weighted(xp.stack(slopes))) / (2 * _STEP)

        value = plain.value - covariance.log_determinant() / 2
        gradient = plain.gradient - self.loss.data.sweep(block, outputs=len(point)) / 2
        expansion = Quadratic(
            point, plain.expansion.value, gradient, information if gather else None
        )
        return Evaluation(value, gradient, expansion, plain.pearson)

    def minimise(self, start: Floats, tolerance: float, max_steps: int = 500) -> Result:
        method = QuasiNewton([Preconditioner(INFORMATION, 3)])
        return minimise(self, start, method, tolerance, max_steps)


def _bends(rows: Rows, likelihood: Likelihood, point: Floats, root: Floats) -> Floats:
    """The same for sets. A canonical loss's third derivatives are symmetric, so tr(V ∂R / ∂a) is
    the gradient's second derivative, summed along the rows of the covariance's `root`."""
    a, y, moves = rows.predictor(point), rows.target, moves_of(rows, root)
    step = _SECOND_STEP / (np.abs(moves).max() or 1.0)
    up, here, down = (
        likelihood.terms(a + move, y).gradient for move in (step * moves, 0, -step * moves)
    )
    return np.asarray((up - 2 * here + down).sum(axis=0, keepdims=True) / step**2)


def firth_mode(plan: Plan, objective: Objective, start: Floats) -> Result:
    """`objective` is that of maximum likelihood."""
    loss, flat = objective.loss, objective.penalty
    others = loss.likelihood.nuisance is not None or loss.likelihood.ancillary is not None
    if loss.track_pearson or others or not loss.likelihood.unbounded:
        raise InputError(
            "prior='jeffreys' needs a model with nothing else to estimate (a dispersion, a shape, "
            "thresholds or a noise rate) and a link without limits."
        )
    # A weak ridge is cheap to solve, and near to Firth's answer.
    ridge = Penalty(flat.mean, flat.precision + 0.1 * loss.data.rough_moments.variance + 1e-9)
    start = plan.minimise(Objective(loss, ridge), start, 0.1).point
    firth = Jeffreys(loss, flat, flat.precision)
    result = firth.minimise(start, plan.tolerance / 10, plan.max_steps or 500)
    last = objective.evaluate(result.point, INFORMATION)
    return replace(result, last=last, curvature=last.expansion.curvature)
