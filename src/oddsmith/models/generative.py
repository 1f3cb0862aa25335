"""Fitting the discriminants, and adding rows to them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import Structure
from oddsmith.errors import InputError
from oddsmith.features.model_frame import ModelFrame
from oddsmith.features.target import Target
from oddsmith.models.data import centre_of, dataset, refuse_columns
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.scatter import ClassScatter, gather_classes
from oddsmith.models.statistics import FitStatistics
from oddsmith.objectives import Dataset


@dataclass(frozen=True)
class Settings:
    covariance: str
    shrinkage: float | None
    priors: Any
    directions: int = 0


def fit(frame: ModelFrame, settings: Settings) -> Discriminant:
    schema, target, data = frame.schema, frame.require_rows(), dataset(frame)
    if schema.has_offset:
        raise InputError(
            "A discriminant has no linear predictor, so an offset has no effect on it."
        )
    if settings.directions > (most := min(len(schema.target.names) - 1, schema.encoder.width)):
        raise InputError(
            f"`n_components` can be at most {most} here: the classes less one, or the columns."
        )
    dense = np.arange(data.profile.width) < data.profile.dense
    centre = centre_of(data, schema.layout, schema.layout.numeric & dense, exact=False)
    class_statistics = _gathered(frame, data.centred(centre), settings.covariance, None)
    statistics = FitStatistics(
        target.n_rows, target.weight, dict(frame.left_out), target.fingerprint
    )
    priors = None if settings.priors is None else _priors(settings.priors, schema.target)
    return Discriminant(
        schema,
        centre,
        class_statistics.anonymous(),
        settings.covariance,
        settings.shrinkage,
        priors,
        statistics,
    )


def update(model: Discriminant, frame: ModelFrame) -> Discriminant:
    if frame.target is None:
        return model
    target, class_statistics, centre = frame.target, model.class_statistics, model.centre
    frame, widening = frame.with_new_levels(has_prior=True)
    if widening:
        centre = centre[widening.origins]
        class_statistics = class_statistics.widened(widening.old, len(centre))
    data, structure = dataset(frame).centred(centre), class_statistics.scatters[0].structure
    class_statistics += _gathered(frame, data, model.covariance, structure)
    statistics = FitStatistics(
        model.statistics.n_rows + target.n_rows, model.statistics.observations + target.weight
    )
    return replace(
        model,
        schema=frame.schema,
        centre=centre,
        class_statistics=class_statistics.anonymous(),
        statistics=statistics,
    )


def _gathered(
    frame: ModelFrame, data: Dataset, covariance: str, structure: Structure | None
) -> ClassScatter:
    class_statistics = gather_classes(data, len(frame.schema.target.names), covariance, structure)
    refuse_columns(~np.isfinite(class_statistics.means.sum(axis=0)), frame.schema.layout)
    return class_statistics


def _priors(given: Any, target: Target) -> Floats:
    if isinstance(given, Mapping):
        by_position = {target.position(label): value for label, value in given.items()}
        given = [by_position[k] for k in sorted(by_position)]
    priors = np.array(given, float)
    if (
        priors.shape != (len(target.names),)
        or not (priors > 0).all()
        or not np.isfinite(priors.sum())
    ):
        raise InputError(
            f"`priors` needs a positive number for each of the {len(target.names)} classes."
        )
    return np.asarray(priors / priors.sum())
