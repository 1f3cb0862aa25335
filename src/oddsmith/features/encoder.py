"""From features to a design, by what was learnt from the training rows."""

import functools
import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.designs import Columns, Dense, Design, Entries, Filled, Layout, Mixed, Role
from oddsmith.designs.base import Profile
from oddsmith.designs.layout import Bar
from oddsmith.errors import InputError
from oddsmith.features.batch import Batch, Table
from oddsmith.features.centring import origin_map
from oddsmith.features.terms import Factor, Indicator, Monotone, Numeric, Term, UnseenValues
from oddsmith.sources.raw import Kind
from oddsmith.sources.source import blocks
from oddsmith.sources.threads import each

SHORTEST_TAIL = 64


class Widening(NamedTuple):
    """For each column of a design that has gained levels: the old one that it is, or that it takes
    after if it is `fresh`."""

    origins: Integers
    fresh: Mask

    @property
    def old(self) -> Integers:
        return np.flatnonzero(~self.fresh)


@dataclass(frozen=True)
class MatrixEncoder:
    """For a bare array, dense or sparse."""

    width: int
    has_intercept: bool = True
    to_user_origin = to_reported = None  # as for a table, but an array has no products or bands

    @property
    def layout(self) -> Layout:
        return Layout.numbered(self.width, self.has_intercept)

    @property
    def profile(self) -> Profile:
        return Profile(self.width + 1, self.width + 1)

    def with_average_unseen(self, coefficients: Floats) -> Floats:
        return coefficients

    def new_levels(self, batch: Batch, unseen: UnseenValues) -> None:
        """An array has no factors."""

    def design(self, batch: Batch, unseen: UnseenValues | None = None) -> Design:
        X = batch.features
        if X.shape[1] != self.width:
            raise InputError(
                f"X has {X.shape[1]} features, but oddsmith is expecting {self.width} "
                "features as input."
            )
        if not sparse.issparse(X):
            return Dense(X)
        if _has_distant_column(X):
            return Dense(Filled(X))
        return Mixed(
            Dense(np.empty((len(batch), 0))), Entries(X.indptr, X.indices, X.data, self.width)
        )


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """`tail` is the term whose block of the Hessian is kept diagonal: the largest factor.

    `compared` are factors that no term holds as such, but only as in `I(sex == "male")`.
    """

    terms: tuple[Term, ...]
    kinds: dict[str, Kind]
    has_intercept: bool = True
    incomplete: frozenset[str] = frozenset()  # the columns that had missing values in training
    tail: int | None = None
    compared: tuple[Factor, ...] = ()
    monotone: dict[str, Monotone] = field(default_factory=dict)  # by the part's name

    def __post_init__(self) -> None:
        """Compiled code trusts the codes and the tail, so a damaged file must stop here."""
        factors = [factor for term in self.terms for factor in term.factors]
        consistent = all(factor.levels == self._coded[factor.column].levels for factor in factors)
        tail = None if self.tail is None else self.terms[self.tail]
        consistent &= all(len(term.factors) == 1 for term in self.terms if term.bar is not None)
        consistent &= all(len(term.contrasts) == len(term.factors) for term in self.terms)
        if not consistent or (
            tail and not (self.tail in self.spans and tail.factors and tail.slots == 1)
        ):
            raise InputError("The terms contradict each other.")

    @property
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    def with_tail(self) -> "TableEncoder":
        sizes = [term.width if term.factors and term.slots == 1 else 0 for term in self.terms]
        return (
            replace(self, tail=int(np.argmax(sizes)))
            if max(sizes, default=0) >= SHORTEST_TAIL and not self.bars
            else self
        )

    @functools.cached_property
    def order(self) -> list[int]:
        """The terms in the design's order."""
        terms = self.terms
        return sorted(
            range(len(terms)),
            key=lambda t: (bool(terms[t].factors), terms[t].bar is not None, t == self.tail),
        )

    @functools.cached_property
    def bars(self) -> list[list[int]]:
        """The terms of each bar."""
        numbers = dict.fromkeys(term.bar for term in self.terms if term.bar is not None)
        return [[t for t, term in enumerate(self.terms) if term.bar == bar] for bar in numbers]

    @functools.cached_property
    def groupings(self) -> frozenset[str]:
        """The names of the factors that only ever follow a bar, and of their columns."""
        groups = [term.factors[0] for term in self.terms if term.bar is not None]
        others = (p for t in self.terms for p in (t.parts if t.bar is None else t.numerics))
        names = {name for factor in groups for name in (factor.name, *factor.columns)}
        return frozenset(names.difference(*(part.columns for part in others)))

    @functools.cached_property
    def spans(self) -> dict[int, slice]:
        """Where each term's coefficients lie."""
        edges = list(itertools.accumulate((self.terms[t].width for t in self.order), initial=1))
        return {
            t: slice(*edge) for t, edge in zip(self.order, itertools.pairwise(edges), strict=True)
        }

    @functools.cached_property
    def factors(self) -> dict[str, Factor]:
        simple = [part for factor in self._coded.values() for part in factor.simple]
        return {factor.column: factor for factor in (*simple, *self.compared)}

    @functools.cached_property
    def _coded(self) -> dict[str, Factor]:
        return {factor.column: factor for term in self.terms for factor in term.factors}

    @functools.cached_property
    def to_user_origin(self) -> Any:
        """`None`, or where products are of centred columns, the sparse matrix that takes
        coefficients on this design to those on the raw columns. Both have the intercept first."""
        return origin_map(self.terms, self.spans, self.has_intercept)

    @functools.cached_property
    def to_reported(self) -> Any:
        """`to_user_origin`, and then from the steps between bands to the bands themselves."""
        maps = {t: _reported(self.terms[t]) for t in self.order}
        if all(own is None for own in maps.values()):
            return self.to_user_origin
        blocks = (
            sparse.eye_array(self.terms[t].width) if m is None else m for t, m in maps.items()
        )
        matrix = sparse.block_diag([sparse.eye_array(1), *blocks], "csr")
        return matrix if self.to_user_origin is None else matrix @ self.to_user_origin

    @functools.cached_property
    def layout(self) -> Layout:
        names = ["Intercept", *(label for t in self.order for label in self.terms[t].labels())]
        roles, owner = np.zeros((2, len(names)), int)
        reference, unseen_level = np.zeros((2, len(names)), bool)
        for t, span in self.spans.items():
            term = self.terms[t]
            owner[span], roles[span] = t + 1, _role(term, self.has_intercept).value
            if term.width == 1 and not (term.factors or any(map(_has_basis, term.parts))):
                continue
            slots = roles[span].reshape(*(len(part.labels) for part in term.numerics), -1)
            for axis, part in enumerate(term.numerics):
                if isinstance(part, Numeric) and part.basis:
                    slots.swapaxes(0, axis)[part.basis.plain :] = Role.BASIS
            for axis, contrast in enumerate(term.contrasts, start=1):
                unseen_level[span].reshape(-1, *term.grid).swapaxes(0, axis)[-1] = True
                reference[span].reshape(-1, *term.grid).swapaxes(0, axis)[0] |= contrast
        return Layout(
            tuple(names),
            roles,
            owner,
            ("Intercept", *(term.name for term in self.terms)),
            ((), *(term.columns for term in self.terms)),
            reference,
            unseen_level,
            np.array([False, *(term.named for term in self.terms)]),
            self.has_intercept,
            0 if self.tail is None else self.terms[self.tail].width,
            tuple(map(self._bar, self.bars)),
        )

    def _bar(self, members: list[int]) -> Bar:
        effects = tuple(effect for t in members for effect in self.terms[t].effects)
        columns = np.r_[tuple(self.spans[t] for t in members)].reshape(len(effects), -1)
        return Bar(self.terms[members[0]].factors[0].name, effects, columns)

    @property
    def profile(self) -> Profile:
        dense, coded = (
            sum(t.slots for t in self.terms if bool(t.factors) is k) for k in (False, True)
        )
        return Profile(self.layout.width, 1 + dense, coded, self.layout.tail)

    def design(self, batch: Batch, unseen: UnseenValues | None = None) -> Design:
        """With `unseen`, these are new rows, and any column may have missing values."""
        table, n_rows = batch.features, len(batch)
        incomplete = self.incomplete if unseen is None else self._inspect(table, unseen)
        terms = [self.terms[t] for t in self.order]
        plain = [
            values
            for term in terms
            if not term.factors
            for values in term.values(table, incomplete)
        ]
        dense = Dense(Columns.of(plain, n_rows))
        if not (coded := [term for term in terms if term.factors]):
            return dense
        found = each(lambda factor: factor.codes(table, unseen), list(self._coded.values()), n_rows)
        codes = dict(zip(self._coded, found, strict=True))
        slots = sum(term.slots for term in coded)
        data = np.ones((n_rows, slots)) if any(term.numerics for term in coded) else None
        placed, width = list[tuple[Integers, int]](), 0
        for term in coded:
            cells = term.cells(codes)
            for values in term.values(table, incomplete) if term.numerics else [None]:
                if data is not None and values is not None:
                    data[:, len(placed)] = values
                placed.append((cells, width))
                width += math.prod(term.grid)
        columns = np.empty((n_rows, slots), np.int32)

        def interleave(rows: slice) -> None:
            for slot, (cells, first) in enumerate(placed):
                np.add(cells[rows], first, out=columns[rows, slot])

        each(interleave, blocks(n_rows, 2**16), n_rows)
        starts: Any = np.arange(
            0, columns.size + 1, slots, dtype=np.int32 if columns.size < 2**31 else np.int64
        )
        entries = Entries(starts, columns.ravel(), None if data is None else data.ravel(), width)
        return Mixed(dense, entries, self.layout.tail)

    def new_levels(self, batch: Batch, unseen: UnseenValues) -> NDArray[np.uint64] | None:
        """See `Rows`. `unseen` is what `design` has found in this batch."""
        if not (unseen.levels or unseen.missing.keys() & self._coded.keys()):
            return None
        coded = (self.terms[t] for t in self.order if self.terms[t].factors)
        return np.column_stack([term.new_cells(batch.features) for term in coded])

    def _inspect(self, table: Table, unseen: UnseenValues) -> frozenset[str]:
        """Check the kinds of new rows' numeric columns, and find those with missing values."""
        incomplete = set()
        for name in {c for term in self.terms for part in term.numerics for c in part.columns}:
            column = table[name]
            if column.has_missing:
                incomplete.add(name)
                if name not in self.incomplete:
                    unseen.missing[name] = int(column.missing().sum())
            if (column.kind == "time") != (
                self.kinds[name] == "time"
            ) and not column.missing().all():
                raise InputError(
                    f"Column {name!r} is of kind {column.kind}, but the model has it as "
                    f"{self.kinds[name]}."
                )
        return frozenset(incomplete)

    def extended(self, new: dict[str, set[str]]) -> tuple["TableEncoder", Widening]:
        """With more levels."""
        for name, factor in self._coded.items():
            if len(factor.simple) > 1 and not new.keys().isdisjoint([name, *factor.columns]):
                raise InputError(
                    f"Later rows cannot add groups to {name!r}. Make it one column of the table."
                )
        grown = {
            name: Factor(
                name, (*f.levels, *sorted(new[name])), np.append(f.shares, np.zeros(len(new[name])))
            )
            for name, f in self.factors.items()
            if name in new
        }

        def grow(part: Any) -> Any:
            return grown.get(part.column, part) if isinstance(part, Factor) else part

        terms = tuple(replace(term, parts=tuple(map(grow, term.parts))) for term in self.terms)
        origins, fresh = [np.zeros(1, int)], [np.zeros(1, bool)]
        for t, span in self.spans.items():
            old, wider = self.terms[t], terms[t]
            index = np.arange(span.start, span.stop).reshape(-1, *old.grid)
            padding = [(0, 0), *((0, b - a) for a, b in zip(old.grid, wider.grid, strict=True))]
            origins.append(np.pad(index, padding, mode="edge").ravel())
            added = np.ones((len(index), *wider.grid), bool)
            added[np.ix_(range(len(index)), *([*range(size - 1), -1] for size in old.grid))] = False
            fresh.append(added.ravel())
        return replace(self, terms=terms), Widening(np.concatenate(origins), np.concatenate(fresh))

    def with_average_unseen(self, coefficients: Floats) -> Floats:
        """With each factor's mean coefficient for its unseen level, where no prior gives one."""
        coefficients = coefficients.copy()
        for t, span in self.spans.items():
            term = self.terms[t]
            for axis, factor in enumerate(term.factors, start=2):
                cells = coefficients[:, span].reshape(
                    len(coefficients), term.slots, *term.grid, copy=False
                )
                by_level = np.moveaxis(cells, axis, -1)
                by_level[..., -1] = by_level[..., :-1] @ factor.shares
        return coefficients


def _has_distant_column(X: Any) -> bool:
    """Whether a column, such as a timestamp, would lose its digits if centred only implicitly."""
    if X.shape[0] < 2:
        return False
    some = X[np.linspace(0, X.shape[0] - 1, 32).astype(int)]
    full = some[:, np.flatnonzero(np.bincount(some.indices) == 32)].toarray()
    spread = np.ptp(full, axis=0)
    return bool(((spread > 0) & (spread < 1e-4 * np.abs(full[0]))).any())


def _reported(term: Term) -> Any:
    own = [p.basis.reported if isinstance(p, Numeric) and p.basis else None for p in term.numerics]
    if all(matrix is None for matrix in own):
        return None
    axes = (
        np.eye(len(p.labels)) if m is None else m for p, m in zip(term.numerics, own, strict=True)
    )
    return functools.reduce(sparse.kron, [*axes, sparse.eye_array(math.prod(term.grid))])


def _has_basis(part: Any) -> bool:
    return isinstance(part, Numeric) and part.basis is not None


def _role(term: Term, has_intercept: bool) -> Role:
    if not term.factors:
        # Standardised, a rare indicator would get a vast prior. It is a level like any other.
        return Role.LEVEL if isinstance(term.parts[0], Indicator) else Role.NUMBER
    if term.numerics:
        return Role.SLOPE
    return Role.PAIR if term.grid == (3,) and has_intercept and term.bar is None else Role.LEVEL
