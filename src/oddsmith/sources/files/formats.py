"""Which format a file has, the one call that reads each, and a name for those that none does."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from oddsmith.errors import InputError, import_extra
from oddsmith.sources.files.layout import Options

KNOWN = "The formats are CSV, xlsx, Parquet, Arrow, JSON lines, Stata, SPSS and SAS."
PARQUET = (".parquet", ".pq", ".parq")

_OTHER_FORMATS = {
    rb"PAR1": "Parquet, so its name must end in .parquet",
    rb"ARROW1|FEA1|\xff{4}": "Arrow, so its name must end in .arrow",
    rb"\x1f\x8b": "compressed with gzip, so if it is CSV its name must end in .gz",
    rb"PK\x03\x04": "a ZIP archive or a workbook, so its name must end in .zip or .xlsx",
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls). Save it as .xlsx",
    rb"SQLite format": "an SQLite database. Pass a query's result as a dataframe",
    rb"\x89HDF": "HDF5. Pass its table as a dataframe",
    rb"\x93NUMPY": "a NumPy array. Pass the array itself",
    rb"%PDF-": "a PDF document",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "XML or HTML. Save its table as CSV",
    rb"""\s*(\[\s*[\[{]|\{\s*")""": "JSON. Write one object to a line, and name it .jsonl",
    rb"(?i)(%.*\s+)*@relation": "ARFF. Save its table as CSV",
}
_OTHER_SUFFIXES = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "R's own format"),
    **dict.fromkeys((".pkl", ".pickle"), "a pickle, which could run code"),
    ".ods": "an OpenDocument spreadsheet",
    ".xlsb": "a binary workbook",
    ".orc": "ORC",
    ".avro": "Avro",
}


@contextmanager
def _zip_member(path: Path) -> Iterator[Any]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names):,} files, and not one. Unpack it first.")
        with archive.open(names[0]) as member:
            yield member


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: io.BufferedReader(pa.input_stream(path)),
    ".zip": _zip_member,
}


@contextmanager
def unpacked(path: Path) -> Iterator[Any]:
    """A stream of the file's bytes, decompressed if its suffix says so."""
    if (decompress := DECOMPRESSORS.get(path.suffix.lower())) is None:
        with path.open("rb") as stream:
            yield stream
        return
    try:
        with decompress(path) as stream:
            yield stream
    except (
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
        RuntimeError,
    ) as error:
        raise InputError(f"{path} is cut short, damaged or not {path.suffix}. ({error})") from None


def _arrow(path: Path) -> pa.Table:
    from pyarrow import feather

    return feather.read_table(path)


def _json_lines(path: Path) -> pa.Table:
    from pyarrow import json

    with unpacked(path) as stream:
        return json.read_json(stream)


def _statistical(function: str) -> Callable[[Path], pa.Table]:
    def read(path: Path) -> pa.Table:
        pyreadstat = import_extra("pyreadstat", "stat")
        try:
            frame, metadata = getattr(pyreadstat, function)(os.fspath(path))
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise pa.ArrowInvalid(error) from None
        for name, labels in metadata.variable_value_labels.items():
            # A label for only some values, such as 99, does not make an age a factor.
            if frame[name].dropna().isin(labels).all():
                order = list(dict.fromkeys(labels.values()))
                frame[name] = frame[name].map(labels).astype("category").cat.set_categories(order)
        return pa.Table.from_pandas(frame, preserve_index=False)

    return read


LOADED_WHOLE: dict[str, tuple[str, Callable[[Path], pa.Table]]] = {
    **dict.fromkeys((".arrow", ".feather", ".ipc"), ("Arrow", _arrow)),
    ".arrows": ("an Arrow stream", lambda path: pa.ipc.open_stream(path.read_bytes()).read_all()),
    **dict.fromkeys((".jsonl", ".ndjson"), ("JSON lines", _json_lines)),
    ".dta": ("Stata", _statistical("read_dta")),
    **dict.fromkeys((".sav", ".zsav"), ("SPSS", _statistical("read_sav"))),
    ".sas7bdat": ("SAS", _statistical("read_sas7bdat")),
    ".xpt": ("SAS", _statistical("read_xport")),
}


def suffix_of(path: Path) -> str:
    """That of the format, before any for compression."""
    return (path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


def is_workbook(path: Path) -> bool:
    return suffix_of(path) in (".xlsx", ".xlsm")


def is_typed(path: Path, given: str) -> bool:
    """Whether its cells have types of their own. Hive gives a folder's Parquet no suffix."""
    unnamed = not path.suffix and os.path.isdir(os.path.expanduser(given))
    return unnamed or suffix_of(path) in (*PARQUET, *LOADED_WHOLE)


def check(paths: list[Path], given: str, options: Options) -> None:
    """Refuse formats that are not read or do not go together, and options with no effect."""
    typed = is_typed(paths[0], given)
    for path in paths:
        if other := _OTHER_SUFFIXES.get(suffix_of(path)):
            raise InputError(f"{path} is {other}, and is not read. {KNOWN}")
        if is_typed(path, given) != typed:
            raise InputError(f"{path} and {paths[0]} are of formats that cannot make one table.")
        packed = path.suffix.lower() in DECOMPRESSORS
        if packed and (typed or is_workbook(path)) and suffix_of(path) not in (".jsonl", ".ndjson"):
            raise InputError(f"Only CSV and JSON lines are read compressed. Unpack {path} first.")
    if not typed and os.path.isdir(os.path.expanduser(given)):
        pattern = os.path.join(given, f"*{paths[0].suffix}")
        raise InputError(f"{given} is no folder of Parquet. Give a pattern, such as {pattern!r}.")
    unused = ["separator", "encoding"] if typed or is_workbook(paths[0]) else []
    unused += ["sheet"] * (not is_workbook(paths[0])) + ["header"] * typed
    for option in unused:
        if getattr(options, option) is not None:
            raise InputError(f"--{option} has no effect on {paths[0]}.")


def refuse_other_formats(path: Path, start: bytes) -> None:
    """For a file that would otherwise be taken for CSV."""
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, start[:4096]):
            raise InputError(f"{path} is {what}.")


def refuse_other_text(path: Path, rows: list[list[str]], aligned: bool) -> None:
    """`aligned` is whether no separator was found, so that spaces may be what parts the cells."""
    counts = [len(words) for row in rows if aligned and (words := "".join(row).split())]
    if len(counts) > 1 and min(counts) > 1 and len(set(counts[1:])) == 1:
        raise InputError(
            f"{path} seems to have columns that are separated by spaces. Read it with "
            "--separator space, or if it has only one column, --separator ','."
        )
