"""A fitted regression in a model file: its likelihood, posterior and statistics."""

from oddsmith.arrays import Floats
from oddsmith.covariance import GivenCovariance
from oddsmith.models.ordinal import record_for
from oddsmith.models.regression import Regression, Shared
from oddsmith.models.statistics import FitStatistics
from oddsmith.objectives import Penalty, Quadratic
from oddsmith.posterior.gaussian import Draws, GaussianPosterior
from oddsmith.priors.automatic import Kind
from oddsmith.storage.curvatures import read_curvature, write_curvature
from oddsmith.storage.fields import Node, optional, take
from oddsmith.storage.inputs import read_schema, write_schema
from oddsmith.storage.likelihoods import read_likelihood, write_likelihood
from oddsmith.storage.sparsity import (
    read_limit,
    read_path,
    read_truncation,
    write_limit,
    write_path,
    write_truncation,
)


def write_regression(model: Regression) -> Node:
    shared = model.shared
    return {
        "inputs": write_schema(model.schema),
        "centre": model.centre,
        "likelihood": write_likelihood(model.likelihood),
        "dispersion": model.dispersion,
        "prior": model.prior,
        "method": model.kind,
        "posterior": _write_posterior(model.posterior),
        "mode": model.fitted_mode,
        "fitted_precision": model.fitted_precision,
        "term_priors": [kind.value for kind in model.term_priors],
        "shared_by_classes": shared and {"mean": shared.mean, "variance": shared.variance},
        "variance_components": model.components,
        "limits": list(map(write_limit, model.limits)),
        "path": optional(write_path, model.path),
        "statistics": write_statistics(model.statistics),
    }


def read_regression(node: Node) -> Regression:
    likelihood = read_likelihood(node["likelihood"])
    return record_for(likelihood)(
        schema=read_schema(node["inputs"]),
        centre=take(node, "centre", Floats),
        likelihood=likelihood,
        dispersion=take(node, "dispersion", float),
        prior=take(node, "prior", str | None),
        kind=take(node, "method", str),
        posterior=_read_posterior(node["posterior"]),
        fitted_mode=take(node, "mode", Floats | None),
        fitted_precision=take(node, "fitted_precision", Floats | None),
        term_priors=tuple(map(Kind, take(node, "term_priors", list[str]))),
        shared=optional(_read_shared, node["shared_by_classes"]),
        components=take({"variance_components": None} | node, "variance_components", Floats | None),
        limits=tuple(map(read_limit, take({"limits": []} | node, "limits", list[Node]))),
        path=optional(read_path, node.get("path")),
        statistics=read_statistics(node["statistics"]),
    )


def _read_shared(node: Node) -> Shared:
    return Shared(take(node, "mean", Floats), take(node, "variance", Floats))


def _write_posterior(posterior: GaussianPosterior) -> Node:
    rows, sandwich = posterior.likelihood_approximation, posterior.sandwich
    return {
        "point": rows.point,
        "loss": rows.value,
        "gradient": rows.gradient,
        "hessian": optional(write_curvature, rows.curvature),
        "prior_mean": posterior.prior.mean,
        "prior_precision": posterior.prior.precision,
        "robust_covariance": sandwich and sandwich.matrix,
        "directions": posterior.directions,
        "gap_directions": posterior.ancillary,
        "truncation": optional(write_truncation, posterior.truncation),
        "draws": optional(_write_draws, posterior.draws),
    }


def _write_draws(draws: Draws) -> Node:
    others = [{"name": name, "values": values} for name, values in draws.others.items()]
    return {"coefficients": draws.coefficients, "others": others, "log_gaps": draws.ancillary}


def _added(node: Node, key: str) -> Floats | None:
    """An array that older files lack."""
    return take(node, key, Floats | None) if key in node else None


def _read_draws(node: Node) -> Draws:
    others = {take(own, "name", str): take(own, "values", Floats) for own in node["others"]}
    return Draws(take(node, "coefficients", Floats), others, _added(node, "log_gaps"))


def _read_posterior(node: Node) -> GaussianPosterior:
    point, robust = take(node, "point", Floats), take(node, "robust_covariance", Floats | None)
    return GaussianPosterior(
        Quadratic(
            point,
            take(node, "loss", float),
            take(node, "gradient", Floats),
            optional(read_curvature, node["hessian"]),
        ),
        Penalty(take(node, "prior_mean", Floats), take(node, "prior_precision", Floats)),
        take(node, "directions", Floats | None),
        None if robust is None else GivenCovariance(robust, len(point)),
        optional(_read_draws, node["draws"]),
        ancillary=_added(node, "gap_directions"),
        truncation=optional(read_truncation, node.get("truncation")),
    )


def write_statistics(statistics: FitStatistics) -> Node:
    return {
        "rows": statistics.n_rows,
        "observations": statistics.observations,
        "left_out": dict(statistics.left_out),
        "target_checksum": statistics.fingerprint,
        "stopped": statistics.stopped,
        "history": statistics.history,
        "log_likelihood": statistics.log_likelihood,
        "log_evidence": statistics.log_evidence,
        "flat_directions": statistics.flat_directions,
        "deviance": statistics.deviance,
        "null_deviance": statistics.null_deviance,
        "parameters": statistics.parameters,
        "extra_parameters": statistics.extra_parameters,
        "pearson": statistics.pearson,
        "extra_parameter_std": statistics.nuisance_std,
        "errors": statistics.errors,
        "weights": statistics.weights,
        "clusters": statistics.n_groups,
        "strata": statistics.n_strata,
        "target_mean": statistics.target_mean,
        "null_intercept": statistics.null_intercept,
        "aliased": statistics.aliased,
        "on_edge": statistics.on_edge,
        "score_range": statistics.reach,
        "overdispersion": statistics.overdispersion,
        "balance": statistics.balance,
        "empty_cells": statistics.empty_cells,
        "sets": statistics.sets,
        "parallel_tests": [
            {"term": term, "statistic": statistic, "df": freedom}
            for term, (statistic, freedom) in statistics.parallel.items()
        ],
    }


def read_statistics(node: Node) -> FitStatistics:
    return FitStatistics(
        n_rows=take(node, "rows", int),
        observations=take(node, "observations", float),
        left_out=take(node, "left_out", dict[str, int]),
        fingerprint=take(node, "target_checksum", int),
        stopped=take(node, "stopped", str | None),
        history=tuple(take(node, "history", list[float])),
        log_likelihood=take(node, "log_likelihood", float | None),
        log_evidence=take(node, "log_evidence", float | None),
        flat_directions=take(node, "flat_directions", int),
        deviance=take(node, "deviance", float | None),
        null_deviance=take(node, "null_deviance", float | None),
        parameters=take(node, "parameters", float | None),
        extra_parameters=take(node, "extra_parameters", int),
        pearson=take(node, "pearson", float | None),
        nuisance_std=take(node, "extra_parameter_std", float | None),
        errors=take(node, "errors", str),
        weights=take(node, "weights", str),
        n_groups=take(node, "clusters", int),
        n_strata=take({"strata": 0} | node, "strata", int),
        target_mean=tuple(take({"target_mean": []} | node, "target_mean", list[float])),
        null_intercept=take({"null_intercept": None} | node, "null_intercept", float | None),
        aliased=tuple(take(node, "aliased", list[int])),
        on_edge=take(node, "on_edge", bool),
        reach=optional(_read_range, take(node, "score_range", list[float] | None)),
        overdispersion=take(node, "overdispersion", float | None),
        balance=take(node, "balance", float | None),
        empty_cells=tuple(take(node, "empty_cells", list[int])),
        sets=take({"sets": {}} | node, "sets", dict[str, int]),
        parallel={
            take(test, "term", int): (take(test, "statistic", float), take(test, "df", int))
            for test in node.get("parallel_tests", ())
        },
    )


def _read_range(ends: list[float]) -> tuple[float, float]:
    low, high = ends
    return low, high
