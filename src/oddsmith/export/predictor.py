"""From a row's columns to its linear predictor, and the rows that the model would refuse."""

import functools
from collections.abc import Mapping

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.export.algebra import Algebra, Levels, Symbol
from oddsmith.export.functions import Expansion, expand
from oddsmith.features.encoder import MatrixEncoder, TableEncoder
from oddsmith.features.formula import Value
from oddsmith.features.terms import Indicator, Numeric
from oddsmith.models.predict import Model

LOG_OF_ZERO = -1e300  # SQL has no portable infinity


class Predictor:
    """The features are built once. Calling it with weights on them gives a linear predictor.

    `roles` may name a column for the offset or the exposure.
    """

    def __init__(self, model: Model, algebra: Algebra, roles: Mapping[str, str | None]) -> None:
        self.model, self.algebra = model, algebra
        self.refusals: list[Symbol] = []
        self._read = functools.cache(self._checked)
        encoder = model.schema.encoder
        if isinstance(encoder, MatrixEncoder):
            self._matrix = algebra.matrix(encoder.width)
            self.refusals += [feature.apply("IsNaN") for feature in self._matrix]
        else:
            self._levels = {
                name: self._checked_levels(Levels.of(factor, encoder.kinds[name]))
                for name, factor in encoder.factors.items()
            }
            parts = dict.fromkeys(part for term in encoder.terms for part in term.numerics)
            self._parts = {part: self._expanded(part) for part in parts}
        self._offsets = self._offsets_from(roles)

    def __call__(self, weights: Floats) -> Symbol:
        """`weights` has a row for each output, and is on columns less the model's centre."""
        encoder, intercept = self.model.schema.encoder, weights[:, 0] - weights @ self.model.centre
        if isinstance(encoder, MatrixEncoder):
            parts = [self.algebra.linear(self._matrix, weights[:, 1:].T, intercept)]
        else:
            parts = self._terms(encoder, weights.T, intercept)
        return self.algebra.total(parts + self._offsets)

    def _terms(self, encoder: TableEncoder, weights: Floats, intercept: Floats) -> list[Symbol]:
        features, slopes, by_level = [], [weights[:0]], []
        for t, term in enumerate(encoder.terms):
            parts = [self._parts[part] for part in term.numerics]
            # Mixing the weights, not the features, writes each feature out once.
            table = weights[encoder.spans[t]].reshape(*(mix.shape[1] for _, mix in parts), -1)
            products: list[Symbol | None] = [None]
            for axis, (simple, mix) in enumerate(parts):
                table = np.moveaxis(np.tensordot(mix, table, (1, axis)), 0, axis)
                products = [_times(left, right) for left in products for right in simple]
            factors = [self._levels[factor.column] for factor in term.factors]
            tables = table.reshape(len(products), *term.grid, -1)
            for product, cells in zip(products, tables, strict=True):
                if factors:
                    found = self.algebra.look_up(factors, cells)
                    by_level.append(found if product is None else found * product)
                elif product is None:
                    intercept = intercept + cells
                else:
                    features.append(product)
                    slopes.append(cells)
        return [self.algebra.linear(features, np.vstack(slopes), intercept), *by_level]

    def _expanded(self, part: Numeric | Indicator) -> Expansion:
        if isinstance(part, Indicator):
            return expand(None, [self._number(part.column).apply("IsNaN").choose(1, 0)])
        return expand(part.basis, list(map(self._read, part.inputs, part.means)))

    def _number(self, column: str) -> Symbol:
        return self.algebra.number(column, self.model.schema.kinds.get(column, "number"))

    def _checked(self, value: Value, mean: float | None) -> Symbol:
        """A gap takes `mean`, or without one is refused."""
        number = self._number(value.column)
        gap = number.apply("IsNaN")
        if value.shift is not None:
            number = number + value.shift if value.shift else number
            self.refusals.append(number <= 0)
            number = number.apply("Log")
        if mean is None or self.model.schema.missing == "raise":
            self.refusals.append(gap)
            return number
        return gap.choose(mean, number)

    def _checked_levels(self, levels: Levels) -> Levels:
        if not self.model.bayesian:
            self.refusals.append(self.algebra.is_new(levels))
        if self.model.schema.missing == "raise":
            self.refusals.append(self.algebra.is_gap(levels))
        return levels

    def _offsets_from(self, roles: Mapping[str, str | None]) -> list[Symbol]:
        schema = self.model.schema
        named = schema.reader.keeping(list(roles)).named
        named |= {role: column for role, column in roles.items() if column is not None}
        for role in roles:
            if role in schema.given and role not in named:
                if role in schema.reader.needed:
                    raise InputError(
                        f"The {role} was given as values, and {role!r} is another of the model's "
                        f"columns. Say which column holds it, with `{role}=`."
                    )
                named[role] = role
        offsets = [self._read(value, None) for value in schema.reader.offsets]
        if "offset" in named:
            offsets.append(self._read(Value(named["offset"]), None))
        if "exposure" in named:
            exposure = self._read(Value(named["exposure"]), None)
            self.refusals.append(exposure < 0)
            offsets.append((exposure > 0).choose(exposure.apply("Log"), LOG_OF_ZERO))
        return offsets


def _times(left: Symbol | None, right: Symbol | None) -> Symbol | None:
    """`None` stands for 1."""
    return left * right if left and right else left or right
