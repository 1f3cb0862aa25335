"""The summed loss of a dataset, expanded to second order in one read of the rows."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Array, Floats, Integers, namespace, to_device, to_host, total
from oddsmith.covariance import Curvature, Full, Kronecker, Structure
from oddsmith.covariance.base import scattered
from oddsmith.designs import Design, Explicit, Rows
from oddsmith.likelihoods import Likelihood, RowCurvature, Terms
from oddsmith.likelihoods.conditional import SetCurvature
from oddsmith.objectives.border import Border
from oddsmith.objectives.dataset import Dataset
from oddsmith.sources.source import add, add_all


@dataclass(slots=True)
class Quadratic:
    """A function of the weights, known by its expansion around `point`."""

    point: Floats
    value: float
    gradient: Floats
    curvature: Curvature | None = None
    border: Border | None = None  # if the likelihood has ancillary parameters

    def around(self, point: Floats) -> "Quadratic":
        assert self.curvature
        step = point - self.point
        change = self.curvature.times(step)
        value = self.value + float(np.vdot(step, self.gradient + change / 2))
        border = self.border
        border = border and replace(border, gradient=border.gradient + border.along(step))
        return Quadratic(point, value, self.gradient + change, self.curvature, border)

    def with_ancillary(self, values: Floats | None) -> "Quadratic":
        """The same function, expanded at those `values`."""
        if not (border := self.border) or values is None:
            return self
        step = values - border.values
        change = border.curvature @ step
        return replace(
            self,
            value=self.value + float(step @ (border.gradient + change / 2)),
            gradient=self.gradient + np.tensordot(step, border.coupling, axes=1),
            border=replace(border, values=values, gradient=border.gradient + change),
        )

    def __add__(self, other: "Quadratic") -> "Quadratic":
        """The sum, around this one's point. It has a curvature if this one has."""
        other = other.around(self.point).with_ancillary(self.border.values if self.border else None)
        curvature = self.curvature and add(self.curvature, other.curvature)
        value, gradient = self.value + other.value, self.gradient + other.gradient
        return Quadratic(self.point, value, gradient, curvature, add(self.border, other.border))

    def __mul__(self, multiplier: float) -> "Quadratic":
        curvature = self.curvature and self.curvature * multiplier
        value, gradient = self.value * multiplier, self.gradient * multiplier
        return Quadratic(
            self.point, value, gradient, curvature, self.border and self.border * multiplier
        )

    def widened(self, index: Integers, width: int, tail: int) -> "Quadratic":
        point, gradient = (scattered(v, index, width) for v in (self.point, self.gradient))
        curvature = self.curvature and self.curvature.widened(index, width, tail)
        return Quadratic(point, self.value, gradient, curvature)


@dataclass(frozen=True)
class HessianRequest:
    """Which curvature a sweep is to gather, and how carefully."""

    structure: Structure
    expected: bool = False
    single: bool = False
    fraction: float = 1.0
    variance: Floats | None = None  # each column's, roughly: a sketch looks for unusual rows
    along_weights: bool = False  # see `Kronecker.exact_along`

    @property
    def whole(self) -> bool:
        """Whether it is the matrix of all rows, in full precision."""
        return self.structure is Full and self.fraction == 1 and not self.single

    def __call__(self, design: Design, rows: RowCurvature, point: Floats) -> Curvature | None:
        if isinstance(rows, SetCurvature):
            parts = rows.contrasts(lambda some: design[some].matrix().T, point.shape[1])
            return add_all(  # type: ignore[no-any-return]
                self(Explicit(z.reshape(len(z), -1).T), RowCurvature(r.reshape(1, -1)), point)
                for z, r, _ in parts
            )
        if self.fraction < 1:
            picked, weight = self._sketch(design, rows)
            if not len(picked):
                return None
            design, rows = design[picked], rows[picked] * to_device(weight, rows.diagonal)
        curvature = self.structure.gather(design, rows, self.single)
        if self.along_weights and isinstance(curvature, Kronecker):
            return curvature.exact_along(point, design, rows)
        return curvature

    def _sketch(self, design: Design, rows: RowCurvature) -> tuple[Integers, Floats]:
        """Rows drawn in proportion to their rough leverage, and weighted to make up for it.

        A row with a rare column or an outlier is all but sure to be drawn, and so are the few
        that carry the curvature when events are rare or the classes hardly overlap.
        """
        size = to_host(namespace(rows.diagonal).sum(rows.diagonal, axis=0))
        chance = size * (self.fraction * len(size) / (size.sum() or 1.0))
        if self.variance is not None:
            whiten = 1 / (np.maximum(self.variance, 1e-100) * len(self.variance))
            whiten[0] = 0
            chance *= np.maximum(to_host(design.apply(whiten[None], squared=True))[0], 1)
        picked = np.flatnonzero(_evenly_spread(len(size).bit_length())[: len(size)] < chance)
        return picked, 1 / np.minimum(chance[picked], 1)


@functools.cache
def _evenly_spread(bits: int) -> Floats:
    """The golden-ratio sequence: like uniform draws, but any stretch of it covers [0, 1) evenly."""
    return (np.arange(1, 2**bits + 1) * ((5**0.5 - 1) / 2)) % 1


@dataclass(frozen=True)
class Loss:
    """Σ weight · loss / dispersion."""

    data: Dataset
    likelihood: Likelihood
    dispersion: float = 1.0
    track_pearson: bool = False
    precise: bool = False  # whether a weight divides its row's dispersion, and does not count rows

    def expand(
        self, point: Floats, gather: HessianRequest | None = None
    ) -> tuple[Quadratic, float]:
        """The expansion around `point`, and Pearson's statistic there if it is tracked."""
        if expansion := self._recalled(point, gather):
            pearson = 2 * expansion.value
        else:
            expansion, pearson = self._read(point, gather)
            if self.likelihood.quadratic and gather and gather.whole:
                self.data.expansions[self.likelihood] = replace(expansion)
        return expansion if self.dispersion == 1 else expansion * (1 / self.dispersion), pearson

    def with_ancillary(self, values: Floats | None) -> "Loss":
        if values is None:
            return self
        return replace(self, likelihood=self.likelihood.with_ancillary(values))

    def saturated(self) -> float:
        """The summed loss of a perfect fit, at a dispersion of one."""
        likelihood = self.likelihood
        return float(self.data.of_targets(lambda y, weight: total(likelihood.saturated(y), weight)))

    def constants(self, dispersions: Floats) -> Floats:
        """The part of the log-likelihood that the coefficients do not change, at each of these."""
        likelihood, precise = self.likelihood, self.precise

        def block(y: Floats, weight: Floats | None) -> Floats:
            return np.array(
                [likelihood.summed_constant(y, weight, d, precise) for d in dispersions]
            )

        return np.asarray(self.data.of_targets(block))

    def _recalled(self, point: Floats, gather: HessianRequest | None) -> Quadratic | None:
        """Least squares needs one read, unless the terms of the move cancel: in a nearly exact
        fit, or among collinear columns. Then the residuals hold digits that the sums have lost."""
        known = self.likelihood.quadratic and self.data.expansions.get(self.likelihood)
        if not known or (gather and gather.structure is not Full):
            return None
        moved: Quadratic = known.around(point)
        size = np.vdot(known.curvature.matrix.diagonal(), (point - known.point) ** 2)
        if not size < 1000 * moved.value:
            return None
        return moved if gather else replace(moved, curvature=None)

    def _read(self, point: Floats, gather: HessianRequest | None) -> tuple[Quadratic, float]:
        likelihood, track_pearson = self.likelihood, self.track_pearson
        expected = gather and gather.expected and not likelihood.canonical

        def block(rows: Rows) -> tuple[Any, ...]:
            a = rows.predictor(point)
            (loss, gradient, curvature), border = terms_of(rows, likelihood, a)
            return (
                total(loss, rows.weight),
                rows.design.adjoint(rows.weighted(gradient)),
                gather
                and gather(
                    rows.design,
                    rows.weighted(likelihood.information(a) if expected else curvature()),
                    point,
                ),
                border,
                likelihood.pearson(a, gradient, rows.weight) if track_pearson else 0.0,
            )

        data, cells = self.data, 0.0
        if gather:
            cells = gather.structure.cells(data.profile, len(point), 0) / gather.fraction
        *sums, pearson = data.sweep(block, cells, likelihood.cells)
        return Quadratic(point, *sums), pearson


def terms_of(rows: Rows, likelihood: Likelihood, a: Array) -> tuple[Terms, Border | None]:
    """The rows' terms, and their border if the likelihood has one."""
    if likelihood.ancillary is None:
        return likelihood.terms(a, rows.target), None
    terms, own = likelihood.ancillary_terms(a, rows.target, rows.weight)
    return terms, Border.of(rows, likelihood, own)
