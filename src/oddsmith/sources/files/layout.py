"""Where the table lies on a sheet of cells, be it a CSV file or a worksheet."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InputError

HEAD_ROWS = 200
PADDING = " \t\r\n\0\u00a0\u200b\u3000\ufeff"

_NUMERIC = re.compile(r"[-+]?\.?\d[-+\d.,/: eE]*")


class Sheet(Protocol):
    """A file's cells as text, without padding and without empty rows."""

    path: Path
    header: list[str]
    comma_separated: bool

    def batches(self) -> Iterator[list[pa.Array]]:
        """The rows below the header, as one array for each of its cells."""

    def locate(self, row: int) -> str:
        """Where a user would find that row: "line 7"."""


class Place(NamedTuple):
    """A row of a sheet. Its line is worked out only if a message needs it."""

    sheet: Sheet
    row: int

    def down(self, rows: int) -> "Place":
        return Place(self.sheet, self.row + rows)

    def __str__(self) -> str:
        return f"{self.sheet.path}, {self.sheet.locate(self.row)}"


def find_header(rows: Sequence[list[str]], path: Path) -> int:
    """Which of a sheet's first rows names the columns, below any titles and notes."""
    filled = [{index for index, cell in enumerate(row) if cell} for row in rows]
    if not any(filled):
        raise InputError(f"{path} is empty.")
    used = set().union(*filled)
    needs_name = used - {min(used)} or used  # R and pandas do not name their row names
    usual = sorted(len(cells) for cells in filled if cells)
    half = usual[len(usual) // 2] / 2

    def numeric(index: int) -> list[bool]:
        return [bool(_NUMERIC.fullmatch(cell)) for cell in rows[index] if cell]

    complete = [index for index, cells in enumerate(filled) if cells >= needs_name]
    broad = next(
        index for index, cells in enumerate(filled) if len(cells) > half or cells >= needs_name
    )
    # Notes and group names can be broad too, but leave columns unnamed that the next row names.
    below = range(complete[0] + 1, len(rows)) if complete else ()
    if any(any(numeric(index)) for index in below) and not any(numeric(complete[0])):
        above = range(broad + 1, complete[0])
        if len(above) < 10 and not any(len(filled[index]) > len(filled[broad]) for index in above):
            return complete[0]
    # A row of numbers under a short header is data, and the header no title.
    return (
        next(index for index, cells in enumerate(filled) if cells) if all(numeric(broad)) else broad
    )


def strip(cells: Sequence[pa.Array]) -> list[pa.Array]:
    return [pc.utf8_trim(column, PADDING) for column in cells]


def has_text(cells: pa.Array) -> pa.Array:
    return pc.and_kleene(cells.is_valid(), pc.binary_length(cells).cast(pa.bool_()))


def filled_rows(cells: Sequence[pa.Array]) -> pa.Array:
    return reduce(pc.or_, map(has_text, cells))
