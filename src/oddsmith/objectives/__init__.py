"""Likelihood, design and Gaussian penalty, joined by a sweep: value, gradient and curvature."""

from oddsmith.objectives.dataset import Dataset, Moments
from oddsmith.objectives.loss import HessianRequest, Loss, Quadratic
from oddsmith.objectives.nuisance import NuisanceDerivatives
from oddsmith.objectives.objective import Evaluation, Objective, Penalty

__all__ = [
    "Dataset",
    "Evaluation",
    "HessianRequest",
    "Loss",
    "Moments",
    "NuisanceDerivatives",
    "Objective",
    "Penalty",
    "Quadratic",
]
