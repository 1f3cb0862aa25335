"""Fitting a regression, from the first mode to the record that is kept."""

from dataclasses import replace

from oddsmith.covariance import IndefiniteError
from oddsmith.errors import InputError
from oddsmith.models import estimates, limited
from oddsmith.models.estimates import UNSETTLED, Estimate
from oddsmith.models.lasso.fit import fit_lasso
from oddsmith.models.measures import advice, statistics
from oddsmith.models.ordinal import record_for
from oddsmith.models.privacy import without_rows
from oddsmith.models.problem import Problem
from oddsmith.models.regression import Regression
from oddsmith.models.start import first_mode
from oddsmith.posterior.evidence import UnsettledError, most_probable_theta
from oddsmith.posterior.integration import at_mode, integrate
from oddsmith.priors.lasso import Lasso
from oddsmith.solvers import Result, StartError
from oddsmith.sources.progress import begin_stage


def fit(problem: Problem, describe: bool = True) -> Regression:
    """Find a mode, go from it to the posterior or the classical estimate, and describe the result.

    Without `describe` there is no log-likelihood, deviance or evidence.
    """
    constraints = limited.asked(problem)
    try:
        if isinstance(problem.options.prior, Lasso):
            begin_stage("Following the lasso's path")
            estimate = fit_lasso(problem, problem.options.prior)
        else:
            problem, estimate = _estimate(
                limited.constrained(problem, constraints) if constraints else problem
            )
        if constraints:  # the evidence would lack the prior's mass within them
            estimate = replace(estimate, evidence=None)
        mode = estimate.posterior.mean if estimate.mode is None else estimate.mode
        return record_for(estimate.loss.likelihood)(
            problem.frame.schema,
            estimate.loss.likelihood,
            problem.centre,
            without_rows(problem, estimate.posterior),
            kind=estimate.kind,
            prior=problem.prior_name,
            statistics=statistics(problem, estimate, describe),
            dispersion=estimate.loss.dispersion,
            fitted_mode=estimate.mode,
            fitted_precision=estimate.prior_precision,
            term_priors=problem.term_priors,
            shared=problem.shared,
            components=estimate.components,
            limits=limited.described(constraints, mode) if constraints else (),
            path=estimate.path,
        )
    except IndefiniteError:
        raise InputError(
            "The fit ended where the posterior has no curvature in some direction, so it has no "
            f"covariance. {advice(problem)}"
        ) from None


def _estimate(problem: Problem) -> tuple[Problem, Estimate]:
    begin_stage("Finding the mode")
    problem, mode = first_mode(problem)
    if problem.relevance and mode.converged:
        problem, mode = estimates.pruned(problem, mode)
    if problem.options.bayesian:
        refine = problem.options.posterior in ("auto", "ep", "mcmc") and not mode.on_edge
        estimate = _posterior(problem, mode, refine)
    else:
        estimate = estimates.maximum_likelihood(problem, mode)
    return problem, estimates.with_errors(problem, estimate)


def _posterior(problem: Problem, mode: Result, refine: bool) -> Estimate:
    """p(w, θ | rows), from the mode at the first θ. Unless it is to `refine` them, the rows' sites
    are Laplace's and θ stays at its mode."""
    wanted = problem.options.posterior
    if not mode.converged or not (refine or len(problem.target.start) or wanted == "mcmc"):
        return estimates.laplace(problem, problem.objective, mode)
    begin_stage("Approximating the posterior")
    try:
        best = most_probable_theta(problem.target, mode, refine, thorough=wanted == "ep")
        integral = integrate(best) if refine else at_mode(best)
        estimate = estimates.integrated(problem, integral, mode, refine)
    except (UnsettledError, StartError):
        if refine:
            estimate = _posterior(problem, mode, refine=False)
        else:
            estimate = estimates.laplace(problem, problem.objective, mode)
        return estimate if estimate.kind == "mcmc" else replace(estimate, stopped=UNSETTLED)
    if wanted != "mcmc":
        return estimate
    begin_stage("Sampling")
    return estimates.sampled(problem, estimate, best)
