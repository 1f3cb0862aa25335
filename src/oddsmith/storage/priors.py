"""The options that are objects: priors, and a SciPy distribution as the link."""

from typing import Any

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.models.posterior import Posterior
from oddsmith.posterior.distribution import LaplaceApproximation
from oddsmith.priors.lasso import Lasso
from oddsmith.priors.normal import Normal
from oddsmith.storage.fields import Node, take
from oddsmith.storage.likelihoods import read_distribution, write_distribution
from oddsmith.storage.options import read_option, write_option
from oddsmith.storage.regressions import read_regression, write_regression


def write_prior(value: Any) -> Node | None:
    """`None` for anything else."""
    match value:
        case Normal():
            return {
                "type": "normal",
                "mean": write_option(value.mean),
                "precision": write_option(value.precision),
                "intercept_precision": value.intercept_precision,
                "intercept_mean": value.intercept_mean,
            }
        case Lasso(rate, ridge, by_term):
            own = {"rate": rate, "ridge": ridge, "by_term": by_term}
            return {"type": "lasso"} | {name: write_option(v) for name, v in own.items()}
        case Posterior():
            return {"type": "earlier_posterior", "model": write_regression(value.model)}
        case LaplaceApproximation():
            return {
                "type": "laplace_approximation",
                "names": value.names,
                "mean": value.mean,
                "covariance_root": value.root,
                "log_normalizer": value.log_normalizer,
            }
    return write_distribution(value)


def read_prior(node: Node) -> Any:
    match node["type"]:
        case "normal":
            return Normal(
                mean=read_option(node["mean"]),
                precision=read_option(node["precision"]),
                intercept_precision=take(node, "intercept_precision", float | None),
                intercept_mean=take(node, "intercept_mean", float),
            )
        case "lasso":
            return Lasso(
                read_option(node["rate"]), take(node, "ridge", float), take(node, "by_term", bool)
            )
        case "earlier_posterior":
            return Posterior(read_regression(node["model"]))
        case "laplace_approximation":
            return LaplaceApproximation(
                take(node, "names", list[str]),
                take(node, "mean", Floats),
                take(node, "covariance_root", Floats),
                take(node, "log_normalizer", float),
            )
        case "scipy_distribution":
            return read_distribution(node)
    raise InputError(f"an option is of the unknown type {node['type']!r}")
