"""Following the path, estimating the held-out loss along it, and solving one rate fully."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats, Integers
from oddsmith.classical import profile
from oddsmith.covariance.base import scattered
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


class Solutions:
    """A path's, held without their zeros and gradients."""

    def __init__(self) -> None:
        self._held: list[tuple[Solution, Integers, int]] = []

    def __len__(self) -> int:
        return len(self._held)

    def __getitem__(self, position: int) -> Solution:
        short, used, size = self._held[position]
        return replace(short, point=scattered(short.point, used, size))

    def __iter__(self) -> Iterator[Solution]:
        return map(self.__getitem__, range(len(self)))

    def put(self, position: int, solution: Solution) -> None:
        """In place of the one there, or at the end."""
        used = np.flatnonzero(solution.point != 0)
        short = replace(solution, point=solution.point[used], gradient=None)
        self._held[position : position + 1] = [(short, used, len(solution.point))]

    def of_each(self, field: str) -> list[Any]:
        return [getattr(short, field) for short, *_ in self._held]


@dataclass(frozen=True)
class Search:
    """`floor` is the loss of a perfect fit."""

    loss: Loss
    plan: Plan
    norms: Norms
    copies: bool
    floor: float

    def path(self, start: Floats, rates: Floats | None) -> tuple["Search", Solutions, Floats]:
        """The solutions and their held-out losses. The best is solved fully, and the search comes
        back with any shape or noise rate at its best there."""
        solutions, found, gaps = self._solutions(start, rates), Solutions(), np.zeros(0)
        while True:
            for own in itertools.islice(solutions, PATIENCE if rates is None else None):
                found.put(len(found), own)
            if len(found) == len(gaps):
                break
            new = map(found.__getitem__, range(len(gaps), len(found)))
            gaps = np.append(gaps, optimism(self.loss, self.norms, new, self.copies))
            losses = (
                smoothed(gaps, np.array(found.of_each("rate"))) + found.of_each("loss") - self.floor
            )
            if rates is None and _is_past_best(losses):
                break
        search, best = self, int(losses.argmin())
        if self.loss.likelihood.nuisance is not None:
            search, solved = self._with_nuisance(found[best])
            found.put(best, solved)
        elif self._tolerance(rates) > self._tolerance(np.ones(1)):
            found.put(best, self._solved(found[best]))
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
            yield last
            rates = last.rate * AUTOMATIC[1 : len(AUTOMATIC) if last.rate else 1]
        for run in np.split(rates, np.flatnonzero(rates[1:] < rates[:-1] / 4) + 1):
            # Far from the last solution, a few rough steps keep the working set small.
            steps = last.rate * 0.5 ** np.arange(1, 14)
            near = [last, *follow(*problem, last, steps[steps > 1.2 * run.max(initial=0)], 0.1)][-1]
            for last in follow(*problem, near, run, tolerance):
                yield last
                if automatic and last.status is not Status.CONVERGED:
                    return

    def _solved(self, near: Solution) -> Solution:
        rates = np.array([near.rate])
        (found,) = follow(self.loss, self.plan, self.norms, near, rates, self._tolerance(rates))
        return replace(found, gradient=None, history=near.history[:-1] + found.history)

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
