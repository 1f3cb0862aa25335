"""scikit-learn's two mixins, with a `score` that takes whatever `fit` takes."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from oddsmith.arrays import Array, Floats, namespace, to_host
from oddsmith.errors import InputError
from oddsmith.features.batch import Reader
from oddsmith.features.series import column_of
from oddsmith.sources.raw import Raw


class Classifying(ClassifierMixin):  # type: ignore[misc]
    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> float:
        """The accuracy, over the rows that have a label. The arguments are as for `fit`."""
        roles = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        observed, predicted, weights = _outcomes(self, X, roles, labels=True)
        return float(np.average(observed == predicted, weights=weights))


class Regressing(RegressorMixin):  # type: ignore[misc]
    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> float:
        """R², over the rows that have a target. The arguments are as for `fit`."""
        from sklearn.metrics import r2_score

        roles = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        observed, predicted, weights = _outcomes(self, X, roles, labels=False)
        return float(r2_score(observed, predicted, sample_weight=weights))

    @available_if(lambda self: hasattr(self, "predict_proba"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """A binomial model's log-odds of a success, by which scikit-learn's "roc_auc" ranks."""
        probabilities = self.predict_proba(X, offset, exposure)
        with np.errstate(divide="ignore"):
            return namespace(probabilities).log(probabilities[:, 1] / probabilities[:, 0])


def _outcomes(estimator: Any, X: Any, roles: Mapping[str, Any], labels: bool) -> Floats:
    """Three rows: the targets, the predictions and the weights. A label is its class's position."""
    with estimator._reading(X) as data_source:
        reader, raws = estimator.model_.schema.reading(data_source, roles, labelled=True)
        parts = raws.sum(functools.partial(_of_chunk, estimator, reader, labels))
    if not parts or not (outcomes := np.hstack(parts)).size:
        raise InputError("There are no rows with a target to score.")
    return outcomes


def _of_chunk(estimator: Any, reader: Reader, labels: bool, raw: Raw) -> list[Floats]:
    """Predictions and targets are paired within a chunk, so that no shuffle can part them."""
    roles = {**reader.named, **raw.given}
    offsets = {role: roles[role] for role in ("offset", "exposure") if role in roles}
    predicted, target = to_host(estimator.predict(raw.X, **offsets)), estimator.model_.schema.target
    batch = reader.for_fitting(Raw(raw.X, {**raw.given, "groups": np.arange(len(predicted))}))
    assert batch.target is not None
    assert batch.groups is not None
    predicted = predicted[batch.groups.values]
    weights = np.ones(len(batch)) if batch.weight is None else batch.weight
    if not labels:
        return [np.array([target.encode(batch.target), predicted, weights], float)]
    columns = batch.target, column_of("prediction", predicted)
    return [np.array([*map(target.positions, columns), weights], float)]
