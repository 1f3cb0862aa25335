"""The score test that each coefficient is the same at every threshold: proportional odds."""

from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask, to_host
from oddsmith.designs import Rows
from oddsmith.likelihoods import Ordinal
from oddsmith.objectives import Dataset

MOST_COLUMNS, MOST_TESTED = 64, 512
"""Past so many columns, or coefficients at all thresholds together, there is no test."""


class ScoreTest(NamedTuple):
    statistic: float
    freedom: int


def parallel_tests(
    data: Dataset, likelihood: Ordinal, point: Floats, columns: Integers, terms: Integers
) -> dict[int, ScoreTest]:
    """For the `columns` of each of their `terms`, and under 0 for all together.

    The larger model has a coefficient for each column at each threshold. Its score at `point` is
    taken less what the common coefficients explain of it, so a prior on those does no harm.
    """
    count, width = likelihood.classes - 1, len(columns) + 1
    if not 0 < len(columns) <= MOST_COLUMNS or count * len(columns) > MOST_TESTED:
        return {}
    picks = np.zeros((width, point.shape[1]))
    picks[np.arange(width), np.append(0, columns)] = 1
    dense = data.profile.width <= 2 * width

    def block(rows: Rows) -> tuple[Floats, Floats]:
        order = np.argsort(to_host(rows.target).astype(np.int16), kind="stable")
        rows = rows[order]
        y, weight = to_host(rows.target), 1 if rows.weight is None else to_host(rows.weight)
        first, second = (v * weight for v in likelihood.in_cuts(to_host(rows.predictor(point)), y))
        if dense:
            matrix = to_host(rows.design.matrix()).T[np.append(0, columns)]
        else:
            matrix = to_host(rows.design.apply(picks))
        # The ends of the first class and of the last are two more thresholds, at infinity.
        score, information = np.zeros((count + 2, width)), np.zeros((count + 2, width) * 2)
        edges = np.searchsorted(y, np.arange(count + 2))
        for k, own in enumerate(map(slice, edges, edges[1:])):
            ends = [(0, 1)] if k == 0 else [(0, 0)] if k == count else [(0, 0), (1, 1)]
            for i, side in ends:
                score[k + side] += matrix[:, own] @ first[i, own]
                for j, other in ends[: i + 1]:
                    gram = matrix[:, own] * second[i, j, own] @ matrix[:, own].T
                    information[k + side, :, k + other] += gram
                    information[k + other, :, k + side] += gram * (i != j)
        return score[1:-1].ravel(), information[1:-1, :, 1:-1].reshape(count * width, -1)

    score, information = data.sweep(block, (count * width) ** 2, outputs=width // 2 + 1)
    size = np.sqrt(information.diagonal().reshape(count, width).sum(axis=0))
    units = np.tile(1 / np.where(size > 0, size, np.inf), count)
    score, information = score * units, information * np.outer(units, units)

    def explained(free: Mask) -> ScoreTest:
        """By the common coefficients, and by one for each threshold in the `free` columns."""
        common = np.tile(np.eye(width), (count, 1))[:, ~free]
        basis = np.hstack([common, np.eye(count * width)[:, np.tile(free, count)]])
        values, vectors = np.linalg.eigh(basis.T @ information @ basis)
        kept = values > 1e-10 * values[-1]
        return ScoreTest(
            float(((score @ basis @ vectors)[kept] ** 2 / values[kept]).sum()), int(kept.sum())
        )

    owner = np.append(0, terms)
    null = explained(owner == 0)
    found = {
        t: explained((owner == 0) | (owner == t) | (t == 0)) for t in np.unique(owner).tolist()
    }
    return {
        t: ScoreTest(max(own.statistic - null.statistic, 0.0), own.freedom - null.freedom)
        for t, own in found.items()
        if own.freedom > null.freedom
    }
