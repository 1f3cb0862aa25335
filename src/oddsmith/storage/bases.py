"""Basis functions in a model file, and the transformers that are made of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.features.bands import Bands
from oddsmith.features.bases import Basis, Bumps, Polynomial, Spline, Steps
from oddsmith.storage.fields import Node, take

Transformer = tuple[int, NDArray[Any] | None, list[tuple[list[int], Basis]]]
"""The number of inputs, their names if they have any, and each basis with its columns."""


def write_basis(basis: Basis) -> Node:
    match basis:
        case Polynomial(origin, scale, mix):
            return {"type": "poly", "origin": origin, "scale": scale, "mix": mix}
        case Spline(origin, scale, knots, mix, low, high):
            curve = {"origin": origin, "scale": scale, "knots": knots, "mix": mix}
            return {"type": "spline", **curve, "limits": [low, high]}
        case Bands(edges, special):
            return {"type": "bands", "edges": edges, "special": special}
        case Bumps(centres, whitening):
            return {"type": "gaussian", "centres": centres, "whitening": whitening}
        case Steps(centres, width):
            return {"type": "sigmoid", "centres": centres, "width": width}
    raise TypeError(f"The model file has no type for a {type(basis).__name__}.")


def read_basis(node: Node) -> Basis:
    match node["type"]:
        case "poly":
            origin, scale = take(node, "origin", float), take(node, "scale", float)
            return Polynomial(origin, scale, take(node, "mix", Floats))
        case "spline":
            origin, scale = take(node, "origin", float), take(node, "scale", float)
            knots, mix = take(node, "knots", Floats), take(node, "mix", Floats)
            low, high = take({"limits": [-np.inf, np.inf]} | node, "limits", list[float])
            return Spline(origin, scale, knots, mix, low, high)
        case "bands":
            return Bands(take(node, "edges", Floats), take(node, "special", Floats))
        case "gaussian":
            return Bumps(take(node, "centres", Floats), take(node, "whitening", Floats))
        case "sigmoid":
            return Steps(take(node, "centres", Floats), take(node, "width", float))
    raise InputError(f"a basis is of the unknown type {node['type']!r}")


def write_transformer(model: Transformer) -> Node:
    width, names, bases = model
    return {
        "width": width,
        "names": None if names is None else names.tolist(),
        "bases": [{"columns": columns, **write_basis(basis)} for columns, basis in bases],
    }


def read_transformer(node: Node) -> Transformer:
    names, bases = take(node, "names", list[str] | None), take(node, "bases", list[Node])
    return (
        take(node, "width", int),
        None if names is None else np.array(names, object),
        [(take(basis, "columns", list[int]), read_basis(basis)) for basis in bases],
    )
