"""Choosing the posterior around a mode: Laplace, a structured form of it, or something better."""

from dataclasses import replace

from oddsmith.bayes.belief import Belief
from oddsmith.bayes.dispersion import Mode
from oddsmith.bayes.ep import can_propagate, propagate
from oddsmith.bayes.skew import needs_stretch, recentred, skewness
from oddsmith.errors import InputError
from oddsmith.likelihoods import LabelNoise
from oddsmith.models.problem import Problem
from oddsmith.objectives import Gather, Objective, Quadratic
from oddsmith.objectives.curvature import Diagonal, IndefiniteError, Kronecker

SKEW_LIMIT = 0.02
"""Laplace is good enough if each mean is within this many standard deviations of the mode."""

REFINEMENT_BUDGET = 3e6
"""`posterior="auto"` considers EP if a Hessian costs no more than this, in `Plan`'s units."""


def approximate(problem: Problem, mode: Mode) -> tuple[Belief, str]:
    """The belief, and its `Regression.kind`."""
    objective = mode.objective
    result = mode.result
    plan = problem.plan
    wanted = problem.options.posterior
    evidence, value, likelihood = result.evidence, result.value, objective.loss.likelihood
    if wanted == "mode":
        evidence.curvature = None
    elif wanted == "diagonal":
        evidence = objective.loss.expand(result.point, Gather(Diagonal, not likelihood.concave))[0]
        if objective.penalty.earlier:
            raise InputError(
                "posterior='diagonal' cannot follow a prior that has a full covariance."
            )
    elif not result.converged or not _is_definite(objective, evidence):
        evidence = objective.evaluate(result.point, Gather(plan.form, expected=True)).evidence
    belief = Belief.at(result.point, value, evidence, objective.penalty)
    if wanted == "mode":
        return belief, "mode"
    kind = {Diagonal: "diagonal", Kronecker: "kronecker"}.get(type(evidence.curvature), "laplace")  # type: ignore[arg-type]
    if not problem.options.bayesian:
        kind = "estimate"
    elif problem.stretch:  # the rows that showed the skew are gone, so it is carried on
        belief = replace(belief, shift=problem.stretch * (belief.mean - belief.prior.mean))
    elif result.converged and wanted in ("auto", "ep"):
        belief, kind = _refined(problem, objective, belief, kind)
    if mode.nuisance and isinstance(likelihood, LabelNoise):
        wider = mode.nuisance.integrated_out(belief.evidence)
        belief = replace(belief, evidence=wider) if _is_definite(objective, wider) else belief
    return belief, kind


def _is_definite(objective: Objective, evidence: Quadratic) -> bool:
    """A likelihood that is not concave can end on a ridge. Its expected curvature then serves."""
    try:
        if evidence.curvature and not objective.loss.likelihood.concave:
            objective.factor(evidence.curvature)
    except IndefiniteError:
        return False
    return True


def _refined(
    problem: Problem, objective: Objective, laplace: Belief, kind: str
) -> tuple[Belief, str]:
    """Something better than Laplace, where it is asked for, or is needed and affordable."""
    plan, likelihood = problem.plan, objective.loss.likelihood
    possible = can_propagate(objective.loss, plan.form)
    if problem.options.posterior == "ep":
        if not possible:
            raise InputError(
                "posterior='ep' needs rows in main memory, one linear predictor (so not "
                "softmax) and "
                "a link without limits (so not inverse). Use posterior='auto'."
            )
        if belief := propagate(objective, laplace):
            return belief, "ep"
        raise InputError(
            "Expectation propagation did not settle on these data. Use posterior='auto'."
        )
    if likelihood.quadratic:
        return laplace, kind
    if possible and plan.pass_cost + plan.hessian_cost < REFINEMENT_BUDGET:
        skewed = skewness(objective.loss, laplace) > SKEW_LIMIT
        belief = propagate(objective, laplace) if skewed else None
        return (belief, "ep") if belief else (laplace, kind)
    if needs_stretch(objective):
        return recentred(objective, laplace, problem.start), kind
    return laplace, kind
