"""Rows as the user gave them."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import narwhals as nw
import numpy as np
from scipy import sparse

from oddsmith.errors import InputError, listed

Kind = Literal["number", "boolean", "time", "text"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]

MISSING_TEXT = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>", "\\N"})
"""What programs write for a missing value. "None" or "-" can be a level, so they are not here."""

PADDING = " \t\r\n\0\x1a\u00a0\u200b\u3000\ufeff"


def tidy(text: str) -> str:
    return unicodedata.normalize(
        "NFC", text.strip(PADDING).replace("\r\n", "\n").replace("\r", "\n")
    )


@dataclass(frozen=True)
class Reading:
    """What a column's text means. Training decides it, and new rows are read by it.

    In a factor any word is a level, even among numbers. `levels` are levels as they stand, though
    they look missing or padded.
    """

    kind: Kind | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    is_factor: bool = False
    levels: frozenset[str] = frozenset()


@dataclass
class Raw:
    """A chunk, with whatever else was given as values for its rows, such as "y"."""

    X: Any
    given: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Rows are paired by position, which pandas' own labels may contradict."""
        X = self.X.to_native() if isinstance(self.X, nw.DataFrame) else self.X
        labelled = [
            (role, values.index)
            for role, values in {"X": X, **self.given}.items()
            if hasattr(type(values), "index") and hasattr(values.index, "equals")
        ]
        for (one, a), (other, b) in itertools.pairwise(labelled):
            if len(a) == len(b) and not a.equals(b) and a.isin(b).all() and b.isin(a).all():
                raise InputError(
                    f"The indexes of {one} and {other} hold the same labels in another order. To "
                    f"pair rows by label, pass {other}.loc[{one}.index]. To pair them by "
                    f"position, pass {other}.to_numpy()."
                )


def frame_of(X: Any) -> nw.DataFrame[Any] | None:
    """`X` as a dataframe, if it is one, a dict or a list of dicts."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return None
    if isinstance(X, list | tuple):
        return _frame_of_rows(X) if X and isinstance(X[0], Mapping) else None
    if isinstance(X, Mapping):
        are_columns = X and all(np.ndim(cells) for cells in X.values())
        return _frame_of_columns(X) if are_columns else _frame_of_rows([X])
    if isinstance(X, nw.DataFrame):
        return X
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        return frame if isinstance(frame, nw.DataFrame) and frame.columns is not None else None
    except nw.exceptions.DuplicateError:
        names = Counter(getattr(X, "column_names", None) or X.columns)
        twice = listed(name for name, count in names.items() if count > 1)
        raise InputError(f"The table has more than one column named {twice}.") from None


def _frame_of_rows(rows: Sequence[Any]) -> nw.DataFrame[Any]:
    """A key that only some rows have is missing in the others."""
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("X starts with a dict, so every row must be one.")
    if not (names := dict.fromkeys(itertools.chain.from_iterable(rows))):
        raise InputError("A dict holds a row's cells by their columns' names, and X has none.")
    return _frame_of_columns({name: [row.get(name) for row in rows] for name in names})


def _frame_of_columns(columns: Mapping[Any, Any]) -> nw.DataFrame[Any]:
    import pyarrow as pa

    def array(cells: Any) -> Any:
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # of several types, so read as a file's text is
            return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())

    if len(set(map(len, columns.values()))) > 1:
        raise InputError("The columns in the dict differ in length.")
    arrays = {str(name): array(cells) for name, cells in columns.items()}
    return nw.from_native(pa.table(arrays), eager_only=True)  # type: ignore[no-any-return]
