"""Breaking rows down by the values of some columns, in the same order whatever the chunk."""

import contextlib
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.features.bands import Bands
from oddsmith.features.column import MISSING, Column, factorise
from oddsmith.features.schema import Schema
from oddsmith.features.series import column_of
from oddsmith.features.text import read

MOST_VALUES, BANDS = 30, 10

_LEEWAY = 5e-4
"""The share of the rows by which a band's edge may move, to be a round number."""


class Label(NamedTuple):
    """A column's value. Labels sort in a declared order, or as numbers, or else as text."""

    rank: float
    name: str
    value: Any


Key = tuple[Label, ...]


def labels_of(column: Column) -> list[Label]:
    """One for each code, and a last for a missing value."""
    levels = column.coded.levels
    assert levels is not None
    ranks = range(len(levels)) if column.ordered else map(_number, column.names)
    return [*map(Label, ranks, column.names, levels.tolist()), Label(math.inf, MISSING, MISSING)]


def _number(name: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(name)):
            return number
    return np.finfo(float).max.item()


def given_column(schema: Schema, name: str, values: Any) -> Column:
    """One or several values that the user gives a column, read as new rows would be."""
    cells = np.array(list(values) if np.ndim(values) else [values], object)
    return read(column_of(name, cells), schema.readings.get(name))


def bands_of(schema: Schema, name: str) -> Bands | None:
    """Those into which the model cuts a column."""
    for term in getattr(schema.encoder, "terms", ()):
        for part in term.numerics:
            if (
                isinstance(bands := getattr(part, "basis", None), Bands)
                and part.inputs[0].name == name
            ):
                return bands
    return None


def banded(column: Column, weights: Floats, bands: Bands | None) -> Column:
    """Numbers are cut into the `bands`, or if they have many values into some of equal weight."""
    if column.levels is not None:
        return column
    x, is_present = column.values.astype(float, copy=False), ~column.missing()
    if bands is None:
        if len(distinct := np.unique(x[is_present])) <= MOST_VALUES:
            return column
        shares, even = np.arange(1, BANDS) / BANDS, weights.min() == weights.max()
        own = None if even else weights[is_present]
        lasts, later = np.quantile(
            x[is_present], [shares, shares + _LEEWAY], weights=own, method="inverted_cdf"
        )
        lasts = np.minimum(lasts, distinct[-2])
        firsts = np.maximum(distinct[np.searchsorted(distinct, lasts, side="right")], later)
        edges = list(map(_shortest, lasts.tolist(), firsts.tolist()))
        bands = Bands(np.unique(firsts if column.dated else edges), np.zeros(0))
    names = bands.names
    if column.dated:
        starts = Column(column.name, "time", bands.edges, dated=True).names
        names = [f"before {starts[0]}", *(f"from {start}" for start in starts)]
    codes = np.where(is_present, bands.codes(x), -1)
    return Column(column.name, "text", codes, np.array(names, object), ordered=True)


def _shortest(above: float, most: float) -> float:
    """The number with the fewest digits between the two."""
    roundings = (float(f"{end:.{n}g}") for n in range(1, 18) for end in ((above + most) / 2, most))
    return next(number for number in roundings if above < number <= most)


def grouped(columns: Iterable[Column], n_rows: int) -> tuple[Integers, list[Key]]:
    """Each row's group, and each group's labels. No group is empty."""
    groups, keys = np.zeros(n_rows, np.intp), list[Key]([()])
    for column in columns:
        labels = labels_of(column)
        codes = column.coded.values.astype(np.intp) % len(labels)
        pairs, groups = factorise(groups.astype(np.intp) * len(labels) + codes)
        keys = [(*keys[pair // len(labels)], labels[pair % len(labels)]) for pair in pairs.tolist()]
    return groups, keys


def key_columns(
    names: Iterable[str], keys: Sequence[Key], taken: Collection[str], suffix: str = "column"
) -> dict[str, Any]:
    """The keys as a table's first columns, under other names than those `taken`."""
    columns = {}
    for name, labels in zip(names, zip(*keys, strict=True), strict=True):
        is_text = any(isinstance(label.value, str) for label in labels)
        values = [label.name if is_text else label.value for label in labels]
        columns[f"{name} ({suffix})" if name in taken else name] = values
    return columns
