"""Arithmetic on columns, kept as plain data. The operations are a closed list: nothing is run."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.features.column import Column, days_of, level_codes, respell
from oddsmith.features.syntax import PRECEDENCE, PREFIX

FUNCTIONS: dict[str, Any] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "scale": lambda x, mean=0.0, deviation=1.0: (x - mean) / deviation,
    "clip": np.clip,
}
ARITHMETIC: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
CONDITIONS: dict[str, Any] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
}
OPERATIONS = FUNCTIONS | ARITHMETIC | CONDITIONS | {"negative": np.negative, "centred": np.subtract}
_COUNTS = {"scale": (1, 3), "clip": (3,)}

Argument: TypeAlias = "Value | float | str"


@dataclass(frozen=True)
class Value:
    """A column, or one of `OPERATIONS` on other values and constants.

    A text constant is a level if a column is tested for equality with it, and otherwise a date.
    `scale` gains its mean and deviation in training. `centred` subtracts a training mean that the
    formula does not show.
    """

    operation: str
    arguments: tuple[Argument, ...]

    @classmethod
    def of(cls, column: str) -> "Value":
        return cls("column", (column,))

    @property
    def is_column(self) -> bool:
        return self.operation == "column"

    @property
    def is_condition(self) -> bool:
        inner = self.arguments[0] if self.operation == "I" else self
        return isinstance(inner, Value) and inner.operation in CONDITIONS

    @property
    def level_test(self) -> tuple[str, str] | None:
        """The column and the level, if this is such as `sex == "male"`."""
        match self:
            case Value("==" | "!=", (Value("column", (str(column),)), str(level))):
                return column, level
        return None

    def walk(self) -> Iterator["Value"]:
        """Every value within this one, the innermost first, and then itself."""
        for argument in self.arguments:
            if isinstance(argument, Value):
                yield from argument.walk()
        yield self

    def rewritten(self, change: Callable[["Value"], "Value"]) -> "Value":
        """With `change` applied to every value within it, and then to itself."""
        inner = (a.rewritten(change) if isinstance(a, Value) else a for a in self.arguments)
        return change(Value(self.operation, tuple(inner)))

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        if self.is_column:
            return (self.name,)
        return tuple(dict.fromkeys(value.name for value in self.walk() if value.is_column))

    @property
    def column(self) -> str:
        """The first of `columns`."""
        return self.columns[0]

    @property
    def shift(self) -> float | None:
        """c, if this takes a logarithm or a root of `column` + c, which must then be positive."""
        for value in self.walk():
            if value.operation.startswith(("log", "sqrt")):
                match value.arguments[0]:
                    case Value("column"):
                        return float(value.operation == "log1p")
                    case Value("+" | "-" as sign, (Value("column"), float(constant))):
                        return constant if sign == "+" else -constant
        return None

    @property
    def name(self) -> str:
        return str(self.arguments[0]) if self.is_column else _written(self, 0)


def _written(value: Argument, above: int) -> str:
    """In brackets, unless it binds more tightly than `above`."""
    if not isinstance(value, Value):
        return repr(value) if isinstance(value, str) else f"{value:.15g}"
    operation, first = value.operation, value.arguments[0]
    if value.is_column:
        return value.name
    if operation == "centred":
        return _written(first, above)
    if operation == "clip":
        return f"clip({', '.join(_written(argument, 0) for argument in value.arguments)})"
    if operation in FUNCTIONS:
        return f"{operation}({_written(first, 0)})"
    if operation in ("negative", "!"):
        symbol = "!" if operation == "!" else "-"
        text = symbol + _written(first, binding := PREFIX[symbol])
    else:
        binding, power = PRECEDENCE[operation], operation == "^"
        sides = _written(first, binding - (not power)), _written(value.arguments[1], binding)
        text = (operation if power else f" {operation} ").join(sides)
    return text if binding > above else f"({text})"


def evaluate(value: Value, table: Mapping[str, Column]) -> Floats:
    """NaN wherever a column that it needs is missing."""
    if value.is_column:
        return table[value.name].numbers()
    if test := value.level_test:
        column, known = table[test[0]], level_codes([test[1]])
        equal = np.array([name in known or respell(name) in known for name in column.names], bool)
        return np.append(equal == (value.operation == "=="), np.nan).take(column.coded.values)
    operands = [
        np.asarray(
            evaluate(argument, table) if isinstance(argument, Value) else constant(argument), float
        )
        for argument in value.arguments
    ]
    with np.errstate(all="ignore"):
        result = np.asarray(OPERATIONS[value.operation](*operands), float)
    missing = functools.reduce(np.logical_or, map(np.isnan, operands))
    if (undefined := ~(np.isfinite(result) | missing)).any():
        row = undefined.argmax()
        held = " and ".join(f"{name!r} holds {table[name].text_at(row)}" for name in value.columns)
        raise InputError(f"{value.name} is not defined: {held}.")
    result[missing] = np.nan
    return result


def constant(argument: float | str) -> float:
    return float(days_of(argument)) if isinstance(argument, str) else argument


def require_well_formed(value: Value) -> Value:
    """Refuse what neither `evaluate` nor an export could compute."""
    for inner in value.walk():
        operation, arguments = inner.operation, inner.arguments
        if inner.is_column:
            sound = len(arguments) == 1 and isinstance(arguments[0], str)
        else:
            counts = _COUNTS.get(operation) or (OPERATIONS[operation].nin,)
            sound = len(arguments) in counts and bool(inner.columns)
        if not sound:
            raise InputError(f"In the formula, {operation} has the wrong arguments.")
        for argument in () if inner.is_column or inner.level_test else arguments:
            try:
                sound = isinstance(argument, Value) or bool(np.isfinite(constant(argument)))
                sound |= operation == "clip" and argument in (-np.inf, np.inf)
            except ValueError:
                sound = False
            if not sound:
                raise InputError(
                    f"In the formula, {argument!r} is no finite number or date. Other text can "
                    "only be compared with a column, by == or !=."
                )
    return value
