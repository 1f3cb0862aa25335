"""Plots that need no rows: the coefficients, and the solver's trace."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.analysis.contrasts import require_ratio
from oddsmith.analysis.table import written
from oddsmith.arrays import Floats, Integers
from oddsmith.designs import Layout
from oddsmith.plots import style
from oddsmith.plots.subject import NotApplicableError, Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coefficients(
    model: Any, ratios: bool = False, level: float = 0.95, *, ax: Axes | None = None
) -> Axes:
    """The rows of `model.summary(level, ratios)` but for any intercept or thresholds.

    Where there are too many to read, each term keeps those that are most clearly not zero.
    """
    return draw_coefficients(model, ratios, level, ax)


def draw_coefficients(model: Any, ratios: bool, level: float, ax: style.Where) -> Axes:
    subject = Subject(model)
    if not (record := subject.regression):
        raise NotApplicableError("A discriminant has no coefficients with intervals to draw.")
    reference, by_class = None, record.likelihood.outputs > 1
    if by_class and (ratios or model.posterior_.has_reference):
        reference = subject.classes[1 if subject.event == 0 else 0]
    table = model.summary(level, ratios, reference)
    quantity = require_ratio(record) if ratios else "estimate"
    table = table.only(~np.isnan(table[quantity]))  # a smooth term has no single coefficient
    classes = list(dict.fromkeys(table.columns.get("class", [""])))
    names = table["term"][: len(table) // max(1, len(classes))]
    kept = np.flatnonzero(~np.isin(names, model.posterior_.labels(np.zeros(1, int))))
    if not len(kept):
        raise NotApplicableError(f"No term of this model has a single {quantity}. Try `effect`.")
    missing = np.full(len(table), np.nan)
    values = np.array([table.columns.get(name, missing) for name in (quantity, "lower", "upper")])
    values = values.reshape(3, len(classes), -1)
    values = np.clip(values, 1e-100, 1e100) if ratios else values  # 0 and ∞ cannot be drawn
    clarity = _clarity(values, ratios)

    followed, note = {0: 0}, ""
    if by_class:
        clearest = dict(zip(classes, clarity.max(axis=1), strict=True))
        chosen, note = subject.followed(np.array([clearest.get(c, -1) for c in subject.classes]))
        labels = {number: subject.classes[k] for number, k in chosen.items()}
        followed = {n: classes.index(name) for n, name in labels.items() if name != reference}
    room, count = style.room(len(followed)), len(kept)
    if count > (most := int(style.MOST_ROWS / room)):
        strength = clarity[list(followed.values())].max(axis=0)[kept]
        kept = kept[_clearest(names[kept].tolist(), strength, record.schema.layout, most)]
        note += f"The {most} clearest of {count:,}. "

    ax = style.canvas(ax, room * len(kept))
    series = {number: (classes[k], values[:, k, kept]) for number, k in followed.items()}
    style.whiskers(ax, names[kept].tolist(), series)
    ax.axvline(1 if ratios else 0, **style.GUIDE)
    if ratios:
        style.ratio_axis(ax, np.hstack([limits for _, limits in series.values()]))
    if len(followed) == 1:  # in a column's own units, a sure effect can look like none
        beside = ax.secondary_yaxis("right")
        figures = [written(value) for value in values[0, *followed.values(), kept].tolist()]
        beside.set_yticks(range(len(kept)), figures, fontsize="small", color="0.35")
        beside.tick_params(length=0)
        beside.spines[:].set_visible(False)
    about = "a higher " * (len(subject.classes) > 2 and not by_class) + subject.target.name
    about += "" if subject.event is None else f" = {subject.classes[subject.event]}"
    about += "" if reference is None else f" against {reference}"
    what = quantity.capitalize() if ratios else "Coefficient"
    ax.set_xlabel(style.wrapped(f"{what} for {about}", 38))
    style.footnote(ax, note + subject.interval_note(level))
    return ax


def _clarity(values: Floats, ratios: bool) -> Floats:
    """The distance from no effect, in widths of the interval where there is one."""
    with np.errstate(all="ignore"):
        centre, lower, upper = np.log(values) if ratios else values
        return np.asarray(np.nan_to_num(abs(centre) / np.nan_to_num(upper - lower, nan=1.0)))


def _clearest(names: list[str], strength: Floats, layout: Layout, most: int) -> Integers:
    """Terms take turns, so that a large factor does not crowd out the rest."""
    term_of = dict(zip(layout.names, layout.term.tolist(), strict=True))
    turns, taken = np.zeros(len(names), int), Counter[int]()
    for row in np.argsort(-strength, kind="stable"):
        turns[row] = taken[term := term_of[names[row]]]
        taken[term] += 1
    return np.sort(np.lexsort((-strength, turns))[:most])


def trace(model: Any, *, ax: Axes | None = None) -> Axes:
    """How far the objective was from its last value at each step.

    Draw several models on one `ax` to compare their solvers.
    """
    record = Subject(model).regression
    if not record or not record.statistics.history:
        raise NotApplicableError("This model was not fitted in steps, so it has no trace.")
    ax, history = style.canvas(ax), model.history_
    series = len(ax.lines)
    look = style.line(series) | (style.dots(series) if len(history) <= 40 else {})
    label = model.solver + ", not converged" * (not model.converged_)
    ax.plot(abs(history - history[-1]), label=label, **look)
    ax.set_yscale("symlog", linthresh=1e-8)
    ax.set(xlabel="Step", ylabel="Distance from the last objective")
    ax.autoscale()
    ax.set_ylim(bottom=-3e-9)
    ax.locator_params(axis="x", integer=True)
    ax.legend(title="Solver", fontsize="small", edgecolor="none")
    return ax
