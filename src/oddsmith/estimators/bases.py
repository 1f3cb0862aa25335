"""Fixed basis functions, as transformers."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils.validation import validate_data

from oddsmith.analysis.table import Table
from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.estimators.base import Fitted
from oddsmith.features.bases import Bumps, Distinct, Steps
from oddsmith.features.batch import require_columns
from oddsmith.sources.limits import require_memory
from oddsmith.sources.raw import frame_of


class BaseBasis(TransformerMixin, Fitted):  # type: ignore[misc]
    """Its record is the inputs' names, if they have any, and the bases with their columns."""

    def _learn(self, X: Floats) -> list[tuple[list[int], Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Centres and widths come from the distinct rows, so repeats and order do not matter."""
        probe = Fitted()  # a failed fit must not change this estimator
        bases = self._learn(validate_data(probe, X, dtype=float))
        self._fitted = probe.n_features_in_, getattr(probe, "feature_names_in_", None), bases
        return self

    @property
    def n_features_in_(self) -> int:
        return int(self.model_[0])

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if self.model_[1] is None:
            raise AttributeError("The basis was fitted to an array, which has no feature names.")
        return np.asarray(self.model_[1])

    def transform(self, X: Any) -> Floats:
        bases, names = self.model_[2], self.model_[1]
        if names is not None and (frame := frame_of(X)) is not None:
            require_columns(list(names), frame.columns)
            X = frame.select(list(names)).to_native()
        X = validate_data(self, X, dtype=float, reset=False)
        require_memory(
            2 * len(X) * sum(basis.size for _, basis in bases), "The basis", "Use fewer `centers`."
        )
        return np.hstack([basis(X[:, columns]) for columns, basis in bases])

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        stem = type(self).__name__.removesuffix("Basis").lower()
        return np.array(
            [f"{stem}{j}" for j in range(sum(b.size for _, b in self.model_[2]))], object
        )

    def summary(self) -> Table:
        centres = [
            " ".join(f"{v:.4g}" for v in np.ravel(c)) for _, b in self.model_[2] for c in b.centres
        ]
        return Table(
            type(self).__name__,
            {"function": self.get_feature_names_out().tolist(), "centre": centres},
        )


def _distinct(X: Floats) -> Floats:
    if (distinct := Distinct.of(X)) is None:
        raise InputError("There are no rows to learn a basis from.")
    return distinct.sorted()


class GaussianBasis(BaseBasis):
    """φⱼ(x) = exp(−‖x − centreⱼ‖² / 2 width²), over all columns together.

    Parameters
    ----------
    centers : int or array of shape (functions, columns), optional
        How many to place by k-means on standardised columns, or the centres themselves.
    width : float, vector or matrix, optional
        One width, one for each column, or a full covariance. By default, the typical distance
        between neighbouring centres, in each column's own units.
    random_state : int
        For k-means.
    """

    def __init__(self, centers: Any = None, width: Any = None, random_state: Any = 0) -> None:
        self.centers, self.width, self.random_state = centers, width, random_state

    def _learn(self, X: Floats) -> list[tuple[list[int], Any]]:
        return [
            (
                list(range(X.shape[1])),
                Bumps.learn(_distinct(X), self.centers, self.width, self.random_state),
            )
        ]

    @property
    def centers_(self) -> Floats:
        return np.asarray(self.model_[2][0][1].centres)


class SigmoidBasis(BaseBasis):
    """φⱼ(x) = σ((x − centreⱼ) / width), for each column on its own.

    Parameters
    ----------
    centers : int or sequence, optional
        How many to place at each column's quantiles, or the centres themselves. By default 10.
    width : float, optional
        By default, half of the typical gap between centres.
    """

    def __init__(self, centers: Any = None, width: float | None = None) -> None:
        self.centers, self.width = centers, width

    def _learn(self, X: Floats) -> list[tuple[list[int], Any]]:
        return [
            ([j], Steps.learn(_distinct(X[:, [j]]), self.centers, self.width))
            for j in range(X.shape[1])
        ]
