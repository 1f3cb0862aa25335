"""Opening a model file."""

import os
from typing import Any

import numpy as np

from oddsmith import storage
from oddsmith.designs import Explicit, Rows
from oddsmith.errors import InputError
from oddsmith.estimators.bases import BaseBasis, GaussianBasis, SigmoidBasis
from oddsmith.estimators.classifiers import LogisticRegression, ProbitRegression
from oddsmith.estimators.conditional import ConditionalLogisticRegression
from oddsmith.estimators.discriminants import (
    BaseDiscriminant,
    FisherDiscriminant,
    GaussianClassifier,
)
from oddsmith.estimators.glm import GLM
from oddsmith.estimators.ordinal import OrdinalRegression
from oddsmith.features.encoder import TableEncoder
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.regression import Regression
from oddsmith.sources.threads import ThreadBudget

ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (
        LogisticRegression,
        ProbitRegression,
        GLM,
        OrdinalRegression,
        ConditionalLogisticRegression,
        FisherDiscriminant,
        GaussianClassifier,
        GaussianBasis,
        SigmoidBasis,
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that an estimator's `save` wrote. No code in it is ever run."""
    return storage.read(path, _build)


def _build(name: str, options: dict[str, Any], model: Any) -> Any:
    estimator = ESTIMATORS[name](**options)
    estimator._fitted = model
    # Trying the average row shows now any part that does not fit the rest.
    with ThreadBudget():
        if isinstance(estimator, BaseBasis):
            tried = [basis(np.zeros((1, len(columns)))) for columns, basis in model[2]]
        else:
            if not isinstance(
                model, Discriminant if isinstance(estimator, BaseDiscriminant) else Regression
            ):
                raise InputError("it holds another estimator's model")
            tried = _try_terms(model.schema.encoder)
            average = Rows(Explicit(np.eye(1, len(model.centre)), model.schema.layout.tail))
            if isinstance(model, Discriminant):
                tried.append(model.log_odds(average))
            else:
                tried.append(model.variance(average, model.predictor(average)))
                model.likelihood.mean(model.predictor(average))
    if not all(np.isfinite(values).all() for values in tried):
        raise InputError("its numbers are not finite")
    return estimator


def _try_terms(encoder: Any) -> list[Any]:
    terms = encoder.terms if isinstance(encoder, TableEncoder) else ()
    parts = [part for term in terms for part in term.numerics if getattr(part, "basis", None)]
    return [part.basis(np.array([part.means])).reshape(len(part.labels)) for part in parts]  # type: ignore[union-attr,misc]
