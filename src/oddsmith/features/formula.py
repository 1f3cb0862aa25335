"""Formulas, read as data. formulaic parses the operators; calls pass through an allow-list."""

import ast
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oddsmith.errors import InputError, TooLargeError, suggestion

MAX_LENGTH = 100_000
MAX_TERMS = 20_000

OPTIONS = {
    "C": ("reference",),
    "poly": ("degree",),
    "spline": ("df", "knots"),
    "gaussian": ("centers", "width"),
    "sigmoid": ("centers", "width"),
    "log": (),
    "offset": (),
}


@dataclass(frozen=True)
class Value:
    """A column, or with a `shift`, ln(column + shift)."""

    column: str
    shift: float | None = None

    @property
    def name(self) -> str:
        if self.shift is None:
            return self.column
        return f"log({self.column} + {self.shift:g})" if self.shift else f"log({self.column})"


@dataclass(frozen=True)
class Variable:
    """One part of a term. With no `function` it is a value as it stands."""

    inputs: tuple[Value, ...]
    function: str | None = None
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def name(self) -> str:
        inside = ", ".join(value.name for value in self.inputs)
        if self.function == "poly":
            inside += f", {dict(self.options).get('degree', 2)}"
        return inside if self.function in (None, "C") else f"{self.function}({inside})"


Product = tuple[Variable, ...]


@dataclass(frozen=True)
class Formula:
    target: str | None
    terms: tuple[Product, ...]
    has_intercept: bool = True
    offsets: tuple[Value, ...] = ()
    named: frozenset[str] = frozenset()  # the columns that the text spells out

    @classmethod
    def of_columns(cls, names: Sequence[str]) -> "Formula":
        return cls(None, tuple((Variable((Value(name),)),) for name in names))

    @functools.cached_property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @functools.cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(value.column for v in self.variables for value in v.inputs))


def target_of(text: str) -> str | None:
    return _sides(text)[0]


def parse(text: str, columns: Sequence[str]) -> Formula:
    """`columns` are those that `.` stands for, less any that an offset uses."""
    target, right = _sides(text)
    reader = _Reader(())
    offsets = [
        term for term in _guarded(reader, right) if any(v.function == "offset" for v in term)
    ]
    if any(len(term) > 1 for term in offsets):
        raise InputError("An offset cannot be part of an interaction.")
    values = tuple(term[0].inputs[0] for term in offsets)
    reader = _Reader([name for name in columns if name not in {value.column for value in values}])
    terms = [term for term in _guarded(reader, right) if term not in offsets]
    # A column in C() is a factor everywhere, so `. + C(x)` does not hold it twice.
    factors = {v.inputs: v for term in terms for v in term if v.function == "C"}
    terms = [tuple(v if v.function else factors.get(v.inputs, v) for v in term) for term in terms]
    ordered = tuple(sorted(_distinct(terms), key=len))
    return Formula(target, ordered, reader.has_intercept, values, frozenset(reader.named))


@functools.lru_cache(maxsize=64)
def _sides(text: str) -> tuple[str | None, Any]:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if len(text) > MAX_LENGTH:
        raise TooLargeError(
            f"A formula may have {MAX_LENGTH:,} characters. Use `.` for many columns."
        )
    try:
        tree = DefaultFormulaParser(include_intercept=False).get_ast(text)
    except FormulaicError as error:
        hint = " For rows in groups, use the group as a factor, or as `groups`." * ("|" in text)
        raise InputError(f"Cannot read the formula: {str(error).splitlines()[0]}{hint}") from None
    except (SyntaxError, ValueError, LookupError, AttributeError, RecursionError, MemoryError):
        raise InputError(
            "Cannot read the formula. Put `backticks` round a column name that is not a plain word."
        ) from None
    if tree is None:
        raise InputError("The formula is empty.")
    if _symbol(tree) != "~":
        return None, tree
    *left, right = tree.args
    if left and (_symbol(left[0]) or left[0].kind.value != "name"):
        raise InputError(
            "The left side of a formula must be one column's name. For successes and failures, "
            "give the share of successes, with the trials as weights."
        )
    return (left[0].token if left else None), right


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if hasattr(node, "operator") else None


def _guarded(reader: "_Reader", tree: Any) -> list[Product]:
    try:
        return reader.terms(tree, top=True)
    except RecursionError:
        raise TooLargeError("The formula is nested too deeply.") from None


def _distinct(terms: Sequence[Product]) -> list[Product]:
    kept: dict[frozenset[Variable], Product] = {}
    for term in terms:
        kept.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return list(kept.values())


class _Reader:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = list(Formula.of_columns(dot).terms)
        self.has_intercept = True
        self.named: set[str] = set()
        self._budget = MAX_TERMS + len(dot)

    def terms(self, node: Any, top: bool = False) -> list[Product]:
        symbol = _symbol(node)
        if symbol is None or symbol == ".":
            return self._sum(node, top) if top else self._leaf(node)
        if symbol in "+-":
            return self._sum(node, top)
        if symbol not in ":*":
            raise InputError(
                f"Formulas have the operators + - : * and the dot, but not {symbol!r}."
            )
        left, right = (self.terms(side) for side in node.args)
        self._spend(len(left) * len(right))
        products = [a + b for a in left for b in right]
        return _distinct(left + right + products if symbol == "*" else products)

    def _sum(self, node: Any, top: bool) -> list[Product]:
        """A long sum is a deep tree, so it is walked and not recursed into."""
        parts = []
        while node is not None and _symbol(node) in ("+", "-"):
            parts.append((_symbol(node) == "+", node.args[-1]))
            node = node.args[0] if len(node.args) == 2 else None
        kept: dict[frozenset[Variable], Product] = {}
        for adds, part in [(True, node)] * (node is not None) + parts[::-1]:
            if top and not _symbol(part) and (part.kind.value, part.token) == ("value", "1"):
                self.has_intercept = adds
                continue
            for term in self.terms(part):
                if adds:
                    kept.setdefault(frozenset(term), term)
                else:
                    kept.pop(frozenset(term), None)
        return list(kept.values())

    def _spend(self, count: int) -> None:
        self._budget -= count
        if self._budget < 0:
            raise TooLargeError(f"The formula expands to more than {MAX_TERMS:,} terms.")

    def _leaf(self, node: Any) -> list[Product]:
        if _symbol(node):
            self._spend(len(self.dot) // 2)
            return self.dot
        if node.kind.value == "value":
            raise InputError(f"{node.token} is no term. Put `backticks` round a column's name.")
        variable = (
            _call(node.token) if node.kind.value == "python" else Variable((Value(node.token),))
        )
        self.named.update(value.column for value in variable.inputs)
        return [(variable,)]


def _call(text: str) -> Variable:
    quoted: dict[str, str] = {}

    def hide(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        quoted[alias := f"_quoted_{len(quoted)}_"] = match[1]
        return alias

    def refuse(why: str) -> InputError:
        return InputError(f"Cannot use {text[:80]!r} in a formula: {why}")

    def column(node: ast.expr) -> str:
        if not re.fullmatch(r"(?!\d)[\w.]+", name := ast.unparse(node)):
            raise refuse("a term takes a column's name, or log() of one. No code is ever run.")
        return quoted.get(name, name)

    def value(node: ast.expr) -> Value:
        match node:
            case ast.Call(
                ast.Name("log"),
                [ast.BinOp(left, ast.Add(), ast.Constant(int() | float() as shift))],
                [],
            ):
                return Value(column(left), float(shift))
            case ast.Call(ast.Name("log"), [inner], []):
                return Value(column(inner), 0.0)
        return Value(column(node))

    def literal(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return tuple(literal(item) for item in node.elts)
        if isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant):
            return ast.literal_eval(node)
        raise refuse("an option is a number, a quoted text or a list. No code is ever run.")

    try:
        node = ast.parse(re.sub(r"""`([^`]*)`|"[^"]*"|'[^']*'""", hide, text), mode="eval").body
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.args):
            raise refuse(f"the terms are {', '.join(OPTIONS)}. No code is ever run.")
        if (function := node.func.id) not in OPTIONS:
            raise refuse(f"there is no term {function!r}. {suggestion(function, OPTIONS)}")
        if function == "log":
            return Variable((value(node),))
        count = sum(not isinstance(arg, ast.Constant | ast.List) for arg in node.args)
        inputs, extra = tuple(map(value, node.args[:count])), node.args[count:]
        if (
            not inputs
            or (count > 1 and function != "gaussian")
            or len(extra) > len(OPTIONS[function])
        ):
            raise refuse(f"{function}() takes one column, then its options.")
        options = dict(zip(OPTIONS[function], extra, strict=False))
        for keyword in node.keywords:
            if keyword.arg not in OPTIONS[function]:
                raise refuse(f"{function}() has no option {keyword.arg!r}.")
            options[keyword.arg] = keyword.value
        if function == "C" and inputs[0].shift is not None:
            raise refuse("C() takes a column's name.")
        return Variable(inputs, function, tuple((key, literal(v)) for key, v in options.items()))
    except InputError:
        raise
    except (SyntaxError, ValueError, OverflowError):
        raise refuse("it is not a term.") from None
