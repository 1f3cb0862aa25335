"""The look that the plots share. It is set on each artist, and never globally."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from oddsmith.analysis.table import written
from oddsmith.arrays import Floats
from oddsmith.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

Where: TypeAlias = "Axes | Figure | None"
"""Axes to draw on, or an empty figure to size and fill, or `None` for a new one of pyplot's."""

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
"""Okabe and Ito's, for colour-blind readers. Markers and dashes tell series apart as well."""

MARKERS = "os^DvP*X"  # one more than the colours, so that pairs of them are slow to repeat
DASHES = ("-", "--", "-.", ":")
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 1}
WIDTH, HEIGHT = 5.2, 3.9
MOST_ROWS = 36


def canvas(where: Where, rows: float = 0) -> Axes:
    """The axes to draw on. New ones are tall enough for so many labelled rows."""
    ax: Any = import_extra("matplotlib.pyplot", "plot").figure() if where is None else where
    if isinstance(ax, import_extra("matplotlib.figure", "plot").Figure):
        ax.set_size_inches(WIDTH, max(2.2, 1.4 + 0.18 * rows) if rows else HEIGHT)
        ax.set_layout_engine("constrained")
        ax = ax.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return cast("Axes", ax)


def colour(series: int) -> str:
    return COLOURS[series % len(COLOURS)]


def line(series: int) -> dict[str, Any]:
    return {"color": colour(series), "linestyle": DASHES[series % len(DASHES)]}


def dots(series: int) -> dict[str, Any]:
    return {"color": colour(series), "marker": MARKERS[series % len(MARKERS)], "markersize": 4}


def short(name: str, most: int = 32) -> str:
    """A user's name as literal text. A long one loses its middle, as levels differ at the end."""
    if len(name := written(name)) > most:
        name = f"{name[: most // 3]}…{name[most // 3 + 1 - most :]}"
    return name.replace("$", r"\$")


def wrapped(words: str, width: int = 42) -> str:
    """An axis's label as literal text."""
    return textwrap.fill(written(words), width, max_lines=3, placeholder="…").replace("$", r"\$")


def footnote(ax: Axes, words: str) -> None:
    if words:
        ax.set_title(wrapped(words, 64), loc="right", fontsize="small", color="0.35")


def legend(ax: Axes, entries: Mapping[str, Any], title: str = "", **look: Any) -> None:
    """Labels are passed by hand, because Matplotlib hides those that start with an underscore."""
    labels = [short(name, 40) for name in entries]
    look |= {"fontsize": "small", "title_fontsize": "small", "edgecolor": "none"}
    ax.legend(entries.values(), labels, title=short(title), **look)


def column_ticks(axis: Axis, values: Floats, is_date: bool) -> None:
    """Few enough to fit, and whole for a column of whole numbers, such as years."""
    if not is_date:
        ticker, whole = import_extra("matplotlib.ticker", "plot"), not (values % 1 > 0).any()
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
        axis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))
        return
    dates = import_extra("matplotlib.dates", "plot")
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def ratio_axis(ax: Axes, ratios: Floats) -> None:
    """A logarithmic axis for (centre, lower, upper), labelled with a few plain numbers.

    An interval that says nothing runs off the edge, or it would squash all the others.
    """
    ticker = import_extra("matplotlib.ticker", "plot")
    logs = np.log10(ratios)
    reach = np.append(np.clip(logs, logs[0].min() - 2, logs[0].max() + 2), 0)
    low, high = np.nanmin(reach), np.nanmax(reach)
    decades = (high - low) or 1
    ax.set_xlim(10 ** (low - decades / 20), 10 ** (high + decades / 20))
    ax.set_xscale("log")
    steps = (1, 2, 5) if decades < 2 else (1,)
    even = ticker.MaxNLocator(4, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_locator(even if decades < 1 else ticker.LogLocator(subs=steps, numticks=6))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def whiskers(ax: Axes, names: Sequence[str], series: Mapping[int, tuple[str, Floats]]) -> None:
    """A row for each name, and in it each named series' (centre, lower, upper)."""
    entries, rows = {}, np.arange(len(names))
    for place, (number, (name, (centre, lower, upper))) in enumerate(series.items()):
        heights = rows + 0.7 * ((place + 0.5) / len(series) - 0.5)
        ax.hlines(heights, lower, upper, color=colour(number), linewidth=1.3)
        (entries[name],) = ax.plot(centre, heights, linestyle="none", **dots(number))
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.07, linewidth=0, zorder=0)
    ax.set_yticks(rows, [short(name) for name in names], fontsize="small")
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    headroom = 0.0
    if len(series) > 1:  # any corner may be full, so the legend gets a strip of its own
        across = int(np.clip(40 // (8 + max(map(len, entries))), 1, 4))
        legend(ax, entries, loc="upper left", ncols=across, columnspacing=0.8, borderaxespad=0)
        headroom = (0.5 + math.ceil(len(series) / across)) / room(len(series))
    ax.set_ylim(len(names) - 0.5, -0.5 - headroom)


def room(series: int) -> float:
    """The height of one of `whiskers`' rows, in lines of text."""
    return max(1, 0.5 * series)
