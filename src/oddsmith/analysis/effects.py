"""Average predictions and marginal effects, in terms of the user's own columns."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from oddsmith.analysis.averages import Averages, Scenario, averages
from oddsmith.analysis.breakdown import bands_of, given_column, key_columns, labels_of
from oddsmith.analysis.contrasts import estimates, interval_note
from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, to_host
from oddsmith.errors import InputError, suggestion
from oddsmith.features.bands import Bands
from oddsmith.features.batch import Batch
from oddsmith.features.column import Column
from oddsmith.features.schema import Schema
from oddsmith.features.survey import Keyed
from oddsmith.features.terms import Numeric
from oddsmith.models.regression import Regression
from oddsmith.sources.source import Source

NO_DIFFERENCE = ("t", "z", "p-value", "P(>0)")
"""The columns that test against zero, which an average has no use for."""


def _known_values(schema: Schema, name: str, values: Any) -> Column:
    schema.require_column(name)
    if not len(column := given_column(schema, name, values)):
        raise InputError(f"No value is given for {name!r}.")
    if factor := getattr(schema.encoder, "factors", {}).get(name):
        for level in column.names:
            if factor.code(level) == len(factor.levels):
                hint = suggestion(level, factor.levels)
                raise InputError(f"Column {name!r} has no level {level!r}. {hint}")
    return column


def scenarios_at(model: Regression, at: Mapping[str, Any]) -> list[Scenario]:
    """Every combination of the values."""
    if not isinstance(at, Mapping):
        raise InputError(f"`at` maps columns to values, as in {{'dose': [0, 10]}}, not {at!r}.")
    columns = [_known_values(model.schema, name, values) for name, values in at.items()]
    choices = [[column[i : i + 1] for i in range(len(column))] for column in columns]
    return [Scenario({one.name: one for one in chosen}) for chosen in itertools.product(*choices)]


def average_predictions(
    model: Regression,
    batches: Source[Batch],
    scenarios: Sequence[Scenario],
    level: float,
    random_state: Any,
) -> Table:
    model.quantile(level)
    found = _of_event(model, averages(model, batches, scenarios, random_state))
    figures = _figures(model, found, level)
    figures = {name: column for name, column in figures.items() if name not in NO_DIFFERENCE}
    if model.has_classes:
        figures |= {end: figures[end].clip(0, 1) for end in ("lower", "upper") if end in figures}
    keys = [
        tuple(labels_of(one)[one.coded.values[0]] for one in scenario.values.values())
        for scenario in scenarios
    ]
    given = key_columns(scenarios[0].values, keys, [*figures, "class", *found.by], "at")
    columns = _labelled(model, found, given, figures)
    return Table(f"Average {_outcome(model)}", columns, notes=_notes(model, found, level))


class Comparison(NamedTuple):
    """A difference between two scenarios is divided by the `width`."""

    label: str
    after: Scenario
    before: Scenario
    width: float = 1.0


def marginal_effects(
    model: Regression,
    batches: Source[Batch],
    columns: Sequence[str] | None,
    ratios: bool,
    level: float,
    random_state: Any,
) -> Table:
    """The differences or the ratios between averages, as each column changes in turn."""
    model.quantile(level)
    ordinary = [name for name in model.schema.columns if name not in model.schema.groupings]
    if not (columns := columns or ordinary):
        raise InputError("The model uses no column, so it has no marginal effects.")
    for name in columns:
        model.schema.require_column(name)
    spreads = batches.sum(functools.partial(_spreads, model.schema, columns))
    pairs = [pair for name in columns for pair in _comparisons(model, name, spreads, ratios)]
    if not pairs:
        raise InputError("A factor of one level has no marginal effect.")
    scenarios = {id(s): s for pair in pairs for s in (pair.after, pair.before)}
    found = _of_event(model, averages(model, batches, list(scenarios.values()), random_state))
    place = {key: position for position, key in enumerate(scenarios)}
    after, before = ([place[id(pair[side])] for pair in pairs] for side in (1, 2))
    widths = np.array([pair.width for pair in pairs])

    def change(values: Floats | None) -> Any:
        return None if values is None else ((values[after] - values[before]).T / widths).T

    found = _logarithms(found) if ratios else found
    changes = replace(
        found,
        estimates=change(found.estimates),
        draws=change(found.draws),
        gradients=change(found.gradients),
    )
    figures = (_ratio_figures if ratios else _figures)(model, changes, level)
    table = _labelled(model, changes, {"column": [pair.label for pair in pairs]}, figures)
    title = f"Average marginal {'ratios of' if ratios else 'effects on'} the {_outcome(model)}"
    note = "A number's effect is per unit. A level's is against its factor's reference level."
    return Table(title, table, notes=[note, *_notes(model, found, level)])


@dataclass(frozen=True)
class _Spread:
    least: float
    most: float
    is_binary: bool

    def __add__(self, other: "_Spread") -> "_Spread":
        ends = min(self.least, other.least), max(self.most, other.most)
        return _Spread(*ends, self.is_binary and other.is_binary)


def _spreads(schema: Schema, names: Sequence[str], batch: Batch) -> Keyed:
    """Of the columns that are numbers, and that have any values."""
    spreads, features = Keyed(), batch.features
    for name in set(names) - getattr(schema.encoder, "factors", {}).keys():
        if isinstance(features, dict):
            values = features[name].numbers()
        else:
            place = schema.layout.names.index(name)
            values = features[:, place - 1 : place]
            values = values.toarray() if sparse.issparse(values) else to_host(values)
        if len(present := values[~np.isnan(values)]):
            is_binary = bool(((present == 0) | (present == 1)).all())
            spreads[name] = _Spread(float(present.min()), float(present.max()), is_binary)
    return spreads


def _comparisons(
    model: Regression, name: str, spreads: Mapping[str, _Spread], ratios: bool
) -> Iterator[Comparison]:
    """A number's difference is its derivative. Its ratio is for one unit more, or of 1 to 0, and
    so is its difference where the score jumps."""
    schema, spread = model.schema, spreads.get(name, _Spread(0, 0, False))
    by_unit = ratios or any(map(_jumps, _parts(schema, name)))

    def held_at(kind: Any, value: Any, levels: Any = None) -> Scenario:
        return Scenario({name: Column(name, kind, np.array([value]), levels)})

    if factor := getattr(schema.encoder, "factors", {}).get(name):
        reference, *others = (held_at("text", 0, np.array([v], object)) for v in factor.levels)
        for label, other in zip(factor.labels[1:-1], others, strict=True):
            yield Comparison(f"{label} vs {factor.levels[0]}", other, reference)
    elif bands := bands_of(schema, name):
        lowest, *higher = (held_at(schema.kinds[name], value) for value in bands.examples)
        for label, other in zip(bands.names[1:], higher, strict=True):
            yield Comparison(f"{name}{label} vs {bands.names[0]}", other, lowest)
    elif (kind := schema.kinds.get(name, "number")) == "boolean" or (by_unit and spread.is_binary):
        yield Comparison(name, held_at(kind, 1.0), held_at(kind, 0.0))
    elif by_unit:
        yield Comparison(name, Scenario(shifted={name: 1.0}), Scenario())
    else:
        step = _step(schema, name, spread)
        ends = Scenario(shifted={name: step}), Scenario(shifted={name: -step})
        yield Comparison(name, *ends, 2 * step)


def _parts(schema: Schema, name: str) -> list[Numeric]:
    parts = (part for term in getattr(schema.encoder, "terms", ()) for part in term.parts)
    return [part for part in parts if isinstance(part, Numeric) and name in part.columns]


def _jumps(part: Numeric) -> bool:
    values = (inner for value in part.inputs for inner in value.walk())
    return isinstance(part.basis, Bands) or any(value.is_condition for value in values)


def _step(schema: Schema, name: str, spread: _Spread) -> float:
    """Small against the column's range, and against its distance from a logarithm's pole."""
    inputs = [*schema.reader.offsets, *(v for part in _parts(schema, name) for v in part.inputs)]
    shifts = [value.shift for value in inputs if value.column == name and value.shift is not None]
    size = (spread.most - spread.least) or abs(spread.least) or 1.0
    return 1e-5 * float(min(size, 100 * (spread.least + min(shifts, default=np.inf))) or size)


def _of_event(model: Regression, found: Averages) -> Averages:
    target = model.schema.target
    return replace(
        found,
        estimates=target.of_event(found.estimates),
        draws=None if found.draws is None else target.of_event(found.draws),
        gradients=None if found.gradients is None else target.event_sign * found.gradients,
    )


def _logarithms(found: Averages) -> Averages:
    means, draws, gradients = found.estimates, found.draws, found.gradients
    if (means <= 0).any() or (draws is not None and (draws <= 0).any()):
        raise InputError("A ratio needs averages that are surely positive. Compare differences.")
    return replace(
        found,
        estimates=np.log(means),
        draws=None if draws is None else np.log(draws),
        gradients=None if gradients is None else gradients / means[..., None, None],
    )


def _figures(model: Regression, found: Averages, level: float) -> dict[str, Any]:
    """The quantiles of draws, or else the delta method's interval."""
    means, std = found.estimates.ravel(), np.zeros(found.estimates.size)
    if found.draws is not None:
        draws = found.draws.reshape(len(means), -1)
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=1)
        spread = {"std": draws.std(axis=1), "lower": lower, "upper": upper}
        return {"estimate": means, **spread, "P(>0)": (draws > 0).mean(axis=1)}
    if found.gradients is not None and model.covariance:
        flat = found.gradients.reshape(-1, *found.gradients.shape[-2:])
        std = np.sqrt(np.maximum(model.variance_along(flat), 0))
    return estimates(model, means, std, level)


def _ratio_figures(model: Regression, logs: Averages, level: float) -> dict[str, Any]:
    """The interval and the test are those of the logarithm."""
    figures = _figures(model, logs, level)
    figures |= {n: np.exp(figures[n]) for n in ("estimate", "lower", "upper") if n in figures}
    figures |= {n: figures[n] * figures["estimate"] for n in ("std", "std error") if n in figures}
    return {name.replace("P(>0)", "P(>1)"): column for name, column in figures.items()}


def _labelled(
    model: Regression, found: Averages, scenarios: Mapping[str, Any], figures: Mapping[str, Any]
) -> dict[str, Any]:
    """A row for each class, group and scenario, in that order."""
    shape = found.estimates.shape
    classes = {"class": model.schema.target.names} if shape[-1] > 1 else {}
    groups = key_columns(found.by, found.keys, [*classes, *scenarios, *figures])
    places = np.indices(shape[::-1]).reshape(3, -1).tolist()
    labels = {
        name: [values[i] for i in index]
        for columns, index in zip((classes, groups, scenarios), places, strict=True)
        for name, values in columns.items()
    }
    return labels | {name: column.reshape(shape).T.ravel() for name, column in figures.items()}


def _outcome(model: Regression) -> str:
    target = model.schema.target
    if target.event is not None and len(target.names) == 2:
        return f"probability that {target.name} is {target.names[target.event]}"
    return f"{'probability' if model.has_classes else 'mean'} of {target.name}"


def _notes(model: Regression, found: Averages, level: float) -> list[str]:
    drawn = [] if found.draws is None else [f"It comes from {found.draws.shape[-1]:,} draws."]
    return [" ".join([note, *drawn]) for note in interval_note(model, level)]
