"""A copy of a dense design in 16-bit integers. A pass waits on memory, and this is a quarter."""

import functools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Floats, Selection, take
from oddsmith.designs.base import Design
from oddsmith.designs.dense import Dense, kernels
from oddsmith.sources.source import blocks
from oddsmith.sources.threads import share

LARGEST = np.iinfo(np.int16).max

FARTHEST = 50
"""In standard deviations. Up to here, rounding blurs a Hessian no more than float32 does."""


class Rounded(Dense):
    """Φ = [1, values · units]. It serves a search on its way, and gives no answer."""

    def __init__(self, values: NDArray[np.int16], units: Floats) -> None:
        super().__init__(values)
        self.units = units

    @classmethod
    def of(cls, design: Dense, spread: Floats) -> "Rounded | None":
        """`None` if a value is not finite, or lies too far out for its column's rough `spread`."""
        parts = blocks(len(design), design.profile.block_rows())

        def lines(rows: slice) -> tuple[Floats, bool]:
            block = design[rows]
            assert isinstance(block, Dense)
            return block._lines()

        def farthest(run: Iterator[slice]) -> Floats:
            reach = np.zeros(len(spread))
            for rows in run:
                kernels().extend_reach(*lines(rows), design.centre, reach)
            return reach

        reach = functools.reduce(np.maximum, share(farthest, parts))
        if not (reach < np.where(spread > 0, FARTHEST * spread, 1e100)).all():
            return None
        units = np.where(reach > 1e-100, reach, 1) / LARGEST
        values = np.empty(design.values.shape, np.int16)

        def fill(run: Iterator[slice]) -> None:
            for rows in run:
                kernels().round_off(*lines(rows), design.centre, 1 / units, values[rows])

        share(fill, parts)
        return cls(values, units)

    def __getitem__(self, rows: Selection) -> Design:
        return Rounded(take(self.values, rows), self.units)

    def centred(self, centre: Floats) -> Dense:
        return self._restored().centred(centre)

    def stacked(self, parts: Sequence[Self]) -> "Rounded":
        return Rounded(np.concatenate([part.values for part in parts]), self.units)

    def matrix(self) -> Floats:
        return np.asarray(self._restored().matrix())

    def _restored(self) -> Dense:
        return Dense(self.values * self.units)

    def _lines(self) -> tuple[Floats, bool]:
        return self.values, False

    def _product(self, vectors: Floats, squared: bool, over_columns: bool) -> Floats:
        units = self.units**2 if squared else self.units
        if over_columns:
            return super()._product(vectors * units, squared, over_columns)
        if squared or len(vectors) > 1:
            return super()._product(vectors, squared, over_columns) * units
        # A gradient can be added in float32. A line search needs the predictors' every digit.
        size, sums = np.abs(vectors).max(initial=0) or 1.0, np.empty(len(units), np.float32)
        whole = np.rint(vectors[0] * (2**40 / size))  # so that none is subnormal
        kernels().combine(self.values, whole.astype(np.float32), sums)
        return np.asarray(sums * (units * (size / 2**40)))[None]

    def _scaled(self, by_row: Floats, single: bool) -> tuple[Floats, Floats]:
        scaled, units = super()._scaled(by_row, single)
        return scaled, units * np.append(1, self.units)
