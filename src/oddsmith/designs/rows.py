"""A design with what belongs to each of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, Floats, Integers, Selection, take
from oddsmith.designs.base import Design


@dataclass(slots=True)
class Rows:
    """A vector that the rows do not have is `None`."""

    design: Design
    target: Array = None
    weight: Array = None
    offset: Array = None
    groups: Integers | None = None

    def __len__(self) -> int:
        return len(self.design)

    def __getitem__(self, rows: Selection) -> "Rows":
        vectors = self.target, self.weight, self.offset, self.groups
        return Rows(self.design[rows], *(v if v is None else take(v, rows) for v in vectors))

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        """Stack some small blocks."""
        if len(parts) == 1:
            return parts[0]
        designs, *vectors = zip(
            *((p.design, p.target, p.weight, p.offset) for p in parts), strict=True
        )
        joined = (None if v[0] is None else np.concatenate(v) for v in vectors)
        return Rows(designs[0].stacked(designs), *joined)

    def compact(self) -> "Rows":
        return Rows(self.design.compact(), self.target, self.weight, self.offset, self.groups)

    def centred(self, centre: Floats) -> "Rows":
        return Rows(self.design.centred(centre), self.target, self.weight, self.offset, self.groups)

    def predictor(self, weights: Floats) -> Array:
        a = self.design.apply(weights)
        return a if self.offset is None else a + self.offset

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else values * self.weight
