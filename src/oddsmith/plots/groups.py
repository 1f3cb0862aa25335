"""The caterpillar plot of a multilevel model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.errors import InputError, suggestion
from oddsmith.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_GROUPS = 400


def caterpillar(
    model: Any,
    group: str | None = None,
    term: str | None = None,
    level: float = 0.95,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The rows of `model.group_effects(group, level)` for one `term`, in order, with intervals.

    Both default to the formula's first. Softmax shows its event, or else its last class.
    """
    return draw_caterpillar(model, group, term, level, ax)


def draw_caterpillar(
    model: Any, group: str | None, term: str | None, level: float, ax: style.Where
) -> Axes:
    table = model.group_effects(group, level)
    terms, name = (
        list(dict.fromkeys(table.columns["term"])),
        table.title.removeprefix("Effects of "),
    )
    if (term := term or terms[0]) not in terms:
        raise InputError(f"{term!r} does not vary by {name!r}. {suggestion(term, terms)}")
    wanted, label = table["term"] == term, f"{term}: difference from the average group"
    if "class" in table.columns:
        target = model.model_.schema.target
        followed = target.names[-1 if target.event is None else target.event]
        wanted, label = wanted & (table["class"] == followed), f"{label}, for {followed}"
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(-table["estimate"][rows], kind="stable")]
    ranks = np.linspace(0, len(rows) - 1, min(len(rows), MOST_GROUPS)).round().astype(int)
    values = np.array(
        [table.columns.get(n, table["estimate"]) for n in ("estimate", "lower", "upper")]
    )
    values = values[:, rows[ranks]]

    if len(rows) <= style.MOST_ROWS:
        ax = style.canvas(ax, len(rows))
        style.whiskers(ax, table["level"][rows].tolist(), {0: (term, values)})
        ax.set_ylabel(style.wrapped(name))
    else:
        ax, width = style.canvas(ax), min(1.3, 150 / len(ranks))
        ax.hlines(ranks + 1, *values[1:], color=style.colour(0), linewidth=width, alpha=0.6)
        ax.plot(values[0], ranks + 1, ".", color=style.colour(0), markersize=1 + 2 * width)
        ax.invert_yaxis()
        ax.set_ylabel(style.wrapped(f"Rank of {name}"))
    ax.axvline(0, **style.GUIDE)
    ax.set_xlabel(style.wrapped(label))
    shown = f"{len(ranks)} of {len(rows):,} groups. " * (len(ranks) < len(rows))
    style.footnote(ax, shown + f"{100 * level:g}% intervals" * ("lower" in table.columns))
    return ax
