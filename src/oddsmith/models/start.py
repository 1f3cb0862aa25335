"""The mode at the first θ, from the best start that gives every row a valid mean."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, to_device, to_host
from oddsmith.classical.firth import firth_mode
from oddsmith.classical.separation import SeparationWatch
from oddsmith.covariance import SparseStructure
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.likelihoods.families import Gaussian
from oddsmith.likelihoods.links import LINKS
from oddsmith.models.data import require_finite
from oddsmith.models.problem import Problem
from oddsmith.objectives import HessianRequest, Loss, Objective, Penalty
from oddsmith.solvers import Plan, Result, StartError, find_mode
from oddsmith.solvers.warm_start import warm_start


def first_mode(problem: Problem) -> tuple[Problem, Result]:
    """The problem comes back with a plan that knows what a sample showed."""
    options, plan, objective = problem.options, problem.target.plan, problem.objective
    if options.prior is None:
        free, names = objective.penalty.precision == 0, problem.frame.schema.target.names
        watch = SeparationWatch(objective.loss, problem.layout, free, names, plan.constraints)
        plan = replace(plan, watch=watch)
    plan, guided, guess = warm_start(plan, objective, problem.start)
    if plan.slack and (options.tol or not options.bayesian):  # errors are read to more digits
        plan = replace(plan, slack=0.0)
    slack = plan.slack
    tame = plan.sample_statistics and plan.sample_statistics.low_leverage
    wide = (tame and problem.start.size > 200) or isinstance(plan.structure, SparseStructure)
    learns = options.posterior == "auto" and len(problem.target.start) and not options.tol
    if learns and wide:
        plan = replace(plan, slack=problem.start.size / 100)  # EP's sweeps go on from here
    search = find_mode if options.bayesian or options.prior is None else firth_mode

    def attempts() -> Iterator[tuple[Plan, Objective, Floats]]:
        yield plan, guided, guess
        require_finite(problem.data, problem.layout)
        patient = replace(plan, ceiling=np.inf)
        yield patient, objective, problem.start
        yield patient, objective, _feasible_start(problem)

    for attempt in attempts():
        with contextlib.suppress(StartError):
            mode = search(*attempt)
            break
    else:
        raise InputError(
            "No starting point was found at which every row has a valid mean. An offset is added "
            "to the predictor as it is, so a time or a size belongs in `exposure`. An identity or "
            "inverse link may have no fit where a log link has one."
        )
    if isinstance(plan.watch, SeparationWatch):
        plan.watch.conclude(mode)
    later = replace(plan, solver="auto", max_steps=None, watch=None, ceiling=np.inf, slack=slack)
    loss = problem.target.loss.with_ancillary(mode.ancillary)
    return replace(problem, target=replace(problem.target, loss=loss, plan=later)), mode


def _feasible_start(problem: Problem) -> Floats:
    """For when the intercept alone gives no valid mean: least squares on the linked target."""
    likelihood, mean = problem.target.loss.likelihood, problem.frame.require_rows().mean

    def linked(rows: Rows) -> Rows:
        means = (to_host(rows.target) + mean) / 2
        return replace(rows, target=to_device(likelihood.predictor(means[None])[0], rows.target))

    data, penalty = (
        replace(problem.data, source=problem.data.source.map(linked)),
        problem.objective.penalty,
    )
    held = Penalty(penalty.mean, np.where(penalty.precision < np.inf, 1e-9, np.inf))
    fitted = Objective(Loss(data, Gaussian(LINKS["identity"])), held)
    request = HessianRequest(problem.target.plan.structure)
    here = fitted.evaluate(held.project(problem.start[:1]), request)
    assert here.expansion.curvature
    return here.point - fitted.inverse(here.expansion.curvature).solve(here.gradient)
