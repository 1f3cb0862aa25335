"""Following the path, estimating the held-out loss along it, and solving one rate fully."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats
from oddsmith.classical import profile
from oddsmith.models.lasso.held_out import optimism, smoothed
from oddsmith.objectives import Loss
from oddsmith.solvers import Plan, Status
from oddsmith.solvers.proximal.newton import EXACT, Solution
from oddsmith.solvers.proximal.norms import Norms
from oddsmith.solvers.proximal.path import at_rest, follow

AUTOMATIC = np.geomspace(1, 1e-4, 61)
"""The automatic rates, as shares of the least that keeps nothing."""

PATIENCE, RISE = 4, 0.03
"""They end so many rates past the best if the held-out loss has risen by this share, and otherwise
three times as many past the last that gained anything."""

ROUGH = 3e-3
"""The tolerance at a rate that is not chosen, unless it was given and the problem is small."""


@dataclass(frozen=True)
class Search:
    """`floor` is the loss of a perfect fit."""

    loss: Loss
    plan: Plan
    norms: Norms
    copies: bool
    floor: float

    def path(self, start: Floats, rates: Floats | None) -> tuple["Search", list[Solution], Floats]:
        """The solutions and their held-out losses. The best is solved fully, and the search comes
        back with any shape or noise rate at its best there."""
        solutions, found, gaps = self._solutions(start, rates), list[Solution](), np.zeros(0)
        while some := list(itertools.islice(solutions, PATIENCE if rates is None else None)):
            found += some
            gaps = np.append(gaps, optimism(self.loss, self.norms, some, self.copies))
            losses = smoothed(gaps, np.array([own.rate for own in found]))
            losses += [own.loss - self.floor for own in found]
            if rates is None and _is_past_best(losses):
                break
        search, best = self, int(losses.argmin())
        if self.loss.likelihood.nuisance is not None:
            search, found[best] = self._with_nuisance(found[best])
        elif self._tolerance(rates) > self._tolerance(np.ones(1)):
            found[best] = self._solved(found[best])
        return search, found, losses

    def _tolerance(self, rates: Floats | None) -> float:
        """A small problem is solved to rounding, and a large one's only rate nearly so."""
        if self.plan.tol or rates is None:
            return self.plan.tol or ROUGH
        small = self.plan.pass_cost < costs.SMALL_PASS * self.plan.slowness
        return EXACT if small else 1e-13 if len(rates) == 1 else ROUGH

    def _solutions(self, start: Floats, rates: Floats | None) -> Iterator[Solution]:
        problem, tolerance = (self.loss, self.plan, self.norms), self._tolerance(rates)
        last = at_rest(*problem, start)
        automatic = rates is None
        if rates is None:
            yield last.without_gradient()
            rates = last.rate * AUTOMATIC[1 : len(AUTOMATIC) if last.rate else 1]
        for run in np.split(rates, np.flatnonzero(rates[1:] < rates[:-1] / 4) + 1):
            # Far from the last solution, a few rough steps keep the working set small.
            steps = last.rate * 0.5 ** np.arange(1, 14)
            near = [last, *follow(*problem, last, steps[steps > 1.2 * run.max(initial=0)], 0.1)][-1]
            for last in follow(*problem, near, run, tolerance):
                yield last.without_gradient()
                if automatic and last.status is not Status.CONVERGED:
                    return

    def _solved(self, near: Solution) -> Solution:
        rates = np.array([near.rate])
        (found,) = follow(self.loss, self.plan, self.norms, near, rates, self._tolerance(rates))
        return replace(found.without_gradient(), history=near.history[:-1] + found.history)

    def _with_nuisance(self, near: Solution) -> tuple["Search", Solution]:
        """By the secant method on the profile objective."""
        search, before = self, None
        for _ in range(profile.MAX_ROUNDS):
            near, likelihood = search._solved(near), search.loss.likelihood
            value, point = likelihood.nuisance, near.point.reshape(likelihood.outputs, -1)
            assert value is not None
            gradient, curvature, _ = profile.derivatives(search.loss, point)
            if before and (secant := (gradient - before[1]) / (value - before[0])) > 0:
                curvature = secant
            step = float(np.clip(-gradient / max(curvature, 1e-300), -1, 1))
            step = float(np.clip(value + step, -profile.FARTHEST, profile.FARTHEST)) - value
            if -gradient * step < 1e-9:
                break
            loss = replace(search.loss, likelihood=likelihood.with_nuisance(value + step))
            search, before = replace(search, loss=loss), (value, gradient)
        return search, near


def _is_past_best(losses: Floats) -> bool:
    least = losses.min()
    risen = len(losses) > losses.argmin() + PATIENCE and losses[-1] > (1 + RISE) * least
    return bool(risen or (losses[: -3 * PATIENCE] < least + 0.1).any())
