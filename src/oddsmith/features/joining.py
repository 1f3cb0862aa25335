"""Putting chunks together, for work that needs all of a column at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.features.column import Column


def joined(parts: Sequence[Column]) -> Column:
    """The chunks may each have levels of their own."""
    if len(parts) == 1:
        return parts[0]
    if all(part.levels is None for part in parts):
        return replace(parts[0], values=np.concatenate([part.values for part in parts]), exact=None)
    labels: dict[str, Any] = {}
    for part in parts:
        assert part.coded.levels is not None
        labels |= zip(part.names, part.coded.levels.tolist(), strict=True)
    place = {name: code for code, name in enumerate(labels)}
    codes = [np.array([*map(place.get, part.names), -1])[part.coded.values] for part in parts]
    levels = np.fromiter(labels.values(), object, len(labels))
    return replace(parts[0], kind="text", values=np.concatenate(codes), levels=levels, exact=None)
