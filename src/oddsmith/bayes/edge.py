"""The mode under a link with limits, where it may lie on the edge of the link's range.

A count of zero is fitted best by a mean of zero, and an event by a probability of one, so nothing
in their loss holds a fit off the edge. Moving each target a share ε of the way to the targets'
mean adds exactly a log barrier of weight ε. This is an interior-point method, then, and for risk
ratios it is the COPY method of Deddens, Petersen and Lei (2003).
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from oddsmith.arrays import Floats, total
from oddsmith.bayes.dispersion import Mode
from oddsmith.designs import Rows
from oddsmith.objectives import Objective
from oddsmith.objectives.curvature import IndefiniteError
from oddsmith.solvers import Plan

Search = Callable[[Plan, Objective, Floats], Mode]

PATIENCE = 30
"""A search that takes more steps than this is probably creeping along the edge."""

BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)


def mode_within_limits(search: Search, plan: Plan, objective: Objective, start: Floats) -> Mode:
    if objective.loss.likelihood.unbounded or plan.max_steps or not plan.form.exact:
        return search(plan, objective, start)
    with contextlib.suppress(IndefiniteError):
        mode = search(replace(plan, max_steps=PATIENCE), objective, start)
        if mode.result.converged and _is_inside(mode, 10 * mode.result.step):
            return mode
    plan, data = replace(plan, near_edge=True), objective.loss.data
    mean = data.sweep(lambda rows: total(rows.target, rows.weight)) / data.total_weight
    for barrier in BARRIERS:
        source = data.source.map(partial(_shrunk, mean, barrier))
        loss = replace(objective.loss, data=replace(data, source=source))
        mode = search(plan, replace(objective, loss=loss), start)
        if not mode.result.converged:
            return mode
        objective, step, start = mode.objective, mode.result.point - start, mode.result.point
    # A row that the barrier holds came a hundred times nearer to the edge in the last stage.
    return replace(mode, on_edge=not _is_inside(mode, step))


def _shrunk(mean: float, share: float, rows: Rows) -> Rows:
    return replace(rows, target=rows.target + share * (mean - rows.target))


def _is_inside(mode: Mode, step: Floats) -> bool:
    return math.isfinite(mode.objective.evaluate(mode.result.point + step).value)
