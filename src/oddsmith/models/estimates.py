"""What each way of fitting arrives at, as one kind of record."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.classical import profile, sandwich
from oddsmith.covariance import Diagonal, Widened
from oddsmith.errors import InputError, notify
from oddsmith.likelihoods import LabelNoise
from oddsmith.models.lasso.path import Path
from oddsmith.models.problem import Problem
from oddsmith.objectives import HessianRequest, Loss, Objective, Quadratic
from oddsmith.objectives.border import Schur
from oddsmith.objectives.constraints import Constraints
from oddsmith.posterior import sampling
from oddsmith.posterior.approximation import Approximation, keeps_sites
from oddsmith.posterior.conditional import Conditional
from oddsmith.posterior.evidence import UnsettledError, most_probable_theta
from oddsmith.posterior.gaussian import Draws, GaussianPosterior, log_mass
from oddsmith.posterior.integration import Integral
from oddsmith.posterior.truncation import Truncation, truncated
from oddsmith.priors import Prior
from oddsmith.priors.relevance import relevant
from oddsmith.solvers import Result, StartError, Status, find_mode

UNSETTLED = "the posterior's approximation did not settle"


@dataclass(frozen=True)
class Estimate:
    posterior: GaussianPosterior
    kind: str  # as `Regression.kind`
    loss: Loss  # with what was learnt of the likelihood
    search: Result  # whose history is reported
    stopped: str | None = None  # why, if it did not converge
    value: float | None = None  # the loss at the posterior's mean, if that is known
    mode: Floats | None = None  # under the fitted prior, if it is not the mean
    prior_precision: Floats | None = None  # that prior's, if it is not the posterior's own
    evidence: tuple[float, int] | None = None  # as from `log_mass`: it lacks the constants
    pearson: float | None = None  # what a dispersion was learnt from
    nuisance_std: float | None = None
    errors: str = "observed"
    components: Floats | None = None  # as `Regression.components`
    path: Path | None = None
    parameters: float | None = None  # as in `FitStatistics`, if no covariance shows it


def laplace(problem: Problem, objective: Objective, mode: Result) -> Estimate:
    """The Gaussian at the mode, or that point alone."""
    wanted, penalty = problem.options.posterior, objective.penalty
    loss = objective.loss.with_ancillary(mode.ancillary)
    curvature = None if wanted == "mode" else mode.curvature
    if wanted == "diagonal":
        if penalty.earlier:
            raise InputError(
                "posterior='diagonal' cannot follow a prior that has a full covariance."
            )
        request = HessianRequest(Diagonal, expected=not loss.likelihood.concave)
        curvature = loss.expand(mode.point, request)[0].curvature
    posterior = GaussianPosterior.at(mode.point, mode.value, curvature, penalty)
    value = posterior.likelihood_approximation.value
    if earlier := penalty.earlier:
        value -= earlier.around(mode.point).with_ancillary(mode.ancillary).value
    if curvature and (constraints := problem.target.plan.constraints):
        if problem.options.bayesian:
            return _truncated_laplace(objective, mode, constraints, posterior)
        if binding := constraints[constraints.binding(mode.point)]:  # they count as known
            posterior = replace(
                posterior, truncation=Truncation.of_pins(binding.held_at(mode.point))
            )
    inverse, evidence, schur = posterior.inverse_hessian, None, None
    if inverse and curvature and (border := mode.expansion.border):
        posterior = posterior.with_border(border, schur := Schur(border, inverse, curvature.exact))
    if inverse and problem.options.bayesian:
        evidence = log_mass(value - _ancillary_mass(loss, schur), mode.point, inverse, penalty)
    stopped = None if mode.converged else mode.status.value
    kind = "mode" if wanted == "mode" else "laplace"
    return Estimate(posterior, kind, loss, mode, stopped, value, evidence=evidence)


def _truncated_laplace(
    objective: Objective, mode: Result, constraints: Constraints, at_mode: GaussianPosterior
) -> Estimate:
    """What the constraints leave of the expansion at the mode, whose gradient they hold."""
    penalty, rows, inverse = objective.penalty, mode.expansion, at_mode.inverse_hessian
    assert inverse
    marginal = Widened(inverse, Schur(rows.border, inverse).directions) if rows.border else inverse
    free = penalty.minimum(rows, marginal)
    mean, narrowed, truncation = truncated(constraints, free, inverse, marginal)
    posterior = GaussianPosterior.at(
        mean, penalty.added_to(rows.around(mean))[0], rows.curvature, penalty
    )
    posterior, loss = (
        replace(posterior, truncation=truncation),
        objective.loss.with_ancillary(mode.ancillary),
    )
    if border := rows.border:
        posterior = posterior.with_border(border, Schur(border, narrowed))
        loss = loss.with_ancillary(border.values + border.following(mean - mode.point))
    stopped = None if mode.converged else mode.status.value
    return Estimate(posterior, "laplace", loss, mode, stopped, mode=mode.point)


def _ancillary_mass(loss: Loss, schur: Schur | None) -> float:
    """What integrating the ancillary parameters out adds to the log evidence."""
    if schur is None or (values := loss.likelihood.ancillary) is None:
        return 0.0
    return float(loss.likelihood.log_ancillary_prior(values)[0].sum()) + schur.log_volume()


def maximum_likelihood(problem: Problem, mode: Result) -> Estimate:
    """Or Firth's estimate, which `mode` then is."""
    target, objective = problem.target, problem.objective
    pearson = std = directions = None
    if mode.converged and (dispersion := target.dispersion):
        freedom = dispersion.observations - np.count_nonzero(objective.penalty.precision < np.inf)
        objective, mode, pearson = profile.with_pearson(
            target.plan, objective, mode, freedom, 2 * dispersion.earlier, dispersion.prior.least
        )
    elif mode.converged and target.has_nuisance:
        objective, mode, variance, response = profile.with_nuisance(target.plan, objective, mode)
        std = float(np.sqrt(variance))
        # A shape is orthogonal to the coefficients, and R leaves it out too. A noise rate is not.
        if isinstance(objective.loss.likelihood, LabelNoise) and variance < 1e6:
            directions = std * response[None]
    estimate = laplace(problem, objective, mode)
    if directions is not None:
        estimate = replace(estimate, posterior=replace(estimate.posterior, directions=directions))
    return replace(
        estimate,
        kind="mode" if estimate.kind == "mode" else "estimate",
        value=estimate.value if problem.options.prior is None else None,
        pearson=pearson,
        nuisance_std=std,
    )


def pruned(problem: Problem, mode: Result) -> tuple[Problem, Result]:
    """With the prior that automatic relevance determination chooses, which is then fixed."""
    assert problem.relevance
    target = problem.target
    with contextlib.suppress(UnsettledError, StartError):
        for _ in range(50):
            best = most_probable_theta(target, mode, refine=False)
            new = relevant(target.prior.fixed, best.likelihood, *problem.relevance)
            target = replace(target, loss=best.loss, prior=Prior(new))
            objective = target.objective(target.start, new)
            again = find_mode(target.plan, objective, new.project(best.mean), hold=True)
            mode = replace(again, history=mode.history[:-1] + again.history)
            if np.abs((mode.point - best.mean) * best.inverse_std).max() < 0.01:
                return replace(problem, target=target), mode
    return replace(problem, target=target), replace(mode, status=Status.STEP_LIMIT)


def integrated(problem: Problem, integral: Integral, first: Result, refine: bool) -> Estimate:
    """`first` is the mode at the first θ."""
    typical, target, mean = integral.typical, problem.target, integral.mean
    objective = target.objective(typical.theta, target.prior.fitted(typical.matches, typical.theta))
    origin, plan = typical.state.rows.origin, target.plan
    start = mean if typical.loss.likelihood.unbounded else first.point  # where every mean is valid
    if not refine:
        mode = find_mode(plan, objective, start, first)
        estimate = laplace(problem, objective, replace(mode, history=first.history))
    else:
        at_mean = typical.penalty.with_earlier(typical.likelihood).around(mean)
        total = typical.penalty.added_to(at_mean)[0]
        posterior = GaussianPosterior.at(mean, total, at_mean.curvature, typical.penalty)
        directions = integral.directions if len(integral.directions) else None
        refinement = "ep" if keeps_sites(typical.loss.likelihood) else "variational"
        kind = refinement if origin.refined else "laplace"
        posterior = replace(posterior, directions=directions, truncation=typical.truncation)
        loss = typical.loss
        if (border := at_mean.border) and typical.schur:
            border = border.with_prior(loss.likelihood)
            posterior = posterior.with_border(border, typical.schur)
            loss = loss.with_ancillary(border.values + border.following(mean - typical.mean))
        estimate, objective = Estimate(posterior, kind, loss, first), replace(objective, loss=loss)
        point, precision = first.point, objective.penalty.precision
        # If the rows were never swept again, the first mode's quadratic still holds.
        unswept = np.array_equal(origin.mean, first.point) and not objective.penalty.earlier
        if unswept and not plan.constraints:
            rows = Approximation.at_mode(target, first).given(loss)
            rows = rows.with_ancillary(loss.likelihood.ancillary)
            assert rows.curvature
            point = objective.penalty.minimum(rows, objective.inverse(rows.curvature))
            estimate = replace(estimate, value=rows.around(mean).value)
        elif len(typical.theta) or border:
            point = find_mode(
                replace(plan, point_only=True), objective, start, first, hold=True
            ).point
        estimate = replace(estimate, mode=point, prior_precision=precision)

    pearson = std = None
    if dispersion := target.dispersion:  # as the Gaussian's sum of squares, which later rows add to
        share = dispersion.observations / dispersion.count(typical.theta[-1])
        pearson = 2 * typical.misfit * typical.loss.dispersion * share
    elif target.has_nuisance:
        std = float(np.sqrt(np.linalg.inv(typical.derivatives.information)[-1, -1]))
    evidence = estimate.evidence if problem.options.posterior == "mode" else _evidence(integral)
    components = problem.components(integral.draws()) if problem.layout.bars else None
    return replace(
        estimate, evidence=evidence, pearson=pearson, nuisance_std=std, components=components
    )


def _evidence(integral: Integral) -> tuple[float, int]:
    """p(rows) = p(rows | θ) p(θ) / p(θ | rows), at any θ. After earlier rows, θ counts as known."""
    typical, target = integral.typical, integral.typical.target
    prior = target.objective(typical.theta, typical.penalty).penalty
    loss = typical.likelihood.value
    if target.earlier:
        loss -= target.earlier.around(typical.mean).value / typical.loss.dispersion
    if swept := typical.state.rows.nuisance:  # the loss is of that shape, and so are its constants
        then = target.loss_at(np.array(swept[:1]))
        loss += float((typical.loss.constants(np.ones(1)) - then.constants(np.ones(1)))[0])
    mass, flat = log_mass(loss, typical.mean, typical.covariance, prior)
    mass += _ancillary_mass(typical.loss, typical.schur) - typical.state.rows.log_volume / 2
    if not target.earlier:
        mass += target.log_hyperprior(typical.theta)[0].sum() - integral.log_density
    return mass + sum(match.log_ratio for match in typical.matches), flat


def sampled(problem: Problem, estimate: Estimate, best: Conditional) -> Estimate:
    """With draws in place of the Gaussian, whose curvature stays for later rows to add to."""
    random, loss = np.random.default_rng(problem.options.random_state), estimate.loss
    coefficients, theta, ancillary = sampling.sample(best, random)
    mean, known = coefficients.mean(axis=(0, 1)), estimate.posterior
    total = known.prior.added_to(known.likelihood_approximation.around(mean))[0]
    rows: Quadratic = known.prior.balanced(mean, total, known.curvature)
    draws = Draws(coefficients, problem.named_theta(theta), ancillary if best.schur else None)
    if best.schur:  # they are logarithms
        loss = loss.with_ancillary(np.log(np.exp(ancillary).mean(axis=(0, 1))))
    posterior = GaussianPosterior(rows, known.prior, draws=draws)
    stopped = sampling.unmixed(draws, problem.centre)
    estimate = replace(estimate, components=problem.components(np.concatenate(theta)))
    return replace(
        estimate, posterior=posterior, kind="mcmc", loss=loss, value=None, stopped=stopped
    )


def with_errors(problem: Problem, estimate: Estimate) -> Estimate:
    """With the standard errors that the options ask for, which are robust for sampling weights."""
    options, n_groups = problem.options, len(problem.frame.groups or ())
    if estimate.kind == "mode" or (options.bayesian and options.weights != "sampling"):
        return estimate
    rank = np.count_nonzero(estimate.posterior.prior.precision < np.inf)
    if (
        (dispersion := problem.target.dispersion)
        and not options.bayesian
        and dispersion.observations <= rank + 0.1
    ):
        notify(
            "The rows, or their summed weights, do not outnumber the coefficients, so there is no "
            "dispersion and there are no standard errors. Give `dispersion`, a prior, or "
            "weights='precision'."
        )
        return replace(estimate, kind="mode", pearson=None)
    usual = "cluster" if n_groups else "HC1" if options.weights == "sampling" else "observed"
    errors = options.errors or usual
    posterior = sandwich.with_errors(
        estimate.posterior,
        estimate.loss,
        errors,
        problem.target.copies,
        problem.observations,
        n_groups,
        problem.frame.strata,
    )
    return replace(estimate, posterior=posterior, errors=errors)
