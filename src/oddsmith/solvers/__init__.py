"""Minimising an objective: a direction, a line search, and a reason to stop."""

from oddsmith.solvers.descent import Result, StartError, Status, minimise
from oddsmith.solvers.mode import find_mode
from oddsmith.solvers.plan import Plan

__all__ = ["Plan", "Result", "StartError", "Status", "find_mode", "minimise"]
