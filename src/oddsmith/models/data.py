"""From surveyed rows to a centred dataset, and the refusal of numbers that are not finite."""

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.arrays import Array, Floats, Mask, namespace, to_device, to_host, total
from oddsmith.designs import Explicit, Layout, Rows
from oddsmith.errors import InputError, listed
from oddsmith.features.batch import Batch
from oddsmith.features.model_frame import ModelFrame
from oddsmith.features.schema import Schema
from oddsmith.features.terms import UnseenValues
from oddsmith.objectives import Dataset
from oddsmith.sources.source import Memory, Source
from oddsmith.sources.threads import claim_threads

LARGEST = 1e100


@dataclass(frozen=True)
class ArrangedFrame(ModelFrame):
    """Its `rows` are already encoded, and lie as its likelihood needs them."""

    rows: Source[Rows] = field(kw_only=True)
    sets: dict[str, int] = field(kw_only=True)  # as in `FitStatistics`
    observations: float = field(kw_only=True)  # the sets' summed weights


def dataset(frame: ModelFrame, weight_unit: float = 1.0) -> Dataset:
    """Weights are divided by `weight_unit`."""
    target, schema = frame.require_rows(), frame.schema
    if isinstance(frame, ArrangedFrame):
        source = frame.rows
    else:
        is_new = frame.unseen is not None
        source = frame.batches.map(functools.partial(_encode, schema, is_new, frame.groups))
    source = source.map(functools.partial(_reweighted, weight_unit))
    profile = schema.encoder.profile
    if isinstance(source, Memory):  # elsewhere, all chunks must have one kind of design
        source = source if schema.layout.bars else Memory(source.chunk.compact())
        profile = source.chunk.design.profile
    if target.n_rows * profile.width > 20_000:
        claim_threads()  # or BLAS would wake threads that then compete with ours
    return Dataset(source.kept(), profile, target.n_rows, target.weight / weight_unit)


def _encode(schema: Schema, is_new: bool, groups: dict[str, int] | None, batch: Batch) -> Rows:
    return schema.rows(batch, UnseenValues() if is_new else None, groups)


def _reweighted(unit: float, rows: Rows) -> Rows:
    return rows if unit == 1 or rows.weight is None else replace(rows, weight=rows.weight / unit)


def centre_of(data: Dataset, layout: Layout, columns: Mask, exact: bool) -> Floats:
    """The means of `columns`. Any point near them gives the same fit, and a sample's is cheap."""
    if (
        not exact
        and isinstance(data.source, Memory)
        and isinstance(design := data.source.chunk.design, Explicit)
    ):
        mean = (
            design.adjoint(namespace(design.values).ones_like(design.values[:, :1]).T)[0]
            / data.n_rows
        )
    else:
        mean = (data.moments if exact else data.rough_moments).mean
    if not (np.abs(mean) < LARGEST).all():
        require_finite(data, layout)
    return np.where(columns, mean, 0)


def require_finite(data: Dataset, layout: Layout) -> None:
    """Features get no checking pass of their own. This names the cause once a sum shows one."""

    def block(rows: Rows) -> tuple[Floats, Floats]:
        ones = to_device(np.ones((1, len(rows))), rows.target)
        return rows.design.adjoint(0 * ones)[0], rows.design.adjoint(ones, squared=True)[0]

    zeros, squares = data.sweep(block)
    refuse_columns(~np.isfinite(zeros), layout)
    if large := [layout.names[j] for j in np.flatnonzero(~(squares < LARGEST**2))]:
        raise InputError(
            f"The values of {listed(large)} are past {LARGEST:g} in size. Rescale them."
        )


def require_finite_scores(scores: Array, rows: Rows, layout: Layout) -> Array:
    """New rows get no checking pass either."""
    if not math.isfinite(total(scores)):
        refuse_columns(~np.isfinite(to_host(rows.design.matrix())).all(axis=0), layout)
        raise InputError("The features are too large: the linear predictor overflows.")
    return scores


def refuse_columns(bad: Mask, layout: Layout) -> None:
    if bad.any():
        names = listed(layout.names[j] for j in np.flatnonzero(bad))
        raise InputError(
            f"The features contain NaN or infinity, in {names}. "
            "Missing values are handled in a dataframe, but not in a bare array."
        )
