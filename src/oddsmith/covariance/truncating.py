"""Truncating the Hessian of fewer rows than columns, whose range would be those rows' span."""

import numpy as np
from scipy import linalg

from oddsmith.arrays import Floats
from oddsmith.covariance.base import Curvature
from oddsmith.covariance.full import Full
from oddsmith.covariance.kronecker import Kronecker
from oddsmith.designs import Arrow


def truncated(curvature: Full | Kronecker, rank: int, precision: Floats) -> Curvature:
    """As `LowRank.truncated`. It is the Hessian of rows that are projected on the axes."""
    outputs, width = curvature.shape
    count = max(1, outputs - 1) if isinstance(curvature, Full) else 1
    matrix = curvature.matrix.matrix() if isinstance(curvature, Full) else curvature.features
    blocks = matrix.reshape(count, width, count, width).swapaxes(1, 2)
    gram, scales = (
        blocks.trace(),
        np.append(0, np.where(precision[1:] > 0, precision[1:], 1) ** -0.5),
    )
    means = gram[0] / gram[0, 0]
    whitened = (gram - np.outer(gram[0], means)) * np.outer(scales, scales)
    axes = linalg.eigh(whitened, subset_by_index=(width - max(rank, 1), width - 1))[1].T
    onto = np.vstack([np.eye(1, width), axes * scales])
    onto[1:, 0] = -onto[1:] @ means
    back = np.vstack([means, axes / np.where(scales > 0, scales, np.inf)])
    kept = (back.T @ (onto @ blocks @ onto.T) @ back).swapaxes(1, 2).reshape(matrix.shape)

    def with_diagonal(diagonal: Floats) -> Curvature:
        if isinstance(curvature, Kronecker):
            return Kronecker(curvature.classes, kept + np.diag(diagonal * (outputs - 1)))
        return Full(Arrow.of(kept + np.diag(np.tile(diagonal, count))), outputs)

    def precisions(own: Curvature) -> Floats:
        return np.asarray(max(1, outputs - 1) / own.inverse(precision).variances().sum(axis=0))

    wanted, diagonal = precisions(curvature), np.zeros(width)
    for _ in range(2):
        diagonal += wanted - precisions(with_diagonal(diagonal))
        diagonal = np.where(scales > 0, np.maximum(diagonal, 0), 0)
    return with_diagonal(diagonal)
