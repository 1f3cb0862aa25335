"""The lasso's fit: follow the path, choose a rate, and solve that one fully."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from oddsmith import costs
from oddsmith.arrays import Floats
from oddsmith.classical import profile
from oddsmith.errors import InputError
from oddsmith.models.bounds import bounds_intercept
from oddsmith.models.data import require_finite
from oddsmith.models.estimates import Estimate
from oddsmith.models.lasso.coordinates import Coordinates, coordinates_of
from oddsmith.models.lasso.held_out import optimism
from oddsmith.models.lasso.path import Path
from oddsmith.models.problem import Problem
from oddsmith.objectives import Evaluation, Loss, Penalty
from oddsmith.posterior.gaussian import GaussianPosterior
from oddsmith.priors.lasso import Lasso
from oddsmith.solvers import Plan, Result, StartError, Status
from oddsmith.solvers.proximal.newton import EXACT, Solution
from oddsmith.solvers.proximal.norms import Norms
from oddsmith.solvers.proximal.path import at_rest, follow

AUTOMATIC = np.geomspace(1, 1e-4, 61)
"""The automatic rates, as shares of the least that keeps nothing."""

ROUGH = 3e-3
"""The tolerance at a rate that is not chosen, unless the problem is small and it was given."""

PATIENCE = 4
"""That sequence ends so many rates past the best, once the held-out loss has clearly risen."""

RISE = 0.03
"""A clear rise, as a share of the least loss."""


@dataclass(frozen=True)
class _Search:
    """The solver works at the null model's dispersion, where a tolerance has a meaning. `unit`
    takes its rates and losses to the user's."""

    loss: Loss
    plan: Plan
    norms: Norms
    copies: bool
    unit: float

    def tolerance(self, fully: bool) -> float:
        """A small problem is solved to rounding, and a large one's chosen rate nearly so."""
        small = self.plan.pass_cost < costs.SMALL_PASS * self.plan.slowness
        return self.plan.tol or (EXACT if small else 1e-13 if fully else ROUGH)

    def solutions(self, start: Floats, rates: Floats | None) -> Iterator[Solution]:
        loss, plan, norms = self.loss, self.plan, self.norms
        rest = at_rest(loss, plan, norms, start)
        if rates is None:
            yield rest
            ladder = rest.rate * AUTOMATIC[1:] if rest.rate else np.zeros(0)
            yield from follow(loss, plan, norms, rest, ladder, plan.tol or ROUGH)
            return
        tolerance = self.tolerance(fully=len(rates) == 1)
        for run in np.split(rates / self.unit, np.flatnonzero(rates[1:] < rates[:-1] / 4) + 1):
            # Far from the last solution, a few rough steps keep the working set small.
            steps = rest.rate * 0.5 ** np.arange(1, 14)
            rough = follow(loss, plan, norms, rest, steps[steps > 1.2 * run[0]], 0.1)
            near = [rest, *rough][-1]
            for rest in follow(loss, plan, norms, near, run, tolerance):
                yield rest

    def path(self, start: Floats, rates: Floats | None) -> tuple[list[Solution], Floats]:
        """With their held-out losses."""
        solutions, found, losses = self.solutions(start, rates), list[Solution](), np.zeros(0)
        while some := list(itertools.islice(solutions, PATIENCE if rates is None else 64)):
            found += [replace(solution, gradient=None) for solution in some]
            losses = np.append(
                losses, optimism(self.loss, self.norms, some, self.copies) + [s.loss for s in some]
            )
            if rates is None and _is_past_best(losses - self.floor):
                break
        return found, losses

    floor: float = 0.0

    def solved(self, near: Solution) -> Solution:
        (found,) = follow(
            self.loss, self.plan, self.norms, near, np.array([near.rate]), self.tolerance(True)
        )
        return found

    def with_nuisance(self, near: Solution) -> tuple["_Search", Solution]:
        """With a shape or a noise rate at its best too, by the secant method on its profile."""
        search, before = self, None
        for _ in range(profile.MAX_ROUNDS):
            near, likelihood = search.solved(replace(near, gradient=None)), search.loss.likelihood
            value, point = likelihood.nuisance, near.point.reshape(likelihood.outputs, -1)
            assert value is not None
            gradient, curvature, _ = profile.derivatives(search.loss, point)
            if before and (secant := (gradient - before[1]) / (value - before[0])) > 0:
                curvature = secant
            step = float(np.clip(-gradient / max(curvature, 1e-300), -1, 1))
            step = float(np.clip(value + step, -profile.FARTHEST, profile.FARTHEST)) - value
            if -gradient * step < 1e-9:
                break
            loss = replace(search.loss, likelihood=likelihood.with_nuisance(value + step))
            search, before = replace(search, loss=loss), (value, gradient)
        return search, near


def _is_past_best(losses: Floats) -> bool:
    best = int(losses.argmin())
    return len(losses) > best + PATIENCE and bool(losses[-1] > (1 + RISE) * losses[best])


def fit_lasso(problem: Problem, lasso: Lasso) -> Estimate:
    rates, target = lasso.rates(), problem.target
    coordinates = coordinates_of(problem, lasso, scaled=rates is None)
    data, outputs = coordinates.data, target.plan.outputs
    dispersion = target.loss.dispersion * min(1.0, target.plan.row_weight)
    unit = (problem.options.fixed_dispersion or 1.0) / dispersion
    loss, plan = (
        Loss(data, target.loss.likelihood, dispersion),
        replace(target.plan, profile=data.profile),
    )
    floor = (
        0.0 if problem.frame.schema.target.classes is not None else loss.saturated() / dispersion
    )
    search = _Search(
        loss,
        plan,
        replace(coordinates.norms, ridge=coordinates.norms.ridge * unit),
        target.copies,
        1 / unit,
        floor,
    )
    try:
        for _ in range(2 if target.has_nuisance and (rates is None or len(rates) > 1) else 1):
            solutions, losses = search.path(coordinates.start, rates)
            chosen = int(losses.argmin())
            if target.has_nuisance:
                search, solutions[chosen] = search.with_nuisance(solutions[chosen])
            elif rates is None or search.tolerance(len(rates) == 1) > search.tolerance(True):
                solutions[chosen] = search.solved(solutions[chosen])
    except StartError:
        require_finite(problem.data, problem.layout)
        raise InputError(
            "The lasso starts from the intercept alone, and there some row has no valid mean. A "
            "log or logit link always has one."
        ) from None

    def coefficients(solution: Solution) -> Floats:
        own = coordinates.coefficients(solution.point, outputs)
        if outputs > 1 and not bounds_intercept(problem.options.bounds):  # they only differ
            own[:, 0] -= (own[:, 0] - own @ problem.centre).mean() * problem.layout.has_intercept
        return own

    path = Path(
        np.array([s.rate for s in solutions]) / unit if rates is None else rates,
        sparse.vstack([sparse.csr_array(coefficients(s).reshape(1, -1)) for s in solutions], "csr"),
        (losses - floor) * dispersion / data.total_weight,
        chosen,
    )
    best = solutions[chosen]
    freedom = _freedom(coordinates, best, outputs)
    status = next((s.status for s in solutions if s.status is not Status.CONVERGED), best.status)
    best = replace(best, status=status)
    return replace(_estimate(problem, search.loss, best, coefficients(best), freedom), path=path)


def _freedom(coordinates: Coordinates, solution: Solution, outputs: int) -> float:
    v, norms = solution.point[coordinates.norms.index], coordinates.norms
    return float(((v != 0) & (norms.lower < v) & (v < norms.upper)).sum() - (outputs > 1))


def _estimate(
    problem: Problem, solved: Loss, best: Solution, point: Floats, freedom: float
) -> Estimate:
    """A dispersion that is not given is Pearson's."""
    target, pearson = problem.target, None
    likelihood = solved.likelihood
    if len(ancillary := best.point[len(point) * solved.data.profile.width :]):
        likelihood = likelihood.with_ancillary(ancillary)
    loss = replace(target.loss, likelihood=likelihood)
    if target.dispersion:
        pearson = replace(loss, track_pearson=True).expand(point)[1]
        least = target.dispersion.prior.least
        loss = replace(
            loss, dispersion=max(pearson / max(problem.observations - freedom, 1), least)
        )
    value = best.loss * solved.dispersion / loss.dispersion
    prior = Penalty(np.zeros_like(point), np.zeros(point.shape[1]))
    posterior = GaussianPosterior.at(point, value, None, prior)
    last = Evaluation(value, 0 * point, posterior.likelihood_approximation, 0.0)
    search = Result(point, value, best.status, best.history, last, 0 * point, None, math.nan)
    stopped = None if search.converged else best.status.value
    return Estimate(
        posterior, "mode", loss, search, stopped, value, pearson=pearson, parameters=freedom
    )
