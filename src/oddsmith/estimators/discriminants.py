"""The generative Gaussian classifier, and Fisher's discriminant."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

from oddsmith.analysis.summary import summarise_classes
from oddsmith.analysis.table import Table
from oddsmith.arrays import Array, Floats
from oddsmith.errors import InputError
from oddsmith.estimators.base import classify, log_probabilities, squeezed
from oddsmith.estimators.evaluating import Evaluating
from oddsmith.estimators.scoring import Classifying
from oddsmith.features.model_frame import learn_frame, read_frame
from oddsmith.models import generative
from oddsmith.models.options import choose, require_number
from oddsmith.models.regression import probabilities


class BaseDiscriminant(Classifying, Evaluating):
    covariance = "shared"
    shrinkage: Any
    priors: Any

    def _settings(self) -> generative.Settings:
        choose("covariance", self.covariance, ("shared", "per_class", "diagonal"))
        if isinstance(self.shrinkage, str):
            choose("shrinkage", self.shrinkage, ["auto"])
        elif self.shrinkage not in (0, 1):
            require_number("shrinkage", self.shrinkage, 0, 1)
        shrinkage = None if isinstance(self.shrinkage, str) else float(self.shrinkage)
        return generative.Settings(self.covariance, shrinkage, self.priors)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. The arguments are as for `LogisticRegression.fit`."""
        return self._add(None, X, y, None, sample_weight)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add rows. The result is that of one fit to all of them."""
        return self._add(self._fitted, X, y, classes, sample_weight)

    def _add(self, earlier: Any, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        settings, roles = self._settings(), {"y": y, "sample_weight": sample_weight}
        with self._reading(X) as data_source:
            if earlier:
                self._fitted = generative.update(
                    earlier, read_frame(earlier.schema, data_source, roles)
                )
            else:
                request = self._request(True, classes=classes, online=classes is not None)
                frame = learn_frame(data_source, roles, request)
                if getattr(frame.schema.encoder, "monotone", None):
                    raise InputError("A discriminant has no monotone terms. Use a regression.")
                self._fitted = generative.fit(frame, settings)
            self.n_passes_ = data_source.passes
        return self

    def _uncentred(self, coefficients: Floats) -> tuple[Floats, Floats]:
        shown = self.model_.schema.layout.shown
        return coefficients[:, shown[shown > 0]], coefficients[
            :, 0
        ] - coefficients @ self.model_.centre

    def _linear(self) -> tuple[Floats, Floats]:
        if self.model_.covariance != "shared":
            raise AttributeError("Only a shared covariance gives a linear model.")
        return self._uncentred(self.model_.coefficients)

    @property
    def coef_(self) -> Floats:
        return self._linear()[0]

    @property
    def intercept_(self) -> Floats:
        return self._linear()[1]

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column of `coef_` and of `means_`."""
        layout = self.model_.schema.layout
        return [layout.names[j] for j in layout.shown[layout.shown > 0]]

    @property
    def means_(self) -> Floats:
        return self._uncentred(self.model_.class_statistics.means + self.model_.centre)[0]

    @property
    def priors_(self) -> Floats:
        return np.asarray(self.model_.priors)

    def predict_proba(self, X: Any) -> Array:
        odds = self.model_.log_odds
        return self._for_each_row(X, lambda rows: probabilities(odds(rows)))

    def predict_log_proba(self, X: Any) -> Array:
        odds = self.model_.log_odds
        return self._for_each_row(X, lambda rows: log_probabilities(odds(rows)))

    def decision_function(self, X: Any) -> Array:
        """The log-odds of `predict_proba`, or for more than two classes its logarithm."""
        odds = self.model_.log_odds
        return self._for_each_row(X, lambda rows: squeezed(odds(rows)))

    def predict(self, X: Any) -> Array:
        return classify(self, X, self.model_.log_odds, {})


class GaussianClassifier(BaseDiscriminant):
    """A Gaussian for each class, combined with the class priors by Bayes' rule.

    Parameters
    ----------
    covariance : "shared", "per_class" or "diagonal"
        Linear discriminant analysis, quadratic discriminant analysis, or naive Bayes.
    shrinkage : "auto" or float
        How far correlations are shrunk towards zero. 0 is maximum likelihood, with divisor n.
    priors : sequence or mapping, optional
        The classes' prior probabilities. By default their shares of the rows.

    The other options are those of `LogisticRegression`.

    Examples
    --------
    >>> GaussianClassifier(shrinkage=0).fit([[0], [2], [4], [6]], [0, 0, 1, 1]).coef_
    array([[4.]])
    """

    def __init__(
        self,
        covariance: str = "shared",
        *,
        shrinkage: float | str = "auto",
        priors: Any = None,
        formula: str | None = None,
        event: Any = None,
        missing: str = "auto",
        categorical: Any = None,
        keep: Any = None,
        drop: Any = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.covariance, self.shrinkage, self.priors = covariance, shrinkage, priors
        self.formula, self.event, self.missing = formula, event, missing
        self.categorical, self.keep, self.drop = categorical, keep, drop
        self.n_jobs, self.verbose = n_jobs, verbose

    def summary(self) -> Table:
        return summarise_classes(self.model_, "Gaussian classifier")


class FisherDiscriminant(TransformerMixin, BaseDiscriminant):  # type: ignore[misc]
    """The directions that best separate the classes, against the scatter within them.

    `transform` projects onto them. `predict` is by Gaussian classes with one covariance, which
    depends on the projection alone. Each direction points from the first class to the second.

    Parameters
    ----------
    n_components : int, optional
        How many directions `transform` gives. By default, one fewer than there are classes.

    The other options are those of `GaussianClassifier`.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: float | str = "auto",
        priors: Any = None,
        formula: str | None = None,
        event: Any = None,
        missing: str = "auto",
        categorical: Any = None,
        keep: Any = None,
        drop: Any = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.n_components, self.shrinkage, self.priors = n_components, shrinkage, priors
        self.formula, self.event, self.missing = formula, event, missing
        self.categorical, self.keep, self.drop = categorical, keep, drop
        self.n_jobs, self.verbose = n_jobs, verbose

    def _settings(self) -> generative.Settings:
        if self.n_components is not None:
            require_number("n_components", self.n_components, whole=True)
        return replace(super()._settings(), directions=self.n_components or 0)

    @property
    def criterion_(self) -> float:
        """J, with the scatter within the classes summed over rows, as in PRML 4.26 and 4.51."""
        return float(self.model_.criterion)

    @property
    def components_(self) -> Floats:
        """The directions, one to a row, each with unit variance within a class."""
        return self._uncentred(self.model_.projection[0][: self.n_components])[0]

    def transform(self, X: Any) -> Array:
        model, directions = self.model_, self.model_.projection[0][: self.n_components]
        return self._for_each_row(
            X, lambda rows: model.checked(rows, rows.design.apply(directions))
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        return np.array([f"fisher{k}" for k in range(len(self.components_))], object)

    def summary(self) -> Table:
        return summarise_classes(self.model_, "Fisher's discriminant")
