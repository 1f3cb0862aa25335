"""The tagged JSON of versions 1 and 2, as plain Python values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "list": list, "set": frozenset}


@dataclass(frozen=True)
class Record:
    """An object, by the name that its class then had."""

    name: str
    fields: dict[str, Any]

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]


def untagged(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    match tag := node["is"]:
        case "tuple" | "list" | "set":
            return _COLLECTIONS[tag](map(untagged, node["items"]))
        case "float":
            return float(node["text"])
        case "labels":
            return np.array(list(map(untagged, node["items"])), str if node["text"] else object)
        case "mapping":
            return {untagged(key): untagged(item) for key, item in node["items"]}
    fields = node.get("fields", node)  # a posterior and a SciPy link had theirs beside the tag
    return Record(tag, {name: untagged(item) for name, item in fields.items()})
