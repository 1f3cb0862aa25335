"""Learning a table's encoder: which columns to use, their levels, their means and their bases."""

import contextlib
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.errors import InputError, TooLargeError, listed, notify, suggestion
from oddsmith.features import grouping, leaks
from oddsmith.features.bands import Cutting, learn_bands
from oddsmith.features.bases import BASES, Polynomial
from oddsmith.features.batch import Batch
from oddsmith.features.calls import SIGNS, Variable
from oddsmith.features.centring import centrable, centred
from oddsmith.features.column import (
    ISO_DATE,
    in_order,
    level_codes,
    mention_respellings,
    respell,
    spell,
)
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.formula import Formula, Key
from oddsmith.features.survey import (
    MAX_LEVELS,
    ColumnSurvey,
    Keyed,
    TableSurvey,
    glimpse,
    mean_of,
    means_of,
    survey_nothing,
    survey_table,
)
from oddsmith.features.terms import MISSING, Factor, Indicator, Monotone, Numeric, Term
from oddsmith.features.values import Value
from oddsmith.sources.limits import require_memory
from oddsmith.sources.source import Source

MAX_COEFFICIENTS = 5_000_000


@dataclass(frozen=True)
class Findings:
    """What the summary tells of the columns."""

    missing: dict[str, int] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)  # with the reason
    few_valued: tuple[str, ...] = ()
    telling: tuple[str, ...] = ()

    def announce(self) -> None:
        for name, reason in self.ignored.items():
            notify(
                f"Column {name!r} is left out: {reason}. To use it, name it in a formula or in "
                "`keep`."
            )
        for words in self.telling:
            notify(
                f"{words} alone predicts every target. Check that it is known before the outcome."
            )


@dataclass(frozen=True)
class TableRecipe:
    """What is wanted of a table. `factors` and `keep` are columns that the user named."""

    formula: Formula
    factors: frozenset[str]
    keep: frozenset[str]
    centre_products: bool = False

    def look(self, batch: Batch, as_labels: bool) -> TableSurvey:
        """One chunk's part of the first pass."""
        if not len(batch):
            return survey_nothing(batch, self.formula)
        spans = leaks.target_spans(batch, batch.features, as_labels, glimpse(batch))
        return survey_table(batch, self.formula, self.factors)._replace(spans=spans)

    def find(
        self, batches: Source[Batch], survey: TableSurvey, as_labels: bool, online: bool
    ) -> Findings:
        """A second pass is made only if the first raised a suspicion."""
        columns, spans = survey.columns, survey.spans or Keyed()
        named = self.formula.named | self.factors | self.keep
        free = {name: column for name, column in columns.items() if name not in named}
        # In a short first batch, a long factor differs in nearly every row too.
        ignored = leaks.text_identifiers(free, 1000 if online else leaks.FEWEST_ROWS)
        ignored |= {name: "it has no values" for name, column in free.items() if not column.kind}
        counts = leaks.suspected_counts(free)
        tells = {n: words for n, words in leaks.telling(spans, columns).items() if n not in ignored}
        if counts or tells:
            found, spans = batches.sum(functools.partial(_look_closer, counts, tells, as_labels))
            ignored |= leaks.identifiers(found, columns, as_labels)
            tells = leaks.telling(spans, columns)
        used = {name: column for name, column in columns.items() if name not in ignored}
        return Findings(
            {name: column.missing for name, column in used.items() if column.missing},
            ignored,
            tuple(name for name, column in used.items() if column.few and len(column.few) > 2),
            tuple(words for name, words in tells.items() if name in used),
        )

    def without(self, columns: Collection[str]) -> "TableRecipe":
        if not columns:
            return self
        terms = tuple(term for term in self.formula.terms if set(term.columns).isdisjoint(columns))
        return replace(self, formula=replace(self.formula, terms=terms))

    def encoder(self, batches: Source[Batch], survey: TableSurvey, n_rows: int) -> TableEncoder:
        used = {name: survey.columns[name] for name in self.formula.columns}
        if empty := [name for name, column in used.items() if not column.kind and n_rows]:
            raise InputError(f"Column {listed(empty)} has no values.")
        banded = (v for v in self.formula.variables if v.function == "bin")
        bands = learn_bands(batches, {v: _cutting(v, survey) for v in banded})
        parts = {v: self._part(v, survey) for v in self.formula.variables}
        for variable, (basis, median) in bands.items():  # special values would spoil a mean
            parts[variable] = Numeric(variable.name, variable.inputs, (median,), basis)
        for variable, part in parts.items():
            if isinstance(part, Numeric) and isinstance(part.basis, Polynomial):
                gram = batches.sum(functools.partial(_products, part))
                parts[variable] = replace(part, basis=part.basis.orthonormal(gram))
        fixed = {part.name: part for part in parts.values() if isinstance(part, Factor)}
        groups = self._groups(batches, survey, fixed)
        terms = self._terms(parts, groups)
        grouping.require_distinct(terms)
        if self.centre_products or groups:
            terms = self._with_centred_products(terms, batches, survey)
        numeric = {
            name for part in parts.values() if isinstance(part, Numeric) for name in part.columns
        }
        named = {name for term in terms if term.named for name in term.columns}
        terms += [
            Term((Indicator(name),), named=name in named)
            for name, column in used.items()
            if column.missing and name in numeric
        ]
        if sum(term.width for term in terms) > MAX_COEFFICIENTS:
            widest = max(terms, key=lambda term: term.width)
            raise TooLargeError(
                f"The model would have more than {MAX_COEFFICIENTS:,} coefficients: "
                f"{widest.name!r} alone has "
                f"{widest.width:,}. Leave that term out."
            )
        made = sum(term.slots for term in terms if len(term.parts) > 1 or term.slots > 1)
        require_memory(
            made * n_rows * batches.in_memory,
            "The formula's columns",
            "Use fewer terms, or fit from a file.",
        )
        kinds = {name: column.kind or column.declared for name, column in used.items()}
        incomplete = frozenset(name for name, column in used.items() if column.missing)
        coded = {name for term in terms for factor in term.factors for name in factor.columns}
        tested = _compared(self.formula, used) | fixed
        compared = tuple(factor for name, factor in tested.items() if name not in coded)
        monotone = {v.name: own for v in parts if (own := _monotone(v, survey))}
        return TableEncoder(
            tuple(terms), kinds, self.formula.has_intercept, incomplete, None, compared, monotone
        ).with_tail()

    def _groups(
        self, batches: Source[Batch], survey: TableSurvey, known: Mapping[str, Factor]
    ) -> dict[tuple[str, ...], Factor]:
        surveys = survey.columns | survey.groups
        factors = {n: known.get(n) or _factor(n, surveys[n], None) for n in self.formula.groupings}
        return {
            names: grouping.grouping_of([factors[name] for name in names], batches)
            for names in {term.bar.columns for term in self.formula.terms if term.bar}
        }

    def _terms(
        self, parts: Mapping[Variable, Factor | Numeric], groups: Mapping[tuple[str, ...], Factor]
    ) -> list[Term]:
        terms: list[Term] = []
        seen: set[Key] = {(frozenset(), None)} if self.formula.has_intercept else set()
        for product in self.formula.terms:
            # R's rule: a factor loses its reference if the term without it is in the model.
            (variables, bar), own = product.key, tuple(parts[v] for v in product.variables)
            factors = [v for v in product.variables if isinstance(parts[v], Factor)]
            contrasts = tuple((variables - {v}, bar) in seen for v in factors)
            if bar:
                terms += grouping.terms_of(own, contrasts, groups[bar.columns], bar.number)
            else:
                terms.append(Term(own, contrasts, product.named))
            # A lone factor's levels add up to a constant.
            seen |= {product.key, (variables.difference(factors if len(own) == 1 else ()), bar)}
        return terms

    def _with_centred_products(
        self, terms: list[Term], batches: Source[Batch], survey: TableSurvey
    ) -> list[Term]:
        """Slopes that vary by group are centred under any prior, for theirs is always automatic."""
        choices = [
            values if self.centre_products or term.bar is not None else []
            for term, values in zip(
                terms, centrable(terms, self.formula.has_intercept), strict=True
            )
        ]
        return _centred(terms, choices, batches, survey)

    def _part(self, variable: Variable, survey: TableSurvey) -> Factor | Numeric:
        columns, sums, *_ = survey
        first, options = variable.inputs[0], dict(variable.options)
        if first.is_column and not variable.has_basis:
            column = columns[first.name]
            if first.name in self.factors or (column.kind or column.declared) == "text":
                return _factor(
                    first.name, column, options.get("reference"), options.get("levels", ())
                )
        means = tuple(_mean(sums[v], columns[v.column].example) for v in variable.inputs)
        basis = None
        if variable.function in BASES:
            with _learning(variable, survey) as (points, options):
                basis = BASES[variable.function].learn(points, **options)
        return Numeric(variable.name, variable.inputs, means, basis)


@contextlib.contextmanager
def _learning(variable: Variable, survey: TableSurvey) -> Iterator[tuple[Any, dict[str, Any]]]:
    """A basis's distinct rows and its own options. An error gains the term's name."""
    if (distinct := survey.points[variable.inputs]) is None:
        raise InputError(f"No row has all the values of {variable.name}.")
    try:
        yield distinct.sorted(), {k: v for k, v in variable.options if k != "monotone"}
    except InputError as error:
        raise InputError(f"In {variable.name}: {error}") from None


def _cutting(variable: Variable, survey: TableSurvey) -> Cutting:
    with _learning(variable, survey) as (points, options):
        return Cutting.of(variable.inputs[0], points, **options)


def _monotone(variable: Variable, survey: TableSurvey) -> Monotone | None:
    """A factor's order is that of its levels, before any is moved up to be the reference."""
    options, name = dict(variable.options), variable.name
    if "monotone" not in options:
        return None
    levels: tuple[str, ...] = ()
    if variable.function == "C":
        levels = _factor(name, survey.columns[name], None, options.get("levels", ())).levels
    return Monotone(SIGNS[options["monotone"]], tuple(own for own in levels if own != MISSING))


def _mean(sums: tuple[float, float], example: float) -> float:
    """A constant must be filled with that very number, or rounding would make it vary."""
    mean = mean_of(sums)[0]
    return example if math.isclose(mean, example, rel_tol=1e-13) else mean


def _centred(
    terms: list[Term], choices: list[list[Value]], batches: Source[Batch], survey: TableSurvey
) -> list[Term]:
    known = {value: mean_of(sums) for value, sums in survey.sums.items()}
    known |= means_of(batches, {value for values in choices for value in values} - known.keys())
    terms = [
        centred(term, {value: known[value][0] for value in values}) if values else term
        for term, values in zip(terms, choices, strict=True)
    ]
    # A missing value takes the mean of what is in the design, which for a power needs a pass.
    parts = [part for term in terms for part in term.numerics if isinstance(part, Numeric)]
    new = dict.fromkeys(value for part in parts for value in part.inputs if value not in known)
    found = means_of(batches, [value for value in new if value.operation != "centred"])

    def renewed(part: Any) -> Any:
        if not isinstance(part, Numeric) or part.inputs[0] not in new:
            return part
        return replace(part, means=found.get(part.inputs[0], (0.0,))[:1])

    return [replace(term, parts=tuple(map(renewed, term.parts))) for term in terms]


def _compared(formula: Formula, columns: Mapping[str, ColumnSurvey]) -> dict[str, Factor]:
    """A level that no row has is a slip, which would silently make a constant."""
    factors = {}
    for outer in formula.values:
        for name, level in filter(None, (value.level_test for value in outer.walk())):
            if columns[name].levels:
                _factor(name, columns[name], level)
                factors[name] = _factor(name, columns[name], None)
            elif columns[name].kind and not (
                columns[name].kind == "time" and ISO_DATE.match(level)
            ):
                raise InputError(f"Column {name!r} is no text, so it never equals {level!r}.")
    return factors


def _look_closer(
    counts: Mapping[str, tuple[float, float]], tells: Collection[str], as_labels: bool, batch: Batch
) -> Any:
    if not len(batch):
        return None
    return leaks.look_at_counts(batch, counts, as_labels), leaks.target_spans(
        batch, tells, as_labels, slice(None)
    )


def _products(part: Numeric, batch: Batch) -> Any:
    columns = np.array([np.ones(len(batch)), *part.values(batch.features, frozenset(part.columns))])
    return (columns if batch.weight is None else columns * batch.weight) @ columns.T


def _factor(
    name: str, column: ColumnSurvey, reference: object, order: Sequence[Any] = ()
) -> Factor:
    """`order`, if it is given, lists every level."""
    if column.kind is None:
        return Factor(name, (), np.zeros(0))
    if column.levels is None:
        if column.distinct > MAX_LEVELS:
            raise TooLargeError(
                f"Column {name!r} has more than {MAX_LEVELS:,} levels. Leave it out."
            )
        raise InputError(
            f"Column {name!r} is a factor in some parts of the data and not in others."
        )
    weights = dict(column.levels.weights)
    levels = [level for level in column.order if level in weights]
    levels += in_order(weights.keys() - set(levels))
    if order:
        levels = _as_listed(name, levels, order)
    if column.missing:
        levels += [MISSING] * (MISSING not in weights)
        weights[MISSING] = weights.get(MISSING, 0) + column.missing_weight
    mention_respellings(name, levels)
    if reference is not None:
        first, known = spell(reference), level_codes(levels)
        if (position := known.get(first, known.get(respell(first)))) is None:
            raise InputError(f"{name!r} has no level {first!r}. {suggestion(first, levels)}")
        levels.insert(0, levels.pop(position))
    shares = np.array([weights[level] for level in levels], float)
    return Factor(name, tuple(levels), shares / shares.sum())


def _as_listed(name: str, levels: list[str], order: Any) -> list[str]:
    spelt, known = map(spell, order if isinstance(order, tuple) else [order]), level_codes(levels)
    codes = dict.fromkeys(known.get(text, known.get(respell(text))) for text in spelt)
    if absent := [level for code, level in enumerate(levels) if code not in codes]:
        raise InputError(f"The `levels` of {name!r} leave out {listed(absent)}.")
    return [levels[code] for code in codes if code is not None]
