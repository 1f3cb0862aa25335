"""Some of a design's columns, as a design of their own or as compressed columns."""

from collections.abc import Iterator

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats, Integers, take, to_host
from oddsmith.designs.base import Design, Explicit
from oddsmith.designs.dense import Columns, Dense, kernels
from oddsmith.designs.sparse import Entries, Mixed, Shifted
from oddsmith.sources.source import blocks
from oddsmith.sources.threads import share


def selected(design: Design, columns: Integers) -> Design:
    """`columns` rise from the intercept's. The result has no tail."""
    if isinstance(design, Shifted):
        return Shifted(selected(design.inner, columns), design.shift[columns])
    if isinstance(design, Mixed):
        own = columns >= design.split
        entries = design.entries
        if own.sum() < entries.width:
            entries = _kept(entries, columns[own] - design.split)
        return Mixed(selected(design.dense, columns[~own]), entries)
    if len(columns) == design.profile.width and not design.profile.tail:
        return design
    if isinstance(design, Dense) and isinstance(values := design.values, Columns | np.ndarray):
        kept = columns[1:] - 1
        if isinstance(values, Columns):
            return Dense(
                Columns([values.columns[j] for j in kept], len(design))[:], design.centre[kept]
            )
        return Dense(_columns_of(values, kept), design.centre[kept])
    return Explicit(take(design.matrix(), columns, axis=-1))


def _columns_of(values: Floats, columns: Integers) -> Floats:
    """From a row-major matrix that is as slow as reading all of it, so the threads share it."""
    if not values.flags.c_contiguous or values.size < costs.SMALL_PASS:
        return np.asarray(take(values, columns, axis=-1))
    out = np.empty((len(values), len(columns)), values.dtype)

    def copy(parts: Iterator[slice]) -> None:
        for rows in parts:
            values[rows].take(columns, axis=1, out=out[rows], mode="clip")

    share(copy, blocks(len(values), len(values) // 16 + 1))
    return out


def _counts(entries: Entries) -> Integers:
    counts = np.zeros(entries.width, int)
    kernels().sparse_counts(entries.arguments()[1], counts)
    return counts


def _kept(entries: Entries, columns: Integers) -> Entries:
    places = np.full(entries.width, -1, np.int32)
    places[columns] = np.arange(len(columns))
    count = int(_counts(entries)[columns].sum())
    starts, kept = np.zeros_like(entries.starts), np.empty(count + 1, np.int32)
    data = None if entries.data is None else np.empty(len(kept), entries.data.dtype)
    kernels().sparse_select(*entries.arguments(), places, starts, kept, data)
    return Entries(starts, kept[:count], None if data is None else data[:count], len(columns))


def transposed(design: Mixed, columns: Integers) -> Entries:
    """With a row for each of `columns`, in float32."""
    own, n_rows, entries = columns >= design.split, len(design), design.entries
    dense = selected(design.dense, columns[~own]).matrix()
    wanted, counts = columns[own] - design.split, _counts(entries)
    starts = np.cumsum(np.concatenate([[0], np.full(dense.shape[1], n_rows), counts[wanted]]))
    rows, data = np.empty(starts[-1] + 1, np.int32), np.empty(starts[-1] + 1, np.float32)
    rows[: dense.size].reshape(-1, n_rows)[:] = np.arange(n_rows)
    data[: dense.size] = dense.ravel("F")
    # The other columns' entries all go to one spare cell.
    ends, moves = np.full(entries.width, starts[-1], np.uint64), np.zeros(entries.width, np.uint8)
    ends[wanted], moves[wanted] = starts[dense.shape[1] : -1], 1
    kernels().sparse_transpose(*entries.arguments(), ends, moves, rows, data)
    return Entries(starts, rows[:-1], data[:-1], n_rows)


def extended(design: Design, combinations: Floats) -> Design:
    """With a new column for each row of `combinations` of the old, after the dense ones."""
    dense = design.dense if isinstance(design, Mixed) else design
    new = to_host(design.apply(combinations))
    wider = Dense(np.vstack([to_host(dense.matrix()).T[1:], new]).T)
    return Mixed(wider, design.entries) if isinstance(design, Mixed) else wider
