"""How people write numbers, amounts, truth values and dates, and the values that they mean.

The patterns are in the syntax that Arrow's and Python's regular expressions share.
"""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from enum import Enum

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.sources.raw import PADDING, tidy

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

    MISSING = r"|n/?a|n\.a\.|#n/a|-?nan|nat|<na>|null|none|nil|missing|\\n|[-–—.?]|--"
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
    MEASURE = rf"{_SIGN}\d[\d.,]* [^\d ]{{1,5}}"
    WORD = "(?s:.*)"


_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_FIGURE = rf"{_SIGN}[.,]?\d(?:[\d.,{_SPACES}]*\d)?"
_UNIT = rf"[{_SPACES}]?(?:{_CURRENCY}|%)[{_SPACES}]?"
_AMOUNT = rf"(?:{_SIGN}{_CURRENCY}[{_SPACES}]?{_FIGURE}|{_FIGURE}{_UNIT})"
_AMOUNTS = rf"^(?:{_AMOUNT}|\({_AMOUNT}\))$"  # accountants write a loss in brackets
_MAY_BE_NO_WORD = (
    rf"(?i)^(?:[^a-z]|(?:{_MONTH_NAME} |{_CURRENCY}).*\d"
    rf"|(?:{Form.MISSING.value}|{Form.TRUTH.value}|inf|infinity)$)"
)


def sort(cells: pa.Array) -> Iterator[tuple[Form, pa.Array, bool]]:
    """Each form that occurs, which cells have it, and whether the column has any amounts."""
    left, has_amounts = pc.match_substring_regex(cells, _MAY_BE_NO_WORD), False
    words = pc.invert(left)
    if left.true_count and (amounts := pc.match_substring_regex(cells, _AMOUNTS)).true_count:
        cells, has_amounts = pc.if_else(amounts, _bare(cells), cells), True
    for form in Form:
        if form is Form.WORD or not left.true_count:
            break
        found = pc.match_substring_regex(cells.filter(left), f"(?i)^(?:{form.value})$")
        if found.true_count:
            yield form, (fits := pc.replace_with_mask(left, left, found)), has_amounts
            left = pc.and_not(left, fits)
    if (words := pc.or_(words, left)).true_count:
        yield Form.WORD, words, has_amounts


def units_of(numbers: pa.Array) -> dict[str, str]:
    """Each unit, with a cell that has it. Zero needs none."""
    numbers = numbers.filter(pc.not_equal(numbers, "0"))
    units = pc.replace_substring_regex(numbers, rf"[-+−()\d.,{_SPACES}]|[eE][-+]?\d+$", "")
    return {u.as_py(): numbers[pc.index(units, u).as_py()].as_py() for u in pc.unique(units)}


def _bare(amounts: pa.Array) -> pa.Array:
    signed = pc.replace_substring_regex(amounts, r"^\((.*)\)$", r"-\1")
    return pc.replace_substring_regex(signed, _UNIT, "")


def tidied(cells: pa.Array) -> pa.Array:
    """`tidy` of each. Not every release of Arrow composes accents, so only ASCII is left to it."""
    if pc.string_is_ascii(cells).false_count or pc.match_substring(cells, "\r").true_count:
        return pa.array([cell and tidy(cell) for cell in cells.to_pylist()], pa.string())
    return pc.utf8_trim(cells, PADDING)


def to_numbers(cells: pa.Array, mark: str | None, units: Collection[str], whole: bool) -> pa.Array:
    if units:
        cells = _bare(cells)
    if mark == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    held = pa.int64() if whole and "%" not in units else pa.float64()
    try:
        numbers = cells.cast(held)
    except pa.ArrowInvalid:  # the slower way, for the few columns that need it
        digits = pc.replace_substring_regex(cells, f"[+,{_SPACES}]", "")
        numbers = pc.replace_substring(digits, "−", "-").cast(held)
    return pc.divide(numbers, 100.0) if "%" in units else numbers


def to_times(cells: pa.Array, order: str | None) -> pa.Array:
    """Times without a zone, or moved to UTC. A day that the calendar lacks becomes null."""
    for zone in (None, "UTC"):
        try:
            return cells.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us"))
        except pa.ArrowInvalid:
            continue  # not ISO 8601, or not with this zone
    moments = [cell and _microseconds(cell, order) for cell in cells.to_pylist()]
    return pa.array(moments, pa.timestamp("us"))


_PARTS = re.compile(rf"(\d+|[a-z]+)\W*(\d+|[a-z]+)\W*(\d+){_CLOCK}", re.IGNORECASE)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _microseconds(cell: str, order: str | None) -> int | None:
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
