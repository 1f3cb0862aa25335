"""One column's effect on the prediction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.plots import style
from oddsmith.plots.subject import Subject
from oddsmith.plots.typical import Feature, Typical

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def effect(
    model: Any, X: Any, column: str | int, level: float = 0.95, *, ax: Axes | None = None
) -> Axes:
    """The prediction and its interval as one column varies, through every term that it is in.

    Other numbers are at their medians in `X`, factors at their commonest level, and the exposure
    at one. Of a factor with many levels, those with the highest and lowest predictions are shown.
    """
    typical = Typical(Subject(model), X)
    return draw_effect(typical, typical[column], level, (), ax)


def draw_effect(
    typical: Typical, feature: Feature, level: float, scale: Sequence[float], ax: style.Where
) -> Axes:
    """The axis reaches the predictions in `scale`, so that a small effect can look small."""
    subject, grid = typical.subject, feature.grid(200)
    band = typical.band({feature.name: grid}, level)
    followed, note = subject.followed(band[0].max(axis=1))
    names = subject.classes or [subject.target.name]
    outcome = subject.outcome[0].upper() + subject.outcome[1:] + subject.unit
    if feature.levels:
        room = style.room(len(followed))
        shown, most = np.arange(len(grid)), int(style.MOST_ROWS / room) // 2
        if len(grid) > 2 * most:
            order = np.argsort(-band[0, followed[0]], kind="stable")
            shown = np.concatenate([order[:most], order[-most:]])
            by = f" for {names[followed[0]]}" * (len(followed) > 1)
            note += f"The {most} highest and lowest{by} of {len(grid):,} levels. "
        ax = style.canvas(ax, len(shown) * room)
        series = {number: (names[k], band[:, k, shown]) for number, k in followed.items()}
        style.whiskers(ax, [feature.levels[code] for code in shown], series)
        if len(shown) < len(grid):
            ax.axhline(most - 0.5, linestyle=":", **style.GUIDE)
        ax.update_datalim([(value, 0) for value in scale], updatey=False)
        ax.set(xlabel=style.wrapped(outcome, 34), ylabel=style.short(feature.label, 24))
    else:
        ax, entries, across = style.canvas(ax), {}, feature.drawn(grid)
        for number, k in followed.items():
            (entries[names[k]],) = ax.plot(across, band[0, k], **style.line(number))
            if subject.has_intervals:
                ax.fill_between(across, *band[1:, k], color=style.colour(number), alpha=0.2, lw=0)
        if len(entries) > 1:
            style.legend(ax, entries)
        _rug(ax, feature)
        ax.update_datalim([(0, value) for value in scale], updatex=False)
        ax.set(xlabel=style.wrapped(feature.label), ylabel=style.wrapped(outcome))
    if subject.in_sets:  # ratios
        (ax.set_xscale if feature.levels else ax.set_yscale)("log")
    ax.autoscale_view()
    style.footnote(ax, note + subject.interval_note(level))
    return ax


def _rug(ax: Axes, feature: Feature) -> None:
    """A tick at each percentile shows where the rows are, however many there are."""
    marks = feature.drawn(np.quantile(feature.present, np.linspace(0, 1, 101), method="lower"))
    ax.vlines(marks, 0, 0.025, transform=ax.get_xaxis_transform(), color="0.4", linewidth=0.6)
    style.column_ticks(ax.xaxis, feature.values, feature.is_date)
