"""Priors, each with a log density: of the coefficients given θ, and of each part of θ."""

from oddsmith.priors.blocks import Block, StudentBlock
from oddsmith.priors.hyper import (
    DispersionPrior,
    Exponential,
    HalfCauchy,
    Hyperprior,
    NoiseRatePrior,
)
from oddsmith.priors.normal import Normal
from oddsmith.priors.prior import Prior

__all__ = [
    "Block",
    "DispersionPrior",
    "Exponential",
    "HalfCauchy",
    "Hyperprior",
    "NoiseRatePrior",
    "Normal",
    "Prior",
    "StudentBlock",
]
