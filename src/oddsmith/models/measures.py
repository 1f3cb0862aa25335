"""The log-likelihood with its constants, the deviance, and the deviance of the null model."""

from dataclasses import replace
from typing import Any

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


def measure(
    problem: Problem, loss: Loss, value: float, facts: Facts, kind: str
) -> tuple[Facts, float | None]:
    """`value` is the loss at the fit. Also returns the log-likelihood plus that loss, if there
    is one."""
    likelihood, intake, options = loss.likelihood, problem.intake, problem.options
    value, has_offset, has_intercept = (
        value * loss.dispersion,
        intake.schema.has_offset,
        problem.layout.has_intercept,
    )
    quasi = not likelihood.dispersed and (problem.dispersion is not None or loss.dispersion != 1)
    if intake.schema.target.classes is not None and has_intercept and not has_offset:
        null = float(special.entr(intake.target_mean).sum()) * problem.data.total_weight
        log_likelihood, constant = (None, None) if quasi else (-value, 0.0)
        return replace(
            facts, log_likelihood=log_likelihood, deviance=2 * value, null_deviance=2 * null
        ), constant

    data, start = _targets(problem), null_point(intake, likelihood)[:, :1]
    wants_null = kind != "mode" or not (has_offset or data.n_rows > 50_000)
    precise = options.weights == "precision" and likelihood.dispersed

    def constant_at(dispersion: float, rows: Rows) -> float:
        y, weight = _on_host(rows)
        if precise and weight is not None:
            return likelihood.constant(y, None, dispersion / weight)
        return likelihood.constant(y, weight, dispersion)

    # Pearson's estimate suits standard errors, but it can be far from the likeliest dispersion.
    # So, as in R, the log-likelihood takes the mean deviance.
    maximised = problem.dispersion is not None and not (
        options.bayesian and isinstance(likelihood, Gaussian)
    )

    def block(rows: Rows) -> tuple[Any, ...]:
        y, weight = _on_host(rows)
        at_start = 0.0
        if wants_null and not has_offset:
            at_start = total(
                likelihood.terms(np.broadcast_to(start, (len(start), len(y))), y).loss, weight
            )
        constant = 0.0 if maximised or quasi else constant_at(loss.dispersion, rows)
        return total(likelihood.saturated(y), weight), constant, at_start

    saturated, constant, null = data.sweep(block)
    deviance, dispersion = max(2 * (value - saturated), 0.0), loss.dispersion
    if maximised and not quasi:
        used = (facts.parameters or 0) * options.bayesian
        dispersion = max(deviance / max(facts.observations - used, 1e-3), 1e-300)
        constant = data.sweep(lambda rows: constant_at(dispersion, rows))
    if wants_null and has_offset:
        null = _null_loss(data, likelihood, start, has_intercept)
    return replace(
        facts,
        log_likelihood=None if quasi else constant - value / dispersion,
        deviance=deviance,
        null_deviance=2 * (null - saturated) if wants_null and np.isfinite(null) else None,
    ), (None if quasi else constant - value / dispersion + value / loss.dispersion)


def _on_host(rows: Rows) -> tuple[Floats, Floats | None]:
    return to_host(rows.target), None if rows.weight is None else to_host(rows.weight)


def _targets(problem: Problem) -> Dataset:
    """The same rows with an intercept for their only column."""

    def bare(rows: Rows) -> Rows:
        offset = None if rows.offset is None else to_host(rows.offset)
        return Rows(Explicit(np.broadcast_to(1.0, (len(rows), 1))), *_on_host(rows), offset)

    data = problem.data
    return replace(data, source=data.source.map(bare), profile=Profile(1, 1))


def _null_loss(data: Dataset, likelihood: Likelihood, start: Floats, has_intercept: bool) -> float:
    penalty = Penalty(np.zeros_like(start), np.array([0 if has_intercept else np.inf]))
    tolerance = 1e-13 if data.n_rows < 100_000 else 1.0  # the last step leaves far less than this
    try:
        return minimise(
            Objective(Loss(data, likelihood), penalty), start, Newton(Gather(Full)), tolerance, 50
        ).value
    except StartError:
        return np.nan
