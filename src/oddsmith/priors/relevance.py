"""Automatic relevance determination: the precisions that maximise the evidence (PRML 7.2.1)."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.objectives import Penalty, Quadratic

MAX_STEPS = 500


def relevant(penalty: Penalty, rows: Quadratic, columns: Mask, least: Floats) -> Penalty:
    """MacKay's updates of the precisions of `columns`, on a quadratic model of the likelihood.

    None falls below `least`, and one that goes to infinity prunes its column.
    """
    assert rows.curvature
    dimensions = max(1, len(rows.point) - 1)
    for _ in range(MAX_STEPS if rows.curvature.exact else 1):
        old, covariance = penalty.precision, rows.curvature.inverse(penalty.precision)
        # An approximate curvature foretells too poorly where the mode would move to.
        mean = penalty.minimum(rows, covariance) if rows.curvature.exact else rows.point
        determined = dimensions - old * covariance.variances().sum(axis=0)
        new = np.maximum(determined / (mean**2).sum(axis=0), least)
        # A coefficient that the prior already dominates, and that still wants more, is leaving.
        new[~(determined > 1e-3) & ~(new < old)] = np.inf
        penalty = replace(penalty, precision=np.where(columns, new, old))
        if np.allclose(penalty.precision, old, rtol=1e-3, atol=0):
            break
    return penalty
