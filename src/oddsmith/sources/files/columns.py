"""What a column of text cells means, decided from all of them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InputError, notify
from oddsmith.sources.files import spellings
from oddsmith.sources.files.layout import Place
from oddsmith.sources.files.literals import first_true, strings
from oddsmith.sources.files.spellings import Form
from oddsmith.sources.raw import Kind

Reader = Callable[[pa.Array], pa.Array]

FEW_WORDS = 5


@dataclass(frozen=True)
class Convention:
    """A choice between two ways of writing, which some cells show and others leave open."""

    option: str
    shown_by: dict[Form, str]
    left_open_by: dict[Form, str]


DECIMAL = Convention(
    "--decimal",
    {Form.DECIMAL_POINT: ".", Form.DECIMAL_COMMA: ","},
    {
        Form.POINT_OR_THOUSANDS: "its point may mark decimals or thousands",
        Form.COMMA_OR_THOUSANDS: "its comma may mark decimals or thousands",
    },
)
DATES = Convention(
    "--dates",
    {Form.DAY_FIRST: "day-first", Form.MONTH_FIRST: "month-first"},
    {Form.DAY_OR_MONTH: "it may start with the day or with the month"},
)

_DIGITS = {Form.WHOLE, Form.ZERO_LED, Form.LONG}
_FORMS: dict[Kind, set[Form]] = {
    "number": {*_DIGITS, Form.UNMARKED, *DECIMAL.shown_by, *DECIMAL.left_open_by},
    "time": {Form.YEAR_FIRST, Form.NAMED_MONTH, *DATES.shown_by, *DATES.left_open_by},
    "boolean": {Form.TRUTH},
}
_NOUNS: dict[Kind, str] = {"number": "a number", "time": "a date", "boolean": "true or false"}


@dataclass(frozen=True)
class Context:
    """What is known of a column's conventions from outside it."""

    options: dict[str, str | None]
    neighbours: Callable[[], Collection[Form]]
    """The forms found in the table's other columns. Few files need to ask."""
    comma_separated: bool


@dataclass
class Column:
    """A tally of one column's cells by form, with the first of each form as a witness."""

    name: str
    counts: Counter[Form] = field(default_factory=Counter)
    witnesses: dict[Form, tuple[Place, str]] = field(default_factory=dict)
    gaps: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    """Some distinct words: enough to tell whether they are few."""
    only_codes: bool = True
    """Whether every word is two capitals, as for countries and continents."""
    only_bits: bool = True
    """Whether every whole number is 0 or 1."""

    def survey(self, cells: pa.Array, start: Place) -> None:
        """Take in the next batch of cells."""
        plain = pc.match_substring_regex(cells, spellings.PLAIN_DECIMAL)
        if plain.true_count:
            row = first_true(plain)
            self.counts[Form.DECIMAL_POINT] += plain.true_count
            self.witnesses.setdefault(Form.DECIMAL_POINT, (start.down(row), cells[row].as_py()))
        distinct, repeats = pc.value_counts(cells.filter(pc.invert(plain))).flatten()
        for form, pattern in spellings.SIEVES:
            fits = pc.match_substring_regex(distinct, pattern)
            if not fits.true_count:
                continue
            found = distinct.filter(fits)
            self.counts[form] += pc.sum(repeats.filter(fits)).as_py()
            if form not in self.witnesses:
                row = pc.index(cells, found[0]).as_py()
                self.witnesses[form] = start.down(row), found[0].as_py()
            self._note(form, found)
            if len(found) == len(distinct):
                return
            others = pc.invert(fits)
            distinct, repeats = distinct.filter(others), repeats.filter(others)

    def _note(self, form: Form, distinct: pa.Array) -> None:
        if form is Form.GAP:
            self.gaps.update(distinct.to_pylist())
        elif form is Form.WHOLE:
            self.only_bits &= set(distinct[:3].to_pylist()) <= {"0", "1"}
        elif form in (Form.WORD, Form.MEASURE):
            self.words.update(distinct[: FEW_WORDS + 1].to_pylist())
            if self.only_codes:
                self.only_codes = not pc.match_substring_regex(distinct, "^[A-Z]{2}$").false_count

    def reader(self, kind: Kind | None, context: Context) -> Reader:
        """Decide how to read the column, or say which cell stands in the way."""
        forms = self.counts.keys() - {Form.GAP}
        given, kind = kind, kind or self._infer_kind(forms)
        if kind == "text":
            return partial(spellings.to_text, gaps=self._gaps_in_text(forms))

        bits = {Form.WHOLE} if given == "boolean" and self.only_bits else set()
        if strays := forms - _FORMS[kind] - bits:
            problem = f"{self._cite(strays)} is not {_NOUNS[kind]}"
            if given:
                raise InputError(f"{problem}. Correct it, or leave the cell empty.")
            raise InputError(
                f"{problem}, unlike {self._count(_FORMS[kind]):,} other cells there. Correct it or "
                "leave the cell empty; or name the column with --categorical or --drop."
            )

        convert: Reader = spellings.to_booleans
        if kind == "number":
            whole = forms and forms <= {Form.WHOLE}
            arrow_type = pa.int64() if whole else pa.float64()
            mark = self._settle(DECIMAL, context) or "."
            convert = partial(spellings.to_numbers, mark=mark, arrow_type=arrow_type)
        elif kind == "time":
            convert = partial(spellings.to_times, order=self._settle(DATES, context) or "")
        return lambda cells: convert(spellings.to_text(cells, self.gaps))

    def read(self, reader: Reader, cells: pa.Array, start: Place) -> pa.Array:
        """Apply `reader`. Only now can a date of the right form turn out not to exist."""
        values = reader(cells)
        if pa.types.is_timestamp(values.type) and values.null_count:
            lost = pc.and_not(values.is_null(), pc.is_in(cells, strings(self.gaps)))
            if lost.true_count:
                row = first_true(lost)
                cell = self._describe(start.down(row), cells[row].as_py())
                raise InputError(f"{cell} is not a date that exists. Correct it.")
        return values

    def _infer_kind(self, forms: set[Form]) -> Kind:
        if not forms:
            return "number" if self.gaps <= spellings.GAPS_IN_TEXT else "text"
        if forms == {Form.LONG}:
            return "text"  # identifiers, whose last digits a float would lose
        rare = self.counts[Form.ZERO_LED] < 0.01 * self._count(forms)
        decimals = forms & {*DECIMAL.shown_by, *DECIMAL.left_open_by}
        if Form.ZERO_LED in forms and not (rare and decimals):
            if rare or decimals:
                notify(f"{self._cite({Form.ZERO_LED})} has a leading zero, so the column is text.")
            return "text"

        kind = max(_FORMS, key=lambda kind: self._count(_FORMS[kind]))
        share = self._count(_FORMS[kind]) / self._count(forms)
        if share >= 0.9 or (share >= 0.5 and len(self.words) <= FEW_WORDS):
            return kind
        if share + self.counts[Form.MEASURE] / self._count(forms) >= 0.2:
            stray = self._cite(forms - _FORMS[kind])
            notify(f"{stray} is not {_NOUNS[kind]}, so the column is read as text.")
        return "text"

    def _gaps_in_text(self, forms: set[Form]) -> set[str]:
        gaps = self.gaps & spellings.GAPS_IN_TEXT
        if "NA" in gaps and forms == {Form.WORD} and self.only_codes:
            notify(
                f"Column {self.name!r} holds codes of two capitals, so 'NA' is read as one of "
                "them. Leave a cell empty to mark it as missing."
            )
            gaps.remove("NA")
        return gaps

    def _settle(self, convention: Convention, context: Context) -> str | None:
        shown = {way: form for form, way in convention.shown_by.items() if form in self.counts}
        if len(shown) > 1:
            one, other = (self.witnesses[form] for form in shown.values())
            raise InputError(
                f"{self._describe(*one)} is written in another way than {other[1]!r} "
                f"({other[0]}). Write the whole column in one way."
            )
        if chosen := context.options[convention.option]:
            if against := [form for way, form in shown.items() if way != chosen]:
                raise InputError(
                    f"{self._cite(against)} does not fit {convention.option} {chosen!r}."
                )
            return chosen
        open_forms = [form for form in convention.left_open_by if form in self.counts]
        if shown or not open_forms:
            return next(iter(shown), None)

        hints = {way for form, way in convention.shown_by.items() if form in context.neighbours()}
        if context.comma_separated and Form.POINT_OR_THOUSANDS in open_forms:
            hints.add(".")
        if len(hints) == 1:
            return hints.pop()
        fixes = " or ".join(f"{convention.option} {way!r}" for way in convention.shown_by.values())
        raise InputError(
            f"{self._cite(open_forms[:1])} is ambiguous: "
            f"{convention.left_open_by[open_forms[0]]}. Say which with {fixes}."
        )

    def _count(self, forms: Iterable[Form]) -> int:
        return sum(self.counts[form] for form in forms)

    def _cite(self, forms: Iterable[Form]) -> str:
        witnesses = (self.witnesses[form] for form in forms)
        return self._describe(*min(witnesses, key=lambda witness: (witness[0].row, witness[1])))

    def _describe(self, place: Place, cell: str) -> str:
        shortened = cell if len(cell) <= 60 else f"{cell[:60]}…"
        return f"{place}: {shortened!r} in column {self.name!r}"
