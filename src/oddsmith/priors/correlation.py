"""The correlations among a level's effects, such as its intercept and its slope.

Each effect is a `Block` with a scale of its own. With z for a level's effects in units of their
scales, and R for their correlations, the joint density is the blocks' times
exp(−½ zᵀ(R⁻¹ − I)z) / √det R.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.covariance import Covariance, Sparse, SparseStructure
from oddsmith.priors.hyper import PartialCorrelationPrior

CONCENTRATION = 2.0
"""That of the LKJ prior. It is nearly flat, but vanishes where effects would be collinear."""

_FARTHEST = 15.0  # a sampler's trial step may go where a correlation would round to one
_STEP = 1e-20j  # a complex step gives a derivative with no rounding error


def correlations(theta: Any, size: int) -> Floats:
    """R, from the inverse hyperbolic tangents of its canonical partial correlations, which are
    along the last axis. Any real values give a correlation matrix."""
    root = _root(theta, size)
    return np.asarray(root @ root.mT)


def _root(theta: Any, size: int) -> Any:
    """R's Cholesky factor."""
    root = np.zeros((*theta.shape[:-1], size, size), theta.dtype)
    left = np.ones((*theta.shape[:-1], size), theta.dtype)  # the length that each row yet lacks
    for part, (earlier, later) in enumerate(itertools.combinations(range(size), 2)):
        root[..., later, earlier] = np.tanh(theta[..., part]) * left[..., later]
        left[..., later] /= np.cosh(theta[..., part])
    return root + left[..., None] * np.eye(size)


class JointMatch(NamedTuple):
    """As in `blocks.Match`, for the scales and the correlations together."""

    score: Floats
    curvature: Floats
    couplings: Floats  # with shape (θ, outputs, effects, levels)


@dataclass(frozen=True, eq=False)
class Correlation:
    columns: Integers  # a row for each effect, and a column for each level
    units: Floats  # each effect's, as in `Block`
    parts: Integers  # of θ: the effects' blocks, and then the partial correlations
    structure: SparseStructure

    @functools.cached_property
    def hyperpriors(self) -> list[PartialCorrelationPrior]:
        size = len(self.columns)
        shapes = (CONCENTRATION + (size - 2 - given) / 2 for given, _ in self._joints)
        return list(map(PartialCorrelationPrior, shapes))

    @functools.cached_property
    def _joints(self) -> dict[tuple[int, int], Sparse]:
        pairs = itertools.combinations(range(len(self.columns)), 2)
        return {pair: self.structure.joining(self.columns[list(pair)]) for pair in pairs}

    @functools.cached_property
    def _recent(self) -> dict[bytes, tuple[Floats, Floats, Floats]]:
        return {}

    def _recalled(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """`_at`. One θ serves several steps."""
        if (key := theta[self.parts].tobytes()) not in self._recent:
            self._recent[key] = self._at(theta)
        return self._recent[key]

    def _at(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """What standardises each effect, R⁻¹, and R's derivatives in its own parts of θ."""
        size, own = len(self.columns), theta[..., self.parts]
        partials = own[..., None, size:].clip(-_FARTHEST, _FARTHEST)
        root = _root(partials + _STEP * np.eye(len(self._joints)), size)
        whiten = np.linalg.inv(root[..., 0, :, :].real)
        scaling = np.sqrt(self.units * np.exp(-own[..., :size]))
        return scaling, whiten.mT @ whiten, (root @ root.mT).imag / _STEP.imag

    def precision(self, theta: Floats) -> tuple[Floats, Sparse]:
        """Each effect's diagonal entry, and all those off the diagonal."""
        scaling, inverse, _ = self._recalled(theta)
        matrix = inverse * np.outer(scaling, scaling)
        first, *others = (joint * matrix[pair] for pair, joint in self._joints.items())
        return matrix.diagonal(), sum(others, first)

    def average(self, draws: Floats) -> Floats:
        """Its parts of θ at which the covariance is the average of those under the `draws`."""
        size, own = len(self.columns), draws[:, self.parts]
        scales = np.exp(own[:, :size] / 2)
        matrix = (correlations(own[:, size:], size) * scales[:, None] * scales[..., None]).mean(0)
        root = np.linalg.cholesky(matrix)
        left = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
        pairs = np.triu_indices(size, 1)[::-1]
        return np.append(np.log(matrix.diagonal()), np.arctanh(root[pairs] / left[pairs]))

    def log_density(self, coefficients: Floats, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """What it adds to the blocks', with the gradients in its own columns and parts."""
        scaling, inverse, changes = self._at(theta)
        z = coefficients[..., self.columns] * scaling[..., None, :, None]
        count, squares = max(1, z.shape[-3] - 1) * z.shape[-1], (z @ z.mT).sum(axis=-3)
        excess = inverse - np.eye(len(self.columns))
        in_scales = (excess * squares).sum(axis=-1) / 2
        in_matrix = (inverse @ squares @ inverse - count * inverse) / 2
        in_partials = (changes * in_matrix[..., None, :, :]).sum(axis=(-2, -1))
        return (
            count * np.linalg.slogdet(inverse)[1] / 2 - in_scales.sum(axis=-1),
            -(scaling[..., None] * excess)[..., None, :, :] @ z,
            np.concatenate([in_scales, in_partials], axis=-1),
        )

    def match(
        self, theta: Floats, mean: Floats, variances: Floats, covariance: Covariance
    ) -> JointMatch:
        """It takes the place of the blocks' own."""
        scaling, inverse, changes = self._recalled(theta)
        size, z = len(self.columns), mean[:, self.columns] * scaling[:, None]
        spread = np.diag(variances[:, self.columns].sum(axis=(0, 2)))
        for (first, second), joint in self._joints.items():
            spread[first, second] = spread[second, first] = covariance.trace(joint) / 2
        squares, count = (z @ z.mT).sum(axis=0), max(1, len(mean) - 1) * z.shape[-1]
        half = np.eye(size)[:, :, None] * np.linalg.inv(inverse) / 2
        # Each part's derivative of the covariance, with R⁻¹ on its left, and then on both sides.
        rates = inverse @ np.concatenate([half + half.mT, changes])
        both = rates @ inverse
        moments = squares + spread * np.outer(scaling, scaling)
        return JointMatch(
            ((both * moments).sum(axis=(1, 2)) - count * rates.trace(0, 1, 2)) / 2,
            np.einsum("aij,bji->ab", rates, both @ squares) / 2,
            -(scaling[:, None] * both)[:, None] @ z,
        )
