"""Softmax curvature as (classes) ⊗ (features), inverted through two small eigenproblems."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from oddsmith.arrays import Array, Floats, Integers, namespace, to_device, to_host
from oddsmith.covariance.base import (
    Curvature,
    IndefiniteError,
    Inverse,
    contrasts,
    less_average,
    scattered,
)
from oddsmith.covariance.full import flattened, unflattened
from oddsmith.designs import Design
from oddsmith.designs.base import Profile
from oddsmith.likelihoods import RowCurvature
from oddsmith.sources.source import add


@dataclass
class Kronecker(Curvature):
    """`classes` is Σ Rᵢ and `features` is Σ tr(Rᵢ) φᵢφᵢᵀ. Their product counts Σ tr(Rᵢ) twice."""

    classes: Floats
    features: Floats
    span: Floats | None = None
    within_span: Floats | None = None
    exact = False

    @classmethod
    def gather(cls, design: Design, rows: RowCurvature, single: bool = False) -> "Kronecker":
        traces = namespace(rows.diagonal).sum(rows.diagonal, axis=0)
        return cls(rows.summed(), design.signed_gram(traces, single).matrix())

    def exact_along(self, point: Floats, design: Design, rows: RowCurvature) -> "Kronecker":
        """Add the exact curvature in the span of the intercept and the classes' weights.

        Rᵢ depends on φᵢ only through that span, so it is where the product form errs most. With
        it, a solver needs a third of the steps.
        """
        span = np.vstack([np.eye(1, point.shape[1]), contrasts(len(point)) @ point])
        span[1:, 0] = 0
        along, matrices = design.apply(span), rows.matrices()
        xp, size = namespace(along), len(span)
        products = xp.reshape(along[:, None, :] * along[None, :, :], (size * size, -1))
        sums = to_host(xp.reshape(matrices, (size * size, -1)) @ products.T).reshape((size,) * 4)
        return replace(self, span=span, within_span=sums)

    @staticmethod
    def cells(profile: Profile, outputs: int, n_rows: int) -> float:
        return profile.width**2 + outputs**2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.classes), len(self.features)

    @property
    def shares(self) -> Floats:
        return np.asarray(self.classes / (np.trace(self.classes) or 1.0))

    def __add__(self, other: "Kronecker") -> "Kronecker":
        within = None if self.span is None else add(self.within_span, other.within_span)
        return Kronecker(
            self.classes + other.classes, self.features + other.features, self.span, within
        )

    def __mul__(self, multiplier: float) -> "Kronecker":
        within = None if self.within_span is None else self.within_span * multiplier
        return Kronecker(self.classes * multiplier, self.features * multiplier, self.span, within)

    def times(self, vectors: Floats) -> Floats:
        return self.shares @ vectors @ self.features

    def widened(self, index: Integers, width: int, tail: int) -> "Kronecker":
        features = scattered(scattered(self.features, index, width), index, width, 0)
        return Kronecker(self.classes, features)

    def inverse(self, precision: Floats) -> "Eigenbases":
        return Eigenbases(self, precision)


class Eigenbases(Inverse):
    """S = (U ⊗ V) diag(spread) (U ⊗ V)ᵀ, where V makes features and prior diagonal together."""

    def __init__(self, curvature: Kronecker, precision: Floats) -> None:
        basis = contrasts(len(curvature.classes))
        shares, rotation = np.linalg.eigh(basis @ curvature.shares @ basis.T)
        free = np.flatnonzero(precision < np.inf)
        features = curvature.features[np.ix_(free, free)] / len(shares)
        both = features + np.diag(precision[free] + 1e-10 * features.diagonal())
        units = both.diagonal() ** -0.5
        try:
            data, vectors = linalg.eigh(*(m * np.outer(units, units) for m in (features, both)))
        except ValueError as error:
            raise IndefiniteError from error
        data, shares = np.clip(data, 0, 1), np.maximum(shares * len(shares), 1e-12)
        self._classes = basis.T @ rotation
        self._features = scattered(vectors * units[:, None], free, len(precision), 0)
        self._spread = 1 / (np.outer(shares, data) + (1 - data))
        self._both, self._dimensions = both, len(shares)
        self._amendment = None
        if curvature.span is not None and curvature.within_span is not None:
            self._amendment = _amendment(
                curvature, curvature.span, curvature.within_span, precision
            )

    def solve(self, vectors: Floats) -> Floats:
        rotated = self._classes.T @ vectors @ self._features
        solved: Floats = self._classes @ (rotated * self._spread) @ self._features.T
        if self._amendment:
            span, change = self._amendment
            solved += unflattened(flattened(vectors @ span.T) @ change, vectors.shape[-2]) @ span
        return solved

    def log_determinant(self) -> float:
        volume = self._dimensions * np.linalg.slogdet(self._both)[1]
        return float(volume - np.log(self._spread).sum())

    def variances(self) -> Floats:
        return np.asarray(self._classes**2 @ self._spread @ (self._features**2).T)

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        noise = random.standard_normal((count, *self._spread.shape)) * np.sqrt(self._spread)
        return np.asarray(self._classes @ noise @ self._features.T)

    def covariances(self, design: Design, single: bool = False) -> Array:
        rotated, count = design.apply(self._features.T), len(self._classes)
        pairs = (self._classes[:, None] * self._classes).reshape(count**2, -1)
        spread = to_device(self._spread, rotated) @ rotated**2
        return namespace(spread).reshape(to_device(pairs, spread) @ spread, (count, count, -1))

    def latent(self, design: Design, against: Array | None = None, single: bool = False) -> Array:
        rotated = design.apply(self._features.T)
        classes = to_device(self._classes, rotated)
        spread = to_device(self._spread, rotated) @ rotated**2
        own = classes**2 @ spread
        if against is None:
            return own
        return less_average(own, classes @ ((classes.T @ against) * spread), against)


def _amendment(
    curvature: Kronecker, span: Floats, within: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Within the span, the exact curvature's inverse takes the place of the product form's."""
    basis, finite_precision = contrasts(len(span)), np.where(precision < np.inf, precision, 0)
    # Whitening drops any direction that the weights do not really have, as at the start.
    span = span * (precision < np.inf)
    sizes, axes = np.linalg.eigh(span @ curvature.features @ span.T)
    real = sizes > 1e-6 * sizes[-1]
    whiten = (axes[:, real] / np.sqrt(sizes[real])).T
    span = whiten @ span
    prior = np.kron(np.eye(len(basis)), (span * finite_precision) @ span.T)
    exact = np.einsum("ak,bj,pm,qn,kjmn->apbq", basis, basis, whiten, whiten, within, optimize=True)
    product = np.kron(basis @ curvature.shares @ basis.T, np.eye(len(span)))
    exact = exact.reshape(product.shape) + 1e-3 * product
    return span, np.linalg.inv(exact + prior) - np.linalg.inv(product + prior)
