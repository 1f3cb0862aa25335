"""A fitted estimator's plug-in prediction, in any algebra."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddsmith.errors import InputError
from oddsmith.estimators.base import Supervised
from oddsmith.export.algebra import Algebra, Symbol
from oddsmith.export.functions import bounded_exp, inverse_link, ordered_class
from oddsmith.export.predictor import Predictor, Role
from oddsmith.likelihoods import Binomial, Likelihood, Logistic, Ordinal, Softmax
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.regression import Regression


class Prediction:
    """`position` is that of the class that is asked about. It is `None` for a mean, and for
    softmax without a label, which is about `every_class`."""

    def __init__(
        self, estimator: Any, algebra: Algebra, label: Any, roles: Mapping[str, Role]
    ) -> None:
        if not isinstance(estimator, Supervised):
            raise InputError(
                "Only oddsmith's regressions and discriminants can be exported, not a "
                f"{type(estimator).__name__}. A formula can take the place of a pipeline's steps."
            )
        self.model: Regression | Discriminant = estimator.model_
        self.algebra, self.target = algebra, self.model.schema.target
        self.likelihood = _likelihood(self.model)
        if label is not None and self.target.classes is None:
            raise InputError("This model's target is a number, so `label` does not apply.")
        softmax = isinstance(self.likelihood, Softmax)
        if (softmax or isinstance(self.model, Discriminant)) and any(
            role is not None for role in roles.values()
        ):
            raise InputError("Softmax and the discriminants take no offset or exposure.")
        self.every_class = len(self.target.names) > 2 and label is None
        event = None if softmax else self.target.event
        if self.likelihood.within_sets and label is not None:
            raise InputError("A conditional model exports its score, so `label` does not apply.")
        self.position = event if label is None else self.target.position(label)
        model = self.model
        self.coefficients = model.mode if isinstance(model, Regression) else model.coefficients
        self.predictor = Predictor(model, algebra, roles)
        if empty := model.statistics.empty_cells:
            self.predictor.refuse_columns(empty)

    @property
    def quantity(self) -> str:
        if self.likelihood.within_sets:
            return "score"
        return "mean" if self.target.classes is None else "probability"

    @property
    def notice(self) -> str:
        """It goes into comments, so it holds none of the user's text."""
        return f"oddsmith: the plug-in {self.quantity}, not averaged over the posterior"

    def value(self, position: int | None) -> Symbol:
        """The probability of the class at `position`, or the mean."""
        likelihood, coefficients = self.likelihood, self.coefficients
        if isinstance(likelihood, Softmax):
            assert position is not None
            # pₖ = 1 / Σ exp(aⱼ − aₖ) needs no maximum, and the differences are made here.
            rivals = np.delete(coefficients - coefficients[position], position, axis=0)
            odds = [bounded_exp(self.predictor(rival[None])) for rival in rivals]
            return self.checked(1 / (self.algebra.total(odds) + 1))
        a = self.predictor(coefficients)
        if likelihood.within_sets:  # a probability would need the other rows of the set
            return self.checked(a)
        if isinstance(likelihood, Ordinal):
            assert position is not None
            return self.checked(ordered_class(likelihood, a, position))
        if position == 0 and isinstance(likelihood, Binomial) and likelihood.link.symmetric:
            a, position = -a, 1  # 1 − p would lose a rare event's digits
        mean, invalid = inverse_link(likelihood, a)
        return self.checked(1 - mean if position == 0 else mean, *invalid)

    def checked(self, value: Symbol, *invalid: Symbol) -> Symbol:
        refusals = [*self.predictor.refusals, *invalid]
        return self.algebra.unless(refusals, value) if refusals else value


def _likelihood(model: Regression | Discriminant) -> Likelihood:
    if isinstance(model, Regression):
        return model.clean_likelihood
    if model.covariance != "shared":
        raise InputError(
            f"With covariance={model.covariance!r} the classifier is not linear, so it cannot be "
            "exported. Fit with covariance='shared'."
        )
    return Logistic() if len(model.coefficients) == 1 else Softmax(len(model.coefficients))
