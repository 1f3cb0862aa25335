"""Write a stream of tables as CSV or Parquet."""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.atomic import atomic_write
from oddsmith.errors import InputError
from oddsmith.sources.files.formats import DECOMPRESSORS, LOADED_WHOLE, PARQUET

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
_FORMULA = r"^(?:\s*[-=+@]|[\t\r\n])"
_NUMBER = r"^[-+](?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?$"


def write_table(batches: Iterable[pa.Table], path: str | os.PathLike[str] | None) -> None:
    """Write to `path`, in the format of its suffix, or as CSV to standard output.

    The file appears only once it is complete.
    """
    if path is None:
        sys.stdout.flush()
        _write_delimited(iter(batches), sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xls", ".json", *DECOMPRESSORS, *LOADED_WHOLE):
        raise InputError(f"Cannot write {os.fspath(path)}: use .csv, .tsv or .parquet.")
    with atomic_write(path) as stream:
        if suffix in PARQUET:
            _write_parquet(iter(batches), stream)
        else:
            _write_delimited(iter(batches), stream, "\t" if suffix == ".tsv" else ",")


def _write_parquet(batches: Iterator[pa.Table], stream: BinaryIO) -> None:
    import pyarrow.parquet as pq

    first = next(batches, pa.table([], names=[]))
    with pq.ParquetWriter(stream, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch.cast(first.schema))


def _write_delimited(batches: Iterator[pa.Table], stream: BinaryIO, delimiter: str) -> None:
    from pyarrow import csv

    for index, batch in enumerate(batches):
        names = _defused(pa.array(batch.column_names, pa.string())).to_pylist()
        table = pa.table(list(map(_defused, batch.columns)), names=names)
        options = csv.WriteOptions(include_header=index == 0, delimiter=delimiter)
        text = pa.BufferOutputStream()
        try:
            csv.write_csv(table, text, options)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"CSV cannot hold these columns; write Parquet. ({error})") from None
        stream.write(text.getvalue())


def _defused(values: pa.Array) -> pa.Array:
    """Put an apostrophe before any text that a spreadsheet would run."""
    plain = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if plain not in _TEXT_TYPES:
        return values
    text = values.cast(pa.string())
    runs = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
