"""Integrating θ out, along each of its axes in turn.

A few conditional posteriors along an axis give the score of p(θ | rows) there, and so its density.
The mixture that they span becomes one Gaussian: the conditional that has the mixture's average
variance, moved to the mixture's mean and widened by the spread of the conditional means.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from oddsmith.arrays import Floats
from oddsmith.posterior.anderson import combined
from oddsmith.posterior.approximation import NEGLIGIBLE
from oddsmith.posterior.conditional import Conditional, State
from oddsmith.posterior.evidence import UnsettledError, settle

FIRST_STEP = 1.5
"""In standard deviations. With the mode, a node on each side at this distance holds most mass."""

DEPTH = 3.5
"""How far the log density falls before a side ends. Its tail is then extrapolated."""


@dataclass(frozen=True)
class Integral:
    typical: Conditional  # the one with the average variance
    mean: Floats
    directions: Floats  # whose outer products add up to the covariance of the conditional means
    log_density: float  # of θ, at the typical one


class _Node(NamedTuple):
    position: float
    score: float
    mean: Floats
    variance: float  # the coefficients' average plus the dispersion, each over that at θ's mode


def integrate(best: Conditional) -> Integral:
    """The posterior of the coefficients alone, from `best`, their conditional at the mode of θ."""
    plain, axes = at_mode(best), principal_axes(best)
    theta, mean, directions, log_density = (
        best.theta,
        best.mean,
        [plain.directions],
        plain.log_density,
    )
    for axis in filter(partial(_matters, best), axes.T):
        position, density, average, spread = _along(_nodes(best, axis), best.inverse_std)
        theta, mean = theta + position * axis, mean + (average - best.mean)
        log_density += density + math.log(2 * math.pi) / 2
        directions.append(spread)
    typical = best
    if theta is not best.theta:
        start = replace(best.state, theta=theta)
        typical = settle(best.target, start, refine=True, learn=False, tolerance=4 * NEGLIGIBLE)
    return Integral(typical, mean, np.concatenate(directions), log_density)


def at_mode(best: Conditional) -> Integral:
    """θ taken as known, with Laplace's approximation to its density there."""
    log_density = -np.linalg.slogdet(math.sqrt(2 * math.pi) * principal_axes(best))[1]
    return Integral(best, best.mean, np.zeros((0, *best.mean.shape)), float(log_density))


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
    widening = np.max(np.append(follows, 1)[: len(axis)] * reach**2) / 2
    return bool(max(shift * reach.max(), shift**2 / 2, widening) > 2 * NEGLIGIBLE)


def _nodes(best: Conditional, axis: Floats) -> list[_Node]:
    """Walk out on each side, with steps that suit the slope. Each starts from the line through the
    last two, and is solved only as well as its mass deserves."""
    free = best.inverse_std > 0

    def node(position: float, found: Conditional) -> _Node:
        variance = np.mean((found.variances * best.inverse_std**2)[free])
        variance += found.loss.dispersion / best.loss.dispersion
        return _Node(position, float(found.derivatives.score @ axis), found.mean, float(variance))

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


def _along(nodes: list[_Node], inverse_std: Floats) -> tuple[float, float, Floats, Floats]:
    """The typical position and its log density, the mean, and the conditional means' spread."""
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
    )
