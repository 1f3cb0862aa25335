"""A source holds rows in chunks. The sweep maps a function over their blocks and adds up."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from oddsmith.arrays import Selection
from oddsmith.sources.progress import count_step
from oddsmith.sources.threads import share


class Sliceable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, rows: Selection, /) -> Self: ...


T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S")
B = TypeVar("B", bound=Sliceable)


def add(left: Any, right: Any) -> Any:
    """The sum of two results: `None` is nothing, tuples add by position, and lists join."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return getattr(left, "_make", tuple)(map(add, left, right))
    return left + right


def add_all(results: Iterable[Any]) -> Any:
    return functools.reduce(add, results, None)


def unchanged(value: T) -> T:
    return value


class Source(ABC, Generic[T]):
    """Chunks of rows, wherever they are."""

    slowness: float = 8
    """Roughly how many times longer a pass takes than it would over rows in memory."""

    @property
    def in_memory(self) -> bool:
        return isinstance(self, Memory)

    @abstractmethod
    def map(self, function: Callable[[T], U]) -> "Source[U]":
        """The source of each chunk's image."""

    @abstractmethod
    def sum(self, function: Callable[[T], Any], then: Callable[[Any], Any] = unchanged) -> Any:
        """Add `function` over the chunks, and apply `then` before the sum leaves the rows."""

    @abstractmethod
    def enumerated(self) -> "Source[tuple[int, T]]":
        """Each chunk with its position, which is the same in every pass."""

    def gathered(self, function: Callable[[T], Any], then: Callable[[Any], U]) -> "Source[U]":
        """`sum`, with the result left as the one chunk of a source that is near the rows."""
        return Memory(self.sum(function, then))

    def kept(self) -> "Source[T]":
        """The same chunks, made ready for many passes where there is room."""
        return self


class Memory(Source[T]):
    """One chunk, at hand."""

    slowness = 1

    def __init__(self, chunk: T) -> None:
        self.chunk = chunk

    def map(self, function: Callable[[T], U]) -> "Memory[U]":
        return Memory(function(self.chunk))

    def enumerated(self) -> "Memory[tuple[int, T]]":
        return Memory((0, self.chunk))

    def sum(self, function: Callable[[T], Any], then: Callable[[Any], Any] = unchanged) -> Any:
        return then(function(self.chunk))


class Appended(Source[T]):
    """The chunks of a source, and one more that is at hand."""

    def __init__(self, first: Source[T], last: T) -> None:
        self.first, self.last, self.slowness = first, last, first.slowness

    def map(self, function: Callable[[T], U]) -> "Appended[U]":
        return Appended(self.first.map(function), function(self.last))

    def enumerated(self) -> "Appended[tuple[int, T]]":
        return Appended(self.first.enumerated(), (-1, self.last))

    def sum(self, function: Callable[[T], Any], then: Callable[[Any], Any] = unchanged) -> Any:
        return then(add(self.first.sum(function), function(self.last)))

    def kept(self) -> "Appended[T]":
        return Appended(self.first.kept(), self.last)


def blocks(n_rows: int, size: int) -> list[slice]:
    """Cut rows into an even number of equal blocks, none longer than `size`."""
    count = 1 if n_rows <= size else 2 * -(-n_rows // (2 * size))
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def sum_blocks(function: Callable[[B], Any], size: int, chunk: B) -> Any:
    """Add `function` over the blocks of one chunk, on the threads of the budget."""
    if len(chunk) <= size:
        return function(chunk) if len(chunk) else None

    def work(run: Iterator[slice]) -> Any:
        return add_all(map(function, filter(len, (chunk[rows] for rows in run))))

    return add_all(share(work, blocks(len(chunk), size)))


def sweep(source: Source[B], function: Callable[[B], Any], size: int) -> Any:
    """Add `function` over all blocks of at most `size` rows. It never sees an empty one."""
    count_step()
    return source.sum(functools.partial(sum_blocks, function, size))


def spread(n_rows: int, fraction: float, run: int = 8) -> Selection:
    """About `fraction` of the rows, from all through the table, so that sorting does no harm.

    They come in short runs, which share cache lines in a column-major table. One run is drawn
    from each stretch, so that a period in the data does no harm either.
    """
    count = int(np.ceil(n_rows * fraction / run))
    if 2 * count * run > n_rows:
        return slice(None)
    edges = np.linspace(0, n_rows, count + 1).astype(np.intp)
    starts = np.random.default_rng(0).integers(edges[:-1], edges[1:] - run + 1)
    return (starts[:, None] + np.arange(run)).ravel()
