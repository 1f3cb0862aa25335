"""Files of versions 1 and 2, rewritten as today's plain data. No model class is involved.

Those versions wrote each object as the name of its class and its fields.
"""

from typing import Any

from oddsmith.storage.fields import Node
from oddsmith.storage.legacy.inputs import migrate_basis, migrate_schema
from oddsmith.storage.legacy.records import Record, untagged
from oddsmith.storage.legacy.regressions import (
    migrate_curvature,
    migrate_prior,
    migrate_regression,
    migrate_statistics,
)
from oddsmith.storage.options import write_option


def migrate(content: Node) -> Node:
    saved = untagged(content)
    options = {name: write_option(value, migrate_prior) for name, value in saved["options"].items()}
    return {"estimator": saved["estimator"], "options": options, "model": _model(saved["model"])}


def _model(model: Any) -> Node:
    match model:
        case Record("Regression"):
            return {"type": "regression", **migrate_regression(model)}
        case Record("Discriminant"):
            return {"type": "discriminant", **_discriminant(model)}
    width, names, bases = model
    return {
        "type": "transformer",
        "width": width,
        "names": None if names is None else names.tolist(),
        "bases": [{"columns": columns, **migrate_basis(basis)} for columns, basis in bases],
    }


def _discriminant(model: Record) -> Node:
    classes = model["statistics"]
    return {
        "inputs": migrate_schema(model["schema"]),
        "centre": model["centre"],
        "class_weights": classes["weights"],
        "class_means": classes["means"],
        "scatters": list(map(migrate_curvature, classes["scatters"])),
        "covariance": model["covariance"],
        "shrinkage": model["shrinkage"],
        "class_priors": model["given_priors"],
        "statistics": migrate_statistics(model["facts"]),
    }
