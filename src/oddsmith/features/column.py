"""One column of any dataframe, as plain NumPy: numbers with NaN, or codes with their levels."""

import datetime
import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Floats, Mask, Selection
from oddsmith.errors import InputError, listed, notify
from oddsmith.sources.raw import Kind

MIDNIGHT = " 00:00:00"
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")

_FLATTEN = "A feature is a number, a boolean, a time or text. Stack vectors into a matrix."
_SECONDS_A_DAY = 86_400
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def spell(value: object) -> str:
    """A level's name. 1, 1.0 and "1" have the same one, and so have a date and its midnight."""
    if isinstance(value, (float, np.floating)) and value.is_integer():
        return str(int(value))
    name = str(value)
    if name.endswith(MIDNIGHT) and ISO_DATE.fullmatch(name.removesuffix(MIDNIGHT)):
        return name.removesuffix(MIDNIGHT)
    return name[:-2] if name.endswith(".0") and re.fullmatch(r"-?(0|[1-9]\d*)\.0", name) else name


def respell(name: str) -> str:
    """A second try for a name that matches no level: "2.50" as "2.5", and "TRUE" as "True"."""
    if re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", name):
        return spell(float(name))
    return name.capitalize() if name.lower() in ("true", "false") else name


def days_of(moments: Any) -> Floats:
    """Since 1970, from anything that NumPy takes for dates."""
    since = np.array(moments, "datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(since / np.timedelta64(1, "D"))


def _dates(days: Floats) -> NDArray[Any]:
    moments = np.rint(days * (_SECONDS_A_DAY * 1e6)).astype("datetime64[us]")
    return np.array(list(map(spell, moments.tolist())), object)


def mention_respellings(column: str, levels: Sequence[str]) -> None:
    plain = Counter(
        unicodedata.normalize("NFKC", level).casefold().strip(" .") for level in levels[:1000]
    )
    if twice := [text for text, count in plain.items() if count > 1 and len(text) > 2]:
        notify(
            f"Column {column!r} spells {listed(twice)} in more than one way, and each is a "
            "level of its own."
        )


def in_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, and anything else as text."""
    ordered = sorted(names)
    try:
        return sorted(ordered, key=float)
    except ValueError:
        return ordered


@dataclass
class Column:
    """With `levels`, the values are codes and −1 is a gap. Times are days since 1970."""

    name: str
    kind: Kind
    values: NDArray[Any]
    levels: NDArray[Any] | None = None
    ordered: bool = False
    exact: "Column | None" = None  # as codes, for whole numbers that a float would merge
    dated: bool = False  # whether its times are on the calendar, and so no durations

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Selection | Mask) -> "Column":
        return replace(self, values=self.values[rows], exact=self.exact and self.exact[rows])

    def gaps(self) -> Mask:
        return np.asarray(np.isnan(self.values) if self.levels is None else self.values < 0)

    @functools.cached_property
    def has_gaps(self) -> bool:
        if not len(self) or (self.levels is None and self.values.dtype.kind != "f"):
            return False
        least = self.values.min()
        return bool(math.isnan(least) if self.levels is None else least < 0)

    @functools.cached_property
    def coded(self) -> "Column":
        """The same column as codes."""
        if self.levels is not None:
            return self
        if self.exact is not None:
            return self.exact
        levels, codes = _factorise(self.values)
        if self.dated:
            levels = _dates(levels)
        elif self.kind == "boolean":
            levels = levels.astype(bool)
        return Column(self.name, self.kind, codes, levels)

    @functools.cached_property
    def names(self) -> list[str]:
        """Those of the levels."""
        levels = self.coded.levels
        assert levels is not None
        return [
            spell(level) for level in (levels if levels.dtype == np.float32 else levels.tolist())
        ]

    def numbers(self) -> NDArray[Any]:
        """The values, where numbers are needed. Text that is all numerals will do."""
        if self.levels is None:
            return self.values
        numbers = np.full(len(self.levels) + 1, np.nan)
        for code in np.unique(self.values[self.values >= 0]):
            try:
                numbers[code] = float(self.levels[code])
            except (TypeError, ValueError):
                raise InputError(
                    f"Column {self.name!r} must hold numbers, but it holds {self.names[code]!r}."
                ) from None
        return numbers.take(self.values)

    def tally(self, weight: NDArray[Any] | None) -> NDArray[Any]:
        """The weight of the gaps, then that of each level."""
        coded = self.coded
        assert coded.levels is not None
        if weight is None and len(coded.levels) == 2 and not coded.has_gaps:
            second = np.count_nonzero(coded.values)
            return np.array([0, len(self) - second, second])
        return np.bincount(np.add(coded.values, 1, dtype=np.intp), weight, len(coded.levels) + 1)


def _factorise(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sorted distinct values, and codes. The usual cases need no sort of the rows."""
    if len(values) and values.dtype.kind in "fiub":
        low, high = values.min(), values.max()
        upper = values == high
        if low < high and np.count_nonzero(upper) + np.count_nonzero(values == low) == len(values):
            return np.array([low, high]), upper.view(np.int8)
        if float(high) - float(low) < 2**16 and abs(float(low)) < 2**53:
            steps = values.astype(np.intp)
            if values.dtype.kind != "f" or (steps == values).all():
                steps -= int(low)
                seen = np.bincount(steps) > 0
                levels = (np.flatnonzero(seen) + int(low)).astype(values.dtype)
                return levels, (np.cumsum(seen, dtype=np.int32) - 1)[steps]
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) and values.dtype.kind == "f" and np.isnan(levels[-1]):
        return levels[:-1], np.where(codes == len(levels) - 1, -1, codes)
    return levels, codes


def column_of(name: str, values: Any) -> Column:
    """From a NumPy vector, or a series of any dataframe library."""
    if not isinstance(values, np.ndarray):
        return _from_series(name, values)
    if (kind := values.dtype.kind) in "fiub":
        return Column(name, "boolean" if kind == "b" else "number", values)
    if kind == "c":
        raise InputError(f"Complex data not supported, in {name!r}.")
    if kind in "US":
        levels, codes = _factorise(values)
        return Column(name, "text", codes, levels)
    return _from_objects(name, values.tolist())


def _from_series(name: str, series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    if dtype.is_numeric() and dtype != nw.Decimal and (values := series.to_numpy()).dtype != object:
        column = Column(name, "number", values)
        if dtype.is_integer() and values.dtype.kind == "f" and (np.abs(values) >= 2**53).any():
            levels, present = np.unique(series.drop_nulls().to_numpy(), return_inverse=True)
            codes = np.full(len(values), -1)
            codes[~column.gaps()] = present
            column.exact = Column(name, "number", codes, levels)
        return column
    if dtype == nw.Object:
        gaps = series.is_null().to_list()
        return _from_objects(
            name, [None if gap else v for v, gap in zip(series, gaps, strict=True)]
        )

    import pyarrow as pa

    array = series.to_arrow()
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    held = array.type
    if pa.types.is_temporal(held):
        ticks = array.view(pa.int64() if held.bit_width == 64 else pa.int32())
        unit = getattr(held, "unit", "ms")
        a_day = 1 if pa.types.is_date32(held) else _SECONDS_A_DAY * _TICKS_A_SECOND[unit]
        days = ticks.to_numpy(zero_copy_only=False) / a_day
        return Column(name, "time", days, dated=dtype in (nw.Date, nw.Datetime))
    if dtype.is_numeric() or dtype == nw.Boolean or pa.types.is_null(held):
        values = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return Column(name, "boolean" if dtype == nw.Boolean else "number", values)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        raise InputError(f"Column {name!r} holds {dtype}. {_FLATTEN}")
    ordered = dtype == nw.Enum or bool(getattr(held, "ordered", False))
    array = array.dictionary_encode()
    codes = array.indices
    if codes.null_count or not pa.types.is_signed_integer(codes.type):
        codes = codes.cast(pa.int32()).fill_null(-1)
    levels = array.dictionary.to_numpy(zero_copy_only=False)
    return Column(name, "text", codes.to_numpy(), levels, ordered)


def _universal(time: Any) -> Any:
    if getattr(time, "tzinfo", None):
        return time.astimezone(datetime.UTC).replace(tzinfo=None)
    return time if isinstance(time, datetime.date) and time == time else None


def _from_objects(name: str, values: list[Any]) -> Column:
    if nested := {
        type(value).__name__
        for value in values[:100]
        if isinstance(value, list | dict | np.ndarray)
    }:
        raise InputError(f"Column {name!r} holds a {min(nested)} in each cell. {_FLATTEN}")
    present = [value for value in values if value is not None and value == value]
    if all(isinstance(value, Number | np.bool_) for value in present):
        booleans = bool(present) and all(isinstance(value, bool | np.bool_) for value in present)
        numbers = np.array(values)
        numbers = numbers if numbers.dtype.kind in "fiub" else np.array(values, float)
        return Column(name, "boolean" if booleans else "number", numbers)
    if all(isinstance(value, datetime.date) for value in present):
        return Column(name, "time", days_of(list(map(_universal, values))), dated=True)
    first = {spell(value): value for value in reversed(present)}
    code = {spelling: index for index, spelling in enumerate(first)}
    codes = [-1 if value is None or value != value else code[spell(value)] for value in values]
    return Column(name, "text", np.array(codes), np.fromiter(first.values(), object, len(first)))
