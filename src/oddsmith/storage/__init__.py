"""Model files. Each part of a model has a `write_` function to plain data, and a `read_` one back.

The file's keys belong to the format, so that no class or field can be renamed into breaking it.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from oddsmith.models.discriminant import Discriminant
from oddsmith.models.regression import Regression
from oddsmith.storage import archive
from oddsmith.storage.archive import FORMAT_VERSION
from oddsmith.storage.bases import read_transformer, write_transformer
from oddsmith.storage.discriminants import read_discriminant, write_discriminant
from oddsmith.storage.fields import Node, take
from oddsmith.storage.options import read_option, write_option
from oddsmith.storage.priors import read_prior, write_prior
from oddsmith.storage.regressions import read_regression, write_regression

__all__ = ["FORMAT_VERSION", "read", "write"]

T = TypeVar("T")

_READERS: dict[str, Callable[[Node], Any]] = {
    "regression": read_regression,
    "discriminant": read_discriminant,
    "transformer": read_transformer,
}


def write(
    path: str | os.PathLike[str], estimator: str, options: Mapping[str, Any], model: Any
) -> None:
    if isinstance(model, Regression):
        fitted = {"type": "regression", **write_regression(model)}
    elif isinstance(model, Discriminant):
        fitted = {"type": "discriminant", **write_discriminant(model)}
    else:
        fitted = {"type": "transformer", **write_transformer(model)}
    written = {name: write_option(value, write_prior) for name, value in options.items()}
    archive.write(path, {"estimator": estimator, "options": written, "model": fitted})


def read(path: str | os.PathLike[str], build: Callable[[str, dict[str, Any], Any], T]) -> T:
    """`build` takes what `write` was given. Whatever it raises means a damaged file."""

    def from_document(document: Node) -> T:
        options, model = take(document, "options", Node), take(document, "model", Node)
        return build(
            take(document, "estimator", str),
            {name: read_option(value, read_prior) for name, value in options.items()},
            _READERS[model["type"]](model),
        )

    return archive.read(path, from_document)
