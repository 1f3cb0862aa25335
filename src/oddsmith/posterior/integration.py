"""Integrating θ out, along each of its axes in turn.

A few conditional posteriors along an axis give the score of p(θ | rows) there, and so its density.
The mixture that they span becomes one Gaussian: the conditional that has the mixture's average
variance, moved to the mixture's mean and widened by the spread of the conditional means.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.likelihoods import cubature
from oddsmith.posterior.anderson import combined
from oddsmith.posterior.approximation import NEGLIGIBLE
from oddsmith.posterior.axis import Axis, Node
from oddsmith.posterior.clusters import Correction, correction
from oddsmith.posterior.conditional import Conditional, State
from oddsmith.posterior.evidence import UnsettledError, settle

FIRST_STEP = 1.5
"""In standard deviations. With the mode, a node on each side at this distance holds most mass."""

DEPTH = 3.5
"""How far the log density falls before a side ends. Its tail is then extrapolated."""

NEAR = 0.2
"""In standard deviations of θ."""

DRAWS = 1024


@dataclass(frozen=True)
class Integral:
    typical: Conditional  # the one with the average variance
    mean: Floats
    directions: Floats  # whose outer products add up to the covariance of the conditional means
    log_density: float  # of θ, at the typical one
    draws: Callable[[], Floats]  # of θ, evenly spread


def integrate(best: Conditional) -> Integral:
    """The posterior of the coefficients alone, from `best`, their conditional at the mode of θ."""
    best, corrected = _corrected(best)
    basis = principal_axes(best)
    axes = [
        Axis(number, _nodes(best, basis, number, corrected))
        for number in range(len(basis))
        if _matters(best, basis[:, number]) or _is_doubtful(best, basis[:, number])
    ]
    for _ in range(2 * (len(axes) > 1)):  # each axis feels the others on average
        pulls = sum(axis.pull() for axis in axes)
        for axis in axes:
            axis.tilt(pulls[axis.number])  # type: ignore[index]
    return _mixture(best, best.mean + corrected.shift if corrected else best.mean, basis, axes)


def at_mode(best: Conditional) -> Integral:
    """θ taken as known, with Laplace's approximation to its density there."""
    return _mixture(best, best.mean, principal_axes(best), [])


def _mixture(best: Conditional, centre: Floats, basis: Floats, axes: list[Axis]) -> Integral:
    """θ is taken as independent along the `basis`, and as normal where that has no axis."""

    @functools.cache
    def draws() -> Floats:
        points = cubature.rule(len(basis), DRAWS)[0].copy() if len(basis) else np.zeros((0, 1))
        for axis in axes:
            points[axis.number] = axis.quantiles(points[axis.number])
        return np.asarray(best.theta + points.T @ basis.T)

    positions: Floats = np.zeros(len(basis))
    typical = best
    if axes:
        positions[[axis.number for axis in axes]] = [axis.typical() for axis in axes]
        theta = best.theta + basis @ positions
        for (
            joint
        ) in best.target.prior.correlations:  # an average variance says too little of a matrix
            theta[joint.parts] = joint.average(draws())
        start, positions = (
            replace(best.state, theta=theta),
            np.linalg.solve(basis, theta - best.theta),
        )
        typical = settle(best.target, start, refine=True, learn=False, tolerance=4 * NEGLIGIBLE)
    log_densities = -(positions**2 + math.log(2 * math.pi)) / 2
    for axis in axes:
        log_densities[axis.number] = axis.log_density(positions[axis.number])
    none = np.zeros((0, *centre.shape))
    return Integral(
        typical,
        centre + sum(axis.mean() - centre for axis in axes),
        np.concatenate([none, *(axis.directions(best.inverse_std) for axis in axes)]),
        float(log_densities.sum() - np.linalg.slogdet(basis)[1]),
        draws,
    )


def _corrected(best: Conditional) -> tuple[Conditional, Correction | None]:
    """At the mode of θ under the corrected evidence, or near enough to walk out from."""
    for _ in range(10):
        if not (found := correction(best)):
            break
        target, change = replace(best.target, tilt=found.score), found.score - best.target.tilt
        if np.abs(change @ principal_axes(best)).max() < NEAR:
            break
        before, best = best, settle(target, best.state, refine=True, tolerance=4 * NEGLIGIBLE)
        # The correction grows about as the groups' variance does.
        growth = found.score * (best.theta - before.theta)
        if np.abs(growth @ principal_axes(best)).max() < NEAR / 2:
            break
    return best, found


def principal_axes(best: Conditional) -> Floats:
    """Columns along which θ is uncorrelated with unit variance, and that lie nearest to its own."""
    if not len(best.theta):
        return np.zeros((0, 0))
    covariance = np.linalg.inv(best.derivatives.information)
    std = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(std, std))
    return np.asarray(std[:, None] * (vectors * np.sqrt(values) @ vectors.T))


def _matters(best: Conditional, axis: Floats) -> bool:
    """Whether θ's doubt along `axis` changes any mean or spread, by a second-order estimate."""
    moves = np.tensordot(axis, best.derivatives.responses, axes=1) * best.inverse_std
    shift, reach = np.abs(moves).max(), np.abs(axis) * np.sqrt(best.learnt_fractions)
    # A variance follows a block's as far as the prior decides it, and the likelihood's wholly.
    by_prior = best.penalty.finite_precision * best.variances.max(axis=0)
    follows = [by_prior[block.columns].max() for block in best.target.prior.blocks]
    widening = np.max(np.append(follows, np.ones(len(axis)))[: len(axis)] * reach**2) / 2
    return bool(max(shift * reach.max(), shift**2 / 2, widening) > 2 * NEGLIGIBLE)


def _is_doubtful(best: Conditional, axis: Floats) -> bool:
    """Whether the information may overstate what the rows say of a factor's scale. It takes their
    sites as fixed, but those of a wide level follow its scale. And it has a floor."""
    blocks, prior = best.target.prior.blocks, best.target.prior
    if any(
        np.abs(best.theta[joint.parts[len(joint.columns) :]]).max() > 1.5
        for joint in prior.correlations
    ):
        return True
    own = np.abs(axis[: len(blocks)]) > np.abs(axis).max() / 2
    wide = (
        best.variances[:, b.columns].mean()
        for b, on in zip(blocks, own, strict=True)
        if on and b.are_levels
    )
    return bool(best.state.rows.sites) and max(wide, default=0) > best.target.unit**2 / 2


def _nodes(
    best: Conditional, basis: Floats, number: int, corrected: Correction | None
) -> list[Node]:
    """Walk out on each side, with steps that suit the slope. Each starts from the line through the
    last two, and is solved only as well as its mass deserves."""
    free, axis = best.inverse_std > 0, basis[:, number]

    def node(position: float, found: Conditional) -> Node:
        variance = np.mean((found.variances * best.inverse_std**2)[free])
        variance += found.loss.dispersion / best.loss.dispersion
        score, mean = found.derivatives.score, found.mean
        if corrected:  # a small correction is as good as constant
            varies = position and abs(corrected.score @ axis) > NEAR
            own = (varies and correction(found)) or corrected
            score, mean = score - best.target.tilt + own.score, mean + own.shift
        return Node(position, score @ basis, mean, float(variance))

    nodes, other = [node(0.0, best)], None
    for side in (1, -1):
        path: list[tuple[float, State]] = [*([other] if other else []), (0.0, best.state)]
        step, depth, slope = min(FIRST_STEP, 2 / np.abs(axis).max()), 0.0, 0.0
        while depth < DEPTH and len(path) < 10:
            position = path[-1][0] + side * step
            expected = depth + step * (slope + step / 2)  # were the density a Gaussian's
            tolerance = 2 * NEGLIGIBLE * math.exp(min(expected, 4) / 2)
            if not (found := _at(best, path[-2:], position, axis, tolerance)):
                break
            nodes.append(node(position, found))
            path.append((position, found.state))
            other = other or path[-1]
            slope, before = -side * nodes[-1].scores[number], slope
            depth += step * (slope + before) / 2
            step = min(1.5 * step, 2.2 / max(slope, 1e-3))
    if len(nodes) < 3:
        raise UnsettledError
    return sorted(nodes, key=lambda node: node.position)


def _at(
    best: Conditional,
    known: list[tuple[float, State]],
    position: float,
    axis: Floats,
    tolerance: float,
) -> Conditional | None:
    (first, before), (last, latest) = known[0], known[-1]
    starts = [latest]
    if first != last:
        share = min(1.0, (position - last) / (last - first))
        starts.insert(0, combined([before, latest], [-share, 1 + share]))
    for start in starts:
        try:
            start = replace(start, theta=best.theta + position * axis)
            return settle(best.target, start, refine=True, learn=False, tolerance=tolerance)
        except UnsettledError:
            continue
    return None
