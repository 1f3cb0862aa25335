"""A likelihood's ancillary parameters, such as the gaps between an ordinal model's thresholds.

They are like coefficients that have no column. So their part of the Hessian is a border around the
coefficients' part, whatever structure that has, and the two are inverted by a Schur complement.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance, IndefiniteError
from oddsmith.designs import Rows
from oddsmith.likelihoods import Likelihood
from oddsmith.likelihoods.base import AncillaryTerms

LEAST_SHARE = 0.2
"""Of the border's curvature, what an inexact covariance is taken to leave it."""


@dataclass
class Border:
    """The derivatives of a loss in the ancillary parameters, at their `values`."""

    values: Floats
    gradient: Floats
    curvature: Floats
    coupling: Floats  # the derivative of the coefficients' gradient in each

    @classmethod
    def of(cls, rows: Rows, likelihood: Likelihood, terms: AncillaryTerms) -> "Border":
        assert likelihood.ancillary is not None
        coupling = rows.design.adjoint(rows.weighted(terms.mixed))[:, None]
        return cls(likelihood.ancillary, terms.gradient, terms.curvature, coupling)

    def __add__(self, other: "Border") -> "Border":
        gradient, curvature = self.gradient + other.gradient, self.curvature + other.curvature
        return Border(self.values, gradient, curvature, self.coupling + other.coupling)

    def __mul__(self, multiplier: float) -> "Border":
        parts = self.gradient, self.curvature, self.coupling
        return Border(self.values, *(part * multiplier for part in parts))

    def along(self, steps: Floats) -> Floats:
        """How each step of the coefficients changes the gradient."""
        return steps[..., 0, :] @ self.coupling[:, 0].T

    def with_prior(self, likelihood: Likelihood) -> "Border":
        _, first, second = likelihood.log_ancillary_prior(self.values)
        return replace(
            self, gradient=self.gradient - first, curvature=self.curvature - np.diag(second)
        )

    def following(self, steps: Floats) -> Floats:
        """How the best values move if the coefficients take each step."""
        return -np.linalg.solve(self.curvature, self.along(steps).T).T


class Schur:
    """The inverse of a bordered Hessian, given `inner`, that of the coefficients' part.

    The ancillary parameters have the covariance `root`ᵀ `root`. Each row of `root` takes the
    coefficients with it by that of `directions`.
    """

    def __init__(
        self, border: Border, inner: Covariance, exact: bool = True, responses: Floats | None = None
    ) -> None:
        """`responses`, of the coefficients to each parameter, may be better than `inner` gives."""
        exact |= responses is not None
        self.inner = inner
        self.responses = -inner.solve(border.coupling) if responses is None else responses
        schur = border.curvature + border.along(self.responses)
        try:
            shares, vectors = linalg.eigh(schur, border.curvature)
        except ValueError:  # which a failed factorisation is too
            raise IndefiniteError from None
        # A sketch of the Hessian can take more than there is.
        shares = np.maximum(np.abs(shares), 1e-15) if exact else np.maximum(shares, LEAST_SHARE)
        self.root: Floats = (vectors / np.sqrt(shares)).T
        self.directions: Floats = (self.root @ self.responses[:, 0])[:, None]

    def ancillary_part(self, of_coefficients: Floats, of_ancillary: Floats) -> Floats:
        """Of the inverse times a vector that has those two parts."""
        whole = of_ancillary + self.responses[:, 0] @ of_coefficients[0]
        return np.asarray(self.root.T @ (self.root @ whole))

    @property
    def std(self) -> Floats:
        return np.linalg.norm(self.root, axis=0)  # type: ignore[no-any-return]

    def log_volume(self) -> float:
        """ln ∫ exp(−½ xᵀHx) dx over the ancillary parameters, with the coefficients following."""
        return float(np.linalg.slogdet(np.sqrt(2 * np.pi) * self.root)[1])
