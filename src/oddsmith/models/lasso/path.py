"""A fitted path, as it is saved and as users see it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import InputError


@dataclass(frozen=True, eq=False)
class Path:
    """The sparse matrix `coefficients` has a row for each rate, with the model's own flattened."""

    rates: Floats
    coefficients: Any
    losses: Floats
    chosen: int

    def __post_init__(self) -> None:
        """Only a damaged file can fail this."""
        shape = self.coefficients.shape[:1]
        if not (self.rates.shape == self.losses.shape == shape and 0 <= self.chosen < shape[0]):
            raise InputError("The path's parts do not match.")

    @property
    def rate(self) -> float:
        return float(self.rates[self.chosen])


@dataclass(frozen=True, eq=False)
class LassoPath:
    """The lasso's solution at each rate.

    Attributes
    ----------
    rates : ndarray
        Falling. Under ``rate="auto"`` they are for the scaled columns.
    coef, intercept : ndarray
        `coef_` and `intercept_` at each rate, along a new first axis.
    loss : ndarray
        The mean held-out loss, by approximate leave-one-out: the log loss, or half the deviance.
    chosen : int
        The position of the rate with the least `loss`, which is the fitted model's.
    """

    rates: Floats
    coef: Floats
    intercept: Floats
    loss: Floats
    chosen: int

    def __repr__(self) -> str:
        kept = np.count_nonzero(self.coef[self.chosen])
        return (
            f"<LassoPath of {len(self.rates)} rates: {self.rates[self.chosen]:.4g} keeps {kept:,}>"
        )
