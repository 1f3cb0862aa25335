"""What every estimator shares: its fitted record, saving, and running over a user's input."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from oddsmith.arrays import Array, is_foreign, namespace, to_device, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError, suggestion
from oddsmith.estimators.progress import progress_bar
from oddsmith.features.model_frame import Request
from oddsmith.models.options import choose
from oddsmith.models.predict import PerRow, for_plain, for_rows, plain_rows
from oddsmith.sources.data_source import DataSource, open_source
from oddsmith.sources.threads import ThreadBudget


def _fields(option: Any) -> list[str]:
    is_record = dataclasses.is_dataclass(option) and not isinstance(option, type)
    return [field.name for field in dataclasses.fields(option) if field.init] if is_record else []


class Fitted(BaseEstimator):  # type: ignore[misc]
    """All that fitting learns is one immutable record, set in one step. So a failed fit leaves
    the earlier model as it was, and threads can predict from it freely."""

    _fitted: Any = None

    @property
    def model_(self) -> Any:
        """The fitted record. Its layout is not part of the public interface."""
        if self._fitted is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")
        return self._fitted

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def set_params(self, **params: Any) -> Self:
        """A prior is immutable, so `prior__precision` replaces it with a changed copy."""
        nested = {key: params.pop(key) for key in list(params) if "__" in key}
        super().set_params(**params)
        for key, value in nested.items():
            option, _, field = key.partition("__")
            if field not in (fields := _fields(record := getattr(self, option, None))):
                hint = (
                    suggestion(field, fields) if fields else "Set it to a prior such as Normal()."
                )
                raise InputError(f"`{option}` is {record!r}, which has no {field!r}. {hint}")
            setattr(self, option, dataclasses.replace(record, **{field: value}))  # type: ignore[type-var]
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep=False)
        for option, record in list(params.items()) * deep:
            params |= {f"{option}__{field}": getattr(record, field) for field in _fields(record)}
        return params

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, completely or not at all. It holds no code and no training rows."""
        from oddsmith import storage

        storage.write(path, type(self).__name__, self.get_params(deep=False), self.model_)


class Supervised(Fitted):
    formula: str | None
    missing: str
    categorical: Any
    keep: Any
    drop: Any
    event: Any
    n_jobs: int | None
    verbose: bool | None
    fit_intercept: bool = True
    class_weight: Any = None

    # Under metadata routing `groups` is the splitter's, unless `set_fit_request` asks for it too.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def n_features_in_(self) -> int:
        schema = self.model_.schema
        return int(schema.encoder.width if schema.inputs is None else len(schema.inputs))

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if (names := self.model_.schema.inputs) is None:
            raise AttributeError("The model was fitted to an array, which has no feature names.")
        return np.array(names, object)

    @property
    def classes_(self) -> NDArray[Any]:
        if (classes := self.model_.schema.target.classes) is None:
            raise AttributeError("This model's target is a number, so it has no classes.")
        return np.asarray(classes)

    @property
    def feature_importances_(self) -> NDArray[Any]:
        """For each column of X, the summed size of the coefficients that use it.

        Where a column makes several coefficients or none, give this to scikit-learn's selectors as
        their `importance_getter`, for they take `coef_` to have one for each.
        """
        schema, sizes = self.model_.schema, np.abs(np.atleast_2d(self.coef_)).sum(axis=0)
        layout, totals = schema.layout, dict.fromkeys(schema.inputs or schema.columns, 0.0)
        terms = dict(zip(layout.names, layout.term, strict=True))
        for name, size in zip(self.coef_names_, sizes, strict=True):
            for column in layout.columns[terms[name]]:
                totals[column] += size
        return np.array(list(totals.values()))

    def _request(
        self,
        labels: bool | None,
        drops_by_default: bool = False,
        classes: Any = None,
        online: bool = False,
    ) -> Request:
        choose("way to handle missing values", self.missing, ("auto", "indicator", "drop", "raise"))
        if not isinstance(self.formula, str | None):
            raise InputError(f"A formula is text, such as 'y ~ a + b', not {self.formula!r}.")
        if self.fit_intercept not in (True, False):
            raise InputError(f"`fit_intercept` is True or False, not {self.fit_intercept!r}.")
        missing = "drop" if self.missing == "auto" and drops_by_default else self.missing
        named = (self.categorical, self.keep, self.drop)
        categorical, keep, drop = [
            [] if n is None else [n] if isinstance(n, str | int) else list(n) for n in named
        ]
        return Request(
            labels,
            formula=self.formula,
            categorical=categorical,
            keep=keep,
            drop=drop,
            missing=missing,
            event=self.event,
            classes=None if classes is None else list(to_host(classes)),
            online=online,
            intercept=bool(self.fit_intercept),
            class_weight=self.class_weight,
        )

    @contextlib.contextmanager
    def _reading(self, X: Any) -> Iterator[DataSource]:
        if self.n_jobs is not None and (
            not isinstance(self.n_jobs, int | np.integer) or not self.n_jobs
        ):
            raise InputError(
                f"`n_jobs` must be None or a whole number other than 0, not {self.n_jobs!r}."
            )
        with (
            ThreadBudget(self.n_jobs, device=is_foreign(X)),
            progress_bar(self.verbose) as bar,
            open_source(X, bar) as data_source,
        ):
            yield data_source

    def _per_row(
        self, X: Any, function: PerRow, labelled: bool = False, **roles: Any
    ) -> tuple[Array, ...]:
        model = self.model_
        if not labelled and (rows := plain_rows(model, X, roles)):
            return for_plain(rows, function)
        with self._reading(X) as data_source:
            return for_rows(model, data_source, roles, function, labelled)

    def _for_each_row(self, X: Any, function: Callable[[Rows], Array], **roles: Any) -> Array:
        return self._per_row(X, lambda rows: (function(rows),), **roles)[0]


def squeezed(values: Array) -> Array:
    """One output is a vector."""
    return values[0, :] if values.shape[0] == 1 else values


def classify(
    estimator: Supervised, X: Any, log_odds: Callable[[Rows], Array], roles: Mapping[str, Any]
) -> Array:
    """The likeliest class of each row, as the user wrote it."""
    classes = estimator.classes_

    def block(rows: Rows) -> tuple[Array]:
        odds = log_odds(rows)
        xp = namespace(odds)
        best = xp.argmax(odds, axis=0) if odds.shape[0] > 1 else xp.astype(odds[0, :] > 0, xp.int64)
        if is_foreign(best) and classes.dtype.kind in "fiub":
            return (xp.take(to_device(classes, best), best),)
        return (classes[to_host(best)],)

    return estimator._per_row(X, block, **roles)[0]


def log_probabilities(log_odds: Array) -> Array:
    xp = namespace(log_odds)
    if log_odds.shape[0] > 1:
        return log_odds
    return -xp.logaddexp(xp.zeros_like(log_odds), xp.concat([log_odds, -log_odds]))
