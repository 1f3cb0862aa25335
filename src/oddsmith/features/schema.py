"""All between the user's data and encoded rows, learnt once and saved as plain data."""

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Array, is_foreign, namespace, to_device
from oddsmith.designs import Layout, Rows, Subset
from oddsmith.errors import InputError, listed, notify, suggestion
from oddsmith.features.batch import Batch, Reader, require_columns
from oddsmith.features.encoder import MatrixEncoder, TableEncoder
from oddsmith.features.learn import Findings
from oddsmith.features.records import RecordEncoder
from oddsmith.features.target import Target
from oddsmith.features.terms import UnseenValues
from oddsmith.sources.data_source import DataSource
from oddsmith.sources.raw import MISSING_TEXT, Kind, Raw, Reading, tidy
from oddsmith.sources.source import Source


@dataclass(frozen=True, eq=False)
class Schema:
    reader: Reader
    encoder: MatrixEncoder | TableEncoder
    target: Target
    missing: str = "indicator"  # or "drop" or "raise"; "auto" is "drop" for named terms only
    given: tuple[str, ...] = ()  # which of offset and exposure came as values
    inputs: tuple[str, ...] | None = None  # every column that was offered as a feature
    findings: Findings = field(default_factory=Findings)

    def __post_init__(self) -> None:
        """Only a damaged file can fail this."""
        used = {column for term in getattr(self.encoder, "terms", ()) for column in term.columns}
        if not used <= self.kinds.keys() & set(self.reader.columns or ()):
            raise InputError("The terms use columns that are not read.")

    @property
    def layout(self) -> Layout:
        return self.encoder.layout

    @property
    def has_offset(self) -> bool:
        reader = self.reader
        return bool(self.given or reader.offsets or reader.named.keys() & {"offset", "exposure"})

    @property
    def kinds(self) -> dict[str, Kind]:
        return {} if isinstance(self.encoder, MatrixEncoder) else self.encoder.kinds

    @property
    def groupings(self) -> frozenset[str]:
        """In these, a new or missing level is an ordinary thing, and is integrated over."""
        return frozenset() if isinstance(self.encoder, MatrixEncoder) else self.encoder.groupings

    @functools.cached_property
    def readings(self) -> dict[str, Reading]:
        """How the text of new rows is to be read: as in training, or as what training had."""
        readings, target = dict(self.reader.readings), self.target
        levels = {name: f.levels for name, f in getattr(self.encoder, "factors", {}).items()}
        kinds: dict[str, Any] = dict.fromkeys(
            self.reader.keeping(["offset", "exposure", "sample_weight"]).needed, "number"
        )
        if (
            target.classes is not None
            and not self.reader.response
            and target.name not in self.kinds
        ):
            kinds[target.name] = "text" if target.classes.dtype.kind in "OU" else None
            levels[target.name] = target.names
        for name, kind in (kinds | self.kinds).items():
            reading = readings.get(name, Reading(kind))
            literal = (n for n in levels.get(name, ()) if n in MISSING_TEXT or n != tidy(n))
            readings[name] = replace(reading, is_factor=name in levels, levels=frozenset(literal))
        return readings

    @functools.cached_property
    def records(self) -> RecordEncoder | None:
        if isinstance(self.encoder, TableEncoder) and "time" not in self.kinds.values():
            return RecordEncoder(self.encoder, self.reader)
        return None

    @property
    def columns(self) -> list[str]:
        """Those that the model uses."""
        return list(self.kinds or self.layout.names[1:])

    @property
    def target_column(self) -> str:
        """Where a table would hold the target, or what the formula makes it from."""
        response = self.reader.response
        return response[0].column if response else self.target.name

    @functools.cached_property
    def complete(self) -> frozenset[str] | None:
        """The columns where a missing value costs a training row, or `None` if none ever does."""
        terms = getattr(self.encoder, "terms", ())
        return complete_columns(self.missing, terms, self.reader.offsets)

    def drops_missing(self, column: str) -> bool:
        """Whether training left out the rows that lack `column`, or else gave it an indicator."""
        return column in (self.complete or ())

    def require_column(self, name: str) -> None:
        if name not in self.columns:
            raise InputError(f"The model has no column {name!r}. {suggestion(name, self.columns)}")

    def rows(
        self,
        batch: Batch,
        unseen: UnseenValues | None = None,
        groups: Mapping[str, int] | None = None,
    ) -> Rows:
        design = self.encoder.design(batch, unseen)
        held = batch.features.values if isinstance(batch.features, Subset) else batch.features

        def placed(vector: NDArray[Any] | None) -> Array:
            """Class codes travel to a device in their own short type."""
            if vector is None or not is_foreign(held):
                return vector if vector is None else vector.astype(float, copy=False)
            return namespace(held).astype(to_device(vector, held), namespace(held).float64)

        target = None if batch.target is None else self.target.encode(batch.target)
        codes = None
        if groups and batch.groups is not None:
            codes = np.array([groups.get(name, 0) for name in batch.groups.names], int)
            codes = codes[batch.groups.coded.values]
        new = None if unseen is None else self.encoder.new_levels(batch, unseen)
        return Rows(design, placed(target), placed(batch.weight), placed(batch.offset), codes, new)

    def reading(
        self,
        data_source: DataSource,
        roles: Mapping[str, Any],
        labelled: bool,
        supplied: Collection[str] = (),
    ) -> tuple[Reader, Source[Raw]]:
        """Prepare to read new rows. A role that was a column in training is read from it again.

        The role "by" may list several columns. The rows need not have the `supplied` ones.
        """
        by = _listed_columns(roles.get("by"), data_source.columns or ())
        named, given = split_roles({**roles, "by": None} if by else roles, data_source)
        passed = {"offset", "exposure"} & (named.keys() | given.keys()) - self.reader.named.keys()
        if len(passed) < len(self.given):  # one may stand for the other, but not for both
            absent = next(role for role in self.given if role not in passed)
            raise InputError(
                f"The model was fitted with an {absent}, so it needs `{absent}=` here too."
            )
        kept = self.reader.keeping(
            ["offset", "exposure", *(["y", "sample_weight"] if labelled else [])]
        ).named
        if "sample_weight" in kept and kept["sample_weight"] not in (data_source.columns or ()):
            del kept["sample_weight"]
        named = {role: name for role, name in (kept | named).items() if role not in given}
        reader = replace(self.reader, named=named, readings=self.readings, by=by)
        if labelled and "y" not in given and "y" not in named:
            raise InputError("This requires y to be passed, but the target y is None.")
        if reader.columns is None and (named or by):
            raise InputError(
                f"The model was fitted to an array, so `{next(iter(named), 'by')}` must be values."
            )
        if reader.columns is None:
            return reader, data_source.chunks(data_source.columns or [], {}, given)
        if data_source.columns is None:  # an array's columns are the table's, in its order
            reader = replace(reader, columns=self.inputs)
        else:
            if unread := self.groupings.union(supplied).difference(data_source.columns):
                read = tuple(name for name in reader.columns or () if name not in unread)
                lacking = tuple(unread.intersection(self.groupings, self.kinds))
                reader = replace(reader, columns=read, absent=lacking)
            require_columns(reader.needed, data_source.columns)
        return reader, data_source.chunks(reader.needed, self.readings, given)

    def with_roles(self, roles: Mapping[str, Any]) -> "Schema":
        """Note any offset or exposure that later rows bring, for prediction will need it too."""
        known = {*self.given, *self.reader.named}
        new = {
            r: roles[r]
            for r in ("offset", "exposure")
            if roles.get(r) is not None and r not in known
        }
        if not new or (self.given and all(roles.get(role) is None for role in self.given)):
            return self
        named = {role: name for role, name in new.items() if isinstance(name, str)}
        reader = replace(self.reader, named=self.reader.named | named)
        return replace(
            self, reader=reader, given=(*self.given, *(r for r in new if r not in named))
        )

    def remarkable(self, unseen: UnseenValues) -> UnseenValues:
        missing = Counter({k: n for k, n in unseen.missing.items() if k not in self.groupings})
        levels = {name: new for name, new in unseen.levels.items() if name not in self.groupings}
        return UnseenValues(missing, levels)

    def refuse(self, unseen: UnseenValues, has_prior: bool) -> None:
        unseen = self.remarkable(unseen)
        if unseen.missing and self.missing == "raise":
            raise InputError(
                f"There are missing values in {listed(unseen.missing)}, and missing='raise'."
            )
        if unseen.levels and not has_prior:
            raise InputError(
                f"{_new_levels(unseen)}. Without a prior there is no coefficient for a new level."
            )


def complete_columns(
    missing: str, terms: Iterable[Any], offsets: Collection[Any]
) -> frozenset[str] | None:
    """See `Schema.complete`. The terms may be fitted, or a formula's."""
    strict = [term for term in terms if missing == "drop" or (missing == "auto" and term.named)]
    if strict or missing == "drop" or (missing == "auto" and offsets):
        return frozenset(name for term in strict for name in term.columns)
    return None


def announce(unseen: UnseenValues) -> None:
    if unseen.levels:
        notify(
            f"{_new_levels(unseen)}. A new level is taken as typical, with the prior's "
            "uncertainty if there is a prior."
        )
    if unseen.missing:
        counts = ", ".join(
            f"{name!r} in {n:,} row{'s' * (n > 1)}" for name, n in unseen.missing.items()
        )
        notify(f"Values are missing where training had none, and take the training mean: {counts}.")


def _new_levels(unseen: UnseenValues) -> str:
    parts = (
        f"{listed(sorted(levels))} in column {name!r}" for name, levels in unseen.levels.items()
    )
    return f"Training did not see the level {'; '.join(parts)}"


def _listed_columns(by: Any, columns: Collection[str]) -> tuple[str, ...]:
    """A list of text is taken for names, and not for values, if it starts with a column's."""
    names = [by] if isinstance(by, str) else by if isinstance(by, list | tuple) else []
    are_names = columns and names and (isinstance(by, str) or names[0] in columns)
    return tuple(dict.fromkeys(names)) if are_names else ()


def split_roles(
    roles: Mapping[str, Any], data_source: DataSource
) -> tuple[dict[str, str], dict[str, Any]]:
    """The roles that name a column, and those that are values."""
    named = {role: value for role, value in roles.items() if isinstance(value, str)}
    if named and data_source.columns is None:
        role = next(iter(named))
        raise InputError(f"`{role}` names a column, {named[role]!r}, but X is not a table.")
    given = {
        role: value for role, value in roles.items() if value is not None and role not in named
    }
    return named, given
