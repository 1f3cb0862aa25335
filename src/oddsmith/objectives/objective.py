"""What a solver minimises: a loss and a Gaussian penalty."""

import functools
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.covariance import Covariance, Curvature
from oddsmith.objectives.loss import HessianRequest, Loss, Quadratic


@dataclass(frozen=True)
class Penalty:
    """½ Σ precision (w − mean)², plus what `earlier` rows or a full-matrix prior say.

    All outputs share the precisions. Zero is a flat prior, and infinity holds a weight at its
    mean: that is how a reference level, an aliased column or a missing intercept is left out.
    """

    mean: Floats
    precision: Floats
    earlier: Quadratic | None = None

    @functools.cached_property
    def finite_precision(self) -> Floats:
        return np.where(self.precision < np.inf, self.precision, 0)

    def project(self, point: Floats) -> Floats:
        """The nearest point at which the weights that are held are where they are held."""
        return np.where(self.precision < np.inf, point, self.mean)

    def holding(self, columns: Mask) -> "Penalty":
        """With those weights held at zero."""
        precision = np.where(columns, np.inf, self.precision)
        return Penalty(np.where(columns, 0, self.mean), precision, self.earlier)

    def with_earlier(self, loss: Quadratic) -> Quadratic:
        return loss + self.earlier if self.earlier else loss

    def added_to(self, expansion: Quadratic) -> tuple[float, Floats]:
        """The value and gradient of `expansion` plus the diagonal part."""
        offset = expansion.point - self.mean
        gradient = self.finite_precision * offset
        return expansion.value + float(np.vdot(offset, gradient)) / 2, expansion.gradient + gradient

    def balanced(self, point: Floats, value: float, curvature: Curvature | None) -> Quadratic:
        """The loss at a minimum, where the total is `value` and the two gradients cancel."""
        gradient = self.finite_precision * (point - self.mean)
        rest = value - float(np.vdot(gradient, point - self.mean)) / 2
        return Quadratic(point, rest, -gradient, curvature)

    def minimum(self, expansion: Quadratic, covariance: Covariance) -> Floats:
        """Where `expansion` plus the diagonal part is least. `covariance` inverts their sum."""
        if not (self.precision < np.inf).all():
            expansion = expansion.around(self.project(expansion.point))
        return expansion.point - covariance.solve(self.added_to(expansion)[1])


@dataclass(slots=True)
class Evaluation:
    """The objective at a point. `expansion` is the expansion of all but the diagonal penalty."""

    value: float
    gradient: Floats
    expansion: Quadratic
    pearson: float

    @property
    def point(self) -> Floats:
        return self.expansion.point


@dataclass(frozen=True)
class Objective:
    loss: Loss
    penalty: Penalty

    def evaluate(self, point: Floats, gather: HessianRequest | None = None) -> Evaluation:
        expansion, pearson = self.loss.expand(point, gather)
        expansion = self.penalty.with_earlier(expansion)
        return Evaluation(*self.penalty.added_to(expansion), expansion, pearson)

    def inverse(self, curvature: Curvature) -> Covariance:
        return curvature.inverse(self.penalty.precision)
