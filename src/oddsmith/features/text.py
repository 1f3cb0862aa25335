"""Text in a dataframe or a Parquet file, read as the same cells would be in a CSV file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.errors import notify
from oddsmith.features.column import Column
from oddsmith.features.series import from_arrow
from oddsmith.sources.raw import MISSING_TEXT, Reading, tidy

if TYPE_CHECKING:
    from oddsmith.sources.cells import Survey

FEW_CODES = 10


def survey_of(column: Column, reading: Reading) -> tuple["Survey", Any]:
    """With the tidy text of each level, which is null if no row has it."""
    import pyarrow as pa

    from oddsmith.sources.cells import Survey, tidied

    try:
        cells = pa.array(column.levels, pa.string())
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # not all are strings
        cells = pa.array(column.names, pa.string())
    cells, repeats = tidied(cells), column.tally(None)[1:]
    used = repeats > 0
    survey = Survey.of(column.name, cells.filter(used), repeats[used], reading.is_factor)
    return survey, cells.take(pa.array(np.arange(len(used)), mask=~used))


def decide(
    surveys: Mapping[str, "Survey"], wanted: Mapping[str, Reading], labels: str | None
) -> dict[str, Reading]:
    """The column of `labels` stays text, for predictions come back in the user's type. So do a few
    clean whole numbers, which no parser would have left as text by itself."""
    from oddsmith.sources.cells import Context, Form

    context = Context(
        neighbours=lambda: {f for survey in surveys.values() for f in survey.evidence}
    )
    readings = {}
    for name, survey in surveys.items():
        if not survey.counts:  # it has no cells yet, so its type is all that speaks
            continue
        reading = wanted.get(name, Reading())
        is_whole = survey.counts.keys() == {Form.WHOLE} and survey.units.keys() <= {""}
        if name == labels or (is_whole and len(survey.cells(Form.WHOLE)) <= FEW_CODES):
            readings[name] = survey.as_text(reading)
            continue
        if is_whole and not reading.is_factor:
            notify(
                f"Column {name!r} holds whole numbers as text, and is read as numbers. If they "
                "are codes, name it in `categorical`."
            )
        readings[name] = survey.decide(reading, context)
    return readings


def read(column: Column, reading: Reading | None) -> Column:
    """What the column means by `reading`. That concerns only text."""
    if reading is None or reading.kind is None or column.kind != "text":
        return column
    if reading.kind == "text":
        return _tidied(column, reading.levels)

    import pyarrow as pa

    from oddsmith.sources.cells import Context, are_of_kind

    (survey, cells), context = survey_of(column, reading), Context()
    if (found := survey.decide(reading, context)).kind != "text":
        codes = pa.array(column.values, mask=column.values < 0)
        return from_arrow(column.name, survey.convert(cells, found, context).take(codes))
    # A word is a new level of a factor of numbers or dates, and leaves the others as they were.
    is_usual = are_of_kind(cells.fill_null("unused"), reading.kind)
    usual = np.flatnonzero(is_usual.to_numpy(zero_copy_only=False))
    typed = read(replace(column, values=usual), replace(reading, is_factor=False)).coded
    names = np.array(column.names, object)
    names[usual] = np.array([*typed.names, ""], object)[typed.values]
    return _tidied(replace(column, levels=names), reading.levels)


def _tidied(column: Column, levels: frozenset[str]) -> Column:
    """With padding taken off, and what stands for a missing value made one."""
    assert column.levels is not None
    missing, held = MISSING_TEXT - levels, column.levels.tolist()
    if missing.isdisjoint(held) and all(
        type(name) is str and name.isascii() and name.isprintable() and name == name.strip()
        for name in held
    ):
        return column
    names = [name if name in levels else tidy(name) for name in column.names]
    kept = {
        name: code for code, name in enumerate(dict.fromkeys(n for n in names if n not in missing))
    }
    codes = np.array([*(kept.get(name, -1) for name in names), -1], np.int32)
    return replace(column, values=codes[column.values], levels=np.array(list(kept), object))
