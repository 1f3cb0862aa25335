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

FEWEST_ROWS = 20
"""On fewer rows than this, being unique or telling the target is no sign of anything."""

_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|uid|pk|rownames?|row|serial|seqn?|unnamed)($|[\W_\d])"
    r"|[\W_](no|nr|num|number)\.?$)|[a-z](Id|ID|No|Key)$"
)


def text_identifiers(columns: Mapping[str, ColumnSurvey], fewest: int) -> dict[str, str]:
    return {
        name: "it is text that differs in nearly every row"
        for name, column in columns.items()
        if column.kind == "text" and column.distinct >= NEARLY_ALL * max(fewest, column.present)
    }


def suspected_counts(columns: Mapping[str, ColumnSurvey]) -> dict[str, str]:
    """Whole-number columns that are identifiers if all their rows prove nearly unique."""
    suspects = {}
    for name, column in columns.items():
        if column.span and column.present >= FEWEST_ROWS:
            if _IDENTIFIER.search(name):
                suspects[name] = "it is named like an identifier and differs in nearly every row"
            elif NEARLY_ALL <= (column.span[1] - column.span[0] + 1) / column.present <= 1.5:
                suspects[name] = "it is a running count, like a row number"
    return suspects


def count_distinct(batch: Batch, names: Collection[str]) -> Keyed:
    return Keyed((name, len(np.unique(batch.features[name].values))) for name in names)


@dataclass
class Spans:
    """For each key, the least and greatest of the values that go with it."""

    spans: dict[object, tuple[float, float]]

    @classmethod
    def each(cls, codes: Integers, keys: Sequence[object], values: Floats) -> list["Spans"]:
        """One for each row of `values`."""
        order = np.argsort(codes, kind="stable")
        seen, starts = np.unique(codes[order], return_index=True)
        lows, highs = (f.reduceat(values[:, order], starts, 1).tolist() for f in (np.fmin, np.fmax))
        keys = [keys[code] for code in seen]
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
    """How the target goes with each column's values, levels and gaps."""
    assert batch.target is not None
    if as_labels:
        labels, classes = batch.target.coded.values[rows], batch.target.names
        y = np.array([zlib.crc32(name.encode()) for name in classes], float)[labels]
    else:
        y = batch.target[rows].numbers().astype(float)
    found, numbers = Keyed(), {}
    no_gaps = Spans({False: (y.min(), y.max())})
    for name in names:
        column = batch.features[name]
        values = column.values[rows]
        gaps = np.isnan(values) if column.levels is None else values < 0
        found[name, "gaps"] = no_gaps
        if gaps.any():
            (found[name, "gaps"],) = Spans.each(gaps.view(np.int8), [False, True], y[None])
        if column.levels is None:
            numbers[name] = values
        else:
            seen, codes = np.unique(values, return_inverse=True)
            keys = [str(column.levels[code]) if code >= 0 else None for code in seen]
            (found[name, "levels"],) = Spans.each(codes, keys, y[None])
    if numbers:
        matrix = np.array(list(numbers.values()), float)
        if as_labels:
            how, spans = "values", Spans.each(labels, classes, matrix)
        else:
            how, spans = "copy", Spans.each(np.zeros(len(y), int), [None], matrix - y)
        found.update(zip(((name, how) for name in numbers), spans, strict=True))
    return found


def telling(found: Keyed, columns: Mapping[str, ColumnSurvey]) -> dict[str, str]:
    """The columns that alone predict every target, each with the words for it."""
    tells = {}
    for (name, how), spans in found.items():
        column, several = columns[name], len(spans.spans) > 1
        if column.present + column.gaps < FEWEST_ROWS:
            continue
        if how == "gaps" and spans.decisive:
            tells[name] = f"Whether {name!r} is missing"
        elif (
            (how == "levels" and spans.decisive and 2 * column.distinct <= column.present)
            or (how == "values" and several and spans.apart and not column.gaps)
            or (how == "copy" and spans.spans and spans.single and not column.gaps)
        ):
            tells[name] = f"Column {name!r}"
    return tells
