"""A posterior's draws, for ArviZ."""

from typing import Any

from oddsmith.errors import InputError, import_extra
from oddsmith.models.posterior import Posterior


def to_arviz(posterior: Posterior, count: int, random_state: Any) -> Any:
    arviz, model = import_extra("arviz", "arviz"), posterior.model
    if model.covariance is None:
        raise InputError("A model fitted with posterior='mode' has no posterior to draw from.")
    if draws := model.posterior.draws:
        variables = {"coefficients": posterior.chains, **draws.others}
    else:
        drawn = posterior.sample(4 * -(-count // 4), random_state)
        variables = {"coefficients": drawn.reshape(4, -1, drawn.shape[1])}
    axes = {"coords": {"name": posterior.names}, "dims": {"coefficients": ["name"]}}
    groups = variables if arviz.__version__.startswith("0.") else {"posterior": variables}
    return arviz.from_dict(groups, **axes)
