"""The prior whose mode has exact zeros."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import InputError

MOST_RATES = 10_000


@dataclass(frozen=True, eq=False)
class Lasso:
    """The prior ``rate * sum(|w|) + ridge * sum(w**2) / 2``, against the summed log-likelihood.

    The fit is its mode, which has exact zeros and no intervals. The intercept is free.

    Parameters
    ----------
    rate : "auto", number or falling sequence
        A number is in the data's own units: scikit-learn's ``1 / C``, or glmnet's ``lambda`` times
        the number of rows. "auto" scales the columns and makes its own sequence. Of a sequence,
        the rate with the least estimated held-out loss is chosen, and `path_` has them all.
    ridge : float
        With it, this is the elastic net.
    by_term : bool
        Keep or drop whole factors and splines, and under softmax all of a term's classes. A term
        of m columns then costs ``rate * sqrt(m)`` times its coefficients' Euclidean norm.

    Examples
    --------
    >>> from oddsmith import GLM
    >>> X = np.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
    >>> GLM(prior=Lasso(2.0)).fit(X, X @ [3.0, 0.25]).coef_
    array([2.5, 0. ])
    """

    rate: Any = "auto"
    ridge: float = 0
    by_term: bool = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lasso) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def __hash__(self) -> int:
        return hash((self.ridge, self.by_term))

    def rates(self) -> Floats | None:
        """Those that were given. It also checks the other fields."""
        if not (isinstance(self.ridge, Real) and 0 <= float(self.ridge) < np.inf):
            raise InputError(f"The lasso's `ridge` must be zero or positive, not {self.ridge!r}.")
        if not isinstance(self.by_term, bool | np.bool_):
            raise InputError(f"The lasso's `by_term` is True or False, not {self.by_term!r}.")
        if isinstance(self.rate, str) and self.rate == "auto":
            return None
        rates = np.atleast_1d(np.array(self.rate, object))
        if (
            rates.ndim == 1
            and 0 < len(rates) <= MOST_RATES
            and all(isinstance(r, Real) for r in rates)
        ):
            rates = rates.astype(float)
            if rates[-1] >= 0 and rates[0] < np.inf and (np.diff(rates) < 0).all():
                return rates
        raise InputError(
            "The lasso's `rate` is 'auto', a number that is not negative, or a falling sequence of "
            f"up to {MOST_RATES:,} such, and not {self.rate!r:.200}."
        )

    def describe(self) -> str:
        parts = [f"ridge={self.ridge:g}"] * bool(self.ridge) + ["by_term=True"] * bool(self.by_term)
        rate = f"{self.rate:g}" if isinstance(self.rate, Real) else "chosen"
        rate = "'auto'" if isinstance(self.rate, str) else rate
        return f"Lasso({', '.join([f'rate={rate}', *parts])})"
