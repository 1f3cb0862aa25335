"""A fitted discriminant in a model file: each class's weight, mean and scatter."""

from typing import Literal

from oddsmith.arrays import Floats
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.scatter import ClassScatter
from oddsmith.storage.curvatures import read_curvature, write_curvature
from oddsmith.storage.fields import Node, take
from oddsmith.storage.inputs import read_schema, write_schema
from oddsmith.storage.regressions import read_statistics, write_statistics


def write_discriminant(model: Discriminant) -> Node:
    classes = model.class_statistics
    return {
        "inputs": write_schema(model.schema),
        "centre": model.centre,
        "class_weights": classes.weights,
        "class_means": classes.means,
        "scatters": list(map(write_curvature, classes.scatters)),
        "covariance": model.covariance,
        "shrinkage": model.shrinkage,
        "class_priors": model.given_priors,
        "statistics": write_statistics(model.statistics),
    }


def read_discriminant(node: Node) -> Discriminant:
    return Discriminant(
        schema=read_schema(node["inputs"]),
        centre=take(node, "centre", Floats),
        class_statistics=ClassScatter(
            take(node, "class_weights", Floats),
            take(node, "class_means", Floats),
            tuple(map(read_curvature, take(node, "scatters", list[Node]))),
        ),
        covariance=take(node, "covariance", Literal["shared", "per_class", "diagonal"]),
        shrinkage=take(node, "shrinkage", float | None),
        given_priors=take(node, "class_priors", Floats | None),
        statistics=read_statistics(node["statistics"]),
    )
