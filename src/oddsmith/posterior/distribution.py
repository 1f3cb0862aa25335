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

    @property
    def std(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    @abstractmethod
    def sample(self, n: int = 1, random_state: Any = None) -> Floats:
        """`n` draws, one to a row. `random_state` is a seed or a NumPy generator."""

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

    def sample(self, n: int = 1, random_state: Any = None) -> Floats:
        noise = np.random.default_rng(random_state).standard_normal((n, len(self.mean)))
        return self.mean + noise @ self.root.T
