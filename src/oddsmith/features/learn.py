"""Learning a table's encoder: which columns to use, their levels, their means and their bases."""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.errors import InputError, TooLargeError, listed, suggestion
from oddsmith.features import leaks
from oddsmith.features.bases import BASES, Polynomial
from oddsmith.features.batch import Batch
from oddsmith.features.column import in_order, mention_respellings, respell, spell
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.formula import Formula, Variable
from oddsmith.features.survey import (
    MAX_LEVELS,
    NEARLY_ALL,
    ColumnSurvey,
    Keyed,
    TableSurvey,
    glimpse,
    survey_nothing,
    survey_table,
)
from oddsmith.features.terms import MISSING, Factor, Indicator, Numeric, Term
from oddsmith.sources.limits import require_memory
from oddsmith.sources.source import Source

MAX_WEIGHTS = 5_000_000


@dataclass(frozen=True)
class Findings:
    """What the summary tells of the columns."""

    gaps: dict[str, int] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)  # with the reason
    few_valued: tuple[str, ...] = ()
    telling: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableRecipe:
    """What is wanted of a table. `factors` and `keep` are columns that the user named."""

    formula: Formula
    factors: frozenset[str]
    keep: frozenset[str]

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
            distinct, spans = batches.sum(functools.partial(_look_closer, counts, tells, as_labels))
            ignored |= {
                n: why
                for n, why in counts.items()
                if distinct[n] >= NEARLY_ALL * columns[n].present
            }
            tells = leaks.telling(spans, columns)
        used = {name: column for name, column in columns.items() if name not in ignored}
        return Findings(
            {name: column.gaps for name, column in used.items() if column.gaps},
            ignored,
            tuple(name for name, column in used.items() if column.few and len(column.few) > 2),
            tuple(words for name, words in tells.items() if name in used),
        )

    def without(self, columns: Collection[str]) -> "TableRecipe":
        if not columns:
            return self
        terms = tuple(
            term
            for term in self.formula.terms
            if not any(value.column in columns for variable in term for value in variable.inputs)
        )
        return replace(self, formula=replace(self.formula, terms=terms))

    def encoder(self, batches: Source[Batch], survey: TableSurvey, n_rows: int) -> TableEncoder:
        used = {name: survey.columns[name] for name in self.formula.columns}
        if empty := [name for name, column in used.items() if not column.kind and n_rows]:
            raise InputError(f"Column {listed(empty)} has no values.")
        parts = {v: self._part(v, survey) for v in self.formula.variables}
        for variable, part in parts.items():
            if isinstance(part, Numeric) and isinstance(part.basis, Polynomial):
                gram = batches.sum(functools.partial(_products, part))
                parts[variable] = replace(part, basis=part.basis.orthonormal(gram))
        terms, seen, has_constant = [], {frozenset[Variable]()}, self.formula.has_intercept
        for product in self.formula.terms:
            # R's rule: a factor loses its reference if the term without it is in the model.
            factors = [v for v in product if isinstance(parts[v], Factor)]
            contrasts = [frozenset(product) - {v} in seen for v in factors]
            if factors and len(product) == 1 and not has_constant:
                contrasts, has_constant = [False], True
            terms.append(Term(tuple(parts[v] for v in product), tuple(contrasts)))
            seen.add(frozenset(product))
        numeric = {
            name for part in parts.values() if isinstance(part, Numeric) for name in part.columns
        }
        terms += [
            Term((Indicator(n),)) for n, column in used.items() if column.gaps and n in numeric
        ]
        if sum(term.width for term in terms) > MAX_WEIGHTS:
            widest = max(terms, key=lambda term: term.width)
            raise TooLargeError(
                f"The model would have more than {MAX_WEIGHTS:,} weights: "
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
        gappy = frozenset(name for name, column in used.items() if column.gaps)
        return TableEncoder(tuple(terms), kinds, self.formula.has_intercept, gappy).with_tail()

    def _part(self, variable: Variable, survey: TableSurvey) -> Factor | Numeric:
        columns, sums, points, _ = survey
        first, options = variable.inputs[0], dict(variable.options)
        is_factor = (
            first.column in self.factors
            or (columns[first.column].kind or columns[first.column].declared) == "text"
        )
        if is_factor and first.shift is None and variable.function not in BASES:
            return _factor(first.column, columns[first.column], options.get("reference"))
        means = tuple(_mean(sums[v], columns[v.column].example) for v in variable.inputs)
        basis = None
        if variable.function:
            if (distinct := points[variable.inputs]) is None:
                raise InputError(f"No row has all the values of {variable.name}.")
            try:
                basis = BASES[variable.function].learn(distinct.sorted(), **options)
            except InputError as error:
                raise InputError(f"In {variable.name}: {error}") from None
        return Numeric(variable.name, variable.inputs, means, basis)


def _mean(sums: tuple[float, float], example: float) -> float:
    """A constant's gaps must take that very number, or rounding would make the column vary."""
    mean = float(sums[0] / (sums[1] or 1))
    return example if math.isclose(mean, example, rel_tol=1e-13) else mean


def _look_closer(
    counts: Collection[str], tells: Collection[str], as_labels: bool, batch: Batch
) -> Any:
    if not len(batch):
        return None
    return leaks.count_distinct(batch, counts), leaks.target_spans(
        batch, tells, as_labels, slice(None)
    )


def _products(part: Numeric, batch: Batch) -> Any:
    columns = np.array([np.ones(len(batch)), *part.values(batch.features, frozenset(part.columns))])
    return (columns if batch.weight is None else columns * batch.weight) @ columns.T


def _factor(name: str, column: ColumnSurvey, reference: object) -> Factor:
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
    if column.gaps:
        levels += [MISSING] * (MISSING not in weights)
        weights[MISSING] = weights.get(MISSING, 0) + column.gap_weight
    mention_respellings(name, levels)
    if reference is not None:
        first = spell(reference) if spell(reference) in weights else respell(spell(reference))
        if first not in weights:
            raise InputError(f"{name!r} has no level {first!r}. {suggestion(first, levels)}")
        levels.sort(key=lambda level: level != first)
    shares = np.array([weights[level] for level in levels], float)
    return Factor(name, tuple(levels), shares / shares.sum())
