"""A `Column` from a NumPy vector, or from a series of any dataframe library."""

import datetime
from collections.abc import Mapping
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_series, is_polars_series
from numpy.typing import NDArray

from oddsmith.errors import InputError
from oddsmith.features.column import SECONDS_A_DAY, Column, days_of, factorise, spell

_FLATTEN = "A feature is a number, a boolean, a time or text. Stack vectors into a matrix."
_PLAIN = frozenset({"Float64", "Float32", "Int64", "Int32", "Int8", "Boolean"})
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_bare(values: Any) -> bool:
    """Whether `column_of` takes this series as it is. Wrapping one costs more than reading it."""
    wrapped = isinstance(values, nw.Series)
    return not wrapped and (is_pandas_series(values) or is_polars_series(values))


def series_of(frame: nw.DataFrame[Any], labels: Mapping[str, Any]) -> list[Any]:
    """Some columns, for `column_of`. Their `labels` are by name."""
    native, library = frame.to_native(), frame.implementation
    if library.is_pandas() and 2 * len(labels) > native.shape[1]:  # quicker than by label
        every = {str(label): series for label, series in native.items()}
        return [every[name] for name in labels]
    return list(map((native if library.is_polars() else frame).get_column, labels.values()))


def column_of(name: str, values: Any, from_pandas: bool = False) -> Column:
    """`from_pandas` marks an Arrow column that was a pandas categorical, and so has an order."""
    if isinstance(values, np.ndarray):
        return _from_numpy(name, values)
    native = values.to_native() if isinstance(values, nw.Series) else values
    if is_pandas_series(native):
        return _from_pandas(name, native)
    if is_polars_series(native):
        if str(native.dtype) in _PLAIN and not native.has_nulls():
            return _from_numpy(name, native.to_numpy())
        values = nw.from_native(values, series_only=True)
    if values.dtype == nw.Object:
        return _from_objects(name, values.to_list())
    if values.implementation.is_polars() and values.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        values = values.cast(nw.Float64)
    column = from_arrow(name, values.to_arrow(), from_pandas)
    column.ordered |= values.dtype == nw.Enum
    return column


def _from_numpy(name: str, values: NDArray[Any]) -> Column:
    if (kind := values.dtype.kind) in "fiub":
        return Column(name, "boolean" if kind == "b" else "number", values)
    if kind == "c":
        raise InputError(f"Complex data not supported, in {name!r}.")
    if kind in "US":
        levels, codes = factorise(values)
        return Column(name, "text", codes, levels)
    if kind == "M":
        return Column(name, "time", days_of(values), dated=True)
    return _from_objects(name, values.tolist())


def _from_pandas(name: str, series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubc":
        return _from_numpy(name, series.values)
    if hasattr(series, "sparse"):
        return _from_pandas(name, series.sparse.to_dense())
    if dtype.name == "category":
        categories = dtype.categories
        levels = categories.to_numpy() if categories.dtype.kind in "fiub" else list(categories)
        return _categorical(name, series.cat.codes.to_numpy(), levels, dtype.ordered, True)
    if dtype.name.startswith(("object", "period", "interval")):
        from pandas.api.types import infer_dtype

        if infer_dtype(series) != "string":
            return _from_objects(name, series.astype(object).where(series.notna(), None).tolist())
    import pyarrow as pa

    return from_arrow(name, pa.array(series, from_pandas=True))


def from_arrow(name: str, array: Any, from_pandas: bool = False) -> Column:
    import pyarrow as pa

    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    held, types = array.type, pa.types
    if getattr(getattr(held, "value_type", held), "extension_name", "").startswith("pandas."):
        return _from_pandas(name, pa.table({name: array}).to_pandas()[name])
    if types.is_temporal(held):
        ticks = array.view(pa.int64() if held.bit_width == 64 else pa.int32())
        unit = getattr(held, "unit", "ms")
        a_day = 1 if types.is_date32(held) else SECONDS_A_DAY * _TICKS_A_SECOND[unit]
        dated = types.is_date(held) or types.is_timestamp(held)
        return Column(name, "time", ticks.to_numpy(zero_copy_only=False) / a_day, dated=dated)
    if types.is_integer(held) or types.is_floating(held):
        column = Column(name, "number", values := array.to_numpy(zero_copy_only=False))
        if types.is_integer(held) and array.null_count and (np.abs(values) >= 2**53).any():
            column.exact = _coded(name, "number", array)
        return column
    if types.is_boolean(held) and not array.null_count:
        return Column(name, "boolean", array.to_numpy(zero_copy_only=False))
    if types.is_decimal(held) or types.is_boolean(held) or types.is_null(held):
        # A decimal's text gives the nearest float, which Arrow's own cast can miss.
        exact = array.cast(pa.string()) if types.is_decimal(held) else array
        values = exact.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return Column(name, "boolean" if types.is_boolean(held) else "number", values)
    if held in (pa.string(), pa.large_string(), pa.string_view()):
        return _coded(name, "text", array)
    if not types.is_dictionary(held) or types.is_nested(held.value_type):
        raise InputError(f"Column {name!r} holds {held}. {_FLATTEN}")
    levels = array.dictionary
    levels = levels.to_numpy() if types.is_floating(levels.type) else levels.to_pylist()
    return _categorical(name, _codes(array), levels, held.ordered, from_pandas)


def _coded(name: str, kind: Any, array: Any) -> Column:
    array = array.dictionary_encode()
    return Column(name, kind, _codes(array), array.dictionary.to_numpy(zero_copy_only=False))


def _codes(array: Any) -> NDArray[Any]:
    codes = array.indices
    if codes.null_count or str(codes.type).startswith("u"):
        codes = codes.cast("int32").fill_null(-1)
    return np.asarray(codes.to_numpy())


def _categorical(
    name: str, codes: NDArray[Any], levels: Any, ordered: bool, from_pandas: bool
) -> Column:
    """Pandas keeps the order that it is given. If given none it sorts, which declares nothing."""
    if isinstance(levels, list):
        levels = np.array(list(map(_plain, levels)), object)
    column = Column(name, "text", codes, levels, declared=True)
    column.ordered = ordered or (from_pandas and column.names != sorted(column.names))
    return column


def _plain(label: Any) -> Any:
    """A band, a period or a date goes by its name, which a model file can hold."""
    return label if isinstance(label, str | int | float | np.generic) else spell(label)


def _universal(time: Any) -> Any:
    if getattr(time, "tzinfo", None):
        return time.astimezone(datetime.UTC).replace(tzinfo=None)
    return time if isinstance(time, datetime.date) and time == time else None


def _from_objects(name: str, values: list[Any]) -> Column:
    """Every cell has a say in the column's kind."""
    held = set(map(type, values))
    if nested := [
        kind.__name__ for kind in held if issubclass(kind, list | dict | set | np.ndarray)
    ]:
        raise InputError(f"Column {name!r} holds a {min(nested)} in a cell. {_FLATTEN}")
    present = [value for value in values if value is not None and value == value]
    held = set(map(type, present))
    if all(issubclass(kind, Number | np.bool_) for kind in held):
        booleans = bool(held) and held <= {bool, np.bool_}
        numbers = np.array(values)
        numbers = numbers if numbers.dtype.kind in "fiub" else np.array(values, float)
        return Column(name, "boolean" if booleans else "number", numbers)
    if all(issubclass(kind, datetime.date) for kind in held):
        return Column(name, "time", days_of(list(map(_universal, values))), dated=True)
    if all(issubclass(kind, datetime.timedelta) for kind in held):
        return Column(name, "time", np.array(values, "timedelta64[us]") / np.timedelta64(1, "D"))
    first = {spell(value): _plain(value) for value in reversed(present)}
    code = {spelling: index for index, spelling in enumerate(first)}
    codes = [-1 if value is None or value != value else code[spell(value)] for value in values]
    return Column(name, "text", np.array(codes), np.fromiter(first.values(), object, len(first)))
