"""What one pass shows of a table's columns. Every summary adds up, whatever the rows' order."""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Array, Floats, Selection, total
from oddsmith.designs import Columns, Dense, Rows
from oddsmith.errors import InputError
from oddsmith.features.bases import Distinct
from oddsmith.features.batch import Batch, Table
from oddsmith.features.column import Column
from oddsmith.features.formula import Formula
from oddsmith.features.target import Tally
from oddsmith.features.values import Value, evaluate
from oddsmith.sources.raw import Kind
from oddsmith.sources.source import Source, add, spread, sum_blocks
from oddsmith.sources.threads import each

FEW_VALUES = 10
MAX_LEVELS = 2_000_000
NEARLY_ALL = 0.95
GLIMPSE = 400


class Keyed(dict[Any, Any]):
    """A mapping that adds up key by key."""

    def __add__(self, other: "Keyed") -> "Keyed":
        return Keyed(self | {key: add(self.get(key), value) for key, value in other.items()})


@dataclass
class ColumnSurvey:
    kind: Kind | None  # `None` while it has only missing values
    present: int
    missing: int
    missing_weight: float = 0.0
    levels: Tally | None = None  # not kept for a long column that differs in nearly every row
    distinct: int = 0
    order: list[str] = field(default_factory=list)  # declared, as for an enum
    few: frozenset[float] | None = None  # whole numbers, if a glimpse showed few
    span: tuple[float, float] | None = None  # of whole numbers, if a glimpse showed no repeats
    declared: Kind = "number"  # by its type, which is all that a table with no rows shows
    example: float = math.nan  # one of its numbers

    def __add__(self, other: "ColumnSurvey") -> "ColumnSurvey":
        a, b = (self, other) if self.kind else (other, self)
        missing, missing_weight = a.missing + b.missing, a.missing_weight + b.missing_weight
        if b.kind is None:
            return replace(a, missing=missing, missing_weight=missing_weight)
        levels = a.levels and b.levels and a.levels + b.levels
        distinct = len(levels.weights) if levels else a.distinct + b.distinct
        few = a.few | b.few if a.few and b.few and len(a.few | b.few) <= FEW_VALUES else None
        span = a.span and b.span and (min(a.span[0], b.span[0]), max(a.span[1], b.span[1]))
        return ColumnSurvey(
            "text" if "text" in (a.kind, b.kind) else a.kind,
            a.present + b.present,
            missing,
            missing_weight,
            levels if distinct <= MAX_LEVELS else None,
            distinct,
            a.order or b.order,
            few,
            span,
            example=a.example,
        )


class TableSurvey(NamedTuple):
    columns: Keyed  # each column's `ColumnSurvey`
    sums: Keyed  # each value's weighted sum, and its weight
    points: Keyed  # the distinct rows of each basis's inputs
    groups: Keyed  # as `columns`, for numbers that follow a bar and are used as numbers too
    spans: Keyed | None = None  # how the target goes with each column, in a glimpse


def glimpse(batch: Batch) -> Selection:
    return spread(len(batch), GLIMPSE / len(batch), run=1)


def survey_table(batch: Batch, formula: Formula, factors: frozenset[str]) -> TableSurvey:
    table: Table = batch.features
    numeric = {
        name for name, column in table.items() if column.levels is None and name not in factors
    }
    variables = formula.variables
    values = [Value.of(name) for name in table if name in numeric] + [
        value
        for variable in variables
        for value in variable.inputs
        if not value.is_column or variable.has_basis
    ]
    sums, missing = _sums(list(dict.fromkeys(values)), batch)
    rows = glimpse(batch)

    def survey(name: str) -> ColumnSurvey:
        if name in numeric:
            return _numbers(table[name], rows, missing.get(Value.of(name), 0))
        return _levels(table[name], batch.weight, name in formula.named or name in factors)

    columns = Keyed(zip(table, each(survey, list(table), len(batch)), strict=True))
    points = Keyed(
        (inputs, Distinct.of(np.column_stack([evaluate(value, table) for value in inputs])))
        for inputs in {variable.inputs for variable in variables if variable.has_basis}
    )
    both = numeric.intersection(formula.groupings)
    groups = Keyed((name, _levels(table[name], batch.weight, True)) for name in both)
    return TableSurvey(columns, sums, points, groups)


def survey_nothing(batch: Batch, formula: Formula) -> TableSurvey:
    columns = Keyed(
        (name, ColumnSurvey(None, 0, 0, declared=column.kind))
        for name, column in batch.features.items()
    )
    sums = Keyed((value, (0.0, 0.0)) for value in formula.values)
    return TableSurvey(columns, sums, Keyed((v.inputs, None) for v in formula.variables), Keyed())


def means_of(batches: Source[Batch], values: Collection[Value]) -> dict[Value, tuple[float, float]]:
    """Each value's weighted mean where it is present, and that weight. This takes a pass."""
    sums = batches.sum(functools.partial(_some_sums, list(values))) if values else None
    return {value: mean_of((sums or {}).get(value, (0.0, 0.0))) for value in values}


def mean_of(sums: tuple[float, float]) -> tuple[float, float]:
    return float(sums[0] / (sums[1] or 1)), float(sums[1])


def _some_sums(values: list[Value], batch: Batch) -> Keyed | None:
    return _sums(values, batch)[0] if len(batch) else None


def _sums(values: list[Value], batch: Batch) -> tuple[Keyed, dict[Value, int]]:
    """Only a column whose sum is not finite is looked at again."""
    arrays = [evaluate(value, batch.features) for value in values]
    mass = len(batch) if batch.weight is None else total(batch.weight)
    sums, missing = Keyed(), {}
    for value, array, summed in zip(values, arrays, _totals(arrays, batch), strict=True):
        sums[value] = (summed, mass)
        if not math.isfinite(summed):
            present = ~np.isnan(array)
            weight = None if batch.weight is None else batch.weight[present]
            sums[value] = total(array[present].astype(float), weight), total(present, batch.weight)
            missing[value] = len(array) - int(present.sum())
            if not np.isfinite(sums[value][0]):
                raise InputError(f"Column {value.name!r} holds infinity.")
    return sums, missing


def _totals(arrays: list[Floats], batch: Batch) -> list[float]:
    """Each column's weighted sum, read in the order in which the cells lie in memory."""
    weight = batch.weight

    def of_column(array: Floats) -> float:
        return float(np.add.reduce(array, dtype=float) if weight is None else array @ weight)

    def of_block(rows: Rows) -> Array:
        return rows.design.adjoint(rows.weighted(np.ones((1, len(rows)))))[0, 1:]

    if all(array.flags.c_contiguous for array in arrays):
        return each(of_column, arrays, len(batch))
    design = Dense(Columns.of(arrays, len(batch))).compact()
    return list(sum_blocks(of_block, design.profile.block_rows(), Rows(design, weight=weight)))


def _numbers(column: Column, rows: Selection, missing: int) -> ColumnSurvey:
    survey = ColumnSurvey(
        column.kind if missing < len(column) else None, len(column) - missing, missing
    )
    survey.example = float(np.fmax.reduce(column.values) if missing else column.values[0])
    if survey.kind != "number" or column.values[0] % 1 > 0:
        return survey
    seen = column.values[rows]
    seen = seen[~np.isnan(seen)] if missing else seen
    if len(seen) and (seen == np.floor(seen)).all():
        distinct = np.unique(seen)
        if len(distinct) <= FEW_VALUES:
            survey.few = frozenset(distinct.tolist())
        if len(distinct) >= NEARLY_ALL * len(seen):
            survey.span = float(np.nanmin(column.values)), float(np.nanmax(column.values))
    return survey


def _levels(column: Column, weight: Floats | None, wanted: bool) -> ColumnSurvey:
    coded = column.coded
    assert coded.levels is not None
    missing = int(coded.missing().sum()) if coded.has_missing else 0
    present, kind = len(column) - missing, column.kind
    survey = ColumnSurvey(kind if present else None, present, missing)
    if missing:
        survey.missing_weight = total(coded.missing(), weight)
    if not wanted and len(coded.levels) > max(50_000, NEARLY_ALL * present):
        survey.distinct = int(np.count_nonzero(column.tally(None)[1:]))
        if survey.distinct > max(50_000, NEARLY_ALL * present):
            return survey
    survey.levels = Tally.of(column, weight)
    survey.distinct = len(survey.levels.weights)
    survey.order = column.names if column.ordered else []
    return survey
