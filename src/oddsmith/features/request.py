"""What the user asks of a table: its target, its other roles and its terms."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oddsmith.errors import InputError, listed
from oddsmith.features.batch import ROLES, Reader, require_columns, response_name
from oddsmith.features.formula import Formula, parse, response_of
from oddsmith.features.learn import TableRecipe
from oddsmith.features.values import Value
from oddsmith.sources.raw import Reading


@dataclass(frozen=True)
class Request:
    """The options that concern reading. `labels=None` lets the target's type decide."""

    labels: bool | None
    formula: str | None = None
    categorical: Collection[Any] = ()
    keep: Collection[Any] = ()
    drop: Collection[Any] = ()
    missing: str = "indicator"  # as in `Schema`
    event: Any = None
    classes: Sequence[Any] | None = None
    event_last: bool = False
    online: bool = False  # these rows are only the first, and there may be none
    centre_products: bool = False  # see `features.centring`
    intercept: bool = True
    class_weight: Any = None
    graded: bool = False  # whether labels may be fractions, such as half stars
    sets: bool = False  # whether the groups are sets, which are too many to be worth naming

    @property
    def response(self) -> tuple[Value, ...]:
        return () if self.formula is None else response_of(self.formula)


def plan_reading(
    columns: list[str] | None, named: Mapping[str, str], given: Collection[str], request: Request
) -> tuple[Reader, TableRecipe | None, tuple[str, ...] | None]:
    """How to read the rows. For a table, also what is wanted of it and the features on offer.

    Some roles are `named` as columns, and the others are `given` as values.
    """
    named, response = dict(named), request.response
    if (
        response
        and "y" not in given
        and named.setdefault("y", response[0].column) != response[0].column
    ):
        raise InputError(
            f"The formula's target is {response_name(response)!r}, but `y` names {named['y']!r}."
        )
    if "y" not in named and "y" not in given:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    if len(response) > 1 and request.labels is not None:
        raise InputError(
            f"{response_name(response)} counts successes and failures. Fit it with the binomial "
            "family of GLM, and with no `event`."
        )
    if columns is None:
        for option in ("formula", "categorical", "keep", "drop"):
            if getattr(request, option):
                raise InputError(f"`{option}` needs a table with named columns, but X is an array.")
        return Reader(None), None, None
    taken = {name: ROLES[role] for role, name in named.items()}
    recipe, offered = _recipe(columns, taken, request)
    formula = recipe.formula
    if "y" in given:
        recipe = replace(recipe, formula=(formula := _in_order_of(formula, offered)))
    is_plain = len(response) == 1 and response[0].is_column
    reader = Reader(tuple(formula.columns), named, formula.offsets, () if is_plain else response)
    if "y" in named:
        require_columns(reader.needed, columns)
    return reader, recipe, offered


def wanted_readings(reader: Reader, recipe: TableRecipe | None) -> dict[str, Reading]:
    """What is known of the columns before any cell is seen: which of them hold levels."""
    factors = [
        *(recipe.factors if recipe else ()),
        *reader.keeping(["groups", "strata"]).named.values(),
    ]
    return dict.fromkeys(factors, Reading(is_factor=True))


def target_name(reader: Reader, request: Request, otherwise: str) -> str:
    return response_name(request.response) or reader.named.get("y") or otherwise


def _recipe(
    columns: list[str], taken: Mapping[str, str], request: Request
) -> tuple[TableRecipe, tuple[str, ...]]:
    factors, keep, drop = (
        [str(n) for n in names] for names in (request.categorical, request.keep, request.drop)
    )
    require_columns([*taken, *factors, *keep, *drop], columns)
    # A target made of one column cannot be a feature. Of several, as in a ratio, one may be.
    sources = list(dict.fromkeys(name for value in request.response for name in value.columns))
    taken = {name: role for name, role in taken.items() if name not in sources}
    taken |= dict.fromkeys(sources * (len(sources) == 1), ROLES["y"])
    offered = [name for name in columns if name not in taken]
    usable = [name for name in offered if name not in drop]
    formula = (
        Formula.of_columns(usable) if request.formula is None else parse(request.formula, usable)
    )
    formula = replace(formula, has_intercept=formula.has_intercept and request.intercept)
    require_columns(sorted(formula.named), columns)
    formula = _without_shaped_columns(formula)
    for name in [*formula.columns, *factors, *keep]:
        if name in taken:
            raise InputError(f"Column {name!r} is {taken[name]}, so it cannot be a feature too.")
    if request.formula is None and not usable:
        raise InputError("The table has no features. For an intercept alone, use formula='y ~ 1'.")
    if both := formula.named & set(drop):
        raise InputError(f"Column {listed(sorted(both))} is in the formula and in `drop`.")
    factors += formula.factors
    recipe = TableRecipe(formula, frozenset(factors), frozenset(keep), request.centre_products)
    return recipe, tuple(offered)


def _without_shaped_columns(formula: Formula) -> Formula:
    """The dot leaves out a column with a monotone term, whose shape its line would undo."""
    curves = (v for v in formula.variables if v.has_basis and "monotone" in dict(v.options))
    shaped = {name for variable in curves for name in variable.columns}
    terms = (
        t for t in formula.terms if t.named or len(t.columns) > 1 or t.columns[0] not in shaped
    )
    return replace(formula, terms=tuple(terms)) if shaped else formula


def _in_order_of(formula: Formula, columns: Sequence[str]) -> Formula:
    """With one term for each column of X, scikit-learn takes `coef_` to follow those columns."""
    by_column = {term.columns[0]: term for term in formula.terms if len(term.columns) == 1}
    if formula.groupings:
        return formula
    if not len(formula.terms) == len(by_column) == len(columns):
        return formula
    return replace(formula, terms=tuple(by_column[name] for name in columns))
