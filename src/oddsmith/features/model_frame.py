"""Taking in labelled rows: one pass surveys them and, the first time, learns their schema."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import InputError, listed
from oddsmith.features import text
from oddsmith.features.batch import Batch, Reader, response_name
from oddsmith.features.encoder import MatrixEncoder, TableEncoder, Widening
from oddsmith.features.formula import parse, response_of
from oddsmith.features.learn import Findings, TableRecipe
from oddsmith.features.request import Request as Request
from oddsmith.features.request import plan_reading, target_name, wanted_readings
from oddsmith.features.scaling import learn_scales
from oddsmith.features.schema import Schema, announce, complete_columns, split_roles
from oddsmith.features.strata import Strata
from oddsmith.features.survey import Keyed
from oddsmith.features.target import Tally, Target, TargetSurvey
from oddsmith.features.terms import Indicator, UnseenValues
from oddsmith.sources.data_source import DataSource
from oddsmith.sources.raw import Raw, Reading
from oddsmith.sources.source import Source

Groups = tuple[Tally | None, Counter[str] | None]
"""Those of the rows that are used, and in a stratified survey those of all the rows."""


@dataclass(frozen=True)
class ModelFrame:
    """`target` is `None` if no rows are left. `unseen` is `None` for the schema's own rows."""

    schema: Schema
    batches: Source[Batch]
    target: TargetSurvey | None
    left_out: Mapping[str, int]
    groups: dict[str, int] | None
    unseen: UnseenValues | None = None
    strata: Strata | None = None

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

    def with_new_levels(self, has_prior: bool) -> tuple["ModelFrame", Widening | None]:
        """Give each level that is new in these rows a column of its own."""
        schema, unseen = self.schema, self.unseen or UnseenValues()
        schema.refuse(unseen, has_prior)
        announce(replace(schema.remarkable(unseen), levels={}))
        if not (unseen.levels and isinstance(schema.encoder, TableEncoder)):
            return self, None
        encoder, widening = schema.encoder.extended(unseen.levels)
        return replace(self, schema=replace(schema, encoder=encoder)), widening


def learn_frame(data_source: DataSource, roles: Mapping[str, Any], request: Request) -> ModelFrame:
    named, given = split_roles(roles, data_source)
    reader, recipe, inputs = plan_reading(data_source.columns, named, given, request)
    wanted = wanted_readings(reader, recipe)
    raws = data_source.chunks(reader.needed, wanted, given).map(reader.parsed)
    readings = _learn_readings(data_source, raws, reader, wanted, request.labels)
    reader = replace(reader, readings=readings)

    def look(complete: Collection[str] | None) -> tuple[Source[Batch], Any]:
        batches = raws.map(functools.partial(reader.for_fitting, complete=complete))
        return batches, batches.sum(functools.partial(_first_look, recipe, request))

    def required() -> frozenset[str] | None:
        return complete_columns(
            request.missing, recipe.formula.terms if recipe else (), reader.offsets
        )

    # Until it is known which columns will be used, none of them may cost a row.
    complete = None if required() is None else frozenset[str]()
    batches, (target, left_out, groups, survey) = look(complete)
    findings = Findings()
    if recipe and target:
        findings = recipe.find(batches, survey, bool(target.classes), request.online)
        recipe = recipe.without(findings.ignored)
        reader = replace(reader, columns=tuple(recipe.formula.columns))
        if findings.missing and request.missing == "raise":
            raise InputError(
                f"There are missing values in {listed(findings.missing)}, and missing='raise'."
            )
        if findings.missing.keys() & (required() or ()):
            batches, (target, left_out, groups, survey) = look(required())
        while scales := learn_scales(raws, reader, recipe.formula, required()):
            recipe = replace(recipe, formula=recipe.formula.rewritten(scales))
            response = tuple(value.rewritten(scales) for value in reader.response)
            reader = replace(reader, offsets=recipe.formula.offsets, response=response)
            batches, (target, left_out, groups, survey) = look(required())
    if target is None and (
        not request.online or left_out or (request.labels and request.classes is None)
    ):
        raise _no_rows(left_out or {})
    findings.announce()

    encoder = (
        recipe.encoder(batches, survey, target.n_rows if target else 0)
        if recipe
        else MatrixEncoder(survey[0], request.intercept)
    )
    outcome = _outcome(
        target_name(reader, request, target.name if target else "y"), target, request
    )
    tally = None if request.online or not target else target.classes
    if (outcome := outcome.with_class_weights(request.class_weight, tally)).weights:
        batches = batches.map(outcome.weighted)
        target = batches.sum(functools.partial(TargetSurvey.of, as_labels=True, graded=True))
    offsets = tuple(role for role in ("offset", "exposure") if role in given)
    schema = Schema(reader, encoder, outcome, request.missing, offsets, inputs, findings)
    return ModelFrame(
        schema, batches, target, left_out or {}, _numbered(groups), None, _strata(groups)
    )


def _learn_readings(
    data_source: DataSource,
    raws: Source[Raw],
    reader: Reader,
    wanted: Mapping[str, Reading],
    labels: bool | None,
) -> dict[str, Reading]:
    """A CSV file has decided on its text as it was opened. Any other text takes a pass here."""
    readings = dict(data_source.readings)
    undecided = data_source.text_columns(reader.needed) - readings.keys()
    if surveys := undecided and raws.sum(functools.partial(_survey_text, undecided, wanted)):
        readings |= text.decide(
            surveys, wanted, reader.named.get("y") if labels and not reader.response else None
        )
    return readings


def _survey_text(names: Collection[str], wanted: Mapping[str, Reading], raw: Raw) -> Keyed:
    return Keyed(
        (name, text.survey_of(column, wanted.get(name, Reading()))[0])
        for name, column in raw.X.columns.items()
        if name in names and column.kind == "text" and not column.declared
    )


def _outcome(name: str, survey: TargetSurvey | None, request: Request) -> Target:
    labels: Any = request.classes
    if labels is None and survey and survey.classes:
        labels = survey.classes.labels.values()
    if labels is None:
        return Target(name)
    outcome = Target.of_labels(name, labels, request.event, survey.order if survey else ())
    return outcome.with_event_last() if request.event_last else outcome


def read_frame(schema: Schema, data_source: DataSource, roles: Mapping[str, Any]) -> ModelFrame:
    """Read labelled rows by a schema that is already learnt."""
    reader, raws = schema.reading(data_source, roles, labelled=True)
    batches = raws.map(functools.partial(reader.for_fitting, complete=schema.complete))
    batches = batches.map(schema.target.weighted)
    target, left_out, groups, unseen = batches.sum(functools.partial(_later_look, schema))
    return ModelFrame(
        schema, batches, target, left_out or {}, _numbered(groups), unseen, _strata(groups)
    )


def continued(schema: Schema, request: Request) -> Schema:
    """An earlier model's schema, for a fit that has options of its own. The terms must agree."""
    kinds, factors = schema.kinds, getattr(schema.encoder, "factors", {})
    agrees = set(map(str, request.categorical)) <= factors.keys() and not kinds.keys() & set(
        request.drop
    )
    if request.formula is None:
        agrees &= request.intercept or not schema.layout.has_intercept
    else:
        formula = parse(request.formula, list(kinds))
        fixed = (term.variables for term in formula.terms if not term.bar)
        terms = {frozenset(variable.name for variable in variables) for variables in fixed}
        theirs = [
            t for t in getattr(schema.encoder, "terms", ()) if not isinstance(t.parts[0], Indicator)
        ]
        agrees &= terms == {frozenset(p.name for p in t.parts) for t in theirs if t.bar is None}
        groups = {t.factors[0].columns for t in theirs if t.bar is not None}
        agrees &= groups == {term.bar.columns for term in formula.terms if term.bar}
        agrees &= (formula.has_intercept and request.intercept) == schema.layout.has_intercept
        agrees &= [v.name for v in formula.offsets] == [v.name for v in schema.reader.offsets]
        if (response := response_of(request.formula)) and schema.reader.response:
            agrees &= response_name(response) == schema.target.name
        agrees &= bool(schema.reader.response) or all(value.is_column for value in response)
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
    target = target.with_class_weights(request.class_weight, None)
    return replace(schema, target=target, missing=request.missing)


def _target_look(request: Request, batch: Batch) -> tuple[Any, ...]:
    groups = Tally.of(batch.groups, None) if batch.groups and not request.sets else None
    target = TargetSurvey.of(batch, request.labels, request.graded)
    return target, batch.left_out or None, (groups, batch.sampled)


def _first_look(recipe: TableRecipe | None, request: Request, batch: Batch) -> tuple[Any, ...]:
    target, *rest = _target_look(request, batch)
    if recipe:
        return target, *rest, recipe.look(batch, bool(target and target.classes))
    return target, *rest, [batch.features.shape[1]]


def _later_look(schema: Schema, batch: Batch) -> tuple[Any, ...]:
    unseen = UnseenValues()
    if isinstance(schema.encoder, TableEncoder):
        schema.encoder.design(batch, unseen)
    return *_target_look(Request(schema.target.classes is not None, graded=True), batch), unseen


def _no_rows(left_out: Mapping[str, int]) -> InputError:
    reasons = ", ".join(f"{count:,} have {reason}" for reason, count in left_out.items())
    return InputError(f"There are no rows to fit: {reasons or 'X has 0 samples'}.")


def _numbered(groups: Groups) -> dict[str, int] | None:
    used = groups[0]
    return None if used is None else {name: code for code, name in enumerate(used.weights)}


def _strata(groups: Groups) -> Strata | None:
    used, sampled = groups
    return Strata.of(used.weights, sampled) if used and sampled else None
