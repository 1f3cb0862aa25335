"""Parquet files, streamed with the types that they have."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from oddsmith.errors import InputError
from oddsmith.sources.files.literals import null_where
from oddsmith.sources.files.spellings import ARROW_TYPES
from oddsmith.sources.files.table import Scan, check_same_columns, check_width, unrepeated
from oddsmith.sources.raw import Kind

# Without a buffer Arrow loads a column's whole row group, which can be the whole file.
BUFFER_BYTES = 2**18


def open_parquet(
    paths: list[Path], wanted: set[str] | None, kinds: Mapping[str, Kind]
) -> tuple[list[str], int, Scan]:
    """Read the files' footers, for their column names, their length and a way to scan them."""
    names: list[str] = []
    types: dict[str, pa.DataType] = {}
    n_rows = 0
    for path in paths:
        with _opened(path) as file:
            schema, n_rows = file.schema_arrow, n_rows + file.metadata.num_rows
        found = list(map(str.strip, schema.names))
        names = names or found
        check_width(path, len(found))
        check_same_columns(path, found, paths[0], names)
        needed = unrepeated(found) if wanted is None else unrepeated(found) & wanted
        for name, stored in zip(found, schema.types, strict=True):
            if name in needed:
                own = _as_kind(stored, kinds.get(name))
                types[name] = _common_type(types.get(name, own), own, name, path)

    def scan(columns: list[str], rows: int) -> Iterator[pa.Table]:
        for path in paths:
            with _opened(path) as file:
                padded = {name.strip(): name for name in file.schema_arrow.names}
                for batch in file.iter_batches(rows, columns=[padded[name] for name in columns]):
                    arrays = [
                        _cast(batch[padded[name]], types[name], name, path) for name in columns
                    ]
                    yield pa.table(arrays, names=columns)

    return names, n_rows, scan


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with (
            pa.OSFile(str(path)) as source,
            pq.ParquetFile(source, buffer_size=BUFFER_BYTES, pre_buffer=False) as file,
        ):
            yield file
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{path} is cut short, damaged or not Parquet. ({error})") from None


def _as_kind(stored: pa.DataType, kind: Kind | None) -> pa.DataType:
    is_already = {
        "number": (pa.types.is_integer, pa.types.is_floating),
        "boolean": (pa.types.is_boolean,),
        "time": (pa.types.is_temporal,),
        "text": (pa.types.is_large_string, pa.types.is_dictionary, pa.types.is_temporal),
    }
    if kind is None or any(test(stored) for test in is_already[kind]):
        return stored
    return ARROW_TYPES[kind]


def _common_type(earlier: pa.DataType, own: pa.DataType, name: str, path: Path) -> pa.DataType:
    if earlier == own:
        return own
    plain = [each.value_type if pa.types.is_dictionary(each) else each for each in (earlier, own)]
    try:
        schemas = [pa.schema({name: each}) for each in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        raise InputError(
            f"Column {name!r} holds {own} in {path}, but {earlier} in the files before it."
        ) from None


def _cast(values: pa.Array, target: pa.DataType, name: str, path: Path) -> pa.Array:
    if values.type == target:
        return values
    problem = f"Column {name!r} of {path} holds {values.type}, which cannot be read as {target}."
    is_whole, is_real = pa.types.is_integer(values.type), pa.types.is_floating(values.type)
    if is_whole and pa.types.is_timestamp(target):
        raise InputError(problem)  # Arrow would take the numbers for microseconds
    if (is_whole or is_real) and pa.types.is_boolean(target):
        values = values.cast(pa.string())  # only "0" and "1" pass, where any number would
    elif is_real and pa.types.is_string(target):
        values = null_where(pc.is_nan(values), values)
    try:
        return values.cast(target, safe=not pa.types.is_floating(target))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{problem} ({error})") from None
