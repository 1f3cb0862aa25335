"""Predictions for a typical row as some of its columns vary."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.features.batch import Batch
from oddsmith.features.column import Column
from oddsmith.features.encoder import TableEncoder
from oddsmith.plots.subject import NotApplicableError, Subject
from oddsmith.sources.raw import Kind

MOST_RANKED = 200
BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Feature:
    """One of the model's columns in the user's rows. With `levels`, values are their positions."""

    name: str
    kind: Kind
    values: Floats  # NaN where it is missing
    typical: float
    levels: tuple[str, ...] = ()
    is_date: bool = False

    @property
    def label(self) -> str:
        return f"{self.name}, in days" if self.kind == "time" and not self.is_date else self.name

    @property
    def present(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    def grid(self, points: int) -> Floats:
        """Every level, or even steps over the values."""
        if self.levels:
            return np.arange(float(len(self.levels)))
        if not len(present := self.present):
            raise InputError(f"Column {self.name!r} has no values in these rows.")
        return np.linspace(present.min(), present.max(), points)

    def drawn(self, values: Floats) -> NDArray[Any]:
        """As an axis takes them."""
        return (values * 86_400_000).astype("datetime64[ms]") if self.is_date else values

    def column(self, values: Floats) -> Column:
        if self.kind == "text":
            return Column(self.name, "text", values.astype(int), np.array(self.levels, object))
        return Column(self.name, self.kind, values)


class Typical:
    """Numbers are at their medians in `X`, or at zero in a sparse matrix. Factors are at the
    level that was commonest in training. The offset is zero, so the exposure is one."""

    def __init__(self, subject: Subject, X: Any, y: Any = None) -> None:
        self.subject, self.batch, schema = subject, subject.read(X, y), subject.schema
        self.names = schema.columns
        self._features: dict[str, Feature] = {}
        if not isinstance(schema.encoder, TableEncoder):
            schema.encoder.design(self.batch)  # which refuses the wrong number of columns

    def __getitem__(self, name: str | int) -> Feature:
        """By name, or for an array by position too."""
        if not self.subject.schema.kinds and name in range(len(self.names)):
            name = self.names[int(name)]
        if (name := str(name)) not in self._features:
            self.subject.schema.require_column(name)
            self._features[name] = self._feature(name)
        return self._features[name]

    def _feature(self, name: str) -> Feature:
        encoder, table = self.subject.schema.encoder, self.batch.features
        if not isinstance(encoder, TableEncoder):
            column = table[:, [self.names.index(name)]]
            values = np.ravel(column.toarray() if sparse.issparse(column) else column).astype(float)
            return Feature(name, "number", values, _median(values))
        if factor := encoder.factors.get(name):
            codes = factor.codes(table, None)
            values = np.where(codes < len(factor.levels), codes, np.nan)
            return Feature(name, "text", values, int(factor.shares.argmax()), factor.levels)
        kind, values = encoder.kinds[name], np.asarray(table[name].numbers(), float)
        levels = ("False", "True") if kind == "boolean" else ()
        return Feature(name, kind, values, _median(values), levels, table[name].dated)

    @functools.cached_property
    def ranked(self) -> list[Feature]:
        """The columns, by how far each moves a prediction across most of the rows."""
        if len(self.names) > MOST_RANKED:
            raise NotApplicableError(
                f"The model has {len(self.names):,} columns, too many to choose from. Name them."
            )
        features = (self[name] for name in self.names)
        return sorted(features, key=lambda feature: -self._across(feature).std(axis=1).max())

    def extremes(self, feature: Feature) -> tuple[float, float]:
        """The least and greatest prediction as this column varies across most of the rows."""
        predictions, event = self._across(feature), self.subject.event
        predictions = predictions if event is None else predictions[event]
        return float(predictions.min()), float(predictions.max())

    def _across(self, feature: Feature) -> Floats:
        present = feature.present if len(feature.present) else np.array([feature.typical])
        values = np.quantile(present, np.linspace(0.05, 0.95, 19), method="lower")
        return np.asarray(self.band({feature.name: values})[0])

    def band(self, varied: Mapping[str, Floats], level: float = 0.95) -> Floats:
        """`Subject.band`, for a row that takes each of these values in turn."""
        count, band = len(next(iter(varied.values()))), self.subject.band
        if self.subject.in_sets:
            band = functools.partial(self.subject.odds_ratios, against=self._design_row)
        step = count if sparse.issparse(self.batch.features) else BLOCK_CELLS // len(self.names) + 1
        batches = (
            self._rows({name: values[start : start + step] for name, values in varied.items()})
            for start in range(0, count, step)
        )
        parts = [self.subject.per_row(rows, lambda block: band(block, level)) for rows in batches]
        return np.concatenate(parts, axis=-1)

    @functools.cached_property
    def _design_row(self) -> Floats:
        """The typical row's, but for the intercept."""
        name = self.names[0]
        held = 0.0 if sparse.issparse(self.batch.features) else self[name].typical
        row = self._rows({name: np.array([held])})
        return np.append(0, self.subject.per_row(row, lambda rows: rows.design.matrix().T)[1:])

    def _rows(self, varied: Mapping[str, Floats]) -> Batch:
        count = len(next(iter(varied.values())))
        if sparse.issparse(self.batch.features):
            places = [self.names.index(name) for name in varied]
            spread = sparse.eye_array(len(self.names), format="csr")[places]
            matrix = sparse.csr_array(np.column_stack(list(varied.values()))) @ spread
            return Batch(matrix.sorted_indices(), count)
        values = {name: np.full(count, self[name].typical) for name in self.names} | dict(varied)
        if not isinstance(self.batch.features, dict):
            return Batch(np.column_stack(list(values.values())), count)
        return Batch({name: self[name].column(values[name]) for name in self.names}, count)


def _median(values: Floats) -> float:
    """One that occurs, so that a column of zeros and ones is never held at a half."""
    present = values[~np.isnan(values)]
    return float(np.quantile(present, 0.5, method="lower")) if len(present) else np.nan
