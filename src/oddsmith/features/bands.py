"""`bin()`: a number cut into bands, at given edges or at its quantiles."""

import decimal
import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError
from oddsmith.features.bases import Basis, finite_numbers, whole_number
from oddsmith.features.batch import Batch
from oddsmith.features.values import Value, evaluate
from oddsmith.sources.source import Source

DEFAULT_BANDS, MOST_BANDS = 8, 200


@dataclass(frozen=True, eq=False)
class Bands(Basis):
    """An indicator of each `special` value, and then for the other values a step at each edge.

    A band holds its lower edge. A coefficient is the change from one band to the next, so a prior
    about zero makes neighbours alike.
    """

    edges: Floats
    special: Floats

    def __post_init__(self) -> None:
        if not (self.edges.ndim == self.special.ndim == 1 and (np.diff(self.edges) > 0).all()):
            raise InputError("`edges` must be a list of rising numbers.")

    @property
    def size(self) -> int:
        return len(self.special) + len(self.edges)

    @property
    def plain(self) -> int:
        return len(self.special)

    @functools.cached_property
    def names(self) -> list[str]:
        """Of each band from the lowest, and then of each special value."""
        ends = map(_written, [-math.inf, *self.edges.tolist(), math.inf])
        bands = [f"[{low}, {high})" for low, high in itertools.pairwise(ends)]
        return bands + [f"[{_written(value)}]" for value in self.special.tolist()]

    @property
    def labels(self) -> list[str]:
        return self.names[len(self.edges) + 1 :] + self.names[1 : len(self.edges) + 1]

    @property
    def examples(self) -> Floats:
        """A value for each of `names`."""
        lowest = np.concatenate([self.edges, self.special]).min(keepdims=True)
        starts = np.append(lowest - np.maximum(np.abs(lowest), 1), self.edges)
        nudged = np.where(np.isin(starts, self.special), np.nextafter(starts, np.inf), starts)
        return np.append(nudged, self.special)

    @property
    def reported(self) -> Floats:
        """Each band against the lowest is the sum of the steps up to it."""
        matrix = np.eye(self.size)
        matrix[self.plain :, self.plain :] = np.tri(len(self.edges))
        return matrix

    def codes(self, x: Floats) -> Integers:
        """The position in `names` of each value."""
        codes = np.searchsorted(self.edges, x, side="right")
        for code, value in enumerate(self.special, start=len(self.edges) + 1):
            codes[x == value] = code
        return codes

    def __call__(self, values: Floats) -> Any:
        """As booleans, which take an eighth of the room."""
        x, columns = values[:, 0], np.empty((self.size, len(values)), bool)
        np.equal(x, self.special[:, None], out=columns[: self.plain])
        np.greater_equal(x, self.edges[:, None], out=columns[self.plain :])
        if self.plain:
            columns[self.plain :] &= ~columns[: self.plain].any(axis=0)
        return columns.T


def _written(number: float) -> str:
    return repr(number).removesuffix(".0")


def _rounded(edge: float, previous: float) -> float:
    """Down to six digits, or as many more as keep it above the `previous` value."""
    contexts = (decimal.Context(digits, decimal.ROUND_FLOOR) for digits in range(6, 18))
    shorter = (float(context.create_decimal(repr(edge))) for context in contexts)
    return next(number for number in shorter if number > previous)


@dataclass(frozen=True, eq=False)
class Cutting:
    """The search for the `count`-quantiles of a value's ordinary rows. `grid` cuts the line into
    cells, so that any number of rows can be summed up in little room."""

    value: Value
    grid: Floats
    special: Floats
    count: int
    edges: Floats | None  # if they were given

    @classmethod
    def of(
        cls, value: Value, points: Floats, bins: Any = None, edges: Any = None, special: Any = ()
    ) -> "Cutting":
        if edges is None and isinstance(bins, tuple):
            bins, edges = None, bins
        if bins is not None and edges is not None:
            raise InputError("It takes `bins` or `edges`, not both.")
        apart = np.unique(finite_numbers("special", special)) if special != () else np.zeros(0)
        count = whole_number("bins", DEFAULT_BANDS if bins is None else bins, MOST_BANDS)
        if edges is not None:
            edges, count = Bands(np.atleast_1d(finite_numbers("edges", edges)), apart).edges, 2
            whole_number("len(edges)", len(edges), MOST_BANDS)
        return cls(value, np.union1d(points, [] if edges is None else edges), apart, count, edges)

    def _ordinary(self, batch: Batch) -> tuple[Floats, Floats]:
        """The values in order, and the weight of the rows before each and after the last."""
        x = np.asarray(evaluate(self.value, batch.features), float)
        kept = ~(np.isnan(x) | np.isin(x, self.special))
        if batch.weight is None:
            return np.sort(x[kept]), np.arange(kept.sum() + 1.0)
        order = np.flatnonzero(kept)[np.argsort(x[kept])]
        return x[order], np.append(0, np.cumsum(batch.weight[order]))

    def below(self, batch: Batch) -> Floats:
        """The weight of the rows under each point of the grid, and then of them all."""
        x, before = self._ordinary(batch)
        return before.take(np.append(np.searchsorted(x, self.grid), len(x)))

    def cells_of_quantiles(self, below: Floats) -> Integers:
        return np.unique(np.searchsorted(below, self._shares(below), side="right") - 1)

    def around(self, cells: Integers, batch: Batch) -> list[Floats]:
        """The distinct values in those cells, and the next one on each side of a cell."""
        x = np.unique(self._ordinary(batch)[0])
        ends = np.searchsorted(x, np.append(self.grid, np.inf)[[cells, cells + 1]])
        return [x[max(start - 1, 0) : stop + 1] for start, stop in ends.T]

    def _shares(self, below: Floats) -> Floats:
        """The median comes last. A trace more keeps rounding from deciding a tie."""
        return np.asarray(
            below[-1] * (np.append(np.arange(1, self.count) / self.count, 0.5) + 1e-12)
        )

    def result(self, below: Floats) -> tuple[Bands, float]:
        """The bands, and the median. An edge with no rows on one side of it is left out."""
        held = np.diff(below) > 0
        values, under, shares = self.grid[held], below[:-1][held], self._shares(below)
        at = np.searchsorted(under, shares, side="right") - 1
        if self.edges is None:  # many rows of one value go wholly to the nearer side
            later = np.minimum(at + 1, len(values) - 1)
            nearer = (under[later] - shares < shares - under[at]) | (at == 0)
            edges = np.unique(values[np.where(nearer, later, at)[:-1]])
        else:
            edges = self.edges
        before = below[np.searchsorted(self.grid, edges)]
        edges = edges[(before > 0) & (before < below[-1])]
        if self.edges is None:
            previous = values[np.searchsorted(values, edges) - 1]
            edges = np.array(list(map(_rounded, edges.tolist(), previous.tolist())))
        bands = Bands(edges, self.special)
        if not bands.size:
            raise InputError(f"In bin({self.value.name}): all rows fall in one band.")
        return bands, float(values[at[-1]])


def learn_bands(
    batches: Source[Batch], cuttings: Mapping[Any, Cutting]
) -> dict[Any, tuple[Bands, float]]:
    """Exact quantiles in three passes, for all the values at once: the cells that hold them, the
    values in those cells, and the weight under each of those."""
    if not cuttings:
        return {}

    def each(method: Any, searches: list[Cutting], *arguments: Any) -> Any:
        work = [functools.partial(method, *own) for own in zip(searches, *arguments, strict=True)]
        return batches.sum(lambda batch: tuple(f(batch) for f in work) if len(batch) else None)

    coarse = list(cuttings.values())
    below = each(Cutting.below, coarse)
    if empty := [c.value.name for c, own in zip(coarse, below, strict=True) if not own[-1]]:
        raise InputError(f"In bin({empty[0]}): every value is special or missing.")
    found = each(Cutting.around, coarse, list(map(Cutting.cells_of_quantiles, coarse, below)))
    fine = [
        replace(cutting, grid=np.unique(np.concatenate([cutting.grid, *values])))
        for cutting, values in zip(coarse, found, strict=True)
    ]
    return dict(zip(cuttings, map(Cutting.result, fine, each(Cutting.below, fine)), strict=True))
