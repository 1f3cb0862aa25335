"""One chunk of the user's data, read: its features, and what belongs to each row."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats, Mask, is_foreign, to_host
from oddsmith.designs import Subset
from oddsmith.errors import InputError, listed, notify, suggestion
from oddsmith.features.column import Column
from oddsmith.features.series import column_of, is_bare, series_of
from oddsmith.features.strata import nested, rows_by_group
from oddsmith.features.text import read
from oddsmith.features.values import Value, evaluate
from oddsmith.sources.raw import Raw, Reading, frame_of
from oddsmith.sources.threads import each

Table = dict[str, Column]

ROLES = {
    "y": "the target",
    "sample_weight": "the weights",
    "offset": "the offset",
    "exposure": "the exposure",
    "groups": "the groups",
    "strata": "the strata",
}


class Parsed(NamedTuple):
    columns: Table
    n_rows: int


@dataclass
class Batch:
    features: Any  # a `Table`, or a dense or sparse matrix
    n_rows: int
    target: Column | None = None
    weight: Floats | None = None
    offset: Floats | None = None
    groups: Column | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    by: Table = field(default_factory=dict)  # the columns that a result is broken down by
    sampled: Counter[str] | None = None  # with strata, each group's rows before any were left out

    def __len__(self) -> int:
        return self.n_rows

    def without(self, reasons: Mapping[str, Mask]) -> "Batch":
        """Leave rows out of everything at once. Each is counted under its first reason."""
        keep, left_out = np.ones(self.n_rows, bool), Counter(self.left_out)
        for reason, rows in reasons.items():
            left_out[reason] += int(np.count_nonzero(rows & keep))
            keep &= ~rows
        if keep.all():
            return self
        index, features = np.flatnonzero(keep), self.features
        if isinstance(features, dict):
            features = {name: column[index] for name, column in features.items()}
        else:
            features = features[index] if sparse.issparse(features) else Subset(features, index)
        rest = (self.target, self.weight, self.offset, self.groups)
        target, weight, offset, groups = (v if v is None else v[index] for v in rest)
        others = +left_out, {name: column[index] for name, column in self.by.items()}, self.sampled
        return Batch(features, len(index), target, weight, offset, groups, *others)  # type: ignore[arg-type]


def matrix_of(X: Any) -> Any:
    """A dense or compressed-row matrix. Its values are checked later, as they are summed."""
    if (type(X) is np.ndarray and X.dtype.kind in "fiub") or is_foreign(X):
        if X.ndim == 2 and X.shape[1]:
            return X if not isinstance(X, np.ndarray) or X.dtype.isnative else X.astype(float)
        X = to_host(X)
    if np.ma.is_masked(X):
        raise InputError("X has masked values. Pass a dataframe, whose missing values are handled.")
    from sklearn.utils import check_array

    X = check_array(X, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=0)
    if not sparse.issparse(X):
        return X
    steps, indices = np.diff(X.indptr), X.indices.view(f"u{X.indices.itemsize}")
    if steps.min(initial=0) < 0 or indices.max(initial=0) >= X.shape[1]:  # SciPy does not look
        raise InputError("The sparse matrix is malformed: its indices lie outside its shape.")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X if X.dtype in (np.float32, np.float64) else X.astype(float)


def require_columns(needed: Sequence[str], present: Sequence[str]) -> None:
    known = set(present)
    if absent := [name for name in needed if name not in known]:
        raise InputError(
            f"The table has no column {listed(absent)}. {suggestion(absent[0], present)}"
        )


@dataclass(frozen=True)
class Reader:
    """How to read a chunk. `columns` is `None` for a matrix. `named` gives each role's column.

    A `response` is what the formula makes of the target: a value, or successes and failures. The
    first of its columns is then "y". `by` names more columns to read, for `Batch.by`.
    """

    columns: tuple[str, ...] | None
    named: dict[str, str] = field(default_factory=dict)
    offsets: tuple[Value, ...] = ()
    response: tuple[Value, ...] = ()
    readings: dict[str, Reading] = field(default_factory=dict)
    by: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()  # features that the rows lack, and that count as missing

    @property
    def needed(self) -> list[str]:
        values = self.offsets + (self.response if "y" in self.named else ())
        extra = [*self.named.values(), *(name for value in values for name in value.columns)]
        return list(dict.fromkeys([*(self.columns or ()), *extra, *self.by]))

    def keeping(self, roles: Sequence[str]) -> "Reader":
        return replace(
            self, named={role: name for role, name in self.named.items() if role in roles}
        )

    def for_prediction(self, raw: Raw) -> Batch:
        """Every row is kept."""
        batch, roles = self._read(raw)
        batch.target = roles.get("y")
        if batch.target is not None and batch.target.has_missing:
            raise InputError(f"Some rows have no {batch.target.name!r}. Leave them out first.")
        if "sample_weight" in roles:
            batch.weight = _checked("sample_weight", roles["sample_weight"])
        if "exposure" in roles:
            batch.offset = _with_exposure(batch.offset, _checked("exposure", roles["exposure"]))
        return batch

    def for_fitting(self, raw: Raw, complete: Collection[str] | None = None) -> Batch:
        """Rows are left out under one mask: those with no target, and those that say nothing.

        Given `complete`, so are those with a missing value in any of those columns or in a role.
        """
        batch, roles = self._read(raw, check_offset=False)
        if not roles.keys() - {"y"} and self.columns is None and not roles["y"].has_missing:
            batch.target = roles["y"]
            return batch
        batch.target, batch.groups, reasons = roles["y"], roles.get("groups"), {}
        if "strata" in roles:
            batch.groups = nested(roles["strata"], batch.groups)
            batch.sampled = rows_by_group(batch.groups)
        if batch.target.has_missing:
            if self.columns is None:
                raise InputError("The target y contains NaN. In a table, such rows are left out.")
            reasons["no target"] = batch.target.missing()
        if complete is not None and self.columns is not None:
            required = [batch.features[name] for name in complete]
            required += [column for role, column in roles.items() if role != "sample_weight"]
            if missing := [column.missing() for column in required if column.has_missing]:
                reasons["missing values"] = np.logical_or.reduce(missing)
        used = ~np.logical_or.reduce(list(reasons.values())) if reasons else slice(None)
        if "sample_weight" in roles:
            batch.weight = _checked("sample_weight", roles["sample_weight"], used)
            if not batch.weight.all():
                reasons["a weight of zero"] = batch.weight == 0
        if batch.offset is not None:
            _checked("offset", Column("offset", "number", batch.offset), used)
        if "exposure" in roles:
            exposure = _checked("exposure", roles["exposure"], used)
            batch.offset = _with_exposure(batch.offset, exposure)
            if not exposure.all():
                unexposed = batch.without(reasons | {"exposed": exposure != 0}).target
                if unexposed and (count := np.count_nonzero(unexposed.numbers())):
                    raise InputError(f"{count:,} rows have zero exposure but a positive target.")
                reasons["zero exposure"] = exposure == 0
        batch = batch.without(reasons) if reasons else batch
        if batch.groups is not None and batch.groups.has_missing:
            raise InputError(
                f"Some rows have no value for `groups`{' or `strata`' * ('strata' in roles)}."
            )
        return batch

    def _read(self, raw: Raw, check_offset: bool = True) -> tuple[Batch, dict[str, Column]]:
        table: Table = {}
        if self.columns is None:
            frame = frame_of(raw.X)
            features = matrix_of(raw.X if frame is None else frame.to_numpy())
            batch = Batch(features, features.shape[0])
        else:
            held, n_rows = self.parsed(raw).X
            table = {name: read(column, self.readings.get(name)) for name, column in held.items()}
            batch = Batch({name: table[name] for name in self.columns}, n_rows)
            for name in self.absent:
                batch.features[name] = Column(name, "number", np.full(n_rows, np.nan))
        roles = {role: table[name] for role, name in self.named.items() if role not in raw.given}
        roles |= {role: _vector(role, values, batch.n_rows) for role, values in raw.given.items()}
        batch.by = {name: table[name] for name in self.by}
        if (by := roles.pop("by", None)) is not None:
            batch.by[by.name] = by
        if self.response and "y" in roles:
            roles |= self._response(table, roles, as_values="y" in raw.given)
        parts = [evaluate(value, table) for value in self.offsets]
        if parts := parts + ([roles["offset"].numbers()] if "offset" in roles else []):
            roles["offset"] = Column(
                "offset", "number", np.asarray(sum(parts[1:], parts[0]), float)
            )
            batch.offset = (
                _checked("offset", roles["offset"]) if check_offset else roles["offset"].values
            )
        return batch, roles

    def _response(self, table: Table, roles: Table, as_values: bool) -> Table:
        """The target, and for counts the weights too. Values of y stand for its one column."""
        name, first = response_name(self.response), self.response[0]
        if as_values and len({column for value in self.response for column in value.columns}) > 1:
            raise InputError(f"The target is {name}, so leave `y` out and pass those columns in X.")
        values = [evaluate(value, table | {first.column: roles["y"]}) for value in self.response]
        if len(values) == 1:
            return {"y": Column(name, "boolean" if first.is_condition else "number", values[0])}
        if any((counts < 0).any() for counts in values):
            raise InputError(f"The counts in {name} cannot be negative.")
        trials = np.add(*values, dtype=float)
        weight = trials * (roles["sample_weight"].numbers() if "sample_weight" in roles else 1)
        shares = values[0] / np.where(trials == 0, 1, trials)
        return {
            "y": Column(name, "number", shares),
            "sample_weight": Column("sample_weight", "number", weight),
        }

    def parsed(self, raw: Raw) -> Raw:
        """With a table's needed columns out of their container, and their text yet to be read."""
        if self.columns is None or isinstance(raw.X, Parsed):
            return raw
        wanted = self.keeping([role for role in self.named if role not in raw.given])
        return Raw(wanted._table(raw.X), raw.given)

    def _table(self, X: Any) -> Parsed:
        needed, categoricals = self.needed, set[str]()
        if (frame := frame_of(X)) is None:
            matrix = matrix_of(X)
            if (
                sparse.issparse(matrix)
                or matrix.shape[1] != len(needed)
                or self.named
                or self.offsets
            ):
                raise InputError(f"This model needs a table with the columns {listed(needed)}.")
            values, n_rows = list(to_host(matrix).T), matrix.shape[0]
        else:
            labels = {str(label): label for label in frame.columns}
            require_columns(needed, list(labels))
            values, n_rows = series_of(frame, {name: labels[name] for name in needed}), len(frame)
            categoricals = _pandas_categoricals(frame)
        columns = each(
            lambda pair: column_of(pair[0], pair[1], pair[0] in categoricals),
            list(zip(needed, values, strict=True)),
            n_rows,
        )
        return Parsed(dict(zip(needed, columns, strict=True)), n_rows)


def _pandas_categoricals(frame: nw.DataFrame[Any]) -> set[str]:
    """Those of an Arrow table that pandas made, or a file that it wrote."""
    metadata = frame.implementation.is_pyarrow() and frame.to_native().schema.pandas_metadata
    columns = metadata["columns"] if metadata else ()
    return {column["field_name"] for column in columns if column["pandas_type"] == "categorical"}


def response_name(response: Sequence[Value]) -> str:
    names = ", ".join(value.name for value in response)
    return f"cbind({names})" if len(response) > 1 else names


def _vector(role: str, values: Any, n_rows: int) -> Column:
    name = getattr(values, "name", None)
    name = name if isinstance(name, str) and name else role
    if hasattr(type(values), "categories"):  # a bare pandas Categorical
        values = sys.modules["pandas"].Series(values)
    if not (isinstance(values, np.ndarray) or is_bare(values)):
        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            values = series
        elif isinstance(values, list | tuple) and any(isinstance(value, str) for value in values):
            values = np.array(values, None if all(isinstance(v, str) for v in values) else object)
        else:
            values = to_host(values)
    if isinstance(values, np.ndarray):
        if values.ndim == 0 and role != "y":
            values = np.full(n_rows, values)
        if values.shape[1:] == (1,) and role == "y":
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected."
            notify(message, DataConversionWarning)
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(f"{role} should be a 1d array, but it has shape {values.shape}.")
    if len(values) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but {role} has {len(values):,}.")
    is_number = role in ("sample_weight", "offset", "exposure")
    return read(column_of(name, values), Reading("number") if is_number else None)


def _checked(role: str, column: Column, used: Any = slice(None)) -> Floats:
    values = np.ascontiguousarray(column.numbers(), float)
    if len(seen := values[used]):
        least, most = seen.min(), seen.max()
        where = "" if column.name == role else f" (column {column.name!r})"
        if not np.isfinite(least + most):
            raise InputError(
                f"`{role}`{where} must be finite, but it has missing or infinite values."
            )
        if least < 0 and role != "offset":
            raise InputError(f"`{role}`{where} cannot be negative, but it holds {least:g}.")
    return values


def _with_exposure(offset: Floats | None, exposure: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(exposure)
    return logs if offset is None else offset + logs
