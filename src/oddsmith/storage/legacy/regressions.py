"""The likelihood, posterior, statistics and priors of a file of version 1 or 2."""

from typing import Any

import numpy as np

from oddsmith.storage.fields import Node, optional
from oddsmith.storage.legacy.inputs import migrate_schema
from oddsmith.storage.legacy.records import Record
from oddsmith.storage.options import write_option

_FAMILIES = {
    "Gaussian": "gaussian",
    "Poisson": "poisson",
    "Gamma": "gamma",
    "InverseGaussian": "inverse_gaussian",
    "NegativeBinomial": "negative_binomial",
    "Tweedie": "tweedie",
}
_LINKS = {1: "identity", 0: "log", -1: "inverse", -2: "inverse_squared", 0.5: "sqrt"}
_THRESHOLDS = {
    "Logit": "logit",
    "Probit": "probit",
    "Cloglog": "cloglog",
    "Cauchit": "cauchit",
    "LogRisk": "log",
    "Risk": "identity",
}
_STRUCTURES = {"LowRank": "low_rank", "Diagonal": "diagonal", "Kronecker": "kronecker"}
_STATISTICS = {
    "n_rows": "rows",
    "fingerprint": "target_checksum",
    "nuisance_std": "extra_parameter_std",
    "n_groups": "clusters",
}


def migrate_regression(model: Record) -> Node:
    return {
        "inputs": migrate_schema(model["schema"]),
        "centre": model["centre"],
        "likelihood": _likelihood(model["likelihood"]),
        "dispersion": model["dispersion"],
        "prior": model["prior"],
        "method": "laplace" if model["kind"] in ("diagonal", "kronecker") else model["kind"],
        "mode": None,
        "fitted_precision": None,
        "term_priors": [],
        "posterior": _posterior(model["belief"]),
        "shared_by_classes": model["shared"] and model["shared"].fields,
        "statistics": migrate_statistics(model["facts"]),
    }


def _posterior(belief: Record) -> Node:
    """Where the mean was a `shift` from the mode, the likelihood's quadratic moves with it."""
    rows, prior, sandwich = belief["evidence"], belief["prior"], belief["sandwich"]
    shift = 0.0 if belief["shift"] is None else belief["shift"]
    return {
        "point": rows["point"] + shift,
        "loss": rows["value"],
        "gradient": rows["gradient"] - np.nan_to_num(prior["precision"], posinf=0) * shift,
        "hessian": optional(migrate_curvature, rows["curvature"]),
        "prior_mean": prior["mean"],
        "prior_precision": prior["precision"],
        "robust_covariance": sandwich and sandwich["matrix"],
        "directions": None,
        "draws": None,
    }


def migrate_curvature(curvature: Record) -> Node:
    if curvature.name != "Full":
        return {"structure": _STRUCTURES[curvature.name], **curvature.fields}
    return {
        "structure": "full",
        "columns": curvature["matrix"]["columns"],
        "diagonal_tail": curvature["matrix"]["tail"],
        "outputs": curvature["outputs"],
    }


def migrate_statistics(facts: Record) -> Node:
    statistics = {_STATISTICS.get(name, name): value for name, value in facts.fields.items()}
    lists = {name: list(facts[name]) for name in ("history", "aliased")}
    later: Node = {"score_range": None, "overdispersion": None, "balance": None, "empty_cells": []}
    return {"on_edge": False} | statistics | lists | later  # version 1 knew of no edge


def _likelihood(likelihood: Record) -> Node:
    match likelihood:
        case Record("LabelNoise"):
            noise = {"floors": list(likelihood["floors"]), "learnt": likelihood["learnt"]}
            return _likelihood(likelihood["clean"]) | {"label_noise": noise}
        case Record("Softmax"):
            return {"family": "softmax", "classes": likelihood["classes"]}
        case Record("Binomial", {"link": Record("Distribution", {"law": law})}):
            return {"family": "binomial", "link": migrate_prior(law)}
        case Record("Binomial" | "Logistic"):
            return {"family": "binomial", "link": _THRESHOLDS[likelihood["link"].name]}
    return {
        "family": _FAMILIES[likelihood.name],
        "link": _LINKS[likelihood["link"]["exponent"]],
        "power": likelihood.fields.get("power"),
        "shape": likelihood.fields.get("shape"),
        "shape_learnt": likelihood.fields.get("learnt"),
    }


def migrate_prior(value: Any) -> Node | None:
    """An option that is an object, or `None` for anything else."""
    match value:
        case Record("Normal", fields):
            return {"type": "normal"} | {name: write_option(item) for name, item in fields.items()}
        case Record("Posterior"):
            return {"type": "earlier_posterior", "model": migrate_regression(value["model"])}
        case Record("LaplaceApproximation", fields):
            return {"type": "laplace_approximation", "covariance_root": value["root"], **fields}
        case Record("scipy"):
            arguments, keywords = value["frozen"] or (None, None)
            return {
                "type": "scipy_distribution",
                "name": value["name"],
                "arguments": write_option(optional(list, arguments)),
                "keywords": write_option(keywords),
            }
    return None
