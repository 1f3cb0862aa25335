"""Where the table lies on a sheet of cells, be it a CSV file or a worksheet."""

import re
from collections.abc import Generator, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InputError
from oddsmith.sources.threads import each

HEAD_ROWS = 200
PADDING = " \t\r\n\0\u00a0\u200b\u3000\ufeff"

_NUMERIC = re.compile(r"[-+]?\.?\d[-+\d.,/: eE]*")


class Sheet(Protocol):
    """A file's cells as text, without padding and without empty rows."""

    path: Path
    header: list[str]
    comma_separated: bool

    def batches(self) -> Generator[list[pa.Array]]:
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
    filled = {
        at: {i for i, cell in enumerate(row) if cell} for at, row in enumerate(rows) if any(row)
    }
    if not filled:
        raise InputError(f"{path} is empty.")
    numbers = {at: sum(bool(_NUMERIC.fullmatch(cell)) for cell in rows[at]) for at in filled}
    used = set().union(*filled.values())
    needs_name = used - {min(used)} or used  # R and pandas do not name their row names
    enough = max(2, sorted(map(len, filled.values()))[len(filled) // 2] / 2)

    broad = next(
        (at for at, cells in filled.items() if len(cells) >= enough or cells >= needs_name),
        min(filled),
    )
    complete = next((at for at, cells in filled.items() if cells >= needs_name), broad)
    # Notes and group names can be broad too. Below them comes a full row of words, over numbers.
    is_words_over_numbers = not numbers[complete] and any(
        count for at, count in numbers.items() if at > complete
    )
    only_notes_between = all(
        len(filled.get(at, ())) <= len(filled[broad]) for at in range(broad, complete)
    )
    if is_words_over_numbers and only_notes_between:
        return complete
    # Nothing but numbers is data, so what stands above is a header that is too short.
    return min(filled) if numbers[broad] == len(filled[broad]) else broad


def strip(cells: Sequence[pa.Array]) -> list[pa.Array]:
    return each(lambda column: pc.utf8_trim(column, PADDING), cells, len(cells[0]) if cells else 0)


def has_text(cells: pa.Array) -> pa.Array:
    return pc.and_kleene(cells.is_valid(), pc.binary_length(cells).cast(pa.bool_()))


def filled_rows(cells: Sequence[pa.Array]) -> pa.Array:
    return reduce(pc.or_, map(has_text, cells))
