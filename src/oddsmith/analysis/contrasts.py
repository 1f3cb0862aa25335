"""Linear combinations of the weights, with their intervals."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse, special

from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError, suggestion
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.terms import Term
from oddsmith.likelihoods import Binomial, Logistic, Softmax
from oddsmith.likelihoods.families import Family, NegativeBinomial, Poisson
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
    likelihood = model.clean_likelihood
    if isinstance(likelihood, Logistic | Softmax):
        return "odds ratio"
    if not isinstance(likelihood, Binomial | Family) or likelihood.link.name != "log":
        return None
    if model.has_classes:
        return "risk ratio"
    return "rate ratio" if isinstance(likelihood, Poisson | NegativeBinomial) else "mean ratio"


def require_ratio(model: Regression) -> str:
    if name := ratio_name(model):
        return name
    raise InputError(f"Ratios need a logit or log link, and this is {model.likelihood.describe()}.")


def interval_note(model: Regression, level: float) -> list[str]:
    if model.kind == "mode":
        return []
    kind = "credible" if model.bayesian else "confidence (Wald)"
    return [f"Lower and upper bound a {100 * level:g}% {kind} interval."]


def contrast(posterior: Posterior, weights: Any, level: float, ratios: bool) -> Table:
    """`weights` maps names to multipliers, or is a list of such, or a matrix over the weights."""
    rows = [weights] if isinstance(weights, Mapping) else list(weights)
    if rows and isinstance(rows[0], Mapping):
        matrix = _by_name(posterior, rows)
        names = [" ".join(f"{m:+g} {name}" for name, m in row.items()) for row in rows]
    else:
        matrix = np.atleast_2d(np.array(rows, float))
        names = [f"row {i + 1}" for i in range(len(matrix))]
    if matrix.shape[1:] != posterior.mean.shape:
        raise InputError(
            f"A contrast needs one multiplier for each of the {len(posterior.mean)} weights."
        )
    model = posterior.model
    matrix = model.schema.target.event_sign * matrix
    ratio = require_ratio(model) if ratios else None
    columns = estimates(model, matrix @ posterior.mean, posterior.std_of(matrix), level, ratio)
    return Table("Contrasts", {"contrast": names} | columns, notes=interval_note(model, level))


def _by_name(posterior: Posterior, rows: list[Mapping[str, float]]) -> Floats:
    schema, place = posterior.model.schema, {name: j for j, name in enumerate(posterior.names)}
    references = {schema.layout.names[j] for j in np.flatnonzero(schema.layout.reference)}
    if posterior.model.likelihood.outputs > 1:
        references = {f"{label}: {name}" for label in schema.target.names for name in references}
    matrix = np.zeros((len(rows), len(place)))
    for multipliers, row in zip(matrix, rows, strict=True):
        for name, multiplier in row.items():
            if name in place:
                multipliers[place[name]] = multiplier
            elif name not in references:  # without a prior, those are zero
                raise InputError(f"There is no coefficient {name!r}. {suggestion(name, place)}")
    return matrix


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
            axes = _axes(term := encoder.terms[t])
            shape = *(len(part.labels) for part in term.numerics), *term.grid
            grids[frozenset(axes)] = np.arange(span.start, span.stop).reshape(shape), axes
        # What a term gives the reference level moves to the term without that factor.
        for term in sorted(encoder.terms, key=lambda term: -len(term.parts)):
            index, axes = grids[frozenset(_axes(term))]
            for factor in itertools.compress(term.factors, term.contrasts):
                by_level = np.moveaxis(index, axes.index(factor.name), 0)
                rest = [axis for axis in axes if axis != factor.name]
                gains, losses = np.zeros(0, int), by_level.ravel()
                if frozenset(rest) in grids:
                    parent, order = grids[frozenset(rest)]
                    gains = parent.transpose([order.index(axis) for axis in rest]).ravel()
                signs = np.repeat([1.0, -1.0], [len(gains), len(losses)])
                sources = np.resize(by_level[0].ravel(), len(signs))
                move = sparse.csr_array((signs, (np.append(gains, losses), sources)), matrix.shape)
                matrix += move @ matrix
    kept = columns[~layout.reference[columns]]
    return matrix[kept][:, columns], kept


def _axes(term: Term) -> list[str]:
    return [part.name for part in (*term.numerics, *term.factors)]
