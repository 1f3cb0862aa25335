"""The figures that describe a fit: its log-likelihood, deviances and evidence."""

from dataclasses import replace

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from oddsmith.arrays import Floats, total
from oddsmith.covariance import Full
from oddsmith.designs import Rows
from oddsmith.errors import notify
from oddsmith.features.model_frame import ModelFrame
from oddsmith.models.data import ArrangedFrame
from oddsmith.models.estimates import Estimate
from oddsmith.models.groups import component_names
from oddsmith.models.problem import Problem, null_point
from oddsmith.models.scrutiny import with_checks
from oddsmith.models.statistics import FitStatistics
from oddsmith.objectives import HessianRequest, Loss, Objective, Penalty
from oddsmith.posterior.gaussian import determined_by_matrix, effective_parameters
from oddsmith.solvers import StartError, minimise
from oddsmith.solvers.newton import Newton


def statistics(problem: Problem, estimate: Estimate, describe: bool) -> FitStatistics:
    """It also warns of a fit that cannot be trusted."""
    frame, posterior, target = problem.frame, estimate.posterior, problem.target
    precision, parameters = posterior.prior.precision, None
    if problem.options.bayesian and (inverse := posterior.inverse_hessian):
        parameters = effective_parameters(inverse.variances(), precision)
        parameters -= determined_by_matrix(inverse, target.prior.fixed)
    elif not problem.options.bayesian and (estimate.pearson is not None or not target.dispersion):
        parameters = int((precision < np.inf).sum()) * max(1, len(posterior.mean) - 1)
    if parameters is not None and (ancillary := estimate.loss.likelihood.ancillary) is not None:
        parameters += len(ancillary)
    by_row = frame.strata and not frame.strata.clustered
    observations, sets = problem.observations, {}
    if isinstance(frame, ArrangedFrame):  # a set is one observation
        observations, sets = frame.observations if target.copies else frame.sets["used"], frame.sets
    found = FitStatistics(
        frame.require_rows().n_rows,
        observations,
        dict(frame.left_out),
        frame.require_rows().fingerprint,
        estimate.stopped,
        estimate.search.history,
        parameters=parameters if estimate.parameters is None else estimate.parameters,
        extra_parameters=(target.dispersion is not None) + target.has_nuisance,
        pearson=estimate.pearson,
        nuisance_std=estimate.nuisance_std,
        errors=estimate.errors,
        weights=problem.options.weights,
        n_groups=frame.require_rows().n_rows if by_row else len(frame.groups or ()),
        n_strata=len(frame.strata.sizes) if frame.strata else 0,
        target_mean=_target_mean(frame) if describe else (),
        aliased=problem.aliased,
        sets=sets,
        on_edge=estimate.search.on_edge,
    )
    _warn(problem, found)
    _warn_of_groups(problem, estimate)
    if describe and estimate.kind != "mode":  # a point estimate is for those in a hurry
        found = with_checks(problem, estimate, found)
    return _with_likelihood(problem, estimate, found) if describe else found


def _target_mean(frame: ModelFrame) -> tuple[float, ...]:
    mean = frame.target_mean
    if weights := frame.schema.target.weights:
        mean = mean / weights / (mean / weights).sum()
    return tuple(mean.tolist())


def advice(problem: Problem) -> str:
    if not problem.target.loss.likelihood.unbounded:
        return (
            "The best fit may lie on the edge of the link's range. A log or logit link has no edge."
        )
    return "A stronger prior may help." if problem.options.max_iter is None else "Raise `max_iter`."


def _warn_of_groups(problem: Problem, estimate: Estimate) -> None:
    """Where whole groups are separated, only the prior's tail holds their scale."""
    if estimate.components is None or not estimate.loss.likelihood.separable:
        return
    scales = zip(
        component_names(problem.layout), np.median(estimate.components, axis=0), strict=True
    )
    for name, scale in scales:
        if name.startswith("sd(Intercept |") and scale > 30 * problem.target.unit:
            notify(
                f"{name} has no upper limit, for the target hardly varies within a group. Fit one "
                "row for each group instead."
            )


def _warn(problem: Problem, found: FitStatistics) -> None:
    if found.stopped:
        notify(
            f"The fit did not converge: {found.stopped}. Do not rely on its estimates, which have "
            f"no evidence. {advice(problem)}",
            ConvergenceWarning,
        )
    elif found.on_edge:
        notify(
            "The best fit lies on the edge of the link's range: some rows have a mean of 0, or a "
            "probability of 1. Intervals hold those rows there, so they are too narrow, and there "
            "is no evidence. A log link for amounts, or a logit for events, has no edge."
        )


def _with_likelihood(problem: Problem, estimate: Estimate, found: FitStatistics) -> FitStatistics:
    """Most models need one more read of the targets, or none."""
    loss, schema, bayesian = estimate.loss, problem.frame.schema, problem.options.bayesian
    value = estimate.value
    if value is None:
        value = loss.expand(estimate.posterior.mean)[0].value
    value *= loss.dispersion
    quasi = not loss.likelihood.dispersed and (problem.target.dispersion or loss.dispersion != 1)
    # Pearson's estimate suits standard errors, but it can be far from the likeliest dispersion.
    # So, as in R, maximum likelihood takes the mean deviance for its log-likelihood.
    maximised = problem.target.dispersion and not bayesian
    by_shares = schema.layout.has_intercept and not (
        schema.has_offset or loss.likelihood.within_sets
    )
    if schema.target.classes is not None and by_shares:
        null = float(special.entr(problem.frame.target_mean).sum()) * problem.data.total_weight
        saturated = constant = 0.0
    else:
        # For a quick point estimate, the null model would be a good part of the time.
        hurried = estimate.kind == "mode" and (schema.has_offset or problem.data.n_rows > 50_000)
        saturated, null, constant, intercept = _of_targets(
            problem, loss, not hurried, not (quasi or maximised)
        )
        if loss.likelihood.ancillary is None and not schema.target.weights:
            found = replace(found, null_intercept=intercept)
    deviance = max(2 * (value - saturated), 0.0)
    null_deviance = 2 * (null - saturated) if np.isfinite(null) else None
    found = replace(found, deviance=deviance, null_deviance=null_deviance)
    if quasi:
        return found
    dispersion = loss.dispersion
    if maximised:
        dispersion = max(deviance / found.observations, 1e-300)
        constant = float(loss.constants(np.array([dispersion]))[0])
    found = replace(found, log_likelihood=constant - value / dispersion)
    if estimate.evidence and not (found.stopped or found.on_edge):
        mass, flat = estimate.evidence
        return replace(found, log_evidence=float(constant + mass), flat_directions=flat)
    return found


def _of_targets(
    problem: Problem, loss: Loss, null: bool, constant: bool
) -> tuple[float, float, float, float | None]:
    """The loss of a perfect fit, and if they are wanted the `null` model's and the `constant`. Last
    is the null model's intercept, if an offset made that a search."""
    likelihood, schema, targets = loss.likelihood, problem.frame.schema, problem.data.targets
    start = null_point(problem.frame, likelihood)[:, :1]
    searches = (
        null and schema.has_offset and schema.layout.has_intercept and not likelihood.within_sets
    )
    dispersion, precise = loss.dispersion, loss.precise

    def block(rows: Rows) -> tuple[float, float, float]:
        y, weight = rows.target, rows.weight
        at_null = likelihood.terms(rows.predictor(start), y).loss if null and not searches else None
        return (
            total(likelihood.saturated(y), weight),
            np.nan if at_null is None else total(at_null, weight),
            likelihood.summed_constant(y, weight, dispersion, precise) if constant else np.nan,
        )

    saturated, least, summed = targets.sweep(block)
    least, intercept = _least_loss(Loss(targets, likelihood), start) if searches else (least, None)
    return saturated, least, summed, intercept


def _least_loss(loss: Loss, start: Floats) -> tuple[float, float | None]:
    objective = Objective(loss, Penalty(np.zeros_like(start), np.zeros(1)))
    tolerance = 1e-13 if loss.data.n_rows < 100_000 else 1.0  # the last step leaves far less
    try:
        found = minimise(objective, start, Newton(HessianRequest(Full)), tolerance, 50)
    except StartError:
        return np.nan, None
    return found.value, float(found.point[0, 0])
