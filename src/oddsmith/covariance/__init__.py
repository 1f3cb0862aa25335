"""Forms in which a Hessian is gathered, stored and inverted."""

from oddsmith.covariance.base import (
    Covariance,
    Curvature,
    IndefiniteError,
    Inverse,
    Structure,
    contrasts,
)
from oddsmith.covariance.full import Full, GivenCovariance
from oddsmith.covariance.kronecker import Kronecker
from oddsmith.covariance.sparse import Sparse, SparseStructure
from oddsmith.covariance.wide import Diagonal, LowRank
from oddsmith.covariance.widened import Widened

__all__ = [
    "Covariance",
    "Curvature",
    "Diagonal",
    "Full",
    "GivenCovariance",
    "IndefiniteError",
    "Inverse",
    "Kronecker",
    "LowRank",
    "Sparse",
    "SparseStructure",
    "Structure",
    "Widened",
    "contrasts",
]
