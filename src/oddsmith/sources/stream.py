"""Chunks that are read afresh in every pass, so that only a few are ever in memory."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from oddsmith.sources.source import Source, add_all, unchanged

T = TypeVar("T")
U = TypeVar("U")


class Stream(Source[T]):
    """`read` starts a pass. `on_pass` hears of each one."""

    def __init__(self, read: Callable[[], Iterator[T]], on_pass: Callable[[], None]) -> None:
        self._read, self._on_pass = read, on_pass

    def __iter__(self) -> Iterator[T]:
        self._on_pass()
        return self._read()

    def map(self, function: Callable[[T], U]) -> "Stream[U]":
        return Stream(lambda: map(function, self._read()), self._on_pass)

    def enumerated(self) -> "Stream[tuple[int, T]]":
        return Stream(lambda: enumerate(self._read()), self._on_pass)

    def sum(self, function: Callable[[T], Any], then: Callable[[Any], Any] = unchanged) -> Any:
        return then(add_all(map(function, self)))


def read_ahead(chunks: Iterator[T]) -> Generator[T]:
    """Decode the next chunk while the present one is being summed."""
    with ThreadPoolExecutor(1, "oddsmith-read") as reader, closing(chunks):  # type: ignore[type-var]
        pending = reader.submit(next, chunks, None)
        try:
            while (chunk := pending.result()) is not None:
                pending = reader.submit(next, chunks, None)
                yield chunk
        finally:
            reader.shutdown()
