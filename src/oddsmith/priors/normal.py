"""A Gaussian prior that the user states."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.covariance import Full
from oddsmith.designs import Arrow, Layout
from oddsmith.errors import InputError, suggestion
from oddsmith.objectives import Penalty, Quadratic


@dataclass(frozen=True, eq=False)
class Normal:
    """A Gaussian prior on the coefficients, in the data's own units.

    Its mode is scikit-learn's at ``C = 1 / precision``. Every level of a factor is kept, and
    every class of a softmax has the same prior.

    Parameters
    ----------
    mean, precision : number, vector or mapping
        A vector follows `coef_`. A mapping's keys are columns, terms or single coefficients, and
        what it leaves out has mean 0 and precision 1. `precision` may also be a full matrix, or
        "auto" for a ridge whose one precision is learnt.
    intercept_precision : float, optional
        Without it the intercept's prior is flat.
    intercept_mean : float
        The centre of that prior.
    """

    mean: Any = 0.0
    precision: Any = 1.0
    intercept_precision: float | None = None
    intercept_mean: float = 0.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Normal) and all(
            np.array_equal(mine, theirs)
            for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)
        )

    def __hash__(self) -> int:
        return hash(self.intercept_precision)

    @property
    def learnt(self) -> bool:
        return isinstance(self.precision, str) and self.precision == "auto"

    def describe(self) -> str:
        parts = [
            f"{name}={value:g}"
            if isinstance(value, int | float)
            else f"{name} {'learnt' if isinstance(value, str) else 'as given'}"
            for name, value in vars(self).items()
            if value is not None and (name != "intercept_mean" or value)
        ]
        return f"Normal({', '.join(parts)})"

    def penalty(self, layout: Layout, outputs: int) -> Penalty:
        mean = self.centre(layout)
        if not math.isfinite(mean @ mean):
            raise InputError("The prior's mean must be finite.")
        # What all classes share is nothing to the likelihood. It returns in the reported posterior.
        centre = mean[None] if outputs == 1 else np.zeros((outputs, layout.width))
        earlier = None
        if not isinstance(self.precision, float) and np.ndim(self.precision) == 2:
            earlier = Quadratic(centre, 0.0, np.zeros_like(centre), self._matrix(layout, outputs))
            precision = np.where(layout.unseen_level, np.median(np.diagonal(self.precision)), 0.0)
        else:
            precision = _per_coefficient("precision", self.precision, 1.0, layout)
        precision[0] = (self.intercept_precision or 0.0) if layout.has_intercept else np.inf
        if not precision.min() >= 0:
            raise InputError("The prior's precision must be zero or positive.")
        return Penalty(centre, precision, earlier)

    def centre(self, layout: Layout) -> Floats:
        mean = _per_coefficient("mean", self.mean, 0.0, layout)
        mean[0] = self.intercept_mean
        return mean

    def _matrix(self, layout: Layout, outputs: int) -> Full:
        given, slopes = np.asarray(self.precision, float), layout.shown[layout.shown > 0]
        if given.shape != (len(slopes),) * 2:
            raise InputError(
                f"The prior's precision has shape {given.shape}, but there are {len(slopes)} "
                "coefficients."
            )
        if not (np.allclose(given, given.T) and np.linalg.eigvalsh(given)[0] > 0):
            raise InputError(
                "The prior's precision matrix must be symmetric and positive definite."
            )
        matrix = np.zeros((layout.width, layout.width))
        matrix[np.ix_(slopes, slopes)] = given
        return Full(Arrow.of(np.kron(np.eye(max(1, outputs - 1)), matrix)), outputs)


def _per_coefficient(what: str, given: Any, default: float, layout: Layout) -> Floats:
    if isinstance(given, int | float | np.number):
        return np.full(layout.width, float(given))
    values = np.full(layout.width, default)
    if isinstance(given, Mapping):
        for key in sorted(given, key=lambda key: key in layout.names):  # the particular comes last
            values[named_columns(str(key), layout)] = given[key]
        return values
    slopes, vector = layout.shown[layout.shown > 0], np.ravel(given)
    if vector.dtype.kind not in "fiu" or len(vector) not in (1, len(slopes)):
        raise InputError(
            f"The prior's {what} must be a number, a mapping by column name, or a vector of "
            f"{len(slopes)} numbers, one for each coefficient."
        )
    values[slopes] = vector
    for unseen_level in np.flatnonzero(layout.unseen_level):
        values[unseen_level] = np.median(
            values[(layout.term == layout.term[unseen_level]) & ~layout.unseen_level]
        )
    return values


def named_columns(key: str, layout: Layout) -> Mask:
    """Those of a term, of one coefficient, or of the terms that are made from one column."""
    if key in layout.terms[1:]:
        return np.equal(layout.term, layout.terms.index(key, 1))
    if key in layout.names[1:]:
        return np.equal(np.arange(layout.width), layout.names.index(key, 1))
    if (columns := layout.of_column(key)).any():
        return columns
    raise InputError(
        f"The prior names {key!r}, which is not in the model. {suggestion(key, layout.terms[1:])}"
    )
