"""The summary of a fitted model."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.analysis.contrasts import against_references, estimates, interval_note, require_ratio
from oddsmith.analysis.table import Table
from oddsmith.designs import Role
from oddsmith.errors import InputError, listed
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.schema import Schema
from oddsmith.features.target import Target
from oddsmith.likelihoods import LabelNoise
from oddsmith.likelihoods.families import NegativeBinomial
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.posterior import Posterior
from oddsmith.models.regression import Facts, Regression

FEW_GROUPS = 30

PRIORS = {
    None: "none (maximum likelihood)",
    "auto": "auto (heavy-tailed, its scales learnt from the data)",
    "ard": "ard (a learnt precision for each weight)",
    "jeffreys": "Jeffreys (Firth's correction)",
}
POSTERIORS = {
    "laplace": "Laplace",
    "ep": "expectation propagation (EP)",
    "diagonal": "diagonal Laplace",
    "kronecker": "Kronecker-factored Laplace",
    "mode": "the mode alone",
}


def information_criteria(facts: Facts) -> dict[str, float | None]:
    """A Bayesian fit counts only the weights that the data determine."""
    if facts.log_likelihood is None or facts.parameters is None:
        return {"AIC": None, "BIC": None}
    count, misfit = facts.parameters + facts.extra_parameters, -2 * facts.log_likelihood
    return {"AIC": misfit + 2 * count, "BIC": misfit + math.log(facts.observations) * count}


def summarise(
    posterior: Posterior, level: float = 0.95, ratios: bool = False, reference: Any = None
) -> Table:
    model, schema = posterior.model, posterior.model.schema
    layout, classes, notes = schema.layout, schema.target.names, []
    ratio = require_ratio(model) if ratios else None
    within, columns = sparse.eye_array(len(posterior.columns), format="csr"), posterior.columns
    if ratios:
        within, columns = against_references(posterior)
        telling = (columns > 0) & (layout.roles[columns] != Role.BASIS)
        for term in np.unique(layout.term[layout.roles == Role.BASIS]):
            telling &= layout.term[columns] != term
            notes.append(f"{layout.terms[term]} has no single ratio. Plot its effect instead.")
        within, columns = within[np.flatnonzero(telling)], columns[telling]
    across, labels = _class_contrasts(posterior, reference, ratios)
    matrix = sparse.kron(across, within, format="csr")
    table: dict[str, Any] = {"class": np.repeat(labels, len(columns)).tolist()} if labels else {}
    table["term"] = [layout.names[j] for j in columns] * len(across)
    table |= estimates(model, matrix @ posterior.mean, posterior.std_of(matrix), level, ratio)

    notes += interval_note(model, level)
    if labels and len(labels) < len(classes):
        notes.append(f"Each class is compared with {listed(set(classes) - set(labels))}.")
    if ratios or not model.bayesian:
        notes += _reference_note(schema)
    elif layout.reference.any():
        notes.append(
            "Every level has a weight, and only their differences are well determined. "
            "Ask for ratios or contrasts to see those."
        )
    if 0 < model.facts.n_groups < FEW_GROUPS:
        notes.append(f"With under {FEW_GROUPS} groups, clustered errors tend to be too small.")
    if aliased := [layout.names[j] for j in model.facts.aliased]:
        notes.append(f"Dropped, because earlier columns determine them: {listed(aliased, 20)}.")
    sections = np.tile(layout.term[columns], len(across)).tolist()
    return Table(
        model.likelihood.describe(),
        table,
        _head(model),
        notes + _column_notes(schema),
        sections if len(across) == 1 else table["class"],
    )


def _class_contrasts(posterior: Posterior, reference: Any, ratios: bool) -> tuple[Any, list[str]]:
    """Which combinations of the classes' weights to show, and their names."""
    target, outputs = posterior.model.schema.target, posterior.model.likelihood.outputs
    if outputs == 1:
        if reference is not None:
            raise InputError("`reference` is for softmax. With two classes, choose the `event`.")
        return np.full((1, 1), target.event_sign, float), []
    across, labels = np.eye(outputs), target.names
    if reference is not None or ratios or posterior.has_reference:
        base = 0 if reference is None else target.position(reference, "The reference")
        across = np.delete(across - across[base], base, 0)
        labels = labels[:base] + labels[base + 1 :]
    return across[:, posterior.first :], labels


def _rows_head(schema: Schema, facts: Facts) -> dict[str, Any]:
    target, head = schema.target, dict[str, Any]()
    head["Target"] = target.name
    if target.event is not None:
        head["Event"] = target.names[target.event]
    if len(target.names) > 2:
        head["Classes"] = listed(target.names)
    head["Rows used"] = facts.n_rows
    if facts.left_out:
        head["Rows left out"] = ", ".join(f"{n:,} with {why}" for why, n in facts.left_out.items())
    if facts.weights != "frequency":
        head["Weights"] = f"{facts.weights} weights"
    elif facts.observations != facts.n_rows:
        head["Total weight"] = float(facts.observations)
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
    facts, likelihood = model.facts, model.likelihood
    head = _rows_head(model.schema, facts)
    head["Prior"] = PRIORS.get(model.prior, model.prior)
    if model.kind == "estimate":
        groups = f", {facts.n_groups:,} groups" if facts.errors == "cluster" else ""
        head["Standard errors"] = facts.errors + groups
    else:
        moved = ", recentred on its mean" if model.belief.shift is not None else ""
        head["Posterior"] = POSTERIORS[model.kind] + moved
    if facts.stopped:
        head["NOT CONVERGED"] = facts.stopped
    if facts.on_edge:
        head["ON THE EDGE"] = "of the link's range, so the intervals are too narrow"
    if isinstance(likelihood, LabelNoise):
        head["Label noise"] = _noise(likelihood, facts, model.schema.target)
    if isinstance(likelihood, NegativeBinomial):
        head["Shape"] = likelihood.shape if likelihood.shape < 1e5 else "infinite, as for Poisson"
    if facts.pearson is not None or model.dispersion != 1:
        head["Dispersion"] = model.dispersion
    figures = {
        "Log-likelihood": facts.log_likelihood,
        "Log evidence": facts.log_evidence,
        "Deviance": facts.deviance,
        "Null deviance": facts.null_deviance,
    }
    if model.bayesian:
        figures["Effective weights"] = facts.parameters and round(facts.parameters, 2)
    elif facts.parameters is not None:
        figures["Residual df"] = float(facts.observations - facts.parameters)
    return head | {
        name: v for name, v in (figures | information_criteria(facts)).items() if v is not None
    }


def _noise(likelihood: LabelNoise, facts: Facts, target: Target) -> str:
    if len(set(likelihood.floors)) > 1:
        positives, negatives = likelihood.floors[:: -target.event_sign]
        return f"{positives:g} false positives, {negatives:g} false negatives"
    if facts.nuisance_std is None:
        return f"{likelihood.rate:.4g} of labels"
    std = facts.nuisance_std * likelihood.rate * likelihood.span
    return f"{likelihood.rate:.4g} of labels, learnt (std {std:.2g})"


def _reference_note(schema: Schema) -> list[str]:
    terms = schema.encoder.terms if isinstance(schema.encoder, TableEncoder) else ()
    levels = {
        f.labels[0]: None
        for t in terms
        for f, drops in zip(t.factors, t.contrasts, strict=True)
        if drops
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
    if findings.gaps:
        counts = [f"{name} {count:,}" for name, count in findings.gaps.items()]
        handling = (
            "Those rows are left out."
            if schema.missing == "drop"
            else "Each such column has a (missing) term."
        )
        notes.append(
            f"Missing cells: {', '.join(counts[:30])}{', …' * (len(counts) > 30)}. {handling}"
        )
    notes += [f"Left out: {name}, because {why}." for name, why in findings.ignored.items()]
    return notes + [f"{words} alone predicts every target." for words in findings.telling]


def summarise_classes(model: Discriminant, title: str) -> Table:
    """Each column's mean in each class, and Fisher's directions where there is one covariance."""
    layout, classes = model.schema.layout, model.schema.target.names
    columns, head = layout.shown[layout.shown > 0], _rows_head(model.schema, model.facts)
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
        for name, means in zip(classes[:3], model.statistics.means, strict=False)
    }
    if model.covariance == "shared":
        head["Fisher's J"] = model.criterion
        for number, direction in enumerate(model.projection[0][:1], start=1):
            table[f"direction {number}"] = direction[columns]
    notes = ["Means are shown for the first three classes."] * (len(classes) > 3)
    return Table(
        title, table, head, notes + _column_notes(model.schema), layout.term[columns].tolist()
    )
