"""From sheets of text cells to typed columns: survey every cell, decide, then convert."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from oddsmith.sources.cells import Context, Form, Survey, tidied
from oddsmith.sources.files.delimited import DelimitedSheet
from oddsmith.sources.files.formats import is_workbook
from oddsmith.sources.files.layout import Options, Sheet
from oddsmith.sources.files.spool import Spool
from oddsmith.sources.files.table import Contents, check_same_columns, unrepeated
from oddsmith.sources.raw import MISSING_TEXT, Reading
from oddsmith.sources.source import add
from oddsmith.sources.threads import each

_PLAIN = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_UNCLEAR = re.compile(Form.POINT_OR_THOUSANDS.value)


def open_sheet(path: Path, options: Options) -> Sheet:
    if is_workbook(path):
        from oddsmith.sources.files.workbook import WorkbookSheet

        return WorkbookSheet(path, options)
    return DelimitedSheet(path, options)


def load_sheets(
    paths: list[Path],
    columns: Collection[str] | None,
    wanted: Mapping[str, Reading],
    options: Options,
    scratch: Path,
) -> Contents:
    """Parse the files once, and set their rows aside."""
    sheets, surveys, n_rows = list[Sheet](), dict[str, Survey](), 0
    text, typed = Spool(scratch / "text", compression="lz4"), Spool(scratch / "typed")
    for path in paths:
        sheets.append(sheet := open_sheet(path, options))
        names = [name for name, _ in sheets[0].columns]
        check_same_columns(path, [name for name, _ in sheet.columns], paths[0], names)
        used = unrepeated(names, columns)
        wanted = {name: wanted.get(name, Reading()) for name in used}
        n_rows += _survey(sheet, wanted, options, surveys, text)

    def locate(name: str, cell: str) -> str:
        for sheet in sheets:
            i = dict(sheet.columns)[name]
            if place := next((place for place, cells in sheet.rows() if cells[i] == cell), None):
                return f"{sheet.path}, {place}"
        return str(paths[0])

    @cache
    def neighbours() -> set[Form]:
        everyone = [*surveys.values(), *map(_glance, sheets[0].top)]
        return {form for survey in everyone for form in survey.evidence}

    commas = [Form.POINT_OR_THOUSANDS] * all(sheet.comma_separated for sheet in sheets)
    changed = {form for name, survey in surveys.items() for form in survey.against(wanted[name])}
    chosen = Reading(None, options.decimal, options.dates)
    context = Context(chosen, neighbours, changed, commas, locate)
    readings = {}
    for name, survey in surveys.items():
        # A workbook's own numbers reach us with points, whatever its owner sees.
        pointed = survey.forms & {Form.DECIMAL_POINT, Form.POINT_OR_THOUSANDS}
        is_native = pointed and all(map(is_workbook, paths))
        known = replace(context.options, decimal=".") if is_native else context.options
        readings[name] = survey.decide(wanted[name], replace(context, options=known))

    def read(column: tuple[str, pa.ChunkedArray]) -> pa.ChunkedArray:
        name, cells = column
        if not pa.types.is_dictionary(cells.type):  # floats, in a column that may prove to be text
            return cells.cast(pa.string()) if readings[name].kind == "text" else cells
        (coded,) = cells.chunks
        return surveys[name].convert(coded.dictionary, readings[name], context).take(coded.indices)

    for table in text.drain():
        values = each(read, list(zip(table.column_names, table.columns, strict=True)), len(table))
        typed.append(pa.table(values, names=table.column_names))
    return Contents(names, n_rows, lambda some, _: typed.scan(some), readings)


def _survey(
    sheet: Sheet,
    wanted: Mapping[str, Reading],
    options: Options,
    surveys: dict[str, Survey],
    text: Spool,
) -> int:
    """Add a sheet's wanted cells to `surveys` and `text`, and count its rows."""
    positions, names, n_rows = dict(sheet.columns), list(wanted), 0
    # Most cells of a large file are plain decimals, which need never be held as text.
    plain = {
        name: witness
        for name, reading in wanted.items()
        if reading.kind in (None, "number") and not reading.is_factor
        if "," not in (reading.decimal, options.decimal)
        if (witness := _plain_decimal(sheet.top[positions[name]]))
    }

    def take(column: tuple[str, pa.ChunkedArray]) -> pa.Array:
        name, cells = column
        if cells.type == pa.float64():
            counts = Counter({Form.DECIMAL_POINT: len(cells) - cells.null_count})
            survey = Survey(name, counts, {Form.DECIMAL_POINT: plain[name]}, {"": plain[name]})
        else:
            cells = _coded(cells.combine_chunks())
            repeats = np.bincount(cells.indices.to_numpy())
            survey = Survey.of(name, cells.dictionary, repeats, wanted[name].is_factor)
        surveys[name] = add(surveys.get(name), survey)
        return cells

    for table in sheet.batches([positions[n] for n in names], {positions[n] for n in plain}):
        n_rows += len(table)
        if names and len(table):
            taken = each(take, list(zip(names, table.columns, strict=True)), len(table))
            text.append(pa.table(taken, names=names))
    return n_rows


def _plain_decimal(cells: list[str]) -> str | None:
    """One whose point must be a decimal mark, if all are plain numbers or missing."""
    if not all(cell in MISSING_TEXT or _PLAIN.fullmatch(cell) for cell in cells):
        return None
    return next((cell for cell in cells if "." in cell and not _UNCLEAR.fullmatch(cell)), None)


def _coded(cells: pa.Array) -> pa.DictionaryArray:
    coded = cells.dictionary_encode()
    return pa.DictionaryArray.from_arrays(coded.indices, tidied(coded.dictionary), safe=False)


def _glance(cells: list[str]) -> Survey:
    return Survey.of("", pa.array(cells, pa.string()), np.ones(len(cells), int))
