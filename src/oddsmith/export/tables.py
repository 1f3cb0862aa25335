"""A rate table or a scorecard as SQL, with the very numbers that it lists."""

from collections.abc import Callable, Sequence

import numpy as np

from oddsmith.analysis.axes import Axis
from oddsmith.analysis.rating import RatingTable
from oddsmith.arrays import Floats
from oddsmith.export.algebra import Levels, Symbol
from oddsmith.export.arithmetic import Arithmetic
from oddsmith.export.sql import Sql


class TableLookup:
    """What the table does not list is NULL."""

    def __init__(self, table: RatingTable, sql: Sql) -> None:
        self.table, self.sql, kinds = table, sql, table.schema.kinds
        self.refusals: list[Symbol] = []
        self.arithmetic = Arithmetic(sql, lambda name: kinds.get(name, "number"), self.refusals)
        factors = getattr(table.schema.encoder, "factors", {})
        self.levels = {name: Levels.of(factor, kinds[name]) for name, factor in factors.items()}

    def write(self) -> str:
        parts = [self._found(own.axes, own.padded) for own in self.table.lookup.characteristics]
        total = self.sql.total(parts)
        total = total.apply("Exp") if self.table.multiplies else total
        total = self.sql.unless(self.refusals, total) if self.refusals else total
        what = "rate table's product" if self.table.multiplies else "scorecard's points"
        return f"/* oddsmith: the {what} */\n{self.sql.dialect.generate(total.node)}"

    def _found(self, axes: Sequence[Axis], values: Floats) -> Symbol:
        if all(axis.factor for axis in axes):
            return self.sql.look_up([self.levels[axis.name] for axis in axes], values[..., None])
        place, axis = next((k, axis) for k, axis in enumerate(axes) if not axis.factor)
        values, quantity = np.moveaxis(values, place, 0), axis.quantity

        def entry(inner: Floats) -> Symbol:
            return self._found([other for other in axes if other is not axis], np.asarray(inner))

        gaps = list(map(self._is_missing, quantity.value.columns))
        if quantity.is_gap:
            return gaps[0].choose(entry(values[1]), entry(values[0]))
        x = self.arithmetic(quantity.value)
        if bands := quantity.bands:
            found = _search(x, bands.edges.tolist(), lambda k: entry(values[k]))
            for k, special in enumerate(bands.special.tolist(), start=len(bands.edges) + 1):
                found = x.apply("Equal", special).choose(entry(values[k]), found)
        elif axis.points is None:
            found = (x > 0.5).choose(entry(values[1]), entry(values[0]))
        else:
            points: list[float] = axis.points.tolist()

            def piece(k: int) -> Symbol:
                if k in (0, len(points)):
                    return entry(values[max(k - 1, 0)])
                slope = (values[k] - values[k - 1]) / (points[k] - points[k - 1])
                return entry(values[k - 1]) + (x - points[k - 1]) * entry(slope)

            found = _search(x, points, piece)
        for gap in gaps:
            found = gap.choose(entry(values[-1]), found)
        return found

    def _is_missing(self, column: str) -> Symbol:
        if column in self.levels:
            return self.sql.is_missing(self.levels[column])
        return self.sql.number(column, self.arithmetic.kind_of(column)).apply("IsNaN")


def _search(
    x: Symbol, edges: list[float], piece: Callable[[int], Symbol], first: int = 0
) -> Symbol:
    """The `piece` of the number of `edges` that are not above x, by bisection."""
    if not edges:
        return piece(first)
    half = len(edges) // 2
    above = _search(x, edges[half + 1 :], piece, first + half + 1)
    return (x < edges[half]).choose(_search(x, edges[:half], piece, first), above)
