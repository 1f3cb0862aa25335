"""The one loop. It matches the sites to the posterior, and moves θ to the mode of p(θ | rows)."""

import math
from dataclasses import replace

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats
from oddsmith.covariance import Full, IndefiniteError
from oddsmith.covariance.probed import Probed
from oddsmith.likelihoods import Softmax
from oddsmith.posterior.anderson import Anderson
from oddsmith.posterior.approximation import NEGLIGIBLE, Approximation, from_sample, swept
from oddsmith.posterior.conditional import Conditional, State
from oddsmith.posterior.target import Target
from oddsmith.solvers import Result

TOLERANCE = NEGLIGIBLE / 2
ROUGH = 0.1
"""The tolerance of what the next sweep will move anyway."""

MAX_STEPS = 300


class UnsettledError(ArithmeticError):
    """The iteration found no fixed point."""


def most_probable_theta(
    target: Target, mode: Result, refine: bool, thorough: bool = False
) -> Conditional:
    """From the mode at the first θ. Without `refine` the rows' sites are Laplace's, and a
    `thorough` refinement matches every row, whatever a sample shows."""
    target = replace(target, ranking=mode.point, thorough=thorough)
    state = State(target.start, target.prior.first_sites, Approximation.at_mode(target, mode))
    if target.has_nuisance:  # its derivatives need a sweep
        state = _rematched(Conditional(target, state), refine=False)
    if _sweeps_are_expensive(target) and state.rows.origin.spread and not thorough:
        state = _from_laplace(target, state, refine)
    return settle(target, state, refine)


def _from_laplace(target: Target, state: State, refine: bool) -> State:
    """As far as Laplace's sites and a sample of the rows lead."""
    laplace = settle(target, _with_spread(state, 0.0), refine=False, tolerance=ROUGH)
    sampled = from_sample(target, laplace.matcher(refine=True), laplace.state.rows)
    rows = laplace.state.rows.with_origin(spread=sampled.origin.spread if sampled else math.inf)
    rows = sampled if sampled and refine else rows
    return replace(laplace.state, rows=rows.with_origin(doubt=laplace.doubt))


def settle(
    target: Target, state: State, refine: bool, learn: bool = True, tolerance: float = TOLERANCE
) -> Conditional:
    """Iterate to the fixed point, with θ held unless it is to `learn` it.

    It stops when no step would move a coefficient by `tolerance` standard deviations, or θ.
    """
    cells = target.plan.structure.cells(
        target.plan.profile, target.plan.outputs, target.plan.n_rows
    )
    cells += 2 * target.plan.n_rows * bool(state.rows.origin.spread)  # the rows' sites
    cells += 32 * state.rows.quadratic.point.size  # a step's vectors, and their mixtures
    expensive, sweeping = _sweeps_are_expensive(target), False
    depth = int(
        np.clip(costs.REMEMBERED_CELLS / cells, not (expensive and state.rows.origin.spread), 6)
    )
    mixer = Anderson(depth)

    def is_stale(posterior: Conditional) -> bool:
        return _drift(posterior, expensive) > max(tolerance, NEGLIGIBLE)

    for step in range(MAX_STEPS):
        try:
            before = after = Conditional(target, state)
            if not sweeping and (sweeping := is_stale(before)):
                mixer = Anderson(depth)
            if sweeping and expensive:
                after = _swept_and_settled(before, refine, learn, tolerance)
            elif sweeping:
                after = Conditional(target, _rematched(before, refine))
            image, residual = _stepped(before, after, learn)
            if not np.isfinite(residual).all():
                raise IndefiniteError
        except (IndefiniteError, np.linalg.LinAlgError):
            if (state := mixer.retreat()) is None:
                break
            continue
        # Quadrature across an edge leaves a roughness that no number of steps removes.
        if np.abs(residual).max(initial=0) < tolerance * (1 + (step / 50) ** 2):
            return after
        if sweeping and not (sweeping := is_stale(after)):
            mixer, state = Anderson(depth), image
        else:
            state = mixer.following(state, image, residual)
    raise UnsettledError


def _swept_and_settled(
    before: Conditional, refine: bool, learn: bool, tolerance: float
) -> Conditional:
    """Where sweeps are expensive, all else is settled between them."""
    target, fresh = before.target, _rematched(before, refine)
    tolerance = max(tolerance, min(ROUGH, _drift(before, True) / 10))
    inner = settle(
        target, _with_spread(fresh, 0.0), refine, learn and not target.has_nuisance, tolerance
    )
    return Conditional(target, replace(inner.state, rows=fresh.rows), like=inner)


def _sweeps_are_expensive(target: Target) -> bool:
    """Whether a sweep costs much more than a factorisation."""
    plan = target.plan
    many = max(costs.MANY_ROWS / plan.outputs, 10 * (plan.profile.width - plan.profile.tail))
    return plan.structure.exact and plan.n_rows > many


def _with_spread(state: State, spread: float) -> State:
    return replace(state, rows=state.rows.with_origin(spread=spread))


def _rematched(posterior: Conditional, refine: bool) -> State:
    state = posterior.state
    matcher, kept = posterior.matcher(refine), None
    if refine and (probed := _probed(posterior)):
        matcher, kept = replace(matcher, covariance=probed), state.rows.quadratic.curvature
    rows = swept(posterior.target, matcher, state.rows.sites, kept)
    spread = min(rows.origin.spread, 2.0) if state.rows.origin.spread else 0.0
    return replace(state, rows=rows.with_origin(spread=spread, doubt=posterior.doubt))


def _probed(posterior: Conditional) -> Probed | None:
    """As many draws as show the rows' variances well enough, if that is few.

    That takes many coefficients, and many more rows, of which none lies far out. EP then scales
    all curvatures about alike, so the Hessian need not be gathered again either.
    """
    target, rows = posterior.target, posterior.state.rows
    plan, hessian = target.plan, rows.quadratic.curvature
    tame = plan.sample_statistics and plan.sample_statistics.low_leverage
    plain = not (target.thorough or target.earlier or rows.quadratic.border or plan.constraints)
    plain &= not target.loss.likelihood.within_sets
    if not (tame and plain and isinstance(hessian, Full) and posterior.mean.size > 200):
        return None
    leverage = posterior.effective_parameters / (plan.n_rows * max(1, plan.outputs - 1))
    variance = posterior.doubt / (hessian.column_diagonal()[0] * target.unit**2)
    # A gradient errs by about √(leverage × variance / 8 draws) of its standard deviation.
    count = max(16, math.ceil(leverage * variance / (8 * NEGLIGIBLE**2)))
    narrow = variance < 0.04 and isinstance(posterior.loss.likelihood, Softmax)
    return (
        Probed.of(posterior.covariance, count, narrow) if variance < 0.2 and count <= 64 else None
    )


def _drift(posterior: Conditional, estimate: bool) -> float:
    """About how far matching the rows again would move the posterior, in standard deviations.

    A site answers only to its own predictor, and by the loss's third derivative. So where the
    predictors are narrow, or have hardly moved, the sites still hold.
    """
    rows, hessian = posterior.state.rows, posterior.likelihood.curvature
    origin = rows.origin
    if not (hessian and hessian.exact) or (
        rows.nuisance and abs(posterior.theta[-1] - rows.nuisance[0]) > 0.01
    ):
        return math.inf
    if origin.spread in (0, math.inf) or not estimate:
        return origin.spread and math.inf
    step, count = posterior.mean - origin.mean, posterior.effective_parameters
    moved = abs(float(np.vdot(step, hessian.times(step))))
    second = (
        origin.spread
        * (moved + abs(count - origin.doubt / posterior.loss.dispersion))
        / (4 * math.sqrt(count))
    )
    if (border := rows.quadratic.border) and (schur := posterior.schur):  # by their step's square
        second = max(second, np.max(posterior.ancillary_distance(border.values) ** 2 * schur.std))
    return max(second, origin.spread**2 / 2 * float(np.abs(step * posterior.inverse_std).max()))


def _stepped(before: Conditional, after: Conditional, learn: bool) -> tuple[State, Floats]:
    """The state after one more step of the prior's sites and of θ, and how far that is from
    `before`: in standard deviations of the coefficients, in their logarithms, and in θ."""
    target, inverse_std, theta = after.target, after.inverse_std, after.theta
    parts = [
        (after.mean - before.mean) * inverse_std,
        np.log(np.where(inverse_std, before.inverse_std / inverse_std, 1)),
        after.ancillary_distance(before.loss.likelihood.ancillary),
    ]
    if learn and len(theta):
        score, information, _ = after.derivatives
        step = np.linalg.solve(information, score)
        # A variance's score is linear in exp(−θ), so far from the mode Newton's step is too long.
        theta = theta + np.minimum(np.sign(step) * np.log1p(np.abs(step)), 1)
        parts.append(
            (theta - before.theta)
            * np.clip(np.sqrt(information.diagonal()), 0.5, 3)
            * np.sqrt(after.learnt_fractions)
        )
    limits = after.truncation.sites if after.truncation else None
    state = State(theta, tuple(match.sites for match in after.matches), after.state.rows, limits)
    if any(sites is not None for sites in state.prior):
        old, new = after.penalty, target.prior.gaussian(after.theta, state.prior)
        pulls = [p.finite_precision * (after.mean - p.mean) for p in (old, new)]
        parts.append((pulls[0] - pulls[1]) * np.sqrt(after.variances))
        parts.append((old.finite_precision - new.finite_precision) * after.variances[:1] / 2)
    if after.state.rows.origin.times:  # the next search for the mean starts from this one's end
        quadratic = after.likelihood * after.loss.dispersion
        state = replace(state, rows=replace(state.rows, quadratic=quadratic))
    return state, np.concatenate([part.ravel() for part in parts])
