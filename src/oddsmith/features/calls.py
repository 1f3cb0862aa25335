"""What the calls in a formula mean. The functions are a closed list, so no code is ever run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.errors import InputError, TooLargeError
from oddsmith.features.syntax import DOT, Call, Name, Tree
from oddsmith.features.values import (
    ARITHMETIC,
    CONDITIONS,
    FUNCTIONS,
    OPERATIONS,
    Argument,
    Value,
    require_well_formed,
)

MAX_DEPTH = 100

OPTIONS = {
    "C": ("reference", "levels", "monotone"),
    "poly": ("degree",),
    "spline": ("df", "knots", "by", "monotone"),
    "bin": ("bins", "edges", "special", "monotone"),
    "gaussian": ("centers", "width"),
    "sigmoid": ("centers", "width"),
    "offset": (),
}
_SPELLINGS = {"factor": "C", "as.factor": "C", "s": "spline", "ns": "spline"}
_NEAREST = {"ln": "log", "relevel": "C", "pmin": "clip", "pmax": "clip"}
_NEAREST |= dict.fromkeys(("bs", "cr", "rcs"), "spline")
"""Other programs' functions, and ours that do the same job."""

SIGNS = {"increasing": 1, "decreasing": -1}
_NO_LIMIT = (Name("None"), Name("NULL"), Name("Inf"), Name("inf"))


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

    @property
    def has_basis(self) -> bool:
        return self.function not in (None, "C", "offset")

    @property
    def columns(self) -> list[str]:
        return [column for value in self.inputs for column in value.columns]


def function_of(call: Call) -> str:
    name = call.function.removeprefix("np.").removeprefix("numpy.").removeprefix("splines.")
    return _SPELLINGS.get(name, name)


def variable_of(tree: Tree) -> Variable:
    """A spline's `by` is for the caller, who makes terms."""
    if not isinstance(tree, Call) or (function := function_of(tree)) not in OPTIONS:
        return Variable((value_of(tree),))
    count = 1 if function != "gaussian" else sum(not _is_literal(a) for a in tree.arguments)
    inputs, extra = tuple(map(value_of, tree.arguments[:count])), tree.arguments[count:]
    if not inputs or len(extra) > len(OPTIONS[function][:2]):
        raise _refusal(tree, "it takes one column, then its options.")
    given = dict(zip(OPTIONS[function], extra, strict=False)) | tree.keywords
    if function == "spline" and isinstance(size := given.get("k"), int):
        given["df"] = size - 1  # mgcv counts the constant too
        del given["k"]
    if unknown := given.keys() - OPTIONS[function]:
        raise _refusal(tree, f"it has no option {min(unknown)!r}.")
    if function == "C" and not inputs[0].is_column:
        if inputs[0].is_condition and not given:
            return Variable((Value("I", inputs),))
        raise _refusal(tree, "it takes a column's name.")
    options = tuple((key, _literal(tree, option)) for key, option in given.items() if key != "by")
    if dict(options).get("monotone", "increasing") not in SIGNS:
        raise _refusal(tree, "`monotone` is 'increasing' or 'decreasing'.")
    return Variable(inputs, function, options)


def value_of(tree: Tree) -> Value:
    value = Value.of(tree.text) if isinstance(tree, Name) and tree != DOT else _argument(tree, 0)
    if not isinstance(value, Value):
        raise InputError(
            f"{value!r} is no term of a formula. Put `backticks` round a column's name."
        )
    return require_well_formed(value)


def _argument(tree: Tree, depth: int) -> Argument:
    if tree == DOT:
        raise InputError("In a formula, the dot cannot stand inside a function.")
    if isinstance(tree, Name):
        return Value.of(tree.text) if tree.truth is None else float(tree.truth)
    if not isinstance(tree, Call):
        return tree if isinstance(tree, str) else float(tree)
    if depth > MAX_DEPTH:
        raise TooLargeError(f"A formula's arithmetic may be {MAX_DEPTH} operations deep.")
    operation = function_of(tree)
    if operation not in FUNCTIONS.keys() | ARITHMETIC.keys() | CONDITIONS.keys():
        raise _refusal(tree, _no_such(operation))
    if operation == "clip":
        arguments = _clipped(tree, depth)
    else:
        arguments = tuple(_argument(inner, depth + 1) for inner in tree.arguments)
        if operation in FUNCTIONS and (len(arguments) != 1 or tree.keywords):
            raise _refusal(tree, "it takes one argument.")
    if operation in ("+", "-") and len(arguments) == 1:
        if operation == "+":
            return arguments[0]
        operation = "negative"
    if all(isinstance(argument, float) for argument in arguments):
        with np.errstate(all="ignore"):
            return float(OPERATIONS[operation](*arguments))
    if operation in ("==", "!=") and isinstance(arguments[0], str):
        arguments = arguments[::-1]
    return Value(operation, arguments)


def _clipped(call: Call, depth: int) -> tuple[Argument, ...]:
    """The value and its limits. One that is left out is infinite."""
    given = dict(zip(("x", "low", "high"), call.arguments, strict=False)) | call.keywords
    if "x" not in given or len(call.arguments) > 3 or given.keys() - {"x", "low", "high"}:
        raise _refusal(call, "it takes a value, then `low` and `high`.")

    def limit(name: str, default: float) -> Argument:
        match tree := given.get(name, _NO_LIMIT[0]):
            case Call("-", (inner,)) | inner if inner in _NO_LIMIT:
                return default
        return _argument(tree, depth + 1)

    low, high = limit("low", -np.inf), limit("high", np.inf)
    if isinstance(low, float) and isinstance(high, float) and low > high:
        raise _refusal(call, f"its lower limit, {low:g}, is above its upper limit, {high:g}.")
    return _argument(given["x"], depth + 1), low, high


def _no_such(function: str) -> str:
    """A near spelling is no hint here: `sin` is not `spline`, nor `logit` `log`."""
    if function in OPTIONS or not function[0].isalpha():
        return "it cannot stand inside another function."
    known = {name.lower(): name for name in [*OPTIONS, *FUNCTIONS] if len(name) > 1} | _NEAREST
    if nearest := known.get(function.lower()):
        return f"there is no such function. Did you mean {nearest}()?"
    return (
        f"there is no such function, and no code is ever run. The functions are "
        f"{', '.join([*OPTIONS, *FUNCTIONS])}. Make any other column before fitting."
    )


def _is_literal(tree: Tree) -> bool:
    return not isinstance(tree, Name | Call) or (isinstance(tree, Call) and tree.function == "c")


def _literal(call: Call, option: Tree) -> Any:
    match option:
        case int() | float() | str():
            return option
        case Name() if option.truth is not None:
            return option.truth
        case Call("-", (int() | float() as number,)):
            return -number
        case Call("c", items):
            return tuple(_literal(call, item) for item in items)
        case Call("Treatment", (level,)) | Call("Treatment", (), {"reference": level}):
            return _literal(call, level)
    raise _refusal(call, "an option is a number, a quoted text or a list. No code is ever run.")


def _refusal(call: Call, why: str) -> InputError:
    brackets = "()" * call.function[0].isidentifier()
    return InputError(f"Cannot use {call.function[:80]}{brackets} in a formula: {why}")
