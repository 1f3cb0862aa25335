"""Taking in labelled rows: one pass surveys them and, the first time, learns their schema."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import InputError, listed, notify
from oddsmith.features.batch import ROLES, Batch, Reader, require_columns
from oddsmith.features.encoder import MatrixEncoder, TableEncoder, Widening
from oddsmith.features.formula import Formula, parse, target_of
from oddsmith.features.learn import Findings, TableRecipe
from oddsmith.features.schema import Schema, announce, split_roles
from oddsmith.features.target import Tally, Target, TargetSurvey
from oddsmith.features.terms import Indicator, Surprises
from oddsmith.sources.raw import Kind
from oddsmith.sources.source import Source
from oddsmith.sources.supply import Supply


@dataclass(frozen=True)
class Request:
    """The options that concern reading. `labels=None` lets the target's type decide."""

    labels: bool | None
    formula: str | None = None
    categorical: Collection[Any] = ()
    keep: Collection[Any] = ()
    drop: Collection[Any] = ()
    missing: str = "indicator"
    event: Any = None
    classes: Sequence[Any] | None = None
    event_last: bool = False
    online: bool = False  # these rows are only the first, and there may be none


@dataclass(frozen=True)
class Intake:
    """`target` is `None` if no rows are left. `surprises` is `None` for the schema's own rows."""

    schema: Schema
    batches: Source[Batch]
    target: TargetSurvey | None
    left_out: Mapping[str, int]
    groups: dict[str, int] | None
    surprises: Surprises | None = None

    def require_rows(self) -> TargetSurvey:
        if self.target is None:
            raise _no_rows(self.left_out)
        return self.target

    @functools.cached_property
    def target_mean(self) -> Floats:
        """The mean, or each class's share."""
        target, outcome = self.require_rows(), self.schema.target
        if target.classes is None:
            return np.array([target.mean])
        shares = [0.0] * len(outcome.names)
        for name, weight in target.classes.weights.items():
            shares[outcome.position(name)] += weight / target.weight
        return np.array(shares)

    def with_new_levels(self, has_prior: bool) -> tuple["Intake", Widening | None]:
        """Give each level that is new in these rows a column of its own."""
        schema, surprises = self.schema, self.surprises or Surprises()
        schema.refuse(surprises, has_prior)
        announce(replace(surprises, levels={}))
        if not (surprises.levels and isinstance(schema.encoder, TableEncoder)):
            return self, None
        encoder, widening = schema.encoder.extended(surprises.levels)
        return replace(self, schema=replace(schema, encoder=encoder)), widening


def take_in(supply: Supply, roles: Mapping[str, Any], request: Request) -> Intake:
    named, given = split_roles(roles, supply)
    left = None if request.formula is None else target_of(request.formula)
    if left and "y" not in given and named.setdefault("y", left) != left:
        raise InputError(f"The formula's target is {left!r}, but `y` names {named['y']!r}.")
    if "y" not in named and "y" not in given:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    reader, recipe, inputs = Reader(None), None, None
    if supply.columns is None:
        for option in ("formula", "categorical", "keep", "drop"):
            if getattr(request, option):
                raise InputError(f"`{option}` needs a table with named columns, but X is an array.")
    else:
        recipe, inputs = _recipe(supply.columns, ({"y": left} if left else {}) | named, request)
        reader = Reader(tuple(recipe.formula.columns), named, recipe.formula.offsets)
    kinds: dict[str, Kind] = dict.fromkeys(recipe.factors if recipe else (), "text")
    raws = supply.chunks(reader.needed, kinds, given)

    def look(first: bool) -> tuple[Source[Batch], Any]:
        batches = raws.map(
            functools.partial(
                reader.for_fitting, drop_gaps=request.missing == "drop", spare_features=first
            )
        )
        return batches, batches.sum(functools.partial(_first_look, recipe, request.labels))

    batches, (target, left_out, groups, survey) = look(first=True)
    findings = Findings()
    if recipe and target:
        findings = recipe.find(batches, survey, bool(target.classes), request.online)
        recipe = recipe.without(findings.ignored)
        reader = replace(reader, columns=tuple(recipe.formula.columns))
        if findings.gaps and request.missing == "raise":
            raise InputError(
                f"There are missing cells in {listed(findings.gaps)}, and missing='raise'."
            )
        if findings.gaps and request.missing == "drop":
            batches, (target, left_out, groups, survey) = look(first=False)
    if target is None and (
        not request.online or left_out or (request.labels and request.classes is None)
    ):
        raise _no_rows(left_out or {})
    for name, reason in findings.ignored.items():
        notify(
            f"Column {name!r} is left out: {reason}. To use it, name it in a formula or in `keep`."
        )
    for words in findings.telling:
        notify(f"{words} alone predicts every target. Check that it is known before the outcome.")

    encoder = (
        recipe.encoder(batches, survey, target.n_rows if target else 0)
        if recipe
        else MatrixEncoder(survey[0])
    )
    outcome = Target(named.get("y") or left or (target.name if target else "y"))
    if request.classes is not None or (target and target.classes):
        labels = target.classes.labels.values() if request.classes is None else request.classes
        outcome = Target.of_labels(outcome.name, labels, request.event)
        outcome = outcome.with_event_last() if request.event_last else outcome
    offsets = tuple(role for role in ("offset", "exposure") if role in given)
    schema = Schema(reader, encoder, outcome, request.missing, offsets, inputs, findings)
    return Intake(schema, batches, target, left_out or {}, _numbered(groups))


def take_more(schema: Schema, supply: Supply, roles: Mapping[str, Any]) -> Intake:
    """Read labelled rows by a schema that is already learnt."""
    reader, raws = schema.reading(supply, roles, labelled=True)
    batches = raws.map(functools.partial(reader.for_fitting, drop_gaps=schema.missing == "drop"))
    target, left_out, groups, surprises = batches.sum(functools.partial(_later_look, schema))
    return Intake(schema, batches, target, left_out or {}, _numbered(groups), surprises)


def continued(schema: Schema, request: Request) -> Schema:
    """An earlier model's schema, for a fit that has options of its own. The terms must agree."""
    kinds, factors = schema.kinds, getattr(schema.encoder, "factors", {})
    agrees = set(map(str, request.categorical)) <= factors.keys() and not kinds.keys() & set(
        request.drop
    )
    if request.formula is not None:
        formula = parse(request.formula, list(kinds))
        terms = {frozenset(variable.name for variable in term) for term in formula.terms}
        theirs = [
            t for t in getattr(schema.encoder, "terms", ()) if not isinstance(t.parts[0], Indicator)
        ]
        agrees &= terms == {frozenset(part.name for part in term.parts) for term in theirs}
        agrees &= (formula.has_intercept, formula.offsets) == (
            schema.layout.has_intercept,
            schema.reader.offsets,
        )
    if not agrees:
        raise InputError(
            "A posterior as the prior brings its own terms, and `formula`, `categorical` or `drop` "
            f"asks for others. It has {listed(schema.layout.terms)}."
        )
    target = schema.target
    if request.event is not None:
        target = replace(target, event=target.position(request.event, "The event"))
    if request.event_last and target.event_sign < 0:
        raise InputError(
            f"The earlier posterior is about {target.names[1]!r}, so that must be the `event` too."
        )
    return replace(schema, target=target, missing=request.missing)


def _target_look(labels: bool | None, batch: Batch) -> tuple[Any, ...]:
    groups = Tally.of(batch.groups, None) if batch.groups else None
    return TargetSurvey.of(batch, labels), batch.left_out or None, groups


def _first_look(recipe: TableRecipe | None, labels: bool | None, batch: Batch) -> tuple[Any, ...]:
    target, *rest = _target_look(labels, batch)
    if recipe:
        return target, *rest, recipe.look(batch, bool(target and target.classes))
    return target, *rest, [batch.features.shape[1]]


def _later_look(schema: Schema, batch: Batch) -> tuple[Any, ...]:
    surprises = Surprises()
    if isinstance(schema.encoder, TableEncoder):
        schema.encoder.design(batch, surprises)
    return *_target_look(schema.target.classes is not None, batch), surprises


def _no_rows(left_out: Mapping[str, int]) -> InputError:
    reasons = ", ".join(f"{count:,} have {reason}" for reason, count in left_out.items())
    return InputError(f"There are no rows to fit: {reasons or 'X has 0 samples'}.")


def _numbered(groups: Tally | None) -> dict[str, int] | None:
    return None if groups is None else {name: code for code, name in enumerate(groups.weights)}


def _recipe(
    columns: list[str], named: Mapping[str, str], request: Request
) -> tuple[TableRecipe, tuple[str, ...]]:
    """What is wanted of a table, and the columns that it offers as features."""
    factors, keep, drop = (
        [str(n) for n in names] for names in (request.categorical, request.keep, request.drop)
    )
    taken = {name: ROLES[role] for role, name in named.items()}
    left = request.formula and target_of(request.formula)
    require_columns([*(name for name in taken if name != left), *factors, *keep, *drop], columns)
    offered = [name for name in columns if name not in taken]
    usable = [name for name in offered if name not in drop]
    formula = (
        Formula.of_columns(usable) if request.formula is None else parse(request.formula, usable)
    )
    require_columns(sorted(formula.named), columns)
    for name in [*formula.columns, *factors, *keep]:
        if name in taken:
            raise InputError(f"Column {name!r} is {taken[name]}, so it cannot be a feature too.")
    if request.formula is None and not usable:
        raise InputError("The table has no features. For an intercept alone, use formula='y ~ 1'.")
    if both := formula.named & set(drop):
        raise InputError(f"Column {listed(sorted(both))} is in the formula and in `drop`.")
    factors += [v.inputs[0].column for v in formula.variables if v.function == "C"]
    return TableRecipe(formula, frozenset(factors), frozenset(keep)), tuple(offered)
