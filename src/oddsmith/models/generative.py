"""Fitting the discriminants, and adding rows to them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.features.intake import Intake
from oddsmith.features.target import Target
from oddsmith.models.data import centre_of, dataset, refuse_columns
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.regression import Facts
from oddsmith.models.scatter import ClassScatter, gather_classes
from oddsmith.objectives import Dataset
from oddsmith.objectives.curvature import Curvature


@dataclass(frozen=True)
class Settings:
    covariance: str
    shrinkage: float | None
    priors: Any
    directions: int = 0


def fit(intake: Intake, settings: Settings) -> Discriminant:
    schema, target, data = intake.schema, intake.require_rows(), dataset(intake)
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
    statistics = _gathered(intake, data.centred(centre), settings.covariance, None)
    facts = Facts(target.n_rows, target.weight, dict(intake.left_out), target.fingerprint)
    priors = None if settings.priors is None else _priors(settings.priors, schema.target)
    return Discriminant(
        schema,
        centre,
        statistics.anonymous(),
        settings.covariance,
        settings.shrinkage,
        priors,
        facts,
    )


def update(model: Discriminant, intake: Intake) -> Discriminant:
    if intake.target is None:
        return model
    target, statistics, centre = intake.target, model.statistics, model.centre
    intake, widening = intake.with_new_levels(has_prior=True)
    if widening:
        centre = centre[widening.origins]
        statistics = statistics.widened(widening.old, len(centre))
    data, form = dataset(intake).centred(centre), type(statistics.scatters[0])
    statistics += _gathered(intake, data, model.covariance, form)
    facts = Facts(model.facts.n_rows + target.n_rows, model.facts.observations + target.weight)
    return replace(
        model, schema=intake.schema, centre=centre, statistics=statistics.anonymous(), facts=facts
    )


def _gathered(
    intake: Intake, data: Dataset, covariance: str, form: type[Curvature] | None
) -> ClassScatter:
    statistics = gather_classes(data, len(intake.schema.target.names), covariance, form)
    refuse_columns(~np.isfinite(statistics.means.sum(axis=0)), intake.schema.layout)
    return statistics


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
