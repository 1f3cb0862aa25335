"""Rate tables and scorecards."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.analysis.contrasts import interval_note
from oddsmith.analysis.lookup import Listing, Lookup, decompose, link_name, raw_coefficients
from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, to_host
from oddsmith.errors import InputError, notify
from oddsmith.features.batch import Batch
from oddsmith.features.schema import Schema
from oddsmith.models.options import require_number
from oddsmith.models.posterior import Posterior
from oddsmith.models.predict import by_block, encoded
from oddsmith.models.regression import Regression
from oddsmith.sources.data_source import open_source
from oddsmith.sources.source import Source
from oddsmith.sources.threads import ThreadBudget

BASES = {"log": "rate", "logit": "odds", "cloglog": "hazard"}


def without_offsets(schema: Schema) -> Schema:
    reader = schema.reader.keeping(["y", "sample_weight"])
    return replace(schema, reader=replace(reader, offsets=()), given=())


@dataclass(repr=False, kw_only=True)
class RatingTable(Table):
    """A rate table, which `multiplies`, or a scorecard. `od.export.to_sql` takes either."""

    lookup: Lookup
    schema: Schema = field(repr=False)
    multiplies: bool

    def apply(self, X: Any) -> Floats:
        """Each row's rate or score from this table alone, as it would be worked out by hand.

        A level or a missing value that the table does not list gives NaN.
        """
        with ThreadBudget(), open_source(X) as data_source:
            reader, raws = without_offsets(self.schema).reading(data_source, {}, labelled=False)
            total = functools.partial(self.lookup.total, self.schema)
            totals = np.concatenate(raws.map(reader.for_prediction).sum(lambda b: [total(b)]))
        if unlisted := np.isnan(totals).sum():
            notify(
                f"{unlisted:,} rows have a level or a missing value that the table does not list, "
                "and get NaN. With `fallbacks=True` it lists those that the model can score."
            )
        return np.exp(totals) if self.multiplies else totals


def rate_table(
    posterior: Posterior,
    batches: Source[Batch],
    listing: Listing,
    level: float,
) -> RatingTable:
    model = posterior.model
    model.quantile(level)
    if len(model.schema.target.names) > 2 or (link := link_name(model)) not in BASES:
        raise InputError(
            "Relativities multiply only under a log, logit or cloglog link of one outcome, and "
            f"this is {model.likelihood.describe()}. `contributions` adds up under any link."
        )
    lookup, matrix, bases = decompose(model, batches, listing)
    scores, what = lookup.stacked("values"), BASES[link]
    columns = _labels(lookup, f"base {what}")
    columns |= {"exposure": lookup.stacked("exposures"), "relativity": np.exp(scores)}
    if model.covariance:
        is_new = abs(matrix) @ model.schema.layout.unseen_level > 0
        limits = np.where(is_new, np.nan, _limits(posterior, matrix, level)) + 0 * scores
        columns["lower"], columns["upper"] = np.exp(limits)
    head = {f"Base {what}": math.exp(scores[0])} | _head(model, bases)
    if gap := _largest_gap(model, lookup, batches):
        head["Interpolation"] = f"within {math.expm1(gap):.2%} of the model, in these rows"
    unit = " for one unit of exposure" * model.schema.has_offset
    note = f"The {what}{unit} is the base times one relativity from each term."
    notes = [note, *_grid_note(lookup, "logarithm"), *interval_note(model, level)]
    return RatingTable(
        f"Rate table for {model.schema.target.name}",
        columns,
        head,
        notes,
        columns["term"],
        lookup=lookup,
        schema=model.schema,
        multiplies=True,
    )


def scorecard(
    model: Regression,
    batches: Source[Batch],
    listing: Listing,
    scaling: tuple[float, float, float],
    decimals: int | None,
) -> RatingTable:
    """The score is points + pdo · log₂(odds against the event / odds)."""
    points, odds, pdo = scaling
    require_number("points", points, -math.inf)
    require_number("odds", odds)
    require_number("pdo", pdo)
    if decimals is not None:
        require_number("decimals", decimals, -1, whole=True)
    if len(model.schema.target.names) > 2 or link_name(model) != "logit":
        raise InputError(
            "Points are log-odds, so a scorecard needs a logistic regression of two classes, and "
            f"this is {model.likelihood.describe()}."
        )
    exact, _, bases = decompose(model, batches, listing)
    slope, target = -pdo / math.log(2), model.schema.target
    scores = slope * exact.stacked("values")
    scores[0] += (origin := points + slope * math.log(odds))
    scores = (scores if decimals is None else scores.round(decimals)) + 0.0
    lookup = exact.holding(scores)
    columns = _labels(lookup, "base points")
    columns |= {
        "count": exact.stacked("exposures"),
        "points": scores,
    }
    event = "a success" if target.event is None else f"{target.name} = {target.names[target.event]}"
    head = {"Scale": f"{points:g} points at odds of {odds:g} to 1 against {event}"}
    head |= {"Odds double": f"every {pdo:g} points"} | _head(model, bases)
    as_scores = exact.holding((scores - origin * np.eye(1, len(scores))[0]) / slope)
    if gap := _largest_gap(model, as_scores, batches):
        head["Rounding"] = f"within {-slope * gap:.2g} points of the model, in these rows"
    notes = ["The score is the base plus the points from each term.", *_grid_note(lookup, "value")]
    return RatingTable(
        f"Scorecard for {target.name}",
        columns,
        head,
        notes,
        columns["term"],
        lookup=lookup,
        schema=model.schema,
        multiplies=False,
    )


def _labels(lookup: Lookup, base: str) -> dict[str, Any]:
    tables = lookup.characteristics
    return {
        "term": [own.name or base for own in tables for _ in range(own.values.size)],
        "level": [label for own in tables for label in own.labels],
    }


def _head(model: Regression, bases: Mapping[str, str]) -> dict[str, Any]:
    head = {"Base levels": ", ".join(f"{name} = {label}" for name, label in bases.items())}
    return head | ({"NOT CONVERGED": model.statistics.stopped} if model.statistics.stopped else {})


def _grid_note(lookup: Lookup, what: str) -> list[str]:
    names = [name for name, axis in lookup.axes.items() if axis.points is not None]
    note = (
        f"Between the listed values of {', '.join(names)}, take the {what} on a straight line. "
        "Beyond the first and the last, keep theirs."
    )
    return [note] * bool(names)


def _limits(posterior: Posterior, matrix: Any, level: float) -> Floats:
    model = posterior.model
    if draws := model.posterior.for_intervals:
        drawn, step = raw_coefficients(model, draws.stacked)[:, 0].T.copy(), 2**10
        parts = (matrix[start : start + step] @ drawn for start in range(0, matrix.shape[0], step))
        return np.hstack(
            [np.quantile(p, [(1 - level) / 2, (1 + level) / 2], axis=1) for p in parts]
        )
    reach = model.quantile(level) * posterior.std_of_scores(matrix)
    return np.asarray(matrix @ raw_coefficients(model, model.coefficients)[0] + [-reach, reach])


def _largest_gap(model: Regression, lookup: Lookup, batches: Source[Batch]) -> float:
    """Between the tables' total and the model's own score, or zero if it is only a trace."""

    def chunk(batch: Batch) -> list[float]:
        rows, mode = encoded(model, batch, lambda _: None), model.mode
        blocks = by_block(model, lambda block: to_host(block.design.apply(mode))[0], rows)
        scores = model.schema.target.event_sign * np.concatenate([np.zeros(0), *blocks])
        return [np.fmax.reduce(np.abs(lookup.total(model.schema, batch) - scores), initial=0)]

    gap = float(max(batches.sum(chunk)))
    return gap if gap > 1e-9 else 0.0
