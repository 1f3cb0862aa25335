"""Ordinal regression."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from oddsmith.arrays import Floats
from oddsmith.errors import InputError, TooLargeError, listed
from oddsmith.estimators.classifiers import Predicting
from oddsmith.features.column import spell
from oddsmith.features.model_frame import ModelFrame, Request
from oddsmith.features.target import Target, TargetSurvey
from oddsmith.likelihoods import Likelihood
from oddsmith.likelihoods.ordinal import MIRRORS, matching
from oddsmith.models.options import choose

MOST_CLASSES = 256


class OrdinalRegression(Predicting):
    """Regression of ordered classes, P(y ≤ k) = F(θₖ − a), with a posterior.

    A positive coefficient favours the higher classes. There is no intercept beside the thresholds.

    Parameters
    ----------
    link : "logit", "probit" or "cloglog"
        "logit" is the proportional-odds model, and "cloglog" that of proportional hazards.
    order : list, optional
        The labels, from the lowest up. Text needs it, unless it is an ordered categorical.

    The other options are those of `LogisticRegression`.

    Attributes
    ----------
    classes_ : ndarray
        From the lowest up.
    thresholds_ : ndarray
        θ, between each class and the next.

    Examples
    --------
    >>> dose, pain = np.arange(9.0)[:, None], [2, 2, 1, 2, 1, 0, 1, 0, 0]
    >>> OrdinalRegression().fit(dose, pain).predict([[0.0], [4.0], [8.0]])
    array([2, 1, 0])
    """

    event, solver, forgetting = None, "auto", 1.0

    def __init__(
        self,
        link: str = "logit",
        *,
        order: Any = None,
        prior: Any = "auto",
        posterior: str = "auto",
        formula: str | None = None,
        bounds: Any = None,
        class_weight: Any = None,
        missing: str = "auto",
        categorical: Any = None,
        keep: Any = None,
        drop: Any = None,
        errors: str | None = None,
        weights: str = "frequency",
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.link, self.order, self.class_weight = link, order, class_weight
        self.prior, self.posterior, self.formula = prior, posterior, formula
        self.bounds = bounds
        self.missing, self.categorical, self.keep, self.drop = missing, categorical, keep, drop
        self.errors, self.weights, self.tol, self.max_iter = errors, weights, tol, max_iter
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags

    def _request(self, *arguments: Any, **options: Any) -> Request:
        return replace(super()._request(*arguments, **options), graded=True)

    def _arranged(self, frame: ModelFrame) -> ModelFrame:
        if not frame.schema.layout.has_intercept:
            raise InputError("An ordinal model always has thresholds. Take `0` or `-1` out of it.")
        target = frame.schema.target
        if frame.unseen is None or self.order is not None:
            target = target.in_order(_order_of(target, frame.require_rows(), self.order))
        if frame.unseen is not None and target.names != frame.schema.target.names:
            raise InputError("`order` is not that of the earlier posterior.")
        return replace(frame, schema=replace(frame.schema, target=target))

    def _likelihood(self, frame: ModelFrame) -> Likelihood:
        choose("ordinal link", self.link, MIRRORS)
        return matching(self.link, frame.target_mean)

    partial_fit = available_if(lambda _: False)(Predicting.partial_fit)

    @property
    def thresholds_(self) -> Floats:
        cuts = getattr(self.model_.likelihood, "cuts", np.zeros(1))  # two classes are binomial
        return np.asarray(cuts - self.posterior_.coefficients[0, 0])

    @property
    def coef_(self) -> Floats:
        return np.asarray(super().coef_[0])

    @property
    def intercept_(self) -> float:
        """The thresholds take its place."""
        return 0.0


def _order_of(target: Target, survey: TargetSurvey, order: Any) -> Sequence[str]:
    """The classes' names from the lowest up: as in `order`, as they were declared, or by value."""
    assert target.classes is not None
    name, count = target.name, len(target.names)
    if (
        target.classes.dtype.kind == "f"
        and (target.classes % 1).any()
        and 2 * count > survey.n_rows
    ):
        raise InputError(
            f"Unknown label type: continuous. For measurements like {name!r}, use GLM."
        )
    if count > MOST_CLASSES:
        raise TooLargeError(
            f"The target {name!r} has {count:,} classes, and an ordinal model takes up to "
            f"{MOST_CLASSES}. Merge some, or use GLM."
        )
    if order is not None:
        if isinstance(order, str | Set) or not np.iterable(order):
            raise InputError(f"`order` is a list of the labels, from the lowest up, not {order!r}.")
        return list(map(spell, order))
    try:
        by_value = None if target.classes.dtype.kind == "b" else float
        return survey.order or sorted(target.names, key=by_value)
    except ValueError:
        raise InputError(
            f"The target {name!r} is text with no order: {listed(target.names)}. Give `order`, "
            "from the lowest class up, or make it an ordered categorical."
        ) from None
