"""Actual against expected by a column, and the Lorenz curve."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.analysis.evaluation import evaluate
from oddsmith.analysis.outcomes import ranking
from oddsmith.analysis.table import written
from oddsmith.errors import InputError
from oddsmith.features.column import Column
from oddsmith.plots import style
from oddsmith.plots.scores import Scores
from oddsmith.plots.subject import NotApplicableError, Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LEVELS = 30
CURVE_POINTS = 1000


def actual_expected(
    model: Any,
    X: Any,
    by: Any,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The actual and expected rates of `model.evaluate(X, by)`, over bars of the exposure.

    `by` is one column. Of many levels, those with the most exposure are drawn.
    """
    subject, roles = Subject(model), {"offset": offset, "exposure": exposure}
    if not isinstance(by, str) and np.ndim(by) != 1:
        raise InputError("`by` is one column's name, or its values.")
    by = by if isinstance(by, str) or not isinstance(by, list | tuple) else np.array(by)
    batch = subject.read_labelled(X, y, sample_weight=sample_weight, by=by, **roles)
    (column,) = batch.by.values()
    return draw_actual_expected(Scores.of(subject, batch), column, ax)


def draw_actual_expected(scores: Scores, column: Column, ax: style.Where) -> Axes:
    subject, note = scores.subject, "95% intervals."
    if len(scores.scored.outcomes.actual) > 1:
        raise NotApplicableError("Actual against expected is about one class. Give an `event`.")
    with np.errstate(all="ignore"):
        table = evaluate(replace(scores.scored, by={column.name: column}))
    if len(table) > MOST_LEVELS:
        note = f"The {MOST_LEVELS} largest of {len(table):,} levels. {note}"
        table = table.only(np.sort(np.argsort(-table["exposure"], kind="stable")[:MOST_LEVELS]))
    names = [style.short(written(name), 20) for name in table[next(iter(table.columns))].tolist()]
    places, exposures = np.arange(len(names)), table["exposure"]
    actual, expected = table["actual"] / exposures, table["expected"] / exposures

    ax = style.canvas(ax)
    bars = ax.twinx()
    heights = bars.bar(places, exposures, 0.7, color="0.88")
    bars.set_ylim(0, 4.5 * exposures.max())
    bars.locator_params(axis="y", nbins=10)
    bars.set_yticks([tick for tick in bars.get_yticks() if tick <= 1.2 * exposures.max()])
    bars.tick_params(axis="y", colors="0.45", labelsize="small")
    bars.yaxis.set_major_formatter(lambda value, _: written(float(value)))
    bars.spines[:].set_visible(False)
    ax.set(zorder=bars.get_zorder() + 1, facecolor="none")

    ends = table["lower"] * expected, table["upper"] * expected
    ax.vlines(places, *ends, color=style.colour(0), linewidth=1.2, alpha=0.7)
    (dots,) = ax.plot(places, actual, linestyle="none", **style.dots(0))
    is_ordered = column.levels is None or column.ordered
    look: dict[str, Any] = style.dots(1) | {
        "linestyle": "-" if is_ordered else "none",
        "markerfacecolor": "none",
    }
    look["markersize"] = 6
    (line,) = ax.plot(places, expected, linewidth=1, **look)
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.3 * (high - low), high + 0.12 * (high - low))
    floor = 0 if min(actual.min(), expected.min()) >= 0 else -np.inf
    ax.set_yticks([tick for tick in ax.get_yticks()[1:-1] if tick >= floor])
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    fits = len(names) * (1 + max(map(len, names))) <= 60
    ax.set_xticks(places, names, fontsize="small", **({} if fits else slant))
    has_exposure = bool((exposures != table["rows"]).any())
    outcome = subject.outcome + subject.unit * bool((scores.exposures != 1).any())
    ax.set(
        xlabel=style.wrapped(column.name),
        ylabel=style.wrapped(outcome[0].upper() + outcome[1:], 32),
    )
    entries = {"Actual": dots, "Expected": line, "Exposure" if has_exposure else "Rows": heights}
    style.legend(ax, entries, loc="upper center", ncols=3, borderaxespad=0, framealpha=0)
    style.footnote(ax, note)
    return ax


def lorenz(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The share of the actual total against that of the exposure, from the rows with the lowest
    predicted rates to those with the highest. Rows are as in `calibration`."""
    subject, roles = Subject(model), {"offset": offset, "exposure": exposure}
    batch = subject.read_labelled(X, y, sample_weight=sample_weight, **roles)
    return draw_lorenz(Scores.of(subject, batch), ax)


def draw_lorenz(scores: Scores, ax: style.Where) -> Axes:
    own, name = scores.scored.outcomes, scores.subject.target.name
    if scores.subject.classes or own.actual.min() < 0 or not own.actual.any():
        raise NotApplicableError(
            "A Lorenz curve is for counts or amounts, some of them positive and none negative. "
            "For classes, try `roc`."
        )
    ax, entries, (exposure, actual, expected) = style.canvas(ax), {}, own.lorenz(0)
    shares, gini = np.linspace(0, 1, CURVE_POINTS), ranking(exposure, actual, False)["Gini"]
    for number, (label, sums) in enumerate(
        {f"Actual: Gini {gini:.3f}": actual, "Expected": expected}.items()
    ):
        curve = np.interp(shares * exposure[-1], exposure, sums) / sums[-1]
        (entries[label],) = ax.plot(shares, curve, **style.line(number))
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    ax.set(xlabel="Share of exposure, from the lowest predicted rate")
    ax.set(ylabel=style.wrapped(f"Share of {name}"))
    style.legend(ax, entries, loc="upper left")
    return ax
