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
from oddsmith.errors import InputError, suggestion
from oddsmith.features.batch import Batch
from oddsmith.features.column import Column
from oddsmith.features.encoder import TableEncoder
from oddsmith.models.predict import encoded
from oddsmith.models.regression import Regression
from oddsmith.sources.source import Source, sum_blocks


def marginal_effects(
    model: Regression, batches: Source[Batch], columns: Sequence[str] | None, level: float
) -> Table:
    """The change in the mean prediction over these rows, with delta-method intervals.

    For a number it is the derivative; for a level or a boolean, the change from the reference.
    """
    encoder = model.schema.encoder
    known = list(encoder.kinds if isinstance(encoder, TableEncoder) else encoder.layout.names[1:])
    for name in columns or ():
        if name not in known:
            raise InputError(f"The model has no column {name!r}. {suggestion(name, known)}")
    weight, changes = batches.sum(functools.partial(_changes, model, list(columns or known))) or (
        0,
        (),
    )
    if not weight:
        raise InputError("There are no rows to average over.")
    names = [label for name in columns or known for label in _labels(model, name)]
    values, gradients = (np.stack(part, axis=1) / weight for part in zip(*changes, strict=True))
    flat = gradients.reshape(-1, *model.weights.shape)
    variances = (
        (model.factor.solve(flat) * flat).sum(axis=(1, 2)) if model.factor else 0 * values.ravel()
    )
    target = model.schema.target
    table: dict[str, Any] = (
        {"class": np.repeat(target.names, len(names)).tolist()} if len(values) > 1 else {}
    )
    table["column"] = names * len(values)
    sign = target.event_sign
    table |= estimates(model, sign * values.ravel(), np.sqrt(np.maximum(variances, 0)), level)
    notes = ["A number's effect is per unit. A level's is against its factor's reference level."]
    what = "probability" if model.has_classes else "mean"
    return Table(
        f"Average marginal effects on the {what} of {target.name}",
        table,
        notes=notes + interval_note(model, level),
    )


def _labels(model: Regression, name: str) -> list[str]:
    factor = getattr(model.schema.encoder, "factors", {}).get(name)
    return [f"{label} vs {factor.levels[0]}" for label in factor.labels[1:-1]] if factor else [name]


def _changes(model: Regression, names: list[str], batch: Batch) -> Any:
    if not len(batch):
        return None
    encoder, changes = model.schema.encoder, []

    def summed(column: Column | None = None, shift: Floats | None = None) -> list[Floats]:
        """The summed prediction and its gradient, with one column replaced or the design moved."""
        features = batch.features | {column.name: column} if column else batch.features
        rows = encoded(model, replace(batch, features=features), lambda _: None)
        rows = rows if shift is None else rows.centred(-shift)
        size = rows.design.profile.block_rows(len(model.weights))
        return list(sum_blocks(functools.partial(_block, model), size, rows))

    def record(after: list[Floats], before: list[Floats], width: float = 1) -> None:
        changes.append(tuple((a - b) / width for a, b in zip(after, before, strict=True)))

    for name in names:
        if not isinstance(encoder, TableEncoder):
            j = encoder.layout.names.index(name)
            step = 1e-4 / max(np.abs(model.weights[:, j]).max(), 1e-8)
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
                step = _step(encoder, name, values)
                ends, width = [values + step, values - step], 2 * step
            after, before = (summed(Column(name, column.kind, end)) for end in ends)
            record(after, before, width)
    return len(batch) if batch.weight is None else batch.weight.sum(), tuple(changes)


def _step(encoder: TableEncoder, name: str, values: Floats) -> float:
    """Small against the column's spread, and against its distance from a logarithm's pole."""
    present = values[~np.isnan(values)]
    if not len(present):
        return 1.0
    scales = [present.std() or abs(present[0]) or 1.0]
    for part in (part for term in encoder.terms for part in term.numerics):
        inputs = getattr(part, "inputs", ())
        scales += [
            10 * (present.min() + v.shift)
            for v in inputs
            if v.column == name and v.shift is not None
        ]
    return 1e-4 * float(min(scales))


def _block(model: Regression, rows: Rows) -> tuple[Floats, Floats]:
    a = model.predictor(rows)
    xp, means, slopes = namespace(a), model.likelihood.mean(a), model.likelihood.mean_slope(a)
    outputs = range(a.shape[0])
    gradients = [
        rows.design.adjoint(rows.weighted(xp.stack([slopes.entry(k, j) for j in outputs])))
        for k in outputs
    ]
    return np.array([total(means[k, :], rows.weight) for k in outputs]), np.array(gradients)
