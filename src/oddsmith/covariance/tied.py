"""The covariance once some coefficients move with an average of others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Array, Floats, Integers, namespace, to_device
from oddsmith.covariance.base import Covariance, less_average
from oddsmith.designs import Design


@dataclass(frozen=True)
class Ties:
    """Each of `columns` is scaled, and gains its row of the sparse `averages` times them all."""

    columns: Integers
    scales: Floats
    averages: Any

    def gains(self, coefficients: Floats) -> Floats:
        gains = np.zeros((coefficients.size // coefficients.shape[-1], coefficients.shape[-1]))
        gains[:, self.columns] = coefficients.reshape(gains.shape) @ self.averages.T
        gains = gains.reshape(coefficients.shape)
        gains[..., self.columns] += (self.scales - 1) * coefficients[..., self.columns]
        return gains


@dataclass(frozen=True)
class Tied:
    """What rows need of the `Covariance` T S Tᵀ, where T applies the `ties`."""

    inner: Covariance
    ties: Ties
    outputs: int

    def latent(self, design: Design, against: Array | None = None, single: bool = False) -> Array:
        variance = self.inner.latent(design, against, single)
        xp = namespace(variance)
        for pick, half in self._halves(design):
            own = 2 * pick * half
            if against is not None:
                shared = pick * xp.sum(half * against, axis=0)
                own = less_average(own, shared + half * xp.sum(pick * against, axis=0), against)
            variance = variance + own
        return variance

    def of_rows(self, design: Design, outputs: int, single: bool = False) -> Array:
        found = self.inner.of_rows(design, outputs, single)
        for pick, half in self._halves(design):
            if found.ndim == 3:
                found = found + pick[:, None, :] * half + half[:, None, :] * pick
            else:
                found = found + 2 * pick * half
        return found if found.ndim == 3 else namespace(found).maximum(found, 0.0)

    def _halves(self, design: Design) -> Iterator[tuple[Array, Array]]:
        """Pairs p and h such that each row's matrix gains the sum of p hᵀ + h pᵀ."""
        columns, averages = self.ties.columns, self.ties.averages
        width = averages.shape[1]
        met = design.adjoint(np.ones((1, len(design))), True)[0, columns]
        for u in np.flatnonzero(met):
            unit = np.eye(1, width, columns[u])
            values = design.apply(unit)
            gain = averages[[u]].toarray() + (self.ties.scales[u] - 1) * unit
            for pick in np.eye(self.outputs)[:, :, None]:
                moves = self.inner.solve(pick * gain)
                half = values * design.apply(moves + self.ties.gains(moves) / 2)
                yield to_device(pick, half), half
