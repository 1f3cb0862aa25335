"""Putting the rows of each set together: to fit the conditional logit, and to predict from it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, total
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.features.batch import Batch
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.model_frame import ModelFrame
from oddsmith.features.schema import Schema
from oddsmith.features.target import Tally
from oddsmith.features.terms import UnseenValues
from oddsmith.likelihoods.conditional import events_of, starts_of
from oddsmith.models.averaging import under_draws
from oddsmith.models.data import ArrangedFrame
from oddsmith.models.regression import Regression
from oddsmith.objectives.sets import Sets, places
from oddsmith.posterior.sets import expectations, moves_of, root_of
from oddsmith.sources.limits import require_memory
from oddsmith.sources.source import Appended, Memory, Source, sum_blocks

SILENT = ("no event", "only events")
MOST_DRAWS = 1024
_CELLS = 2**20


def arranged(frame: ModelFrame, clustered: bool) -> ArrangedFrame:
    """With each set's rows together, and without the sets that say nothing. If they are
    `clustered`, the sets are the frame's groups."""
    schema, survey = frame.schema, frame.require_rows()
    if isinstance(schema.encoder, TableEncoder):  # a set ties a factor's levels together
        schema = replace(schema, encoder=replace(schema.encoder, tail=None))
    parts = _whole_sets(frame.batches, schema, frame.unseen is not None).map(_informative)
    left_out, silent, n_sets, n_rows, weight, observations, largest = parts.sum(_counts)
    if not n_sets:
        raise InputError(
            "No set has both an event and a row that is none, so there is nothing to fit. "
            "`groups` should give the rows of one matched set, or of one choice, the same value."
        )
    require_memory(
        4 * max(largest), "The largest set", "Make large sets a factor's levels instead."
    )
    changes: dict[str, Any] = {
        "schema": schema,
        "target": replace(survey, n_rows=n_rows, weight=weight, offset=0.0),
        "left_out": dict(Counter(frame.left_out) + left_out),
        "groups": {str(code): code for code in range(n_sets)} if clustered else None,
    }
    known = {field.name: getattr(frame, field.name) for field in fields(ModelFrame)}
    return ArrangedFrame(
        **known | changes,
        rows=parts.map(itemgetter(0)),
        sets={"used": n_sets, **silent},
        observations=observations,
    )


def _whole_sets(batches: Source[Batch], schema: Schema, is_new: bool) -> Source[Rows]:
    """Chunks that part no set. The rows of any that spans several are gathered in one more."""

    def encoded(batch: Batch, codes: Mapping[str, int] | None = None) -> Rows:
        return schema.rows(batch, UnseenValues() if is_new else None, codes)

    if isinstance(batches, Memory):
        return Memory(replace(encoded(batches.chunk), groups=batches.chunk.groups.coded.values))
    tally = batches.sum(lambda batch: Tally.of(batch.groups, None) if batch.groups else None)
    codes = {name: code for code, name in enumerate(tally.weights)}
    sizes = np.array(list(tally.weights.values()))

    def part(whole: bool, batch: Batch) -> Rows:
        rows = encoded(batch, codes)
        assert rows.groups is not None
        sets, index, counts = np.unique(rows.groups, return_inverse=True, return_counts=True)
        return rows[np.flatnonzero((counts == sizes[sets])[index] == whole)]

    spanning = batches.sum(lambda batch: [part(False, batch)])
    return Appended(batches.map(partial(part, True)), Rows.join(spanning))


def _runs(groups: Integers) -> Integers:
    """The sizes of the sets, whose rows lie together."""
    return np.diff(np.flatnonzero(np.diff(groups, prepend=-1, append=-1)))


def _as_sets(rows: Rows, hits: Floats, sizes: Integers) -> Sets:
    target = hits + 2.0 * places(sizes)
    return Sets(rows.design, target, rows.weight, rows.offset, rows.groups, rows.new_levels)


def _informative(rows: Rows) -> tuple[Sets, dict[str, Integers]]:
    """The sets that have an event and a row that is none, and the sizes of the rest, by why."""
    if not len(rows):
        return _as_sets(rows, np.zeros(0), np.zeros(0, int)), {}
    groups, order = rows.groups, np.arange(len(rows))
    assert groups is not None
    if not (in_order := (groups[1:] >= groups[:-1]).all()):
        order = np.argsort(groups, kind="stable")
    sizes = _runs(groups[order])
    events = np.add.reduceat(rows.target[order], np.cumsum(sizes) - sizes)
    silent = events == 0, events == sizes
    left_out = {why: sizes[own] for why, own in zip(SILENT, silent, strict=True)}
    if not (used := ~(silent[0] | silent[1])).all() or not in_order:
        rows = rows[order[np.repeat(used, sizes)]]
    sets = _as_sets(rows, rows.target, sizes[used])
    if sets.weight is not None and np.diff(sets.weight)[sets.target[1:] >= 2].any():
        raise InputError("A weight belongs to a whole set, so all of its rows need the same one.")
    return sets, left_out


def _counts(part: tuple[Sets, dict[str, Integers]]) -> tuple[Any, ...]:
    """The last is the most steps that a set's recursion takes."""
    sets, silent = part
    rows = +Counter({f"{why} in their set": int(sizes.sum()) for why, sizes in silent.items()})
    counts = +Counter({why: len(sizes) for why, sizes in silent.items()})
    weight = len(sets) if sets.weight is None else float(sets.weight.sum())
    starts = starts_of(sets.target)
    observations = total(sets.target < 2, sets.weight)
    steps = np.diff(starts, append=len(sets)) * np.add.reduceat(events_of(sets.target), starts)
    return rows, counts, len(starts), len(sets), weight, observations, [int(steps.max(initial=0))]


def within_sets(
    model: Regression, rows: Rows, events: int, function: Callable[[Rows], Floats], cells: int
) -> Floats:
    """`function` of the rows' sets, with its last axis in the rows' order. It takes `cells` a row.

    Each set has that many `events`. The rows that score highest stand in for them, so that small
    probabilities are never found by a subtraction.
    """
    assert rows.groups is not None
    order = np.lexsort((-model.predictor(rows)[0], rows.groups))
    sizes = _runs(rows.groups[order])
    sets: Rows = _as_sets(rows[order], 1.0 * (places(sizes) < events), sizes)
    parts = sum_blocks(lambda block: [function(block)], max(1, _CELLS // cells), sets)
    found = np.empty((*parts[0].shape[:-1], len(rows)))
    found[..., order] = np.concatenate(parts, axis=-1)
    return found


def mean_log_likelihood(model: Regression, rows: Rows) -> float:
    """That of a set, under the plug-in score."""
    if not len(sets := _informative(rows)[0]):
        raise InputError("No set has both an event and a row that is none, so none can be scored.")
    loss = model.likelihood.terms(model.predictor(sets, plug_in=True), sets.target).loss
    return -total(loss, sets.weight) / total(sets.target < 2, sets.weight)


def chances_under(model: Regression, a: Floats, sets: Rows) -> Floats:
    """Each row's probability of being an event, for each row of predictors."""
    chances = model.likelihood.terms(a, sets.target).gradient + events_of(sets.target)
    return np.asarray(chances.clip(0, 1))


def simulated(model: Regression, rows: Rows, random: np.random.Generator, count: int) -> Floats:
    """`count` draws of each set's one event: the row whose score plus Gumbel noise is highest."""
    drawn, seed = model.covariance and model.sample(random, count), int(random.integers(2**63))

    def block(sets: Rows) -> Floats:
        assert sets.groups is not None
        a = drawn(sets)[0] if drawn else model.predictor(sets)
        a = a + np.random.default_rng([seed, int(sets.groups[0])]).gumbel(size=(count, len(sets)))
        best = np.maximum.reduceat(a, starts_of(sets.target), axis=1)
        return np.asarray(a == np.repeat(best, _runs(sets.groups), axis=1), float)

    return within_sets(model, rows, 1, block, count)


def chances(model: Regression, rows: Rows, events: int, plug_in: bool) -> Floats:
    """Each row's probability of being an event, averaged over the posterior unless `plug_in`."""
    covariance, draws = model.covariance, model.posterior.for_averages
    if plug_in or covariance is None:
        return within_sets(
            model, rows, events, lambda s: chances_under(model, model.predictor(s, True), s)[0], 16
        )
    if draws:
        some = draws.stacked[:: len(draws.stacked) // MOST_DRAWS or 1] - model.posterior.mean

        def by_draws(sets: Rows) -> Floats:
            a = under_draws(some + model.coefficients, sets)[0]
            return np.asarray(chances_under(model, a, sets).mean(axis=0))

        return within_sets(model, rows, events, by_draws, len(some))
    root = root_of(covariance, model.posterior.mean)

    def by_points(sets: Rows) -> Floats:
        y, moves = sets.target, moves_of(sets, root)
        gradient = expectations(model.likelihood, model.predictor(sets), y, moves).gradient
        return np.asarray((gradient[0] + events_of(y)).clip(0, 1))

    return within_sets(model, rows, events, by_points, 4 * len(root) + 16)
