"""From surveyed rows to a centred dataset, and the refusal of numbers that are not finite."""

import functools
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Mask, beside
from oddsmith.designs import Layout, Rows
from oddsmith.errors import InputError, listed
from oddsmith.features.batch import Batch
from oddsmith.features.intake import Intake
from oddsmith.features.schema import Schema
from oddsmith.features.terms import Surprises
from oddsmith.objectives import Dataset
from oddsmith.sources.source import Memory


def dataset(intake: Intake, weight_unit: float = 1.0) -> Dataset:
    """Weights are divided by `weight_unit`."""
    target, schema = intake.require_rows(), intake.schema
    is_new = intake.surprises is not None
    source = intake.batches.map(
        functools.partial(_encode, schema, is_new, intake.groups, weight_unit)
    )
    profile = source.chunk.design.profile if isinstance(source, Memory) else schema.encoder.profile
    return Dataset(source.kept(), profile, target.n_rows, target.weight / weight_unit)


def _encode(
    schema: Schema, is_new: bool, groups: dict[str, int] | None, unit: float, batch: Batch
) -> Rows:
    rows = schema.rows(batch, Surprises() if is_new else None, groups)
    return rows if unit == 1 or rows.weight is None else replace(rows, weight=rows.weight / unit)


def centre_of(data: Dataset, layout: Layout, columns: Mask, exact: bool) -> Floats:
    """The means of `columns`. Any point near them gives the same fit, and a sample's is cheap."""
    moments = data.moments if exact else data.rough_moments
    if not np.isfinite(moments.mean.sum() + moments.scatter.sum()):
        require_finite(data, layout)
        large = [layout.names[j] for j in np.flatnonzero(~np.isfinite(moments.scatter))]
        raise InputError(f"The values of {listed(large)} are too large to square. Rescale them.")
    return np.where(columns, moments.mean, 0)


def require_finite(data: Dataset, layout: Layout) -> None:
    """Features are never checked in a pass of their own. This names the cause once a sum shows it."""
    sums = data.sweep(
        lambda rows: rows.design.adjoint(beside(np.zeros((1, len(rows))), rows.target))
    )
    refuse_columns(~np.isfinite(sums[0]), layout)


def refuse_columns(bad: Mask, layout: Layout) -> None:
    if bad.any():
        raise InputError(
            f"The features contain NaN or infinity, in {listed(layout.names[j] for j in np.flatnonzero(bad))}. "
            "Missing cells are handled in a dataframe, but not in a bare array."
        )
