"""What each training row says of the fit: residuals, influence, and leave-one-out predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.bayes.ep import cavity, matched_site, smoothed
from oddsmith.bayes.learnt import yielding_precision
from oddsmith.bayes.skew import without_each_row
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.inference.sandwich import leverage
from oddsmith.likelihoods import LabelNoise
from oddsmith.likelihoods.families import Family
from oddsmith.models.regression import Regression, probabilities
from oddsmith.objectives import Gather, Loss
from oddsmith.objectives.curvature import Full


def _require_single(model: Regression, what: str) -> None:
    if model.likelihood.outputs > 1 or isinstance(model.likelihood, LabelNoise):
        raise InputError(f"{what} are not defined for softmax or label noise. Use `leave_one_out`.")


def residuals(model: Regression, rows: Rows, kind: str) -> Floats:
    """As in R, Pearson and deviance residuals carry the square root of the row's weight."""
    _require_single(model, "Residuals")
    likelihood, a, y = model.likelihood, model.predictor(rows), rows.target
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
    point = model.belief.mean
    information = loss.expand(point, Gather(Full, expected=True))[0].curvature
    assert information
    factor = information.factor(model.belief.prior.precision)

    def block(rows: Rows) -> tuple[Floats, ...]:
        hat = leverage(factor, rows, model.likelihood.information(rows.predictor(point)), False)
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


def leave_one_out(model: Regression, loss: Loss) -> LeaveOneOut:
    """Divide each row's own Gaussian site out of the posterior. A frequency goes down by one."""
    likelihood, belief = model.likelihood, model.belief
    point, hessian = belief.evidence.point, belief.evidence.curvature
    if model.kind == "mode" or not (hessian and hessian.exact):
        raise InputError(
            "Leave-one-out predictions need a full covariance: fit with posterior='laplace'."
        )
    factor = hessian.factor(belief.prior.precision)
    scale, yielding = 1 / model.dispersion, None
    if model.prior == "auto":
        precision = yielding_precision(model.schema.layout, belief.prior.precision, belief.mean)
        yielding = hessian.factor(precision)

    def fitted_variance(rows: Rows) -> Floats:
        return np.asarray(np.maximum(factor.latent(rows.design), 1e-200))

    def single(rows: Rows, share: Floats) -> tuple[Floats, Floats]:
        a, variance, y = rows.predictor(point), fitted_variance(rows), rows.target
        _, slope, curvature = likelihood.terms(a, y)
        slope, precision = slope * scale, curvature().diagonal * scale
        mean, wider = cavity(a, variance, share * slope, share * precision)
        # EP's sites are not kept, but each is determined by its row and the posterior.
        for step in range(60 if model.kind == "ep" else 0):
            terms = smoothed(likelihood, model.dispersion, mean, wider, y, (a, variance))
            _, pull, matched = matched_site(terms, mean - a, wider)
            rate = 0.5 if step else 1
            precision += rate * (np.minimum(matched, 0.98 / variance) - precision)
            slope += rate * (pull - slope)
            mean, wider = cavity(a, variance, share * slope, share * precision)
        if yielding:  # the prior that is learnt without the row gives way further than a fixed one
            looser = np.maximum(yielding.latent(rows.design), variance)
            mean = a + (mean - a) * looser / variance
        return np.where(share * precision * variance < 1 - 1e-6, mean, np.nan), wider

    def several(rows: Rows, share: Floats) -> tuple[Floats, Floats]:
        mean, variance = without_each_row(likelihood, factor, rows, point, share)
        return mean, np.maximum(variance, 0)

    def block(rows: Rows) -> tuple[Floats, ...]:
        y, weight = rows.target, rows.weighted(np.ones(len(rows)))
        share = np.minimum(weight, 1) if model.facts.weights == "frequency" else weight
        mean, variance = (several if likelihood.outputs > 1 else single)(rows, share)
        # The mode without the row is stretched as the mode with it was.
        if belief.shift is not None:
            mean += belief.stretch * (mean - rows.predictor(point))
            mean += rows.design.apply(belief.shift)
        variance = variance * model.averages
        if not isinstance(likelihood, Family):
            seen = predicted = probabilities(likelihood.averaged(mean, variance))
            if isinstance(likelihood, LabelNoise):
                seen = likelihood.observed(predicted.T).T
            shares = np.stack([1 - y, y]) if len(seen) == 2 else np.arange(len(seen))[:, None] == y
            return predicted, -np.where(shares > 0, shares * np.log(seen), 0).sum(axis=0), weight, y
        dispersion: Any = model.dispersion
        if model.facts.weights == "precision" and likelihood.dispersed:
            dispersion, weight = dispersion / weight, np.ones(len(rows))
        if model.averages:
            near = rows.predictor(belief.mean), fitted_variance(rows)
            losses = smoothed(likelihood, dispersion, mean, variance, y, near).loss.ravel()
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
