"""The design of a few dicts, with no table in between, as serving one row needs.

It takes only the ordinary cases. Whatever needs parsing, a notice or an error is left to `Reader`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.features.batch import Reader
from oddsmith.features.column import MISSING, Column, spell
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.terms import Factor, Indicator, Numeric
from oddsmith.features.values import Value, evaluate

_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


class UnusualError(Exception):
    """A record needs the general reader."""


class RecordEncoder:
    def __init__(self, encoder: TableEncoder, reader: Reader) -> None:
        self.encoder, self.width = encoder, encoder.layout.width
        self.offsets, self.roles = reader.offsets, reader.keeping(["offset", "exposure"]).named
        self.numbers: list[tuple[str, int, float]] = []  # with its place and its mean
        self.factors: list[tuple[str, int]] = []
        self.indicators: dict[str, int] = {}
        self.others: list[int] = []
        for t, span in encoder.spans.items():
            match encoder.terms[t].parts:
                case [Numeric(_, [Value("column", [str(name)])], [mean], None)]:
                    self.numbers.append((name, span.start, mean))
                case [Factor(name) as factor] if factor.columns == (name,):
                    self.factors.append((name, span.start))
                case [Indicator(name)]:
                    self.indicators[name] = span.start
                case _:
                    self.others.append(t)
        self.codes = {
            name: {level: code for code, level in enumerate(factor.levels)}
            for name, factor in encoder.factors.items()
        }
        sources: list[Any] = [*(encoder.terms[t] for t in self.others), *self.offsets]
        self.tabled = {name for source in sources for name in source.columns}

    def __call__(
        self, records: Sequence[Mapping[str, Any]], roles: Mapping[str, Any]
    ) -> tuple[Floats, Floats | None]:
        """Φ and the offsets. It raises `UnusualError`, or `KeyError` for a column or a level."""
        matrix = np.zeros((len(records), self.width))
        for row, record in zip(matrix, records, strict=True):
            row[0] = 1
            for name, place, mean in self.numbers:
                if type(value := record[name]) in _NUMBERS and value == value:
                    row[place] = value
                elif value is None or type(value) is float:
                    row[place], row[self.indicators[name]] = mean, 1
                else:
                    raise UnusualError
            for name, place in self.factors:
                row[place + self._code(name, record[name])] = 1
        table = {name: self._column(name, records) for name in self.tabled}
        for t in self.others:
            self._place(t, table, matrix)
        return matrix, self._offset(records, table, roles)

    def _code(self, name: str, value: Any) -> int:
        if type(value) is str and self.encoder.kinds[name] == "text":
            return self.codes[name][value]
        if value is None or type(value) in _NUMBERS:
            return self.codes[name][MISSING if value is None or value != value else spell(value)]
        raise UnusualError

    def _column(self, name: str, records: Sequence[Mapping[str, Any]]) -> Column:
        if name not in self.codes:
            return Column(name, "number", np.array([_number(record[name]) for record in records]))
        known = self.encoder.factors[name].levels
        levels = [known[self._code(name, record[name])] for record in records]
        if MISSING in levels:
            raise UnusualError
        return Column(name, "text", np.arange(len(levels)), np.array(levels, object))

    def _place(self, t: int, table: dict[str, Column], matrix: Floats) -> None:
        term, span = self.encoder.terms[t], self.encoder.spans[t]
        values = np.array(term.values(table, frozenset())).T if term.numerics else 1.0
        if not term.factors:
            matrix[:, span] = values
            return
        codes = {factor.column: factor.codes(table, None) for factor in term.factors}
        if any(codes[factor.column].max() == len(factor.levels) for factor in term.factors):
            raise UnusualError
        slots = matrix[:, span].reshape(len(matrix), term.slots, -1, copy=False)
        slots[np.arange(len(matrix)), :, term.cells(codes)] = values

    def _offset(
        self,
        records: Sequence[Mapping[str, Any]],
        table: dict[str, Column],
        roles: Mapping[str, Any],
    ) -> Floats | None:
        parts = [evaluate(value, table) for value in self.offsets]
        for role in ("offset", "exposure"):
            if (given := roles.get(role)) is not None or role in self.roles:
                cells = (record[self.roles[role]] if given is None else given for record in records)
                numbers = np.array(list(map(_number, cells)))
                if role == "exposure" and numbers.min() <= 0:
                    raise UnusualError
                parts.append(np.log(numbers) if role == "exposure" else numbers)
        return sum(parts[1:], parts[0]) if parts else None


def _number(value: Any) -> float:
    if type(value) not in _NUMBERS or not math.isfinite(value):
        raise UnusualError
    return float(value)
