"""An xlsx workbook's first worksheet, as a sheet of text cells."""

import re
import zipfile
import zlib
from collections.abc import Generator
from functools import reduce
from pathlib import Path

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InputError, TooLargeError, listed, notify
from oddsmith.sources.files import layout
from oddsmith.sources.files.literals import integers, null_where, string

MOST_UNPACKED_BYTES = 2 * 2**30
MOST_CELLS = 100_000_000

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


class WorkbookSheet:
    """Cells go through text, so that a worksheet means what it would mean saved as CSV."""

    comma_separated = False

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            _check_size(path)
            cells = _first_worksheet(path)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, fastexcel.FastExcelError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"{path} is cut short, locked with a password or not xlsx. ({reason})"
            ) from None
        head = zip(*(column[: layout.HEAD_ROWS].to_pylist() for column in cells), strict=True)
        rows = list(map(list, head))
        at = layout.find_header(rows, path)
        self.header = rows[at]
        self._first_row = at + 2
        self._cells = [column[at + 1 :] for column in cells]
        self._filled = layout.filled_rows(self._cells)

    def batches(self) -> Generator[list[pa.Array]]:
        cells, self._cells = self._cells, []
        yield [column.filter(self._filled) for column in cells]

    def locate(self, row: int) -> str:
        return f"row {self._first_row + pc.indices_nonzero(self._filled)[row].as_py()}"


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


def _first_worksheet(path: Path) -> list[pa.Array]:
    book = fastexcel.read_excel(path)
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet.visible != "visible" or not sheet.height:
            continue
        if others := [other for other in book.sheet_names if other != name]:
            notify(f"Only the worksheet {name!r} of {path} is read, and not {listed(others)}.")
        texts, errors = sheet.to_arrow_with_errors()
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
        cells = [
            pc.coalesce(_in_full(text, number), string(""))
            for text, number in zip(texts.columns, numbers.columns, strict=True)
        ]
        return layout.strip(_with_errors(cells, errors))
    raise InputError(f"{path} is empty.")


def _in_full(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """Undo fastexcel's rounding to nine places, and keep text such as "007" as it is."""
    is_plain = pc.match_substring_regex(texts, r"^-?\d+(\.\d+)?$")
    rounded = pc.not_equal(null_where(pc.invert(is_plain), texts).cast(pa.float64()), numbers)
    return pc.coalesce(pc.if_else(rounded, numbers.cast(pa.string()), texts), texts)


def _with_errors(cells: list[pa.Array], errors: fastexcel.CellErrors | None) -> list[pa.Array]:
    """Show failed formulas, which fastexcel leaves empty. Only #N/A means a missing cell."""
    failed: dict[int, set[int]] = {}
    for error in errors.errors if errors else ():
        if "Error(NA)" not in error.detail:
            row, column = error.offset_position
            failed.setdefault(column, set()).add(row)
    for column, rows in failed.items():
        mask = integers(row in rows for row in range(len(cells[column]))).cast(pa.bool_())
        cells[column] = pc.if_else(mask, string("#ERROR!"), cells[column])
    return cells
