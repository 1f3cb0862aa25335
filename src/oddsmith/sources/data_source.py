"""Whatever users pass as X, as a source of raw chunks: memory, files, a lazy frame or Dask."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np

from oddsmith.arrays import Array, namespace
from oddsmith.errors import InputError, import_extra
from oddsmith.sources.cluster import Partitions
from oddsmith.sources.raw import Raw, Reading, frame_of
from oddsmith.sources.source import Memory, Source
from oddsmith.sources.stream import Stream, read_ahead

Progress = Callable[[int, int, int | None], None]
"""Hears the pass's number, the rows that it has read, and the rows in all where that is known."""

_SHUFFLE = re.compile("zpartd|shuffle-transfer|hash-join-transfer")
_ROLE = "\0role: "

STREAM_CELLS = 2**22
"""A chunk of a stream has about this many cells. A file with eight times as many is streamed."""


class DataSource:
    """Rows that are in memory. `columns` is `None` for a matrix.

    `readings` are those of the columns whose text was read on the way, as in a CSV file.
    """

    columns: list[str] | None

    def __init__(self, X: Any, progress: Progress | None) -> None:
        self.X, self.passes, self._progress = X, 0, progress
        self.columns, self.readings = self._columns(), dict[str, Reading]()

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
        self, needed: Sequence[str], readings: Mapping[str, Reading], given: Mapping[str, Any]
    ) -> Source[Raw]:
        return Memory(Raw(self.X, given))

    def text_columns(self, needed: Sequence[str]) -> set[str]:
        """Those that may hold text in `chunks`. Where a pass is dear, none must be made in vain."""
        return set(needed)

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


class Files(DataSource):
    """A path, a glob, or a table that the caller has opened."""

    def _columns(self) -> list[str]:
        from oddsmith.sources.files import column_names, rereadable

        if not isinstance(self.X, str | os.PathLike):
            self._cleanup = contextlib.ExitStack()
            return list(self.X.names)
        with contextlib.ExitStack() as cleanup:
            self.X = cleanup.enter_context(rereadable(self.X))
            names, self._cleanup = column_names(self.X), cleanup.pop_all()
        return names

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def chunks(
        self, needed: Sequence[str], readings: Mapping[str, Reading], given: Mapping[str, Any]
    ) -> Source[Raw]:
        from oddsmith.sources.files import open_table

        table, needed = self.X, needed or (self.columns or [])[:1]
        if isinstance(table, str):
            table = self._cleanup.enter_context(open_table(table, columns=needed, kinds=readings))
        elif table.readings and any(reading.kind for reading in readings.values()):
            table = self._cleanup.enter_context(table.reopen(needed, readings))  # as in training
        self.readings = {name: table.readings[name] for name in needed if name in table.readings}
        self._undecided = set(table.undecided)
        if table.n_rows * len(needed) <= 8 * STREAM_CELLS:
            return Memory(Raw(table.read(needed), given))
        rows = max(1024, STREAM_CELLS // len(needed))
        return self._stream(lambda: table.batches(needed, rows), given, table.n_rows)

    def text_columns(self, needed: Sequence[str]) -> set[str]:
        return self._undecided.intersection(needed)


class Lazy(DataSource):
    """A frame that can be collected in batches, as a polars LazyFrame can."""

    def _columns(self) -> list[str]:
        return nw.from_native(self.X).collect_schema().names()  # type: ignore[no-any-return]

    def chunks(
        self, needed: Sequence[str], readings: Mapping[str, Reading], given: Mapping[str, Any]
    ) -> Source[Raw]:
        query = nw.from_native(self.X).select(list(needed) or (self.columns or [])[:1]).to_native()
        rows = max(1024, STREAM_CELLS // max(1, len(needed)))
        return self._stream(
            lambda: (b for b in query.collect_batches(chunk_size=rows)), given, None
        )

    def text_columns(self, needed: Sequence[str]) -> set[str]:
        schema = nw.from_native(self.X).collect_schema()
        return {name for name in needed if schema[name] in (nw.String, nw.Object)}


class Distributed(DataSource):
    """A Dask array or dataframe. Predictions come back as a lazy Dask array."""

    def _columns(self) -> list[str] | None:
        if not hasattr(self.X, "columns") and self.X.ndim != 2:
            raise InputError(f"X must have two dimensions, but it has {self.X.ndim}.")
        return [str(label) for label in self.X.columns] if hasattr(self.X, "columns") else None

    def chunks(
        self, needed: Sequence[str], readings: Mapping[str, Reading], given: Mapping[str, Any]
    ) -> Source[Raw]:
        X, own = self.X.rechunk({1: -1}) if self.columns is None else self.X, {}
        if self.columns is not None:
            # Apart, X and its frame's other columns would each be shuffled and cut their own way.
            own = {role: values for role, values in given.items() if _shares_rows(X, values)}
            X = X[[label for label in X.columns if str(label) in needed]]
            X = X.assign(**{_ROLE + role: values for role, values in own.items()}) if own else X
        parts = np.ravel(X.to_delayed()) if self.columns is None else X.to_delayed()
        self._lengths = X.chunks[0] if self.columns is None else (np.nan,) * len(parts)
        aligned = {r: self._aligned(r, values) for r, values in given.items() if r not in own}
        names = {role: values.name for role, values in own.items()}
        raw = import_extra("dask", "dask").delayed(functools.partial(_partition, names))
        raws = [raw(part, {r: v[i] for r, v in aligned.items()}) for i, part in enumerate(parts)]
        return Partitions(raws, self._start_pass)

    def text_columns(self, needed: Sequence[str]) -> set[str]:
        dtypes = () if self.columns is None else self.X.dtypes.items()
        texts = (label for label, dtype in dtypes if dtype.kind in "OU" and dtype != "category")
        return set(map(str, texts)).intersection(needed)

    def _aligned(self, role: str, values: Any) -> Sequence[Any]:
        lengths = self._lengths
        known = not np.isnan(lengths).any()
        if np.isscalar(values):
            return [values] * len(lengths)
        if is_dask(values) and (_is_shuffled(self.X) or _is_shuffled(values)):
            raise InputError(
                f"X and `{role}` would be computed apart, and a shuffle orders its rows anew each "
                "time. Pass one Dask dataframe, and name its column."
            )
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


def _shares_rows(frame: Any, values: Any) -> bool:
    """Whether `values` is a Dask series that was made, row by row, from what `frame` was."""
    if not (
        is_dask(values)
        and hasattr(values, "expr")
        and hasattr(values, "index")
        and values.ndim == 1
    ):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return bool(are_co_aligned(frame.expr, values.expr))  # type: ignore[no-untyped-call]


def _is_shuffled(collection: Any) -> bool:
    """On disk or between workers, as a merge or a sort does."""
    return any(_SHUFFLE.search(str(key)) for key in collection.__dask_graph__())


def _partition(names: Mapping[str, Any], part: Any, given: Mapping[str, Any]) -> Raw:
    """`names` are those of the roles that came along as columns."""
    own = {role: part[_ROLE + role].rename(name) for role, name in names.items()}
    return Raw(part.drop(columns=[_ROLE + role for role in own]) if own else part, {**given, **own})


def is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")


def open_source(X: Any, progress: Progress | None = None) -> DataSource:
    if isinstance(X, np.ndarray):
        return DataSource(X, progress)
    if isinstance(X, str | os.PathLike) or hasattr(type(X), "batches"):
        return Files(X, progress)
    if hasattr(type(X), "collect_batches"):
        return Lazy(X, progress)
    return (
        Distributed(X, progress) if hasattr(type(X), "__dask_graph__") else DataSource(X, progress)
    )
