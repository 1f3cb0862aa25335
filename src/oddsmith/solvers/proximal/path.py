"""The solution at each of a falling sequence of rates. Each is found on a working set of the groups
that are nearest to leaving zero, and is then checked against all the others."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats, Mask
from oddsmith.objectives import Loss
from oddsmith.solvers.descent import StartError
from oddsmith.solvers.plan import Plan
from oddsmith.solvers.proximal.newton import EXACT, ProximalNewton, Solution
from oddsmith.solvers.proximal.norms import Norms
from oddsmith.solvers.proximal.working import WorkingSet, gram_passes

HORIZONS = (12, 9, 7, 5, 4)
"""How many rates a working set may be chosen for. One read of the rows checks them all."""

SURPLUS, FEWEST = 2.2, 10
"""There are so many candidates for each group that is foreseen to enter, and so many more."""


def at_rest(loss: Loss, plan: Plan, norms: Norms, start: Floats) -> Solution:
    """With each penalised group as near to zero as it may be, at the least rate that holds it."""
    point, penalised = start.copy(), norms.spread(norms.weights > 0)
    point[norms.index] = nearest = np.clip(start[norms.index], norms.lower, norms.upper)
    lower, upper = (np.where(penalised, nearest, end) for end in (norms.lower, norms.upper))
    if (used := norms.in_use(point)).any():
        held = WorkingSet(loss, plan, replace(norms, lower=lower, upper=upper)[used], len(point))
        point = ProximalNewton(held, point).solve(0.0, EXACT).point
    rest = _evaluated(loss, plan, Solution(0.0, point, 0.0))
    return replace(rest, rate=float(_thresholds(norms, rest)[norms.weights > 0].max(initial=0)))


def follow(
    loss: Loss, plan: Plan, norms: Norms, start: Solution, rates: Floats, tolerance: float
) -> Iterator[Solution]:
    """From the solution at a higher rate, or from near that at the first."""
    known = [start if start.gradient is not None else _evaluated(loss, plan, start)]
    near, wanted = known[0], np.zeros(len(norms.sizes), bool)
    while len(rates):
        groups, horizon = _candidates(plan, norms, known, rates)
        groups |= wanted | norms.in_use(near.point)
        groups[0] |= not groups.any()
        entering = partial(_entering, norms, groups)
        working = WorkingSet(loss, plan, norms[groups], len(near.point))
        for near in _on(working, near, rates, horizon, tolerance, entering):  # noqa: B020
            if near.gradient is not None:
                if (missed := entering(near)).any():
                    wanted |= _strongest(missed, _thresholds(norms, near), 2 * groups.sum())
                    break
                known, wanted = [known[-1], near], np.zeros_like(wanted)
            rates = rates[1:]
            yield near
        del working  # and its copy of the columns, before the next is made


def _on(
    working: WorkingSet,
    near: Solution,
    rates: Floats,
    horizon: int,
    tolerance: float,
    entering: Callable[[Solution], Mask],
) -> Iterator[Solution]:
    """Where every step gives all the gradients, there is no need of a `horizon`."""
    newton = ProximalNewton(working, near.point)
    if not working.copied:
        yield from (newton.solve(rate, tolerance) for rate in rates)
        return

    def checked(some: list[Solution]) -> list[Solution]:
        gradients = working.gradients([own.point for own in some]) if some else np.zeros(0)
        return [replace(own, gradient=g) for own, g in zip(some, gradients, strict=True)]

    found = [newton.solve(rate, tolerance) for rate in rates[:horizon]]
    if tolerance >= costs.LOOSE:
        # Gradients are nearly lines, so what is zero at both ends has no gain to speak of between.
        (last,) = checked(found[-1:])
        yield from [*(checked(found[:-1]) if entering(last).any() else found[:-1]), last]
    else:
        yield from checked(found)


def _entering(norms: Norms, groups: Mask, solution: Solution) -> Mask:
    """The groups beyond those that would leave zero."""
    return ~groups & (_thresholds(norms, solution) > solution.rate * (1 + 1e-9))


def _evaluated(loss: Loss, plan: Plan, solution: Solution) -> Solution:
    coefficients, ancillary = np.split(solution.point, [plan.outputs * plan.profile.width])
    loss = loss.with_ancillary(ancillary if len(ancillary) else None)
    here = loss.expand(coefficients.reshape(plan.outputs, -1))[0]
    if not np.isfinite(here.value + here.gradient.sum()):
        raise StartError
    return replace(solution, loss=here.value, gradient=np.append(here.gradient, 0 * ancillary))


def _thresholds(norms: Norms, solution: Solution) -> Floats:
    assert solution.gradient is not None
    return norms.thresholds(solution.gradient[norms.index])


def _strongest(groups: Mask, thresholds: Floats, count: int) -> Mask:
    """At most `count` of `groups`."""
    if groups.sum() <= count:
        return groups
    strongest = np.zeros_like(groups)
    strongest[np.argpartition(np.where(groups, -thresholds, np.inf), count)[:count]] = True
    return strongest


def _candidates(plan: Plan, norms: Norms, known: list[Solution], rates: Floats) -> tuple[Mask, int]:
    """The groups to work on, and for how many rates: as many as leave the groups few.

    Each gradient is carried on as a line in the rate, as it would be in least squares.
    """
    first, last = known[0], known[-1]
    used = norms.in_use(last.point)
    cheap = gram_passes(plan, len(norms.index)) < 3 and len(norms.index) <= plan.n_rows
    if cheap and (plan.slowness > 1 or plan.pass_cost < costs.SMALL_PASS):
        return np.ones_like(used), len(rates)
    assert first.gradient is not None
    assert last.gradient is not None
    gradient, span = last.gradient[norms.index], first.rate - last.rate
    slope = (
        (first.gradient[norms.index] - gradient) / span
        if span > 0
        else gradient / (2 * last.rate + 1e-300)
    )
    room, fewest = 1.5 * used.sum() + min(len(used) / 10, 400) + FEWEST, FEWEST
    if cheap:  # a working set is then worth having only while its columns are copied
        room, fewest = len(used) / 3 - used.sum() - 1, FEWEST // 2
    for horizon in HORIZONS:
        rate = rates[:horizon][-1]
        change = slope * min(rate - last.rate, 0)
        foreseen = ~used & (norms.thresholds(gradient + change) > rate)
        count = SURPLUS * np.count_nonzero(foreseen) + fewest
        if count <= room:
            break
    # Others enter on the way and bend the line, so half of its change ranks the groups better.
    groups = used | _strongest(
        ~used,
        norms.thresholds(gradient + change / 2),
        int(count if cheap else min(count, 2 * room)),
    )
    return groups | (groups.mean() > (1 / 3 if cheap else 0.85)), horizon
