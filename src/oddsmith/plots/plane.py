"""Rows in a plane: the decision surface over two columns, and Fisher's projection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError, import_extra
from oddsmith.features.batch import Batch
from oddsmith.models.discriminant import Discriminant
from oddsmith.plots import style
from oddsmith.plots.subject import NotApplicableError, Subject
from oddsmith.plots.typical import Feature, Typical

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = 120
MOST_POINTS = 2000
MOST_NAMED = 10


def decision_surface(
    model: Any,
    X: Any,
    y: Any = None,
    columns: Sequence[str | int] | None = None,
    level: float = 0.95,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The likeliest class over two numeric columns, paler where it is less likely.

    Hatching marks where the intervals leave that class in doubt. By default the columns are the
    two that move the prediction most. Others are held as in `effect`.
    """
    return draw_surface(Typical(Subject(model), X, y), columns, level, ax)


def draw_surface(
    typical: Typical, columns: Sequence[str | int] | None, level: float, ax: style.Where
) -> Axes:
    subject = typical.subject
    subject.require_classes("A decision surface")
    across, up = _two_features(typical, columns)
    xs, ys = np.meshgrid(across.grid(GRID), up.grid(GRID))
    band = typical.band({across.name: xs.ravel(), up.name: ys.ravel()}, level)
    centre, lower, upper = band.reshape(3, -1, GRID, GRID)
    leads = np.arange(len(centre))[:, None, None] == centre.argmax(axis=0)
    mesh, ax = (across.drawn(xs), up.drawn(ys)), style.canvas(ax)

    ax.pcolormesh(*mesh, _tints(centre), shading="nearest", rasterized=True)
    ranked = np.sort(centre, axis=0)
    for k in np.flatnonzero(leads.any(axis=(1, 2)))[1:]:
        margin = centre[k] - np.where(leads[k], ranked[-2], ranked[-1])
        ax.contour(*mesh, margin, [0], colors="0.15", linewidths=1.2)
    if subject.event is not None and np.ptp(chance := centre[subject.event]) > 1e-9:
        levels = [0.1, 0.9] if chance.min() < 0.1 and chance.max() > 0.9 else 4
        ax.clabel(ax.contour(*mesh, chance, levels, colors="0.35", linewidths=0.5), fontsize=7)
    note = "Lines give the probability. " * (subject.event is not None)
    overlap = np.where(leads, 0, upper).max(axis=0) - np.where(leads, lower, 0).sum(axis=0)
    if subject.has_intervals and overlap.max() > 0:
        doubt = ax.contourf(*mesh, overlap, [0, 2], colors="none", hatches=["///"])
        doubt.set(edgecolor="0.6", linewidth=0, hatch_linewidth=0.5)
        note += f"Hatched: in doubt at {100 * level:g}%. "

    points = across.drawn(across.values), up.drawn(up.values)
    note += _scatter(ax, subject, typical.batch, *points)
    ax.set(xlabel=style.wrapped(across.label), ylabel=style.wrapped(up.label))
    for axis, feature in ((ax.xaxis, across), (ax.yaxis, up)):
        style.column_ticks(axis, feature.values, feature.is_date)
    style.footnote(ax, note)
    return ax


def _two_features(typical: Typical, columns: Sequence[str | int] | None) -> list[Feature]:
    def variety(feature: Feature) -> int:
        return 0 if feature.levels else len(np.unique(feature.present))

    if columns is None:
        if len(found := [feature for feature in typical.ranked if variety(feature) >= 10]) < 2:
            raise NotApplicableError(
                "A decision surface needs two numeric columns, and the model lacks two with ten or "
                "more values. Name the `columns`, or try `effect`."
            )
        return sorted(found[:2], key=lambda feature: typical.names.index(feature.name))
    found = [] if isinstance(columns, str | int) else [typical[name] for name in columns]
    if len(found) != 2 or found[0] is found[1] or min(map(variety, found)) < 2:
        raise InputError(f"`columns` must be two numeric columns that vary, not {columns!r}.")
    return found


def _tints(chances: Floats) -> Floats:
    """The likeliest class's colour, fading to white as its probability falls to an even share."""
    colours = import_extra("matplotlib.colors", "plot").to_rgba_array(style.COLOURS)[:, :3]
    strength = (len(chances) * chances.max(axis=0) - 1) / (len(chances) - 1)
    ink = 1 - colours[chances.argmax(axis=0) % len(colours)]
    return np.asarray(np.clip(1 - 0.28 * strength[..., None] * ink, 0, 1))


def projection(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The rows on Fisher's first two directions, or their histograms on the only one."""
    return draw_projection(model, Subject(model).read(X, y), ax)


def draw_projection(model: Any, batch: Batch, ax: style.Where) -> Axes:
    subject = Subject(model)
    record = subject.record
    if not isinstance(record, Discriminant) or record.covariance != "shared":
        raise NotApplicableError(
            "Fisher's projection is of a FisherDiscriminant, or of a GaussianClassifier with a "
            "shared covariance."
        )
    directions, eigenvalues = record.projection
    shown = directions[: getattr(model, "n_components", None)][:2]
    scores = subject.per_row(batch, lambda rows: record.checked(rows, rows.design.apply(shown)))
    ax = style.canvas(ax)
    titles = [
        f"Fisher's direction {k + 1} ({share:.0%} of the separation)"
        for k, share in enumerate(eigenvalues[:2] / (eigenvalues.sum() or 1))
    ]
    if len(scores) == 2:
        style.footnote(ax, _scatter(ax, subject, batch, *scores))
        ax.set(xlabel=titles[0], ylabel=titles[1])
        return ax
    edges, entries = np.histogram_bin_edges(scores[0], 40), {}
    for k, rows in _by_class(subject, batch).items():
        counts = np.histogram(scores[0, rows], edges)[0]
        ax.stairs(counts, edges, fill=True, color=style.colour(k), alpha=0.25)
        entries[k] = ax.stairs(counts, edges, linewidth=1.2, **style.line(k))
    ax.set(xlabel=titles[0] if len(titles) > 1 else "Fisher's direction", ylabel="Rows")
    style.footnote(ax, _name_classes(ax, subject, entries))
    return ax


def _by_class(subject: Subject, batch: Batch) -> dict[int, Integers]:
    """Each class's rows. Rows with no label, or with a proportion, are class −1."""
    labels = np.full(len(batch), -1.0)
    if batch.target is not None:
        labels = subject.target.encode(batch.target).astype(float)
        labels = np.where(labels % 1, -1, labels)
    return {int(k): np.flatnonzero(labels == k) for k in np.unique(labels)}


def _scatter(ax: Axes, subject: Subject, batch: Batch, xs: NDArray[Any], ys: NDArray[Any]) -> str:
    """Draw the rows, or a fixed sample of them, and say what was passed over."""
    sampled = np.random.default_rng(0).permutation(len(batch)) < MOST_POINTS
    look: dict[str, Any] = {"linestyle": "none", "markeredgewidth": 0, "alpha": 0.85}
    look |= {"markersize": 4 if len(batch) < 500 else 2.5, "clip_on": False, "in_layout": False}
    entries, classes = {}, _by_class(subject, batch)
    for k, rows in sorted(classes.items(), key=lambda item: -len(item[1])):  # the rarest on top
        shown = rows[sampled[rows]]
        (entries[k],) = ax.plot(xs[shown], ys[shown], **style.dots(k) | look)
    note = f"{MOST_POINTS:,} of {len(batch):,} rows. " * (len(batch) > MOST_POINTS)
    return note + _name_classes(ax, subject, entries)


def _name_classes(ax: Axes, subject: Subject, artists: dict[int, Any]) -> str:
    classes = sorted(artists.keys() - {-1})
    if named := {subject.classes[k]: artists[k] for k in classes[:MOST_NAMED]}:
        style.legend(ax, named, title=subject.target.name)
    return f"{MOST_NAMED} of {len(classes):,} classes named." * (len(classes) > MOST_NAMED)
