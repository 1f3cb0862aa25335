"""The log-likelihood with its constants, the deviance, and the deviance of the null model."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from oddsmith.arrays import Floats, to_host, total
from oddsmith.designs import Explicit, Rows
from oddsmith.designs.base import Profile
from oddsmith.likelihoods import Likelihood
from oddsmith.likelihoods.families import Gaussian
from oddsmith.models.problem import Problem, null_point
from oddsmith.models.regression import Facts
from oddsmith.objectives import Dataset, Gather, Loss, Objective, Penalty
from oddsmith.objectives.curvature import Full
from oddsmith.solvers import StartError, minimise
from oddsmith.solvers.newton import Newton


def measure(problem: Problem, loss: Loss, value: float, facts: Facts, point_only: bool) -> Facts:
    """`value` is the loss at the fit. Most models need one more read of the targets, or none."""
    likelihood, schema, value = loss.likelihood, problem.intake.schema, value * loss.dispersion
    quasi = not likelihood.dispersed and (problem.dispersion is not None or loss.dispersion != 1)
    if schema.target.classes is not None and schema.layout.has_intercept and not schema.has_offset:
        null = float(special.entr(problem.intake.target_mean).sum()) * problem.data.total_weight
        facts = replace(facts, deviance=2 * value, null_deviance=2 * null)
        return facts if quasi else replace(facts, log_likelihood=-value)

    targets, start = _targets(problem), null_point(problem.intake, likelihood)[:, :1]
    # For a quick point estimate, the null model would be a good part of the time.
    wants_null = not (point_only and (schema.has_offset or targets.n_rows > 50_000))
    fits_null = wants_null and schema.has_offset and schema.layout.has_intercept
    precise = problem.options.weights == "precision" and likelihood.dispersed
    constant_at = partial(_constant, likelihood, precise)
    dispersion = None if quasi or _is_maximised(problem) else loss.dispersion

    def block(rows: Rows) -> tuple[float, float, float]:
        return (
            saturated_loss(likelihood, rows),
            _loss(likelihood, start, rows) if wants_null and not fits_null else np.nan,
            constant_at(dispersion, rows) if dispersion else np.nan,
        )

    saturated, null, constant = targets.sweep(block)
    null = _least_loss(Loss(targets, likelihood), start) if fits_null else null
    deviance = max(2 * (value - saturated), 0.0)
    null_deviance = 2 * (null - saturated) if np.isfinite(null) else None
    facts = replace(facts, deviance=deviance, null_deviance=null_deviance)
    if quasi:
        return facts
    if dispersion is None:
        freedom = facts.observations - (facts.parameters or 0) * problem.options.bayesian
        dispersion = max(deviance / max(freedom, 1e-3), 1e-300)
        constant = targets.sweep(partial(constant_at, dispersion))
    return replace(facts, log_likelihood=constant - value / dispersion)


def _is_maximised(problem: Problem) -> bool:
    """Pearson's estimate suits standard errors, but it can be far from the likeliest dispersion.
    So, as in R, the log-likelihood takes the mean deviance. A Gaussian's evidence has its own."""
    gaussian = isinstance(problem.objective.loss.likelihood, Gaussian)
    return problem.dispersion is not None and not (gaussian and problem.options.bayesian)


def saturated_loss(likelihood: Likelihood, rows: Rows) -> float:
    y, weight = _on_host(rows)
    return total(likelihood.saturated(y), weight)


def _loss(likelihood: Likelihood, point: Floats, rows: Rows) -> float:
    return total(likelihood.terms(rows.predictor(point), rows.target).loss, rows.weight)


def _constant(likelihood: Likelihood, precise: bool, dispersion: float, rows: Rows) -> float:
    if precise and rows.weight is not None:
        return likelihood.constant(rows.target, None, dispersion / rows.weight)
    return likelihood.constant(rows.target, rows.weight, dispersion)


def _on_host(rows: Rows) -> tuple[Floats, Floats | None]:
    return to_host(rows.target), None if rows.weight is None else to_host(rows.weight)


def _targets(problem: Problem) -> Dataset:
    """The same rows with an intercept for their only column."""

    def bare(rows: Rows) -> Rows:
        offset = None if rows.offset is None else to_host(rows.offset)
        return Rows(Explicit(np.broadcast_to(1.0, (len(rows), 1))), *_on_host(rows), offset)

    data = problem.data
    return replace(data, source=data.source.map(bare), profile=Profile(1, 1))


def _least_loss(loss: Loss, start: Floats) -> float:
    objective = Objective(loss, Penalty(np.zeros_like(start), np.zeros(1)))
    tolerance = 1e-13 if loss.data.n_rows < 100_000 else 1.0  # the last step leaves far less
    try:
        return minimise(objective, start, Newton(Gather(Full)), tolerance, 50).value
    except StartError:
        return np.nan
