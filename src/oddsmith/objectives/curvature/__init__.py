"""Forms in which a Hessian is gathered, stored and inverted."""

from oddsmith.objectives.curvature.base import Covariance, Curvature, IndefiniteError, contrasts
from oddsmith.objectives.curvature.full import Full, GivenCovariance
from oddsmith.objectives.curvature.kronecker import Kronecker
from oddsmith.objectives.curvature.wide import Diagonal, LowRank

__all__ = [
    "Covariance",
    "Curvature",
    "Diagonal",
    "Full",
    "GivenCovariance",
    "IndefiniteError",
    "Kronecker",
    "LowRank",
    "contrasts",
]
