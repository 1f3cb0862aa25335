"""The lasso's path, the limits and a truncated posterior, in a model file."""

from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.models.bounds import Limit
from oddsmith.models.lasso.path import Path
from oddsmith.objectives.constraints import Constraints
from oddsmith.posterior.truncation import Truncation
from oddsmith.storage.fields import Node, take


def _write_rows(matrix: Any) -> Node:
    parts = {"starts": matrix.indptr, "columns": matrix.indices, "values": matrix.data}
    return {"width": matrix.shape[1], **parts}


def _read_rows(node: Node) -> Any:
    starts, columns = take(node, "starts", np.ndarray), take(node, "columns", np.ndarray)
    shape = len(starts) - 1, take(node, "width", int)
    matrix = sparse.csr_array((take(node, "values", Floats), columns, starts), shape)
    matrix.check_format()  # compiled code trusts it
    return matrix


def write_path(path: Path) -> Node:
    coefficients = _write_rows(path.coefficients)
    return {
        "rates": path.rates,
        "coefficients": coefficients,
        "losses": path.losses,
        "chosen": path.chosen,
    }


def read_path(node: Node) -> Path:
    rates, losses = take(node, "rates", Floats), take(node, "losses", Floats)
    return Path(rates, _read_rows(node["coefficients"]), losses, take(node, "chosen", int))


def write_limit(limit: Limit) -> Node:
    return limit._asdict()


def read_limit(node: Node) -> Limit:
    ends = take(node, "lower", float), take(node, "upper", float)
    return Limit(take(node, "name", str), *ends, take(node, "binds", bool))


def write_truncation(truncation: Truncation) -> Node:
    limits = truncation.constraints
    ends = {"lower": limits.lower, "upper": limits.upper}
    return {
        "rows": _write_rows(limits.matrix),
        **ends,
        "names": limits.names,
        "sites": truncation.sites,
    }


def read_truncation(node: Node) -> Truncation:
    matrix, names = _read_rows(node["rows"]), tuple(take(node, "names", list[str]))
    lower, upper, sites = (take(node, key, Floats) for key in ("lower", "upper", "sites"))
    sound = (2, *lower.shape) == (2, *upper.shape) == sites.shape == (2, len(names))
    if not (
        sound
        and len(names) == matrix.shape[0] > 0
        and (lower <= upper).all()
        and (sites[0] > 0).all()
    ):
        raise InputError("the constraints do not match their sites")
    return Truncation(Constraints(matrix, lower, upper, names), sites)
