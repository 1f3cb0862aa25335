"""Linear combinations of the coefficients, with their intervals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse, special

from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, Integers
from oddsmith.errors import InputError, suggestion
from oddsmith.features.encoder import TableEncoder
from oddsmith.likelihoods import Binomial, Logistic, Softmax
from oddsmith.likelihoods.conditional import ConditionalLogit
from oddsmith.likelihoods.families import Family, NegativeBinomial, Poisson
from oddsmith.likelihoods.ordinal import ProportionalOdds
from oddsmith.models.posterior import Posterior
from oddsmith.models.recoding import against_references
from oddsmith.models.regression import Regression
from oddsmith.models.thresholds import OrdinalPosterior, posterior_of
from oddsmith.posterior.sampling.mixing import effective_size, r_hat
from oddsmith.priors.automatic import Kind


@dataclass(frozen=True)
class Combinations:
    """The rows of the sparse matrix `own` + `loadings` @ `averages`, which is never written out."""

    own: Any
    loadings: Any
    averages: Any

    @classmethod
    def of(cls, matrix: Any) -> "Combinations":
        own = sparse.csr_array(matrix)
        return cls(own, sparse.csr_array((own.shape[0], 0)), sparse.csr_array((0, own.shape[1])))

    def mixed(self, matrix: Floats) -> "Combinations":
        """Each row of `matrix` times these."""
        mix = sparse.csr_array(matrix)
        return replace(self, own=mix @ self.own, loadings=mix @ self.loadings)

    def __getitem__(self, rows: Integers) -> "Combinations":
        return replace(self, own=self.own[rows], loadings=self.loadings[rows])

    def for_classes(self, across: Floats) -> "Combinations":
        """The same of each row of `across` times the classes' coefficients."""
        if across.shape == (1, 1):
            return replace(self, own=self.own * across[0, 0], loadings=self.loadings * across[0, 0])
        pairs = (across, self.own), (np.eye(len(across)), self.loadings), (across, self.averages)
        return Combinations(*(sparse.kron(*pair, format="csr") for pair in pairs))

    def with_thresholds(self, count: int) -> "Combinations":
        """With `count` thresholds where the intercept is, first in the rows and in the columns.
        What the intercept gains from the other coefficients, each threshold loses."""
        rows = np.pad(np.arange(self.own.shape[0]), (count - 1, 0))
        turned = sparse.diags_array(np.where(rows, 1.0, -1.0), format="csr")
        own = [sparse.eye_array(len(rows), count), turned @ self.own[rows][:, 1:]]
        averages = [sparse.csr_array((self.averages.shape[0], count)), self.averages[:, 1:]]
        own, averages = (sparse.hstack(parts, "csr") for parts in (own, averages))
        return Combinations(own, turned @ self.loadings[rows], averages)

    def times(self, coefficients: Floats) -> Floats:
        """For a vector, or for one to a column."""
        found = self.own @ coefficients
        if self.averages.shape[0]:
            found += self.loadings @ (self.averages @ coefficients)
        return np.asarray(found)

    def std(self, posterior: Posterior) -> Floats:
        common = (self.loadings, self.averages) if self.averages.shape[0] else ()
        return posterior.std_of(self.own, *common)


def named_quantities(posterior: Posterior) -> tuple[Combinations, Integers]:
    """What the names of one class's coefficients mean in a table, and their columns in the design.

    A level is a difference from its factor's reference. A pooled factor's is from its average,
    and the lasso's from the levels that it dropped.
    """
    if isinstance(posterior, OrdinalPosterior):
        plain, columns = named_quantities(posterior.plain)
        return plain.with_thresholds(posterior.count), np.pad(columns, (posterior.count - 1, 0))
    model, columns = posterior.model, posterior.columns
    layout, encoder = model.schema.layout, model.schema.encoder
    if model.path or not (model.bayesian and isinstance(encoder, TableEncoder) and encoder.factors):
        return Combinations.of(sparse.eye_array(len(columns))), columns
    pooled = [t for t, kind in enumerate(model.term_priors) if kind == Kind.POOLED]
    matrix = against_references(encoder, set(range(len(layout.terms))) - set(pooled))[:, columns]
    single = [t for t in pooled if len(encoder.terms[t - 1].parts) == 1 and layout.has_intercept]
    levels = (layout.term == np.array(single)[:, None]) & ~layout.unseen_level
    averages = sparse.csr_array(levels / levels.sum(axis=1, keepdims=True)) @ matrix
    loadings = sparse.csr_array(((layout.term == 0) - 1.0 * levels).T)
    kept = columns[~(layout.reference & ~model.has_prior(Kind.POOLED))[columns]]
    return Combinations(matrix, loadings, averages)[kept], kept


def errors_of(posterior: Posterior, rows: Combinations) -> Floats:
    """Their standard deviations, or NaN for a standard error that is zero and so no test's: of what
    limits hold, or where too few clusters or rows leave no residual."""
    model, std = posterior.model, rows.std(posterior)
    if not (model.posterior.sandwich or (model.limits and model.kind == "estimate")):
        return std
    plain = replace(model, posterior=replace(model.posterior, sandwich=None, truncation=None))
    return np.where(std > 1e-6 * rows.std(posterior_of(plain)), std, np.nan)


def estimates_of(
    posterior: Posterior, rows: Combinations, level: float, ratio: str | None
) -> dict[str, Any]:
    """The columns of a table. A sampler's intervals are the quantiles of its draws."""
    model = posterior.model
    columns = estimates(model, rows.times(posterior.mean), errors_of(posterior, rows), level, ratio)
    if (chains := posterior.chains) is None:
        return columns
    flat = rows.times(chains.reshape(-1, chains.shape[-1]).T).T
    ends = np.quantile(flat, [(1 - level) / 2, (1 + level) / 2], axis=0)
    columns["lower"], columns["upper"] = np.exp(ends) if ratio else ends
    columns[f"P(>{1 if ratio else 0})"] = (flat > 0).mean(axis=0)
    if not model.posterior.draws:  # a truncated Gaussian's are independent
        return columns
    draws = flat.reshape(*chains.shape[:2], -1)
    return columns | {"R-hat": r_hat(draws), "ESS": effective_size(draws).round()}


def estimates(
    model: Regression, mean: Floats, std: Floats, level: float, ratio: str | None = None
) -> dict[str, Any]:
    """The same of Gaussian quantities. A Bayesian fit gets the probability of each sign, never a
    p-value."""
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
    if isinstance(likelihood, Logistic | Softmax | ProportionalOdds | ConditionalLogit):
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
    """`weights` maps names to multipliers, or is a list of such, or a matrix over `posterior`."""
    rows, model = [weights] if isinstance(weights, Mapping) else list(weights), posterior.model
    if rows and isinstance(rows[0], Mapping):
        combinations = _by_name(posterior, rows)
        names = [" ".join(f"{m:+g} {name}" for name, m in row.items()) for row in rows]
    else:
        matrix = np.atleast_2d(np.array(rows, float))
        if matrix.shape[1:] != posterior.mean.shape:
            raise InputError(
                f"A contrast needs a multiplier for each of {len(posterior.mean)} coefficients."
            )
        combinations, names = Combinations.of(matrix), [f"row {i + 1}" for i in range(len(matrix))]
    combinations = combinations.for_classes(np.full((1, 1), model.schema.target.event_sign))
    columns = estimates_of(posterior, combinations, level, require_ratio(model) if ratios else None)
    return Table("Contrasts", {"contrast": names} | columns, notes=interval_note(model, level))


def _by_name(posterior: Posterior, rows: list[Mapping[str, float]]) -> Combinations:
    """A name means what it does in the summary, so a reference level is zero."""
    schema, (quantities, columns) = posterior.model.schema, named_quantities(posterior)
    classes = schema.target.names if posterior.model.likelihood.outputs > 1 else []
    prefixes = [f"{label}: " for label in classes] or [""]
    names = [p + name for p in prefixes[posterior.first :] for name in posterior.labels(columns)]
    place = {name: i for i, name in enumerate(names)}
    zero = {
        p + schema.layout.names[j]
        for p in prefixes
        for j in np.flatnonzero(schema.layout.reference)
    }
    matrix = np.zeros((len(rows), len(place)))
    for multipliers, row in zip(matrix, rows, strict=True):
        for name, multiplier in row.items():
            if name in place:
                multipliers[place[name]] = multiplier
            elif name not in zero:
                raise InputError(f"There is no coefficient {name!r}. {suggestion(name, place)}")
    return quantities.for_classes(np.eye(len(prefixes) - posterior.first)).mixed(matrix)
