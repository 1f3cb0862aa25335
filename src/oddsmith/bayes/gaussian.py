"""The Gaussian that users are handed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats


class Gaussian(ABC):
    """A multivariate normal distribution over named quantities."""

    names: list[str]
    mean: Floats

    @property
    @abstractmethod
    def covariance(self) -> Floats: ...

    @abstractmethod
    def _deviations(self, random: np.random.Generator, count: int) -> Floats: ...

    @property
    def std(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def sample(self, n: int = 1, random_state: Any = None) -> Floats:
        """`n` draws, one to a row. `random_state` is a seed or a NumPy generator."""
        return self.mean + self._deviations(np.random.default_rng(random_state), n)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} over {len(self.mean):,} values>"


@dataclass(repr=False, eq=False)
class LaplaceApproximation(Gaussian):
    """f ≈ exp(log_normalizer) N(mean, covariance), where the covariance is root rootᵀ."""

    names: list[str]
    mean: Floats
    root: Floats
    log_normalizer: float

    @property
    def covariance(self) -> Floats:
        return self.root @ self.root.T

    def _deviations(self, random: np.random.Generator, count: int) -> Floats:
        return random.standard_normal((count, len(self.mean))) @ self.root.T
