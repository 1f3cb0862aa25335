"""A worksheet of an xlsx workbook, as a sheet of text cells."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from pathlib import Path

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InputError, TooLargeError, listed, notify, suggestion
from oddsmith.sources.files.layout import HEAD_ROWS, Options, Sheet
from oddsmith.sources.raw import tidy

MOST_UNPACKED_BYTES = 2 * 2**30
MOST_CELLS = 100_000_000

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


class WorkbookSheet(Sheet):
    """Cells go through text, so that a worksheet means what it would mean saved as CSV."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        try:
            _check_size(path)
            cells = _worksheet(path, options.sheet)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, fastexcel.FastExcelError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"{path} is cut short, locked with a password or not xlsx. ({reason})"
            ) from None
        self._above = self.lay_out(_rows(cells[:HEAD_ROWS]), options.header)
        self._cells = cells[self._above :]

    def batches(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pa.Table]:
        self.refuse_totals(_rows(self._cells[-HEAD_ROWS:]))
        yield self._cells.select(wanted or [0])

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        return ((f"row {n}", row) for n, row in enumerate(_rows(self._cells), self._above + 1))


def _rows(cells: pa.Table) -> list[list[str]]:
    return [list(map(tidy, row)) for row in zip(*cells.to_pydict().values(), strict=True)]


def _check_size(path: Path) -> None:
    """A worksheet is loaded whole, with room for every cell up to its farthest one."""
    advice = "Save the table as CSV, which is streamed."
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED_BYTES:
            limit = MOST_UNPACKED_BYTES >> 30
            raise TooLargeError(f"{path} unpacks to more than the limit of {limit} GB. {advice}")
        for name in archive.namelist():
            with archive.open(name) as part:
                extent = _EXTENT.search(part.read(4096))
            if extent:
                width = reduce(lambda total, letter: 26 * total + letter - 64, extent[1], 0)
                if width * int(extent[2]) > MOST_CELLS:
                    raise TooLargeError(
                        f"{path} has a worksheet that reaches cell {extent[1].decode()}"
                        f"{int(extent[2])}, past the limit of {MOST_CELLS:,} cells. {advice}"
                    )


def _worksheet(path: Path, chosen: str | int | None) -> pa.Table:
    """By default, the first that is visible and has cells."""
    book = fastexcel.read_excel(path)
    known = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
    known |= {name: name for name in book.sheet_names}
    if chosen is not None and str(chosen) not in known:
        hint = suggestion(chosen, book.sheet_names)
        raise InputError(f"{path} has no worksheet {chosen!r}. {hint}")
    for name in book.sheet_names if chosen is None else [known[str(chosen)]]:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if not sheet.height or (chosen is None and sheet.visible != "visible"):
            continue
        if chosen is None and (others := [other for other in book.sheet_names if other != name]):
            notify(
                f"Of {path}, the worksheet {name!r} is read. For {listed(others)}, give --sheet."
            )
        texts, errors = sheet.to_arrow_with_errors()
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
        cells = [
            pc.coalesce(_in_full(text, number), "")
            for text, number in zip(texts.columns, numbers.columns, strict=True)
        ]
        return pa.table(_with_errors(cells, errors), names=texts.column_names)
    raise InputError(f"{path} is empty.")


def _in_full(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """Undo fastexcel's rounding to nine places, and keep text such as "007" as it is."""
    is_plain = pc.match_substring_regex(texts, r"^-?\d+(\.\d+)?$")
    rounded = pc.not_equal(pc.if_else(is_plain, texts, None).cast(pa.float64()), numbers)
    return pc.coalesce(pc.if_else(rounded, numbers.cast(pa.string()), texts), texts)


def _with_errors(cells: list[pa.Array], errors: fastexcel.CellErrors | None) -> list[pa.Array]:
    """Show failed formulas, which fastexcel leaves empty. Only #N/A means a missing cell."""
    failed: dict[int, set[int]] = {}
    for error in errors.errors if errors else ():
        if "Error(NA)" not in error.detail:
            row, column = error.offset_position
            failed.setdefault(column, set()).add(row)
    for column, rows in failed.items():
        mask = pa.array([row in rows for row in range(len(cells[column]))])
        cells[column] = pc.if_else(mask, "#ERROR!", cells[column])
    return cells
