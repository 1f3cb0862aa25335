"""A covariance with a few more directions of variance."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, Floats, namespace
from oddsmith.covariance.base import Covariance, Curvature
from oddsmith.designs import Design


@dataclass
class Widened(Covariance):
    """S + Σ d dᵀ over the `directions` d, which have shape (count, outputs, width)."""

    inner: Covariance
    directions: Floats

    def solve(self, vectors: Floats) -> Floats:
        along = np.tensordot(vectors, self.directions, axes=((-2, -1), (1, 2)))
        return self.inner.solve(vectors) + np.tensordot(along, self.directions, axes=1)

    def variances(self) -> Floats:
        return np.asarray(self.inner.variances() + (self.directions**2).sum(axis=0))

    def trace(self, curvature: Curvature) -> float:
        along = np.vdot(self.directions, curvature.times(self.directions))
        return self.inner.trace(curvature) + float(along)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        along = random.standard_normal((count, len(self.directions)))
        return self.inner.draw(random, count) + np.tensordot(along, self.directions, axes=1)

    def covariances(self, design: Design, single: bool = False) -> Array:
        moves = map(design.apply, self.directions)
        return sum((a[:, None, :] * a for a in moves), self.inner.covariances(design, single))

    def latent(self, design: Design, against: Array | None = None, single: bool = False) -> Array:
        variance = self.inner.latent(design, against, single)
        for a in map(design.apply, self.directions):
            gap = a if against is None else a - namespace(a).sum(a * against, axis=0)
            variance = variance + gap**2
        return variance
