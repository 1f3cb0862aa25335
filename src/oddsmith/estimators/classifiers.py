"""Logistic, softmax and probit regression."""

from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.estimators.base import classify, log_probabilities, squeezed
from oddsmith.estimators.inspection import InspectedRegression
from oddsmith.estimators.scoring import Classifying
from oddsmith.features.model_frame import ModelFrame
from oddsmith.likelihoods import Binomial, LabelNoise, Likelihood, Logistic, Softmax
from oddsmith.likelihoods.thresholds import Probit
from oddsmith.models.options import choose, require_number


class Predicting(Classifying, InspectedRegression):
    """A regression that predicts classes."""

    def predict_proba(
        self, X: Any, offset: Any = None, exposure: Any = None, method: str = "auto"
    ) -> Array:
        """Each class's probability, averaged over the posterior where there is one.

        `method` may instead be "integral" (always average), "plug_in" (never), or
        "scaled_probit", which is the textbook's σ(μ / √(1 + πv/8)).
        """
        model = self.model_
        if method != "auto":
            choose("method", method, ("auto", "integral", "plug_in", "scaled_probit"))
            if method == "scaled_probit" and not isinstance(
                model.clean_likelihood, Logistic | Softmax
            ):
                raise InputError(
                    "'scaled_probit' approximates the logistic integral, so it is for logistic and "
                    "softmax regression. Use 'auto'."
                )
        return self._for_each_row(
            X, lambda rows: model.probabilities(rows, method), offset=offset, exposure=exposure
        )

    def predict_log_proba(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        odds = self.model_.log_odds
        return self._for_each_row(
            X, lambda rows: log_probabilities(odds(rows)), offset=offset, exposure=exposure
        )

    def decision_function(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """The log-odds of `predict_proba`, or for softmax its logarithm."""
        odds = self.model_.log_odds
        return self._for_each_row(
            X, lambda rows: squeezed(odds(rows)), offset=offset, exposure=exposure
        )

    def predict(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """The likeliest class."""
        return classify(self, X, self.model_.log_odds, {"offset": offset, "exposure": exposure})


class Classifier(Predicting):
    def __init__(
        self,
        prior: Any = "auto",
        *,
        posterior: str = "auto",
        formula: str | None = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        label_noise: Any = None,
        event: Any = None,
        missing: str = "auto",
        categorical: Any = None,
        keep: Any = None,
        drop: Any = None,
        errors: str | None = None,
        weights: str = "frequency",
        forgetting: float = 1.0,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.prior, self.posterior, self.formula = prior, posterior, formula
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.bounds = bounds
        self.label_noise, self.event, self.missing = label_noise, event, missing
        self.categorical, self.keep, self.drop = categorical, keep, drop
        self.errors, self.weights, self.forgetting = errors, weights, forgetting
        self.solver, self.tol, self.max_iter = solver, tol, max_iter
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _clean(self, classes: int) -> Binomial | Softmax:
        raise NotImplementedError

    def _likelihood(self, frame: ModelFrame) -> Likelihood:
        target, noise = frame.schema.target, self.label_noise
        clean = self._clean(classes := len(target.names))
        if classes > 2 and frame.schema.has_offset:
            raise InputError(
                "An offset has no effect on softmax: it would add the same to every class."
            )
        if isinstance(noise, str):
            choose("label_noise", noise, ["auto"])
            return LabelNoise.at_rate(clean, 0.05, learnt=True)
        if noise is None or not np.any(noise):
            return clean
        if np.ndim(noise) == 0:
            require_number("label_noise", noise, 0, 1 - 1 / classes)
            return LabelNoise.at_rate(clean, float(noise))
        if classes > 2 or np.shape(noise) != (2,) or not (min(noise) >= 0 and sum(noise) < 1):
            raise InputError(
                "A `label_noise` pair is for two classes. It is the false-positive and "
                "false-negative rates, which must sum to less than one."
            )
        return LabelNoise(clean, tuple(map(float, noise))[:: -target.event_sign])

    @property
    def label_noise_(self) -> float | tuple[float, ...]:
        """The rate, given or learnt, or the pair that was given."""
        if not isinstance(likelihood := self.model_.likelihood, LabelNoise):
            return 0.0
        if len(set(likelihood.floors)) == 1:
            return likelihood.rate
        return likelihood.floors[:: -self.model_.schema.target.event_sign]

    def predict_observed_proba(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """The probability of each label as it would be recorded, noise and all."""
        true = self.predict_proba(X, offset, exposure)
        likelihood = self.model_.likelihood
        return likelihood.observed(true) if isinstance(likelihood, LabelNoise) else true

    def mislabel_proba(
        self, X: Any, y: Any = None, offset: Any = None, exposure: Any = None
    ) -> Array:
        """For each row, the probability that its true class is not the label `y`."""
        model = self.model_
        if not isinstance(noise := model.likelihood, LabelNoise):
            raise InputError("This model takes every label as right. Fit with `label_noise`.")

        def block(rows: Rows) -> tuple[Array]:
            return (noise.mislabelled(model.probabilities(rows), rows.target),)

        return self._per_row(X, block, labelled=True, y=y, offset=offset, exposure=exposure)[0]


class LogisticRegression(Classifier):
    """Logistic regression for two classes and softmax for more, with a posterior.

    Parameters
    ----------
    prior : "auto", "weak", "adaptive", dict, None, Normal, Lasso, "ard", "jeffreys" or a posterior_
        "auto" is "weak" for the terms that a formula names, and "adaptive", which learns how much
        to shrink, for the rest. A dict gives some terms a Normal. None is maximum likelihood.
    posterior : "auto", "laplace", "ep", "mcmc", "diagonal" or "mode"
        "auto" is expectation propagation, with scales and the like integrated out. "mcmc" draws
        from the same model, and "mode" is the point estimate alone.
    formula : str, optional
        Such as ``"late ~ carrier + spline(hour)"``. Without one, every column is a term.
    fit_intercept : bool
        False leaves the intercept out, as ``0 +`` does in a formula.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. Probabilities are then those of a population
        with such shares of the classes.
    bounds : dict, optional
        Such as ``{"debt": (0, None)}``, by the summary's names. Equal limits pin a coefficient.
    label_noise : None, float, (false-positive, false-negative) or "auto"
        How often labels are wrong. Probabilities are then about the true label.
    event : label, optional
        What summaries, intervals and plots are about. By default ``classes_[1]``.
    missing : "auto", "indicator", "drop" or "raise"
        "auto" is "drop" for named terms and under None or "jeffreys", and otherwise "indicator".
    categorical, keep, drop : list of str, optional
        Columns to take as factors; to use though they look like identifiers; to leave out.
    errors : "observed", "expected", "HC0", "HC1", "HC3" or "cluster", optional
        The standard errors of a fit under None or "jeffreys".
    weights : "frequency", "precision" or "sampling"
        What `sample_weight` means. Sampling weights get robust errors.
    forgetting : float
        Each `partial_fit` first multiplies the weight of all earlier rows by this.
    solver : "auto", "newton" or "gradient"
    tol : float, optional
        How near to the optimal summed objective to stop.
    max_iter : int, optional
    random_state : int or Generator, optional
        For posterior="mcmc".
    n_jobs : int, optional
        Threads. By default all that the machine, its quota and joblib allow.
    verbose : bool, optional
        By default a call that passes two seconds shows its progress, on a terminal or in a
        notebook. `True` shows it at once, and logs passes over files and Dask. `False` is silent.

    Examples
    --------
    >>> hours, passed = np.arange(8.0)[:, None], [0, 0, 1, 0, 1, 0, 1, 1]
    >>> model = LogisticRegression().fit(hours, passed)
    >>> model.predict([[0.0], [7.0]])
    array([0, 1])
    """

    def _clean(self, classes: int) -> Binomial | Softmax:
        return Logistic() if classes == 2 else Softmax(classes)


class ProbitRegression(Classifier):
    """Probit regression for two classes. Its options are those of `LogisticRegression`."""

    def _clean(self, classes: int) -> Binomial | Softmax:
        if classes > 2:
            raise InputError(
                f"Only binary classification is supported by probit, and the target has {classes} "
                "classes. Use LogisticRegression."
            )
        return Binomial(Probit())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
