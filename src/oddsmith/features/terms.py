"""Fitted terms: what each learnt from the training rows, and the columns that it makes."""

import functools
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError
from oddsmith.features.bases import Basis
from oddsmith.features.batch import Table, evaluate
from oddsmith.features.column import respell
from oddsmith.features.formula import Value

MISSING = "(missing)"
NEW = "(new)"


@dataclass
class Surprises:
    """What new rows held that the training rows did not."""

    gaps: Counter[str] = field(default_factory=Counter)
    levels: dict[str, set[str]] = field(default_factory=dict)

    def __add__(self, other: "Surprises") -> "Surprises":
        both = {name: self.levels.get(name, set()) | new for name, new in other.levels.items()}
        return Surprises(self.gaps + other.gaps, self.levels | both)


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of levels. The code after the last is the spare, which any other value gets."""

    column: str
    levels: tuple[str, ...]  # the reference first, and `MISSING` if training had gaps
    shares: Floats

    @property
    def name(self) -> str:
        return self.column

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def labels(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in (*self.levels, NEW)]

    @functools.cached_property
    def _known(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def code(self, name: str) -> int:
        known = self._known
        return known[name] if name in known else known.get(respell(name), len(known))

    def codes(self, table: Table, surprises: Surprises | None) -> Integers:
        column = table[self.column]
        lookup = np.array([*map(self.code, column.names), self.code(MISSING)], np.int32)
        codes: Integers = lookup.take(column.coded.values)
        if surprises is not None and (new := codes == len(self.levels)).any():
            unknown = column.coded.values[new]
            if gaps := int((unknown < 0).sum()):
                surprises.gaps[self.column] = gaps
            if len(unknown) > gaps:
                surprises.levels[self.column] = {
                    column.names[c] for c in np.unique(unknown) if c >= 0
                }
        return codes


@dataclass(frozen=True, eq=False)
class Numeric:
    """Some values, with their means in any gaps, and perhaps passed through a basis."""

    name: str
    inputs: tuple[Value, ...]
    means: tuple[float, ...]
    basis: Basis | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.inputs) == len(self.means):
            raise InputError(f"The term {self.name!r} needs a mean for each of its inputs.")

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(value.column for value in self.inputs)

    @property
    def labels(self) -> list[str]:
        return (
            [f"{self.name}[{j + 1}]" for j in range(self.basis.size)] if self.basis else [self.name]
        )

    def values(self, table: Table, gappy: frozenset[str]) -> list[Floats]:
        """`gappy` names the columns that may have gaps."""
        filled = []
        for value, mean in zip(self.inputs, self.means, strict=True):
            numbers = evaluate(value, table)
            filled.append(
                np.where(np.isnan(numbers), np.float64(mean), numbers)
                if value.column in gappy
                else numbers
            )
        return list(self.basis(np.array(filled, float).T).T) if self.basis else filled


@dataclass(frozen=True, eq=False)
class Indicator:
    """One where a numeric column has a gap."""

    column: str

    @property
    def name(self) -> str:
        return f"{self.column}[{MISSING}]"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def labels(self) -> list[str]:
        return [self.name]

    def values(self, table: Table, gappy: frozenset[str]) -> list[Floats]:
        return [np.isnan(table[self.column].numbers())]


@dataclass(frozen=True, eq=False)
class Term:
    """A product of parts. Its weights run over the numeric parts' columns, then over the cells.

    `contrasts` says of each factor whether its reference level goes when there is no prior.
    """

    parts: tuple[Factor | Numeric | Indicator, ...]
    contrasts: tuple[bool, ...] = ()

    @property
    def name(self) -> str:
        return ":".join(part.name for part in self.parts)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for part in self.parts for column in part.columns))

    @functools.cached_property
    def factors(self) -> list[Factor]:
        return [part for part in self.parts if isinstance(part, Factor)]

    @functools.cached_property
    def numerics(self) -> list[Numeric | Indicator]:
        return [part for part in self.parts if not isinstance(part, Factor)]

    @functools.cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(len(factor.levels) + 1 for factor in self.factors)

    @functools.cached_property
    def slots(self) -> int:
        """How many entries it gives each row."""
        return math.prod(len(part.labels) for part in self.numerics)

    @functools.cached_property
    def width(self) -> int:
        return self.slots * math.prod(self.grid)

    def labels(self) -> list[str]:
        if len(self.parts) == 1:
            return self.parts[0].labels
        stored = [*self.numerics, *self.factors]
        written = [stored.index(part) for part in self.parts]
        combinations = itertools.product(*(part.labels for part in stored))
        return [":".join(labels[i] for i in written) for labels in combinations]

    def values(self, table: Table, gappy: frozenset[str]) -> list[Floats]:
        """The products of the numeric parts' columns."""
        products, *others = (part.values(table, gappy) for part in self.numerics)
        for columns in others:
            products = [np.multiply(a, b, dtype=float) for a in products for b in columns]
        return products

    def cells(self, codes: dict[str, Integers]) -> Integers:
        cells = codes[self.factors[0].column]
        for factor, size in zip(self.factors[1:], self.grid[1:], strict=True):
            cells = cells * size + codes[factor.column]
        return cells
