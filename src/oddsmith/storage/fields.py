"""Taking checked values out of a model file's plain data."""

import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError

T = TypeVar("T")
U = TypeVar("U")

Node = dict[str, Any]
"""A JSON object. Its keys are the format's own, and never a user's text."""


def take(node: Node, key: str, expected: Any) -> Any:
    """The value at `key`, which must be of the `expected` type, such as `list[str] | None`."""
    if not _conforms(node[key], expected):
        raise InputError(f"{key!r} has the wrong type")
    return node[key]


def optional(convert: Callable[[T], U], value: T | None) -> U | None:
    return None if value is None else convert(value)


def _conforms(value: Any, expected: Any) -> bool:
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if expected is Floats:
        return isinstance(value, np.ndarray) and value.dtype == float
    if expected is Integers:
        return isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.ndim == 1
    if origin in (typing.Union, types.UnionType):
        return any(_conforms(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return isinstance(value, str) and value in arguments
    if origin in (list, dict):
        if not isinstance(value, origin):
            return False
        items = value.values() if isinstance(value, dict) else value
        return all(_conforms(item, arguments[-1]) for item in items)
    return expected is Any or isinstance(value, int | float if expected is float else expected)
