"""The linear score as tables to look up and add: a base, and one for each axis or interaction.

With s(x_S) the score of a row that is at its base but on the axes S, the table of S holds
f_S = s(x_S) − base − Σ f_T, over the tables T within S. So each is zero at the base, and if the
sets S are closed under intersection, they add up to the score.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from oddsmith.analysis.axes import Axis, Quantity, grid_for, on_quantities
from oddsmith.analysis.breakdown import given_column
from oddsmith.arrays import Floats, to_host
from oddsmith.designs import Mixed
from oddsmith.errors import InputError, TooLargeError, suggestion
from oddsmith.features.batch import Batch
from oddsmith.features.column import Column
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.joining import joined
from oddsmith.features.schema import Schema, announce
from oddsmith.features.terms import Numeric, UnseenValues
from oddsmith.features.values import Value
from oddsmith.models.regression import Regression
from oddsmith.priors.automatic import Kind
from oddsmith.sources.limits import require_memory
from oddsmith.sources.source import Source

MOST_ENTRIES = 2**20 - 2
"""What one worksheet holds."""

MOST_AXES = 300


@dataclass(frozen=True, eq=False)
class Characteristic:
    """One table. `values` and `exposures` have a dimension for each axis."""

    axes: tuple[Axis, ...]
    values: Floats
    exposures: Floats

    @property
    def name(self) -> str:
        return ":".join(axis.name for axis in self.axes)

    @property
    def labels(self) -> list[str]:
        return list(map(":".join, itertools.product(*(axis.labels for axis in self.axes))))

    @property
    def padded(self) -> Floats:
        """With NaN for the new levels and missing values that have no entry."""
        ends = [(0, axis.usual + 1 - len(axis.labels)) for axis in self.axes]
        return np.pad(self.values, ends, constant_values=np.nan) if ends else self.values

    def at(self, positions: Mapping[str, Floats]) -> Floats:
        """Each row's value, on the straight line between two points."""
        places, values, total = [positions[axis.name] for axis in self.axes], self.padded, 0.0
        choices = [[np.floor(p), *[np.ceil(p)] * bool((p % 1).any())] for p in places]
        for corner in itertools.product(*(enumerate(choice) for choice in choices)):
            shares = (p % 1 if up else 1 - p % 1 for p, (up, _) in zip(places, corner, strict=True))
            total += math.prod(shares) * values[tuple(index.astype(int) for _, index in corner)]
        return np.asarray(total)


@dataclass(frozen=True, eq=False)
class Lookup:
    """The first characteristic has no axes, and is the base."""

    characteristics: list[Characteristic]

    @functools.cached_property
    def axes(self) -> dict[str, Axis]:
        return {axis.name: axis for own in self.characteristics for axis in own.axes}

    def stacked(self, field: str) -> Floats:
        return np.concatenate([getattr(own, field).ravel() for own in self.characteristics])

    def holding(self, values: Floats) -> "Lookup":
        """The same tables with other `stacked` values."""
        ends = np.cumsum([own.values.size for own in self.characteristics])
        pairs = zip(self.characteristics, np.split(values, ends[:-1]), strict=True)
        return Lookup([replace(own, values=new.reshape(own.values.shape)) for own, new in pairs])

    def total(self, schema: Schema, batch: Batch) -> Floats:
        table, (base, *others) = table_of(schema, batch), self.characteristics
        positions = {
            name: axis.positions(axis.quantity.of(table, name)) for name, axis in self.axes.items()
        }
        return sum((own.at(positions) for own in others), np.full(len(batch), base.values))


class Listing(NamedTuple):
    """What the user chose of a table's entries. See `UsedRegression.rate_table`."""

    base: Mapping[str, Any]
    grid: Mapping[str, Any]
    fallbacks: bool


def decompose(
    model: Regression, batches: Source[Batch], listing: Listing
) -> tuple[Lookup, Any, dict[str, str]]:
    """The tables of the mode's score, the sparse matrix that gives their `stacked` values from
    coefficients on uncentred columns, and the base's label on each axis."""
    encoder, quantities = on_quantities(model.schema.encoder)
    used = [name for term in encoder.terms for name in term.columns]
    quantities = {name: quantities[name] for name in dict.fromkeys(used)}
    if len(quantities) > MOST_AXES:
        raise TooLargeError(
            f"A table is for up to {MOST_AXES} columns, and the model has {len(quantities):,}. "
            "Use `contributions`, or export the model as SQL."
        )
    for name in (*(base := listing.base), *listing.grid):
        if name not in quantities:
            raise InputError(f"The table has no term {name!r}. {suggestion(name, quantities)}")
    columns, weights = _gathered(model, quantities, batches)
    axes = {
        name: _axis(model, encoder, name, quantity, columns[name], listing)
        for name, quantity in quantities.items()
    }
    codes = {name: axis.nearest(columns[name]) for name, axis in axes.items()}
    bases = {
        name: _entry(model.schema, axis, base[name])
        if name in base
        else int(np.bincount(codes[name], weights, axis.usual)[: axis.usual].argmax())
        for name, axis in axes.items()
    }
    sets = _closed(term.columns for term in encoder.terms)
    shapes = [tuple(len(axes[name].labels) for name in names) for names in sets]
    if (entries := sum(map(math.prod, shapes))) > MOST_ENTRIES:
        largest = ":".join(max(zip(map(math.prod, shapes), sets, strict=True))[1])
        raise TooLargeError(
            f"The table would have {entries:,} rows, most of them for {largest!r}, and the limit "
            f"is {MOST_ENTRIES:,}. Give a shorter `grid`, or export the model as SQL."
        )
    require_memory(entries * (len(axes) + encoder.profile.dense), "The table", "Use fewer terms.")

    mode, matrices, tables = raw_coefficients(model, model.mode)[0], list[Any](), []
    for names, shape in zip(sets, shapes, strict=True):
        size = math.prod(shape)
        cells = dict(zip(names, np.indices(shape).reshape(-1, size), strict=True))
        at = {n: axis.examples[cells.get(n, np.full(size, bases[n]))] for n, axis in axes.items()}
        matrix = _compressed(encoder, Batch(at, size))
        is_empty = abs(matrix) @ _empty_cells(model, encoder, names) > 0
        for inner, lengths, known in zip(sets, shapes, matrices, strict=False):
            if set(inner) < set(names):
                matrix = matrix - known[_flat([cells[name] for name in inner], lengths, size)]
        matrices.append(matrix)
        rows = _flat([codes[name] for name in names], shape, len(weights))
        values, exposures = (
            np.where(is_empty, np.nan, matrix @ mode),
            np.bincount(rows, weights, size).astype(float),
        )
        own = tuple(axes[name] for name in names)
        tables.append(Characteristic(own, values.reshape(shape), exposures.reshape(shape)))
    labels = {name: axes[name].labels[code] for name, code in bases.items()}
    return Lookup(tables), sparse.vstack(matrices, "csr"), labels


def raw_coefficients(model: Regression, coefficients: Floats) -> Floats:
    """The event's, on uncentred columns."""
    raw = model.schema.target.event_sign * coefficients
    raw[..., 0] -= raw @ model.centre
    return raw


def table_of(schema: Schema, batch: Batch) -> dict[str, Column]:
    """The columns by name, of an array too."""
    if isinstance(features := batch.features, dict):
        return features
    matrix = to_host(schema.encoder.design(batch).matrix())
    return {name: Column(name, "number", matrix[:, j]) for j, name in enumerate(schema.columns, 1)}


def _gathered(
    model: Regression, quantities: Mapping[str, Quantity], batches: Source[Batch]
) -> tuple[dict[str, Column], Floats]:
    """The quantities of all the rows, and each row's exposure."""
    schema = model.schema

    def chunk(batch: Batch) -> Any:
        table, unseen = table_of(schema, batch), UnseenValues()
        for factor in getattr(schema.encoder, "factors", {}).values():
            factor.codes(table, unseen)
        columns = [quantity.of(table, name) for name, quantity in quantities.items()]
        weights = exposures(model, batch) * (1 if batch.weight is None else batch.weight)
        return [columns], [weights], unseen

    columns, weights, unseen = batches.sum(chunk)
    schema.refuse(unseen, model.bayesian)
    announce(schema.remarkable(unseen))
    if not (weights := np.concatenate(weights)).sum():
        raise InputError("There are no rows to take the exposures from.")
    return dict(zip(quantities, map(joined, zip(*columns, strict=True)), strict=True)), weights


def link_name(model: Regression) -> str | None:
    return getattr(getattr(model.clean_likelihood, "link", None), "name", None)


def exposures(model: Regression, batch: Batch) -> Floats:
    """What each row's mean or hazard is proportional to, where the offset acts so."""
    if batch.offset is None or link_name(model) not in ("log", "cloglog"):
        return np.ones(len(batch))
    return np.exp(batch.offset)


def _axis(
    model: Regression,
    encoder: TableEncoder,
    name: str,
    quantity: Quantity,
    column: Column,
    listing: Listing,
) -> Axis:
    base, grid = listing.base.get(name), listing.grid.get(name)
    schema, factor = model.schema, encoder.factors.get(name)
    is_listed = factor or quantity.bands or "boolean" in (column.kind, schema.kinds.get(name))
    if grid is not None and is_listed:
        raise InputError(f"{name!r} has levels or bands, so it takes no `grid`.")
    if factor:
        is_new = bool((factor.codes({name: column}, None) == len(factor.levels)).any())
        layout = schema.layout
        pooled = np.unique(layout.term[model.has_prior(Kind.POOLED) | layout.grouped])
        is_new |= listing.fallbacks and model.bayesian
        return Axis.of_factor(factor, is_new or any(name in layout.columns[t] for t in pooled))
    if schema.kinds.get(name) == "boolean":
        column = Column(name, "boolean", column.numbers())
    points: Floats = np.zeros(0)
    if not is_listed:
        if grid is None:
            points = grid_for(column, _uses(encoder, name))
        else:
            points = given_column(schema, name, grid).numbers()
        points = np.union1d(
            points, [] if base is None else given_column(schema, name, base).numbers()
        )
        if not (len(points) and np.isfinite(points).all()):
            raise InputError(f"The table needs finite values of {name!r}, from X or from `grid`.")
    had_missing = set(quantity.value.columns).intersection(
        getattr(schema.encoder, "incomplete", ())
    )
    lists_missing = bool(had_missing) or column.has_missing or listing.fallbacks
    return Axis.of_number(name, quantity, column, points, lists_missing and not quantity.is_gap)


def _uses(encoder: TableEncoder, name: str) -> list[Value]:
    """Every function of that column."""
    parts = (part for term in encoder.terms for part in term.numerics if isinstance(part, Numeric))
    values = (inner for part in parts for value in part.inputs for inner in value.walk())
    return [value for value in values if value.columns == (name,)]


def _entry(schema: Schema, axis: Axis, value: Any) -> int:
    """That of a label, or of a value."""
    if isinstance(value, str) and value in axis.labels:
        return axis.labels.index(value)
    if (code := int(axis.nearest(given_column(schema, axis.name, value))[0])) >= axis.usual:
        raise InputError(f"{axis.name!r} has no level {value!r}. {suggestion(value, axis.labels)}")
    return code


def _closed(sets: Iterable[Sequence[str]]) -> list[tuple[str, ...]]:
    """With the empty set and all intersections, from the smallest."""
    found: dict[frozenset[str], tuple[str, ...]] = {frozenset(): ()}
    for names in sets:
        overlaps = [other for other in found if len(other) > 1 and len(names) > 1]
        for kept in (names, *overlaps):
            shared = tuple(name for name in names if name in kept)
            found.setdefault(frozenset(shared), shared)
    return sorted(found.values(), key=len)


def _flat(codes: Sequence[Any], shape: tuple[int, ...], count: int) -> Any:
    return np.ravel_multi_index(tuple(codes), shape) if shape else np.zeros(count, np.intp)


def _empty_cells(model: Regression, encoder: TableEncoder, names: Collection[str]) -> Floats:
    """Ones for the columns of this table's own terms that no training row had."""
    own = [t + 1 for t, term in enumerate(encoder.terms) if set(term.columns) == set(names)]
    marks = np.zeros(len(model.centre))
    marks[list(model.statistics.empty_cells)] = 1
    return marks * np.isin(model.schema.layout.term, own)


def _compressed(encoder: TableEncoder, batch: Batch) -> Any:
    design = encoder.design(batch)
    if not isinstance(design, Mixed):
        return sparse.csr_array(design.matrix())
    entries = design.entries
    data = np.ones(len(entries.columns)) if entries.data is None else entries.data
    coded = sparse.csr_array((data, entries.columns, entries.starts), (len(batch), entries.width))
    return sparse.hstack([sparse.csr_array(design.dense.matrix()), coded], "csr")
