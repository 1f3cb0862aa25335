"""A formula's target and terms, as R would expand them."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from oddsmith.errors import InputError, TooLargeError
from oddsmith.features.calls import Variable, function_of, value_of, variable_of
from oddsmith.features.syntax import DOT, PRECEDENCE, PREFIX, Call, Name, Tree, tree_of
from oddsmith.features.values import Value

MAX_TERMS = 20_000


Key = tuple[frozenset[Variable], "Grouping | None"]


@dataclass(frozen=True)
class Grouping:
    """What follows a bar. Terms with the same `number` have correlated effects."""

    columns: tuple[str, ...]
    number: int


@dataclass(frozen=True)
class Product:
    """A term. It is `named` if the formula spells it out, with no help from the dot.

    With a `bar` it varies by group, and there the intercept is the term with no variables.
    """

    variables: tuple[Variable, ...]
    named: bool = True
    bar: Grouping | None = None

    @property
    def key(self) -> Key:
        return frozenset(self.variables), self.bar

    @functools.cached_property
    def columns(self) -> list[str]:
        own = [column for variable in self.variables for column in variable.columns]
        return own + list(self.bar.columns if self.bar else ())

    def __mul__(self, other: "Product") -> "Product":
        if self.bar or other.bar:
            raise _misplaced_bar()
        variables = tuple(dict.fromkeys(self.variables + other.variables))
        return Product(variables, self.named and other.named)


@dataclass(frozen=True)
class Formula:
    """A formula's right side."""

    terms: tuple[Product, ...]
    has_intercept: bool = True
    offsets: tuple[Value, ...] = ()
    named: frozenset[str] = frozenset()  # the columns that the text spells out

    @classmethod
    def of_columns(cls, names: Sequence[str]) -> "Formula":
        return cls(tuple(Product((Variable((Value.of(name),)),), named=False) for name in names))

    @functools.cached_property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term.variables))

    @functools.cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for term in self.terms for column in term.columns))

    @property
    def groupings(self) -> list[str]:
        """The columns that follow a bar."""
        return list(dict.fromkeys(c for t in self.terms if t.bar for c in t.bar.columns))

    @property
    def values(self) -> list[Value]:
        return list(dict.fromkeys(value for v in self.variables for value in v.inputs))

    @property
    def factors(self) -> list[str]:
        """The columns in `C()`, and those that only ever follow a bar."""
        used = {column for variable in self.variables for column in variable.columns}
        named = [variable.name for variable in self.variables if variable.function == "C"]
        return named + [name for name in self.groupings if name not in used]

    def rewritten(self, change: Callable[[Value], Value]) -> "Formula":
        """See `Value.rewritten`."""
        new = {
            v: replace(v, inputs=tuple(value.rewritten(change) for value in v.inputs))
            for v in self.variables
        }
        terms = (replace(t, variables=tuple(new[v] for v in t.variables)) for t in self.terms)
        offsets = (value.rewritten(change) for value in self.offsets)
        return replace(self, terms=tuple(terms), offsets=tuple(offsets))


def response_of(text: str) -> tuple[Value, ...]:
    """The left side: nothing, the target, or `cbind`'s successes and failures."""
    with _shallow():
        match left := _sides(text)[0]:
            case None:
                return ()
            case Call("cbind", (successes, failures)) if not left.keywords:
                return value_of(successes), value_of(failures)
            case Call(symbol) if symbol in ("cbind", "+", "|", ":", "~"):
                raise InputError(
                    "A formula has one target. For a sum, write I(a + b), and for counts of "
                    "successes and failures, cbind(yes, no)."
                )
            case Call(_, (Name() as column,)) if function_of(left) == "C":
                return (value_of(column),)
        return (value_of(left),)


def parse(text: str, columns: Sequence[str]) -> Formula:
    """`columns` are those that `.` stands for, less the target's, offsets' and groups'."""
    with _shallow():
        right = _sides(text)[1]
        spelt = _Expansion(()).terms(right, top=True)
        offsets = tuple(_offset(term) for term in spelt if _is_offset(term))
        taken = {name for value in (*offsets, *response_of(text)) for name in value.columns}
        taken.update(Formula(tuple(spelt)).groupings)
        expansion = _Expansion([name for name in columns if name not in taken])
        terms = [term for term in expansion.terms(right, top=True) if not _is_offset(term)]
    # A column in C() is a factor everywhere, so `. + C(x)` does not hold it twice.
    factors = {v.inputs: v for term in terms for v in term.variables if v.function == "C"}

    def with_factors(term: Product) -> Product:
        variables = (v if v.function else factors.get(v.inputs, v) for v in term.variables)
        return replace(term, variables=tuple(dict.fromkeys(variables)))

    ordered = sorted(
        _distinct(map(with_factors, terms)),
        key=lambda term: (term.bar.number if term.bar else -1, len(term.variables)),
    )
    return Formula(tuple(ordered), expansion.has_intercept, offsets, frozenset(expansion.named))


def has_groups(text: str) -> bool:
    return "|" in text and bool(parse(text, ()).groupings)


@contextlib.contextmanager
def _shallow() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise TooLargeError("The formula is nested too deeply.") from None


def _sides(text: str) -> tuple[Tree | None, Tree]:
    match tree := tree_of(text):
        case Call("~", (left, right)):
            return left, right
        case Call("~", (right,)):
            return None, right
    return None, tree


def _is_offset(term: Product) -> bool:
    return any(variable.function == "offset" for variable in term.variables)


def _offset(term: Product) -> Value:
    if len(term.variables) > 1 or term.bar:
        raise InputError("An offset cannot be part of an interaction, or vary by group.")
    return term.variables[0].inputs[0]


def _distinct(terms: Iterable[Product]) -> list[Product]:
    kept: dict[Key, Product] = {}
    for term in terms:
        _add(kept, term)
    return list(kept.values())


def _add(kept: dict[Key, Product], term: Product) -> None:
    first = kept.get(term.key, term)
    kept[term.key] = replace(first, named=first.named or term.named)


class _Expansion:
    """From a tree to its terms. On the way it learns of the intercept and the named columns."""

    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = list(Formula.of_columns(dot).terms)
        self.has_intercept = True
        self.named: set[str] = set()
        self._numbers = itertools.count()
        self._budget = MAX_TERMS + len(dot)

    def terms(self, tree: Tree, top: bool = False) -> list[Product]:
        match tree:
            case Call("+" | "-"):
                return self._sum(tree, top)
            case 0 | 1 if top:
                return self._sum(tree, top)
            case Call(":", (left, right)):
                return self._products(self.terms(left), self.terms(right))
            case Call("*", (left, right)):
                return self._crossed(self.terms(left), self.terms(right))
            case Call("/", (left, right)):
                outer = self.terms(left)
                whole = [functools.reduce(Product.__mul__, outer)] if outer else []
                return _distinct(outer + self._products(whole, self.terms(right)))
            case Call("^", (base, order)):
                return self._power(base, order)
            case Call("|" | "||" as symbol, (left, right)):
                if not (top and tree.bracketed):
                    raise _misplaced_bar()
                return self._by_group(left, right, correlated=symbol == "|")
            case Call(symbol) if symbol in PRECEDENCE or symbol in PREFIX:
                raise InputError(f"In a formula, {symbol!r} can stand only inside I().")
            case Call(keywords={"by": by}) if function_of(tree) == "spline":
                groups = self.terms(by)  # each level's curve needs its own height too
                return groups + self._products(self._single(tree), groups)
        if tree == DOT:
            self._spend(len(self.dot) // 2)
            return self.dot
        return self._single(tree)

    def _by_group(self, left: Tree, right: Tree, correlated: bool) -> list[Product]:
        inner = _Expansion(())
        effects = inner.terms(left, top=True)
        effects = [Product(())] * inner.has_intercept + effects
        self.named |= inner.named
        found = []
        for term in self.terms(right):
            plain = all(v.inputs[0].is_column and v.function in (None, "C") for v in term.variables)
            if not (plain and term.named and effects) or any(effect.bar for effect in effects):
                raise InputError(
                    "A bar has effects on its left and columns on its right, as in (1 + x | g), "
                    "(1 | a/b) or (1 | a:b)."
                )
            for together in [effects] if correlated else [[effect] for effect in effects]:
                bar = Grouping(tuple(term.columns), next(self._numbers))
                found += [replace(effect, bar=bar) for effect in together]
        self._spend(len(found))
        return found

    def _single(self, tree: Tree) -> list[Product]:
        variable = variable_of(tree)
        self.named.update(variable.columns)
        return [Product((variable,))]

    def _sum(self, tree: Tree | None, top: bool) -> list[Product]:
        """A long sum is a deep tree, so it is walked and not recursed into."""
        parts: list[tuple[bool, Tree]] = []
        while isinstance(tree, Call) and tree.function in ("+", "-"):
            parts.append((tree.function == "+", tree.arguments[-1]))
            tree = tree.arguments[0] if len(tree.arguments) == 2 else None
        if tree is not None:
            parts.append((True, tree))
        kept: dict[Key, Product] = {}
        for adds, part in reversed(parts):
            if top and part in (0, 1):
                self.has_intercept = adds == (part == 1)
                continue
            for term in self.terms(part, top and adds):
                if adds:
                    _add(kept, term)
                else:
                    kept.pop(term.key, None)
        return list(kept.values())

    def _products(self, left: list[Product], right: list[Product]) -> list[Product]:
        self._spend(len(left) * len(right))
        return _distinct(a * b for a in left for b in right)

    def _crossed(self, left: list[Product], right: list[Product]) -> list[Product]:
        return _distinct(left + right + self._products(left, right))

    def _power(self, base: Tree, order: Tree) -> list[Product]:
        """Every interaction up to that order. R would silently take `x^2` for `x`."""
        terms = crossed = self.terms(base)
        single = isinstance(base, Name | Call) and base != DOT and _is_one_variable(base)
        if single or not isinstance(order, int) or order < 1:
            raise InputError(
                "In a formula, (a + b)^2 means every interaction of up to two terms. For a "
                "power, write I(x^2)."
            )
        for _ in range(min(order, len(terms)) - 1):
            crossed = self._crossed(crossed, terms)
        return crossed

    def _spend(self, count: int) -> None:
        self._budget -= count
        if self._budget < 0:
            raise TooLargeError(f"The formula expands to more than {MAX_TERMS:,} terms.")


def _misplaced_bar() -> InputError:
    return InputError("In a formula, a bar stands in brackets of its own, as in y ~ x + (1 | g).")


def _is_one_variable(tree: Name | Call) -> bool:
    return isinstance(tree, Name) or tree.function not in PRECEDENCE
