"""What every estimator shares: its fitted record, saving, and running over a user's input."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from oddsmith.arrays import Array, beside, is_foreign, namespace, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.estimators.progress import progress_bar
from oddsmith.features.intake import Request
from oddsmith.models.options import choose
from oddsmith.models.predict import PerRow, for_plain, for_rows, is_plain
from oddsmith.sources.supply import Supply, supply_of
from oddsmith.sources.threads import ThreadBudget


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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, completely or not at all. It holds no code and no training rows."""
        from oddsmith import storage

        options = self.get_params(deep=False)
        storage.write(
            path, {"estimator": type(self).__name__, "options": options, "model": self.model_}
        )


class Supervised(Fitted):
    formula: str | None
    missing: str
    categorical: Any
    keep: Any
    drop: Any
    event: Any
    n_jobs: int | None
    verbose: bool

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

    def _request(
        self,
        labels: bool | None,
        drops_by_default: bool = False,
        classes: Any = None,
        online: bool = False,
    ) -> Request:
        choose("way to handle missing cells", self.missing, ("auto", "indicator", "drop", "raise"))
        if not isinstance(self.formula, str | None):
            raise InputError(f"A formula is text, such as 'y ~ a + b', not {self.formula!r}.")
        missing = (
            self.missing if self.missing != "auto" else "drop" if drops_by_default else "indicator"
        )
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
        )

    @contextlib.contextmanager
    def _reading(self, X: Any) -> Iterator[Supply]:
        if self.n_jobs is not None and (
            not isinstance(self.n_jobs, int | np.integer) or not self.n_jobs
        ):
            raise InputError(
                f"`n_jobs` must be None or a whole number other than 0, not {self.n_jobs!r}."
            )
        with (
            ThreadBudget(self.n_jobs, device=is_foreign(X)),
            progress_bar(self.verbose) as bar,
            supply_of(X, bar) as supply,
        ):
            yield supply

    def _per_row(
        self, X: Any, function: PerRow, labelled: bool = False, **roles: Any
    ) -> tuple[Array, ...]:
        model = self.model_
        if not labelled and is_plain(model, X) and all(value is None for value in roles.values()):
            return for_plain(model, X, function)
        with self._reading(X) as supply:
            return for_rows(model, supply, roles, function, labelled)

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
            return (xp.take(beside(classes, best), best),)
        return (classes[to_host(best)],)

    return estimator._per_row(X, block, **roles)[0]


def log_probabilities(log_odds: Array) -> Array:
    xp = namespace(log_odds)
    if log_odds.shape[0] > 1:
        return log_odds
    return -xp.logaddexp(xp.zeros_like(log_odds), xp.concat([log_odds, -log_odds]))
