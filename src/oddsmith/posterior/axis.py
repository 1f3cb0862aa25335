"""The posterior of θ along one axis, and the mixture of conditional posteriors that it weighs."""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from oddsmith.arrays import Floats
from oddsmith.posterior.approximation import NEGLIGIBLE


class Node(NamedTuple):
    position: float  # in standard deviations from the mode
    scores: Floats  # along every axis
    mean: Floats
    variance: float  # the coefficients' average plus the dispersion, each over that at θ's mode


class Axis:
    """The score between its `nodes` is interpolated, and beyond them it stays as it is."""

    def __init__(self, number: int, nodes: list[Node]) -> None:
        self.number = number
        positions, self._scores, self._means, self._variances = map(
            np.array, zip(*nodes, strict=True)
        )
        own = self._scores[:, number]
        tails = 4 / np.maximum(np.abs(own[[0, -1]]), 0.5)
        self.grid, self._spacing = np.linspace(
            positions[0] - tails[0], positions[-1] + tails[1], 400, retstep=True
        )
        spline = CubicSpline(positions, np.eye(len(nodes)))
        self._basis = spline(np.clip(self.grid, positions[0], positions[-1]))
        # A steep side is an exponential.
        self._slopes = 3 * np.sinh(self._basis @ np.arcsinh(own / 3))
        self.tilt(0.0)

    def tilt(self, score: float) -> None:
        """Find the density with that much more score, which its tails must still outweigh."""
        limits = -self._slopes[[0, -1]] / 2
        slopes = self._slopes + np.clip(score, min(limits[0], 0), max(limits[1], 0))
        log_density = self._spacing * (np.cumsum(slopes) - slopes / 2)
        mass = np.exp(log_density - log_density.max())
        self.mass: Floats = mass / mass.sum()
        self._weights = self.mass @ self._basis

    def pull(self) -> Floats:
        """The average score along each other axis. In a skewed posterior it is not zero."""
        found: Floats = self._weights @ self._scores
        found[self.number] = 0
        return found

    def log_density(self, position: float) -> float:
        return float(np.log(np.interp(position, self.grid, self.mass) / self._spacing))

    def quantiles(self, normal: Floats) -> Floats:
        """The positions that lie as far out as those of a standard normal."""
        shares = np.cumsum(self.mass) - self.mass / 2
        return np.asarray(np.interp(special.ndtr(normal), shares, self.grid))

    def typical(self) -> float:
        """The position whose conditional has the average variance."""
        variance, middle = np.exp(self._basis @ np.log(self._variances)), self.mass @ self.grid
        excess = variance - self.mass @ variance
        crossings = np.flatnonzero(excess[:-1] * excess[1:] < 0)
        steps = self._spacing * excess[crossings] / -np.diff(excess)[crossings]
        return float(
            min(self.grid[crossings] + steps, key=lambda at: abs(at - middle), default=middle)
        )

    def mean(self) -> Floats:
        return np.tensordot(self._weights, self._means, axes=1)

    def directions(self, inverse_std: Floats) -> Floats:
        """Those whose outer products add up to the covariance of the conditional means."""
        flat = (self._means - self._means[0]).reshape(len(self._means), -1)
        centred = np.sqrt(self.mass)[:, None] * (self._basis - self._weights)
        root = np.linalg.qr(centred, mode="r") @ flat
        standard = root * inverse_std.ravel()
        turn = np.linalg.eigh(standard @ standard.T)[1].T
        wanted = np.abs(turn @ standard).max(axis=1) ** 2 > NEGLIGIBLE
        return np.asarray(turn[wanted] @ root).reshape(-1, *inverse_std.shape)
