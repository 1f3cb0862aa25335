"""SQL for a score's parts: each term's contribution, and each row's reasons."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from oddsmith.errors import InputError, TooLargeError
from oddsmith.export.algebra import Symbol
from oddsmith.export.prediction import Prediction
from oddsmith.export.sql import Sql, aliased
from oddsmith.models.contributions import Contributions
from oddsmith.models.regression import Regression

MOST_RANKED = 200
"""Ranking compares every pair of terms."""


def _split(prediction: Prediction) -> Contributions:
    if not isinstance(prediction.model, Regression):
        raise InputError("Contributions and reasons are of a regression, not of a discriminant.")
    return Contributions(prediction.model)


def _terms(prediction: Prediction, split: Contributions, mix: Any) -> list[Symbol]:
    """For a `mix` of the outputs."""
    coefficients, shifts = mix @ split.coefficients, mix @ split.shifts
    return [
        prediction.checked(prediction.predictor.term(t, coefficients, -shifts[t + 1]))
        for t in range(len(split.terms))
    ]


def contributions(prediction: Prediction, sql: Sql, label: Any) -> str:
    split = _split(prediction)
    mix = np.eye(len(split.coefficients))[split.output(label)]
    symbols = [sql.constant(mix @ split.base), *_terms(prediction, split, mix)]
    if (offset := prediction.predictor.offset) is not None:
        symbols.append(prediction.checked(offset * prediction.target.event_sign))
    nodes = (aliased(s.node, name) for s, name in zip(symbols, split.headings, strict=False))
    return ",\n".join(map(sql.dialect.generate, nodes))


def reasons(
    prediction: Prediction, sql: Sql, label: Any, table: str, top: int, carry: Sequence[str]
) -> str:
    split = _split(prediction)
    if not 0 < len(split.terms) <= MOST_RANKED:
        raise TooLargeError(f"Reasons in SQL are for 1 to {MOST_RANKED} terms.")
    found = _terms(prediction, split, split.against_rivals(split.output(label)))
    kept = [exp.column(name, quoted=True) for name in carry]

    def selecting(source: Any, prefix: str, values: list[Symbol]) -> tuple[Any, list[Symbol]]:
        """The subquery, and the symbols by which its `values` are known outside."""
        names = [f"oddsmith_{prefix}_{t}" for t in range(len(values))]
        own = [aliased(value.node, name) for value, name in zip(values, names, strict=True)]
        query = exp.Select(expressions=kept + own)
        outside = [Symbol(sql, exp.column(name, quoted=True)) for name in names]
        return query.from_(source, copy=False).subquery(f"{prefix}s", copy=False), outside

    schema, _, name = table.rpartition(".")
    source, parts = selecting(exp.table_(name, schema or None, quoted=True), "part", found)

    def rank(t: int) -> Symbol:
        """From 1, with a tie going to the earlier term. It is 0 for a part that is not adverse."""
        ahead = [(parts[t] - part).apply("LessOrEqual", 0).choose(1, 0) for part in parts[: t + 1]]
        ahead += [(parts[t] - part < 0).choose(1, 0) for part in parts[t + 1 :]]
        return (parts[t] > 0).choose(sql.total(ahead), 0)

    source, ranks = selecting(source, "rank", list(map(rank, range(len(parts)))))
    columns = []
    for place in range(1, top + 1):
        arms = [
            exp.If(this=own.apply("Equal", place).node, true=exp.Literal.string(term))
            for own, term in zip(ranks, split.terms, strict=True)
        ]
        columns.append(aliased(exp.Case(ifs=arms), f"reason_{place}"))
    return sql.dialect.generate(exp.Select(expressions=kept + columns).from_(source, copy=False))
