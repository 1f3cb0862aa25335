"""The prior over all coefficients: a fixed Gaussian, and blocks that each have a learnt scale."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.objectives import Penalty, Quadratic
from oddsmith.priors.blocks import Block, Match
from oddsmith.priors.correlation import Correlation
from oddsmith.priors.hyper import Hyperprior

Sites = tuple[Floats | None, ...]
"""For each block that is not Gaussian, the Gaussian that stands for it."""


@dataclass(frozen=True, eq=False)
class Prior:
    """`fixed` is flat in the blocks' columns. Part b of θ belongs to block b, and the parts of
    the `correlations` come after those."""

    fixed: Penalty
    blocks: tuple[Block, ...] = ()
    correlations: tuple[Correlation, ...] = ()

    @property
    def hyperpriors(self) -> list[Hyperprior]:
        partials = (prior for joint in self.correlations for prior in joint.hyperpriors)
        return [*(block.hyperprior for block in self.blocks), *partials]

    @property
    def start(self) -> Floats:
        """The first θ, at which nothing is correlated."""
        start = np.zeros(len(self.hyperpriors))
        start[: len(self.blocks)] = [block.start for block in self.blocks]
        return start

    @property
    def first_sites(self) -> Sites:
        return tuple(block.first_sites(len(self.fixed.mean)) for block in self.blocks)

    def log_density(self, coefficients: Floats, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """ln p(w | θ) less a constant, and its gradients in w and θ, for a stack of points."""
        fixed, offset = self.fixed, coefficients - self.fixed.mean
        gradient = -fixed.finite_precision * offset
        if fixed.earlier and fixed.earlier.curvature:  # a precision matrix, about the same mean
            gradient -= fixed.earlier.curvature.times(offset)
        value, in_theta = (gradient * offset).sum(axis=(-2, -1)) / 2, np.zeros_like(theta)
        for b, block in enumerate(self.blocks):
            own, gradient[..., block.columns], in_theta[..., b] = block.log_density(
                coefficients[..., block.columns], theta[..., b]
            )
            value += own
        for joint in self.correlations:
            own, in_columns, in_parts = joint.log_density(coefficients, theta)
            value += own
            gradient[..., joint.columns] += in_columns
            in_theta[..., joint.parts] += in_parts
        return value, gradient, in_theta

    def gaussian(self, theta: Floats, sites: Sites) -> Penalty:
        """The Gaussian that stands for the prior at θ."""
        mean, precision = self.fixed.mean.copy(), self.fixed.precision.copy()
        for block, value, own in zip(self.blocks, theta, sites, strict=False):
            mean[:, block.columns], precision[block.columns] = block.gaussian(value, own)
        return self._correlated(Penalty(mean, precision, self.fixed.earlier), theta)

    def match(self, theta: Floats, sites: Sites, mean: Floats, variances: Floats) -> list[Match]:
        each = variances.sum(axis=0) / max(1, len(mean) - 1)
        return [
            block.match(value, own, mean[:, block.columns], each[block.columns])
            for block, value, own in zip(self.blocks, theta, sites, strict=False)
        ]

    def fitted(self, matches: list[Match], theta: Floats) -> Penalty:
        """The fitted prior: Gaussian about the prior's own centre, and shrinking as it does."""
        precision = self.fixed.precision.copy()
        for block, match in zip(self.blocks, matches, strict=True):
            precision[block.columns] = match.fitted
        return self._correlated(replace(self.fixed, precision=precision), theta)

    def _correlated(self, penalty: Penalty, theta: Floats) -> Penalty:
        for joint in self.correlations:
            if theta[joint.parts[len(joint.columns) :]].any():
                diagonal, rest = joint.precision(theta)
                penalty.precision[joint.columns] = diagonal[:, None]
                zeros = np.zeros_like(penalty.mean)
                matrix = penalty.with_earlier(Quadratic(zeros, 0.0, zeros, rest))
                penalty = replace(penalty, earlier=matrix)
        return penalty
