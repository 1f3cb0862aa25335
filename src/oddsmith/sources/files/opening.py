"""From a path, a glob or a folder to an open table."""

import codecs
import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from oddsmith.errors import InputError, suggestion
from oddsmith.sources.files import formats
from oddsmith.sources.files.layout import Options
from oddsmith.sources.files.sheets import load_sheets, open_sheet
from oddsmith.sources.files.table import FileTable
from oddsmith.sources.files.typed import open_typed
from oddsmith.sources.raw import DateOrder, DecimalMark, Kind, Reading
from oddsmith.sources.threads import some_budget

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_BOOKKEEPING = re.compile(r"(^|[/\\])_[^=/\\]*($|[/\\])")  # such as _SUCCESS, but no partition


def open_table(
    path: str | os.PathLike[str],
    *,
    columns: Collection[str] | None = None,
    kinds: Mapping[str, Kind | Reading] | None = None,
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> FileTable:
    """Open a file, all that match a glob, or a folder of Parquet, as one table.

    Every estimator takes the result as X. Close it, or use it in a `with` block.

    Parameters
    ----------
    path : str or path
        "-" is standard input.
    columns : collection of str, optional
        Only these are typed and can be read. Names that the file lacks are ignored.
    kinds : mapping, optional
        Columns whose kind is given, and not inferred. Names that the file lacks are ignored.
    decimal : {".", ","}, optional
    dates : {"day-first", "month-first"}, optional
        How to read 1.234 and 01/02/2024, for files that do not settle it.
    header : bool, optional
        Whether a row names the columns. Without one they are "column 1" and so on.
    separator, encoding : str, optional
        Those of a text file. The separator " " stands for any run of spaces.
    sheet : str or int, optional
        A worksheet's name, or its position from 1.
    """
    options = _checked(Options(decimal, dates, header, separator, encoding, sheet))
    for kind in (kinds or {}).values():
        _check_choice("kind of column", kind.kind if isinstance(kind, Reading) else kind, Kind)
    with ExitStack() as cleanup:
        table = _open(cleanup.enter_context(rereadable(path)), options, columns, kinds or {})
        table.cleanup.push(cleanup.pop_all())
        return table


def _open(
    given: str, options: Options, columns: Collection[str] | None, kinds: Mapping[str, Any]
) -> FileTable:
    paths = _find(given, options)
    with some_budget(), ExitStack() as cleanup:
        if formats.is_typed(paths[0], given):
            contents = open_typed(paths, given, columns, kinds)
        else:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="oddsmith-")))
            wanted = {n: k if isinstance(k, Reading) else Reading(k) for n, k in kinds.items()}
            contents = load_sheets(paths, columns, wanted, options, scratch)
        if not contents.n_rows:
            raise InputError(f"{given} has column names but no rows.")
        return FileTable(
            given, contents, columns, partial(_open, given, options), cleanup.pop_all()
        )


def column_names(path: str | os.PathLike[str], **options: Any) -> list[str]:
    """The names that `open_table` would find, with the same options. A CSV is not parsed."""
    paths = _find(given := os.fspath(path), checked := _checked(Options(**options)))
    if formats.is_typed(paths[0], given):
        return open_typed(paths, given, (), {}).names
    return [name for name, _ in open_sheet(paths[0], checked).columns]


@contextmanager
def rereadable(path: str | os.PathLike[str]) -> Iterator[str]:
    """The path itself or, for standard input or a pipe, that of a temporary copy."""
    if (given := os.fspath(path)) != "-" and not Path(given).is_fifo():
        yield given
        return
    with tempfile.TemporaryDirectory(prefix="oddsmith-") as folder:
        copy = Path(folder, "standard input" if given == "-" else Path(given).name)
        with (
            nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as stream,
            copy.open("wb") as file,
        ):
            shutil.copyfileobj(stream, file)
        yield str(copy)


def matching_files(given: str) -> list[Path]:
    """In a folder, names that start with a dot or an underscore are no data."""
    if os.path.isdir(pattern := os.path.expanduser(given)):
        inside = glob.glob("**", root_dir=pattern, recursive=True)
        matches = [Path(pattern, name) for name in inside if not _BOOKKEEPING.search(name)]
    else:
        names = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        matches = list(map(Path, names))
    return sorted((path for path in matches if not path.is_dir()), key=str)


def _find(given: str, options: Options) -> list[Path]:
    if not (paths := matching_files(given)):
        problem = "There is no file" if glob.escape(given) == given else "No file matches"
        raise InputError(f"{problem} {'in ' * os.path.isdir(given)}{given}.")
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Save its rows to one first.")
        if not os.access(path, os.R_OK):
            raise InputError(f"There is no permission to read {path}.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
    formats.check(paths, given, options)
    return paths


def _checked(options: Options) -> Options:
    _check_choice("decimal mark", options.decimal, DecimalMark)
    _check_choice("order of dates", options.dates, DateOrder)
    separator = options.separator and _SEPARATORS.get(options.separator, options.separator)
    if separator is not None and not re.fullmatch(r"[\t\x01 !#-~]", separator):
        raise InputError(f"A separator is one plain character, tab or space, not {separator!r}.")
    try:
        "".encode(options.encoding or "utf-8")
        encoding = options.encoding and codecs.lookup(options.encoding).name
    except LookupError:
        raise InputError(f"There is no encoding {options.encoding!r}.") from None
    return replace(options, separator=separator, encoding=encoding)


def _check_choice(what: str, value: str | None, literal: object) -> None:
    if value is not None and value not in get_args(literal):
        raise InputError(f"{value!r} is no {what}. {suggestion(value, get_args(literal))}")
