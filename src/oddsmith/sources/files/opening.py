"""From a path or a glob to an open table."""

import glob
import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

from oddsmith.errors import InputError, suggestion
from oddsmith.sources.files.spellings import DateOrder, DecimalMark
from oddsmith.sources.files.table import FileTable, Scan
from oddsmith.sources.raw import Kind
from oddsmith.sources.threads import some_budget


def open_table(
    path: str | os.PathLike[str],
    *,
    columns: Collection[str] | None = None,
    kinds: Mapping[str, Kind] | None = None,
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
) -> FileTable:
    """Open a CSV, TSV, Parquet or xlsx file, or all that match a glob, as one table.

    Parameters
    ----------
    path : str or path
        A file, or a pattern whose matches are read in sorted order.
    columns : collection of str, optional
        Only these are typed and can be read. Names that the file lacks are ignored.
    kinds : mapping, optional
        Columns whose kind is given, and not inferred. Names that the file lacks are ignored.
    decimal : {".", ","}, optional
        The decimal mark, for files that do not settle it.
    dates : {"day-first", "month-first"}, optional
        How to read 01/02/2024, for files that do not settle it.

    Returns
    -------
    FileTable
        Close it, or use it in a `with` block, to remove its temporary files.
    """
    kinds = kinds or {}
    _check_choices("decimal mark", {decimal}, DecimalMark)
    _check_choices("order of dates", {dates}, DateOrder)
    _check_choices("kind of column", set(kinds.values()), Kind)
    given = os.fspath(path)
    paths = _find(given)
    wanted = None if columns is None else set(columns)

    scan: Scan
    with some_budget(), ExitStack() as cleanup:
        if _all_parquet(paths):
            from oddsmith.sources.files.parquet import open_parquet

            names, n_rows, scan = open_parquet(paths, wanted, kinds)
        else:
            from oddsmith.sources.files.sheets import load_sheets

            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="oddsmith-")))
            names, n_rows, scan = load_sheets(paths, wanted, kinds, decimal, dates, scratch)
        if not n_rows:
            raise InputError(f"{given} has column names but no rows.")
        readable = [name for name in dict.fromkeys(names) if wanted is None or name in wanted]
        return FileTable(given, names, n_rows, readable, scan, cleanup.pop_all())


def column_names(path: str | os.PathLike[str]) -> list[str]:
    """The names that `open_table` would find. A CSV is not parsed for them."""
    paths = _find(os.fspath(path))
    if not _all_parquet(paths):
        from oddsmith.sources.files.sheets import delimited_names

        if names := delimited_names(paths[0]):
            return names
    with open_table(path, columns=()) as table:
        return table.names


def _check_choices(what: str, values: Collection[str | None], literal: object) -> None:
    for value in values:
        if value is not None and value not in get_args(literal):
            raise InputError(f"{value!r} is no {what}. {suggestion(value, get_args(literal))}")


def _find(given: str) -> list[Path]:
    pattern = os.path.expanduser(given)
    if os.path.isdir(pattern):
        example = os.path.join(given, "*.parquet")
        raise InputError(f"{given} is a folder. Name a file, or a pattern such as {example!r}.")
    matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    paths = [Path(match) for match in sorted(matches) if not os.path.isdir(match)]
    if not paths:
        problem = "There is no file" if glob.escape(given) == given else "No file matches"
        raise InputError(f"{problem} {given}.")
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Save its rows to one first.")
        if not os.access(path, os.R_OK):
            raise InputError(f"There is no permission to read {path}.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
    return paths


def _all_parquet(paths: list[Path]) -> bool:
    others = [path for path in paths if path.suffix.lower() not in (".parquet", ".pq")]
    if 0 < len(others) < len(paths):
        raise InputError(
            f"{others[0]} is not Parquet, unlike other files that the pattern matches."
        )
    return not others
