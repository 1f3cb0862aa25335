"""The mode, found together with what else must be learnt: dispersion, a nuisance, the prior.

Those are revised on the quadratic model that the last solve left, and the rows are read again
only to finish at the optimum for the revised values.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.bayes.anderson import Anderson
from oddsmith.bayes.dispersion import Dispersion, Mode, with_dispersion
from oddsmith.bayes.ep import can_propagate, tuned_by_ep
from oddsmith.bayes.learnt import HeavyTailed, LearntPrior
from oddsmith.bayes.nuisance import revise_nuisance
from oddsmith.bayes.skew import needs_stretch, stretch
from oddsmith.likelihoods import Binomial
from oddsmith.objectives import Gather, Objective, Penalty, Quadratic
from oddsmith.objectives.curvature import Diagonal
from oddsmith.solvers import Plan

MAX_ROUNDS = 100


def find_mode(
    plan: Plan,
    objective: Objective,
    start: Floats,
    tolerance: float,
    prior: LearntPrior | None = None,
    dispersion: Dispersion | None = None,
) -> Mode:
    nuisance = objective.loss.likelihood.nuisance is not None
    if plan.slack > tolerance and not (dispersion or nuisance):
        return _with_plentiful_rows(plan, objective, start, prior)
    if isinstance(prior, HeavyTailed) and not dispersion and _needs_ep(plan, objective, prior):
        objective = _with_prior_by_ep(plan, objective, start, prior)
        mode = Mode(objective, plan.minimise(objective, start, tolerance))
    elif prior or dispersion or nuisance:
        mode = _Rounds(replace(plan, solver="auto"), tolerance, prior, dispersion).run(
            objective, start
        )
        # One solve of the final objective is cheap here, or is what the user asked to see.
        if mode.result.converged and (
            plan.solver != "auto" or (prior and plan.pass_cost < 1e5 and plan.concave)
        ):
            again = plan.minimise(mode.objective, mode.objective.penalty.admit(start), tolerance)
            mode = replace(mode, result=again)
    else:
        mode = Mode(objective, plan.minimise(objective, start, tolerance))
    if not plan.point_only:
        mode = replace(mode, result=plan.finish(mode.objective, mode.result, tolerance))
    if dispersion and mode.result.converged:
        return with_dispersion(mode, dispersion, final=True)
    return mode


def _with_plentiful_rows(
    plan: Plan, objective: Objective, start: Floats, prior: LearntPrior | None
) -> Mode:
    """The posterior's Hessian is gathered a step early, and its Newton step does the rest."""
    mode = Mode(objective, plan.minimise(objective, start, 2 * plan.slack))
    if prior and mode.result.converged:
        mode, start = _Rounds(plan, plan.slack, prior, None).revised(mode)
        mode = replace(mode, result=replace(mode.result, point=start))
    return replace(mode, result=plan.finish(mode.objective, mode.result, plan.slack))


def _needs_ep(plan: Plan, objective: Objective, prior: HeavyTailed) -> bool:
    loss = objective.loss
    classifies = isinstance(loss.likelihood, Binomial) and plan.concave
    return (
        classifies and loss.data.total_weight < 10 * prior.size and can_propagate(loss, plan.form)
    )


def _with_prior_by_ep(
    plan: Plan, objective: Objective, start: Floats, prior: HeavyTailed
) -> Objective:
    """Where the rows say little of the scale, the tuning ends near its start, which is modest.
    So that units and order do not matter then, a small problem is solved exactly first."""
    prior.narrow()
    objective = replace(objective, penalty=prior.penalty())
    plan = replace(plan, solver="auto", max_steps=None, point_only=False)
    tolerance = plan.tolerance if plan.tolerance < 1e-6 else 1.0
    result = plan.finish(objective, plan.minimise(objective, start, tolerance), tolerance)
    at_mode = replace(result.evidence, point=result.point)
    rounds = 8 if plan.hessian_cost < 1e8 else 3
    return replace(objective, penalty=tuned_by_ep(objective, at_mode, prior, rounds))


@dataclass
class _Rounds:
    """Revise, solve, and repeat. A small problem goes on to the fixed point. For a large one it
    is enough that the quadratic model foretold the new optimum."""

    plan: Plan
    tolerance: float
    prior: LearntPrior | None
    dispersion: Dispersion | None
    mixer: Anderson = field(default_factory=lambda: Anderson(3))
    history: tuple[float, ...] = ()
    change: float = np.inf  # the largest in any logarithm, in the last round
    setbacks: int = 0

    @property
    def thorough(self) -> bool:
        return self.tolerance < 1e-6

    @property
    def _exactness(self) -> float:
        """A thorough round need be no more exact than the values that it is solved for."""
        return max(self.tolerance, 1e-4 * min(self.change, 1) ** 2)

    def run(self, objective: Objective, start: Floats) -> Mode:
        plan = self.plan
        rough = max(self.tolerance, 1e-3 if self.thorough else start.size / 100 + plan.n_rows / 1e6)
        widens = (
            isinstance(self.prior, HeavyTailed) and plan.outputs > 1 and needs_stretch(objective)
        )
        # With an exact curvature one large round is usually the last, so it may as well finish.
        finishing = plan.form.exact and not widens and not self.thorough
        mode = Mode(objective, plan.minimise(objective, start, rough))
        self.history = mode.result.history
        for round_ in range(MAX_ROUNDS):
            if not mode.result.converged:
                break
            mode, start = self.revised(mode)
            exactness = self._exactness if self.thorough else max(self.tolerance, rough / 10)
            mode = self._solved(mode, start, self.tolerance if finishing else exactness)
            if self.change < 1e-7 or (
                not self.thorough and (self._foretold(mode, rough) or round_ > 30)
            ):
                break
        if mode.result.converged and (widens or self.change >= 1e-7) and not finishing:
            if widens:
                mode = replace(mode, objective=replace(mode.objective, penalty=_widened(mode)))
            mode = self._solved(mode, mode.result.point, self.tolerance)
        return replace(mode, result=replace(mode.result, history=self.history))

    def _solved(self, mode: Mode, start: Floats, tolerance: float) -> Mode:
        result = self.plan.minimise(mode.objective, start, tolerance, mode.result)
        self.history = self.history[:-1] + result.history
        return replace(mode, result=result)

    def _foretold(self, mode: Mode, rough: float) -> bool:
        if mode.nuisance and mode.nuisance.gain > 0.02:
            return False
        result = mode.result
        allowed = rough * (5 if result.curvature and result.curvature.exact else 0.2)
        return self.change < 0.05 or result.history[0] - result.value < allowed

    def revised(self, mode: Mode) -> tuple[Mode, Floats]:
        """New values, and where to start looking for their optimum."""
        plan, result, changes = self.plan, mode.result, [0.0]
        crude = isinstance(result.curvature, Diagonal) and plan.form is not Diagonal
        if crude or (self.thorough and not result.last.evidence.curvature):
            tolerance = self._exactness if self.thorough else self.tolerance
            mode = replace(mode, result=plan.finish(mode.objective, result, tolerance))
        elif not (self.thorough or self.dispersion):
            # The last step drew on more than a sketched curvature knows, so its end is trusted.
            known = result.last.evidence.curvature
            evidence = mode.objective.penalty.balanced(result.point, result.value, known)
            last = replace(result.last, evidence=evidence)
            mode = replace(mode, result=replace(result, last=last))
        if self.dispersion:
            before, mode = mode.objective.loss.dispersion, with_dispersion(mode, self.dispersion)
            changes.append(abs(np.log(mode.objective.loss.dispersion / before)))
        objective, start, nuisance = mode.objective, mode.result.point, None
        if objective.loss.likelihood.nuisance is not None:
            nuisance, objective = revise_nuisance(objective, mode.result, mode.nuisance)
            changes.append(abs(nuisance.step) if nuisance.gain > 1e-12 else 0)
        if self.prior:
            evidence = self._evidence(mode)
            changes.append(self._tune(self.prior, evidence))
            objective = replace(objective, penalty=self.prior.penalty())
            start = objective.penalty.admit(start)
            trusted = (
                plan.concave
                and objective.loss.likelihood.unbounded
                and (max(changes) < 0.1 or not self.thorough)
            )
            if trusted and evidence.curvature and evidence.curvature.exact:
                start = objective.penalty.minimum(evidence, objective.factor(evidence.curvature))
        self.setbacks += max(changes) > max(self.change, 0.1)
        self.change = max(changes)
        return replace(mode, objective=objective, nuisance=nuisance), start

    def _evidence(self, mode: Mode) -> Quadratic:
        result = mode.result
        if result.curvature and not result.curvature.exact:  # then only the mode itself is used
            return replace(result.evidence, point=result.point)
        if not self.plan.concave and result.last.evidence.curvature:
            # Beside a weaker prior, the observed curvature may have no minimum at all.
            return mode.objective.evaluate(
                result.point, Gather(self.plan.form, expected=True)
            ).evidence
        return result.evidence

    def _tune(self, prior: LearntPrior, evidence: Quadratic) -> float:
        before = prior.state
        prior.tune(evidence, 2e-8 if self.thorough else 0.02)
        if self.setbacks > 2:  # between two modes the rounds can cycle, so they shrink
            prior.state = before + (prior.state - before) * 0.5 ** (self.setbacks - 2)
        change = prior.distance(before)
        if self.thorough and change < 0.1:
            prior.state = self.mixer.following(before, prior.state)
        return change


def _widened(mode: Mode) -> Penalty:
    """Laplace's evidence sizes softmax's prior for the mode, and the weights lie beyond it.

    So the scales are widened once, by (1 + stretch)², which did best on held-out rows of real and
    simulated tables. Iterating would not settle, because Laplace's covariance, from which the
    stretch is found, overstates the posterior's more as the prior widens.
    """
    objective, result, penalty = mode.objective, mode.result, mode.objective.penalty
    assert result.curvature
    share = stretch(
        objective, result.point, result.point - penalty.mean, objective.factor(result.curvature)
    )
    precision = np.append(penalty.precision[0], penalty.precision[1:] / (1 + min(share, 0.5)) ** 4)
    return replace(penalty, precision=precision)
