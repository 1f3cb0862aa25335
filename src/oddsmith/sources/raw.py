"""Rows as the user gave them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import narwhals as nw
import numpy as np
from scipy import sparse

from oddsmith.errors import InputError, listed

Kind = Literal["number", "boolean", "time", "text"]


@dataclass
class Raw:
    """A chunk, with whatever else was given as values for its rows, such as "y"."""

    X: Any
    given: Mapping[str, Any] = field(default_factory=dict)


def frame_of(X: Any) -> nw.DataFrame[Any] | None:
    """`X` as a dataframe, if it is one."""
    if isinstance(X, np.ndarray | list | tuple) or sparse.issparse(X):
        return None
    if isinstance(X, nw.DataFrame):
        return X
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        return frame if isinstance(frame, nw.DataFrame) and frame.columns is not None else None
    except nw.exceptions.DuplicateError:
        names = Counter(getattr(X, "column_names", None) or X.columns)
        twice = listed(name for name, count in names.items() if count > 1)
        raise InputError(f"The table has more than one column named {twice}.") from None
