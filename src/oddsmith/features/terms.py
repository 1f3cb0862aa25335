"""Fitted terms: what each learnt from the training rows, and the columns that it makes."""

import functools
import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError
from oddsmith.features.bases import Basis
from oddsmith.features.batch import Table
from oddsmith.features.column import MISSING as MISSING
from oddsmith.features.column import level_codes, respell
from oddsmith.features.values import Value, evaluate

NEW = "(new)"


@dataclass
class UnseenValues:
    """What new rows held that the training rows did not."""

    missing: Counter[str] = field(default_factory=Counter)
    levels: dict[str, set[str]] = field(default_factory=dict)

    def __add__(self, other: "UnseenValues") -> "UnseenValues":
        both = {name: self.levels.get(name, set()) | new for name, new in other.levels.items()}
        return UnseenValues(self.missing + other.missing, self.levels | both)


@dataclass(frozen=True)
class Monotone:
    """That a part's effect only rises, or only falls. A factor's does so along its `order`."""

    sign: int
    order: tuple[str, ...] = ()

    @property
    def direction(self) -> str:
        return "increasing" if self.sign > 0 else "decreasing"


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of levels. The code after the last is the unseen level, for any other value."""

    column: str
    levels: tuple[str, ...]  # the reference first, and `MISSING` if training had missing values
    shares: Floats

    @property
    def simple(self) -> tuple["Factor", ...]:
        """The factors of one column each that it is made of."""
        return (self,)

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
        return level_codes(self.levels)

    def code(self, name: str) -> int:
        known = self._known
        return known[name] if name in known else known.get(respell(name), len(self.levels))

    def codes(self, table: Table, unseen: UnseenValues | None) -> Integers:
        column = table[self.column]
        lookup = np.array([*map(self.code, column.names), self.code(MISSING)], np.int32)
        codes: Integers = lookup.take(column.coded.values)
        if unseen is not None and (new := codes == len(self.levels)).any():
            unknown = column.coded.values[new]
            if missing := int((unknown < 0).sum()):
                unseen.missing[self.column] = missing
            if len(unknown) > missing:
                unseen.levels[self.column] = {column.names[c] for c in np.unique(unknown) if c >= 0}
        return codes


@dataclass(frozen=True, eq=False)
class Combination(Factor):
    """The groups of a:b: those combinations of the `parts`' levels that training had. Their `keys`
    are their positions in the grid of all combinations, and rise."""

    parts: tuple[Factor, ...]
    keys: Integers

    @classmethod
    def of(cls, parts: tuple[Factor, ...], keys: Integers) -> "Combination":
        cells = np.unravel_index(keys, [len(part.levels) + 1 for part in parts])
        names = (np.array(part.levels, object)[own] for part, own in zip(parts, cells, strict=True))
        levels, shares = tuple(map(":".join, zip(*names, strict=True))), np.ones(len(keys))
        return cls(":".join(part.name for part in parts), levels, shares / len(keys), parts, keys)

    @property
    def simple(self) -> tuple[Factor, ...]:
        return self.parts

    @staticmethod
    def keys_in(parts: Sequence[Factor], table: Table) -> Integers:
        codes = [part.codes(table, None) for part in parts]
        return np.ravel_multi_index(codes, [len(part.levels) + 1 for part in parts])

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(part.column for part in self.parts)

    def codes(self, table: Table, unseen: UnseenValues | None) -> Integers:
        keys = self.keys_in(self.parts, table)
        codes = np.searchsorted(self.keys, keys)
        new = np.append(self.keys, -1)[codes] != keys
        if unseen is not None and new.any():
            unseen.levels[self.column] = {NEW}
        return np.where(new, len(self.levels), codes)


@dataclass(frozen=True, eq=False)
class Numeric:
    """Some values, with their means where they are missing, and perhaps passed through a basis."""

    name: str
    inputs: tuple[Value, ...]
    means: tuple[float, ...]
    basis: Basis | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.inputs) == len(self.means):
            raise InputError(f"The term {self.name!r} needs a mean for each of its inputs.")

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for value in self.inputs for column in value.columns)

    @property
    def labels(self) -> list[str]:
        return [self.name + label for label in self.basis.labels] if self.basis else [self.name]

    def values(self, table: Table, incomplete: frozenset[str]) -> list[Floats]:
        """`incomplete` names the columns that may have missing values."""
        filled = []
        for value, mean in zip(self.inputs, self.means, strict=True):
            numbers = evaluate(value, table)
            filled.append(
                numbers
                if incomplete.isdisjoint(value.columns)
                else np.where(np.isnan(numbers), np.float64(mean), numbers)
            )
        return list(self.basis(np.array(filled, float).T).T) if self.basis else filled


@dataclass(frozen=True, eq=False)
class Indicator:
    """One where a column that is no factor is missing."""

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

    def values(self, table: Table, incomplete: frozenset[str]) -> list[Any]:
        return [table[self.column].missing()]


@dataclass(frozen=True, eq=False)
class Term:
    """A product of parts. Its coefficients run over the numeric parts' columns, then the cells.

    `contrasts` says of each factor whether its reference level goes when there is no prior.
    A term is `named` if a formula spells it out. One with a `bar` varies by its only factor, and
    is correlated with the others of that number.
    """

    parts: tuple[Factor | Numeric | Indicator, ...]
    contrasts: tuple[bool, ...] = ()
    named: bool = False
    bar: int | None = None

    @property
    def name(self) -> str:
        if self.bar is None:
            return ":".join(part.name for part in self.parts)
        effect = ":".join(part.name for part in self.numerics) or "Intercept"
        return f"({effect} | {self.factors[0].name})"

    @property
    def effects(self) -> list[str]:
        """The name of each slot."""
        combinations = itertools.product(*(part.labels for part in self.numerics))
        return [":".join(labels) or "Intercept" for labels in combinations]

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
        if self.bar is not None:
            levels = self.factors[0].labels
            return [f"({effect} | {level})" for effect in self.effects for level in levels]
        if len(self.parts) == 1:
            return self.parts[0].labels
        stored = [*self.numerics, *self.factors]
        written = [stored.index(part) for part in self.parts]
        combinations = itertools.product(*(part.labels for part in stored))
        return [":".join(labels[i] for i in written) for labels in combinations]

    def values(self, table: Table, incomplete: frozenset[str]) -> list[Floats]:
        """The products of the numeric parts' columns."""
        products, *others = (part.values(table, incomplete) for part in self.numerics)
        for columns in others:
            products = [np.multiply(a, b, dtype=float) for a in products for b in columns]
        return products

    def cells(self, codes: dict[str, Integers]) -> Integers:
        cells = codes[self.factors[0].column]
        for factor, size in zip(self.factors[1:], self.grid[1:], strict=True):
            cells = cells * size + codes[factor.column]
        return cells

    def new_cells(self, table: Table) -> NDArray[np.uint64]:
        """A hash of each row's levels if training did not see one of them, and otherwise zero."""
        hashes, is_new = np.uint64(_hash(self.name)), np.False_
        for factor in self.factors:
            is_new = is_new | (factor.codes(table, None) == len(factor.levels))
        for factor in (part for whole in self.factors for part in whole.simple):
            column = table[factor.column]
            names, codes = [*column.names, MISSING], column.coded.values
            known = map(factor.code, names)
            spelt = (
                factor.levels[code] if code < len(factor.levels) else respell(name)
                for name, code in zip(names, known, strict=True)
            )
            own = np.array(list(map(_hash, spelt)), np.uint64)[codes]
            hashes = (hashes ^ own) * np.uint64(0x9E3779B97F4A7C15)
        return np.where(is_new, hashes | np.uint64(1), np.uint64(0))


def _hash(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest)
