"""The report's own tables: figures of performance, and the rows that fit worst."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from oddsmith.analysis.evaluation import baseline
from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, Integers
from oddsmith.plots.scores import Scores
from oddsmith.sources.raw import frame_of

MOST_SUSPECTS = 15


class Measure(NamedTuple):
    """`baseline` is the score of a model that ignores every column."""

    name: str
    value: float
    baseline: float
    meaning: str


def measures(scores: Scores) -> list[Measure]:
    """Those of `evaluate`, and a few that are easier to picture."""
    scored, batch = scores.scored, scores.batch
    null = baseline(scores.subject.record, batch.offset, len(batch))
    null = scored.own_average if null is None else null
    with np.errstate(all="ignore"):
        figures = scored.measures()[0]
    found = list((_of_classes if scores.subject.classes else _of_means)(scores, figures, null))
    meaning = "The share of the baseline's misfit that the model removes. Higher is better."
    found.append(Measure("Deviance explained", figures["deviance explained"], 0.0, meaning))
    return [measure for measure in found if np.isfinite(measure.value)]


def _of_classes(scores: Scores, figures: dict[str, float], null: Floats) -> Iterator[Measure]:
    (labels, chances, weights), shares, subject = scores.trials, scores.shares, scores.subject
    yield Measure(
        "Accuracy",
        metrics.accuracy_score(labels, chances.argmax(axis=1), sample_weight=weights),
        shares[null.mean(axis=1).argmax()],
        "How often the likeliest class was the recorded one. Higher is better.",
    )
    yield Measure(
        "Log loss",
        figures["loss"],
        figures["baseline loss"],
        "How surprised the model was, on average. Confident mistakes cost most. Lower is better.",
    )
    if (event := subject.event) is None or not shares[event] or np.count_nonzero(shares) < 2:
        return
    case = f"{subject.target.name} = {subject.classes[event]}"
    meaning = f"How often a row with {case} is ranked above a row without. Higher is better."
    yield Measure("AUC", figures["AUC"], 0.5, meaning)
    yield Measure(
        "Average precision",
        metrics.average_precision_score(labels == event, chances[:, event], sample_weight=weights),
        shares[event],
        f"The share of flagged rows that have {case}, over all cut-offs. Higher is better.",
    )


def _of_means(scores: Scores, figures: dict[str, float], null: Floats) -> Iterator[Measure]:
    targets, weights, both = scores.targets, scores.weights, (scores.expected[0], null[0])
    meaning = "The misfit, by the measure that the model was fitted with. Lower is better."
    yield Measure("Mean deviance", figures["loss"], figures["baseline loss"], meaning)
    for name, metric, meaning in (
        ("Mean absolute error", metrics.mean_absolute_error, "The size of a miss, on average."),
        ("Root mean square error", metrics.root_mean_squared_error, "Large misses count more."),
    ):
        model, plain = (metric(targets, means, sample_weight=weights) for means in both)
        yield Measure(name, model, plain, f"{meaning} Lower is better.")
    if total := figures["actual"]:
        meaning = "The predictions' total against the recorded total. Nearer to 1 is better."
        model, plain = (weights @ means / total for means in both)
        yield Measure("Predicted ÷ recorded", model, plain, meaning)
    meaning = "How well the predictions sort the rows from low to high. Higher is better."
    yield Measure("Gini", figures["Gini"], 0.0, meaning)


def suspects(scores: Scores, X: Any, context: list[str]) -> Table:
    """The rows that fit worst, with their cells in the `context` columns of the user's table."""
    worst, table = (_surprising if scores.subject.target.classes is None else _mislabelled)(scores)
    positions = scores.positions[worst]
    table.columns = {"Row": (positions + 1).tolist()} | table.columns
    if (frame := frame_of(X)) is not None:
        labels = {str(label): label for label in frame.columns}
        for name in filter(labels.__contains__, context):
            cells = frame.get_column(labels[name])[positions.tolist()]
            values = zip(cells.to_list(), cells.is_null().to_list(), strict=True)
            heading = f"{name} (column)" if name in table.columns else name
            table.columns[heading] = ["" if gap else _cell(value) for value, gap in values]
    return table


def _cell(value: object) -> str:
    """As the user would search for it: not rounded, and with no commas."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _worst(misfit: Floats) -> Integers:
    return np.argsort(-misfit, kind="stable")[:MOST_SUSPECTS]


def _mislabelled(scores: Scores) -> tuple[Integers, Table]:
    labels, names = scores.targets.astype(int), scores.subject.classes
    if scores.noise:
        doubt = scores.noise.mislabelled(scores.expected, scores.targets)
        meaning = "the chance that the label is wrong, given how often labels are"
    else:
        doubt = 1 - scores.expected[labels, np.arange(len(labels))]
        meaning = "the probability that the model gives to classes other than the recorded one"
    worst, note = _worst(doubt), f"Doubt is {meaning}."
    recorded = np.arange(len(names))[:, None] == labels[worst]
    others = np.where(recorded, -1, scores.expected[:, worst])
    columns = {
        "Recorded": [names[k] for k in labels[worst]],
        "Likeliest other": [names[k] for k in others.argmax(axis=0)],
        "Doubt": [f"{chance:.1%}" if chance < 0.9995 else ">99.9%" for chance in doubt[worst]],
    }
    return worst, Table("Rows most likely to be mislabelled", columns, notes=[note])


def _surprising(scores: Scores) -> tuple[Integers, Table]:
    record, means = scores.regression, scores.expected[-1]
    # Trials and precisions make a row's value surer. Copies of a row do not.
    surer = record.statistics.weights == "precision" or record.has_classes
    own = scores.scored.outcomes
    deviances = 2 * (own.losses - own.least).clip(0) if record.has_classes else own.losses
    squares = deviances * (scores.weights if surer else 1) / record.dispersion
    worst = _worst(squares)
    columns = {
        "Recorded": list(map(_cell, scores.targets[worst])),
        "Predicted": means[worst].tolist(),
        "Surprise": (np.sign(scores.targets - means) * np.sqrt(squares))[worst].round(1).tolist(),
    }
    note = "Surprise is the deviance residual. Few rows should lie beyond 3 on either side."
    return worst, Table("The most surprising rows", columns, notes=[note])
