"""A formula's text as a tree, by R's precedence. Nothing here gives the tree a meaning."""

import functools
import re
from dataclasses import dataclass, field, replace

from oddsmith.errors import InputError, TooLargeError

MAX_LENGTH = 100_000

PRECEDENCE = {
    "~": 1,
    "|": 2,
    "||": 2,
    "&": 3,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 5),
    **dict.fromkeys("+-", 6),
    **dict.fromkeys("*/", 7),
    ":": 8,
    "^": 10,
}
PREFIX = {"~": 1, "!": 4, "+": 9, "-": 9}

_WORD = r"(?:[\w.]|[^\s\x00-\x7f])"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!{_WORD})
        | (?P<word>{_WORD}+)
        | `(?P<quoted>(?:[^`]|``)*)`
        | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
        | (?P<symbol>\*\*|\|\||[<>=!]=|\S)
    )""",
    re.VERBOSE | re.DOTALL,
)
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}


@dataclass(frozen=True)
class Name:
    text: str
    quoted: bool = False

    @property
    def truth(self) -> bool | None:
        return None if self.quoted else _TRUTHS.get(self.text)


@dataclass(frozen=True, eq=False)
class Call:
    """A function or an operator, with its arguments. A list is a call of `c`, as in R."""

    function: str
    arguments: tuple["Tree", ...]
    keywords: dict[str, "Tree"] = field(default_factory=dict)
    bracketed: bool = False


Tree = Name | Call | int | float | str
DOT = Name(".")


@functools.lru_cache(maxsize=64)
def tree_of(text: str) -> Tree:
    if len(text) > MAX_LENGTH:
        raise TooLargeError(
            f"A formula may have {MAX_LENGTH:,} characters. Use `.` for many columns."
        )
    if not text.strip():
        raise InputError("The formula is empty.")
    parser = _Parser(text)
    tree = parser.expression()
    if parser.tokens:
        raise parser.unexpected()
    return tree


class _Parser:
    """Precedence climbing. The next token is the last of `tokens`."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, list(_TOKEN.finditer(text.rstrip()))[::-1]

    def expression(self, above: int = 0) -> Tree:
        """As far as its operators bind more tightly than `above`."""
        tree = self._operand()
        while (precedence := PRECEDENCE.get(symbol := self._symbol(), 0)) > above:
            self.tokens.pop()
            tree = Call(symbol, (tree, self.expression(precedence - (symbol == "^"))))
        return tree

    def _operand(self) -> Tree:
        if (symbol := self._symbol()) in PREFIX:
            self.tokens.pop()
            return Call(symbol, (self.expression(PREFIX[symbol]),))
        if self._takes("("):
            tree = self.expression()
            self._expect(")")
            return replace(tree, bracketed=True) if isinstance(tree, Call) else tree
        if self._takes("["):
            return self._call("c", "]")
        if symbol or not self.tokens:
            raise self.unexpected()
        token = self.tokens.pop()
        if number := token["number"]:
            return int(number) if number.isdecimal() and len(number) < 300 else float(number)
        if text := token["text"]:
            return re.sub(r"""\\(["'\\])""", r"\1", text[1:-1])
        if word := token["word"]:
            return self._call(word, ")") if self._takes("(") else Name(word)
        return Name(token["quoted"].replace("``", "`"), quoted=True)

    def _call(self, function: str, closing: str) -> Call:
        arguments, keywords = [], {}
        while not self._takes(closing):
            argument = self.expression()
            if isinstance(argument, Name) and self._takes("="):
                keywords[argument.text] = self.expression()
            else:
                arguments.append(argument)
            if self._symbol() != closing:
                self._expect(",")
        return Call(function, tuple(arguments), keywords)

    def _symbol(self) -> str:
        symbol = self.tokens[-1]["symbol"] or "" if self.tokens else ""
        return "^" if symbol == "**" else symbol

    def _takes(self, symbol: str) -> bool:
        if found := self._symbol() == symbol:
            self.tokens.pop()
        return found

    def _expect(self, symbol: str) -> None:
        if not self._takes(symbol):
            raise self.unexpected()

    def unexpected(self) -> InputError:
        if not self.tokens:
            return InputError("Cannot read the formula: it ends before a term or a bracket does.")
        rest = self.text[self.tokens[-1].start() :].strip()
        return InputError(
            f"Cannot read the formula from {rest[:40]!r} on. Put `backticks` round a column's "
            "name that is not a plain word."
        )
