"""A problem under bounds and monotone terms, and what a fitted model keeps of them."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import Full, Structure
from oddsmith.errors import InputError, TooLargeError, listed
from oddsmith.models.bounds import Limit, limits_of
from oddsmith.models.feasibility import reduced
from oddsmith.models.problem import Problem
from oddsmith.models.structure import LARGEST_MATRIX, choose_structure
from oddsmith.objectives.constraints import Constraints


def asked(problem: Problem) -> Constraints | None:
    """Without a prior, softmax's coefficients are against the first class, and so are bounds."""
    schema, options = problem.frame.schema, problem.options
    if not (options.bounds or getattr(schema.encoder, "monotone", None)):
        return None
    likelihood = problem.target.loss.likelihood
    limits = limits_of(schema, problem.centre, likelihood, options.bounds, not options.bayesian)
    return limits.constraints()


def constrained(problem: Problem, constraints: Constraints) -> Problem:
    """The prior holds what the constraints determine, and the plan has the rest of them."""
    options, target = problem.options, problem.target
    _require_suited(problem)
    if grouped := constraints[
        abs(constraints.matrix) @ np.resize(problem.layout.grouped, constraints.matrix.shape[1]) > 0
    ]:
        raise InputError(f"Groups' effects take no limits, but {listed(grouped.names)} has some.")
    constraints, fixed = reduced(constraints, target.prior.fixed)
    free = fixed.precision < np.inf
    blocks = (
        b
        if (own := free[b.columns]).all()
        else replace(b, columns=b.columns[own], units=b.units[own])
        for b in target.prior.blocks
    )
    prior = replace(target.prior, fixed=fixed, blocks=tuple(b for b in blocks if len(b.columns)))
    if prior.correlations and len(prior.blocks) < len(target.prior.blocks):
        raise InputError(
            "Beside correlated groups, bounds cannot pin all of a term that is shrunk."
        )
    plan = replace(target.plan, constraints=constraints or None)
    if constraints and not plan.structure.exact:
        plan = replace(plan, structure=_exact_structure(problem))
    shared = None if options.bounds else problem.shared  # those are on what sums to zero
    target = replace(target, prior=prior, plan=plan)
    return replace(problem, target=target, start=fixed.project(problem.start), shared=shared)


def _exact_structure(problem: Problem) -> Structure:
    """A site narrows the covariance along a combination, so all of it must be known."""
    data, likelihood = problem.data, problem.target.loss.likelihood
    try:
        options = replace(problem.options, posterior="ep")
        structure = choose_structure(data, likelihood, options, problem.objective.penalty)
    except TooLargeError:
        structure = Full
    if (
        structure is Full
        and max(1, likelihood.outputs - 1) * data.profile.width - data.profile.tail > LARGEST_MATRIX
    ):
        raise TooLargeError(
            f"Under this prior, limits need the full covariance, and so at most {LARGEST_MATRIX:,} "
            "coefficients. Lasso(rate=0, ridge=...) takes them at any size."
        )
    return structure


def _require_suited(problem: Problem) -> None:
    options = problem.options
    unsuited = {
        f"prior={options.prior!r}": options.prior in ("ard", "jeffreys"),
        "posterior='diagonal'": options.posterior == "diagonal",
        "sampling weights under a prior, but for posterior='mode'": (
            options.weights == "sampling" and options.bayesian and options.posterior != "mode"
        ),
    }
    for words, holds in unsuited.items():
        if holds:
            raise InputError(f"Bounds and monotone terms do not go with {words}.")


def described(constraints: Constraints, mode: Floats) -> tuple[Limit, ...]:
    """One for each name. A monotone term binds if it is flat anywhere."""
    binding = set(constraints[constraints.binding(mode)].names)
    ends = zip(
        constraints.names, constraints.lower.tolist(), constraints.upper.tolist(), strict=True
    )
    return tuple(
        {name: Limit(name, low, high, name in binding) for name, low, high in ends}.values()
    )
