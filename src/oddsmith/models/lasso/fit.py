"""The lasso's fit, from a problem to the estimate at its chosen rate."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.models.bounds import bounds_intercept
from oddsmith.models.data import require_finite
from oddsmith.models.estimates import Estimate
from oddsmith.models.lasso.coordinates import Coordinates, coordinates_of
from oddsmith.models.lasso.path import Path
from oddsmith.models.lasso.search import PATIENCE, Search
from oddsmith.models.problem import Problem
from oddsmith.objectives import Evaluation, Loss, Penalty
from oddsmith.posterior.gaussian import GaussianPosterior
from oddsmith.priors.lasso import Lasso
from oddsmith.solvers import Result, StartError, Status
from oddsmith.solvers.proximal.newton import Solution


def fit_lasso(problem: Problem, lasso: Lasso) -> Estimate:
    """The rates are against the likelihood at the given dispersion, or else at one. The solver
    works at the null model's, where a tolerance has a meaning, and `unit` takes them there."""
    rates, target = lasso.rates(), problem.target
    coordinates = coordinates_of(problem, lasso, scaled=rates is None)
    data, norms = coordinates.data, coordinates.norms
    loss = Loss(
        data, target.loss.likelihood, target.loss.dispersion * min(1, target.plan.row_weight)
    )
    unit = (problem.options.fixed_dispersion or 1.0) / loss.dispersion
    labelled = problem.frame.schema.target.classes is not None
    search = Search(
        loss,
        replace(target.plan, profile=data.profile),
        replace(norms, ridge=norms.ridge * unit),
        target.copies,
        0.0 if labelled else loss.saturated() / loss.dispersion,
    )
    try:  # a second path is under the shape or the noise rate that the first has learnt
        for _ in range(2 if target.has_nuisance and (rates is None or len(rates) > 1) else 1):
            search, solutions, losses = search.path(
                coordinates.start, None if rates is None else rates * unit
            )
    except StartError:
        require_finite(problem.data, problem.layout)
        raise InputError(
            "The lasso starts from the intercept alone, and there some row has no valid mean. A "
            "log or logit link always has one."
        ) from None
    rows = [
        sparse.csr_array(_coefficients(problem, coordinates, s).ravel()[None]) for s in solutions
    ]
    path = Path(
        np.array(solutions.of_each("rate")) / unit if rates is None else rates,
        sparse.vstack(rows, "csr"),
        losses * loss.dispersion / data.total_weight,
        int(losses.argmin()),
    )
    statuses = solutions.of_each("status")[: path.chosen + PATIENCE if rates is None else None]
    failures = (own for own in statuses if own is not Status.CONVERGED)
    best = replace(solutions[path.chosen], status=next(failures, Status.CONVERGED))
    return replace(_estimate(problem, coordinates, search.loss, best), path=path)


def _coefficients(problem: Problem, coordinates: Coordinates, solution: Solution) -> Floats:
    """Softmax's intercepts only differ, so they are made to sum to zero."""
    own = coordinates.coefficients(solution.point, len(problem.start))
    if (
        len(own) > 1
        and problem.layout.has_intercept
        and not bounds_intercept(problem.options.bounds)
    ):
        own[:, 0] -= (own[:, 0] - own @ problem.centre).mean()
    return own


def _freedom(coordinates: Coordinates, solution: Solution, outputs: int) -> float:
    """The count of the coefficients in use. Softmax cannot see what all of a column's share."""
    norms, width = coordinates.norms, coordinates.data.profile.width
    v = solution.point[norms.index]
    used = norms.index[(v != 0) & (norms.lower < v) & (v < norms.upper)]
    return float(len(used) - (outputs > 1) * (np.bincount(used % width) == outputs).sum())


def _estimate(problem: Problem, coordinates: Coordinates, solved: Loss, best: Solution) -> Estimate:
    """A dispersion that is not given is Pearson's."""
    target, point, pearson = problem.target, _coefficients(problem, coordinates, best), None
    ancillary, freedom = (
        best.point[len(point) * solved.data.profile.width :],
        _freedom(coordinates, best, len(point)),
    )
    loss = replace(target.loss, likelihood=solved.likelihood)
    loss = loss.with_ancillary(ancillary if len(ancillary) else None)
    if target.dispersion:
        pearson = replace(loss, track_pearson=True).expand(point)[1]
        dispersion = pearson / max(problem.observations - freedom, 1)
        loss = replace(loss, dispersion=max(dispersion, target.dispersion.prior.least))
    value = best.loss * solved.dispersion / loss.dispersion
    prior = Penalty(np.zeros_like(point), np.where(point.any(axis=0), coordinates.ridge, np.inf))
    total = value + float((prior.finite_precision * point**2).sum()) / 2
    posterior = GaussianPosterior.at(point, total, None, prior)
    last = Evaluation(total, 0 * point, posterior.likelihood_approximation, 0.0)
    search = Result(point, total, best.status, best.history, last, 0 * point, None, math.nan)
    stopped = None if search.converged else best.status.value
    return Estimate(
        posterior, "mode", loss, search, stopped, value, pearson=pearson, parameters=freedom
    )
