"""Figures of a fitted model, and a report that holds them. They need the `plot` extra.

Each plot draws on `ax`, or on a new figure, and returns the axes.
"""

from oddsmith.plots.effects import effect
from oddsmith.plots.experience import actual_expected, lorenz
from oddsmith.plots.fitted import coefficients, trace
from oddsmith.plots.groups import caterpillar
from oddsmith.plots.page import report
from oddsmith.plots.paths import path
from oddsmith.plots.performance import calibration, precision_recall, roc
from oddsmith.plots.plane import decision_surface, projection

__all__ = [
    "actual_expected",
    "calibration",
    "caterpillar",
    "coefficients",
    "decision_surface",
    "effect",
    "lorenz",
    "path",
    "precision_recall",
    "projection",
    "report",
    "roc",
    "trace",
]
