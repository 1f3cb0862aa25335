"""The algebra as sqlglot's expression trees.

There are no subqueries, which would let a database reorder the rows. Trees share their branches
until they are written out.
"""

from collections.abc import Iterable, Sequence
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

_FUNCTIONS = {"Abs": exp.Abs, "Exp": exp.Exp, "Log": exp.Ln, "Atan": exp.Atan}
_INFIX = {
    "Add": exp.Add,
    "Sub": exp.Sub,
    "Mul": exp.Mul,
    "Div": exp.Div,
    "Less": exp.LT,
    "LessOrEqual": exp.LTE,
}
_BINDING: dict[type, int] = {exp.LT: 0, exp.LTE: 0, exp.Add: 1, exp.Sub: 1, exp.Mul: 2, exp.Div: 2}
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
            nodes = [
                exp.Alias(this=prediction.value(k).node, alias=exp.to_identifier(f"p_{name}", True))
                for k, name in enumerate(prediction.target.names)
            ]
        else:
            nodes = [prediction.value(prediction.position).node]
        return f"/* {prediction.notice} */\n" + ",\n".join(map(self.dialect.generate, nodes))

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
        node = exp.cast(exp.cast(node, "int") if kind == "boolean" else node, "double")
        if kind != "boolean" and self.name in ("duckdb", "postgres"):  # these can hold NaN too
            node = exp.Nullif(this=node, expression=exp.Literal.string("NaN"))
        return Symbol(self, node)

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

    def linear(self, features: Sequence[Symbol], weights: Floats, constant: Floats) -> Symbol:
        pairs = zip(features, weights[:, 0].tolist(), strict=True)
        parts = [feature * weight for feature, weight in pairs if weight]
        if constant.item() or not parts:
            parts.insert(0, Symbol(self, _literal(constant.item())))
        return self.total(parts)

    def total(self, parts: Sequence[Symbol]) -> Symbol:
        if len(parts) > LONGEST_CHAIN:
            starts = range(0, len(parts), LONGEST_CHAIN)
            return self.total([self.total(parts[at : at + LONGEST_CHAIN]) for at in starts])
        return sum(parts[1:], parts[0])

    def _key(self, factor: Levels) -> Node:
        if factor.kind == "text":
            return exp.cast(self._column(factor.column), "text")
        return self.number(factor.column, factor.kind).node

    def look_up(self, factors: Sequence[Levels], weights: Floats) -> Symbol:
        if not factors:
            return Symbol(self, _literal(weights.item()))
        factor, *others = factors
        found = [self.look_up(others, inner).node for inner in weights]
        differs = (weights != weights[factor.spare]).reshape(len(weights), -1).any(axis=1)
        arms = [(_literal(key), found[code]) for key, code in factor.codes.items() if differs[code]]
        node = _case(arms, found[factor.spare], self._key(factor)) if arms else found[factor.spare]
        if differs[factor.gap]:
            node = _case([(self.is_gap(factor).node, found[factor.gap])], node)
        return Symbol(self, node)

    def is_new(self, factor: Levels) -> Symbol:
        known = exp.In(this=self._key(factor), expressions=list(map(_literal, factor.codes)))
        return Symbol(self, exp.Not(this=exp.Paren(this=known)))

    def is_gap(self, factor: Levels) -> Symbol:
        return Symbol(self, self._key(factor)).apply("IsNaN")

    def unless(self, refusals: Sequence[Symbol], value: Symbol) -> Symbol:
        return Symbol(self, _case(((refusal.node, exp.Null()) for refusal in refusals), value.node))


def _literal(value: float | str) -> Node:
    """A number has an exponent, without which SQL would take it for a decimal or an integer."""
    if isinstance(value, str):
        return exp.Literal.string(value)
    digits = repr(float(value)).removesuffix(".0")
    return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)


def _bracketed(node: Node, binding: int) -> Node:
    return exp.Paren(this=node) if _BINDING.get(type(node), _TIGHTEST) < binding else node


def _case(arms: Iterable[tuple[Node, Node]], otherwise: Node, subject: Node = None) -> Node:
    ifs = [exp.If(this=when, true=then) for when, then in arms]
    return exp.Case(this=subject, ifs=ifs, default=otherwise)
