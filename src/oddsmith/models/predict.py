"""Running a function of a block of rows over whatever the user passes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Array, Floats, namespace
from oddsmith.designs import Dense, Explicit, Rows
from oddsmith.features.batch import Batch, Reader
from oddsmith.features.encoder import MatrixEncoder
from oddsmith.features.records import UnusualError
from oddsmith.features.schema import Schema, announce
from oddsmith.features.terms import UnseenValues
from oddsmith.sources.cluster import Partitions
from oddsmith.sources.data_source import DataSource
from oddsmith.sources.raw import Raw
from oddsmith.sources.source import sum_blocks

T = TypeVar("T")
PerRow = Callable[[Rows], tuple[Array, ...]]
"""From a block to arrays whose last axis is its rows."""


class Model(Protocol):
    @property
    def schema(self) -> Schema: ...
    @property
    def centre(self) -> Floats: ...
    @property
    def bayesian(self) -> bool: ...


def plain_rows(model: Model, X: Any, roles: Mapping[str, Any]) -> Rows | None:
    """`X`, if it is a small array or a few dicts that need no reading. One row must stay cheap."""
    if type(X) is np.ndarray:
        is_plain = _is_small_matrix(model, X) and all(value is None for value in roles.values())
        return Rows(Explicit(Dense(X, model.centre[1:]).matrix())) if is_plain else None
    records, schema = [X] if type(X) is dict else X, model.schema
    if not (
        type(records) is list
        and 0 < len(records) <= min(costs.FEW_RECORDS, costs.SMALL_CELLS / len(model.centre))
        and all(type(record) is dict for record in records)
        and schema.records
        and all(roles.get(role) is not None for role in schema.given)
        and roles.get("sample_weight") is None
    ):
        return None
    try:
        matrix, offset = schema.records(records, roles)
    except (UnusualError, KeyError):
        return None
    return Rows(Explicit(matrix - model.centre, schema.layout.tail), offset=offset)


def _is_small_matrix(model: Model, X: Floats) -> bool:
    encoder = model.schema.encoder
    return (
        X.ndim == 2
        and 0 < X.size <= costs.SMALL_CELLS
        and X.dtype.kind == "f"
        and isinstance(encoder, MatrixEncoder)
        and X.shape[1] == encoder.width
        and not model.schema.given
    )


def for_plain(rows: Rows, function: PerRow) -> tuple[Array, ...]:
    with np.errstate(all="ignore"):
        return tuple(map(_rows_first, function(rows)))


def for_rows(
    model: Model,
    data_source: DataSource,
    roles: Mapping[str, Any],
    function: PerRow,
    labelled: bool = False,
) -> tuple[Array, ...]:
    """Arrays whose first axis is the rows, none dropped or reordered."""
    reader, raws = model.schema.reading(data_source, roles, labelled)
    heard: list[UnseenValues] = []
    # A lazy result is computed after this returns, so each partition speaks for itself.
    tell = announce if isinstance(raws, Partitions) else heard.append
    results = raws.map(functools.partial(for_chunk, model, reader, function, tell))
    collected = data_source.collect(results, lambda: _for_no_rows(model, function))
    announce(sum(heard, UnseenValues()))
    return collected


def for_chunk(
    model: Model, reader: Reader, function: PerRow, tell: Callable[[UnseenValues], None], raw: Raw
) -> tuple[Array, ...]:
    batch = reader.for_prediction(raw)
    rows = encoded(model, batch, tell)
    if not len(rows):
        return _for_no_rows(model, function)
    parts = by_block(model, function, rows)
    return tuple(
        namespace(column[0]).concat(list(map(_rows_first, column)))
        for column in zip(*parts, strict=True)
    )


def by_block(model: Model, function: Callable[[Rows], T], rows: Rows) -> list[T]:
    profile, outputs = rows.design.profile, max(1, len(model.schema.target.names) - 1)
    size = profile.block_rows(outputs, profile.width * profile.dense)
    return sum_blocks(lambda block: [function(block)], size, rows) or []


def encoded(model: Model, batch: Batch, tell: Callable[[UnseenValues], None]) -> Rows:
    unseen = UnseenValues()
    rows = model.schema.rows(batch, unseen)
    model.schema.refuse(unseen, model.bayesian)
    tell(model.schema.remarkable(unseen))
    return rows.compact().centred(model.centre)


def _rows_first(values: Array) -> Array:
    if isinstance(values, np.ndarray):
        return values.T
    return namespace(values).permute_dims(values, tuple(range(values.ndim))[::-1])


def _for_no_rows(model: Model, function: PerRow) -> tuple[Array, ...]:
    """Empty arrays of the right shapes, found by trying the average row."""
    average = Rows(Explicit(np.eye(1, len(model.centre))), np.ones(1))
    with np.errstate(all="ignore"):
        return tuple(_rows_first(part)[:0] for part in function(average))
