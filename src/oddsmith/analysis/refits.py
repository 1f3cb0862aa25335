"""Tests of whole terms, and profile intervals. Those that refit take the training rows again."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from oddsmith.analysis.contrasts import Combinations, errors_of, require_ratio
from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats
from oddsmith.classical.firth import Jeffreys
from oddsmith.covariance import Full
from oddsmith.errors import InputError, suggestion
from oddsmith.features.model_frame import ModelFrame
from oddsmith.models.options import Options
from oddsmith.models.posterior import Posterior
from oddsmith.models.problem import flat_penalty, null_point, weighted
from oddsmith.models.regression import Regression
from oddsmith.models.structure import plan_for
from oddsmith.models.thresholds import OrdinalPosterior
from oddsmith.objectives import Loss, Objective, Penalty
from oddsmith.objectives.constraints import Constraints
from oddsmith.solvers import Result, StartError, find_mode


def training_loss(model: Regression, frame: ModelFrame, centre: Floats | None = None) -> Loss:
    target, statistics = frame.require_rows(), model.statistics
    if statistics.deviance is None:
        raise InputError(
            "After `partial_fit` the training rows cannot be recognised, so this needs one `fit`."
        )
    if target.n_rows != statistics.n_rows:
        raise InputError(
            f"This needs the rows that the model was fitted to. It used {statistics.n_rows:,}, and "
            f"these are {target.n_rows:,}."
        )
    data = weighted(frame, Options(weights=statistics.weights)).centred(
        model.centre if centre is None else centre
    )
    loss = Loss(data, model.likelihood, model.dispersion)
    if centre is None:
        saturated = loss.saturated()
        deviance = 2 * (loss.expand(model.posterior.mean)[0].value * model.dispersion - saturated)
        if (
            abs(deviance - statistics.deviance)
            > 0.01 * model.dispersion + 1e-6 * statistics.deviance
        ):
            raise InputError(
                "This needs the rows, weights and offsets that the model was fitted to, and "
                "these differ."
            )
    return loss


def _require_likelihood_fit(model: Regression, what: str) -> None:
    if model.bayesian or model.kind == "mode":
        raise InputError(
            f"{what} are for prior=None or 'jeffreys', with a covariance. For a Bayesian fit, read "
            "the credible intervals, or compare models by their evidence."
        )


def _refitter(model: Regression, loss: Loss) -> Callable[..., Result]:
    if model.posterior.sandwich:
        raise InputError(
            "With robust errors the likelihood is not trusted, so use the Wald results."
        )
    if model.limits:
        raise InputError(
            "Under bounds or monotone terms, likelihood ratios are not chi-squared. Use the "
            "default prior, whose intervals respect the limits."
        )
    if model.statistics.on_edge:
        raise InputError(
            "The fit lies on the edge of the link's range, where likelihood ratios are not "
            "chi-squared. Use a link that has no edge, or the bootstrap."
        )
    plan = replace(plan_for(loss.data, model.likelihood, Options(tol=1e-10), Full), point_only=True)

    def refit(penalty: Penalty, start: Floats, pin: Constraints | None = None) -> Result:
        if model.prior is not None:
            if pin:
                raise InputError("Under Firth's prior, bands have no profile intervals.")
            firth = Jeffreys(loss, penalty, model.posterior.prior.precision)
            return firth.minimise(penalty.project(start), 1e-10)
        objective = Objective(loss, penalty)
        mode = find_mode(replace(plan, constraints=pin), objective, _inside(objective, start))
        if mode.on_edge:  # its value has the barrier in it
            return replace(mode, value=objective.evaluate(mode.point).value)
        return mode

    return refit


def _inside(objective: Objective, start: Floats) -> Floats:
    """A start near this one at which every mean is valid, if smaller slopes or another intercept
    give one. Moving a single weight may leave the link's range where moving several would not."""
    project, unit = objective.penalty.project, abs(start[0, 0]) or 1.0
    if objective.loss.likelihood.unbounded:
        return project(start)
    shifts = [0, *(sign * unit * 4.0**k for k in range(-3, 3) for sign in (1, -1))]
    for share, shift in itertools.product((1, 0.5, 0), shifts):
        point = project(np.append(start[:, :1] + shift, share * start[:, 1:], axis=1))
        if np.isfinite(objective.evaluate(point).value):
            return point
    raise StartError


def term_tests(posterior: Posterior, frame: ModelFrame | None) -> Table:
    """Each term that no other contains, as in R's `drop1`."""
    model, layout = posterior.model, posterior.model.schema.layout
    _require_likelihood_fit(model, "Tests")
    parts = [{p.name for p in term.parts} for term in getattr(model.schema.encoder, "terms", ())]
    owner = np.tile(layout.term[posterior.columns], len(posterior.mean) // len(posterior.columns))
    terms = [
        t
        for t in np.unique(owner[owner > 0])
        if not parts or not any(parts[t - 1] < other for other in parts)
    ]
    freedom, statistics = np.array([(owner == t).sum() for t in terms], int), list[Any]()
    errors = errors_of(posterior, Combinations.of(sparse.eye_array(len(owner))))
    for term in terms:
        own = np.flatnonzero(owner == term)
        if np.isnan(std := errors[own]).any():
            statistics.append(np.nan)
            continue
        picked = sparse.eye_array(len(owner), format="csr")[own]
        correlation = posterior.covariance_of(picked) / np.outer(std, std)
        singular = np.linalg.eigvalsh(correlation)[0] < 1e-12  # as with fewer clusters than levels
        score = posterior.mean[own] / std
        statistics.append(np.nan if singular else score @ np.linalg.solve(correlation, score))
    title = "Wald tests of terms"
    if frame:
        title, loss = "Likelihood-ratio tests of terms", training_loss(model, frame)
        refit, start = _refitter(model, loss), null_point(frame, model.likelihood)
        full = refit(model.posterior.prior, model.posterior.mean).value
        rank = (model.posterior.prior.precision < np.inf).sum()
        for i, term in enumerate(terms):
            penalty = flat_penalty(loss.data, layout, len(start), layout.term == term)[0]
            statistics[i] = max(0.0, 2 * (refit(penalty, start).value - full))
            freedom[i] = (rank - (penalty.precision < np.inf).sum()) * max(1, len(start) - 1)
    columns = {"term": [layout.terms[t] for t in terms], "df": freedom}
    return Table(
        title, columns | significance(np.array(statistics), freedom, model.residual_freedom)
    )


def significance(statistic: Floats, freedom: Any, residual: float | None) -> dict[str, Any]:
    """Chi-square's test, or F's where the variance was estimated with `residual` freedom."""
    if residual is None:
        return {"chi-square": statistic, "p-value": special.chdtrc(freedom, statistic)}
    ratio = statistic / freedom
    return {"chi-square": statistic, "F": ratio, "p-value": special.fdtrc(freedom, residual, ratio)}


def profile_intervals(
    posterior: Posterior, frame: ModelFrame, level: float, names: Sequence[str] | None, ratios: bool
) -> Table:
    """Where the best attainable log-likelihood has fallen by half a chi-square quantile."""
    model = posterior.model
    _require_likelihood_fit(model, "Profile intervals")
    if model.likelihood.outputs > 1:
        raise InputError(
            "Profile intervals are for models with one linear predictor, so not softmax."
        )
    known = (
        posterior.names[posterior.count :]
        if isinstance(posterior, OrdinalPosterior)
        else posterior.names
    )
    for name in names or ():
        if name not in known:
            raise InputError(f"There is no coefficient {name!r}. {suggestion(name, known)}")
    model.quantile(level)
    chosen = [posterior.names.index(name) for name in names or known]
    z = special.ndtri((1 + level) / 2)
    centred, flat = _refitter(model, training_loss(model, frame)), model.posterior.prior
    ends = np.zeros((len(chosen), 2))
    for row, i in enumerate(chosen):
        j, refit, best = posterior.columns[i], centred, model.posterior.mean
        if j == 0:  # the intercept is about the user's origin
            refit = _refitter(model, training_loss(model, frame, 0 * model.centre))
            best = posterior.uncentred(best)
        pinned = partial(_pinned, refit, flat, j, model.schema.encoder.to_reported)
        floor, estimate = refit(flat, best).value, posterior.mean[i]
        ends[row] = [
            _limit(pinned, best, estimate, side * z * posterior.std[i], floor, z)
            for side in (-1, 1)
        ]
    sign = model.schema.target.event_sign
    values = np.column_stack([sign * posterior.mean[chosen], np.sort(sign * ends, axis=1)]).T
    titles = require_ratio(model) if ratios else "estimate", "lower", "upper"
    columns: dict[str, Any] = {"term": [posterior.names[i] for i in chosen]}
    columns |= zip(titles, np.exp(values) if ratios else values, strict=True)
    return Table(f"{100 * level:g}% profile-likelihood intervals", columns)


def _pinned(refit: Any, flat: Penalty, j: int, reported: Any, value: float, start: Floats) -> Any:
    """The best fit that gives coefficient j that value. A band's is a sum of steps."""
    if reported is not None and (row := sparse.csr_array(reported)[[j]]).count_nonzero() > 1:
        return refit(flat, start, Constraints(row, np.array([value]), np.array([value]), ("",)))
    own = np.arange(len(flat.precision)) == j
    return refit(
        Penalty(np.where(own, value, flat.mean), np.where(own, np.inf, flat.precision)), start
    )


def _limit(
    pinned: Any, best: Floats, estimate: float, reach: float, floor: float, z: float
) -> float:
    latest = best

    def excess(share: float) -> float:
        nonlocal latest
        try:
            result = pinned(estimate + share * reach, latest if share else best)
        except StartError:  # outside the link's domain
            return z
        latest = result.point
        return float(np.sqrt(max(0.0, 2 * (result.value - floor))) - z)

    inside = 0.0
    for share in 0.5 * 1.5 ** np.arange(16):
        if excess(share) > 0:
            return float(estimate + reach * optimize.brentq(excess, inside, share, xtol=1e-7))
        inside = share
    return float(np.inf * reach)
