"""Linear combinations of the weights, with their intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse, special

from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError, suggestion
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.terms import Term
from oddsmith.likelihoods import Logistic, Softmax
from oddsmith.likelihoods.families import NegativeBinomial, Poisson
from oddsmith.models.posterior import Posterior
from oddsmith.models.regression import Regression


def estimates(
    model: Regression, mean: Floats, std: Floats, level: float, ratio: str | None = None
) -> dict[str, Any]:
    """The columns of a table. A Bayesian fit gets the probability of each sign, never a p-value."""
    reach = model.quantile(level) * std
    shown = np.exp if ratio else np.asarray
    with np.errstate(all="ignore"):
        columns = {ratio or "estimate": shown(mean)}
        if model.kind == "mode":
            return columns
        if not ratio:
            columns["std" if model.bayesian else "std error"] = std
        columns |= {"lower": shown(mean - reach), "upper": shown(mean + reach)}
        score = np.where(std > 0, mean / std, np.nan)
    if model.bayesian:
        return columns | {f"P(>{1 if ratio else 0})": special.ndtr(score)}
    freedom = model.residual_freedom
    tail = special.stdtr(freedom, -np.abs(score)) if freedom else special.ndtr(-np.abs(score))
    return columns | {"t" if freedom else "z": score, "p-value": 2 * tail}


def ratio_name(model: Regression) -> str | None:
    """What the exponential of a coefficient is, if it is anything."""
    likelihood = getattr(model.likelihood, "clean", model.likelihood)
    if isinstance(likelihood, Logistic | Softmax):
        return "odds ratio"
    if likelihood.link.name != "log":  # type: ignore[union-attr]
        return None
    if model.has_classes:
        return "risk ratio"
    return "rate ratio" if isinstance(likelihood, Poisson | NegativeBinomial) else "mean ratio"


def require_ratio(model: Regression) -> str:
    if name := ratio_name(model):
        return name
    raise InputError(f"Ratios need a logit or log link, and this is {model.likelihood.describe()}.")


def interval_note(model: Regression, level: float) -> list[str]:
    kind = "credible" if model.bayesian else "confidence (Wald)"
    return (
        []
        if model.kind == "mode"
        else [f"Lower and upper bound a {100 * level:g}% {kind} interval."]
    )


def contrast(posterior: Posterior, weights: Any, level: float, ratios: bool) -> Table:
    """`weights` maps names to multipliers, or is a list of such, or a matrix over the weights."""
    rows = [weights] if isinstance(weights, Mapping) else list(weights)
    if rows and isinstance(rows[0], Mapping):
        place = {name: j for j, name in enumerate(posterior.names)}
        layout = posterior.model.schema.layout
        references = {layout.names[j] for j in np.flatnonzero(layout.reference)}
        matrix = np.zeros((len(rows), len(place)))
        for target, row in zip(matrix, rows, strict=True):
            for name, multiplier in row.items():
                if name in place:
                    target[place[name]] = multiplier
                elif name not in references:  # without a prior, those are zero
                    raise InputError(f"There is no coefficient {name!r}. {suggestion(name, place)}")
        names = [" ".join(f"{m:+g} {name}" for name, m in row.items()) for row in rows]
    else:
        matrix = np.atleast_2d(np.array(rows, float))
        names = [f"row {i + 1}" for i in range(len(matrix))]
    if matrix.shape[1:] != posterior.mean.shape:
        raise InputError(
            f"A contrast needs one multiplier for each of the {len(posterior.mean)} weights."
        )
    model = posterior.model
    if model.schema.target.event_sign < 0:
        matrix = -matrix
    ratio = require_ratio(model) if ratios else None
    columns = estimates(model, matrix @ posterior.mean, posterior.std_of(matrix), level, ratio)
    return Table(
        "Contrasts", {"contrast": names} | columns, notes=interval_note(posterior.model, level)
    )


def against_references(posterior: Posterior) -> tuple[Any, Integers]:
    """The map from one class's weights to those of a model without reference levels, and which
    columns of the design those are."""
    schema, columns = posterior.model.schema, posterior.columns
    layout, encoder = schema.layout, schema.encoder
    matrix = sparse.eye_array(layout.width, format="csr")
    if posterior.model.bayesian and isinstance(encoder, TableEncoder):
        grids: dict[frozenset[str], tuple[Integers, list[str]]] = {}
        if layout.has_intercept:
            grids[frozenset()] = np.zeros((), int), []
        for t, span in encoder.spans.items():
            grids[frozenset(_axes(encoder.terms[t]))] = (
                _grid(encoder.terms[t], span),
                _axes(encoder.terms[t]),
            )
        # What a term gives the reference level moves to the term without that factor.
        for term in sorted(encoder.terms, key=lambda term: -len(term.parts)):
            index, axes = grids[frozenset(_axes(term))]
            for factor in (
                f for f, drops in zip(term.factors, term.contrasts, strict=True) if drops
            ):
                by_level = np.moveaxis(index, axes.index(factor.name), 0)
                rest = [axis for axis in axes if axis != factor.name]
                gains, losses = np.zeros(0, int), by_level.ravel()
                if frozenset(rest) in grids:
                    parent, order = grids[frozenset(rest)]
                    gains = parent.transpose([order.index(axis) for axis in rest]).ravel()
                signs = np.repeat([1.0, -1.0], [len(gains), len(losses)])
                sources = np.resize(by_level[0].ravel(), len(signs))
                matrix += (
                    sparse.csr_array((signs, (np.append(gains, losses), sources)), matrix.shape)
                    @ matrix
                )
    kept = columns[~layout.reference[columns]]
    return matrix[kept][:, columns], kept


def _axes(term: Term) -> list[str]:
    return [part.name for part in (*term.numerics, *term.factors)]


def _grid(term: Term, span: slice) -> Integers:
    return np.arange(span.start, span.stop).reshape(
        *(len(p.labels) for p in term.numerics), *term.grid
    )
