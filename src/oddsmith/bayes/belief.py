"""The posterior in the design's own centred coordinates, and the evidence that it gives."""

import functools
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.objectives import Penalty, Quadratic
from oddsmith.objectives.curvature import Covariance, Full, GivenCovariance


@dataclass(frozen=True)
class Belief:
    """A diagonal prior times what the rows say, which is all that a later update needs.

    `evidence` is expanded around the total's minimum. With no curvature, this is a point.
    """

    evidence: Quadratic
    prior: Penalty
    sandwich: GivenCovariance | None = None
    shift: Floats | None = None  # from a skewed posterior's mode to its mean

    @classmethod
    def at(cls, mean: Floats, value: float, evidence: Quadratic, penalty: Penalty) -> "Belief":
        """From a minimum, where the total is `value`."""
        curvature = evidence.curvature and evidence.curvature.anonymous()
        rows = penalty.balanced(mean, value, curvature)
        return cls(rows, Penalty(penalty.mean, penalty.precision))

    @property
    def mean(self) -> Floats:
        return self.evidence.point if self.shift is None else self.evidence.point + self.shift

    @property
    def stretch(self) -> float:
        """The shift as a share of the slopes."""
        slopes = self.evidence.point[:, 1:] - self.prior.mean[:, 1:]
        return (
            0.0
            if self.shift is None
            else float(np.vdot(self.shift[:, 1:], slopes) / (np.vdot(slopes, slopes) or 1))
        )

    @functools.cached_property
    def factor(self) -> Covariance | None:
        curvature = self.evidence.curvature
        return self.sandwich or (curvature.factor(self.prior.precision) if curvature else None)

    def single_will_do(self, n_rows: float) -> bool:
        """With a hundred rows a weight, float32's error in a row's variance is lost in its mean."""
        curvature, factor = self.evidence.curvature, self.factor
        if not (factor and isinstance(curvature, Full) and n_rows >= 100 * self.mean.size):
            return False
        return curvature.well_conditioned(factor)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def log_mass(self) -> float:
        """ln ∫ exp(−evidence − prior) dw, less the (M/2) ln 2π that `log_prior_mass` has too."""
        assert self.factor
        return -self.prior.added_to(self.evidence)[0] - self.factor.log_determinant() / 2


def log_prior_mass(penalty: Penalty) -> tuple[float, int]:
    """The same integral of the penalty alone, and the number of directions in which it is flat.

    A flat direction is given unit density.
    """
    precision = penalty.precision
    earlier = penalty.earlier
    dimensions = max(1, len(penalty.mean) - 1)
    flat = precision == 0
    if earlier is None:
        proper = precision[~flat & (precision < np.inf)]
        mass = -dimensions * float(np.log(proper).sum()) / 2
    else:
        assert earlier.curvature
        probe = np.zeros_like(earlier.point)
        probe[0, 0] = 1
        flat &= np.arange(len(flat)) == 0
        flat &= not earlier.curvature.times(probe).any()
        factor = earlier.curvature.factor(precision + flat)
        least = earlier.around(penalty.minimum(earlier, factor))
        mass = -penalty.added_to(least)[0] - factor.log_determinant() / 2
    count = dimensions * int(flat.sum())
    return mass - count * float(np.log(2 * np.pi)) / 2, count
