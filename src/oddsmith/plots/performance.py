"""How predictions compare with what happened: calibration, ROC and precision-recall."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special
from sklearn import metrics

from oddsmith.arrays import Floats, Integers
from oddsmith.plots import style
from oddsmith.plots.scores import Scores
from oddsmith.plots.subject import NotApplicableError, Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BINS = 10


def calibration(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """What was observed against what was predicted, in ten groups of rows, with 95% intervals.

    The rows are predicted as they are, so pass some that the model was not fitted to. `y` and the
    rest are as in `fit`, and any that was a column then is read from that column again.
    """
    return draw_calibration(_scores(model, X, y, sample_weight, offset, exposure), ax)


def roc(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The event's ROC curve, or each class's against the rest. Rows are as in `calibration`."""
    return draw_roc(_scores(model, X, y, sample_weight, offset, exposure), ax)


def precision_recall(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Precision against recall, for the event or for each class. Rows are as in `calibration`."""
    return draw_precision_recall(_scores(model, X, y, sample_weight, offset, exposure), ax)


def _scores(model: Any, X: Any, y: Any, weight: Any, offset: Any, exposure: Any) -> Scores:
    subject = Subject(model)
    batch = subject.read_labelled(X, y, sample_weight=weight, offset=offset, exposure=exposure)
    return Scores.of(subject, batch)


def draw_calibration(scores: Scores, ax: style.Where) -> Axes:
    subject, note, outcome = scores.subject, "", scores.subject.outcome
    if subject.classes:
        followed, note = subject.followed(scores.shares)
        series = {n: (subject.classes[k], _binned_shares(scores, k)) for n, k in followed.items()}
    else:
        series = {0: ("", _binned_means(scores))}
        outcome += subject.unit * bool((scores.exposures != 1).any())
    ax, entries = style.canvas(ax), {}
    for number, (name, (predicted, observed, lower, upper)) in series.items():
        look = style.dots(number) | style.line(number)
        (entries[name],) = ax.plot(predicted, observed, linewidth=1, **look)
        ax.vlines(predicted, lower, upper, color=style.colour(number), alpha=0.5, linewidth=1)
    low, high = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.axline((low, low), slope=1, **style.GUIDE)
    ax.set(xlim=(low, high), ylim=(low, high), xlabel=style.wrapped(f"Predicted {outcome}"))
    ax.set_ylabel("Observed share" if subject.classes else "Observed mean")
    if len(entries) > 1:
        style.legend(ax, entries, loc="upper left")
    style.footnote(ax, note + "95% intervals.")
    return ax


def _bins(predicted: Floats, weights: Floats) -> Integers:
    """Groups of about equal weight, numbered without gaps. Equal predictions stay together."""
    shares = np.arange(1, BINS) / BINS
    edges = np.quantile(predicted, shares, weights=weights, method="inverted_cdf")
    return np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]


def _binned_shares(scores: Scores, label: int) -> tuple[Floats, ...]:
    """With Jeffreys intervals. Weights that are not frequencies count as Kish's effective rows."""
    labels, chances, weights = scores.trials
    bins = _bins(chances[:, label], weights)
    mass = np.bincount(bins, weights).astype(float)
    predicted = np.bincount(bins, weights * chances[:, label]) / mass
    observed = np.bincount(bins, weights * (labels == label)) / mass
    if scores.subject.record.statistics.weights == "sampling":
        mass = mass**2 / np.bincount(bins, weights**2)
    hits, misses = mass * observed + 0.5, mass * (1 - observed) + 0.5
    lower, upper = special.betaincinv(hits, misses, [[0.025], [0.975]])
    return predicted, observed, np.minimum(lower, observed), np.maximum(upper, observed)


def _binned_means(scores: Scores) -> tuple[Floats, ...]:
    """Rates, where there is an exposure. Intervals are from the model's variance, or from the
    rows' own errors where those are larger."""
    means, weights, exposures = scores.expected[0], scores.weights, scores.exposures
    bins = _bins(means / exposures, weights * exposures)
    mass = np.bincount(bins, weights * exposures)
    predicted, observed = (np.bincount(bins, weights * v) / mass for v in (means, scores.targets))
    kind = scores.regression.statistics.weights
    variances = scores.regression.dispersion * scores.family.variance(means)
    modelled = np.bincount(bins, weights ** (2 if kind == "sampling" else 1) * variances)
    errors = weights ** (1 if kind == "frequency" else 2) * (scores.targets - means) ** 2
    reach = special.ndtri(0.975) * np.sqrt(np.maximum(modelled, np.bincount(bins, errors))) / mass
    return predicted, observed, observed - reach, observed + reach


def draw_roc(scores: Scores, ax: style.Where) -> Axes:
    followed, note = _contested(scores, "A ROC curve")
    ax, entries, (labels, chances, weights) = style.canvas(ax), {}, scores.trials
    for number, k in followed.items():
        false, true, _ = metrics.roc_curve(labels == k, chances[:, k], sample_weight=weights)
        name = f"{_name(scores, k)}: AUC {metrics.auc(false, true):.3f}"
        (entries[name],) = ax.plot(false, true, **style.line(number))
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    ax.set(xlabel="False-positive rate", ylabel="True-positive rate")
    style.legend(ax, entries, loc="lower right")
    style.footnote(ax, note)
    return ax


def draw_precision_recall(scores: Scores, ax: style.Where) -> Axes:
    followed, note = _contested(scores, "A precision-recall curve")
    ax, entries, (labels, chances, weights) = style.canvas(ax), {}, scores.trials
    for number, k in followed.items():
        ranking = labels == k, chances[:, k]
        precision, recall, _ = metrics.precision_recall_curve(*ranking, sample_weight=weights)
        average = metrics.average_precision_score(*ranking, sample_weight=weights)
        name = f"{_name(scores, k)}: average {average:.3f}"
        (entries[name],) = ax.plot(recall, precision, drawstyle="steps-post", **style.line(number))
    if len(followed) == 1:
        ax.axhline(scores.shares[k], **style.GUIDE)
    ax.set(xlabel="Recall", ylabel="Precision", ylim=(-0.03, 1.03))
    style.legend(ax, entries, loc="lower left" if average > 0.5 else "upper right")
    style.footnote(ax, note)
    return ax


def _contested(scores: Scores, plot: str) -> tuple[dict[int, int], str]:
    """The classes to draw that some of the rows have, and some have not."""
    scores.subject.require_classes(plot)
    followed, note = scores.subject.followed(scores.shares)
    present = {number: k for number, k in followed.items() if scores.shares[k]}
    if not present or np.count_nonzero(scores.shares) < 2:
        raise NotApplicableError(f"{plot} needs rows both with and without the event.")
    return present, note


def _name(scores: Scores, label: int) -> str:
    subject = scores.subject
    return f"{subject.target.name} = " * (subject.event is not None) + subject.classes[label]
