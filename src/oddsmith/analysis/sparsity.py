"""What the lasso and limits change in a summary."""

from dataclasses import replace

import numpy as np

from oddsmith.analysis.table import Table
from oddsmith.errors import listed
from oddsmith.features.encoder import TableEncoder
from oddsmith.models.bounds import Limit
from oddsmith.models.posterior import Posterior
from oddsmith.models.regression import Regression


def only_kept(posterior: Posterior, table: Table, ratio: str | None) -> Table:
    """Under the lasso, without the rows of what it dropped."""
    model, layout = posterior.model, posterior.model.schema.layout
    if (path := model.path) is None:
        return table
    slopes = posterior.listed[posterior.listed > 0]
    used = posterior.coefficients[:, slopes] != 0
    terms = np.unique(layout.term[slopes[used.any(axis=0)]])
    values = table[ratio or "estimate"]
    smooth = np.isin(table["term"], [layout.terms[t] for t in terms])
    rows = np.where(np.isnan(values), smooth, values != bool(ratio)) | (
        table["term"] == "Intercept"
    )
    columns = {name: own for name, own in table.only(rows).columns.items() if name != "edf"}
    head = {"Kept": f"{used.sum():,} of {used.size:,} coefficients"}
    if len(layout.terms) - 1 < used.size:
        head["Kept"] += f", in {len(terms):,} of {len(layout.terms) - 1:,} terms"
    if len(path.rates) > 1:
        head["Rate"] = f"{path.rate:.4g}, the best of {len(path.rates)}"
    head["Held-out loss"] = f"{path.losses[path.chosen]:.4g} a row, by approximate leave-one-out"
    note = "The lasso gives no intervals: after selection, the usual ones would be too narrow."
    notes = [own for own in table.notes if not own.startswith("Reference levels")]
    if getattr(model.schema.encoder, "factors", None):
        note += " A level is against those that were dropped."
    sections = np.asarray(table.sections)[rows].tolist()
    return Table(table.title, columns, table.head | head, [note, *notes], sections)


def with_limits(model: Regression, table: Table, ratio: str | None) -> Table:
    """With a note of each limit. A confidence interval is cut at its coefficient's bounds."""
    if not model.limits:
        return table
    encoder = model.schema.encoder
    monotone = encoder.monotone if isinstance(encoder, TableEncoder) else {}
    shapes = {
        f"{name} {own.direction}": f", from {' to '.join(own.order)}" * (0 < len(own.order) <= 12)
        for name, own in monotone.items()
    }
    bounds = [limit for limit in model.limits if not limit.name.endswith(tuple(shapes))]
    notes = [f"Monotone: {'; '.join(name + order for name, order in shapes.items())}."] * bool(
        shapes
    )
    if bounds:
        more = f" and {len(bounds) - 20:,} more" * (len(bounds) > 20)
        notes.append(f"Bounds: {', '.join(map(_written, bounds[:20]))}{more}.")
    if binding := [own.name for own in model.limits if own.binds and own.lower < own.upper]:
        notes.append(f"At a limit in the mode: {listed(binding, 20)}.")
    if model.kind == "estimate":
        notes[-1] += (
            " What is at a limit has no test, and the other errors take it as known."
            * bool(binding)
        )
        table = _cut(table, bounds, ratio)
    elif model.posterior.is_cut:
        notes.append("The posterior is truncated at the limits, and its intervals are of draws.")
    return replace(table, notes=[*notes, *table.notes])


def _written(limit: Limit) -> str:
    name, lower, upper, _ = limit
    if lower == upper:
        return f"{name} = {lower:g}"
    if upper == np.inf:
        return f"{name} ≥ {lower:g}"
    return f"{lower:g} ≤ " * (lower > -np.inf) + f"{name} ≤ {upper:g}"


def _cut(table: Table, bounds: list[Limit], ratio: str | None) -> Table:
    known, names = {own.name: (own.lower, own.upper) for own in bounds}, table["term"].tolist()
    if "class" in table.columns:
        names = [f"{label}: {name}" for label, name in zip(table["class"], names, strict=True)]
    ends = np.array([known.get(name, (-np.inf, np.inf)) for name in names]).reshape(-1, 2).T
    ends = np.exp(ends) if ratio else ends
    cut = {end: np.clip(table[end], *ends) for end in ("lower", "upper")}
    return replace(table, columns=table.columns | cut)
