"""The algebra as sqlglot's expression trees.

There are no subqueries, which would let a database reorder the rows. Trees share their branches
until they are written out.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlglot import Dialect, exp

from oddsmith.arrays import Floats
from oddsmith.errors import InputError, suggestion
from oddsmith.export.algebra import Algebra, Levels, Operand, Operator, Symbol
from oddsmith.export.prediction import Prediction
from oddsmith.sources.raw import Kind

Node = Any  # sqlglot's base class has changed between versions

LONGEST_CHAIN = 32  # a + b + … is a tree as deep as it is long, and databases stop at 1,000
JULIAN_1970 = 2_440_587.5
SECONDS_A_DAY = 86_400

_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_FUNCTIONS = {"Abs": exp.Abs, "Exp": exp.Exp, "Log": exp.Ln, "Atan": exp.Atan}
_INFIX = {
    "Add": exp.Add,
    "Sub": exp.Sub,
    "Mul": exp.Mul,
    "Div": exp.Div,
    "Less": exp.LT,
    "LessOrEqual": exp.LTE,
    "Equal": exp.EQ,
}
_BINDING: dict[type, int] = {
    exp.LT: 0,
    exp.LTE: 0,
    exp.EQ: 0,
    exp.Add: 1,
    exp.Sub: 1,
    exp.Mul: 2,
    exp.Div: 2,
}
_TIGHTEST = 3


class Sql(Algebra):
    """`columns` names those of a model that was fitted to an array."""

    def __init__(self, dialect: str, columns: Sequence[str] | None) -> None:
        if not dialect or Dialect.get(dialect.lower()) is None:
            known = filter(None, Dialect.classes)
            raise InputError(f"There is no SQL dialect {dialect!r}. {suggestion(dialect, known)}")
        self.name, self.columns = dialect.lower(), columns
        self.dialect = Dialect.get_or_raise(self.name)
        if self.name == "sqlite":
            # SQLite takes a "column" that the table lacks for text, which would count as zero.
            self.dialect.IDENTIFIER_START = self.dialect.IDENTIFIER_END = "`"
        self._spelt: dict[str, str] = {}
        # LEAST may treat NULL either way, and for the way it lacks sqlglot repeats the operands.
        self._ignores_nulls = min((False, True), key=self._length_of_least)

    def _length_of_least(self, ignore_nulls: bool) -> int:
        x, y = exp.column("x"), exp.column("y")
        least = exp.Least(this=x, expressions=[y], ignore_nulls=ignore_nulls)
        return len(self.dialect.generate(least))

    def write(self, prediction: Prediction) -> str:
        if self.columns is not None and prediction.model.schema.reader.columns is not None:
            raise InputError("The model was fitted to a table, so its columns have names already.")
        if prediction.every_class:
            names = enumerate(prediction.target.names)
            nodes = [aliased(prediction.value(k).node, f"p_{name}") for k, name in names]
        else:
            nodes = [prediction.value(prediction.position).node]
        return f"/* {prediction.notice} */\n" + ",\n".join(map(self.dialect.generate, nodes))

    def constant(self, value: float) -> Symbol:
        return Symbol(self, _literal(value))

    def apply(self, operator: Operator, *operands: Operand) -> Symbol:
        nodes = [x.node if isinstance(x, Symbol) else _literal(x) for x in operands]
        return Symbol(self, self._node(operator, *nodes))

    def _node(self, operator: Operator, first: Node, *rest: Node) -> Node:
        match operator:
            case "Neg":
                return exp.Neg(this=exp.Paren(this=first))
            case "Pow":
                return exp.Pow(this=first, expression=rest[0])
            case "Min" | "Max":
                extreme = exp.Least if operator == "Min" else exp.Greatest
                return extreme(this=first, expressions=list(rest), ignore_nulls=self._ignores_nulls)
            case "IsNaN":
                return exp.Is(this=_bracketed(first, _TIGHTEST), expression=exp.Null())
            case "Where" if isinstance(first, exp.Is) and first.this is rest[1]:
                return exp.Coalesce(this=rest[1], expressions=[rest[0]])
            case "Where":
                return _case([(first, rest[0])], rest[1])
            case _ if operator in _FUNCTIONS:
                return _FUNCTIONS[operator](this=first)
        binding = _BINDING[infix := _INFIX[operator]]
        node = infix(this=_bracketed(first, binding), expression=_bracketed(rest[0], binding + 1))
        if operator == "Div":
            node.set("typed", self.dialect.TYPED_DIVISION)  # all are doubles, and need no cast
        return node

    def _column(self, name: str) -> Node:
        if (twin := self._spelt.setdefault(name.lower(), name)) != name:
            raise InputError(f"SQL may take the columns {twin!r} and {name!r} for one. Rename one.")
        return exp.column(name, quoted=True)

    def number(self, column: str, kind: Kind) -> Symbol:
        node = self._column(column)
        if kind == "time":
            return self._seconds(node) / SECONDS_A_DAY
        if kind == "boolean":
            return Symbol(self, exp.cast(self._flag(node), "double"))
        node = exp.cast(node, "double")
        if self.name in ("duckdb", "postgres"):  # these can hold NaN too
            node = exp.Nullif(this=node, expression=exp.Literal.string("NaN"))
        return Symbol(self, node)

    def _flag(self, column: Node) -> Node:
        """From a boolean, a number or their text. MySQL's BIT has no text."""
        if self.name == "mysql":
            return exp.cast(column, "int")
        one = exp.Literal.number(1)
        initial = exp.Lower(this=exp.Substring(this=_trimmed(column), start=one, length=one))
        arms = [(_literal(text), _literal(text in "t1")) for text in "t1f0"]
        return _case(arms, exp.Null(), initial)

    def _seconds(self, time: Node) -> Symbol:
        if self.name == "sqlite":
            # It keeps whole milliseconds, which a Julian day blurs and rounding restores.
            days = Symbol(self, exp.Anonymous(this="JULIANDAY", expressions=[time])) - JULIAN_1970
            return Symbol(self, exp.Round(this=(days * (1000 * SECONDS_A_DAY)).node)) / 1000
        if self.dialect.generate(seconds := exp.TimeToUnix(this=time)).startswith("TIME_TO_UNIX"):
            raise InputError(
                f"A time cannot be exported to {self.name}. Fit with that column as a number."
            )
        return Symbol(self, seconds)

    def matrix(self, width: int) -> list[Symbol]:
        names = [f"x{j}" for j in range(width)] if self.columns is None else self.columns
        if isinstance(names, str) or len(names) != width:
            raise InputError(f"`columns` must list {width:,} names, one for each feature.")
        return [self.number(name, "number") for name in names]

    def linear(self, features: Sequence[Symbol], coefficients: Floats, constant: Floats) -> Symbol:
        pairs = zip(features, coefficients[:, 0].tolist(), strict=True)
        parts = [feature * slope for feature, slope in pairs if slope]
        if constant.item() or not parts:
            parts.insert(0, self.constant(constant.item()))
        return self.total(parts)

    def total(self, parts: Sequence[Symbol]) -> Symbol:
        if len(parts) > LONGEST_CHAIN:
            starts = range(0, len(parts), LONGEST_CHAIN)
            return self.total([self.total(parts[at : at + LONGEST_CHAIN]) for at in starts])
        return sum(parts[1:], parts[0])

    def _key(self, factor: Levels) -> tuple[Node, dict[Any, int]]:
        """What the row holds, and the code for each value of that.

        Text loses its padding, and a decimal's text its last zeros, unless levels differ by those.
        """
        if factor.kind != "text":
            return self.number(factor.column, factor.kind).node, factor.codes
        key: Node = exp.cast(self._column(factor.column), "text")
        codes = factor.codes
        if plain := _merged(codes, lambda text: text.strip(" ")):
            key, codes = exp.Trim(this=key), plain
        if any(map(_NUMERAL.fullmatch, codes)) and (plain := _merged(codes, _without_zeros)):
            short = _trailing(_trailing(key, "0"), ".")
            key, codes = _case([(key.like("%.%"), short)], key), plain
        return self._exact(key), codes

    def _exact(self, text: Node) -> Node:
        """By default these databases take 'a' and 'A' for equal."""
        if self.name == "tsql":
            return exp.Collate(this=text, expression=exp.var("Latin1_General_BIN2"))
        return exp.cast(text, "binary") if self.name == "mysql" else text

    def look_up(self, factors: Sequence[Levels], coefficients: Floats) -> Symbol:
        if not factors:
            return self.constant(coefficients.item())
        factor, *others = factors
        found = [self.look_up(others, inner).node for inner in coefficients]
        differs = (
            (coefficients != coefficients[factor.unseen_level])
            .reshape(len(coefficients), -1)
            .any(axis=1)
        )
        key, codes = self._key(factor)
        arms = [(_literal(held), found[code]) for held, code in codes.items() if differs[code]]
        node = _case(arms, found[factor.unseen_level], key) if arms else found[factor.unseen_level]
        if differs[factor.missing]:
            node = _case([(self.is_missing(factor).node, found[factor.missing])], node)
        return Symbol(self, node)

    def is_new(self, factor: Levels) -> Symbol:
        key, codes = self._key(factor)
        known = [*codes, *(factor.missing_text if factor.kind == "text" else ())]
        return Symbol(self, exp.Not(this=exp.Paren(this=_is_among(key, known))))

    def is_missing(self, factor: Levels) -> Symbol:
        if factor.kind != "text":
            return self.number(factor.column, factor.kind).apply("IsNaN")
        text = self._exact(_trimmed(self._column(factor.column)))
        absent = exp.Is(this=self._column(factor.column), expression=exp.Null())
        either = exp.Or(this=absent, expression=_is_among(text, factor.missing_text))
        return Symbol(self, exp.Paren(this=either))

    def unless(self, refusals: Sequence[Symbol], value: Symbol) -> Symbol:
        return Symbol(self, _case(((refusal.node, exp.Null()) for refusal in refusals), value.node))


def aliased(node: Node, name: str) -> Node:
    return exp.Alias(this=node, alias=exp.to_identifier(name, True))


def _literal(value: float | str) -> Node:
    """A number has an exponent, without which SQL would take it for a decimal or an integer."""
    if isinstance(value, str):
        return exp.Literal.string(value)
    if math.isnan(value):
        return exp.cast(exp.Null(), "double")
    digits = repr(float(value)).removesuffix(".0")
    return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)


def _trimmed(column: Node) -> Node:
    return exp.Trim(this=exp.cast(column, "text"))


def _trailing(text: Node, character: str) -> Node:
    return exp.Trim(this=text, expression=_literal(character), position="TRAILING")


def _without_zeros(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def _merged(codes: dict[str, int], change: Callable[[str], str]) -> dict[str, int] | None:
    """With every text changed, unless that would confuse two levels."""
    merged = {change(text): code for text, code in codes.items()}
    return merged if all(merged[change(text)] == code for text, code in codes.items()) else None


def _is_among(key: Node, values: Iterable[float | str]) -> Node:
    return exp.In(this=key, expressions=list(map(_literal, values)))


def _bracketed(node: Node, binding: int) -> Node:
    return exp.Paren(this=node) if _BINDING.get(type(node), _TIGHTEST) < binding else node


def _case(arms: Iterable[tuple[Node, Node]], otherwise: Node, subject: Node = None) -> Node:
    ifs = [exp.If(this=when, true=then) for when, then in arms]
    return exp.Case(this=subject, ifs=ifs, default=otherwise)
