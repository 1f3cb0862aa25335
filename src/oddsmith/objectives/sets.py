"""Rows that come in sets, which no block or sample ever parts."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, Integers, Selection
from oddsmith.designs import Design, Explicit, Rows
from oddsmith.likelihoods.conditional import starts_of


@dataclass(slots=True)
class Sets(Rows):
    """The target is as in `likelihoods.conditional`. A selection takes whole sets."""

    def __getitem__(self, rows: Selection) -> Rows:
        if isinstance(rows, slice):
            return Rows.__getitem__(self, slice(*map(self._start, rows.indices(len(self))[:2])))
        starts = starts_of(self.target)
        chosen = starts.searchsorted(rows[self.target[rows] < 2])
        chosen = chosen if len(chosen) else starts.searchsorted([self._start(int(rows[0]))])
        sizes = np.diff(starts, append=len(self))[chosen]
        return Rows.__getitem__(self, np.repeat(starts[chosen], sizes) + places(sizes))

    def _start(self, row: int) -> int:
        return row if row == len(self) else row - int(self.target[row]) // 2

    def freedom(self) -> Floats:
        """Each set spends one on its own intercept."""
        sizes = np.diff(starts_of(self.target), append=len(self))
        return np.repeat(1 - 1 / sizes, sizes)

    def informative(self) -> Design:
        """Each row less the mean of its set. A column that is constant in a set is exactly zero."""
        starts = starts_of(self.target)
        sizes = np.diff(starts, append=len(self))
        columns: Floats = self.design.matrix().T
        columns = columns - np.repeat(columns[:, starts], sizes, axis=1)
        columns -= np.repeat(np.add.reduceat(columns, starts, axis=1) / sizes, sizes, axis=1)
        return Explicit(columns.T)


def places(sizes: Integers) -> Integers:
    """Each row's place in its set."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
