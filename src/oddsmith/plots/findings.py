"""The report's own tables: figures of performance, and the rows that fit worst."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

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
    return list(_of_classes(scores) if scores.subject.classes else _of_means(scores))


def _of_classes(scores: Scores) -> Iterator[Measure]:
    (labels, chances, weights), shares = scores.trials, scores.shares
    subject, known = scores.subject, np.arange(len(shares))
    yield Measure(
        "Accuracy",
        metrics.accuracy_score(labels, chances.argmax(axis=1), sample_weight=weights),
        shares.max(),
        "How often the likeliest class was the recorded one. Higher is better.",
    )
    log_loss = functools.partial(metrics.log_loss, labels, sample_weight=weights, labels=known)
    yield Measure(
        "Log loss",
        log_loss(chances),
        log_loss(np.broadcast_to(shares, chances.shape)),
        "How surprised the model was, on average. Confident mistakes cost most. Lower is better.",
    )
    if (event := subject.event) is None or not shares[event] or np.count_nonzero(shares) < 2:
        return
    ranking = labels == event, chances[:, event]
    case = f"{subject.target.name} = {subject.classes[event]}"
    yield Measure(
        "AUC",
        metrics.roc_auc_score(*ranking, sample_weight=weights),
        0.5,
        f"How often a row with {case} is ranked above a row without. Higher is better.",
    )
    yield Measure(
        "Average precision",
        metrics.average_precision_score(*ranking, sample_weight=weights),
        shares[event],
        f"The share of flagged rows that have {case}, over all cut-offs. Higher is better.",
    )


def _of_means(scores: Scores) -> Iterator[Measure]:
    targets, weights, exposures = scores.targets, scores.weights, scores.exposures
    both = scores.expected[0], exposures * (weights @ targets) / (weights @ exposures)
    model, baseline = (np.average(scores.deviances(means), weights=weights) for means in both)
    meaning = "The misfit, by the measure that the model was fitted with. Lower is better."
    yield Measure("Mean deviance", float(model), float(baseline), meaning)
    for name, metric, meaning in (
        ("Mean absolute error", metrics.mean_absolute_error, "The size of a miss, on average."),
        ("Root mean square error", metrics.root_mean_squared_error, "Large misses count more."),
    ):
        model, baseline = (metric(targets, means, sample_weight=weights) for means in both)
        yield Measure(name, model, baseline, f"{meaning} Lower is better.")
    if total := weights @ targets:
        meaning = "The predictions' total against the recorded total. Nearer to 1 is better."
        yield Measure("Predicted ÷ recorded", weights @ both[0] / total, 1.0, meaning)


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
    squares = scores.deviances(means) * (scores.weights if surer else 1) / record.dispersion
    worst = _worst(squares)
    columns = {
        "Recorded": list(map(_cell, scores.targets[worst])),
        "Predicted": means[worst].tolist(),
        "Surprise": (np.sign(scores.targets - means) * np.sqrt(squares))[worst].round(1).tolist(),
    }
    note = "Surprise is the deviance residual. Few rows should lie beyond 3 on either side."
    return worst, Table("The most surprising rows", columns, notes=[note])
