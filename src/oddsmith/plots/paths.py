"""The lasso's path."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.plots import style
from oddsmith.plots.subject import NotApplicableError, Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES, MOST_NAMED = 300, 6


def path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each coefficient as the lasso's rate falls, with the held-out loss and the chosen rate.

    Those that enter first are named.
    """
    return draw_path(model, ax)


def draw_path(model: Any, where: style.Where) -> Axes:
    record = Subject(model).regression
    if not (record and record.path and len(record.path.rates) > 1):
        raise NotApplicableError("Only a lasso with several rates has a path to draw.")
    found, target, names = model.path_, record.schema.target, model.coef_names_
    lines = found.coef.reshape(len(found.rates), -1) * target.event_sign
    if record.likelihood.outputs > 1:
        names = [f"{label}: {name}" for label in target.names for name in names]
    used = np.flatnonzero(lines.any(axis=0))
    order = used[np.argsort((lines[:, used] != 0).argmax(axis=0), kind="stable")]

    ax, entries = style.canvas(where), {}
    ax.plot(found.rates, lines[:, order[MOST_NAMED:MOST_LINES]], color="0.75", linewidth=0.5)
    for number, j in enumerate(order[:MOST_NAMED]):
        (entries[names[j]],) = ax.plot(found.rates, lines[:, j], **style.line(number))
    ax.axvline(found.rates[found.chosen], linestyle=":", color="0.2", linewidth=1)
    ax.set_xscale("log", nonpositive="mask")
    ax.invert_xaxis()
    ax.set(xlabel="Rate", ylabel="Coefficient")

    beside: Any = ax.twinx()
    (entries["Held-out loss"],) = beside.plot(found.rates, found.loss, color="black", linewidth=2)
    least, first = found.loss[found.chosen], found.loss[0]
    reach = (first - least) or least / 20 or 1.0  # past the best it can soar
    beside.set(ylabel="Held-out loss", ylim=(least - 0.1 * reach, least + 1.1 * reach))
    beside.spines["top"].set_visible(False)
    style.legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    shown = f" The first {MOST_LINES} of {len(order):,} are drawn." * (len(order) > MOST_LINES)
    kept = np.count_nonzero(lines[found.chosen])
    style.footnote(ax, f"The dotted line is the chosen rate, which keeps {kept:,}.{shown}")
    return ax
