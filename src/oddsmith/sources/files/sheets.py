"""From sheets of text cells to typed columns: survey every cell, decide, then convert."""

import re
from collections.abc import Mapping
from contextlib import closing
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InputError
from oddsmith.sources.files.columns import DATES, DECIMAL, Column, Context
from oddsmith.sources.files.layout import Place, Sheet, has_text
from oddsmith.sources.files.literals import string
from oddsmith.sources.files.spellings import DateOrder, DecimalMark, Form
from oddsmith.sources.files.spool import Spool
from oddsmith.sources.files.table import Scan, check_same_columns, unrepeated
from oddsmith.sources.raw import Kind
from oddsmith.sources.threads import each

SAMPLE_ROWS = 2048

_TOTAL = re.compile(
    r"(grand )?totals?:?|sum:?|summe:?|gesamt:?|totaal|totale|итого|合计|合計", re.I
)


def load_sheets(
    paths: list[Path],
    wanted: set[str] | None,
    kinds: Mapping[str, Kind],
    decimal: DecimalMark | None,
    dates: DateOrder | None,
    scratch: Path,
) -> tuple[list[str], int, Scan]:
    """Parse the files once, for their column names, their length and a way to scan them."""
    survey = _Survey(wanted, Spool(scratch / "text", compression="lz4"))
    for path in paths:
        survey.add(_open_sheet(path, scratch))

    columns = {name: survey.columns[name] for name in survey.names if name in survey.columns}
    neighbours, from_workbooks = cache(survey.sampled_forms), all(map(_is_workbook, paths))
    readers = {}
    for name, column in columns.items():
        # A workbook's own numbers reach us with points, whatever its owner sees.
        has_points = column.counts.keys() & {Form.DECIMAL_POINT, Form.POINT_OR_THOUSANDS}
        mark = "." if from_workbooks and has_points else decimal
        context = Context({DECIMAL.option: mark, DATES.option: dates}, neighbours, survey.commas)
        readers[name] = column.reader(kinds.get(name), context)

    def convert(text: pa.Table, start: Place) -> pa.Table:
        def read(name: str) -> pa.Array:
            return columns[name].read(readers[name], text[name].chunk(0), start)

        return pa.table(each(read, list(columns), len(text)), names=list(columns))

    typed = Spool(scratch / "typed")
    for start, text in zip(survey.starts, survey.text.drain(list(columns)), strict=True):
        typed.append(convert(text, start))
    return survey.names, survey.n_rows, lambda names, _: typed.scan(names)


class _Survey:
    """The first pass: it tallies the wanted cells of each sheet, and sets them aside."""

    def __init__(self, wanted: set[str] | None, text: Spool) -> None:
        self.wanted, self.text = wanted, text
        self.names: list[str] = []
        self.columns: dict[str, Column] = {}
        self.starts: list[Place] = []
        self.n_rows = 0
        self.commas = True
        self._sample: list[pa.Array] = []
        self._first: Path | None = None

    def add(self, sheet: Sheet) -> None:
        header = _named(sheet.header)
        needed = unrepeated(header) if self.wanted is None else unrepeated(header) & self.wanted
        positions = {name: index for index, name in enumerate(header) if name in needed}
        blank = {index for index, name in enumerate(sheet.header) if not name}
        for name in positions:
            self.columns.setdefault(name, Column(name))

        start, last = Place(sheet, 0), None
        with closing(sheet.batches()) as batches:
            for cells in batches:
                if not len(cells[0]):
                    continue
                cells = [
                    pc.coalesce(part, string("")) if part.null_count else part for part in cells
                ]
                blank = {index for index in blank if not has_text(cells[index]).true_count}
                self._sample = self._sample or [part[:SAMPLE_ROWS] for part in cells]
                if positions:
                    self._take({name: cells[index] for name, index in positions.items()}, start)
                start, last = start.down(len(cells[0])), cells
        if last and start.row > 2:
            _refuse_totals(last, start.down(-1))

        names = [name for index, name in enumerate(header) if index not in blank]
        self.names, self._first = self.names or names, self._first or sheet.path
        check_same_columns(sheet.path, names, self._first, self.names)
        self.n_rows += start.row
        self.commas &= sheet.comma_separated

    def _take(self, cells: dict[str, pa.Array], start: Place) -> None:
        table = pa.table(cells)
        each(lambda name: self.columns[name].survey(cells[name], start), list(cells), len(table))
        self.text.append(table)
        self.starts.append(start)

    def sampled_forms(self) -> set[Form]:
        """The forms at the top of every column, wanted or not, that is all numbers or dates."""
        forms: set[Form] = set()
        for cells in self._sample:
            column = Column("")
            column.survey(cells, self.starts[0])
            if not column.words:
                forms.update(column.counts)
        return forms


def delimited_names(path: Path) -> list[str] | None:
    """From the first lines alone, where a column with neither a name nor a value is no column."""
    if _is_workbook(path):
        return None
    from oddsmith.sources.files.delimited import DelimitedSheet

    sheet = DelimitedSheet(path, path.parent)
    return [name for index, name in enumerate(_named(sheet.header)) if index in sheet.filled]


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _open_sheet(path: Path, scratch: Path) -> Sheet:
    if _is_workbook(path):
        from oddsmith.sources.files.workbook import WorkbookSheet

        return WorkbookSheet(path)
    from oddsmith.sources.files.delimited import DelimitedSheet

    return DelimitedSheet(path, scratch)


def _named(header: list[str]) -> list[str]:
    first = header[0] or ("column 1" if "row" in header else "row")
    return [first, *(name or f"column {number}" for number, name in enumerate(header[1:], 2))]


def _refuse_totals(cells: list[pa.Array], last_row: Place) -> None:
    labels = next(column for column in cells if column[-1].as_py())
    label = labels[-1]
    if _TOTAL.fullmatch(label.as_py()) and pc.equal(labels, label).true_count == 1:
        raise InputError(
            f"{last_row}: the last row starts with {label.as_py()!r}, like a row of totals. "
            "Delete it or, if it is data, move it up."
        )
