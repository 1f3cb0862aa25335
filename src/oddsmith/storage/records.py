"""Records as JSON and arrays. Only the kinds listed here can be written, or made by reading."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.bayes.belief import Belief
from oddsmith.bayes.gaussian import LaplaceApproximation
from oddsmith.bayes.normal import Normal
from oddsmith.designs import Arrow
from oddsmith.errors import InputError
from oddsmith.features import bases, terms
from oddsmith.features.batch import Reader
from oddsmith.features.encoder import MatrixEncoder, TableEncoder
from oddsmith.features.formula import Value
from oddsmith.features.learn import Findings
from oddsmith.features.schema import Schema
from oddsmith.features.target import Target
from oddsmith.likelihoods import Binomial, LabelNoise, Logistic, Softmax, thresholds
from oddsmith.likelihoods.families import FAMILIES
from oddsmith.likelihoods.links import Link
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.posterior import Posterior
from oddsmith.models.regression import Facts, Regression, Shared
from oddsmith.models.scatter import ClassScatter
from oddsmith.objectives import Penalty, Quadratic
from oddsmith.objectives.curvature import Diagonal, Full, GivenCovariance, Kronecker, LowRank

RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        *(Regression, Discriminant, ClassScatter, Facts, Shared, Belief, Penalty, Quadratic),
        *(Arrow, Diagonal, Full, GivenCovariance, Kronecker, LowRank, Normal, LaplaceApproximation),
        *(Schema, Reader, Target, Findings, MatrixEncoder, TableEncoder, Value),
        *(terms.Term, terms.Factor, terms.Numeric, terms.Indicator, *bases.BASES.values()),
        *(Binomial, Logistic, Softmax, LabelNoise, Link, *FAMILIES.values()),
        *(thresholds.Distribution, *map(type, thresholds.THRESHOLDS.values())),
    )
}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "list": list, "set": frozenset}


def encode(value: Any, store: Callable[[NDArray[Any]], str]) -> Any:
    """`store` puts an array of numbers away and returns its name."""
    inner = functools.partial(encode, store=store)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return {"is": "float", "text": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "fiub":
            return {
                "is": "labels",
                "text": value.dtype.kind == "U",
                "items": list(map(inner, value.tolist())),
            }
        value = value.astype(value.dtype.newbyteorder("<"), copy=False)
        return {
            "is": "array",
            "dtype": value.dtype.str,
            "shape": value.shape,
            "member": store(value),
        }
    if isinstance(value, Mapping):
        return {
            "is": "mapping",
            "items": [[inner(key), inner(item)] for key, item in value.items()],
        }
    if isinstance(value, set | frozenset):
        return {"is": "set", "items": list(map(inner, sorted(value, key=str)))}
    if isinstance(value, Posterior):
        return {"is": "Posterior", "model": inner(value.model)}
    if RECORDS.get(type(value).__name__) is type(value):
        fields = {
            field.name: inner(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
        return {"is": type(value).__name__, "fields": fields}
    if law := _scipy_law(value):
        return {
            "is": "scipy",
            "name": law,
            "frozen": inner((value.args, value.kwds) if hasattr(value, "dist") else None),
        }
    if hasattr(value, "__len__") and not isinstance(value, bytes):
        return {
            "is": "tuple" if isinstance(value, tuple) else "list",
            "items": list(map(inner, value)),
        }
    raise InputError(f"A model file holds plain data only, so it cannot hold {value!r}.")


def decode(node: Any, fetch: Callable[[str], bytes]) -> Any:
    inner = functools.partial(decode, fetch=fetch)
    if not isinstance(node, dict):
        if isinstance(node, list):
            raise TypeError("a list has no tag")
        return node
    if (tag := node["is"]) in _COLLECTIONS:
        return _COLLECTIONS[tag](map(inner, node["items"]))
    match tag:
        case "float":
            return float(node["text"])
        case "labels":
            return np.array(list(map(inner, node["items"])), str if node["text"] else object)
        case "array" if np.dtype(node["dtype"]).kind in "fiub":
            array = np.frombuffer(fetch(node["member"]), node["dtype"]).reshape(node["shape"])
            if np.isnan(array).any():
                raise ValueError("an array holds NaN")
            return array.copy()
        case "mapping":
            return {inner(key): inner(item) for key, item in node["items"]}
        case "Posterior":
            return Posterior(inner(node["model"]))
        case "scipy":
            from scipy import stats

            if _scipy_law(law := getattr(stats, node["name"])) != node["name"]:
                raise TypeError("the link is no SciPy distribution")
            frozen = inner(node["frozen"])
            return law if frozen is None else law(*frozen[0], **frozen[1])
    fields = {name: inner(item) for name, item in node["fields"].items()}
    for name, hint in _hints(RECORDS[tag]).items():
        if not _conforms(fields[name], hint):
            raise TypeError(f"{tag}.{name} has the wrong type")
    return RECORDS[tag](**fields)


def _scipy_law(value: Any) -> str | None:
    """The name under which `scipy.stats` has this distribution, frozen or not."""
    from scipy import stats

    law = getattr(value, "dist", value)
    known = isinstance(law, stats.rv_continuous) and type(
        getattr(stats, law.name or "", None)
    ) is type(law)
    return law.name if known else None


@functools.cache
def _hints(record: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


def _conforms(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return True
    if origin in (typing.Union, types.UnionType):
        return any(_conforms(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (tuple, list, frozenset):
        return isinstance(value, origin) and all(_conforms(item, arguments[0]) for item in value)
    if origin is dict:
        pairs = value.items() if isinstance(value, dict) else [(None, None)]
        return all(_conforms(k, arguments[0]) and _conforms(v, arguments[1]) for k, v in pairs)
    if origin:
        return isinstance(value, np.ndarray) and (
            "floating" not in str(hint) or value.dtype == float
        )
    return isinstance(value, int | float if hint is float else hint)
