"""Which options let a model take later rows."""

import types
from collections.abc import Callable
from typing import Any

from oddsmith.errors import InputError
from oddsmith.models.regression import Regression
from oddsmith.priors.lasso import Lasso


class NotUpdatableError(InputError, AttributeError):
    """As an `AttributeError`, it tells scikit-learn that there is no `partial_fit`."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "The lasso, bounds and monotone terms need all the rows at once, so they go with "
            "neither `partial_fit` nor an earlier posterior as the prior. `fit` reads files and "
            "Dask in chunks."
        )


def require_updatable(estimator: Any, earlier: Regression | None = None) -> None:
    limited = earlier and (earlier.limits or earlier.path)
    if limited or estimator.bounds or isinstance(estimator.prior, Lasso):
        raise NotUpdatableError


class IfUpdatable:
    """A method that an estimator has only under such options."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, estimator: Any, owner: type | None = None) -> Callable[..., Any]:
        if estimator is None:
            return self.method
        require_updatable(estimator)
        return types.MethodType(self.method, estimator)
