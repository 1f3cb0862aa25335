"""Bayesian linear classification and GLMs: a full posterior, faster than a point estimate.

Names are imported on first use, so the command line starts at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddsmith import export as export
    from oddsmith import plots as plots
    from oddsmith.errors import InputError as InputError
    from oddsmith.errors import ModelFileError as ModelFileError
    from oddsmith.errors import Notice as Notice
    from oddsmith.errors import SeparationError as SeparationError
    from oddsmith.errors import TooLargeError as TooLargeError
    from oddsmith.estimators.bases import GaussianBasis as GaussianBasis
    from oddsmith.estimators.bases import SigmoidBasis as SigmoidBasis
    from oddsmith.estimators.classifiers import LogisticRegression as LogisticRegression
    from oddsmith.estimators.classifiers import ProbitRegression as ProbitRegression
    from oddsmith.estimators.comparing import compare as compare
    from oddsmith.estimators.comparing import likelihood_ratio_test as likelihood_ratio_test
    from oddsmith.estimators.conditional import (
        ConditionalLogisticRegression as ConditionalLogisticRegression,
    )
    from oddsmith.estimators.discriminants import FisherDiscriminant as FisherDiscriminant
    from oddsmith.estimators.discriminants import GaussianClassifier as GaussianClassifier
    from oddsmith.estimators.glm import GLM as GLM
    from oddsmith.estimators.loading import load as load
    from oddsmith.estimators.ordinal import OrdinalRegression as OrdinalRegression
    from oddsmith.posterior.density import laplace as laplace
    from oddsmith.posterior.distribution import Gaussian as Gaussian
    from oddsmith.priors.lasso import Lasso as Lasso
    from oddsmith.priors.normal import Normal as Normal

__version__ = "0.1.0"

_HOMES = {
    "ConditionalLogisticRegression": "estimators.conditional",
    "FisherDiscriminant": "estimators.discriminants",
    "GLM": "estimators.glm",
    "Gaussian": "posterior.distribution",
    "GaussianBasis": "estimators.bases",
    "GaussianClassifier": "estimators.discriminants",
    "InputError": "errors",
    "Lasso": "priors.lasso",
    "LogisticRegression": "estimators.classifiers",
    "ModelFileError": "errors",
    "Normal": "priors.normal",
    "Notice": "errors",
    "OrdinalRegression": "estimators.ordinal",
    "ProbitRegression": "estimators.classifiers",
    "SeparationError": "errors",
    "SigmoidBasis": "estimators.bases",
    "TooLargeError": "errors",
    "compare": "estimators.comparing",
    "laplace": "posterior.density",
    "likelihood_ratio_test": "estimators.comparing",
    "load": "estimators.loading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("export", "plots"):
        return importlib.import_module(f"oddsmith.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"oddsmith.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "export", "plots"]
