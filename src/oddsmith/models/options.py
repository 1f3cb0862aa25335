"""The options of a regression, checked once."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from oddsmith.classical.sandwich import KINDS
from oddsmith.errors import InputError, suggestion
from oddsmith.models.bounds import checked
from oddsmith.posterior.distribution import Gaussian
from oddsmith.priors.lasso import Lasso
from oddsmith.priors.normal import Normal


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
    """`dispersion` is a number, "pearson", or `None` for one that is learnt in the usual way."""

    prior: Any = "auto"
    posterior: str = "auto"
    solver: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    errors: str | None = None
    weights: str = "frequency"
    dispersion: float | str | None = 1.0
    forgetting: float = 1.0
    random_state: Any = None
    bounds: Any = None
    grouped: bool = False  # whether the formula has a bar. Then even no prior gives a posterior

    def __post_init__(self) -> None:
        prior = self.prior
        by_term = isinstance(prior, dict) and all(isinstance(own, Normal) for own in prior.values())
        if not (by_term or isinstance(prior, Normal | Lasso | Gaussian | str | None)):
            raise InputError(
                "A prior is a name, None, a Normal, a Lasso, a dict of Normals by term or an "
                f"earlier posterior_, not {prior!r}."
            )
        if isinstance(prior, str):
            choose("prior", prior, ("auto", "weak", "adaptive", "ard", "jeffreys"))
        choose("posterior", self.posterior, ("auto", "laplace", "ep", "mcmc", "diagonal", "mode"))
        if self.posterior == "mcmc" and self.weights == "sampling":
            raise InputError(
                "Sampling weights give no likelihood to draw from. Use posterior='auto'."
            )
        checked(self.bounds)
        if isinstance(prior, Lasso):
            prior.rates()
            if self.posterior not in ("auto", "mode") or self.solver != "auto":
                raise InputError(
                    "The lasso gives the mode alone, by a solver of its own, so it takes neither "
                    "another `posterior` nor a `solver`."
                )
        if self.grouped:
            self._check_groups()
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
        if not self.bayesian and self.posterior in ("ep", "mcmc", "diagonal"):
            raise InputError(
                f"posterior={self.posterior!r} needs a proper prior, such as the default."
            )

    def _check_groups(self) -> None:
        prior = self.prior
        whole = isinstance(prior, Normal) and np.ndim(prior.precision) == 2
        known = isinstance(prior, Normal | dict | None) or prior in ("auto", "weak", "adaptive")
        if whole or not (known or hasattr(prior, "model")):
            raise InputError(
                "Beside groups, the prior is an automatic one, None, a Normal with no matrix, or "
                "an earlier posterior_."
            )
        if self.errors or self.weights == "sampling" or self.posterior == "diagonal":
            raise InputError(
                "Groups need the likelihood's own covariance, so they go with neither `errors`, "
                "sampling weights nor posterior='diagonal'."
            )

    @property
    def bayesian(self) -> bool:
        return self.grouped or not (
            self.prior is None or (isinstance(self.prior, str) and self.prior == "jeffreys")
        )

    @property
    def automatic(self) -> bool:
        """Whether the prior is on standardised columns."""
        return isinstance(self.prior, str | dict) and self.bayesian

    @property
    def fixed_dispersion(self) -> float | None:
        return None if isinstance(self.dispersion, str) else self.dispersion
