"""Parallel, damped expectation propagation, for likelihoods with one linear predictor.

Each row's likelihood is replaced by a Gaussian site in its predictor, chosen so that the
posterior's mean and variance there are those that the true likelihood would give. A row of
weight w is w copies of one site, and its cavity leaves out one of them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, total
from oddsmith.bayes.belief import Belief
from oddsmith.bayes.learnt import LearntPrior
from oddsmith.designs import Rows
from oddsmith.likelihoods import Likelihood, RowCurvature, Terms
from oddsmith.likelihoods.base import integrate
from oddsmith.objectives import Loss, Objective, Penalty, Quadratic
from oddsmith.objectives.curvature import Covariance, Curvature, IndefiniteError

MAX_SWEEPS = 200


def propagate(objective: Objective, laplace: Belief, tolerance: float = 3e-3) -> Belief | None:
    """Start from Laplace's approximation, and stop when the mean moves by less than `tolerance`
    standard deviations, and the spread has had time to follow. `None` if the sites never settle."""
    for floor in (-np.inf, 0.0)[objective.loss.likelihood.concave :]:
        try:  # sites of negative precision are the more accurate, but can be unstable
            if belief := _Sites(objective, laplace, floor).settle(tolerance):
                return belief
        except IndefiniteError:
            continue
    return None


def tuned_by_ep(
    objective: Objective, at_mode: Quadratic, prior: LearntPrior, rounds: int
) -> Penalty:
    """Tune `prior` by EP's evidence, with a sweep of the sites before each round.

    With few rows a weight, Laplace's evidence falls short by more as a classifier's prior widens.
    So it ends at a prior that is too narrow, and at intervals that miss.
    """
    laplace = Belief(at_mode, objective.penalty)
    sites, mean, factor = _Sites(objective, laplace, floor=0.0), laplace.mean, laplace.factor
    assert factor
    for round_ in range(rounds):
        evidence, before = sites.sweep(mean, factor, 1.0, first=round_ == 0), prior.state
        assert evidence.curvature
        prior.tune(evidence, 0.04, max_steps=rounds)
        penalty = prior.penalty()
        if prior.distance(before) < 0.08 or round_ == rounds - 1:
            break
        factor = evidence.curvature.factor(penalty.precision)
        mean = penalty.minimum(evidence, factor)
    return penalty


def can_propagate(loss: Loss, form: type[Curvature]) -> bool:
    data, likelihood = loss.data, loss.likelihood
    at_hand = data.source.in_memory and data.profile.on_host
    return at_hand and form.exact and likelihood.outputs == 1 and likelihood.unbounded


def cavity(
    mean: Floats, variance: Floats, slope: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """A row's predictor with its site taken out. `slope` is the site's, at `mean`."""
    wider = variance / np.maximum(1 - precision * variance, 1e-8)
    return mean + wider * slope, wider


def smoothed(
    likelihood: Likelihood,
    dispersion: Any,
    mean: Floats,
    variance: Floats,
    y: Floats,
    near: tuple[Any, Any],
) -> Terms:
    """`Likelihood.smoothed`, at one dispersion or at each row's own."""
    if np.all(dispersion == 1):
        return likelihood.smoothed(mean, variance, y, near)

    def terms(a: Floats) -> Terms:
        value, slope, curvature = likelihood.terms(a, y)
        scale = 1 / dispersion
        return Terms(value * scale, slope * scale, lambda: curvature() * scale)

    return integrate(terms, mean, variance, near, likelihood.predictor_scale(0.5, 1.0))


def matched_site(
    terms: Terms, away: Floats, variance: Floats, floor: float = -np.inf
) -> tuple[Floats, Floats, Floats]:
    """The value, slope and precision of the quadratic that acts on a cavity as the likelihood does.

    `terms` are smoothed over that cavity. The quadratic is expanded at `away` below its mean.
    """
    value, pull, curvature = terms
    bend = curvature().diagonal
    precision = np.maximum(bend / np.maximum(1 - bend * variance, 1e-8), floor)
    narrowing = 1 + precision * variance
    slope = pull * narrowing - precision * away
    value = value + variance * pull**2 * narrowing / 2 - np.log(narrowing) / 2
    return value - away * (slope + precision * away / 2), slope, precision


class _Sites:
    """Site i is exp(−½ precisionᵢ a² + shiftᵢ a). Rows find their sites by their group number."""

    def __init__(self, objective: Objective, laplace: Belief, floor: float) -> None:
        data = objective.loss.data
        numbered = data.source.map(lambda rows: replace(rows, groups=np.arange(len(rows))))
        self.data, self.objective = replace(data, source=numbered), objective
        self.laplace, self.floor = laplace, floor
        self.sites = np.zeros((2, data.n_rows))
        self.single = laplace.single_will_do(data.n_rows)
        self.widest = np.inf  # the largest variance of a row's predictor in the last sweep

    def settle(self, tolerance: float) -> Belief | None:
        assert self.laplace.factor
        penalty, mean, factor = self.objective.penalty, self.laplace.mean, self.laplace.factor
        damping, before, last_step = 1.0, np.inf, np.zeros_like(mean)
        volume = factor.log_determinant()
        for sweep in range(MAX_SWEEPS):
            evidence = penalty.with_earlier(self.sweep(mean, factor, damping, first=sweep == 0))
            assert evidence.curvature
            factor = self.objective.factor(evidence.curvature)
            value, gradient = penalty.added_to(evidence)
            step = -factor.solve(gradient)
            gain = -float(np.vdot(gradient, step)) / 2
            mean, moved = mean + step, np.sqrt(2 * abs(gain)) / damping
            if not np.isfinite(moved):
                return None
            volume, earlier = factor.log_determinant(), volume
            change = abs(volume - earlier)
            still = moved < tolerance and (sweep >= 2 or change < tolerance)
            if still or self._foreseen(moved, change) < tolerance:
                return Belief.at(mean, value - gain, evidence, penalty)
            # Sites that share a weight all push it at once, and can overshoot together.
            if np.vdot(gradient, last_step) > 0 and moved > 0.5 * before:
                damping = max(0.1, 0.7 * damping)
            before, last_step = moved, step
        return None

    def _foreseen(self, moved: float, change: float) -> float:
        """About how far the next sweep would go, in standard deviations, after one that `moved`
        the mean and made that `change` in ln det S."""
        # A site answers only to its own predictor, and a narrow one has hardly moved.
        spread = np.sqrt(self.widest) / self.objective.loss.likelihood.predictor_scale(0.5, 1.0)
        return float(max(moved / 4, moved**2, change * spread) * spread)

    def sweep(self, point: Floats, factor: Covariance, damping: float, first: bool) -> Quadratic:
        assert self.laplace.evidence.curvature
        loss, form = self.objective.loss, type(self.laplace.evidence.curvature)

        def block(rows: Rows) -> tuple[Any, ...]:
            a = rows.predictor(point)
            variance = np.maximum(factor.latent(rows.design, single=self.single), 1e-200)
            if first:
                _, slope, curvature = loss.likelihood.terms(a, rows.target)
                slope, precision = slope / loss.dispersion, curvature().diagonal / loss.dispersion
            else:
                precision, shift = self.sites[:, rows.groups]
                slope = precision * a - shift
            share = 1.0 if rows.weight is None else np.minimum(rows.weight, 1)
            mean, wider = cavity(a, variance, share * slope, share * precision)
            terms = smoothed(
                loss.likelihood, loss.dispersion, mean, wider, rows.target, (a, variance)
            )
            value, matched_slope, matched = matched_site(terms, mean - a, wider, self.floor)
            precision = precision + damping * (matched - precision)
            slope = slope + damping * (matched_slope - slope)
            self.sites[:, rows.groups] = np.concatenate([precision, precision * a - slope])
            return (
                total(value, rows.weight),
                rows.design.adjoint(rows.weighted(slope)),
                form.gather(rows.design, RowCurvature(rows.weighted(precision)), self.single),
                [wider.max()],
            )

        *sums, widest = self.data.sweep(block, form.cells(self.data.profile, 1, 0))
        self.widest = max(widest)
        return Quadratic(point, *sums)
