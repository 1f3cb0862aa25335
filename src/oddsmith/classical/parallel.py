"""The score test that each coefficient is the same at every threshold: proportional odds."""

from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, to_host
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

    # In new coordinates: the first threshold's coefficients are common, and the rest differences.
    basis = np.eye(count * width)
    basis[:, :width] = np.tile(np.eye(width), (count, 1))
    score, information = score @ basis, basis.T @ information @ basis
    owner = np.append(np.zeros(width, int), np.tile(np.append(0, terms), count - 1))
    common = _whitener(information[owner == 0][:, owner == 0])
    lean = information[:, owner == 0] @ common
    score, information = score - lean @ (score[owner == 0] @ common), information - lean @ lean.T
    tests = {}
    for term in np.unique(owner).tolist():
        own = owner == term if term else owner > 0
        if len(standard := score[own] @ _whitener(information[own][:, own])):
            tests[term] = ScoreTest(float(standard @ standard), len(standard))
    return tests


def _whitener(information: Floats) -> Floats:
    """Columns whose outer products add up to the inverse, where the rows say anything."""
    values, vectors = np.linalg.eigh(information)
    return np.asarray(vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))
