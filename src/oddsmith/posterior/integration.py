"""Integrating θ out, along each of its axes in turn.

A few conditional posteriors along an axis give the score of p(θ | rows) there, and so its density.
The mixture that they span becomes one Gaussian: the conditional that has the mixture's average
variance, moved to the mixture's mean and widened by the spread of the conditional means.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from oddsmith.arrays import Floats
from oddsmith.likelihoods import cubature
from oddsmith.posterior.anderson import combined
from oddsmith.posterior.approximation import NEGLIGIBLE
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
    mode: Floats  # of θ
    axes: Floats  # as from `principal_axes`
    laws: dict[int, tuple[Floats, Floats]]  # positions with their mass, unless an axis is normal

    def draws(self) -> Floats:
        """Evenly spread ones of θ, which is taken as independent along its axes."""
        if not len(self.mode):
            return np.zeros((1, 0))
        positions = cubature.rule(len(self.mode), DRAWS)[0].copy()
        for axis, (grid, mass) in self.laws.items():
            positions[axis] = np.interp(
                special.ndtr(positions[axis]), np.cumsum(mass) - mass / 2, grid
            )
        return np.asarray(self.mode + positions.T @ self.axes.T)


class _Node(NamedTuple):
    position: float
    score: float
    mean: Floats
    variance: float  # the coefficients' average plus the dispersion, each over that at θ's mode


def integrate(best: Conditional) -> Integral:
    """The posterior of the coefficients alone, from `best`, their conditional at the mode of θ."""
    best, corrected = _corrected(best)
    plain, laws = at_mode(best), {}
    centre = best.mean + corrected.shift if corrected else best.mean
    theta, mean, directions, log_density = best.theta, centre, [plain.directions], plain.log_density
    for number, axis in enumerate(plain.axes.T):
        if _matters(best, axis):
            nodes = _nodes(best, axis, corrected)
            position, density, average, spread, laws[number] = _along(nodes, best.inverse_std)
            theta, mean = theta + position * axis, mean + (average - centre)
            log_density += density + math.log(2 * math.pi) / 2
            directions.append(spread)
    typical = best
    if theta is not best.theta:
        start = replace(best.state, theta=theta)
        typical = settle(best.target, start, refine=True, learn=False, tolerance=4 * NEGLIGIBLE)
    spreads = np.concatenate(directions)
    return Integral(typical, mean, spreads, log_density, best.theta, plain.axes, laws)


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


def at_mode(best: Conditional) -> Integral:
    """θ taken as known, with Laplace's approximation to its density there."""
    axes, none = principal_axes(best), np.zeros((0, *best.mean.shape))
    log_density = -np.linalg.slogdet(math.sqrt(2 * math.pi) * axes)[1]
    return Integral(best, best.mean, none, float(log_density), best.theta, axes, {})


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


def _nodes(best: Conditional, axis: Floats, corrected: Correction | None) -> list[_Node]:
    """Walk out on each side, with steps that suit the slope. Each starts from the line through the
    last two, and is solved only as well as its mass deserves."""
    free = best.inverse_std > 0

    def node(position: float, found: Conditional) -> _Node:
        variance = np.mean((found.variances * best.inverse_std**2)[free])
        variance += found.loss.dispersion / best.loss.dispersion
        score, mean = found.derivatives.score, found.mean
        if corrected:  # a small correction is as good as constant
            varies = position and abs(corrected.score @ axis) > NEAR
            own = (varies and correction(found)) or corrected
            score, mean = score - best.target.tilt + own.score, mean + own.shift
        return _Node(position, float(score @ axis), mean, float(variance))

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
            slope, before = -side * nodes[-1].score, slope
            depth += step * (slope + before) / 2
            step = min(1.5 * step, 2.2 / max(slope, 1e-3))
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


def _along(
    nodes: list[_Node], inverse_std: Floats
) -> tuple[float, float, Floats, Floats, tuple[Floats, Floats]]:
    """The typical position and its log density, the mean, the conditional means' spread, and the
    mass of each position on a grid."""
    if len(nodes) < 3:
        raise UnsettledError
    positions, scores, means, variances = map(np.array, zip(*nodes, strict=True))
    tails = 4 / np.maximum(np.abs(scores[[0, -1]]), 0.5)
    grid, spacing = np.linspace(
        positions[0] - tails[0], positions[-1] + tails[1], 400, retstep=True
    )
    basis = CubicSpline(positions, np.eye(len(nodes)))(np.clip(grid, positions[0], positions[-1]))
    slopes = 3 * np.sinh(basis @ np.arcsinh(scores / 3))  # a steep side is an exponential
    log_density = spacing * (np.cumsum(slopes) - slopes / 2)
    mass = np.exp(log_density - log_density.max())
    mass /= mass.sum()

    variance = np.exp(basis @ np.log(variances))
    excess = variance - mass @ variance
    crossings = np.flatnonzero(excess[:-1] * excess[1:] < 0)
    roots = grid[crossings] + spacing * excess[crossings] / -np.diff(excess)[crossings]
    position = min(roots, key=lambda root: abs(root - mass @ grid), default=mass @ grid)

    weights, flat = mass @ basis, (means - means[0]).reshape(len(nodes), -1)
    root = np.linalg.qr(np.sqrt(mass)[:, None] * (basis - weights), mode="r") @ flat
    standard = root * inverse_std.ravel()
    turn = np.linalg.eigh(standard @ standard.T)[1].T
    wanted = np.abs(turn @ standard).max(axis=1) ** 2 > NEGLIGIBLE
    return (
        float(position),
        math.log(np.interp(position, grid, mass) / spacing),
        np.tensordot(weights, means, axes=1),
        (turn[wanted] @ root).reshape(-1, *inverse_std.shape),
        (grid, mass),
    )
