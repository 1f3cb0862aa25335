"""How a model reads its rows, in a model file: columns, terms, roles and the target."""

from typing import Literal

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError
from oddsmith.features.batch import Reader
from oddsmith.features.calls import SIGNS
from oddsmith.features.encoder import MatrixEncoder, TableEncoder
from oddsmith.features.learn import Findings
from oddsmith.features.schema import Schema
from oddsmith.features.target import Target
from oddsmith.features.terms import Combination, Factor, Indicator, Monotone, Numeric, Term
from oddsmith.features.values import Value, require_well_formed
from oddsmith.sources.raw import DateOrder, DecimalMark, Kind, Reading
from oddsmith.storage.bases import read_basis, write_basis
from oddsmith.storage.fields import Node, optional, take
from oddsmith.storage.options import read_option, write_option


def write_schema(schema: Schema) -> Node:
    encoder, reader, target = schema.encoder, schema.reader, schema.target
    return {
        "width": encoder.width if isinstance(encoder, MatrixEncoder) else None,
        "array_intercept": encoder.has_intercept if isinstance(encoder, MatrixEncoder) else None,
        "table": _write_table(encoder) if isinstance(encoder, TableEncoder) else None,
        "offered_columns": schema.inputs,
        "role_columns": reader.named,
        "roles_as_values": schema.given,
        "offsets": list(map(_write_value, reader.offsets)),
        "response": list(map(_write_value, reader.response)),
        "readings": [
            {
                "column": name,
                "kind": reading.kind,
                "decimal": reading.decimal,
                "dates": reading.dates,
            }
            for name, reading in reader.readings.items()
        ],
        "missing": schema.missing,
        "target": {
            "name": target.name,
            "classes": write_option(target.classes),
            "event": target.event,
            "reference": target.reference,
            "class_weights": target.weights,
        },
        "findings": _write_findings(schema.findings),
    }


def read_schema(node: Node) -> Schema:
    table, target = optional(_read_table, node["table"]), node["target"]
    if not isinstance(classes := read_option(target["classes"]), np.ndarray | None):
        raise InputError("the classes are no array")
    return Schema(
        reader=Reader(
            None if table is None else tuple(table.kinds),
            take(node, "role_columns", dict[str, str]),
            tuple(map(_read_value, take(node, "offsets", list[Node]))),
            tuple(map(_read_value, take(node, "response", list[Node]))),
            dict(map(_read_reading, take(node, "readings", list[Node]))),
        ),
        encoder=table
        or MatrixEncoder(take(node, "width", int), node.get("array_intercept") is not False),
        target=Target(
            take(target, "name", str),
            classes,
            take(target, "event", int | None),
            take(target, "reference", int),
            tuple(take({"class_weights": []} | target, "class_weights", list[float])),
        ),
        missing=take(node, "missing", Literal["auto", "indicator", "drop", "raise"]),
        given=tuple(take(node, "roles_as_values", list[Literal["offset", "exposure"]])),
        inputs=optional(tuple, take(node, "offered_columns", list[str] | None)),
        findings=_read_findings(node["findings"]),
    )


def _read_reading(node: Node) -> tuple[str, Reading]:
    decimal, dates = (
        take(node, "decimal", DecimalMark | None),
        take(node, "dates", DateOrder | None),
    )
    return take(node, "column", str), Reading(take(node, "kind", Kind), decimal, dates)


def _write_table(encoder: TableEncoder) -> Node:
    """A factor's levels are written once, with its column, however many terms it is in."""
    columns = []
    for name, kind in encoder.kinds.items():
        column: Node = {"name": name, "kind": kind, "had_missing": name in encoder.incomplete}
        if factor := encoder.factors.get(name):
            column |= {"levels": factor.levels, "shares": factor.shares}
        columns.append(column)
    return {
        "columns": columns,
        "intercept": encoder.has_intercept,
        "terms": [
            {
                "parts": list(map(_write_part, term.parts)),
                "contrasts": term.contrasts,
                "named": term.named,
                "bar": term.bar,
            }
            for term in encoder.terms
        ],
        "eliminated_term": encoder.tail,
        "monotone": [
            {"part": name, "direction": own.direction, "order": own.order}
            for name, own in encoder.monotone.items()
        ],
    }


def _read_table(node: Node) -> TableEncoder:
    columns = {take(column, "name", str): column for column in take(node, "columns", list[Node])}
    factors = {
        name: Factor(name, tuple(take(column, "levels", list[str])), take(column, "shares", Floats))
        for name, column in columns.items()
        if "levels" in column
    }
    terms = tuple(
        Term(
            tuple(_read_part(part, factors) for part in take(term, "parts", list[Node])),
            tuple(take(term, "contrasts", list[bool])),
            take(term, "named", bool),
            take({"bar": None} | term, "bar", int | None),
        )
        for term in take(node, "terms", list[Node])
    )
    in_terms = {name for term in terms for factor in term.factors for name in factor.columns}
    return TableEncoder(
        terms,
        {name: take(column, "kind", Kind) for name, column in columns.items()},
        take(node, "intercept", bool),
        frozenset(name for name, column in columns.items() if take(column, "had_missing", bool)),
        take(node, "eliminated_term", int | None),
        tuple(factor for name, factor in factors.items() if name not in in_terms),
        dict(map(_read_monotone, take({"monotone": []} | node, "monotone", list[Node]))),
    )


def _read_monotone(node: Node) -> tuple[str, Monotone]:
    sign = SIGNS[take(node, "direction", Literal["increasing", "decreasing"])]
    return take(node, "part", str), Monotone(sign, tuple(take(node, "order", list[str])))


def _write_part(part: Factor | Numeric | Indicator) -> Node:
    if isinstance(part, Combination):
        return {"type": "combination", "columns": part.columns, "cells": part.keys}
    if not isinstance(part, Numeric):
        return {"type": "factor" if isinstance(part, Factor) else "missing", "column": part.column}
    return {
        "type": "numeric",
        "name": part.name,
        "values": list(map(_write_value, part.inputs)),
        "means": part.means,
        "basis": optional(write_basis, part.basis),
    }


def _read_part(node: Node, factors: dict[str, Factor]) -> Factor | Numeric | Indicator:
    match take(node, "type", Literal["factor", "combination", "missing", "numeric"]):
        case "combination":
            parts = tuple(factors[name] for name in take(node, "columns", list[str]))
            return Combination.of(parts, take(node, "cells", Integers))
        case "factor":
            return factors[node["column"]]
        case "missing":
            return Indicator(take(node, "column", str))
    return Numeric(
        take(node, "name", str),
        tuple(map(_read_value, take(node, "values", list[Node]))),
        tuple(take(node, "means", list[float])),
        optional(read_basis, node["basis"]),
    )


def _write_value(value: Value) -> Node:
    arguments = [_write_value(a) if isinstance(a, Value) else a for a in value.arguments]
    return {"operation": value.operation, "arguments": arguments}


def _read_value(node: Node) -> Value:
    arguments = (
        _read_value(a) if isinstance(a, dict) else a if isinstance(a, str) else float(a)
        for a in take(node, "arguments", list[Node | str | float])
    )
    return require_well_formed(Value(take(node, "operation", str), tuple(arguments)))


def _write_findings(findings: Findings) -> Node:
    return {
        "missing": [{"column": name, "rows": rows} for name, rows in findings.missing.items()],
        "ignored": [{"column": name, "reason": why} for name, why in findings.ignored.items()],
        "few_valued": findings.few_valued,
        "telling": findings.telling,
    }


def _read_findings(node: Node) -> Findings:
    missing, ignored = take(node, "missing", list[Node]), take(node, "ignored", list[Node])
    return Findings(
        {take(entry, "column", str): take(entry, "rows", int) for entry in missing},
        {take(entry, "column", str): take(entry, "reason", str) for entry in ignored},
        tuple(take(node, "few_valued", list[str])),
        tuple(take(node, "telling", list[str])),
    )
