"""Likelihood, design and Gaussian penalty, joined by a sweep: value, gradient and curvature."""

from oddsmith.objectives.dataset import Dataset, Moments
from oddsmith.objectives.loss import Gather, Loss, Quadratic
from oddsmith.objectives.objective import Evaluation, Objective, Penalty

__all__ = [
    "Dataset",
    "Evaluation",
    "Gather",
    "Loss",
    "Moments",
    "Objective",
    "Penalty",
    "Quadratic",
]
