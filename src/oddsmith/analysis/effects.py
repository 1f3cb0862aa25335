"""Average marginal effects, in terms of the user's own columns."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.analysis.contrasts import estimates, interval_note
from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, namespace, total
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.features.batch import Batch
from oddsmith.features.column import Column
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.terms import Numeric
from oddsmith.features.values import evaluate
from oddsmith.models.predict import encoded
from oddsmith.models.regression import Regression
from oddsmith.sources.source import Source, sum_blocks


def marginal_effects(
    model: Regression, batches: Source[Batch], columns: Sequence[str] | None, level: float
) -> Table:
    """The change in the mean prediction over these rows, with delta-method intervals.

    For a number it is the derivative; for a level or a boolean, the change from the reference.
    """
    schema, target = model.schema, model.schema.target
    if not (columns := columns or schema.columns):
        raise InputError("The model uses no column, so it has no marginal effects.")
    for name in columns:
        schema.require_column(name)
    weight, changes = batches.sum(functools.partial(_changes, model, columns)) or (0, ())
    if not weight:
        raise InputError("There are no rows to average over.")
    values, gradients = (np.stack(part, axis=1) / weight for part in zip(*changes, strict=True))
    flat, std = gradients.reshape(-1, *model.coefficients.shape), np.zeros(values.size)
    if model.covariance:
        std = np.sqrt(np.maximum((model.covariance.solve(flat) * flat).sum(axis=(1, 2)), 0))

    names = [label for name in columns for label in _labels(model, name)]
    table = {"class": np.repeat(target.names, len(names)).tolist()} if len(values) > 1 else {}
    table["column"] = names * len(values)
    table |= estimates(model, target.event_sign * values.ravel(), std, level)
    what = "probability" if model.has_classes else "mean"
    title = f"Average marginal effects on the {what} of {target.name}"
    note = "A number's effect is per unit. A level's is against its factor's reference level."
    return Table(title, table, notes=[note, *interval_note(model, level)])


def _labels(model: Regression, name: str) -> list[str]:
    encoder = model.schema.encoder
    if isinstance(encoder, TableEncoder) and (factor := encoder.factors.get(name)):
        return [f"{label} vs {factor.levels[0]}" for label in factor.labels[1:-1]]
    return [name]


def _changes(model: Regression, names: Sequence[str], batch: Batch) -> tuple[Any, ...] | None:
    """The rows' weight, and for each of `_labels` the summed change and its gradient."""
    if not len(batch):
        return None
    encoder, changes = model.schema.encoder, []

    def summed(column: Column | None = None, shift: Floats | None = None) -> list[Floats]:
        """The summed prediction and its gradient, with one column replaced or the design moved."""
        rows = encoded(
            model, batch if column is None else _with(model, batch, column), lambda _: None
        )
        rows = rows if shift is None else rows.centred(-shift)
        size = rows.design.profile.block_rows(len(model.coefficients))
        return list(sum_blocks(functools.partial(_block, model), size, rows))

    def record(after: list[Floats], before: list[Floats], width: float = 1) -> None:
        changes.append(tuple((a - b) / width for a, b in zip(after, before, strict=True)))

    for name in names:
        if not isinstance(encoder, TableEncoder):
            j = encoder.layout.names.index(name)
            step = 1e-4 / max(np.abs(model.coefficients[:, j]).max(), 1e-8)
            shift = step * (np.arange(len(model.centre)) == j)
            record(summed(shift=shift), summed(shift=-shift), 2 * step)
        elif factor := encoder.factors.get(name):
            codes = np.zeros(len(batch), np.int8)
            base, *others = (
                summed(Column(name, "text", codes, np.array([v], object))) for v in factor.levels
            )
            for other in others:
                record(other, base)
        else:
            column = batch.features[name]
            values = np.asarray(column.numbers(), float)
            if encoder.kinds[name] == "boolean":
                ends, width = [0 * values + 1, 0 * values], 1.0
            else:
                step = _step(model, encoder, name, values)
                ends, width = [values + step, values - step], 2 * step
            after, before = (summed(Column(name, column.kind, end)) for end in ends)
            record(after, before, width)
    return len(batch) if batch.weight is None else batch.weight.sum(), tuple(changes)


def _with(model: Regression, batch: Batch, column: Column) -> Batch:
    """The formula's offsets move with their column, as its terms do."""
    features, offset = batch.features | {column.name: column}, batch.offset
    for value in model.schema.reader.offsets:
        if column.name in value.columns and offset is not None:
            offset = offset + (evaluate(value, features) - evaluate(value, batch.features))
    return replace(batch, features=features, offset=offset)


def _step(model: Regression, encoder: TableEncoder, name: str, values: Floats) -> float:
    """Small against the column's spread, and against its distance from a logarithm's pole."""
    present = values[~np.isnan(values)]
    if not len(present):
        return 1.0
    parts = [part for term in encoder.terms for part in term.parts if isinstance(part, Numeric)]
    inputs = [*model.schema.reader.offsets, *(value for part in parts for value in part.inputs)]
    shifts = [value.shift for value in inputs if value.column == name and value.shift is not None]
    spread = present.std() or abs(present[0]) or 1.0
    return 1e-4 * float(min(spread, 10 * (present.min() + min(shifts, default=np.inf))))


def _block(model: Regression, rows: Rows) -> tuple[Floats, Floats]:
    a = model.predictor(rows)
    xp, means, slopes = namespace(a), model.likelihood.mean(a), model.likelihood.mean_slope(a)
    outputs = range(a.shape[0])
    gradients = [
        rows.design.adjoint(rows.weighted(xp.stack([slopes.entry(k, j) for j in outputs])))
        for k in outputs
    ]
    return np.array([total(means[k, :], rows.weight) for k in outputs]), np.array(gradients)
