"""Predictions that come from points in the posterior: a sampler's draws, or a cubature rule's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, to_host
from oddsmith.covariance import Covariance
from oddsmith.designs import Design, Layout, Rows
from oddsmith.likelihoods import cubature

QUANTILE_POINTS = 4096
_CELLS = 2**20


def under_draws(draws: Floats, rows: Rows) -> Floats:
    """The predictors under each draw of the coefficients, with shape (outputs, draws, rows)."""
    stacked = draws.swapaxes(0, 1).reshape(-1, draws.shape[-1])
    return to_host(rows.predictor(stacked)).reshape(draws.shape[1], len(draws), -1)


def over_draws(draws: Floats, rows: Rows, reduce: Callable[[Floats], Floats]) -> Floats:
    """`reduce` of `under_draws`, a few rows at a time. The rows are the last axis of both."""
    step = max(1, _CELLS // draws[..., 0].size)
    parts = (rows[start : start + step] for start in range(0, len(rows), step))
    return np.concatenate([reduce(under_draws(draws, part)) for part in parts], axis=-1)


@dataclass(frozen=True)
class NewLevels:
    """`under_draws`, where each new level has draws of its own. They are seeded by its name, so a
    level has the same ones in any row of any block."""

    layout: Layout
    draws: Floats
    mean: Floats  # of the new levels, given each draw of the others
    variances: Floats
    roots: dict[int, Floats]  # see `joint_roots`
    seed: int

    def __call__(self, rows: Rows) -> Floats:
        if rows.new_levels is None:
            return under_draws(self.draws, rows)
        unseen, term = self.layout.unseen_level, self.layout.term
        a = under_draws(np.where(unseen, self.mean, self.draws), rows)
        for names, own in zip(rows.new_levels.T, dict.fromkeys(term[unseen].tolist()), strict=True):
            if len(new := np.flatnonzero(names)):
                levels, which = np.unique(names[new], return_inverse=True)
                spreads = self._spreads(own, rows.design[new])
                seeded = (np.random.default_rng([self.seed, name]) for name in levels.tolist())
                noise = [random.standard_normal((len(spreads), *a.shape[:2])) for random in seeded]
                for spread, drawn in zip(spreads, np.stack(noise, axis=-1), strict=True):
                    a[..., new] += spread[:, None] * drawn[..., which]
        return a

    def _spreads(self, term: int, design: Design) -> Floats:
        """What each of a new level's independent draws adds to each output of each row."""
        if term in self.roots:
            return np.asarray(design.apply(self.roots[term])[:, None])
        variances = self.variances * (self.layout.unseen_level & (self.layout.term == term))
        spread = np.sqrt(design.apply(variances, squared=True))
        return np.asarray(np.copysign(spread, design.apply(np.sqrt(variances)))[None])


def joint_roots(layout: Layout, covariance: Covariance, outputs: int) -> dict[int, Floats]:
    """For each term with a bar, its own directions among those whose outer products add up to the
    covariance of a new group's effects."""
    roots: dict[int, Floats] = {}
    for bar in layout.bars:
        columns = bar.columns[:, -1]
        units = np.zeros((len(columns), outputs, layout.width))
        units[np.arange(len(columns)), 0, columns] = 1
        # Under softmax the classes' draws are independent, and their mean counts for nothing.
        joint = covariance.solve(units)[:, 0, columns] * outputs / max(1, outputs - 1)
        directions = np.linalg.cholesky(joint).T @ units[:, 0]
        roots |= {term: directions[layout.term[columns] == term] for term in layout.term[columns]}
    return roots


def class_intervals(a: Floats, covariance: Floats, z: float, ends: Floats) -> Floats:
    """The quantiles `ends`, or ∓`z` deviations, of each class's probability under softmax.

    A class's log-odds against the rest is nearly linear in a narrow row's predictors. A wide row
    takes the quantiles over cubature points.
    """
    a = a - a.max(axis=0)
    contests, odds, order = cubature.against_leader(a, covariance), np.exp(a), cubature.ranked(a)
    wide = np.flatnonzero(contests.max(axis=0) > cubature.NARROW)
    limits = np.empty((2, *a.shape))
    for k in range(len(a)):
        others = np.arange(len(a)) != k
        rest = odds[others].sum(axis=0) + 1e-300
        slope = np.where(others[:, None], -odds / rest, 1)
        spread = covariance * slope if covariance.ndim == 2 else (covariance * slope).sum(axis=1)
        reach = z * np.sqrt(np.maximum((spread * slope).sum(axis=0), 0))
        limits[:, k] = odds[k] / (odds[k] + rest * np.exp([reach, -reach]))
    points = cubature.rule(len(a) - (covariance.ndim == 3), QUANTILE_POINTS)[0] if len(wide) else a
    step, ranks = max(1, _CELLS // (len(a) * QUANTILE_POINTS)), (ends * QUANTILE_POINTS).astype(int)
    for start in range(0, len(wide), step):
        rows = wide[start : start + step]
        drawn = np.exp(
            np.minimum(
                cubature.predictors(a[:, rows], covariance[..., rows], order[:, rows], points), 300
            )
        )
        drawn /= drawn.sum(axis=0)
        drawn.sort()
        limits[..., rows] = np.moveaxis(drawn[..., ranks], -1, 0)
    return limits
