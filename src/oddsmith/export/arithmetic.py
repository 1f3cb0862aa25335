"""A formula's values on symbols, with the conditions under which they are not defined."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith.export.algebra import Algebra, Levels, Operand, Symbol
from oddsmith.export.functions import bounded_exp
from oddsmith.features.terms import Factor
from oddsmith.features.values import Argument, Value, constant
from oddsmith.sources.raw import Kind

OVERFLOW = math.log(np.finfo(float).max)

_OPERATORS: dict[str, Any] = {
    "+": "Add",
    "-": "Sub",
    "centred": "Sub",
    "*": "Mul",
    "negative": "Neg",
    "abs": "Abs",
}
_COMPARISONS: dict[str, Any] = {"<": "Less", "<=": "LessOrEqual", "==": "Equal"}
_MIRRORED = {">": "<", ">=": "<="}


class Arithmetic:
    """What a value is where none of its columns is missing. `refusals` grows on the way."""

    def __init__(
        self, algebra: Algebra, kind_of: Callable[[str], Kind], refusals: list[Symbol]
    ) -> None:
        self.algebra, self.kind_of, self.refusals = algebra, kind_of, refusals
        self._known: dict[Value, Symbol] = {}

    def __call__(self, value: Value) -> Symbol:
        if value not in self._known:
            self._known[value] = self._compute(value)
        return self._known[value]

    def _operand(self, argument: Argument) -> Operand:
        return self(argument) if isinstance(argument, Value) else constant(argument)

    def _compute(self, value: Value) -> Symbol:
        if value.is_column:
            return self.algebra.number(value.name, self.kind_of(value.name))
        if test := value.level_test:
            levels = Levels.of(Factor(test[0], test[1:], np.ones(1)), self.kind_of(test[0]))
            equal = np.array([[1.0], [0.0]])
            return self.algebra.look_up([levels], equal if value.operation == "==" else 1 - equal)
        return self._apply(value.operation, *map(self._operand, value.arguments))

    def _apply(self, operation: str, x: Any, *rest: Any) -> Symbol:
        apply, refuse = self.algebra.apply, self.refusals.append
        if operation in _OPERATORS:
            return apply(_OPERATORS[operation], x, *rest)
        if operation in _COMPARISONS:
            return apply(_COMPARISONS[operation], x, *rest).choose(1, 0)
        if operation in _MIRRORED:
            return self._apply(_MIRRORED[operation], *rest, x)
        match operation, rest:
            case "scale", (mean, deviation):
                return apply("Div", x - mean, deviation)
            case "clip", (low, high):
                x = x if low == -math.inf else apply("Max", x, low)
                return self._apply("I", x) if high == math.inf else apply("Min", x, high)
            case "/", (divisor,):
                if isinstance(divisor, Symbol):
                    refuse(divisor.apply("Equal", 0))
                return apply("Div", x, divisor)
            case "sqrt", ():
                return self._apply("^", x, 0.5)
            case "^", (power,):
                self._refuse_powers(x, power)
                return apply("Pow", x, power)
            case "exp", ():
                refuse(x > OVERFLOW)
                return bounded_exp(x)
            case "log", ():
                refuse(x <= 0)
                return apply("Log", x)
            case "log1p", ():
                return self._apply("log", x + 1)
            case "log2" | "log10", ():
                return self._apply("log", x) / math.log(int(operation.removeprefix("log")))
            case "!=", (other,):
                return 1 - self._apply("==", x, other)
            case "!", ():
                return self._apply("==", x, 0)
            case "&", (other,):
                return self._apply("!=", x, 0) * self._apply("!=", other, 0)
            case "|", (other,):
                return 1 - self._apply("!", x) * self._apply("!", other)
        assert operation in ("I", "scale")
        assert isinstance(x, Symbol)
        return x

    def _refuse_powers(self, base: Operand, power: Operand) -> None:
        """Some databases abort where IEEE arithmetic would give NaN or infinity."""
        if isinstance(power, Symbol):
            if isinstance(base, Symbol):
                self.refusals.append(base <= 0)
            return
        if power % 1:
            self.refusals.append(self.algebra.apply("Less", base, 0))
        if power < 0:
            self.refusals.append(self.algebra.apply("Equal", base, 0))
