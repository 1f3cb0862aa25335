"""The loss of a row and its derivatives with respect to the row's linear predictor."""

from oddsmith.likelihoods.base import Likelihood, RowCurvature, Terms
from oddsmith.likelihoods.binomial import Binomial, Logistic, binomial
from oddsmith.likelihoods.noise import LabelNoise
from oddsmith.likelihoods.ordinal import Ordinal
from oddsmith.likelihoods.softmax import Softmax

__all__ = [
    "Binomial",
    "LabelNoise",
    "Likelihood",
    "Logistic",
    "Ordinal",
    "RowCurvature",
    "Softmax",
    "Terms",
    "binomial",
]
