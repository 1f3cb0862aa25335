"""The sampler's coordinates under constraints, in which every point is allowed."""

from typing import Any

import numpy as np
from scipy import linalg, special

from oddsmith.arrays import Floats
from oddsmith.objectives.constraints import Constraints
from oddsmith.posterior.conditional import Conditional
from oddsmith.posterior.sampling.density import Whitened


class Limited(Whitened):
    """Each limited combination t goes to h(t) = t + c softplus((lower − t) / c) − c softplus((t −
    upper) / c), and the coefficients follow it as in the Gaussian. c is its spread at that θ.

    A combination of the others cannot be moved by itself, so its limits just reject a point.
    """

    def __init__(self, best: Conditional, limits: Constraints) -> None:
        super().__init__(best)
        products, inner = limits.products(best.covariance, best.mean.shape)
        std, centre = np.sqrt(inner.diagonal()), limits.of(best.mean)
        room = np.minimum(centre - limits.lower, limits.upper - centre) / std
        sizes = 1 / (std * (1 + room))  # so that the tightest are taken first
        order = linalg.qr(inner * np.outer(sizes, sizes), mode="r", pivoting=True)[1]
        own = np.sort(order[: np.linalg.matrix_rank(inner / np.outer(std, std), 1e-9)])
        self.limits, self.others = limits[own], limits[np.setdiff1d(order, own)]
        self.spread = np.linalg.solve(inner[np.ix_(own, own)], products[own].reshape(len(own), -1))
        self.loads = (self.limits.matrix @ self.basis.T) ** 2
        self.unlimited, self.density = self.density, self._density

    def draws(self, positions: Floats) -> tuple[Floats, Floats, Floats]:
        coefficients, theta, ancillary = super().draws(positions)
        flat = coefficients.reshape(-1, *coefficients.shape[-2:])
        inside = self._inside(flat, theta.reshape(len(flat), -1))[0]
        return inside.reshape(coefficients.shape), theta, ancillary

    def _inside(self, coefficients: Floats, theta: Floats) -> tuple[Floats, ...]:
        """Also c, and the distance inside each limit in units of it."""
        t, c = self.limits.of(coefficients), np.sqrt(1 / self.precisions(theta)[-1] @ self.loads.T)
        gaps = np.minimum(np.array([t - self.limits.lower, self.limits.upper - t]) / c, 300)
        moves = c * np.subtract(*np.logaddexp(0, -gaps))
        return coefficients + (moves @ self.spread).reshape(coefficients.shape), c, gaps

    def _density(self, coefficients: Floats, theta: Floats, ancillary: Floats) -> tuple[Any, ...]:
        inside, c, gaps = self._inside(coefficients, theta)
        value, gradient, in_theta, in_ancillary = self.unlimited(inside, theta, ancillary)
        beyond = special.expit(-gaps)
        width = np.minimum((self.limits.upper - self.limits.lower) / c, 300)
        value += (special.log_expit(gaps).sum(axis=0) + np.log(-np.expm1(-width))).sum(axis=1)
        others = self.others.of(inside)
        value[((others < self.others.lower) | (others > self.others.upper)).any(axis=1)] = -np.inf
        in_h = gradient.reshape(len(value), -1) @ self.spread.T
        in_t = np.subtract(*beyond) / c - in_h * beyond.sum(axis=0)
        in_c = in_h * np.subtract(*(np.logaddexp(0, -gaps) + gaps * beyond))
        in_c -= ((gaps * beyond).sum(axis=0) + width / np.expm1(width)) / c
        _, falls, precision = self.precisions(theta)
        through = falls * ((in_c / (2 * c)) @ self.loads / precision**2 @ self.shares.T)
        gradient = gradient + (in_t @ self.limits.matrix).reshape(gradient.shape)
        return value, gradient, self.through_precisions(in_theta, through), in_ancillary
