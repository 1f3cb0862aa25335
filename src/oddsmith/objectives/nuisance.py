"""The loss as a function of a likelihood's own parameter, such as a shape or a noise rate."""

from collections.abc import Callable
from typing import NamedTuple

from oddsmith.arrays import Array, Floats, to_host, total
from oddsmith.designs import Rows
from oddsmith.likelihoods import Likelihood


class NuisanceDerivatives(NamedTuple):
    """Of the negative log-likelihood, with its constants. Those of blocks of rows add up."""

    gradient: float
    curvature: float
    coupling: Floats  # the derivative of the coefficients' gradient

    @classmethod
    def of(
        cls,
        rows: Rows,
        likelihood: Likelihood,
        here: tuple[Array, ...],
        terms: Callable[[Likelihood], tuple[Array, ...]],
    ) -> "NuisanceDerivatives":
        """By central differences of `terms`, which starts with each row's loss and gradient.
        `here` is its result for `likelihood` itself."""
        value = likelihood.nuisance
        assert value is not None
        step = (
            1e-3 if value > -6 else 0.1
        )  # near the limit, rounding would swamp a small difference
        y, weight = to_host(rows.target), None if rows.weight is None else to_host(rows.weight)
        losses, gradients = [], []
        for k in (-1, 0, 1):
            other = likelihood.with_nuisance(value + k * step)
            loss, gradient, *_ = terms(other) if k else here
            losses.append(total(loss, rows.weight) - other.constant(y, weight, 1.0))
            gradients.append(gradient)
        return cls(
            (losses[2] - losses[0]) / (2 * step),
            (losses[0] - 2 * losses[1] + losses[2]) / step**2,
            rows.design.adjoint(rows.weighted(gradients[2] - gradients[0])) / (2 * step),
        )
