"""How people write numbers, truth values, dates and gaps, and the values that they mean.

The patterns are in the syntax that Arrow's and Python's regular expressions share.
"""

import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.sources.files.literals import integers, null_where, strings
from oddsmith.sources.raw import Kind

DecimalMark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]

ARROW_TYPES: dict[Kind, pa.DataType] = {
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "time": pa.timestamp("us"),
    "text": pa.string(),
}

GAPS_IN_TEXT = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>", "\\N"})
"""What programs write for a missing cell. "None" or "-" can be a level, so they are not here."""

_SIGN = "[-+−]?"
_SPACES = " \u00a0\u2009\u202f'’"
_EXPONENT = r"(?:e[-+]?\d+)?"
_GROUPED = rf"[1-9]\d{{0,2}}(?:[{_SPACES}]\d{{3}})+"
_MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_UP_TO_12, _PAST_12, _UP_TO_31 = "(?:0?[1-9]|1[0-2])", r"(?:1[3-9]|2\d|3[01])", r"[0-3]?\d"
_YEAR = r"(?:\d\d)?\d\d"
_CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?"
)


def _decimal(mark: str, thousands: str) -> str:
    western = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+"
    indian = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    whole = rf"(?:\d+|{western}|{indian}|{_GROUPED})"
    return rf"{_SIGN}(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"


def _date(first: str, second: str) -> str:
    # With points the year must be whole, or the version 1.2.10 would be a date.
    return rf"(?:{first}[-/]{second}[-/]{_YEAR}|{first}\. ?{second}\. ?\d{{4}}){_CLOCK}"


class Form(Enum):
    """The shapes of a cell. Each cell has the first that fits it, in any letter case."""

    GAP = r"|n/?a|n\.a\.|#n/a|-?nan|nat|<na>|null|none|nil|missing|\\n|[-–—.?]|--"
    WHOLE = rf"{_SIGN}(?:0|[1-9]\d{{0,17}})"
    ZERO_LED = r"0\d+"
    LONG = r"\d+"
    UNMARKED = rf"{_SIGN}(?:\d+{_EXPONENT}|{_GROUPED}|inf|infinity)"
    POINT_OR_THOUSANDS = rf"{_SIGN}[1-9]\d{{0,2}}\.\d{{3}}"
    COMMA_OR_THOUSANDS = rf"{_SIGN}[1-9]\d{{0,2}},\d{{3}}"
    DECIMAL_POINT = _decimal(".", thousands=",")
    DECIMAL_COMMA = _decimal(",", thousands=".")
    TRUTH = "true|false"
    YEAR_FIRST = rf"\d{{4}}[-/.]{_UP_TO_12}[-/.]{_UP_TO_31}{_CLOCK}"
    DAY_OR_MONTH = _date(_UP_TO_12, _UP_TO_12)
    DAY_FIRST = _date(_PAST_12, _UP_TO_12)
    MONTH_FIRST = _date(_UP_TO_12, _PAST_12)
    NAMED_MONTH = (
        rf"(?:{_UP_TO_31}\.?[- /]?{_MONTH_NAME}[- /]?|{_MONTH_NAME} {_UP_TO_31},? ){_YEAR}{_CLOCK}"
    )
    MEASURE = rf"{_SIGN}(?:[$€£¥₹] ?-?\d[\d.,]*|\d[\d.,]* ?[$€£¥₹%]|\d[\d.,]* [^\d ]{{1,5}})"
    WORD = "(?s:.*)"


SIEVES = [(form, f"(?i)^(?:{form.value})$") for form in Form]
PLAIN_DECIMAL = r"^-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))$"
"""Most cells of a large file are these. Setting them aside spares them the hashing and sieves."""


def to_text(cells: pa.Array, gaps: Collection[str]) -> pa.Array:
    return null_where(pc.is_in(cells, strings(gaps)), cells) if gaps else cells


def to_booleans(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.bool_())


def to_numbers(cells: pa.Array, mark: str, arrow_type: pa.DataType) -> pa.Array:
    if mark == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    try:
        return cells.cast(arrow_type)
    except pa.ArrowInvalid:  # the slower way, for the few columns that need it
        bare = pc.replace_substring_regex(cells, f"[+,{_SPACES}]", "")
        return pc.replace_substring(bare, "−", "-").cast(arrow_type)


def to_times(cells: pa.Array, order: str) -> pa.Array:
    """Times without a zone, or moved to UTC. A day that the calendar lacks becomes null."""
    for zone in (None, "UTC"):
        try:
            return cells.cast(pa.timestamp("us", zone)).cast(ARROW_TYPES["time"])
        except pa.ArrowInvalid:
            continue  # not ISO 8601, or not with this zone
    coded = cells.dictionary_encode()
    moments = [_microseconds(cell, order) for cell in coded.dictionary.to_pylist()]
    impossible = integers(moment is None for moment in moments).cast(pa.bool_())
    times = null_where(impossible, integers(moment or 0 for moment in moments))
    return times.cast(ARROW_TYPES["time"]).take(coded.indices)


_PARTS = re.compile(rf"(\d+|[a-z]+)\W*(\d+|[a-z]+)\W*(\d+){_CLOCK}", re.IGNORECASE)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _microseconds(cell: str, order: str) -> int | None:
    parts = _PARTS.fullmatch(cell.lower())
    if parts is None:
        return None
    day, month, year = parts.group(1, 2, 3)
    if day.isalpha():
        day, month = month, day
    elif len(day) == 4:
        day, year = year, day
    elif order == "month-first" and month.isdigit():
        day, month = month, day
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    if month.isalpha():
        month = str(_MONTHS.index(month[:3]) + 1)
    clock = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}{parts['zone'] or 'Z'}"
    try:
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{clock}")
    except ValueError:
        return None
    return (moment - _EPOCH) // timedelta(microseconds=1)
