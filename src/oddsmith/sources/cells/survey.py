"""What a column of text cells means, decided from all of them."""

import functools
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InputError, notify
from oddsmith.sources.cells import spellings
from oddsmith.sources.cells.spellings import Form
from oddsmith.sources.raw import MISSING_TEXT, Kind, Reading

FEW_WORDS = 5
FEW_VALUES = 20

_SHOWN_BY = {
    "decimal": {Form.DECIMAL_POINT: ".", Form.DECIMAL_COMMA: ","},
    "dates": {Form.DAY_FIRST: "day-first", Form.MONTH_FIRST: "month-first"},
}
_LEFT_OPEN_BY = {
    "decimal": {
        Form.POINT_OR_THOUSANDS: "its point may mark decimals or thousands",
        Form.COMMA_OR_THOUSANDS: "its comma may mark decimals or thousands",
    },
    "dates": {Form.DAY_OR_MONTH: "it may start with the day or with the month"},
}
_DECIMALS = {*_SHOWN_BY["decimal"], *_LEFT_OPEN_BY["decimal"]}
_FORMS: dict[Kind, set[Form]] = {
    "number": {Form.WHOLE, Form.ZERO_LED, Form.LONG, Form.UNMARKED, *_DECIMALS},
    "time": {Form.YEAR_FIRST, Form.NAMED_MONTH, *_SHOWN_BY["dates"], *_LEFT_OPEN_BY["dates"]},
    "boolean": {Form.TRUTH},
}
_NOUNS = {"number": "a number", "time": "a date", "boolean": "true or false"}
_TWO_CAPITALS = re.compile("[A-Z]{2}")
_CODE = re.compile(r"\d+[A-Ja-j]|[A-Za-z]{1,2}\d+")
_LEVEL = re.compile(r"[^\W\d]{4}")
_RANGE = re.compile(r"[<>≤≥]=? ?[\d.]+|[\d.]+ ?(\+|(-|–|to) ?[\d.]+|or (more|less|fewer))")


@dataclass(frozen=True)
class Context:
    """What is known of a column from outside it. The defaults are a dataframe's.

    `locate` goes from a column's name and a cell to such as "data.csv, line 7".
    """

    options: Reading = field(default_factory=Reading)  # the conventions that the user has set
    neighbours: Callable[[], Collection[Form]] = tuple  # the forms in the table's other columns
    changed: Collection[Form] = ()  # those of them that go against the training data
    has_points: Collection[Form] = tuple(_LEFT_OPEN_BY["decimal"])  # what the format settles
    locate: Callable[[str, str], str] | None = None


@dataclass
class Survey:
    """A tally of one column's cells by form, with a witness of each. Surveys add up."""

    name: str
    counts: Counter[Form] = field(default_factory=Counter)
    witnesses: dict[Form, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # with a witness. A bare number's is ""
    some: dict[Form, set[str]] = field(default_factory=dict)  # enough to tell if they are few
    only_codes: bool = True  # whether every word is two capitals, as for countries

    @classmethod
    def of(cls, name: str, distinct: pa.Array, repeats: Any, every: bool = False) -> "Survey":
        """From tidy cells and their counts. With `every`, all distinct decimals are kept."""
        survey, repeats = cls(name), pa.array(repeats)
        for form, fits, units in spellings.sort(distinct):
            cells = distinct.filter(fits)
            survey.counts[form] = pc.sum(repeats.filter(fits)).as_py()
            survey.witnesses[form] = cells[0].as_py()
            whole = form is Form.MISSING or (every and form in _DECIMALS)
            survey.some[form] = set((cells if whole else cells[: FEW_VALUES + 1]).to_pylist())
            if form in _FORMS["number"]:
                survey.units |= spellings.units_of(cells) if units else {"": cells[0].as_py()}
            elif form is Form.WORD:
                survey.only_codes = all(_TWO_CAPITALS.fullmatch(cell.as_py()) for cell in cells)
        return survey

    def __add__(self, other: "Survey") -> "Survey":
        some = {form: cells | self.some.get(form, set()) for form, cells in other.some.items()}
        return Survey(
            self.name,
            self.counts + other.counts,
            other.witnesses | self.witnesses,
            other.units | self.units,
            self.some | some,
            self.only_codes and other.only_codes,
        )

    @property
    def forms(self) -> set[Form]:
        return self.counts.keys() - {Form.MISSING}

    @property
    def evidence(self) -> set[Form]:
        """What this column shows its neighbours of the table's conventions."""
        return set() if self.forms & {Form.WORD, Form.MEASURE} else self.forms

    def against(self, learnt: Reading) -> set[Form]:
        """The forms here that are not written as the training data were."""
        return {
            form
            for option, ways in _SHOWN_BY.items()
            for form, way in ways.items()
            if form in self.counts and getattr(learnt, option) not in (None, way)
        }

    def cells(self, *forms: Form) -> set[str]:
        return {cell for form in forms for cell in self.some.get(form, ())}

    def decide(self, wanted: Reading, context: Context) -> Reading:
        """Complete `wanted`, or say which cell stands in the way."""
        kind = wanted.kind or self._kind(wanted.is_factor, context)
        bits = {Form.WHOLE} if wanted.kind and self.cells(Form.WHOLE) <= {"0", "1"} else set()
        strays = self.forms - _FORMS.get(kind, self.forms) - (bits if kind == "boolean" else set())
        if kind == "text" or (strays and wanted.is_factor):
            return replace(wanted, kind="text") if wanted.kind else self.as_text(wanted)
        if strays:
            raise InputError(self._stray(strays, kind, bool(wanted.kind), context))
        try:
            if kind == "number":
                self._require_one_unit(context)
                return replace(wanted, kind=kind, decimal=self._settle("decimal", wanted, context))
            return replace(wanted, kind=kind, dates=self._settle("dates", wanted, context))
        except InputError:
            if wanted.is_factor and not wanted.kind:
                return self.as_text(wanted)
            raise

    def convert(self, cells: pa.Array, reading: Reading, context: Context) -> pa.Array:
        """The values of cells that were surveyed, by what was decided."""
        kind = reading.kind
        missing = MISSING_TEXT - reading.levels if kind == "text" else self.cells(Form.MISSING)
        cells = pc.if_else(pc.is_in(cells, pa.array(list(missing), pa.string())), None, cells)
        if kind == "number":
            units, whole = self.units.keys() - {""}, self.forms == {Form.WHOLE}
            return spellings.to_numbers(cells, reading.decimal, units, whole)
        if kind != "time":
            return cells if kind == "text" else cells.cast(pa.bool_())
        times = spellings.to_times(cells, reading.dates)
        if impossible := cells.filter(times.is_null()).drop_null():
            cell = self._describe(impossible[0].as_py(), context)
            raise InputError(f"{cell} is not a date that exists. Correct it.")
        return times

    def _kind(self, is_factor: bool, context: Context) -> Kind:
        if not (forms := self.forms):
            return "number" if self.cells(Form.MISSING) <= MISSING_TEXT else "text"
        if forms == {Form.LONG} or (is_factor and self._would_lose_levels()):
            return "text"  # a float would lose an identifier's last digits
        count, say = self._count(forms), (lambda _: None) if is_factor else notify
        kind = max(_FORMS, key=lambda kind: self._count(_FORMS[kind]))
        strays, share = forms - _FORMS[kind], self._count(_FORMS[kind]) / count
        rare = self.counts[Form.ZERO_LED] < 0.01 * count
        if Form.ZERO_LED in forms and not (rare and forms & _DECIMALS and not strays):
            if rare or forms & _DECIMALS:
                say(f"{self._cite({Form.ZERO_LED}, context)} has a leading zero, so it is text.")
            return "text"
        if not strays:
            return kind
        words, few = self.cells(*strays), len(self.cells(*forms)) <= min(FEW_VALUES, count / 2)
        if few and all(map(_RANGE.fullmatch, words)):  # as in 0, 1, 2 and 3+
            return "text"
        is_typed = share >= 0.9 or (share >= 0.5 and len(words) <= FEW_WORDS)
        if is_typed and not self._are_meant(strays, few):
            return kind
        if share + self.counts[Form.MEASURE] / count >= 0.2:
            say(f"{self._cite(strays, context)} is not {_NOUNS[kind]}, so the column is text.")
        return "text"

    def _are_meant(self, strays: set[Form], few: bool) -> bool:
        """Among `few` values a word is one more, and among whole numbers 136A is a code."""
        words, count = self.cells(*strays), self._count(strays)
        if any(word.startswith("#") for word in words):  # a spreadsheet's error
            return False
        if few and (count > len(words) or all(map(_LEVEL.match, words))):
            return True
        among_whole = self.forms - strays == {Form.WHOLE}
        return among_whole and count > 1 and all(map(_CODE.fullmatch, words))

    def _would_lose_levels(self) -> bool:
        """As numbers, "10%" would lose its name, "None" its rows, a long code its last digits,
        and "1.10" its difference from "1.1"."""
        decimals = [cell for cell in self.cells(*_DECIMALS) if not cell.endswith(".0")]
        return bool(
            self.units.keys() - {""}
            or self.cells(Form.MISSING) - MISSING_TEXT
            or self.forms & {Form.LONG, Form.UNMARKED}
            or any(len(cell) > sys.float_info.dig for cell in self.cells(Form.WHOLE))
            or len({cell.rstrip("0") for cell in decimals}) < len(decimals)
        )

    def as_text(self, wanted: Reading) -> Reading:
        if "NA" in self.cells(Form.MISSING) and self.forms == {Form.WORD} and self.only_codes:
            notify(
                f"Column {self.name!r} holds codes of two capitals, so 'NA' is read as one of "
                "them. Leave a cell empty to mark it as missing."
            )
            return replace(wanted, kind="text", levels=frozenset({"NA"}))
        return replace(wanted, kind="text")

    def _stray(self, strays: set[Form], kind: Kind, given: bool, context: Context) -> str:
        if given and not context.locate:
            things = {"number": "numbers", "time": "dates"}.get(kind, _NOUNS[kind])
            return (
                f"Column {self.name!r} must hold {things}, but it holds {self._witness(strays)!r}."
            )
        problem = f"{self._cite(strays, context)} is not {_NOUNS[kind]}"
        if given:
            return f"{problem}. Correct it, or leave the cell empty."
        remedy = "--categorical or --drop" if context.locate else "`categorical` or `drop`"
        return (
            f"{problem}, unlike {self._count(_FORMS[kind]):,} other cells there. Correct it or "
            f"leave the cell empty; or name the column with {remedy}."
        )

    def _require_one_unit(self, context: Context) -> None:
        """A currency's sign may be left out. Without a percent sign, 5 could be 5% or 500%."""
        units = {unit: cell for unit, cell in self.units.items() if unit or "%" in self.units}
        if len(units) > 1:
            one, other, *_ = units.values()
            raise InputError(
                f"{self._describe(one, context)} is in another unit than {other!r}. Write the "
                "whole column in one."
            )

    def _settle(self, option: str, wanted: Reading, context: Context) -> Any:
        """The user's choice, or else the column's. A cell that could be read either way follows
        the training data, and never a neighbour against them."""
        ways, doubts = _SHOWN_BY[option], _LEFT_OPEN_BY[option]
        shown = {way: form for form, way in ways.items() if form in self.counts}
        if len(shown) > 1:
            one, other = (self.witnesses[form] for form in shown.values())
            raise InputError(
                f"{self._describe(one, context)} is written in another way than {other!r}. "
                "Write the whole column in one way."
            )
        if chosen := getattr(context.options, option):
            if against := [form for way, form in shown.items() if way != chosen]:
                raise InputError(
                    f"{self._cite(against, context)} does not fit --{option} {chosen!r}."
                )
            return chosen
        if not (unsure := [form for form in doubts if form in self.counts]):
            return next(iter(shown), None)
        usual = "." if any(form in context.has_points for form in unsure) else None
        learnt = getattr(wanted, option) or (wanted.kind and usual)
        others = context.changed if learnt else () if shown else context.neighbours()
        hints = set(shown) or {way for form, way in ways.items() if form in others}
        if assumed := learnt or (None if hints else usual):
            hints.add(assumed)
        if len(hints) == 1:
            return hints.pop()
        fixes = " or ".join(f"--{option} {way!r}" for way in ways.values())
        raise InputError(
            f"{self._cite(unsure[:1], context)} is ambiguous: {doubts[unsure[0]]}"
            + ", and the training data were written in another way" * bool(learnt)
            + (f". Say which with {fixes}." if context.locate else ". Convert the column first.")
        )

    def _count(self, forms: Iterable[Form]) -> int:
        return sum(self.counts[form] for form in forms)

    def _witness(self, forms: Iterable[Form]) -> str:
        return min(self.witnesses[form] for form in forms)

    def _cite(self, forms: Iterable[Form], context: Context) -> str:
        return self._describe(self._witness(forms), context)

    def _describe(self, cell: str, context: Context) -> str:
        place = f"{context.locate(self.name, cell)}: " if context.locate else ""
        return f"{place}{cell if len(cell) <= 60 else cell[:60] + '…'!r} in column {self.name!r}"


def are_of_kind(cells: pa.Array, kind: Kind) -> pa.Array:
    """Which cells spell a value of that kind, or a missing one."""
    forms = {Form.MISSING, *_FORMS[kind]}
    masks = (fits for form, fits, _ in spellings.sort(cells) if form in forms)
    return functools.reduce(pc.or_, masks, pa.repeat(False, len(cells)))
