"""An open table, whatever its format."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa

from oddsmith.errors import InputError, TooLargeError, listed, suggestion
from oddsmith.sources.raw import Reading

Scan = Callable[[list[str], int], Iterable[pa.Table]]
"""From column names and a hint of how many rows are wanted at once, to the rows in order."""

MOST_COLUMNS = 100_000


class Contents(NamedTuple):
    """`readings` has the columns whose text is decided on. `undecided` still hold text."""

    names: list[str]
    n_rows: int
    scan: Scan
    readings: dict[str, Reading]
    undecided: Collection[str] = ()


class FileTable:
    """The typed rows of one or more files, to be read any number of times. See `open_table`.

    `reopen` reads the same files again, for other columns and readings.
    """

    def __init__(
        self,
        path: str,
        contents: Contents,
        columns: Collection[str] | None,
        reopen: Callable[[Collection[str], Mapping[str, Reading]], "FileTable"],
        cleanup: ExitStack,
    ) -> None:
        self.path, self.reopen, self.cleanup = path, reopen, cleanup
        self.names, self.n_rows, scan, self.readings, self.undecided = contents
        self._scan: Scan | None = scan
        wanted = set(self.names if columns is None else columns)
        self._wanted = [name for name in dict.fromkeys(self.names) if name in wanted]

    def batches(
        self, columns: Sequence[str] | None = None, rows: int = 262_144
    ) -> Iterator[pa.Table]:
        """Stream `columns` (by default all that were opened) in tables of `rows` rows."""
        if self._scan is None:
            raise ValueError(f"{self.path} has been closed.")
        if rows < 1:
            raise InputError(f"A batch needs at least one row, not {rows}.")
        chosen = self._wanted if columns is None else list(dict.fromkeys(columns))
        self._check(chosen)
        if not chosen:
            # Arrow forgets the length of a table without columns when it slices or joins it.
            lengths = (min(rows, left) for left in range(self.n_rows, 0, -rows))
            return (pa.table([pa.nulls(length)], names=[""]).select([]) for length in lengths)
        return _in_batches(self._scan(chosen, rows), rows)

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Load every row of `columns`."""
        (whole,) = self.batches(columns, self.n_rows)
        return whole

    def close(self) -> None:
        """Let go of the rows, and remove any temporary files."""
        self._scan = None
        self.cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self, columns: list[str]) -> None:
        counts, wanted = Counter(self.names), set(self._wanted)
        for name in columns:
            if not counts[name]:
                hint = suggestion(name, self.names)
                raise InputError(f"{self.path} has no column {name!r}. {hint}")
            if counts[name] > 1:
                raise InputError(
                    f"{self.path} has {counts[name]} columns named {name!r}. "
                    "Rename them, or leave them out with --drop."
                )
            if name not in wanted:
                raise InputError(f"{self.path} was opened without its column {name!r}.")


def _in_batches(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    room = rows
    for table in tables:
        while len(table) >= room:
            yield pa.concat_tables([*held, table.slice(0, room)])
            table, held, room = table.slice(room), [], rows
        if len(table):
            held.append(table)
            room -= len(table)
    if held:
        yield pa.concat_tables(held)


def check_width(path: Path, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise TooLargeError(f"{path} has {n_columns:,} columns. The limit is {MOST_COLUMNS:,}.")


def check_same_columns(path: Path, names: list[str], first: Path, expected: list[str]) -> None:
    found, needed = Counter(names), Counter(expected)
    differences = {"lacks": needed - found, "adds": found - needed}
    if how := [f"{verb} {listed(which)}" for verb, which in differences.items() if which]:
        raise InputError(f"{path} does not have the columns of {first}: it {' and '.join(how)}.")


def unrepeated(names: list[str], among: Collection[str] | None) -> list[str]:
    wanted = set(names if among is None else among)
    return [name for name, count in Counter(names).items() if count == 1 and name in wanted]
