"""The axes of a rate table or a scorecard: what is looked up, and the entries that are listed."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError
from oddsmith.features.bands import Bands
from oddsmith.features.column import MISSING, Column
from oddsmith.features.encoder import MatrixEncoder, TableEncoder
from oddsmith.features.terms import NEW, Factor, Indicator, Numeric, Term
from oddsmith.features.values import Value, evaluate

MOST_LISTED = 100
"""A number with no more values than this, such as an age, has an entry for each."""

GRID_POINTS = 25


@dataclass(frozen=True)
class Quantity:
    """What an axis measures: a `value`, or with `is_gap` whether that is missing."""

    value: Value
    bands: Bands | None = None
    is_gap: bool = False

    def of(self, table: Mapping[str, Column], name: str) -> Column:
        if self.is_gap:
            return Column(name, "boolean", table[self.value.name].missing())
        if self.value.is_column:
            return table[self.value.name]
        kind: Any = "boolean" if self.value.is_condition else "number"
        return Column(name, kind, evaluate(self.value, table))


def on_quantities(
    encoder: MatrixEncoder | TableEncoder,
) -> tuple[TableEncoder, dict[str, Quantity]]:
    """The same design, from one column for each axis.

    Smooth functions of a column share its axis. Bands, conditions and functions of several columns
    have their own, where they can be looked up exactly.
    """
    if isinstance(encoder, MatrixEncoder):
        names = encoder.layout.names[1:]
        terms = tuple(Term((Numeric(name, (Value.of(name),), (0.0,)),)) for name in names)
        encoder = TableEncoder(terms, dict.fromkeys(names, "number"), encoder.has_intercept)
    parts = dict.fromkeys(part for term in encoder.terms for part in term.numerics)
    numerics = [part for part in parts if isinstance(part, Numeric)]
    quantities = {name: Quantity(Value.of(name)) for name in encoder.factors}

    def own_axis(part: Numeric, value: Value) -> Value:
        if value.operation == "centred" and isinstance(inner := value.arguments[0], Value):
            return Value("centred", (own_axis(part, inner), *value.arguments[1:]))
        if isinstance(part.basis, Bands):
            alone = value.is_column and all(
                p.name == part.name for p in numerics if value.name in p.columns
            )
            quantities[name := value.name if alone else part.name] = Quantity(value, part.basis)
        elif len(value.columns) > 1 or value.is_condition:
            quantities[name := value.name] = Quantity(value)
        else:
            quantities[value.column] = Quantity(Value.of(value.column))
            return value
        return Value.of(name)

    new: dict[Any, Any] = {
        part: replace(part, inputs=tuple(own_axis(part, value) for value in part.inputs))
        for part in numerics
    }
    for part in parts:
        if isinstance(part, Indicator) and part.column not in quantities:
            quantities[part.name] = Quantity(Value.of(part.column), is_gap=True)
            new[part] = Numeric(part.name, (Value.of(part.name),), (0.0,))
    terms = tuple(replace(t, parts=tuple(new.get(p, p) for p in t.parts)) for t in encoder.terms)
    kinds = {name: encoder.kinds.get(name, "number") for name in quantities}
    incomplete = frozenset(quantities)
    return replace(encoder, terms=terms, kinds=kinds, incomplete=incomplete), quantities


@dataclass(frozen=True, eq=False)
class Axis:
    """`examples` has a value for each of the `labels`. After the usual entries there may be a last
    one, for a factor's new levels or for a missing number."""

    name: str
    quantity: Quantity
    labels: list[str]
    examples: Column
    usual: int
    factor: Factor | None = None

    @classmethod
    def of_factor(cls, factor: Factor, lists_new: bool) -> "Axis":
        labels = [*factor.levels, *[NEW] * lists_new]
        codes = np.array([-1 if label == MISSING else code for code, label in enumerate(labels)])
        examples = Column(factor.name, "text", codes, np.array(labels, object))
        quantity = Quantity(Value.of(factor.name))
        return cls(factor.name, quantity, labels, examples, len(factor.levels), factor)

    @classmethod
    def of_number(
        cls, name: str, quantity: Quantity, column: Column, points: Floats, lists_missing: bool
    ) -> "Axis":
        """The `points` are for a number that has no bands."""
        if quantity.bands:
            labels, points = _band_names(quantity.bands), quantity.bands.examples
        elif column.kind == "boolean":
            labels, points = ["False", "True"], np.arange(2.0)
        elif column.dated:
            labels = Column(name, "time", points, dated=True).names
        else:
            labels = list(map(_in_full, points.tolist()))
        examples = Column(name, column.kind, np.append(points, [np.nan] * lists_missing))
        return cls(name, quantity, [*labels, *[MISSING] * lists_missing], examples, len(points))

    @property
    def points(self) -> Floats | None:
        """Those between which a number is interpolated."""
        is_exact = self.factor or self.quantity.bands or self.examples.kind == "boolean"
        return None if is_exact else self.examples.values[: self.usual]

    def positions(self, column: Column) -> Floats:
        """Each row's entry, with a fraction where it lies between two points."""
        if self.factor:
            return self.factor.codes({self.name: column}, None).astype(float)
        x, points = np.asarray(column.numbers(), float), self.examples.values[: self.usual]
        bands = self.quantity.bands
        found = bands.codes(x) if bands else np.interp(x, points, np.arange(len(points)))
        return np.where(np.isnan(x), self.usual, found)

    def nearest(self, column: Column) -> Integers:
        return np.rint(self.positions(column)).astype(np.intp)


def grid_for(column: Column, uses: list[Value]) -> Floats:
    """Every value if there are few. Otherwise rounded quantiles, closer together in the tails, and
    the corners of any `clip` among the column's `uses`."""
    distinct = np.unique(np.asarray(column.numbers(), float))
    if len(distinct := distinct[~np.isnan(distinct)]) <= MOST_LISTED:
        return np.asarray(distinct)
    shares = (1 - np.cos(np.linspace(0, np.pi, GRID_POINTS))) / 2
    points = np.unique(distinct[np.rint(shares * (len(distinct) - 1)).astype(int)])
    gaps = np.diff(points, prepend=-np.inf, append=np.inf)
    digits = np.ceil(-np.log10(np.minimum(gaps[:-1], gaps[1:]) / 2)).astype(int).tolist()
    low, *inner, high = map(round, points.tolist(), digits)
    low = low if low <= points[0] else round(low - 10.0 ** -digits[0], digits[0])
    high = high if high >= points[-1] else round(high + 10.0 ** -digits[-1], digits[-1])
    try:
        for use in uses:
            evaluate(use, {use.column: replace(column, values=np.array([low, high]), levels=None)})
    except InputError:  # rounding has left the domain of a logarithm or the like
        low, high = points[[0, -1]].tolist()
    limits = (limit for use in uses if use.operation == "clip" for limit in use.arguments[1:])
    corners = [limit for limit in limits if isinstance(limit, float) and low < limit < high]
    return np.array(sorted({low, *inner, *corners, high}))


def _band_names(bands: Bands) -> list[str]:
    """With every digit of each edge, on which a row's band may turn."""
    ends = map(_in_full, [-np.inf, *bands.edges.tolist(), np.inf])
    names = [f"[{low}, {high})" for low, high in itertools.pairwise(ends)]
    return names + bands.names[len(names) :]


def _in_full(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")
