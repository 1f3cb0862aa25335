"""Standard errors from the expected information, and those that do not trust the model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats, Integers, namespace, to_host
from oddsmith.covariance import Full, GivenCovariance
from oddsmith.covariance.full import flattened, unflattened
from oddsmith.designs import Explicit, Rows
from oddsmith.errors import InputError
from oddsmith.features.strata import Strata
from oddsmith.likelihoods import RowCurvature
from oddsmith.objectives import HessianRequest, Loss
from oddsmith.posterior.gaussian import GaussianPosterior, effective_parameters
from oddsmith.sources.limits import require_memory

KINDS = ("observed", "expected", "HC0", "HC1", "HC3", "cluster")


def with_errors(
    posterior: GaussianPosterior,
    loss: Loss,
    kind: str,
    copies: bool,
    observations: float,
    n_groups: int,
    strata: Strata | None = None,
) -> GaussianPosterior:
    """With `copies`, a row of weight w is w independent rows. Otherwise it is one heavy row.

    As in R's sandwich package, the bread is the expected information, and clustered errors are
    HC0 times G / (G − 1). A prior counts in both the bread and the meat.
    """
    point, likelihood, data = posterior.mean, loss.likelihood, loss.data
    outputs, width = point.shape
    size = max(1, outputs - 1) * width
    if likelihood.ancillary is not None and kind in ("expected", "HC3"):
        raise InputError(f"errors={kind!r} is not for ordinal models. Use 'observed' or 'HC1'.")
    if kind in ("expected", "HC3") and not likelihood.canonical:
        information = loss.expand(point, HessianRequest(Full, expected=True))[0].curvature
        posterior = replace(
            posterior,
            likelihood_approximation=replace(
                posterior.likelihood_approximation, curvature=information
            ),
        )
    if kind in ("observed", "expected"):
        return posterior
    require_memory(size * (4 * size + 2 * n_groups), "Robust errors", "Use errors='observed'.")
    if likelihood.ancillary is not None:
        return _with_ancillary(posterior, loss, kind, copies, observations, n_groups, strata)
    needs_bread, covariance = not likelihood.canonical and kind != "HC3", posterior.inverse_hessian
    assert covariance

    def block(rows: Rows) -> tuple[Any, ...]:
        a = rows.predictor(point)
        xp, slope = namespace(a), likelihood.terms(a, rows.target).gradient
        bread = (
            Full.gather(rows.design, rows.weighted(likelihood.information(a)))
            if needs_bread
            else None
        )
        if kind == "cluster":
            return bread, _Scores.of(rows, to_host(rows.weighted(slope)), strata)
        if kind == "HC3":
            hat = leverage(covariance, rows, likelihood.information(a), copies) / loss.dispersion
            if xp.any(hat > 1 - 1e-9):
                raise InputError(
                    "HC3 is undefined, because one row alone fixes a coefficient. Use HC1."
                )
            slope = slope / (1 - hat)
        scale = rows.weighted(xp.ones_like(rows.target))
        meat = RowCurvature(xp.zeros_like(slope)).plus_outer(scale if copies else scale**2, slope)
        return bread, Full.gather(rows.design, meat)

    bread, meat = data.sweep(block, size * (size + min(n_groups, 10_000)), outputs)
    prior, dispersion = posterior.prior, loss.dispersion
    inverse = posterior.inverse_of(bread * (1 / dispersion)) if bread else covariance
    outer = flattened(inverse.solve(unflattened(np.eye(size), outputs)))
    used = effective_parameters(inverse.variances(), prior.precision)
    meat = meat if kind == "cluster" else meat.matrix.matrix()
    inner = _scaled(meat, kind, observations, used, n_groups, strata)
    inner = inner / dispersion**2 + np.diag(np.resize(prior.finite_precision, size))
    return replace(posterior, sandwich=GivenCovariance(outer @ inner @ outer, outputs))


def _with_ancillary(
    posterior: GaussianPosterior,
    loss: Loss,
    kind: str,
    copies: bool,
    observations: float,
    n_groups: int,
    strata: Strata | None = None,
) -> GaussianPosterior:
    """The sandwich of the coefficients and the ancillary parameters together, whose bread is the
    observed information. It is kept as the Hessian's inverse is: given those, with directions."""
    point, inverse, own = posterior.mean, posterior.inverse_hessian, posterior.ancillary
    assert inverse
    assert own is not None
    assert posterior.directions is not None
    width, count = point.shape[1], own.shape[1]

    def block(rows: Rows) -> Any:
        terms, scores = loss.likelihood.ancillary_scores(rows.predictor(point), rows.target)
        both = np.hstack(
            [to_host(rows.design.matrix() * terms.gradient.T), to_host(scores)[:, 0].T]
        )
        weight = np.ones(len(rows)) if rows.weight is None else to_host(rows.weight)
        if kind == "cluster":
            return _Scores.of(replace(rows, design=Explicit(both)), weight[None], strata)
        return both.T * (weight if copies else weight**2) @ both

    meat = loss.data.sweep(block, (width + count) ** 2, width)
    used = effective_parameters(inverse.variances(), posterior.prior.precision) + count
    meat = _scaled(meat, kind, observations, used, n_groups, strata)
    meat += np.diag(np.append(posterior.prior.finite_precision, np.zeros(count)))
    joint = np.hstack([posterior.directions[:, 0], own])
    bread = joint[-count:].T @ joint[-count:]
    bread[:width, :width] += inverse.solve(np.eye(width)[:, None])[:, 0]
    whole = bread @ meat @ bread
    values, vectors = np.linalg.eigh(whole[width:, width:])
    roots = np.where(values > 1e-12 * values[-1], np.sqrt(np.abs(values)), np.inf)
    moves = (whole[:, width:] @ vectors / roots).T
    return replace(
        posterior,
        sandwich=GivenCovariance((whole - moves.T @ moves)[:width, :width], 1),
        directions=np.concatenate([joint[:-count], moves])[:, None, :width],
        ancillary=np.concatenate([joint[:-count], moves])[:, width:],
    )


def _scaled(
    meat: Any, kind: str, observations: float, used: float, n_groups: int, strata: Strata | None
) -> Floats:
    """The matrix of summed scores or of their products, corrected for a small sample."""
    if kind != "cluster":
        return np.asarray(meat * (observations / max(observations - used * (kind == "HC1"), 1e-3)))
    if strata:
        return np.asarray(meat.within(strata))
    if n_groups < 2:
        raise InputError("Clustered errors need at least two groups.")
    return np.asarray(meat.sums.T @ meat.sums * (n_groups / (n_groups - 1)))


def leverage(covariance: Any, rows: Rows, information: RowCurvature, copies: bool) -> Any:
    """The diagonal of the hat matrix: tr(RV). With `copies`, that of one copy of each row."""
    products = covariance.covariances(rows.design) * information.matrices()
    hat = namespace(products).sum(products, axis=(0, 1))
    return hat if copies else rows.weighted(hat)


@dataclass
class _Scores:
    """The summed gradient of each group that has been seen. If rows are a survey's units, the
    groups are its strata, and `squares` is the first sum of `within`."""

    groups: Integers
    sums: Floats
    squares: Any = 0.0

    @classmethod
    def of(cls, rows: Rows, slope: Floats, strata: Strata | None) -> "_Scores":
        assert rows.groups is not None
        groups, index = np.unique(rows.groups, return_inverse=True)
        matrix = np.ascontiguousarray(to_host(rows.design.matrix()))
        starts = np.arange(len(rows) + 1)
        sums = [sparse.csc_array((part, index, starts)) @ matrix for part in slope]
        found = cls(groups, flattened(np.stack(sums, axis=1)))
        if strata and not strata.clustered:
            sizes = strata.sizes[strata.of_group[rows.groups]]
            scores = flattened(
                (slope * np.sqrt(sizes / (sizes - 1))).T[..., None] * matrix[:, None]
            )
            found.squares = scores.T @ scores
        return found

    def within(self, strata: Strata) -> Any:
        """Σ n / (n − 1) (z − z̄)(z − z̄)ᵀ over the n units of each stratum, whose sums are z."""
        own, sizes, squares = strata.of_group[self.groups], strata.sizes, self.squares
        if strata.clustered:
            squares = self.sums.T * (sizes / (sizes - 1))[own] @ self.sums
        totals = np.zeros((len(sizes), self.sums.shape[1]))
        np.add.at(totals, own, self.sums)
        return squares - totals.T / (sizes - 1) @ totals

    def __add__(self, other: "_Scores") -> "_Scores":
        groups = np.union1d(self.groups, other.groups)
        sums = np.zeros((len(groups), self.sums.shape[1]))
        sums[np.searchsorted(groups, self.groups)] = self.sums
        sums[np.searchsorted(groups, other.groups)] += other.sums
        return _Scores(groups, sums, self.squares + other.squares)
