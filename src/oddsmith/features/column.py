"""One column of any dataframe, as plain NumPy: numbers with NaN, or codes with their levels."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Floats, Mask, Selection
from oddsmith.errors import InputError, listed, notify
from oddsmith.sources.raw import Kind, tidy

MISSING = "(missing)"
MIDNIGHT = " 00:00:00"
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")

_OLD_BAND = re.compile(r"{'left': (.+), 'right': (.+)}")  # pandas' intervals, in old model files
_TRUTHS = {"False": "0", "True": "1", "0": "False", "1": "True"}
SECONDS_A_DAY = 86_400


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


def level_codes(levels: Sequence[str]) -> dict[str, int]:
    """Each level's position by its name, and by what another container would make of that name:
    "2.50" is 2.5 there, "007" is 7, and "TRUE" is true or 1."""
    codes = {level: code for code, level in enumerate(levels)}
    aliases = {respell(tidy(level)): code for level, code in codes.items()}
    aliases |= {name.lstrip("0") or "0": code for name, code in aliases.items() if name.isdecimal()}
    for band in filter(None, map(_OLD_BAND.fullmatch, levels)):
        aliases |= dict.fromkeys(map(band.expand, (r"(\1, \2]", r"[\1, \2)")), codes[band[0]])
    if aliases.keys() - {MISSING} <= _TRUTHS.keys():
        aliases = {_TRUTHS.get(name, name): code for name, code in aliases.items()} | aliases
    return aliases | codes


def days_of(moments: Any) -> Floats:
    """Since 1970, from anything that NumPy takes for dates."""
    since = np.array(moments, "datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(since / np.timedelta64(1, "D"))


def _dates(days: Floats) -> NDArray[Any]:
    moments = np.rint(days * (SECONDS_A_DAY * 1e6)).astype("datetime64[us]")
    return np.array(list(map(spell, moments.tolist())), object)


def mention_respellings(column: str, levels: Sequence[str], any_length: bool = False) -> None:
    """Short codes, such as "a" and "A", often do differ by case alone."""
    plain = Counter(
        unicodedata.normalize("NFKC", level).casefold().strip(" .") for level in levels[:1000]
    )
    if twice := [
        text
        for text, count in plain.items()
        if count > 1 and (any_length or len(text) > 2 or text in ("y", "n", "no"))
    ]:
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
    """With `levels`, the values are codes and −1 is missing. Times are days since 1970."""

    name: str
    kind: Kind
    values: NDArray[Any]
    levels: NDArray[Any] | None = None
    ordered: bool = False  # whether the user chose the order of the levels
    declared: bool = False  # as a categorical, whose levels are taken as they stand
    exact: "Column | None" = None  # as codes, for whole numbers that a float would merge
    dated: bool = False  # whether its times are on the calendar, and so no durations

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Selection | Mask) -> "Column":
        return replace(self, values=self.values[rows], exact=self.exact and self.exact[rows])

    def missing(self) -> Mask:
        return np.asarray(np.isnan(self.values) if self.levels is None else self.values < 0)

    @functools.cached_property
    def has_missing(self) -> bool:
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
        levels, codes = factorise(self.values)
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

    def text_at(self, row: int) -> str:
        value = self.values[row]
        return f"{value:g}" if self.levels is None else repr(self.names[value])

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
        """The weight of the missing values, then that of each level."""
        coded = self.coded
        assert coded.levels is not None
        if weight is None and len(coded.levels) == 2 and not coded.has_missing:
            second = np.count_nonzero(coded.values)
            return np.array([0, len(self) - second, second])
        return np.bincount(np.add(coded.values, 1, dtype=np.intp), weight, len(coded.levels) + 1)


def factorise(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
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
