"""Values that the user chose: an estimator's options, and labels. They keep their Python types."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from oddsmith.errors import InputError
from oddsmith.storage.fields import Node, take

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": frozenset}


def write_option(value: Any, other: Callable[[Any], Node | None] = lambda _: None) -> Any:
    """`other` writes the objects that it knows, and gives `None` for the rest."""
    inner = partial(write_option, other=other)
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if node := other(value):
        return node
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "fiub":
            return value
        kind = "text_array" if value.dtype.kind == "U" else "object_array"
        return {"type": kind, "items": list(map(inner, value.tolist()))}
    if isinstance(value, Mapping):
        return {"type": "mapping", "items": [list(map(inner, pair)) for pair in value.items()]}
    if isinstance(value, set | frozenset):
        return {"type": "set", "items": list(map(inner, sorted(value, key=str)))}
    if hasattr(value, "__len__") and not isinstance(value, bytes):
        items = list(map(inner, value))
        return {"type": "tuple", "items": items} if isinstance(value, tuple) else items
    raise InputError(f"A model file holds plain data only, so it cannot hold {value!r}.")


def read_option(node: Any, other: Callable[[Node], Any] | None = None) -> Any:
    inner = partial(read_option, other=other)
    if not isinstance(node, dict):
        return list(map(inner, node)) if isinstance(node, list) else node
    match kind := node["type"]:
        case "tuple" | "set":
            return _COLLECTIONS[kind](inner(take(node, "items", list)))
        case "mapping":
            return dict(inner(take(node, "items", list[list[Any]])))
        case "text_array" | "object_array":
            items = inner(take(node, "items", list))
            return np.array(items, str if kind == "text_array" else object)
    if other is None:
        raise InputError(f"a value is of the unknown type {kind!r}")
    return other(node)
