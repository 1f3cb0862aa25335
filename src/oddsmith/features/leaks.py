"""Columns that would flatter a model: identifiers, and stand-ins for the target."""

import itertools
import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, Integers, Selection
from oddsmith.features.batch import Batch
from oddsmith.features.survey import NEARLY_ALL, ColumnSurvey, Keyed
from oddsmith.features.target import Target

FEWEST_ROWS = 20
"""On fewer rows than this, being unique or telling the target is no sign of anything."""

_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|uid|pk|rownames?|row|serial|seqn?|unnamed)($|[\W_\d])"
    r"|[\W_](no|nr|num|number)\.?$)|[a-z](Id|ID|No|Key)$"
)
_COUNTER = re.compile(
    r"(?i)#|no\.?|nr\.?|num|number|obs|observation|case|record|subject|patient|sample|\.{3}1|"
)
_TIME = re.compile(
    r"(?i)(^|[\W_])(age|year|yr|quarter|month|week|day|hour|minute|time|period|trend|t)s?($|[\W_])"
)
_STRETCH, _MOST_PAIRS = 64, 4096


def text_identifiers(columns: Mapping[str, ColumnSurvey], fewest: int) -> dict[str, str]:
    return {
        name: "it is text that differs in nearly every row"
        for name, column in columns.items()
        if column.kind == "text" and column.distinct >= NEARLY_ALL * max(fewest, column.present)
    }


def suspected_counts(columns: Mapping[str, ColumnSurvey]) -> dict[str, tuple[float, float]]:
    """Whole-number columns that `identifiers` must look at, each with its least and greatest."""
    return {
        name: column.span
        for name, column in columns.items()
        if column.span and column.present >= FEWEST_ROWS
        if _IDENTIFIER.search(name)
        or (
            NEARLY_ALL <= (column.span[1] - column.span[0] + 1) / column.present <= 1.5
            and not _TIME.search(name)
        )
    }


def look_at_counts(
    batch: Batch, spans: Mapping[str, tuple[float, float]], as_labels: bool
) -> Keyed:
    """For each column, its distinct values, and the target along some stretches of it."""
    found, y = Keyed(), _target_numbers(batch, as_labels, slice(None))
    for name, (least, most) in spans.items():
        values = batch.features[name].values
        chosen = (values - np.float64(least)) // _STRETCH % ((most - least) // _MOST_PAIRS + 1) == 0
        found[name] = len(np.unique(values)), [np.array([values[chosen], y[chosen]], float)]
    return found


def identifiers(
    found: Keyed, columns: Mapping[str, ColumnSurvey], as_labels: bool
) -> dict[str, str]:
    """Ages and years count up too, so only a name or the target's order marks a row number."""
    reasons = {}
    for name, (distinct, parts) in found.items():
        if distinct < NEARLY_ALL * columns[name].present:
            continue
        counts, y = np.hstack(parts)
        if _IDENTIFIER.search(name) or _COUNTER.fullmatch(name):
            reasons[name] = "it is named like an identifier and differs in nearly every row"
        elif _is_sorted(y[np.argsort(counts)], as_labels):
            reasons[name] = "it is a running count of rows that are sorted by the target"
    return reasons


def _is_sorted(y: Floats, as_labels: bool) -> bool:
    """Sorted values rise by uneven steps, where a function of the count would rise smoothly."""
    steps = np.diff(y)
    if as_labels:
        return bool(0 < np.count_nonzero(steps) == len(np.unique(y)) - 1)
    monotone = (steps >= 0).all() or (steps <= 0).all()
    return bool(monotone and np.abs(np.diff(steps)).sum() > 0.7 * np.abs(steps).sum())


def _target_numbers(batch: Batch, as_labels: bool, rows: Selection) -> Floats:
    """A label becomes a number that is the same in every chunk."""
    assert batch.target is not None
    if not as_labels:
        return Target("y").encode(batch.target[rows])
    checksums = [zlib.crc32(name.encode()) for name in batch.target.names]
    return np.array(checksums, float).take(batch.target.coded.values[rows])


@dataclass
class Spans:
    """For each key, the least and greatest of the values that go with it."""

    spans: dict[object, tuple[float, float]]

    @classmethod
    def each(cls, codes: Integers, keys: Sequence[object], values: Floats) -> list["Spans"]:
        """One for each row of `values`."""
        counts = np.bincount(codes)
        (seen,), grouped = counts.nonzero(), values.take(codes.argsort(kind="stable"), axis=1)
        starts = (counts.cumsum() - counts)[seen]
        lows, highs = (f.reduceat(grouped, starts, 1).tolist() for f in (np.fmin, np.fmax))
        keys = [keys[code] for code in seen.tolist()]
        return [
            cls({key: (a, b) for key, a, b in zip(keys, low, high, strict=True) if a <= b})
            for low, high in zip(lows, highs, strict=True)
        ]

    def __add__(self, other: "Spans") -> "Spans":
        merged = self.spans | other.spans
        for key in self.spans.keys() & other.spans.keys():
            (a, b), (c, d) = self.spans[key], other.spans[key]
            merged[key] = min(a, c), max(b, d)
        return Spans(merged)

    @property
    def single(self) -> bool:
        return all(low == high for low, high in self.spans.values())

    @property
    def decisive(self) -> bool:
        """Whether the key fixes the value, and the value varies."""
        return self.single and len(set(self.spans.values())) > 1

    @property
    def apart(self) -> bool:
        return all(a[1] < b[0] for a, b in itertools.pairwise(sorted(self.spans.values())))


def target_spans(batch: Batch, names: Collection[str], as_labels: bool, rows: Selection) -> Keyed:
    """How the target goes with each column's values, levels and missing."""
    assert batch.target is not None
    y = _target_numbers(batch, as_labels, rows)
    found, numbers = Keyed(), {}
    none_missing = Spans({False: (y.min(), y.max())})
    for name in names:
        column = batch.features[name]
        values = column.values[rows]
        missing = np.isnan(values) if column.levels is None else values < 0
        found[name, "missing"] = none_missing
        if np.count_nonzero(missing):
            (found[name, "missing"],) = Spans.each(missing.view(np.int8), [False, True], y[None])
        if column.levels is None:
            numbers[name] = values
        else:
            seen, codes = np.unique(values, return_inverse=True)
            keys = [str(column.levels[code]) if code >= 0 else None for code in seen]
            (found[name, "levels"],) = Spans.each(codes, keys, y[None])
    if numbers:
        matrix = np.array(list(numbers.values()), float)
        if as_labels:
            how, spans = (
                "values",
                Spans.each(batch.target.coded.values[rows], batch.target.names, matrix),
            )
        else:
            how, spans = "copy", Spans.each(np.zeros(len(y), int), [None], matrix - y)
        found.update(zip(((name, how) for name in numbers), spans, strict=True))
    return found


def telling(found: Keyed, columns: Mapping[str, ColumnSurvey]) -> dict[str, str]:
    """The columns that alone predict every target, each with the words for it."""
    tells = {}
    for (name, how), spans in found.items():
        column, several = columns[name], len(spans.spans) > 1
        if column.present + column.missing < FEWEST_ROWS:
            continue
        if how == "missing" and spans.decisive:
            tells[name] = f"Whether {name!r} is missing"
        elif (
            (how == "levels" and spans.decisive and 2 * column.distinct <= column.present)
            or (how == "values" and several and spans.apart and not column.missing)
            or (how == "copy" and spans.spans and spans.single and not column.missing)
        ):
            tells[name] = f"Column {name!r}"
    return tells
