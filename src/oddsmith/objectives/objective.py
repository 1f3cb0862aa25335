"""What a solver minimises: a loss and a Gaussian penalty."""

import functools
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.objectives.curvature import Covariance, Curvature
from oddsmith.objectives.loss import Gather, Loss, Quadratic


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
    def pull(self) -> Floats:
        return np.where(self.precision < np.inf, self.precision, 0)

    def admit(self, point: Floats) -> Floats:
        """The nearest point at which the weights that are held are where they are held."""
        return np.where(self.precision < np.inf, point, self.mean)

    def with_earlier(self, loss: Quadratic) -> Quadratic:
        return loss + self.earlier if self.earlier else loss

    def added_to(self, evidence: Quadratic) -> tuple[float, Floats]:
        """The value and gradient of `evidence` plus the diagonal part."""
        offset = evidence.point - self.mean
        gradient = self.pull * offset
        return evidence.value + float(np.vdot(offset, gradient)) / 2, evidence.gradient + gradient

    def balanced(self, point: Floats, value: float, curvature: Curvature | None) -> Quadratic:
        """The evidence at a minimum, where the total is `value` and its pull cancels this one's."""
        pull = self.pull * (point - self.mean)
        rest = value - float(np.vdot(pull, point - self.mean)) / 2
        return Quadratic(point, rest, -pull, curvature)

    def minimum(self, evidence: Quadratic, factor: Covariance) -> Floats:
        """Where `evidence` plus the diagonal part is least. `factor` inverts their curvature."""
        if not (self.precision < np.inf).all():
            evidence = evidence.around(self.admit(evidence.point))
        return evidence.point - factor.solve(self.added_to(evidence)[1])


@dataclass(slots=True)
class Evaluation:
    """The objective at a point. `evidence` is the expansion of all but the diagonal penalty."""

    value: float
    gradient: Floats
    evidence: Quadratic
    pearson: float

    @property
    def point(self) -> Floats:
        return self.evidence.point


@dataclass(frozen=True)
class Objective:
    loss: Loss
    penalty: Penalty

    def evaluate(self, point: Floats, gather: Gather | None = None) -> Evaluation:
        expansion, pearson = self.loss.expand(point, gather)
        evidence = self.penalty.with_earlier(expansion)
        return Evaluation(*self.penalty.added_to(evidence), evidence, pearson)

    def factor(self, curvature: Curvature) -> Covariance:
        return curvature.factor(self.penalty.precision)
