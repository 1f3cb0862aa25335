"""Fitting a regression: the mode, the posterior around it, and the figures that describe it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from oddsmith.arrays import Floats
from oddsmith.bayes.belief import Belief, log_prior_mass
from oddsmith.bayes.dispersion import Mode, effective_parameters
from oddsmith.bayes.edge import mode_within_limits
from oddsmith.bayes.mode import find_mode
from oddsmith.bayes.normal import Normal
from oddsmith.errors import InputError, notify
from oddsmith.inference.firth import INFORMATION, Jeffreys
from oddsmith.inference.sandwich import with_errors
from oddsmith.inference.separation import SeparationWatch
from oddsmith.models.approximation import approximate
from oddsmith.models.data import require_finite
from oddsmith.models.measures import measure
from oddsmith.models.problem import Problem, counts_rows
from oddsmith.models.regression import Facts, Regression
from oddsmith.objectives import Objective, Penalty
from oddsmith.objectives.curvature import IndefiniteError
from oddsmith.solvers import Plan, StartError
from oddsmith.solvers.rehearsal import rehearsed


def fit(problem: Problem, describe: bool = True) -> Regression:
    """Without `describe` there is no log-likelihood, deviance or evidence."""
    try:
        mode = _mode(problem)
        belief, kind = approximate(problem, mode)
        factor, facts = belief.factor, _facts(problem, mode, belief)
        if kind == "estimate":
            belief, kind, facts = _with_standard_errors(problem, mode, belief, facts)
    except IndefiniteError:
        raise InputError(
            "The fit ended where the posterior has no curvature in some direction, so it has no "
            f"covariance. {_advice(problem)}"
        ) from None
    if facts.stopped:
        notify(
            f"The fit did not converge: {facts.stopped}. Its estimates are not an optimum, and it "
            f"has no evidence. {_advice(problem)}",
            ConvergenceWarning,
        )
    elif mode.on_edge:
        notify(
            "The best fit lies on the edge of the link's range: some rows have a mean of 0, or a "
            "probability of 1. Intervals hold those rows there, so they are too narrow, and there "
            "is no evidence. A log link for amounts, or a logit for events, has no edge."
        )
    loss, penalty, prior = mode.objective.loss, mode.objective.penalty, problem.options.prior
    if describe:
        value = _loss_at(belief, kind, mode)
        facts = measure(problem, loss, value, facts, point_only=kind == "mode")
        has_evidence = factor and problem.options.bayesian and not (facts.stopped or mode.on_edge)
        if has_evidence and facts.log_likelihood is not None:
            constant, (mass, flat) = facts.log_likelihood + value, log_prior_mass(penalty)
            log_evidence = constant + belief.log_mass() - mass - loss.likelihood.nuisance_penalty()
            facts = replace(facts, log_evidence=log_evidence, flat_directions=flat)
    if not isinstance(prior, str | None):
        prior = prior.describe() if isinstance(prior, Normal) else "an earlier posterior"
    return Regression(
        problem.intake.schema,
        loss.likelihood,
        problem.centre,
        belief,
        kind=kind,
        prior=prior,
        facts=facts,
        dispersion=loss.dispersion,
        shared=problem.shared,
    )


def _advice(problem: Problem) -> str:
    if not problem.objective.loss.likelihood.unbounded:
        return (
            "The best fit may lie on the edge of the link's range. A log or logit link has no edge."
        )
    return "A stronger prior may help." if problem.options.max_iter is None else "Raise `max_iter`."


def _facts(problem: Problem, mode: Mode, belief: Belief) -> Facts:
    target, result = problem.intake.require_rows(), mode.result
    precision, outputs = mode.objective.penalty.precision, len(belief.mean)
    parameters: float | None = None
    if not problem.options.bayesian:
        parameters = int((precision < np.inf).sum()) * max(1, outputs - 1)
    elif belief.factor:
        parameters = effective_parameters(belief.factor, precision, outputs)
    return Facts(
        target.n_rows,
        problem.observations,
        dict(problem.intake.left_out),
        target.fingerprint,
        None if result.converged else result.status.value,
        result.history,
        parameters=parameters,
        extra_parameters=(problem.dispersion is not None) + (mode.nuisance is not None),
        pearson=mode.pearson if problem.dispersion else None,
        nuisance_std=float(np.sqrt(mode.nuisance.variance)) if mode.nuisance else None,
        weights=problem.options.weights,
        n_groups=len(problem.intake.groups or ()),
        aliased=problem.aliased,
        on_edge=mode.on_edge,
    )


def _with_standard_errors(
    problem: Problem, mode: Mode, belief: Belief, facts: Facts
) -> tuple[Belief, str, Facts]:
    options, loss = problem.options, mode.objective.loss
    if problem.dispersion and facts.observations <= (facts.parameters or 0) + 0.1:
        notify(
            "The rows, or their summed weights, do not outnumber the coefficients, so there is no "
            "dispersion and there are no standard errors. Give `dispersion`, a prior, or "
            "weights='precision'."
        )
        return belief, "mode", replace(facts, pearson=None, parameters=None)
    usual = "cluster" if facts.n_groups else "HC1" if options.weights == "sampling" else "observed"
    errors = options.errors or usual
    copies = not counts_rows(options, problem.intake.require_rows(), loss.likelihood)
    belief = with_errors(belief, loss, errors, copies, facts.observations, facts.n_groups)
    return belief, "estimate", replace(facts, errors=errors)


def _loss_at(belief: Belief, kind: str, mode: Mode) -> float:
    """The rows' own loss at the posterior's centre, which the solver usually knows already."""
    objective = mode.objective
    if (
        kind == "ep"
        or belief.shift is not None
        or isinstance(objective, Jeffreys)
        or objective.penalty.earlier
        or mode.nuisance
    ):
        return objective.loss.expand(belief.mean)[0].value
    return belief.evidence.value


def _mode(problem: Problem) -> Mode:
    options, plan, objective = problem.options, problem.plan, problem.objective
    # Tiny weights make a small objective, but no easier a problem.
    row = min(1.0, problem.data.total_weight / problem.data.n_rows)
    tolerance = options.tol or plan.tolerance * row
    if options.prior is None:
        free = objective.penalty.precision < np.inf
        names = problem.intake.schema.target.names
        plan = replace(plan, watch=SeparationWatch(objective.loss, problem.layout, free, names))
    plan, guess = rehearsed(plan, objective, problem.start)
    if options.tol or not options.bayesian:  # standard errors are read to more digits
        plan = replace(plan, slack=0.0)

    def search(plan: Plan, start: Floats) -> Mode:
        if options.prior is not None and not options.bayesian:
            return _firth(problem, plan, start, tolerance)
        find = partial(
            find_mode, tolerance=tolerance, prior=problem.learnt, dispersion=problem.dispersion
        )
        return mode_within_limits(find, plan, objective, start)

    def attempts() -> Iterator[tuple[Plan, Floats]]:
        yield plan, guess
        require_finite(problem.data, problem.layout)
        patient = replace(plan, ceiling=np.inf)
        yield patient, problem.start
        yield patient, problem.feasible_start()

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
        plan.watch.conclude(mode.result)
    return mode


def _firth(problem: Problem, plan: Plan, start: Floats, tolerance: float) -> Mode:
    loss, flat = problem.objective.loss, problem.objective.penalty
    if problem.dispersion or loss.likelihood.nuisance is not None or not loss.likelihood.unbounded:
        raise InputError(
            "prior='jeffreys' needs a model with nothing else to estimate (a "
            "dispersion, a shape or "
            "a noise rate) and a link without limits."
        )
    # A weak ridge is cheap to solve, and near to Firth's answer.
    ridge = Penalty(flat.mean, flat.precision + 0.1 * problem.data.rough_moments.variance + 1e-9)
    start = plan.minimise(Objective(loss, ridge), start, 0.1).point
    objective = Jeffreys(loss, flat, flat.precision)
    result = objective.minimise(start, tolerance / 10, problem.options.max_iter or 500)
    last = problem.objective.evaluate(result.point, INFORMATION)
    return Mode(objective, replace(result, last=last, curvature=last.evidence.curvature))
