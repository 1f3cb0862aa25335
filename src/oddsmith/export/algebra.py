"""The few operations that a model's arithmetic is written in, and that a back end provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.features.column import ISO_DATE, MIDNIGHT, days_of, level_codes
from oddsmith.features.terms import MISSING, Factor
from oddsmith.sources.raw import MISSING_TEXT, Kind

Operator = Literal[
    "Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Exp", "Log", "Atan", "Min", "Max",
    "Less", "LessOrEqual", "Equal", "IsNaN", "Where",
]  # fmt: skip
"""These have ONNX's names and meanings. Only `IsNaN` and `Where` need make sense of NaN."""


@dataclass(frozen=True, eq=False)
class Symbol:
    """A double or a truth for each row, yet to be computed. `node` is the back end's own."""

    algebra: "Algebra"
    node: Any

    def apply(self, operator: Operator, *others: "Operand") -> "Symbol":
        return self.algebra.apply(operator, self, *others)

    def __add__(self, other: "Operand") -> "Symbol":
        return self.apply("Add", other)

    def __sub__(self, other: "Operand") -> "Symbol":
        return self.apply("Sub", other)

    def __rsub__(self, other: float) -> "Symbol":
        return self.algebra.apply("Sub", other, self)

    def __mul__(self, other: "Operand") -> "Symbol":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Operand") -> "Symbol":
        return self.apply("Div", other)

    def __rtruediv__(self, other: float) -> "Symbol":
        return self.algebra.apply("Div", other, self)

    def __pow__(self, exponent: float) -> "Symbol":
        return self if exponent == 1 else self.apply("Pow", exponent)

    def __neg__(self) -> "Symbol":
        return self.apply("Neg")

    def __abs__(self) -> "Symbol":
        return self.apply("Abs")

    def __lt__(self, other: float) -> "Symbol":
        return self.apply("Less", other)

    def __le__(self, other: float) -> "Symbol":
        return self.apply("LessOrEqual", other)

    def __gt__(self, other: float) -> "Symbol":
        return self.algebra.apply("Less", other, self)

    def clip(self, least: float, most: float) -> "Symbol":
        return self.apply("Max", least).apply("Min", most)

    def choose(self, yes: "Operand", no: "Operand") -> "Symbol":
        return self.apply("Where", yes, no)


Operand = Symbol | float


class Algebra(ABC):
    """Coefficients have a last axis of outputs, of length one unless the back end asks for more."""

    @abstractmethod
    def apply(self, operator: Operator, *operands: Operand) -> Symbol: ...

    @abstractmethod
    def number(self, column: str, kind: Kind) -> Symbol:
        """A column, with its missing values. A boolean is 0 or 1, and a time is days since 1970."""

    @abstractmethod
    def matrix(self, width: int) -> list[Symbol]:
        """The features of a model that was fitted to an array, as `linear` takes them."""

    @abstractmethod
    def linear(self, features: Sequence[Symbol], coefficients: Floats, constant: Floats) -> Symbol:
        """constant + Σ featureⱼ coefficientsⱼ."""

    @abstractmethod
    def total(self, parts: Sequence[Symbol]) -> Symbol: ...

    @abstractmethod
    def look_up(self, factors: Sequence["Levels"], coefficients: Floats) -> Symbol:
        """The coefficients have an axis for each factor, which the row's codes index."""

    @abstractmethod
    def is_new(self, factor: "Levels") -> Symbol:
        """Whether the row has a level that training did not see. A missing value is not one."""

    @abstractmethod
    def is_missing(self, factor: "Levels") -> Symbol: ...

    @abstractmethod
    def unless(self, refusals: Sequence[Symbol], value: Symbol) -> Symbol:
        """Missing where any refusal holds. Each may rely on none before it having held."""


@dataclass(frozen=True, eq=False)
class Levels:
    """A factor as a back end needs it: the code of each value that its column may hold."""

    column: str
    kind: Kind
    codes: dict[Any, int]  # by text, or for the other kinds by `Algebra.number`
    missing: int
    unseen_level: int

    @property
    def missing_text(self) -> list[str]:
        """What stands for a missing value in a column of text."""
        return sorted(MISSING_TEXT - self.codes.keys())

    @classmethod
    def of(cls, factor: Factor, kind: Kind) -> "Levels":
        present = [level for level in factor.levels if level != MISSING]
        codes: dict[Any, int]
        if kind == "text":
            known = level_codes(present).items()
            codes = {
                text: factor.code(present[k]) for name, k in known for text in _spellings(name)
            }
            codes |= {level: factor.code(level) for level in present}
        else:
            codes = {_number(level): factor.code(level) for level in present}
            if len(codes) < len(present):
                raise InputError(
                    f"Some levels of {factor.column!r} are too long for a double to tell apart. "
                    "Fit with that column as text."
                )
        return cls(factor.column, kind, codes, factor.code(MISSING), len(factor.levels))


def _number(level: str) -> float:
    if ISO_DATE.match(level):
        return float(days_of(level))
    return float({"False": 0, "True": 1}.get(level, level))


def _spellings(level: str) -> list[str]:
    """A database may write a categorical's `True` as `true`, and its `1` as `1.0`."""
    if level in ("False", "True"):
        return [level, level.lower(), level.upper()]
    if ISO_DATE.fullmatch(level):
        return [level, level + MIDNIGHT]
    return [level, f"{level}.0"] if level.removeprefix("-").isdecimal() else [level]
