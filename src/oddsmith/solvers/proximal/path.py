"""The solution at each of a falling sequence of rates. Each is found on a working set of the groups
that are nearest to leaving zero, and is then checked against all the others."""

from collections.abc import Iterator
from dataclasses import replace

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

MARGIN = 0.85
"""How near to the rate an interpolated threshold may come, for a solution to pass unchecked."""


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
    near, wanted = start.point, np.zeros(len(norms.sizes), bool)
    while len(rates):
        groups, horizons = _candidates(plan, norms, known, rates)
        groups |= wanted | norms.in_use(near)
        groups[0] |= not groups.any()
        newton = ProximalNewton(WorkingSet(loss, plan, norms[groups], len(near)), near)
        # Where every step gives all the gradients, each rate is checked as it is solved.
        for horizon in horizons if newton.working.copied else [1] * len(rates):
            found = [newton.solve(rate, tolerance) for rate in rates[:horizon]]
            sound, checked = _checked(newton.working, norms, groups, found, known[-1], tolerance)
            yield from sound
            known, rates = [known[-1], checked], rates[len(sound) :]
            near, missed = found[max(len(sound) - 1, 0)].point, _entering(norms, groups, checked)
            wanted &= not sound  # it grows until a rate is passed, so the search must end
            wanted |= _strongest(missed, _thresholds(norms, checked), 2 * groups.sum())
            if missed.any() or not len(rates):
                break
        del newton  # and its copy of the columns, before the next is made


def _checked(
    working: WorkingSet,
    norms: Norms,
    groups: Mask,
    found: list[Solution],
    before: Solution,
    tolerance: float,
) -> tuple[list[Solution], Solution]:
    """The solutions up to the first that another group would enter, and the last whose gradient
    was looked at.

    Under a loose tolerance that is just the last. Gradients are nearly lines in the rate, so what
    is zero at both ends of a run has next to nothing to gain in between.
    """
    if found[-1].gradient is None:
        looked = found if tolerance < costs.LOOSE else found[-1:]
        gradients = working.gradients([own.point for own in looked])
        found = found[: -len(looked)] + [
            replace(s, gradient=g) for s, g in zip(looked, gradients, strict=True)
        ]
    last = found[-1]
    missed = _entering(norms, groups, last)
    for count, own in enumerate(found):
        if own.gradient is not None:
            if (missed if own is last else _entering(norms, groups, own)).any():
                return found[:count], own
        elif missed.any() and _nears(norms, before, last, own.rate)[missed].any():
            return found[:count], last
    return found, last


def _nears(norms: Norms, before: Solution, after: Solution, rate: float) -> Mask:
    """The groups that come near to a rate, if the gradient goes in a line between the solutions."""
    assert before.gradient is not None
    assert after.gradient is not None
    share = (rate - after.rate) / (before.rate - after.rate) if before.rate > rate else 0.0
    gradient = share * before.gradient + (1 - share) * after.gradient
    return norms.thresholds(gradient[norms.index]) > MARGIN * rate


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


def _candidates(
    plan: Plan, norms: Norms, known: list[Solution], rates: Floats
) -> tuple[Mask, list[int]]:
    """The groups to work on, and how many rates to solve on them before each check.

    Each gradient is carried on as a line in the rate, as it would be in least squares.
    """
    first, last = known[0], known[-1]
    used, lasting = norms.in_use(last.point), [HORIZONS[0]] * len(rates)
    # If the whole Hessian is cheap, a working set is of use only while its columns are copied.
    cheap = gram_passes(plan, len(norms.index)) < 3 and len(norms.index) <= plan.n_rows
    room = int(len(used) / 3 - used.sum() - 1)
    if cheap and (plan.slowness > 1 or plan.pass_cost < costs.SMALL_PASS or room < FEWEST / 2):
        return np.ones_like(used), lasting
    if cheap:
        return used | _strongest(~used, _thresholds(norms, last), room), lasting
    assert first.gradient is not None
    assert last.gradient is not None
    gradient, span = last.gradient[norms.index], first.rate - last.rate
    slope = (
        (first.gradient[norms.index] - gradient) / span
        if span > 0
        else gradient / (2 * last.rate + 1e-300)
    )
    room = int(1.5 * used.sum() + min(len(used) / 10, 400) + FEWEST)
    for horizon in HORIZONS:
        rate = rates[:horizon][-1]
        change = slope * min(rate - last.rate, 0)
        foreseen = ~used & (norms.thresholds(gradient + change) > rate)
        if (count := int(SURPLUS * np.count_nonzero(foreseen) + FEWEST)) <= room:
            break
    # Others enter on the way and bend the line, so half of its change ranks the groups better.
    groups = used | _strongest(~used, norms.thresholds(gradient + change / 2), min(count, 2 * room))
    return groups | (groups.mean() > (0.5 if len(rates) > 2 * horizon else 0.85)), [horizon]
