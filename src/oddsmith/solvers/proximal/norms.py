"""The penalty that makes exact zeros."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class Norms:
    """rate · Σ weight ‖v‖ over groups of coordinates, + Σ ridge v² / 2, within limits.

    A group's coordinates are neighbours. `index` has the place of each in the flattened
    coefficients, which any ancillary parameters follow. The others are held at zero.
    """

    index: Integers
    sizes: Integers  # of each group
    weights: Floats  # of each group
    ridge: Floats
    lower: Floats
    upper: Floats

    def __getitem__(self, groups: Mask) -> "Norms":
        own = np.flatnonzero(self.spread(groups))
        limits = self.ridge[own], self.lower[own], self.upper[own]
        return Norms(self.index[own], self.sizes[groups], self.weights[groups], *limits)

    def with_free(self, index: Integers) -> "Norms":
        """With more coordinates, which have no penalty and no limits."""
        added = index, *(np.full(len(index), value) for value in (1, 0.0, 0.0, -np.inf, np.inf))
        own = self.index, self.sizes, self.weights, self.ridge, self.lower, self.upper
        joined: Any = map(np.append, own, added)
        return Norms(*joined)

    @functools.cached_property
    def starts(self) -> Integers:
        return np.append(0, np.cumsum(self.sizes))

    @property
    def grouped(self) -> bool:
        return len(self.sizes) < len(self.index)

    @functools.cached_property
    def _bounded(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def spread(self, of_groups: np.ndarray) -> np.ndarray:
        """Each coordinate's group's."""
        return np.repeat(of_groups, self.sizes) if self.grouped else of_groups

    def lengths(self, v: Floats) -> Floats:
        """Each group's norm."""
        return np.sqrt(np.add.reduceat(v * v, self.starts[:-1])) if self.grouped else np.abs(v)

    def in_use(self, point: Floats) -> Mask:
        """The groups that have no penalty, or are not zero in the whole `point`."""
        return np.asarray((self.weights == 0) | (self.lengths(point[self.index]) > 0))

    def value(self, v: Floats, rate: float) -> float:
        return float(rate * (self.weights @ self.lengths(v)) + self.ridge @ (v * v) / 2)

    def thresholds(self, gradient: Floats) -> Floats:
        """The rate below which each group would leave zero, under the loss's `gradient`."""
        if self._bounded:
            gradient = gradient * np.where(gradient < 0, self.upper > 0, self.lower < 0)
        return np.asarray(self.lengths(gradient) / self.weights)

    def projected(self, v: Floats, origin: Floats) -> Floats:
        """Within the limits, and at zero if a penalised group has gone through it from `origin`."""
        along = np.add.reduceat(v * origin, self.starts[:-1]) if self.grouped else v * origin
        v = np.where(self.spread((along <= 0) & (self.weights > 0)), 0, v)
        return np.clip(v, self.lower, self.upper) if self._bounded else v

    def curvature(self, v: Floats, rate: float) -> Floats:
        """The penalty's, across each group's own direction."""
        if not self.grouped:
            return self.ridge
        bend = np.where(self.sizes > 1, rate * self.weights / (self.lengths(v) + 1e-300), 0)
        return np.asarray(self.ridge + self.spread(bend))
