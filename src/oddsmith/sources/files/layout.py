"""Where the table lies on a sheet of cells, be it a CSV file or a worksheet."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pyarrow as pa

from oddsmith.errors import InputError, listed
from oddsmith.sources.raw import MISSING_TEXT, DateOrder, DecimalMark

HEAD_ROWS = 200

_NUMERIC = re.compile(r"[-+]?\.?\d[-+\d.,/: eE]*")
_TOTAL = re.compile(
    r"(grand )?totals?:?|sum:?|summe:?|gesamt:?|totaal|totale|итого|合计|合計", re.I
)


@dataclass(frozen=True)
class Options:
    """What the user says of a file. See `open_table`."""

    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None


class Sheet(ABC):
    """A file's cells as text. A column with no name, and no value in the `top` rows, is none."""

    path: Path
    comma_separated = False

    def lay_out(self, rows: list[list[str]], has_header: bool | None) -> int:
        """From the first rows, tidy, learn the columns. Return how many rows are above the data."""
        if not any(map(any, rows)):
            raise InputError(f"{self.path} is empty.")
        at = -1 if has_header is False else _find_header(rows)
        self.header = rows[at] if at >= 0 else [""] * max(map(len, rows))
        below = [row + [""] * len(self.header) for row in rows[at + 1 :] if any(row)]
        self.top = [[row[i] for row in below] for i in range(len(self.header))]
        if has_header is None and _is_data(self.header, self.top):
            raise InputError(
                f"{self.path} seems to have no header: {listed(self.header, 4)} are like the rows "
                "below them. Say so with --no-header, or if they are names, with --header."
            )
        first = "row" if at >= 0 and "row" not in self.header else "column 1"
        self.columns = [
            (name or (f"column {i + 1}" if i else first), i)
            for i, name in enumerate(self.header)
            if name or any(self.top[i])
        ]
        return at + 1

    @abstractmethod
    def batches(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pa.Table]:
        """Those columns of the rows below the header. Any that are `numeric` may come as floats."""

    @abstractmethod
    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """Slowly, each row's place, such as "line 7", and its tidy cells."""

    def refuse_totals(self, last_rows: Sequence[Sequence[str]]) -> None:
        if len(rows := [row for row in last_rows if any(row)]) > 2:
            i, label = next(cell for cell in enumerate(rows[-1]) if cell[1])
            if _TOTAL.fullmatch(label) and sum(label in row[i : i + 1] for row in rows) == 1:
                place = [place for place, cells in self.rows() if label in cells][-1]
                raise InputError(
                    f"{self.path}, {place}: the last row starts with {label!r}, like a row of "
                    "totals. Delete it or, if it is data, move it up."
                )


def _find_header(rows: Sequence[list[str]]) -> int:
    """Which of a sheet's first rows names the columns, below any titles and notes."""
    filled = {
        at: {i for i, cell in enumerate(row) if cell} for at, row in enumerate(rows) if any(row)
    }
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


def _is_data(header: list[str], columns: list[list[str]]) -> bool:
    """Whether no name is a word over numbers, and some are numbers or most recur as levels.

    Rising years, and numbers in even steps, are names.
    """
    votes, numbers = 0, []
    for name, cells in zip(header, columns, strict=True):
        numeric = 2 * sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells) > sum(map(bool, cells))
        if not numeric:
            if name and 2 * len(set(cells)) <= len(cells):
                votes += 1 if name in cells else -1
        elif _NUMERIC.fullmatch(name):
            numbers.append(name)
        elif name not in MISSING_TEXT and name not in cells:
            return False
    whole = [int(name) for name in numbers if name.isdecimal() and len(name) < 9]
    steps = {b - a for a, b in pairwise(whole)}
    rising = len(whole) == len(numbers) and min(steps, default=1) > 0
    even = len(steps) == 1 and (len(whole) > 2 or whole == [0, 1])
    return votes > 0 or not (rising and (even or all(1800 < year < 2100 for year in whole)))
