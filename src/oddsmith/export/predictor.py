"""From a row's columns to its linear predictor, and the rows that the model would refuse."""

import functools
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance.base import scattered
from oddsmith.errors import InputError, TooLargeError
from oddsmith.export.algebra import Algebra, Levels, Symbol
from oddsmith.export.arithmetic import Arithmetic
from oddsmith.export.functions import Expansion, expand
from oddsmith.features.encoder import MatrixEncoder, TableEncoder
from oddsmith.features.terms import Combination, Factor, Indicator, Numeric
from oddsmith.features.values import Value
from oddsmith.models.predict import Model
from oddsmith.sources.raw import Kind

Role = str | float | None

LARGEST_GRID = 2**21
LOG_OF_ZERO = -1e300  # SQL has no portable infinity


class Predictor:
    """The features are built once. Calling it with their coefficients gives a linear predictor.

    `roles` may give a column or a number for the offset or the exposure.
    """

    def __init__(self, model: Model, algebra: Algebra, roles: Mapping[str, Role]) -> None:
        self.model, self.algebra = model, algebra
        self.refusals: list[Symbol] = []
        self._levels: dict[str, Levels] = {}
        self._arithmetic = Arithmetic(algebra, self._kind, self.refusals)
        self._read = functools.cache(self._checked)
        encoder = model.schema.encoder
        if isinstance(encoder, MatrixEncoder):
            self._matrix = algebra.matrix(encoder.width)
            self.refusals += [feature.apply("IsNaN") for feature in self._matrix]
        else:
            self._levels = {
                name: Levels.of(factor, encoder.kinds[name])
                for name, factor in encoder.factors.items()
            }
            for name in dict.fromkeys(
                f.column for term in encoder.terms if term.bar is None for f in term.factors
            ):
                self._refuse_levels(self._levels[name])
            parts = dict.fromkeys(part for term in encoder.terms for part in term.numerics)
            self._parts = {part: self._expanded(part) for part in parts}
        self._offsets, self._constant = self._offsets_from(roles)

    def __call__(self, coefficients: Floats) -> Symbol:
        """`coefficients` has a row for each output, and is on columns less the model's centre."""
        encoder, intercept = (
            self.model.schema.encoder,
            coefficients[:, 0] - coefficients @ self.model.centre + self._constant,
        )
        if isinstance(encoder, MatrixEncoder):
            parts = [self.algebra.linear(self._matrix, coefficients[:, 1:].T, intercept)]
        else:
            parts = self._terms(encoder, coefficients.T, intercept)
        return self.algebra.total(parts + self._offsets)

    def term(self, t: int, coefficients: Floats, constant: float) -> Symbol:
        """One term's part of the predictor, plus a `constant`. `coefficients` is one output's."""
        schema, own = self.model.schema, self.model.schema.layout.term == t + 1
        level = np.array([constant - coefficients[own] @ self.model.centre[own]])
        if isinstance(schema.encoder, MatrixEncoder):
            return self.algebra.linear([self._matrix[t]], coefficients[own][:, None], level)
        return self.algebra.total(self._terms(schema.encoder, coefficients[:, None], level, [t]))

    @property
    def offset(self) -> Symbol | None:
        return self.algebra.total(self._offsets) if self._offsets else None

    def refuse_columns(self, columns: Sequence[int]) -> None:
        """Refuse the rows that have anything in those columns of a table's design."""
        encoder, marks = self.model.schema.encoder, np.zeros((len(self.model.centre), 1))
        assert isinstance(encoder, TableEncoder)
        marks[list(columns)] = 1
        self.refusals.append(abs(self.algebra.total(self._terms(encoder, marks, marks[0]))) > 0)

    def _terms(
        self,
        encoder: TableEncoder,
        coefficients: Floats,
        intercept: Floats,
        only: Sequence[int] = (),
    ) -> list[Symbol]:
        features, slopes, by_level = [], [coefficients[:0]], []
        for t in only or range(len(encoder.terms)):
            term = encoder.terms[t]
            parts = [self._parts[part] for part in term.numerics]
            # Mixing the coefficients, not the features, writes each feature out once.
            table = coefficients[encoder.spans[t]].reshape(*(mix.shape[1] for _, mix in parts), -1)
            products: list[Symbol | None] = [None]
            for axis, (simple, mix) in enumerate(parts):
                table = np.moveaxis(np.tensordot(mix, table, (1, axis)), 0, axis)
                products = [_times(left, right) for left in products for right in simple]
            tables = table.reshape(len(products), *term.grid, -1)
            for product, cells in zip(products, tables, strict=True):
                if term.factors:
                    found = self._look_up(term.factors, cells)
                    by_level.append(found if product is None else found * product)
                elif product is None:
                    intercept = intercept + cells
                else:
                    features.append(product)
                    slopes.append(cells)
        return [self.algebra.linear(features, np.vstack(slopes), intercept), *by_level]

    def _look_up(self, factors: Sequence[Factor], cells: Floats) -> Symbol:
        levels = [self._levels[name] for factor in factors for name in factor.columns]
        if not isinstance(combination := factors[0], Combination):
            return self.algebra.look_up(levels, cells)
        shape = [own.unseen_level + 1 for own in levels]
        codes = np.unravel_index(combination.keys, shape)
        # Where one column names the group, as with nesting, the others need only agree with it.
        for finest, own in zip(levels, codes, strict=True):
            if len(np.unique(own)) == len(own):
                placed = functools.partial(
                    scattered, index=own, width=finest.unseen_level + 1, axis=0
                )
                found = self.algebra.look_up([finest], placed(cells[:-1]))
                for other, expected in zip(levels, codes, strict=True):
                    if other is not finest:
                        actual = np.arange(other.unseen_level + 1.0)[:, None]
                        agree = self.algebra.look_up([other], actual).apply(
                            "Equal", self.algebra.look_up([finest], placed(1.0 * expected[:, None]))
                        )
                        found = found * agree.choose(1, 0)
                return found
        if math.prod(shape) > LARGEST_GRID:
            raise TooLargeError(
                f"To export {combination.name!r}, make it one column: its columns have over "
                f"{LARGEST_GRID:,} combinations."
            )
        grid = scattered(cells[:-1], combination.keys, math.prod(shape), 0)
        return self.algebra.look_up(levels, grid.reshape(*shape, -1))

    def _expanded(self, part: Numeric | Indicator) -> Expansion:
        if isinstance(part, Indicator):
            return expand(None, [self._is_missing(part.column).choose(1, 0)])
        return expand(part.basis, list(map(self._read, part.inputs, part.means)))

    def _kind(self, column: str) -> Kind:
        return self.model.schema.kinds.get(column, "number")

    def _is_missing(self, column: str) -> Symbol:
        if self._kind(column) == "text" and column in self._levels:
            return self.algebra.is_missing(self._levels[column])
        return self._arithmetic(Value.of(column)).apply("IsNaN")

    def _checked(self, value: Value, mean: float | None) -> Symbol:
        """A missing value takes `mean`, or without one is refused."""
        number = self._arithmetic(value)
        for missing in map(self._is_missing, value.columns):
            if mean is None or self.model.schema.missing == "raise":
                self.refusals.append(missing)
            else:
                number = missing.choose(mean, number)
        return number

    def _refuse_levels(self, levels: Levels) -> None:
        if not self.model.bayesian:
            self.refusals.append(self.algebra.is_new(levels))
        if self.model.schema.missing == "raise":
            self.refusals.append(self.algebra.is_missing(levels))

    def _offsets_from(self, roles: Mapping[str, Role]) -> tuple[list[Symbol], float]:
        """What columns add to the predictor, and what constants do."""
        schema = self.model.schema
        held: dict[str, Role] = {**schema.reader.keeping(list(roles)).named}
        held |= {role: where for role, where in roles.items() if where is not None}
        for role in schema.given:
            if role not in held and role in schema.reader.needed:
                raise InputError(
                    f"The {role} was given as values, and {role!r} is another of the model's "
                    f"columns. Say which column holds it, with `{role}=`."
                )
            held.setdefault(role, role)
        offsets, constant = [self._read(value, None) for value in schema.reader.offsets], 0.0
        for role, where in held.items():
            if not isinstance(where, str):
                constant += _constant(role, where)
            elif role == "offset":
                offsets.append(self._read(Value.of(where), None))
            else:
                exposure = self._read(Value.of(where), None)
                self.refusals.append(exposure < 0)
                offsets.append((exposure > 0).choose(exposure.apply("Log"), LOG_OF_ZERO))
        return offsets, constant


def _constant(role: str, value: Any) -> float:
    least = 0 if role == "exposure" else -math.inf
    if not (isinstance(value, Real) and least < float(value) < math.inf):
        number = "positive" if role == "exposure" else "finite"
        raise InputError(f"In an export, `{role}` is a column's name or one {number} number.")
    return math.log(value) if role == "exposure" else float(value)


def _times(left: Symbol | None, right: Symbol | None) -> Symbol | None:
    """`None` stands for 1."""
    return left * right if left and right else left or right
