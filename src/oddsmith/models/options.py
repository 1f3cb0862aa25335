"""The options of a regression, checked once."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from oddsmith.bayes.gaussian import Gaussian
from oddsmith.bayes.normal import Normal
from oddsmith.errors import InputError, suggestion
from oddsmith.inference.sandwich import KINDS


def choose(option: str, value: object, choices: Any) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"There is no {option} {value!r}. {suggestion(value, choices)}")


def require_number(
    option: str, value: Any, low: float = 0, high: float = math.inf, whole: bool = False
) -> None:
    """Strictly between `low` and `high`."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and low < value < high):
        limits = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"`{option}` must be a {'whole ' * whole}number {limits}, not {value!r}.")


@dataclass(frozen=True)
class Options:
    """`dispersion` is a number, or `None` for Pearson's estimate."""

    prior: Any = "auto"
    posterior: str = "auto"
    solver: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    errors: str | None = None
    weights: str = "frequency"
    dispersion: float | None = 1.0
    forgetting: float = 1.0

    def __post_init__(self) -> None:
        if not (self.prior is None or isinstance(self.prior, Normal | Gaussian | str)):
            raise InputError(
                f"A prior is a name, None, a Normal or an earlier posterior_, not {self.prior!r}."
            )
        if isinstance(self.prior, str):
            choose("prior", self.prior, ("auto", "ard", "jeffreys"))
        choose("posterior", self.posterior, ("auto", "laplace", "ep", "diagonal", "mode"))
        choose("solver", self.solver, ("auto", "newton", "gradient"))
        choose("kind of weights", self.weights, ("frequency", "precision", "sampling"))
        if self.tol is not None:
            require_number("tol", self.tol)
        if self.max_iter is not None:
            require_number("max_iter", self.max_iter, whole=True)
        if self.forgetting != 1:
            require_number("forgetting", self.forgetting, 0, 1)
        if self.errors is not None:
            choose("kind of errors", self.errors, KINDS)
            if self.bayesian or self.posterior == "mode":
                raise InputError(
                    "`errors` has an effect only with prior=None or 'jeffreys', and not under "
                    "posterior='mode'."
                )
        if not self.bayesian and self.posterior in ("ep", "diagonal"):
            raise InputError(
                f"posterior={self.posterior!r} needs a proper prior, such as the default."
            )

    @property
    def bayesian(self) -> bool:
        return not (
            self.prior is None or (isinstance(self.prior, str) and self.prior == "jeffreys")
        )
