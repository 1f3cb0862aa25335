"""What a multilevel model says of its groups: how much they differ, and each one's effects."""

from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.analysis.contrasts import Combinations, estimates_of, interval_note, require_ratio
from oddsmith.analysis.table import Table
from oddsmith.errors import InputError, suggestion
from oddsmith.features.encoder import TableEncoder
from oddsmith.models.groups import component_names
from oddsmith.models.posterior import Posterior
from oddsmith.models.regression import Regression


def variance_components(model: Regression, level: float) -> Table:
    if model.components is None:
        raise _no_groups()
    model.quantile(level)
    shares = [0.5, (1 - level) / 2, (1 + level) / 2]
    figures = np.quantile(model.components, shares, axis=0)
    columns: dict[str, Any] = {"term": list(component_names(model.schema.layout))}
    columns |= dict(zip(("estimate", "lower", "upper"), figures, strict=True))
    notes = [f"Medians, with {100 * level:g}% credible intervals, on the linear predictor's scale."]
    return Table("Variance components", columns, group_counts(model), notes)


def group_counts(model: Regression) -> dict[str, int]:
    bars = model.schema.layout.bars
    return {f"Groups of {bar.grouping}": bar.columns.shape[1] - 1 for bar in bars}


def group_notes(model: Regression, level: float) -> list[str]:
    """For the summary, which leaves the groups' own effects out."""
    if model.components is None:
        return []
    rows = zip(*variance_components(model, level).columns.values(), strict=True)
    return [f"{term} is {mid:.3g} ({low:.3g} to {high:.3g})." for term, mid, low, high in rows]


def group_effects(posterior: Posterior, name: str | None, level: float, ratios: bool) -> Table:
    model, schema = posterior.model, posterior.model.schema
    encoder, name = schema.encoder, _grouping(posterior.model, name)
    assert isinstance(encoder, TableEncoder)
    bars = [bar for bar in schema.layout.bars if bar.grouping == name]
    levels = encoder.terms[schema.layout.term[bars[0].columns[0, 0]] - 1].factors[0].levels
    effects = [effect for bar in bars for effect in bar.effects]
    wanted = np.concatenate([bar.columns[:, :-1].ravel() for bar in bars])
    place = np.zeros(schema.layout.width, int)
    place[posterior.columns] = np.arange(len(posterior.columns))
    rows = Combinations.of(sparse.eye_array(len(posterior.columns), format="csr")[place[wanted]])
    outputs = model.likelihood.outputs
    across = np.eye(outputs) * (schema.target.event_sign if outputs == 1 else 1)
    table: dict[str, Any] = {}
    if outputs > 1:
        table["class"] = np.repeat(schema.target.names, len(wanted)).tolist()
    table["level"] = list(levels) * (len(effects) * outputs)
    table["term"] = np.repeat(effects, len(levels)).tolist() * outputs
    ratio = require_ratio(model) if ratios else None
    table |= estimates_of(posterior, rows.for_classes(across), level, ratio)
    notes = ["Each effect is added to the coefficient that all groups share."] * (not ratios)
    return Table(
        f"Effects of {name}", table, {}, notes + interval_note(model, level), table["term"]
    )


def _grouping(model: Regression, name: str | None) -> str:
    """a:b is b:a too."""
    names = list(dict.fromkeys(bar.grouping for bar in model.schema.layout.bars))
    if not names:
        raise _no_groups()
    if name is None or name in names:
        return name or names[0]
    for own in names:
        if sorted(own.split(":")) == sorted(str(name).split(":")):
            return own
    raise InputError(f"The formula has no groups {name!r}. {suggestion(name, names)}")


def _no_groups() -> InputError:
    return InputError("The model has no groups. They are terms of a formula, such as (1 | site).")
