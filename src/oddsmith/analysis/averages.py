"""The mean prediction over some rows, by group and under several scenarios, with its uncertainty.

Standardised risks, poststratified shares and marginal effects are all functions of these.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith import costs
from oddsmith.analysis.breakdown import Key, grouped
from oddsmith.arrays import Floats, Integers, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.features.batch import Batch
from oddsmith.features.column import Column
from oddsmith.features.schema import announce
from oddsmith.features.survey import Keyed
from oddsmith.features.terms import UnseenValues
from oddsmith.features.values import evaluate
from oddsmith.models.predict import encoded
from oddsmith.models.regression import Regression
from oddsmith.sources.source import Source, sum_blocks

MOST_DRAWS = 4000
"""With these, a 95% limit's Monte Carlo error is 0.04 standard deviations."""

FEWEST_DRAWS = 1000

NARROW = 0.01
"""A predictor's variance, in its own unit, under which the mean is as good as linear in it."""

Summand = Callable[[Rows, Integers], Floats]
"""From a block, and the row at which each of its groups starts, to a sum for each group."""


@dataclass(frozen=True)
class Scenario:
    """Every row is given the `values`, each a column of one row, and is `shifted` along others."""

    values: Mapping[str, Column] = field(default_factory=dict)
    shifted: Mapping[str, float] = field(default_factory=dict)

    def rows(self, model: Regression, batch: Batch, tell: Callable[[UnseenValues], None]) -> Rows:
        if isinstance(batch.features, dict):
            return encoded(model, self._in_table(model, batch), tell)
        names, matrix = model.schema.layout.names, batch.features
        moves = np.zeros(len(names))
        for name, step in self.shifted.items():
            moves[names.index(name)] = step
        if self.values:
            matrix = matrix.toarray() if sparse.issparse(matrix) else to_host(matrix)
            matrix = matrix.astype(float)
            for name, value in self.values.items():
                matrix[:, names.index(name) - 1] = value.numbers()
        return encoded(model, replace(batch, features=matrix), tell).centred(-moves)

    def _in_table(self, model: Regression, batch: Batch) -> Batch:
        """The formula's offsets move with their column, as its terms do."""
        old, offset = batch.features, batch.offset
        changed = {name: one[np.zeros(len(batch), np.intp)] for name, one in self.values.items()}
        for name, step in self.shifted.items():
            changed[name] = Column(name, old[name].kind, old[name].numbers().astype(float) + step)
        for value in model.schema.reader.offsets:
            if offset is not None and changed.keys() & set(value.columns):
                offset = offset + (evaluate(value, old | changed) - evaluate(value, old))
        return replace(batch, features=old | changed, offset=offset)


@dataclass(frozen=True)
class Averages:
    """`estimates` has the shape (scenarios, groups, outputs). There are `draws` of it, along one
    more axis, or its `gradients` in the coefficients, along two, or for a point estimate neither.
    """

    by: list[str]
    keys: list[Key]
    estimates: Floats
    draws: Floats | None = None
    gradients: Floats | None = None


def averages(
    model: Regression, batches: Source[Batch], scenarios: Sequence[Scenario], random_state: Any
) -> Averages:
    """Each estimate is the average of what `predict` gives. A posterior's spread comes from draws,
    unless they would be slow and every group is `NARROW`."""
    by, n_rows, weights = batches.sum(_tally) or ([], 0, {})
    if not (keys := sorted(key for key, weight in weights.items() if weight)):
        raise InputError("There are no rows to average over.")

    def average(summand: Summand, cells: int, tell: Callable[..., None] = lambda _: None) -> Floats:
        """A row takes so many `cells` of memory."""
        sums, unseen = batches.sum(functools.partial(_sums, model, scenarios, summand, cells))
        tell(unseen)
        return np.stack([sums[key] / weights[key] for key in keys], axis=1)

    outputs = model.likelihood.outputs
    estimates = average(functools.partial(_predictions, model), outputs**2, announce)
    found = Averages(list(dict.fromkeys(by)), keys, estimates)
    if model.covariance is None:
        return found
    work = n_rows * len(scenarios) * estimates.shape[-1]
    is_linear = not model.averages or (
        work * MOST_DRAWS > costs.FEW_DRAWN_CELLS
        and not (model.posterior.draws or model.posterior.is_cut)
        and average(functools.partial(_bending, model), outputs).max() <= NARROW
    )
    if is_linear:
        return replace(found, gradients=average(functools.partial(_gradients, model), outputs**2))
    held = max(estimates.size, model.coefficients.size)
    affordable = min(costs.MANY_DRAWN_CELLS // work, costs.REMEMBERED_CELLS // held)
    count = int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS))
    drawn = model.sample(np.random.default_rng(random_state), count)
    summand = functools.partial(_under_draws, model, drawn)
    return replace(found, draws=average(summand, count * estimates.shape[-1]))


def _tally(batch: Batch) -> tuple[list[str], int, Keyed] | None:
    if not len(batch):
        return None
    groups, keys = grouped(batch.by.values(), len(batch))
    weights = np.bincount(groups, batch.weight).tolist()
    return list(batch.by), len(batch), Keyed(zip(keys, weights, strict=True))


def _sums(
    model: Regression, scenarios: Sequence[Scenario], summand: Summand, cells: int, batch: Batch
) -> tuple[Keyed, UnseenValues] | None:
    """For each group, its sum under each scenario."""
    if not len(batch):
        return None
    (groups, keys), heard = grouped(batch.by.values(), len(batch)), list[UnseenValues]()
    order = np.argsort(groups, kind="stable") if len(keys) > 1 else slice(None)

    def block(rows: Rows) -> list[tuple[Integers, Floats]]:
        assert rows.groups is not None
        starts = np.flatnonzero(np.diff(rows.groups, prepend=-1))
        return [(rows.groups[starts], summand(rows, starts))]

    def under(scenario: Scenario) -> Floats:
        rows = replace(scenario.rows(model, batch, heard.append), groups=groups)
        size = max(1, min(rows.design.profile.block_rows(), 2**18 // cells))
        parts = sum_blocks(block, size, rows[order] if len(keys) > 1 else rows)
        sums = np.zeros((len(keys), *parts[0][1].shape[1:]))
        for present, part in parts:
            sums[present] += part
        return sums

    by_group = np.stack(list(map(under, scenarios)), axis=1)
    return Keyed(zip(keys, by_group, strict=True)), heard[0]


def _by_group(values: Floats, rows: Rows, starts: Integers) -> Floats:
    """From an array whose last axis is the rows, to weighted sums whose first is the groups."""
    weighted = values if rows.weight is None else values * to_host(rows.weight)
    return np.moveaxis(np.add.reduceat(weighted, starts, axis=-1), -1, 0)


def _predictions(model: Regression, rows: Rows, starts: Integers) -> Floats:
    several = len(model.schema.target.names) > 2
    means = model.probabilities(rows) if several else model.mean(rows)
    return _by_group(to_host(means), rows, starts)


def _under_draws(
    model: Regression, drawn: Callable[[Rows], Floats], rows: Rows, starts: Integers
) -> Floats:
    return _by_group(model.likelihood.mean(drawn(rows.compact())), rows, starts)


def _bending(model: Regression, rows: Rows, starts: Integers) -> Floats:
    """The predictors' variance, where the mean bends. New levels always need their own draws."""
    if rows.new_levels is not None or model.likelihood.quadratic:
        return np.full(len(starts), 0 if rows.new_levels is None else np.inf)
    variance = to_host(model.variance(rows, model.predictor(rows))).max(axis=0)
    return _by_group(variance / model.likelihood.predictor_scale(0.5, 1) ** 2, rows, starts)


def _gradients(model: Regression, rows: Rows, starts: Integers) -> Floats:
    groups = map(slice, starts.tolist(), [*starts[1:].tolist(), len(rows)])
    return np.array([model.mean_gradients(rows[group]) for group in groups])
