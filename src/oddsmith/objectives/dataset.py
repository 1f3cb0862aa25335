"""Encoded rows, wherever they are, with what is known of them as a whole."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Mask, namespace, to_host, total
from oddsmith.covariance import Diagonal
from oddsmith.designs import Explicit, Rows
from oddsmith.designs.base import Profile
from oddsmith.likelihoods import Likelihood, RowCurvature
from oddsmith.sources.source import Memory, Source, spread, sum_blocks, sweep


@dataclass(frozen=True)
class Moments:
    """Each column's weighted mean, and its sum of squares about that."""

    weight: float
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, rows: Rows) -> "Moments | None":
        """The sums are taken about the first row, so a distant origin costs no digits."""
        if not len(rows):
            return None
        profile = rows.design.profile
        origin = np.array(to_host(rows.design[:1].matrix())[0])
        origin[0] = origin[profile.dense :] = 0
        sums = sum_blocks(_column_sums, profile.block_rows(), rows.centred(origin))
        scatter = np.where(sums.scatter <= 1e-13 * sums.squares, 0, sums.scatter)
        return cls(sums.sums[0, 0], origin + sums.means[0], scatter[0])

    def __add__(self, other: "Moments") -> "Moments":
        share, gap = other.weight / (self.weight + other.weight), other.mean - self.mean
        scatter = self.scatter + other.scatter + gap**2 * self.weight * share
        return Moments(self.weight + other.weight, self.mean + gap * share, scatter)

    @property
    def variance(self) -> Floats:
        """Exactly zero for a constant column."""
        variance = self.scatter / self.weight
        return np.where(variance <= 1e-26 * self.mean**2, 0, variance)

    def centred(self, centre: Floats) -> "Moments":
        """What was rounding beside the old mean must not pass for variance beside the new."""
        return Moments(self.weight, self.mean - centre, self.variance * self.weight)


@dataclass
class Dataset:
    source: Source[Rows]
    profile: Profile
    n_rows: int
    total_weight: float

    def block_rows(self, result_cells: float = 0, outputs: int = 1) -> int:
        size = self.profile.block_rows(outputs, result_cells)
        if self.n_rows * self.profile.dense * result_cells**0.5 > 2**30:  # worth two threads
            return min(size, self.n_rows // 2 + 1)
        return size

    def sweep(
        self, function: Callable[[Rows], Any], result_cells: float = 0, outputs: int = 1
    ) -> Any:
        return sweep(self.source, function, self.block_rows(result_cells, outputs))

    @functools.cached_property
    def targets(self) -> "Dataset":
        """The same rows on the host, with an intercept for their only column."""

        def bare(rows: Rows) -> Rows:
            vectors = (
                v if v is None else to_host(v) for v in (rows.target, rows.weight, rows.offset)
            )
            return type(rows)(Explicit(np.broadcast_to(1.0, (len(rows), 1))), *vectors)

        return Dataset(self.source.map(bare), Profile(1, 1), self.n_rows, self.total_weight)

    def of_targets(self, function: Callable[[Floats, Floats | None], Any]) -> Any:
        """Add up a function of the targets and their weights."""
        return self.targets.sweep(lambda rows: function(rows.target, rows.weight))

    def by_row(
        self, function: Callable[[Rows], tuple[Floats, ...]], outputs: int = 1
    ) -> list[Floats]:
        """Join what `function` gives for each block. The rows are the last axis."""
        parts = self.sweep(lambda rows: [function(rows)], outputs=outputs)
        return [np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)]

    @functools.cached_property
    def moments(self) -> Moments:
        moments: Moments = self.source.sum(Moments.of)
        return moments

    @functools.cached_property
    def expansions(self) -> dict[Likelihood, Any]:
        """Those of quadratic losses, which stand in for the rows once they are known."""
        return {}

    @functools.cached_property
    def rough_moments(self) -> Moments:
        """Those of a sample, if that saves anything. A rare column may seem constant."""
        if "moments" in vars(self) or self.n_rows < 4000:
            return self.moments
        moments: Moments = self.on_sample(1000, lambda sample: sample.moments)
        return moments

    def minority(self, columns: Mask) -> Floats:
        """The share of rows that are off the value which most rows hold, in each of `columns`.

        It is a half where there is no such value, which a sample shows without a pass.
        """

        def shares(data: Dataset, values: Floats) -> Floats:
            counts = data.sweep(lambda rows: rows.design.mismatches(values, _weight(rows)))
            return np.asarray(counts / data.total_weight)

        def glance(sample: Dataset) -> tuple[Floats, Floats, bool]:
            values = sample.source.sum(
                lambda rows: rows.design.medians(None if rows.weight is None else _weight(rows))
            )
            return values, shares(sample, values), sample.n_rows == n_rows

        n_rows, known = self.n_rows, self._minorities
        if not known:
            known.update(
                zip(("values", "shares", "whole"), self.on_sample(1000, glance), strict=True)
            )
        if not known["whole"] and known["shares"][columns].min(initial=1) <= 0.6:
            known.update(shares=shares(self, known["values"]), whole=True)
        return np.where(columns, np.minimum(known["shares"], 0.5), 0.5)

    @functools.cached_property
    def _minorities(self) -> dict[str, Any]:
        return {}

    def centred(self, centre: Floats) -> "Dataset":
        """What is already known is carried over, and not read again."""

        def shift(rows: Rows) -> Rows:
            return rows.centred(centre)

        moved = Dataset(self.source.map(shift), self.profile, self.n_rows, self.total_weight)
        for name, known in vars(self).items():
            if isinstance(known, Moments):
                vars(moved)[name] = known.centred(centre)
            elif name == "_minorities" and known.get("whole"):  # a sample's values would move
                vars(moved)[name] = known
            elif name == "_reserve":
                vars(moved)[name] = known.map(shift)
        return moved

    @property
    def largest_sample(self) -> int:
        return max(2000, min(2**17, int(2**22 / (self.profile.dense + self.profile.sparse))))

    @functools.cached_property
    def _reserve(self) -> Source[Rows]:
        """The rows that samples are drawn from. Where passes are dear, one pass sets them aside."""
        if self.source.in_memory:
            return self.source
        fraction = self.largest_sample / self.n_rows
        return self.source.gathered(
            lambda rows: [rows[spread(len(rows), fraction)]] if len(rows) else [], Rows.join
        )

    def on_sample(self, size: int, work: Callable[["Dataset"], Any]) -> Any:
        """Run `work` on about `size` rows from all through the data, where those rows are."""
        profile = self.profile

        def run(rows: Rows) -> list[Any]:
            sample = rows[spread(len(rows), size / len(rows))]
            weight = len(sample) if sample.weight is None else total(sample.weight)
            return [work(Dataset(Memory(sample), profile, len(sample), weight))]

        return self._reserve.sum(run)[0]


def _column_sums(rows: Rows) -> Diagonal:
    ones = namespace(rows.target).ones_like(rows.target)
    return Diagonal.gather(rows.design, RowCurvature(rows.weighted(ones)[None, :]))


def _weight(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.weight is None else to_host(rows.weight)
