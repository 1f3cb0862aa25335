"""How a model does on labelled rows, overall or by group, and against other models."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from oddsmith.analysis.breakdown import banded, bands_of, grouped, key_columns
from oddsmith.analysis.outcomes import (
    Model,
    Outcomes,
    as_recorded,
    calibration_error,
    constant,
    family_of,
    is_constant,
    losses,
    ranking,
    reported_classes,
)
from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.features.batch import Batch
from oddsmith.features.column import Column
from oddsmith.features.joining import joined
from oddsmith.features.schema import announce
from oddsmith.features.terms import UnseenValues
from oddsmith.likelihoods import LabelNoise
from oddsmith.models.predict import by_block, encoded
from oddsmith.models.regression import Regression, probabilities
from oddsmith.sources.source import Source
from oddsmith.sources.threads import each

Z = float(special.ndtri(0.975))

PREDICTION = "prediction"
"""As `by`, it groups the rows by their predicted rates."""


def predictions(model: Model, rows: Rows, method: str = "auto") -> Floats:
    """The mean, or each class's probability, as (outputs, rows)."""
    if not isinstance(model, Regression):
        return to_host(probabilities(model.log_odds(rows)))
    return to_host((model.mean if family_of(model) else model.probabilities)(rows, method))


def exposures_of(model: Model, offset: Floats | None, n_rows: int) -> Floats:
    """What each row's mean is proportional to, where the offset acts so."""
    family = family_of(model)
    scales = offset is not None and family and family.link.name == "log"
    return np.exp(to_host(offset)) if scales else constant(1.0, n_rows)


def baseline(model: Model, offset: Floats | None, n_rows: int) -> Floats | None:
    """The `predictions` of an intercept alone, fitted to the training rows, if that is known."""
    if not isinstance(model, Regression):
        return np.broadcast_to(model.priors[:, None], (len(model.priors), n_rows))
    mean, intercept = model.statistics.target_mean, model.statistics.null_intercept
    if offset is None:
        means = np.array(mean)[:, None]
    elif intercept is not None and not isinstance(model.likelihood, LabelNoise):
        means = model.likelihood.mean(intercept + to_host(offset)[None])
    else:
        return None
    if len(means) == 1 and not family_of(model):
        means = np.vstack([1 - means, means])
    return np.broadcast_to(means, (len(means), n_rows)) if len(means) else None


@dataclass(frozen=True)
class Scored:
    """Rows that are ready to measure. `null` is each one's loss under the baseline."""

    model: Model
    outcomes: Outcomes
    targets: Floats
    null: Floats | None
    exported: tuple[Floats, Floats] | None = None  # the plug-in `expected` and `losses`
    by: dict[str, Column] = field(default_factory=dict)
    left_out: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: Model,
        y: Floats,
        weight: Floats | None,
        offset: Floats | None,
        expected: Floats,
        plug_in: Floats | None = None,
    ) -> "Scored":
        """From the `predictions`, and perhaps the `plug_in` ones too."""
        if isinstance(model, Regression) and model.schema.target.classes is None:
            model.likelihood.check(y)
        family, expected = family_of(model), as_recorded(model, expected)
        loss = functools.partial(losses, family, y=y, saturated=family and family.saturated(y))
        exposures, null = exposures_of(model, offset, len(y)), baseline(model, offset, len(y))
        outcomes = Outcomes.of(model, y, weight, exposures, expected, loss(expected))
        plug_in = None if plug_in is None else as_recorded(model, plug_in)
        exported = None if plug_in is None else (plug_in[reported_classes(model)], loss(plug_in))
        return cls(model, outcomes, y, None if null is None else loss(null), exported)

    @functools.cached_property
    def own_average(self) -> Floats:
        """The `predictions` that stand in for a baseline that the model does not know."""
        own, classes = self.outcomes, len(self.model.schema.target.names)
        sums: Any
        if classes:
            sums = np.bincount(self.targets.astype(np.intp), own.weights, classes)[:, None]
        else:
            sums = (own.actual @ own.weights)[:, None]
        means = sums / (own.weights @ own.exposures) * own.exposures
        return means if classes or family_of(self.model) else np.vstack([1 - means, means])

    @functools.cached_property
    def null_losses(self) -> Floats:
        known = self.null
        return (
            losses(family_of(self.model), self.own_average, self.targets)
            if known is None
            else known
        )

    @functools.cached_property
    def variances(self) -> Floats:
        return self.outcomes.variances(self.model)

    def measures(self, rows: Any = slice(None)) -> list[dict[str, Any]]:
        """For each of the `reported_classes`."""
        own = self.outcomes.only(rows)
        weights, mass, found = own.weights, own.weights.sum(), []
        loss, least = weights @ own.losses, weights @ own.least
        for k in range(len(own.actual)):
            curve, reach = own.lorenz(k), Z * np.sqrt(self.variances[k, rows].sum())
            exposure, actual, expected = (sums[-1] for sums in curve)
            floor = 0 if own.actual[k].min() >= 0 else -np.inf
            figures = {
                "rows": len(weights),
                "exposure": exposure,
                "actual": actual,
                "expected": expected,
                "actual/expected": actual / expected,
                "lower": max(actual - reach, floor) / expected,
                "upper": (actual + reach) / expected,
                "loss": loss / mass,
                "baseline loss": (null := weights @ self.null_losses[rows]) / mass,
                "deviance explained": 1 - (loss - least) / (null - least),
                **ranking(*curve[:2], of_classes=not family_of(self.model)),
                "calibration error": calibration_error(*curve),
            }
            if self.exported:
                figures["exported expected"] = weights @ self.exported[0][k, rows]
                figures["exported loss"] = weights @ self.exported[1][rows] / mass
            found.append(figures)
        return found


def scored(model: Model, batches: Source[Batch], method: str = "auto") -> Scored:
    parts, by, left_out, unseen = batches.sum(functools.partial(_chunk, model, method))
    announce(unseen)
    if not parts:
        reasons = ", ".join(f"{count:,} have {why}" for why, count in left_out.items())
        raise InputError(f"There are no rows to evaluate: {reasons or 'X is empty'}.")

    n_rows = sum(len(part[2]) for part in parts)

    def join(arrays: Any) -> Any:
        if (first := arrays[0]) is None:
            return None
        return constant(first[0], n_rows) if all(map(is_constant, arrays)) else np.hstack(arrays)

    whole = each(join, list(zip(*parts, strict=True)), n_rows)
    outcomes, (targets, null, *exported) = Outcomes(*whole[:6]), whole[6:]
    columns = {name: joined([own[name] for own in by]) for name in by[0]}
    return Scored(model, outcomes, targets, null, tuple(exported) or None, columns, left_out)


def _chunk(model: Model, method: str, batch: Batch) -> tuple[Any, ...]:
    def block(rows: Rows) -> tuple[Any, ...]:
        y, weight = to_host(rows.target), None if rows.weight is None else to_host(rows.weight)
        differs = method != "plug_in" and getattr(model, "averages", False)
        plug_in = predictions(model, rows, "plug_in") if differs else None
        own = Scored.of(model, y, weight, rows.offset, predictions(model, rows, method), plug_in)
        return *own.outcomes, y, own.null, *(own.exported or ())

    heard: list[UnseenValues] = []
    parts = by_block(model, block, encoded(model, batch, heard.append))
    return parts, [batch.by], Counter(batch.left_out), heard[0]


def evaluate(rows: Scored, by_prediction: bool = False) -> Table:
    model, own, target = rows.model, rows.outcomes, rows.model.schema.target
    if (lost := np.isnan(own.losses)).any():
        raise InputError(f"{lost.sum():,} rows have no prediction. Leave them out first.")
    by, exposures = dict(rows.by), own.weights * own.exposures
    if by_prediction:
        by[PREDICTION] = Column(PREDICTION, "number", own.expected.max(axis=0) / own.exposures)
    columns = [
        banded(column, exposures, bands_of(model.schema, name)) for name, column in by.items()
    ]
    groups, keys = grouped(columns, len(exposures)) if by else (None, [()])
    members: Sequence[Any] = [slice(None)]
    if groups is not None:
        order = np.argsort(groups.astype(np.min_scalar_type(len(keys))), kind="stable")
        members = np.split(order, np.cumsum(np.bincount(groups))[:-1])
    found = sorted(zip(keys, map(rows.measures, members), strict=True), key=lambda pair: pair[0])
    figures = [figures for _, group in found for figures in group]
    table = {name: np.array([row[name] for row in figures]) for name in figures[0]}
    outputs = len(own.actual)
    labels = key_columns(by, [key for key, _ in found for _ in range(outputs)], [*table, "class"])
    labels |= {"class": target.names * len(keys)} if outputs > 1 else {}
    head: dict[str, Any] = {"Rows": len(exposures)}
    head |= {} if target.event is None else {"Event": target.names[target.event]}
    if rows.left_out:
        head["Rows left out"] = ", ".join(f"{n:,} with {why}" for why, n in rows.left_out.items())
    title = f"Actual against expected {target.name}"
    spare = "exposure" if (table["exposure"] == table["rows"]).all() else "rows"
    rest = [spare, *list(table)[list(table).index("upper") + 1 :]] if by else []
    return Table(title, labels | table, head, _notes(rows), unprinted=rest, repeated=len(labels))


def _loss_name(model: Model) -> str:
    return f"mean {family.name} deviance" if (family := family_of(model)) else "mean log loss"


def _notes(rows: Scored) -> list[str]:
    mean = "these rows' own mean" if rows.null is None else "the training mean"
    notes = [
        "Lower and upper bound a 95% interval of actual/expected.",
        f"The loss is the {_loss_name(rows.model)}. The baseline predicts {mean}.",
    ]
    exported = "The exported figures are of the plug-in prediction, as in SQL or a rate table."
    return notes + [exported] * bool(rows.exported)


def compare_held_out(models: Mapping[str, Scored]) -> Table:
    """Means are all judged by the first model's deviance, so that their losses can be compared."""
    first, *others = models.values()
    family, weights = family_of(first.model), first.outcomes.weights

    def alike(rows: Scored) -> bool:
        names = [sorted(own.model.schema.target.names) for own in (rows, first)]
        return (
            bool(family_of(rows.model)) == bool(family)
            and np.array_equal(rows.outcomes.weights, weights)
            and (
                names[0] == names[1] if all(names) else np.array_equal(rows.targets, first.targets)
            )
        )

    if not all(map(alike, others)):
        raise InputError(
            "The models do not have the same targets and weights in these rows, or some predict "
            "classes and others a mean, so their losses cannot be compared."
        )

    def judged(rows: Scored) -> Outcomes:
        own = rows.outcomes
        return own._replace(losses=losses(family, own.expected, rows.targets)) if family else own

    alikes = [replace(first, outcomes=judged(rows), exported=None) for rows in models.values()]
    figures = [rows.measures() for rows in alikes]
    best = alikes[int(np.argmin([own[0]["loss"] for own in figures]))].outcomes.losses
    gaps = np.array([rows.outcomes.losses - best for rows in alikes])
    difference = gaps @ weights / weights.sum()
    copies = first.model.statistics.weights == "frequency"
    squares = (gaps - difference[:, None]) ** 2 @ (weights if copies else weights**2)
    columns = {"model": list(models), "loss": np.array([own[0]["loss"] for own in figures])}
    columns |= {"difference": difference, "std error": np.sqrt(squares) / weights.sum()}
    shown = ["deviance explained", "Gini" if family else "AUC"]
    shown += ["actual/expected"] * (len(figures[0]) == 1)
    columns |= {
        name: np.array([np.mean([k[name] for k in own]) for own in figures]) for name in shown
    }
    note = (
        f"The loss is the {_loss_name(first.model)}. The difference is from the best model's, with "
        "its standard error over the rows."
    )
    return Table("Comparison on held-out rows", columns, {"Rows": len(weights)}, [note], repeated=1)
