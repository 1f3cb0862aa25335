"""What happened in each row beside what was expected of it, and how well the two agree."""

from typing import Any, NamedTuple, Self

import numpy as np

from oddsmith.arrays import Floats, Selection
from oddsmith.likelihoods import LabelNoise
from oddsmith.likelihoods.families import Family
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.regression import Regression
from oddsmith.sources.threads import each

Model = Regression | Discriminant

CALIBRATION_GROUPS = 10


def family_of(model: Model) -> Family | None:
    """`None` for a model of classes."""
    likelihood = getattr(model, "likelihood", None)
    return likelihood if isinstance(likelihood, Family) else None


def reported_classes(model: Model) -> list[int]:
    """The event, or without one every class. A mean is the only one of its kind."""
    target = model.schema.target
    if target.classes is None:
        return [0 if family_of(model) else 1]
    return list(range(len(target.names))) if target.event is None else [target.event]


def as_recorded(model: Model, expected: Floats) -> Floats:
    """The labels at hand are the noisy ones."""
    noise = getattr(model, "likelihood", None)
    return noise.observed(expected.T).T if isinstance(noise, LabelNoise) else expected


def losses(family: Family | None, expected: Floats, y: Floats, saturated: Any = None) -> Floats:
    """Each row's deviance, from its mean, or its log loss, from a probability for each class.

    `saturated` is the family's, if it is at hand.
    """
    if family:
        loss = family.terms(family.predictor(expected), y).loss[0]
        loss -= family.saturated(y) if saturated is None else saturated
        return np.asarray(2 * np.maximum(loss, 0))
    if len(expected) > 2:
        chances = np.take_along_axis(expected, y.astype(np.intp)[None], axis=0)[0]
    elif ((y == 0) | (y == 1)).all():
        chances = y * expected[1] + (1 - y) * expected[0]
    else:
        chances = expected[1] ** y * expected[0] ** (1 - y)
    return np.asarray(-np.log(np.maximum(chances, np.finfo(float).tiny)))


def constant(value: float, n_rows: int) -> Floats:
    """It takes no memory."""
    return np.broadcast_to(value, n_rows)


def is_constant(values: Floats) -> bool:
    return values.strides == (0,)


class Outcomes(NamedTuple):
    """The last axis of each is the rows. `actual` and `expected` have a first, for each of the
    `reported_classes`. `least` is the loss of a perfect prediction."""

    actual: Floats
    expected: Floats
    weights: Floats
    exposures: Floats
    losses: Floats
    least: Floats

    @classmethod
    def of(
        cls,
        model: Model,
        y: Floats,
        weights: Floats | None,
        exposures: Floats,
        expected: Floats,
        loss: Floats,
    ) -> Self:
        """`expected` is the mean, or each class's probability."""
        reported, least = reported_classes(model), constant(0.0, len(y))
        if model.schema.target.classes is not None:
            actual = 1.0 * (y == np.array(reported)[:, None])
        else:
            assert isinstance(model, Regression)
            actual, least = y[None], least if family_of(model) else model.likelihood.saturated(y)
        weights = constant(1.0, len(y)) if weights is None else weights
        return cls(actual, expected[reported], weights, exposures, loss, least)

    def only(self, rows: Selection) -> "Outcomes":
        return Outcomes(*(values[..., rows] for values in self))

    def lorenz(self, output: int) -> tuple[Floats, Floats, Floats]:
        """The exposure, the actual total and the expected one, summed from zero along the rows in
        rising order of their expected rates. Rows with equal rates make one step."""
        actual, expected = self.actual[output], self.expected[output]
        order: Selection = slice(None)
        is_even = is_constant(self.weights) and is_constant(self.exposures)
        if is_even and expected.min() >= 0 and ((actual == 0) | (actual == 1)).all():
            # With the label in its last bit, a probability needs only a sort, and no argsort.
            packed = np.sort(expected.view(np.int64) & ~1 | actual.astype(np.int64))
            actual, expected = packed & 1, (rates := (packed & ~1).view(float))
        else:
            order = np.argsort(rates := expected / self.exposures)
            rates = rates[order]

        def summed(values: Floats) -> Floats:
            if is_constant(values) and is_even:
                return np.arange(len(rates) + 1.0) * float(values[0] * self.weights[0])
            sums = np.zeros(len(rates) + 1)
            np.cumsum((values * self.weights)[order], out=sums[1:])
            return sums

        curves = each(summed, [self.exposures, actual, expected], len(rates))
        if (ties := rates[1:] == rates[:-1]).any():
            steps = np.flatnonzero(np.concatenate([[True], ~ties, [True]]))
            curves = [sums[steps] for sums in curves]
        return curves[0], curves[1], curves[2]

    def variances(self, model: Model) -> Floats:
        """Of each row's weighted `actual`: the model's, scaled up if the rows' own errors are
        larger on the whole."""
        expected, weights, family = self.expected, self.weights, family_of(model)
        own: Any = family.variance(expected) if family else expected * (1 - expected)
        kind = model.statistics.weights
        modelled = np.broadcast_to(
            (weights**2 if kind == "sampling" else weights) * own, expected.shape
        )
        seen = (self.actual - expected) ** 2 @ (weights if kind == "frequency" else weights**2)
        dispersion = np.fmax(seen / modelled.sum(axis=1), getattr(model, "dispersion", 1.0))
        return np.asarray(modelled * dispersion[:, None])


def ranking(exposure: Floats, actual: Floats, of_classes: bool) -> dict[str, float]:
    """From `Outcomes.lorenz`. For classes Gini is 2 AUC − 1, and for amounts it is twice the area
    between the curve and the diagonal."""
    gini = 1 - np.diff(exposure) @ (actual[1:] + actual[:-1]) / (exposure[-1] * actual[-1])
    if not of_classes:
        return {"Gini": gini if actual[-1] > 0 and actual.min() >= 0 else np.nan}
    others = 1 - actual[-1] / exposure[-1]
    gini = gini / others if others > 1e-12 else np.nan
    return {"AUC": (1 + gini) / 2, "Gini": gini}


def calibration_error(exposure: Floats, actual: Floats, expected: Floats) -> float:
    """The mean size of the gap between the actual and expected rates, in groups of equal exposure
    along `Outcomes.lorenz`."""
    shares = np.arange(CALIBRATION_GROUPS) / CALIBRATION_GROUPS * (1 - 1e-12)
    ends = np.append(np.searchsorted(exposure, shares * exposure[-1]), -1)
    return float(np.abs(np.diff(actual[ends] - expected[ends])).sum() / exposure[-1])
