"""Draws from a truncated Gaussian, given EP's approximation to it.

Gibbs sampling draws the combinations that have limits, with one short chain for each draw. The
other directions are Gaussian given those.
"""

import numpy as np
from scipy import special

from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance
from oddsmith.objectives.constraints import Constraints
from oddsmith.posterior.truncation import Truncation, facing

SWEEPS = 6
"""A chain starts near its target, and moves along directions that whiten it."""

MOST_WHITENED = 64
"""With more limits than this, any oblique move is stopped at once by one of them."""


def sample(
    truncation: Truncation,
    mean: Floats,
    covariance: Covariance,
    directions: Floats | None,
    random: np.random.Generator,
    count: int,
    balanced: bool = False,
) -> tuple[Floats, Floats]:
    """It also gives how far each draw goes along the `directions`, which are as in `Widened`.

    `balanced` draws come in `count` pairs, and have exactly the `mean`.
    """
    free = ~truncation.constraints.pinned
    limits = truncation.constraints[free]
    directions = np.zeros((0, *mean.shape)) if directions is None else directions
    along = random.standard_normal((count, len(directions)))
    noise = covariance.draw(random, count)
    products, inner = limits.products(covariance, mean.shape)
    chains = _Chains(limits, truncation.sites[:, free], limits.of(mean), inner)
    moves = chains.run(limits.of(noise), random)
    moves = chains.widened(moves, limits.of(directions), along)
    noise += np.tensordot(along, directions, 1)
    spread = np.tensordot(chains.inverse / np.outer(chains.std, chains.std), products, 1)
    rest = noise - np.tensordot(limits.of(noise), spread, 1)
    if balanced:
        moves -= moves.mean(axis=0)
        moves = np.tile(moves / chains.reach(0 * moves, moves).max(), (2, 1))
        rest, along = np.concatenate([rest, -rest]), np.concatenate([along, -along])
    return mean + np.tensordot(moves, spread, 1) + rest, along


class _Chains:
    """Positions are the limited combinations less their `mean`. That and `covariance` are EP's."""

    def __init__(
        self, limits: Constraints, sites: Floats, mean: Floats, covariance: Floats
    ) -> None:
        self.std = std = np.sqrt(covariance.diagonal())
        self.lower, self.upper = limits.lower - mean, limits.upper - mean
        values, vectors = np.linalg.eigh(covariance / np.outer(std, std))
        kept = values > 1e-10
        self.independent, vectors, values = kept.all(), vectors[:, kept], values[kept]
        self.inverse = vectors / values @ vectors.T
        oblique = len(std) <= MOST_WHITENED or not self.independent
        self.directions = vectors * np.sqrt(values) @ vectors.T if oblique else np.eye(len(std))
        # With the sites taken out, and in standard deviations.
        self.curvature = self.inverse - np.diag(sites[0] * std**2)
        self.slope = (sites[0] * mean - sites[1]) * std

    def run(self, gaussian: Floats, random: np.random.Generator) -> Floats:
        """From draws of EP's Gaussian, folded back at the limits if each can move by itself."""
        low, high = (self.lower / self.std)[:, None], (self.upper / self.std)[:, None]
        z = np.ascontiguousarray((gaussian / self.std).T) * self.independent
        z = np.clip(np.minimum(np.maximum(z, 2 * low - z), 2 * high - z), low, high)
        directions = self.directions
        steps = list(zip(directions, directions @ self.curvature, strict=True))
        for direction, bend in steps * (SWEEPS if self.independent else 4 * SWEEPS):
            rows = np.flatnonzero(np.abs(direction) > 1e-14)
            along, here = direction[rows, None], z[rows]
            ends = (low[rows] - here) / along, (high[rows] - here) / along
            least, most = np.minimum(*ends).max(axis=0), np.maximum(*ends).min(axis=0)
            sharpness = max(bend @ direction, 1e-8)
            centre = (direction @ self.slope - bend @ z) / sharpness
            z[rows] = here + along * _draw(centre, sharpness**-0.5, least, most, random)
        return np.asarray(np.clip(z.T * self.std, self.lower, self.upper))

    def widened(self, positions: Floats, directions: Floats, along: Floats) -> Floats:
        """With θ's doubt. It multiplies each distance from the nearer limit, as a scale would."""
        moves = along @ directions
        if self.independent:
            limit = np.where(-self.lower < self.upper, self.lower, self.upper)
            rates = directions / np.copysign(np.hypot(limit, self.std), -limit)
            moves = (positions - limit) * np.expm1(along @ rates - (rates**2).sum(axis=0) / 2)
        return np.asarray(positions + moves / self.reach(positions, moves)[:, None])

    def reach(self, positions: Floats, moves: Floats) -> Floats:
        """What each of the `moves` must be divided by to stay within the limits."""
        room = np.where(moves < 0, positions - self.lower, self.upper - positions)
        return np.asarray((np.abs(moves) / np.maximum(room, 1e-100)).max(axis=1, initial=1))


def _draw(
    mean: Floats, std: float, lower: Floats, upper: Floats, random: np.random.Generator
) -> Floats:
    """From truncated normals, by inverting the logarithm of the upper tail."""
    sign, near, far = facing((lower - mean) / std, (upper - mean) / std)
    tail = special.log_ndtr(-near)
    share = random.random(len(mean)) * np.expm1(special.log_ndtr(-far) - tail)
    drawn: Floats = mean - sign * std * special.ndtri_exp(tail + np.log1p(share))
    return np.clip(drawn, lower, upper)
