"""Whatever users pass as X, as a source of raw chunks: memory, files, a lazy frame or Dask."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np

from oddsmith.arrays import Array, namespace
from oddsmith.errors import InputError, import_extra
from oddsmith.sources.cluster import Partitions
from oddsmith.sources.raw import Kind, Raw, frame_of
from oddsmith.sources.source import Memory, Source
from oddsmith.sources.stream import Stream, read_ahead

Progress = Callable[[int, int, int | None], None]
"""Hears the pass's number, the rows that it has read, and the rows in all where that is known."""

STREAM_CELLS = 2**22
"""A chunk of a stream has about this many cells, and a file with four times as many is streamed."""


class Supply:
    """Rows that are in memory. `columns` is `None` for a matrix."""

    columns: list[str] | None

    def __init__(self, X: Any, progress: Progress | None) -> None:
        self.X, self.passes, self._progress = X, 0, progress
        self.columns = self._columns()

    def _columns(self) -> list[str] | None:
        if (frame := frame_of(self.X)) is None:
            return None
        self.X = frame
        return [str(label) for label in frame.columns]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Only files hold anything."""

    def chunks(
        self, needed: Sequence[str], kinds: Mapping[str, Kind], given: Mapping[str, Any]
    ) -> Source[Raw]:
        return Memory(Raw(self.X, given))

    def collect(
        self, results: Source[tuple[Array, ...]], empty: Callable[[], tuple[Array, ...]]
    ) -> tuple[Array, ...]:
        """Join each chunk's predictions. `empty` gives those of no rows."""
        parts = results.sum(lambda result: [result]) or [empty()]
        if len(parts) == 1:
            return tuple(parts[0])
        return tuple(namespace(column[0]).concat(column) for column in zip(*parts, strict=True))

    def _start_pass(self) -> None:
        self.passes += 1
        if self._progress:
            self._progress(self.passes, 0, None)

    def _stream(
        self, read: Callable[[], Iterator[Any]], given: Mapping[str, Any], n_rows: int | None
    ) -> Stream[Raw]:
        if given:
            raise InputError(
                f"With a file or a lazy frame, `{next(iter(given))}` must be a column's name."
            )

        def chunks() -> Iterator[Raw]:
            done = 0
            for frame in read_ahead(read()):
                yield Raw(frame)
                done += len(frame)
                if self._progress:
                    self._progress(self.passes, done, n_rows)

        return Stream(chunks, self._start_pass)


class Files(Supply):
    """A path, a glob, or a table that the caller has opened."""

    def _columns(self) -> list[str]:
        from oddsmith.sources.files import column_names

        self._cleanup = contextlib.ExitStack()
        return column_names(self.X) if isinstance(self.X, str | os.PathLike) else list(self.X.names)

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def chunks(
        self, needed: Sequence[str], kinds: Mapping[str, Kind], given: Mapping[str, Any]
    ) -> Source[Raw]:
        from oddsmith.sources.files import open_table

        table, needed = self.X, needed or (self.columns or [])[:1]
        if isinstance(table, str | os.PathLike):
            table = self._cleanup.enter_context(open_table(table, columns=needed, kinds=kinds))
        if table.n_rows * len(needed) <= 4 * STREAM_CELLS:
            return Memory(Raw(table.read(needed), given))
        rows = max(1024, STREAM_CELLS // len(needed))
        return self._stream(lambda: table.batches(needed, rows), given, table.n_rows)


class Lazy(Supply):
    """A frame that can be collected in batches, as a polars LazyFrame can."""

    def _columns(self) -> list[str]:
        return nw.from_native(self.X).collect_schema().names()  # type: ignore[no-any-return]

    def chunks(
        self, needed: Sequence[str], kinds: Mapping[str, Kind], given: Mapping[str, Any]
    ) -> Source[Raw]:
        query = nw.from_native(self.X).select(list(needed) or (self.columns or [])[:1]).to_native()
        rows = max(1024, STREAM_CELLS // max(1, len(needed)))
        return self._stream(
            lambda: (b for b in query.collect_batches(chunk_size=rows)), given, None
        )


class Distributed(Supply):
    """A Dask array or dataframe. Predictions come back as a lazy Dask array."""

    def _columns(self) -> list[str] | None:
        if not hasattr(self.X, "columns") and self.X.ndim != 2:
            raise InputError(f"X must have two dimensions, but it has {self.X.ndim}.")
        return [str(label) for label in self.X.columns] if hasattr(self.X, "columns") else None

    def chunks(
        self, needed: Sequence[str], kinds: Mapping[str, Kind], given: Mapping[str, Any]
    ) -> Source[Raw]:
        X = self.X.rechunk({1: -1}) if self.columns is None else self.X
        if self.columns is not None:
            X = X[[label for label in X.columns if str(label) in needed]]
        parts = np.ravel(X.to_delayed()) if self.columns is None else X.to_delayed()
        self._lengths = X.chunks[0] if self.columns is None else (np.nan,) * len(parts)
        aligned = {role: self._aligned(role, values) for role, values in given.items()}
        delayed = import_extra("dask", "dask").delayed
        raws = [
            delayed(Raw)(part, {role: v[i] for role, v in aligned.items()})
            for i, part in enumerate(parts)
        ]
        return Partitions(raws, self._start_pass)

    def _aligned(self, role: str, values: Any) -> Sequence[Any]:
        lengths = self._lengths
        known = not np.isnan(lengths).any()
        if np.isscalar(values):
            return [values] * len(lengths)
        if known and not is_dask(values):
            edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
            if len(values) == sum(lengths):
                return [np.asarray(values)[start:stop] for start, stop in edges]
        elif is_dask(values):
            if known and getattr(values, "chunks", None) and values.shape[0] == sum(lengths):
                values = values.rechunk({0: lengths})
            if len(parts := list(values.to_delayed())) == len(lengths):
                return parts
        raise InputError(f"`{role}` must be a column's name, or have the same partitions as X.")

    def collect(
        self, results: Source[tuple[Array, ...]], empty: Callable[[], tuple[Array, ...]]
    ) -> tuple[Array, ...]:
        assert isinstance(results, Partitions)
        dask_array, parts = import_extra("dask.array", "dask"), results.parts
        return tuple(
            dask_array.concatenate(
                [
                    dask_array.from_delayed(part[i], (length, *like.shape[1:]), meta=like)
                    for part, length in zip(parts, self._lengths, strict=True)
                ]
            )
            for i, like in enumerate(empty())
        )


def is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")


def supply_of(X: Any, progress: Progress | None = None) -> Supply:
    if isinstance(X, np.ndarray):
        return Supply(X, progress)
    if isinstance(X, str | os.PathLike) or hasattr(type(X), "batches"):
        return Files(X, progress)
    if hasattr(type(X), "collect_batches"):
        return Lazy(X, progress)
    return Distributed(X, progress) if hasattr(type(X), "__dask_graph__") else Supply(X, progress)
