"""What each training row says of the fit: residuals, influence, and leave-one-out predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.classical.sandwich import leverage
from oddsmith.covariance import Full
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.likelihoods import LabelNoise
from oddsmith.likelihoods.cubature import ranked
from oddsmith.likelihoods.families import Family
from oddsmith.models.regression import Regression, probabilities
from oddsmith.objectives import HessianRequest, Loss
from oddsmith.posterior import sites
from oddsmith.posterior.approximation import keeps_sites


def _require_single(model: Regression, what: str) -> None:
    if len(model.schema.target.names) > 2 or isinstance(model.likelihood, LabelNoise):
        raise InputError(
            f"{what} are not defined for softmax, ordered classes or label noise. "
            "Use `leave_one_out`."
        )


def residuals(model: Regression, rows: Rows, kind: str) -> Floats:
    """As in R, Pearson and deviance residuals carry the square root of the row's weight."""
    _require_single(model, "Residuals")
    likelihood, a, y = model.likelihood, model.predictor(rows, plug_in=True), rows.target
    response = (y - likelihood.mean(a))[0]
    loss, slope, _ = likelihood.terms(a, y)
    if kind == "response":
        squares = response**2
    elif kind == "pearson":
        information = likelihood.information(a).diagonal
        squares = rows.weighted(np.where(slope != 0, slope**2 / information, 0)[0])
    else:
        squares = rows.weighted(2 * np.maximum(loss[0] - likelihood.saturated(y), 0))
    return np.asarray(np.sign(response) * np.sqrt(squares) * model.schema.target.event_sign)


def influence(model: Regression, loss: Loss) -> dict[str, Floats]:
    """Of each whole row, from the expected information, as R's `hatvalues` and `cooks.distance`."""
    _require_single(model, "Leverage and Cook's distance")
    point = model.posterior.mean
    information = loss.expand(point, HessianRequest(Full, expected=True))[0].curvature
    assert information
    covariance = information.inverse(model.posterior.prior.precision)

    def block(rows: Rows) -> tuple[Floats, ...]:
        hat = leverage(covariance, rows, model.likelihood.information(rows.predictor(point)), False)
        return hat / model.dispersion, residuals(model, rows, "pearson")

    hat, pearson = (part.T for part in loss.data.by_row(block))
    distance = np.where(hat < 1 - 1e-10, (pearson / (1 - hat)) ** 2 * hat, np.inf)
    return {"leverage": hat, "cooks_distance": distance / (model.dispersion * hat.sum())}


@dataclass(frozen=True)
class LeaveOneOut:
    """Each used row's prediction by the model without it, from the one fit.

    Attributes
    ----------
    predictions : ndarray
        Probabilities with a column for each class, or means. Without a prior, a row that alone
        fixes a coefficient has none, and is NaN here and in `losses`.
    losses : ndarray
        Each row's negative log predictive density.
    log_loss : float
        Their weighted mean. A precision weight is already in its row's density.
    targets : ndarray
        Each row's target, or its class's position in `classes_`.
    """

    predictions: Floats
    losses: Floats
    log_loss: float
    targets: Floats


def _cavities(model: Regression, rows: Rows, share: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of each row's predictors, with `share` of its site taken out."""
    likelihood, posterior, y = model.likelihood, model.posterior, rows.target
    assert posterior.inverse_hessian
    a, power = rows.predictor(posterior.mean), share / model.dispersion
    covariance = posterior.inverse_hessian.covariances(rows.design) + 1e-200
    site = sites.expanded(likelihood, y, a)
    gradient, matrices = site.gradient, site.curvature.matrices()
    # EP's sites are not kept, but each is determined by its row and the posterior.
    for _ in range(30 if model.kind in ("ep", "mcmc") and keeps_sites(likelihood) else 0):
        room = 0.98 / np.maximum(_leverage(covariance, power * matrices), 0.98)
        without = sites.cavity(a, covariance, power * gradient, power * room * matrices)
        if len(a) > 1:
            site = sites.filtered(y, a, without, power, ranked(a))
        else:
            site = sites.propagated(likelihood, y, (a, covariance[0]), without, power)
        gradient, matrices = (
            (gradient + site.gradient) / 2,
            (matrices + site.curvature.matrices()) / 2,
        )
    largest = _leverage(covariance, power * matrices)
    alone = (largest > 1 - 1e-6) & (not model.bayesian)
    room = np.minimum((1 - 1e-6) / np.maximum(largest, 1e-300), 1)
    mean, wider = sites.cavity(a, covariance, power * gradient, power * room * matrices)
    return np.where(alone, np.nan, mean), wider if len(a) > 1 else wider[0]


def _leverage(covariance: Floats, matrices: Floats) -> Floats:
    """The largest share of a row's precision, in any direction, that its own site gives it."""
    product = covariance.T @ matrices.T
    return np.asarray(
        product[:, 0, 0] if len(covariance) == 1 else np.linalg.eigvals(product).real.max(axis=1)
    )


def leave_one_out(model: Regression, loss: Loss) -> LeaveOneOut:
    """Divide each row's own Gaussian site out of the posterior. A frequency goes down by one."""
    likelihood, hessian = model.likelihood, model.posterior.curvature
    if model.kind == "mode" or not (hessian and hessian.exact):
        raise InputError(
            "Leave-one-out predictions need a full covariance: fit with posterior='laplace'."
        )

    def block(rows: Rows) -> tuple[Floats, ...]:
        y, weight = rows.target, rows.weighted(np.ones(len(rows)))
        share = np.minimum(weight, 1) if model.statistics.weights == "frequency" else weight
        mean, variance = _cavities(model, rows, share)
        variance = variance * model.averages
        if not isinstance(likelihood, Family):
            seen = predicted = probabilities(likelihood.averaged(mean, variance))
            if isinstance(likelihood, LabelNoise):
                seen = likelihood.observed(predicted.T).T
            shares = np.stack([1 - y, y]) if len(seen) == 2 else np.arange(len(seen))[:, None] == y
            return predicted, -np.where(shares > 0, shares * np.log(seen), 0).sum(axis=0), weight, y
        dispersion: Any = model.dispersion
        if model.statistics.weights == "precision" and likelihood.dispersed:
            dispersion, weight = dispersion / weight, np.ones(len(rows))
        if model.averages:
            a = rows.predictor(model.posterior.mean)
            near = a, np.maximum(model.variance(rows, a), 1e-200)
            losses = likelihood.smoothed(mean, variance, y, near, 1 / dispersion).loss.ravel()
        else:
            losses = likelihood.terms(mean, y).loss[0] / dispersion
        losses = losses - likelihood.log_constant(y, dispersion)
        return likelihood.averaged(mean, variance)[0], losses, weight, y

    predictions, losses, weights, targets = (
        part.T for part in loss.data.by_row(block, likelihood.outputs**2)
    )
    if (lost := np.isnan(losses)).all():
        raise InputError("Each row alone fixes a coefficient, so none can be predicted without it.")
    log_loss = float(np.average(losses[~lost], weights=weights[~lost]))
    return LeaveOneOut(predictions, losses, log_loss, targets)
