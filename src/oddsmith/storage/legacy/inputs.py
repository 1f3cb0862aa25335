"""The columns, terms and target of a file of version 1 or 2."""

from oddsmith.storage.fields import Node, optional
from oddsmith.storage.legacy.records import Record
from oddsmith.storage.options import write_option

_BASES = {"Polynomial": "poly", "Spline": "spline", "Bumps": "gaussian", "Steps": "sigmoid"}


def migrate_schema(schema: Record) -> Node:
    encoder, reader, target = schema["encoder"], schema["reader"], schema["target"]
    return {
        "width": encoder.fields.get("width"),
        "table": _table(encoder, reader["columns"]) if encoder.name == "TableEncoder" else None,
        "offered_columns": optional(list, schema["inputs"]),
        "role_columns": reader["named"],
        "roles_as_values": list(schema["given"]),
        "offsets": list(map(_value, reader["offsets"])),
        "response": [],
        "readings": [],
        "missing": schema["missing"],
        "target": target.fields | {"classes": write_option(target["classes"]), "reference": 0},
        "findings": _findings(schema["findings"]),
    }


def migrate_basis(basis: Record) -> Node:
    return {"type": _BASES[basis.name], **basis.fields}


def _table(encoder: Record, names: tuple[str, ...]) -> Node:
    factors = {
        part["column"]: {"levels": list(part["levels"]), "shares": part["shares"]}
        for term in encoder["terms"]
        for part in term["parts"]
        if part.name == "Factor"
    }
    return {
        "columns": [
            {"name": name, "kind": encoder["kinds"][name], "had_missing": name in encoder["gappy"]}
            | factors.get(name, {})
            for name in names
        ],
        "intercept": encoder["has_intercept"],
        "terms": [
            {
                "parts": list(map(_part, term["parts"])),
                "contrasts": list(term["contrasts"]),
                "named": False,
            }
            for term in encoder["terms"]
        ],
        "eliminated_term": encoder["tail"],
    }


def _part(part: Record) -> Node:
    if part.name != "Numeric":
        kind = {"Factor": "factor", "Indicator": "missing"}[part.name]
        return {"type": kind, "column": part["column"]}
    return {
        "type": "numeric",
        "name": part["name"],
        "values": list(map(_value, part["inputs"])),
        "means": list(part["means"]),
        "basis": optional(migrate_basis, part["basis"]),
    }


def _value(value: Record) -> Node:
    node = {"operation": "column", "arguments": [value["column"]]}
    if shift := value["shift"]:
        node = {"operation": "+", "arguments": [node, shift]}
    return node if shift is None else {"operation": "log", "arguments": [node]}


def _findings(findings: Record) -> Node:
    return {
        "missing": [{"column": name, "rows": rows} for name, rows in findings["gaps"].items()],
        "ignored": [{"column": name, "reason": why} for name, why in findings["ignored"].items()],
        "few_valued": list(findings["few_valued"]),
        "telling": list(findings["telling"]),
    }
