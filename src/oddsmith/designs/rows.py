"""A design with what belongs to each of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Array, Floats, Integers, Selection, take
from oddsmith.designs.base import Design


@dataclass(slots=True)
class Rows:
    """A vector that the rows do not have is `None`.

    `new_levels` is there if some rows have levels that training did not see. It has a column for
    each term with factors, in the design's order, and holds a hash of the term and the row's
    levels in it, or zero if all of those are known. A hash is the same in any batch and process.
    """

    design: Design
    target: Array = None
    weight: Array = None
    offset: Array = None
    groups: Integers | None = None
    new_levels: NDArray[np.uint64] | None = None

    def __len__(self) -> int:
        return len(self.design)

    def __getitem__(self, rows: Selection) -> "Rows":
        vectors = self.target, self.weight, self.offset, self.groups, self.new_levels
        return type(self)(self.design[rows], *(v if v is None else take(v, rows) for v in vectors))

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        """Stack some small blocks."""
        if len(parts) == 1:
            return parts[0]
        designs, *vectors = zip(
            *((p.design, p.target, p.weight, p.offset, p.groups) for p in parts), strict=True
        )
        joined = (None if v[0] is None else np.concatenate(v) for v in vectors)
        return type(parts[0])(designs[0].stacked(designs), *joined)

    def compact(self) -> "Rows":
        return self._with(self.design.compact())

    def centred(self, centre: Floats) -> "Rows":
        return self._with(self.design.centred(centre))

    def _with(self, design: Design) -> "Rows":
        return type(self)(
            design, self.target, self.weight, self.offset, self.groups, self.new_levels
        )

    def informative(self) -> Design:
        """As much of the design as a likelihood can see."""
        return self.design

    def freedom(self) -> Any:
        """How much of a degree of freedom each row has, which is the most its leverage can be."""
        return 1.0

    def predictor(self, coefficients: Floats) -> Array:
        a = self.design.apply(coefficients)
        return a if self.offset is None else a + self.offset

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else values * self.weight
