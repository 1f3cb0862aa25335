"""Hamiltonian Monte Carlo, with all chains in step so that each gradient is one matrix product.

A nearly standard normal density needs no search for a trajectory's length: about a quarter of a
period gives an independent draw. Lengths and steps are jittered, against periods and stiff corners.
"""

import math
from collections.abc import Callable

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.sources.progress import count_step

Density = Callable[[Floats], tuple[Floats, Floats]]
"""From points, one to a row, to their log densities and gradients."""

ACCEPTANCE = 0.85
WARM_UP = (40, 80, 40)
"""The step's size is tuned in each of these windows, and the metric after all but the last."""


class Chains:
    """They are warmed up on being made."""

    def __init__(
        self, density: Density, size: int, count: int, random: np.random.Generator
    ) -> None:
        self.density, self.random = density, random
        self.root, self.step = np.eye(size), 0.7 * size**-0.25
        self.position = random.standard_normal((count, size))
        for _ in range(60):  # a link's range may leave out some starts
            self.value, self.gradient = density(self.position)
            if not (outside := ~np.isfinite(self.value + self.gradient.sum(axis=1))).any():
                break
            self.position[outside] /= 2
        for window in WARM_UP[:-1]:
            self._fit_metric(self._tuned(window)[window // 4 :].reshape(-1, size))
        self._tuned(WARM_UP[-1])

    def run(self, draws: int, thinning: int) -> Floats:
        """With shape (chains, draws, size)."""
        kept = np.empty((len(self.position), draws, self.position.shape[1]))
        for draw in range(draws * thinning):
            self._move()
            kept[:, draw // thinning] = self.position
        return kept

    def _tuned(self, count: int) -> Floats:
        """Robbins and Monro's search for the step, and the positions on the way."""
        positions = []
        for number in range(count):
            self.step *= math.exp(3 * (self._move() - ACCEPTANCE) / (1 + number) ** 0.6)
            positions.append(self.position)
        return np.array(positions)

    def _fit_metric(self, positions: Floats) -> None:
        """The draws' covariance, with correlations shrunk by how few the draws are."""
        covariance, (count, size) = np.atleast_2d(np.cov(positions.T)), positions.shape
        trust = count / (count + 10 * size)
        self.root = np.linalg.cholesky(
            trust * covariance + np.diag((1 - trust) * covariance.diagonal() + 1e-8)
        )

    def _move(self) -> float:
        """One trajectory of each chain. It gives the mean chance of acceptance."""
        count_step()
        random, root = self.random, self.root
        position, gradient = self.position, self.gradient
        step = self.step * random.uniform(0.4, 1.6, (len(position), 1))
        first = random.standard_normal(position.shape)
        momentum = first + step / 2 * (gradient @ root)
        for _ in range(min(math.ceil(random.uniform(0.8, 2.4) / self.step), 100)):
            position = position + step * (momentum @ root.T)
            value, gradient = self.density(position)
            momentum += (kick := step * (gradient @ root))
        momentum -= kick / 2
        rise = value - self.value + (first**2 - momentum**2).sum(axis=1) / 2
        chance = np.nan_to_num(np.exp(np.minimum(rise, 0)))
        moves = random.random(len(chance)) < chance
        self.value = np.where(moves, value, self.value)
        self.position = np.where(moves[:, None], position, self.position)
        self.gradient = np.where(moves[:, None], gradient, self.gradient)
        return float(chance.mean())
