"""Generalised linear models."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from oddsmith.arrays import Array, Floats
from oddsmith.errors import InputError
from oddsmith.estimators.inspection import InspectedRegression
from oddsmith.estimators.scoring import Regressing
from oddsmith.features.model_frame import ModelFrame, Request
from oddsmith.likelihoods import Likelihood, binomial
from oddsmith.likelihoods.families import FAMILIES, NegativeBinomial, Tweedie
from oddsmith.likelihoods.links import LINKS
from oddsmith.likelihoods.thresholds import THRESHOLDS, Distribution, Threshold
from oddsmith.models.options import Options, choose, require_number


class GLM(Regressing, InspectedRegression):
    """A generalised linear model, with a posterior.

    Parameters
    ----------
    family : str
        "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial" or
        "tweedie". Binomial takes labels, or proportions with the trials as weights.
    link : str or SciPy distribution, optional
        By default the canonical one, or log for the last two families. Binomial takes "logit",
        "probit", "cloglog", "cauchit", "log", "identity" or any continuous distribution.
    dispersion : float or "pearson", optional
        By default it is learnt, or is 1 for binomial, Poisson and negative binomial. "pearson"
        gives the quasi-likelihood model, as does prior=None.
    power : float, optional
        Tweedie's variance power, between 1 and 2. By default 1.5.
    shape : float, optional
        The negative binomial's, in V(μ) = μ + μ² / shape. By default it is learnt.

    The other options are those of `LogisticRegression`.

    Examples
    --------
    >>> model = GLM("poisson", prior=None).fit([[0.0], [1.0]], [3, 7])
    >>> np.exp([model.intercept_, *model.coef_]).round(4)
    array([3.    , 2.3333])
    """

    def __init__(
        self,
        family: str = "gaussian",
        link: Any = None,
        *,
        prior: Any = "auto",
        posterior: str = "auto",
        formula: str | None = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        dispersion: float | str | None = None,
        power: float | None = None,
        shape: float | None = None,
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
        self.family, self.link, self.dispersion = family, link, dispersion
        self.power, self.shape, self.fit_intercept = power, shape, fit_intercept
        self.prior, self.posterior, self.formula = prior, posterior, formula
        self.bounds, self.event, self.missing = bounds, event, missing
        self.categorical, self.keep, self.drop = categorical, keep, drop
        self.errors, self.weights, self.forgetting = errors, weights, forgetting
        self.solver, self.tol, self.max_iter = solver, tol, max_iter
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    @property
    def _labels(self) -> bool | None:  # type: ignore[override]
        if self.family != "binomial":
            return False
        return None if self.event is None else True

    def _request(self, *arguments: Any, **options: Any) -> Request:
        """The mean is the event's probability, so the event is the class that is coded 1."""
        return replace(super()._request(*arguments, **options), event_last=True)

    def _family(self) -> Likelihood:
        choose("family", self.family, ["binomial", *FAMILIES])
        for option, family in {
            "power": "tweedie",
            "shape": "negative_binomial",
            "event": "binomial",
        }.items():
            if getattr(self, option) is not None and self.family != family:
                raise InputError(
                    f"`{option}` has no effect on the {self.family} family. It is for {family}."
                )
        if self.family == "binomial":
            return binomial(_threshold(self.link))
        kind = FAMILIES[self.family]
        choose(
            f"{self.family} link",
            name := kind.links[0] if self.link is None else self.link,
            kind.links,
        )
        if self.power is not None:
            require_number("power", self.power, 1, 2)
            return Tweedie(LINKS[name], float(self.power))
        if self.shape is not None:
            require_number("shape", self.shape)
            return NegativeBinomial(LINKS[name], float(self.shape))
        return (
            NegativeBinomial(LINKS[name], learnt=True)
            if kind is NegativeBinomial
            else kind(LINKS[name])
        )

    def _options(self, dispersion: float | str | None = 1.0) -> Options:
        family = self._family()
        if isinstance(self.dispersion, str):
            choose("dispersion", self.dispersion, ["pearson"])
            dispersion = self.dispersion
        elif self.dispersion is None:
            dispersion = None if family.dispersed else 1.0
        else:
            require_number("dispersion", self.dispersion)
            dispersion = float(self.dispersion)
        if dispersion != 1 and family.nuisance is not None:
            raise InputError(
                "A learnt shape already accounts for dispersion. "
                "Give `shape`, or leave `dispersion` out."
            )
        return super()._options(dispersion)

    def _likelihood(self, frame: ModelFrame) -> Likelihood:
        likelihood = self._family()
        if len(frame.schema.target.names) > 2:
            raise InputError("A binomial target has two labels. For more, use LogisticRegression.")
        if frame.target and frame.target.classes is None:
            likelihood.check(np.array(frame.target.extremes))
        return likelihood

    @property
    def coef_(self) -> Floats:
        return np.asarray(super().coef_[0])

    @property
    def intercept_(self) -> float:
        return float(super().intercept_[0])

    @property
    def dispersion_(self) -> float:
        return float(self.model_.dispersion)

    @property
    def shape_(self) -> float:
        """The negative binomial's."""
        return float(self.model_.likelihood.shape)

    def predict(
        self, X: Any, offset: Any = None, exposure: Any = None, method: str = "auto"
    ) -> Array:
        """Each row's mean, averaged over the posterior where that average exists.

        With `method="plug_in"` it is the inverse link of the one linear score, as in an export.
        A row for which the link has no valid mean gets NaN.
        """
        choose("method", method, ("auto", "plug_in"))
        mean = self.model_.mean
        return self._for_each_row(
            X, lambda rows: mean(rows, method)[0, :], offset=offset, exposure=exposure
        )

    @available_if(lambda self: self.family == "binomial")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """The probabilities of a failure and of a success."""
        probabilities = self.model_.probabilities
        return self._for_each_row(X, probabilities, offset=offset, exposure=exposure)


def _threshold(link: Any) -> Threshold:
    if link is None or isinstance(link, str):
        choose("binomial link", link or "logit", THRESHOLDS)
        return THRESHOLDS[link or "logit"]
    try:
        distribution = Distribution(link)
        if np.isfinite(distribution.log_cdf(distribution.quantile(np.array([0.5])))).all():
            return distribution
    except (AttributeError, TypeError):
        pass
    raise InputError(
        f"A link is a name, or a continuous SciPy distribution with its shapes given, not {link!r}."
    )
