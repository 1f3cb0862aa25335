"""Standard errors from the expected information, and those that do not trust the model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats, Integers, namespace, to_host
from oddsmith.bayes.belief import Belief
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.likelihoods import RowCurvature
from oddsmith.objectives import Gather, Loss
from oddsmith.objectives.curvature import Full, GivenCovariance
from oddsmith.objectives.curvature.full import Cholesky, flattened, unflattened
from oddsmith.sources.limits import require_memory

KINDS = ("observed", "expected", "HC0", "HC1", "HC3", "cluster")


def with_errors(
    belief: Belief, loss: Loss, kind: str, copies: bool, observations: float, n_groups: int
) -> Belief:
    """With `copies`, a row of weight w is w independent rows. Otherwise it is one heavy row.

    As in R's sandwich package, the bread is the expected information, and clustered errors are
    HC0 times G / (G − 1).
    """
    point, likelihood, data = belief.mean, loss.likelihood, loss.data
    outputs, width = point.shape
    size = max(1, outputs - 1) * width
    if kind in ("expected", "HC3") and not likelihood.canonical:
        information = loss.expand(point, Gather(Full, expected=True))[0].curvature
        belief = replace(belief, evidence=replace(belief.evidence, curvature=information))
    if kind in ("observed", "expected"):
        return belief
    require_memory(size * (4 * size + 2 * n_groups), "Robust errors", "Use errors='observed'.")
    needs_bread, factor = not likelihood.canonical and kind != "HC3", belief.factor
    assert isinstance(factor, Cholesky)

    def block(rows: Rows) -> tuple[Any, ...]:
        a = rows.predictor(point)
        xp, slope = namespace(a), likelihood.terms(a, rows.target).slope
        bread = (
            Full.gather(rows.design, rows.weighted(likelihood.information(a)))
            if needs_bread
            else None
        )
        if kind == "cluster":
            return bread, _Scores.of(rows, to_host(rows.weighted(slope)))
        if kind == "HC3":
            hat = leverage(factor, rows, likelihood.information(a), copies) / loss.dispersion
            if xp.any(hat > 1 - 1e-9):
                raise InputError(
                    "HC3 is undefined, because one row alone fixes a coefficient. Use HC1."
                )
            slope = slope / (1 - hat)
        scale = rows.weighted(xp.ones_like(rows.target))
        meat = RowCurvature(xp.zeros_like(slope)).plus_outer(scale if copies else scale**2, slope)
        return bread, Full.gather(rows.design, meat)

    bread, meat = data.sweep(block, size * (size + min(n_groups, 10_000)), outputs)
    inverse = bread.factor(belief.prior.precision) if bread else factor
    covariance = flattened(inverse.solve(unflattened(np.eye(size), outputs)))
    covariance /= 1 if bread else loss.dispersion
    if kind == "cluster":
        if n_groups < 2:
            raise InputError("Clustered errors need at least two groups.")
        inner = meat.sums.T @ meat.sums * (n_groups / (n_groups - 1))
    else:
        rank = np.count_nonzero(covariance.diagonal())
        inner = meat.matrix.matrix() * (
            observations / (observations - rank) if kind == "HC1" else 1
        )
    return replace(belief, sandwich=GivenCovariance(covariance @ inner @ covariance, outputs))


def leverage(factor: Any, rows: Rows, information: RowCurvature, copies: bool) -> Any:
    """The diagonal of the hat matrix: tr(RV). With `copies`, that of one copy of each row."""
    products = factor.covariances(rows.design) * information.matrices()
    hat = namespace(products).sum(products, axis=(0, 1))
    return hat if copies else rows.weighted(hat)


@dataclass
class _Scores:
    """The summed gradient of each group that has been seen."""

    groups: Integers
    sums: Floats

    @classmethod
    def of(cls, rows: Rows, slope: Floats) -> "_Scores":
        assert rows.groups is not None
        groups, index = np.unique(rows.groups, return_inverse=True)
        matrix = np.ascontiguousarray(to_host(rows.design.matrix()))
        starts = np.arange(len(rows) + 1)
        sums = [sparse.csc_array((part, index, starts)) @ matrix for part in slope]
        return cls(groups, flattened(np.stack(sums, axis=1)))

    def __add__(self, other: "_Scores") -> "_Scores":
        groups = np.union1d(self.groups, other.groups)
        sums = np.zeros((len(groups), self.sums.shape[1]))
        sums[np.searchsorted(groups, self.groups)] = self.sums
        sums[np.searchsorted(groups, other.groups)] += other.sums
        return _Scores(groups, sums)
