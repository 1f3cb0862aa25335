"""A covariance as a few draws from it show it, which is enough for many narrow rows."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, Floats, to_host
from oddsmith.covariance.base import CORRELATED_OUTPUTS, Covariance
from oddsmith.designs import Design


@dataclass(frozen=True)
class Probed:
    """Each row's variance errs by about √(2 / draws) of itself, and the rows' errors cancel."""

    draws: Floats  # over the root of their number
    narrow: bool  # whether the first order in a predictor's variance is enough

    @classmethod
    def of(cls, covariance: Covariance, count: int, narrow: bool) -> "Probed":
        return cls(covariance.draw(np.random.default_rng(0), count) / np.sqrt(count), narrow)

    def moves(self, design: Design) -> Floats:
        """Of the predictors, with shape (draws, outputs, rows)."""
        moves = design.apply(self.draws.reshape(-1, self.draws.shape[-1]))
        return to_host(moves).reshape(*self.draws.shape[:2], -1)

    def of_rows(self, design: Design, outputs: int, single: bool = False) -> Array:
        moves = self.moves(design)
        if not 1 < outputs <= CORRELATED_OUTPUTS:
            return np.einsum("dkn,dkn->kn", moves, moves)
        return np.einsum("dkn,djn->kjn", moves, moves)
