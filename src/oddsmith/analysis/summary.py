"""The summary of a fitted model."""

import itertools
import math
from typing import Any

import numpy as np

from oddsmith.analysis.checks import checks
from oddsmith.analysis.contrasts import estimates_of, interval_note, named_quantities, require_ratio
from oddsmith.analysis.groups import group_counts, group_notes
from oddsmith.analysis.sparsity import only_kept, with_limits
from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.covariance import Diagonal, Kronecker, LowRank
from oddsmith.designs import Role
from oddsmith.errors import InputError, listed
from oddsmith.features.bands import Bands
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.schema import Schema
from oddsmith.features.target import Target
from oddsmith.likelihoods import LabelNoise
from oddsmith.likelihoods.families import NegativeBinomial
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.posterior import Posterior
from oddsmith.models.regression import Regression
from oddsmith.models.statistics import FitStatistics
from oddsmith.posterior.gaussian import effective_parameters
from oddsmith.priors.automatic import Kind

FEW_GROUPS = 30

PRIORS = {
    None: "none (maximum likelihood)",
    "flat": "flat, but for the groups' effects",
    "ard": "ard (a learnt precision for each coefficient)",
    "jeffreys": "Jeffreys (Firth's correction)",
}
METHODS = {
    "laplace": "Laplace",
    "ep": "expectation propagation (EP)",
    "variational": "variational Gaussian",
    "mode": "the mode alone",
}
STRUCTURES = {Diagonal: "diagonal ", Kronecker: "Kronecker-factored "}
TERM_PRIORS = {
    Kind.FIXED: "With the prior that was given",
    Kind.WEAK: "Under a weak prior",
    Kind.ADAPTIVE: "Shrunk, by a heavy-tailed prior with a learnt scale",
    Kind.POOLED: "Pooled, each with a learnt scale, and shown against its average level",
}
FOLDED = 3
"""A pooled factor prints this many of its highest levels, and of its lowest."""


def information_criteria(statistics: FitStatistics) -> dict[str, float | None]:
    """A Bayesian fit counts only the coefficients that the data determine."""
    if statistics.log_likelihood is None or statistics.parameters is None:
        return {"AIC": None, "BIC": None}
    count, misfit = (
        statistics.parameters + statistics.extra_parameters,
        -2 * statistics.log_likelihood,
    )
    return {"AIC": misfit + 2 * count, "BIC": misfit + math.log(statistics.observations) * count}


def summarise(
    posterior: Posterior, level: float = 0.95, ratios: bool = False, reference: Any = None
) -> Table:
    model, schema = posterior.model, posterior.model.schema
    layout, classes, notes = schema.layout, schema.target.names, []
    ratio = require_ratio(model) if ratios else None
    within, columns = named_quantities(posterior)
    smooth = np.unique(
        layout.term[(layout.roles == Role.BASIS) & ~layout.grouped & (model.bayesian or ratios)]
    )
    smooth = np.setdiff1d(smooth, _banded(schema))
    telling = (
        ~np.isin(layout.term[columns], smooth) & (columns >= ratios) & ~layout.grouped[columns]
    )
    within, columns = within[np.flatnonzero(telling)], columns[telling]
    across, labels = _class_contrasts(posterior, reference, ratios)
    table: dict[str, Any] = {"class": np.repeat(labels, len(columns)).tolist()} if labels else {}
    table["term"] = posterior.labels(columns) * len(across)
    table |= estimates_of(posterior, within.for_classes(across), level, ratio)
    terms = np.tile(layout.term[columns], len(across))
    if len(smooth):
        table, terms = _with_smooth_terms(model, table, terms, smooth)
        notes.append("A smooth term has no single coefficient. Plot its effect instead.")

    notes += interval_note(model, level)
    if labels and len(labels) < len(classes):
        notes.append(f"Each class is compared with {listed(set(classes) - set(labels))}.")
    notes += (
        _reference_note(model) + _prior_notes(model) + group_notes(model, level) + checks(model)
    )
    if schema.target.weights:
        notes.append(
            "Class weights change the classes' shares, so the probabilities are not the data's own."
        )
    if 0 < model.statistics.n_groups < FEW_GROUPS:
        notes.append(f"With under {FEW_GROUPS} groups, clustered errors tend to be too small.")
    if aliased := [layout.names[j] for j in model.statistics.dropped]:
        constant = "they are constant within every set, or " * model.likelihood.within_sets
        notes.append(
            f"Dropped, because {constant}earlier columns determine them: {listed(aliased, 20)}."
        )
    whole = Table(
        model.likelihood.describe(),
        table,
        _head(model),
        notes + _column_notes(schema),
        table.get("class", terms.tolist()),
        _folded(model, table[ratio or "estimate"], terms),
    )
    return with_limits(model, only_kept(posterior, whole, ratio), ratio)


def _banded(schema: Schema) -> list[int]:
    """The terms whose only bases are bands, which are read one by one as levels are."""
    terms = enumerate(getattr(schema.encoder, "terms", ()), start=1)
    bases = {t: [p.basis for p in term.parts if getattr(p, "basis", None)] for t, term in terms}
    return [t for t, own in bases.items() if own and all(isinstance(b, Bands) for b in own)]


def _with_smooth_terms(
    model: Regression, table: dict[str, Any], terms: Integers, smooth: Any
) -> tuple[dict[str, Any], Integers]:
    """With one row for each, which has its effective degrees of freedom."""
    layout, posterior = model.schema.layout, model.posterior
    freedom = np.full(len(smooth), np.nan)
    if inverse := posterior.inverse_hessian:
        variances, precision = inverse.variances(), posterior.prior.precision
        owned = (layout.term == term for term in smooth)
        freedom[:] = [effective_parameters(variances[:, own], precision[own]) for own in owned]
    added: dict[str, Any] = {
        "class": [""] * len(smooth),
        "term": [layout.terms[t] for t in smooth],
        "edf": freedom,
    }
    table, terms = table | {"edf": np.full(len(terms), np.nan)}, np.append(terms, smooth)
    order = np.arange(len(terms)) if "class" in table else np.argsort(terms, kind="stable")
    whole = {n: np.append(v, added.get(n, freedom * np.nan))[order] for n, v in table.items()}
    return {n: v.tolist() if v.dtype.kind == "U" else v for n, v in whole.items()}, terms[order]


def _folded(model: Regression, values: Floats, terms: Integers) -> Mask:
    """The rows that are not printed."""
    hidden = np.zeros(len(terms), bool)
    for term in np.unique(model.schema.layout.term[model.has_prior(Kind.POOLED)]):
        rows = np.flatnonzero(terms == term)
        hidden[rows[np.argsort(values[rows])][FOLDED:-FOLDED]] = True
    return hidden


def _prior_notes(model: Regression) -> list[str]:
    terms, notes = model.schema.layout.terms, []
    for kind, words in TERM_PRIORS.items():
        names = [terms[t] for t, own in enumerate(model.term_priors) if t and own == kind]
        notes += [f"{words}: {listed(names, 12)}."] * bool(names and model.prior != "flat")
    return notes


def _class_contrasts(posterior: Posterior, reference: Any, ratios: bool) -> tuple[Any, list[str]]:
    """Which combinations of the classes' coefficients to show, and their names."""
    target, outputs = posterior.model.schema.target, posterior.model.likelihood.outputs
    if outputs == 1:
        if reference is not None:
            raise InputError("`reference` is for softmax. With two classes, choose the `event`.")
        return np.full((1, 1), target.event_sign, float), []
    across, labels = np.eye(outputs), target.names
    if reference is not None or ratios or posterior.has_reference:
        base = (
            target.reference if reference is None else target.position(reference, "The reference")
        )
        across = np.delete(across - across[base], base, 0)
        labels = labels[:base] + labels[base + 1 :]
    return across[:, posterior.first :], labels


def _rows_head(schema: Schema, statistics: FitStatistics) -> dict[str, Any]:
    target, head = schema.target, dict[str, Any]()
    head["Target"] = target.name
    if target.event is not None:
        head["Event"] = target.names[target.event]
    if len(target.names) > 2:
        head["Classes"] = listed(target.names)
    head["Rows used"] = statistics.n_rows
    if statistics.left_out:
        head["Rows left out"] = ", ".join(
            f"{n:,} with {why}" for why, n in statistics.left_out.items()
        )
    if sets := dict(statistics.sets):
        head["Sets used"] = sets.pop("used")
    if sets:
        head["Sets left out"] = ", ".join(f"{n:,} with {why}" for why, n in sets.items())
    if target.weights:
        pairs = zip(target.names, target.weights, strict=True)
        head["Class weights"] = ", ".join(f"{name} {weight:.4g}" for name, weight in pairs)
    if statistics.weights != "frequency":
        head["Weights"] = f"{statistics.weights} weights"
    elif statistics.observations != statistics.sets.get("used", statistics.n_rows):
        head["Total weight"] = float(statistics.observations)
    offsets = [
        f"{name} ({role})"
        for role, name in schema.reader.named.items()
        if role in ("offset", "exposure")
    ]
    if (
        offsets := offsets
        + [value.name for value in schema.reader.offsets]
        + [f"{role} as given" for role in schema.given]
    ):
        head["Offset"] = ", ".join(offsets)
    return head


def _head(model: Regression) -> dict[str, Any]:
    statistics, likelihood = model.statistics, model.likelihood
    head = _rows_head(model.schema, statistics)
    head |= group_counts(model)
    head["Prior"] = PRIORS.get(model.prior, model.prior)
    if model.kind == "estimate":
        head["Standard errors"] = _errors(statistics)
    else:
        head["Posterior"] = _method(model)
        if model.posterior.sandwich:
            head["Intervals"] = f"robust ({_errors(statistics)})"
    if statistics.n_strata and model.posterior.sandwich:
        head["Design df"] = statistics.n_groups - statistics.n_strata
    if statistics.stopped:
        head["NOT CONVERGED"] = statistics.stopped
    if statistics.on_edge:
        head["ON THE EDGE"] = "of the link's range, so the intervals are too narrow"
    if isinstance(likelihood, LabelNoise):
        head["Label noise"] = _noise(likelihood, statistics, model.schema.target)
    if isinstance(likelihood, NegativeBinomial):
        head["Shape"] = likelihood.shape if likelihood.shape < 1e5 else "infinite, as for Poisson"
    if statistics.pearson is not None or model.dispersion != 1:
        head["Dispersion"] = model.dispersion
    figures = {
        "Log-likelihood": statistics.log_likelihood,
        "Log evidence": statistics.log_evidence,
        "Deviance": statistics.deviance,
        "Null deviance": statistics.null_deviance,
    }
    if model.bayesian:
        figures["Effective parameters"] = statistics.parameters and round(statistics.parameters, 2)
    elif statistics.parameters is not None:
        figures["Residual df"] = float(statistics.observations - statistics.parameters)
    return head | {
        name: v for name, v in (figures | information_criteria(statistics)).items() if v is not None
    }


def _errors(statistics: FitStatistics) -> str:
    if statistics.n_strata:
        return f"survey, {statistics.n_groups:,} units in {statistics.n_strata:,} strata"
    return statistics.errors + f", {statistics.n_groups:,} groups" * (
        statistics.errors == "cluster"
    )


def _method(model: Regression) -> str:
    if draws := model.posterior.draws:
        return "MCMC, {} chains of {} draws".format(*draws.coefficients.shape[:2])
    curvature = model.posterior.curvature if model.covariance else None
    if isinstance(curvature, LowRank) and np.any(curvature.diagonal):
        return f"low-rank plus diagonal {METHODS[model.kind]}"
    structure: Any = type(curvature)
    return STRUCTURES.get(structure, "") + METHODS[model.kind]


def _noise(likelihood: LabelNoise, statistics: FitStatistics, target: Target) -> str:
    if len(set(likelihood.floors)) > 1:
        positives, negatives = likelihood.floors[:: -target.event_sign]
        return f"{positives:g} false positives, {negatives:g} false negatives"
    if statistics.nuisance_std is None:
        return f"{likelihood.rate:.4g} of labels"
    std = statistics.nuisance_std * likelihood.rate * likelihood.span
    return f"{likelihood.rate:.4g} of labels, learnt (std {std:.2g})"


def _reference_note(model: Regression) -> list[str]:
    terms, kinds = getattr(model.schema.encoder, "terms", ()), model.term_priors[1:]
    levels = {
        f.labels[0]: None
        for t, kind in itertools.zip_longest(terms, kinds[: len(terms)])
        for f, drops in zip(t.factors, t.contrasts, strict=True)
        if drops and kind != Kind.POOLED
    }
    levels |= {
        part.name + part.basis.names[0]: None
        for term in terms
        for part in term.parts
        if isinstance(getattr(part, "basis", None), Bands)
    }
    return [f"Reference levels: {', '.join(levels)}."] if levels else []


def _column_notes(schema: Schema) -> list[str]:
    encoder, findings, notes = schema.encoder, schema.findings, []
    if not isinstance(encoder, TableEncoder):
        return []
    kinds: dict[str, list[str]] = {}
    for name, kind in encoder.kinds.items():
        if name in encoder.factors:
            kinds.setdefault("Factors", []).append(
                f"{name} ({len(encoder.factors[name].levels):,} levels)"
            )
        else:
            titles = {"boolean": "Booleans, as 0 and 1", "time": "Times, in days"}
            kinds.setdefault(titles.get(kind, "Numbers"), []).append(name)
    for title, names in kinds.items():
        more = f" and {len(names) - 30:,} more" if len(names) > 30 else ""
        notes.append(f"{title}: {', '.join(names[:30])}{more}.")
    if findings.few_valued:
        notes.append(
            f"Taken as numbers, though they have few values: {listed(findings.few_valued, 20)}. "
            "If they are codes, make them categorical."
        )
    if findings.missing:
        counts = [f"{name} {count:,}" for name, count in findings.missing.items()]
        dropped = [name for name in findings.missing if schema.drops_missing(name)]
        handling = f" Rows that lack {listed(dropped)} are left out." * bool(dropped)
        if len(dropped) < len(counts):
            handling += f" Each {'other' if dropped else 'such'} column has a (missing) term."
        notes.append(
            f"Missing values: {', '.join(counts[:30])}{', …' * (len(counts) > 30)}.{handling}"
        )
    notes += [f"Left out: {name}, because {why}." for name, why in findings.ignored.items()]
    return notes + [f"{words} alone predicts every target." for words in findings.telling]


def summarise_classes(model: Discriminant, title: str) -> Table:
    """Each column's mean in each class, and Fisher's directions where there is one covariance."""
    layout, classes = model.schema.layout, model.schema.target.names
    columns, head = layout.shown[layout.shown > 0], _rows_head(model.schema, model.statistics)
    head["Class priors"] = ", ".join(
        f"{n} {p:.3g}" for n, p in list(zip(classes, model.priors, strict=True))[:12]
    )
    head["Covariance"] = model.covariance.replace("_", " ")
    if model.covariance != "diagonal":
        mean = np.mean([whitening.shrinkage for whitening in model.whitenings])
        head["Shrinkage"] = f"{mean:.3g}" + ", chosen automatically" * (model.shrinkage is None)
    table: dict[str, Any] = {"term": [layout.names[j] for j in columns]}
    table |= {
        f"mean in {name}": (means + model.centre)[columns]
        for name, means in zip(classes[:3], model.class_statistics.means, strict=False)
    }
    if model.covariance == "shared":
        head["Fisher's J"] = model.criterion
        for number, direction in enumerate(model.projection[0][:1], start=1):
            table[f"direction {number}"] = direction[columns]
    notes = ["Means are shown for the first three classes."] * (len(classes) > 3)
    return Table(
        title, table, head, notes + _column_notes(model.schema), layout.term[columns].tolist()
    )
