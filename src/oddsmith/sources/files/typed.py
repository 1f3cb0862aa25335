"""Files whose columns have types of their own. Parquet is streamed, and the rest loaded whole."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InputError
from oddsmith.sources.files.formats import LOADED_WHOLE, suffix_of
from oddsmith.sources.files.table import Contents, check_same_columns, check_width, unrepeated
from oddsmith.sources.raw import Kind, Reading

# Without a buffer Arrow loads a column's whole row group, which can be the whole file.
BUFFER_BYTES = 2**18

_TYPES = {
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "time": pa.timestamp("us"),
    "text": pa.string(),
}
_TEXT = (pa.string(), pa.large_string(), pa.string_view())


def open_typed(
    paths: list[Path],
    given: str,
    columns: Collection[str] | None,
    kinds: Mapping[str, Kind | Reading],
) -> Contents:
    """Only a kind is applied here. A `Reading` concerns text, which is left as in a dataframe."""
    parts = [_Part(path, keys) for path, keys in zip(paths, _partitions(paths, given), strict=True)]
    names, types = parts[0].names, dict[str, pa.DataType]()
    forced = {name: kind for name, kind in kinds.items() if isinstance(kind, str)}
    for part in parts:
        check_width(part.path, len(part.names))
        check_same_columns(part.path, part.names, paths[0], names)
        for name in unrepeated(names, columns):
            own = _as_kind(part.fields[name].type, forced.get(name))
            types[name] = _common_type(types.get(name, own), own, name, part.path)

    def scan(chosen: list[str], rows: int) -> Iterator[pa.Table]:
        for part in parts:
            for arrays in part.scan(chosen, rows):
                cast = (
                    _cast(a, types[n], n, part.path) for a, n in zip(arrays, chosen, strict=True)
                )
                yield pa.table(list(cast), names=chosen, metadata=parts[0].metadata)

    readings = {name: Reading(kind) for name, kind in forced.items()}
    undecided = {name for name, held in types.items() if held in _TEXT} - forced.keys()
    return Contents(names, sum(part.n_rows for part in parts), scan, readings, undecided)


class _Part:
    """One file. `keys` are the columns that its folders' names stand for."""

    def __init__(self, path: Path, keys: dict[str, pa.Scalar]) -> None:
        self.path, self._whole = path, None
        self._format, load = LOADED_WHOLE.get(suffix_of(path), ("Parquet", None))
        with self._reading():
            if load:
                self._whole = load(path)
                schema, self.n_rows = self._whole.schema, len(self._whole)
            else:
                with self._parquet() as file:
                    schema, self.n_rows = file.schema_arrow, file.metadata.num_rows
        self._keys = {name: key for name, key in keys.items() if name not in schema.names}
        fields = [
            f for f in schema if not re.fullmatch(r"__(index_level_\d+|null_dask_index)__", f.name)
        ]
        fields += [pa.field(name, key.type) for name, key in self._keys.items()]
        self.names, self.metadata = [field.name.strip() for field in fields], schema.metadata
        self.fields = dict(zip(self.names, fields, strict=True))

    def scan(self, names: list[str], rows: int) -> Iterator[list[pa.Array]]:
        wanted = [self.fields[name].name for name in names]
        for batch in self._batches([name for name in wanted if name not in self._keys], rows):
            yield [
                pa.repeat(self._keys[name], len(batch)) if name in self._keys else batch[name]
                for name in wanted
            ]

    def _batches(self, columns: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        if self._whole is not None:
            yield from self._whole.to_batches(rows)
            return
        with self._reading(), self._parquet() as file:
            yield from file.iter_batches(rows, columns=columns)

    def _parquet(self) -> pa.NativeFile:
        from pyarrow import parquet

        return parquet.ParquetFile(
            self.path, buffer_size=BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            problem = f"is cut short, damaged or not {self._format}"
            raise InputError(f"{self.path} {problem}. ({error})") from None


def _partitions(paths: list[Path], given: str) -> list[dict[str, pa.Scalar]]:
    """Each file's Hive partitions, such as region=north, below the folder that was named."""
    fixed = os.path.expanduser(given)
    depth = len(
        Path(
            fixed if os.path.exists(fixed) else os.path.dirname(re.split(r"[*?[]", fixed)[0])
        ).parts
    )
    pairs = ((f.split("=", 1) for f in path.parts[depth:-1] if "=" in f) for path in paths)
    found = [{unquote(name): unquote(cell) for name, cell in some} for some in pairs]
    columns = {}
    for name in dict.fromkeys(name for keys in found for name in keys):
        cells = [
            None if (cell := keys.get(name)) == "__HIVE_DEFAULT_PARTITION__" else cell
            for keys in found
        ]
        whole = all(
            re.fullmatch(r"0|-?[1-9][0-9]{0,17}", cell) for cell in cells if cell is not None
        )
        columns[name] = pa.array(cells, pa.string()).cast(pa.int64() if whole else pa.string())
    return [{name: values[i] for name, values in columns.items()} for i in range(len(paths))]


def _as_kind(stored: pa.DataType, kind: Kind | None) -> pa.DataType:
    is_already = {
        "number": (pa.types.is_integer, pa.types.is_floating),
        "boolean": (pa.types.is_boolean,),
        "time": (pa.types.is_temporal,),
        "text": (pa.types.is_large_string, pa.types.is_dictionary, pa.types.is_temporal),
    }
    if kind is None or any(test(stored) for test in is_already[kind]):
        return stored
    return _TYPES[kind]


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
        values = pc.if_else(pc.is_nan(values), None, values)
    try:
        return values.cast(target, safe=not pa.types.is_floating(target))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{problem} ({error})") from None
