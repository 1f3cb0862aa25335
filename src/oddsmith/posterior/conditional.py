"""The Gaussian posterior given θ and the sites, and which way it would have θ move."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import Covariance, Full, Inverse, Widened
from oddsmith.objectives import Penalty, Quadratic
from oddsmith.objectives.border import Schur
from oddsmith.objectives.constraints import Constraints
from oddsmith.posterior.approximation import Approximation, Matcher
from oddsmith.posterior.gaussian import determined_by_matrix, effective_parameters
from oddsmith.posterior.target import Target
from oddsmith.posterior.truncation import Truncation, truncated
from oddsmith.priors.blocks import Match
from oddsmith.priors.prior import Sites


@dataclass(frozen=True)
class State:
    """All that the iteration changes."""

    theta: Floats
    prior: Sites
    rows: Approximation
    limits: Floats | None = None  # the constraints' sites, from which to start matching them


class Derivatives(NamedTuple):
    """In θ."""

    score: Floats  # of ln p(θ | rows)
    information: Floats  # about minus its Hessian, and positive definite
    responses: Floats  # of the posterior's mean, with shape (θ, outputs, width)


_OF_COVARIANCE = ("variances", "inverse_std", "effective_parameters", "learnt_fractions")


class Conditional:
    """`likelihood` is the rows' quadratic at θ, expanded at the `mean`.

    The `loss` has any ancillary parameters at their mode. `covariance` is given those, and
    `marginal` is not. One that is `like` another has its prior and its rows' curvature, so it
    needs no factorisation.
    """

    def __init__(self, target: Target, state: State, like: "Conditional | None" = None) -> None:
        self.target, self.state, self.theta = target, state, state.theta
        self.loss = target.loss_at(state.theta)
        penalty: Penalty = like.penalty if like else target.prior.gaussian(state.theta, state.prior)
        self.penalty: Penalty = penalty
        rows, times = state.rows.given(self.loss), state.rows.origin.times
        both = penalty.with_earlier(rows)
        assert both.curvature
        self.curvature = both.curvature
        self._inverse: Inverse = (
            like._inverse if like else both.curvature.inverse(penalty.precision)
        )
        self.covariance = self._inverse
        self.marginal: Covariance = self.covariance
        self.schur: Schur | None = None
        if rows.border:
            rows = rows.with_ancillary(self._ancillary_mode(both))
            both = penalty.with_earlier(rows)
        if times:
            self.likelihood = self._by_conjugate_gradients(rows, times)
        elif self.curvature.exact:
            self.likelihood = rows.around(penalty.minimum(both, self.covariance))
        else:  # the search for the mode has just ended here
            self.likelihood = replace(rows, point=state.rows.origin.mean)
        self.truncation: Truncation | None = None
        if target.plan.constraints:
            self._truncate(target.plan.constraints)
        self.mean = self.likelihood.point
        if like and self.marginal is like.marginal:
            vars(self).update((k, v) for k, v in vars(like).items() if k in _OF_COVARIANCE)

    def _truncate(self, constraints: Constraints) -> None:
        rows = self.likelihood
        mean, self.covariance, self.truncation = truncated(
            constraints, rows.point, self.covariance, self.marginal, self.state.limits
        )
        self.marginal, self.likelihood = self.covariance, rows.around(mean)
        if rows.border:
            border = rows.border.with_prior(self.loss.likelihood)
            values = border.values + border.following(mean - rows.point)
            self.loss, self.schur = self.loss.with_ancillary(values), Schur(border, self.covariance)
            self.likelihood = self.likelihood.with_ancillary(values)
            self.marginal = Widened(self.covariance, self.schur.directions)

    def _ancillary_mode(self, both: Quadratic) -> Floats:
        """By Newton's step from where the rows were expanded, which is trusted for one unit."""
        both = both.around(self.penalty.project(both.point))
        assert both.border
        border = both.border.with_prior(self.loss.likelihood)
        responses, origin = None, self.penalty.mean
        if times := self.state.rows.origin.times:
            pulls = (Quadratic(origin, 0.0, coupling) for coupling in border.coupling)
            responses = np.array(
                [self._by_conjugate_gradients(pull, times).point - origin for pull in pulls]
            )
        self.schur = schur = Schur(border, self.covariance, self.curvature.exact, responses)
        step = -schur.ancillary_part(self.penalty.added_to(both)[1], border.gradient)
        values = border.values + step / max(1.0, float(np.abs(step).max()))
        self.loss, self.marginal = (
            self.loss.with_ancillary(values),
            Widened(self.covariance, schur.directions),
        )
        return values

    def ancillary_distance(self, other: Floats | None) -> Floats:
        """From those values of the ancillary parameters to these, in standard deviations."""
        own = self.loss.likelihood.ancillary
        return np.zeros(0) if self.schur is None else (own - other) / self.schur.std  # type: ignore[operator]

    def _by_conjugate_gradients(
        self, rows: Quadratic, times: Callable[[Floats], Floats]
    ) -> Quadratic:
        """An inexact curvature gives the variances, but is only a preconditioner for the mean."""
        point, value, gradient = rows.point, rows.value, rows.gradient
        direction, before, first = np.zeros_like(point), math.inf, None
        for _ in range(50):
            residual = gradient + self.penalty.finite_precision * (point - self.penalty.mean)
            step = self.covariance.solve(residual)
            size = float(np.vdot(residual, step))
            if size <= max((first := first or size) / 300, 1e-8):
                break
            direction, before = direction * (size / before) - step, size
            change = times(direction) / self.loss.dispersion
            length = size / np.vdot(direction, change + self.penalty.finite_precision * direction)
            value += length * float(np.vdot(direction, gradient + length * change / 2))
            point, gradient = point + length * direction, gradient + length * change
        if border := rows.border:
            border = replace(border, gradient=border.gradient + border.along(point - rows.point))
        return Quadratic(point, value, gradient, rows.curvature, border)

    @functools.cached_property
    def variances(self) -> Floats:
        return self.marginal.variances()

    @functools.cached_property
    def inverse_std(self) -> Floats:
        """One over each standard deviation, or zero for a coefficient that is held."""
        return np.where(self.variances > 0, self.variances**-0.5, 0)

    @functools.cached_property
    def effective_parameters(self) -> float:
        """The trace of the likelihood's curvature times the covariance."""
        count = effective_parameters(self.variances, self.penalty.precision)
        return max(count - determined_by_matrix(self.covariance, self.penalty), 1e-6)

    @property
    def doubt(self) -> float:
        """The sum over the rows of a predictor's variance times its site's curvature."""
        return self.effective_parameters * self.loss.dispersion

    @functools.cached_property
    def matches(self) -> list[Match]:
        return self.target.prior.match(self.theta, self.state.prior, self.mean, self.variances)

    @functools.cached_property
    def learnt_fractions(self) -> Floats:
        """How far each part of θ moves the logarithm of its variance: hardly, at a floor."""
        blocks = zip(self.target.prior.blocks, self.theta, strict=False)
        return np.array(
            [block.variance(value)[1] for block, value in blocks] + [1] * len(self.theta)
        )[: len(self.theta)]

    @property
    def misfit(self) -> float:
        """That of `Dispersion`, at the mean and over φ."""
        return max(self.likelihood.value - self.state.rows.baseline / self.loss.dispersion, 0.0)

    def matcher(self, refine: bool) -> Matcher:
        loss, covariance = self.loss, self.covariance if refine else None
        large = self.target.plan.hessian_cost > 1e7
        single = (
            large
            and isinstance(self.curvature, Full)
            and self.curvature.well_conditioned(self.covariance)
        )
        return Matcher(
            loss.likelihood,
            loss.dispersion,
            self.target.copies,
            self.mean,
            covariance,
            self.curvature.structure,
            single,
            self.target.ranking,
        )

    @functools.cached_property
    def derivatives(self) -> Derivatives:
        """The score is the posterior average of the joint density's (Fisher's identity). The
        information is the average of the observed and the expected, as in AI-REML, which needs
        no traces."""
        target, count = self.target, len(self.theta)
        score, curvature = np.zeros((2, count))
        couplings = np.zeros((count, *self.mean.shape))
        for b, (block, match) in enumerate(zip(target.prior.blocks, self.matches, strict=True)):
            score[b], curvature[b] = match.score, match.curvature
            curvature[b] += max(0, -match.score * (1 - self.learnt_fractions[b]))  # near its floor
            couplings[b][:, block.columns] = match.coupling
        between = np.zeros((count, count))  # the curvature off its diagonal
        for joint in target.prior.correlations:
            score[joint.parts], own, pulls = joint.match(
                self.theta, self.mean, self.variances, self.marginal
            )
            curvature[joint.parts] = own.diagonal()
            between[np.ix_(joint.parts, joint.parts)] = own - np.diag(own.diagonal())
            for part, pull in zip(joint.parts, pulls, strict=True):
                couplings[part][:, joint.columns] = pull
        if target.dispersion:
            freedom = target.dispersion.count(self.theta[-1]) - self.effective_parameters
            score[-1], curvature[-1] = self.misfit - freedom / 2, self.misfit
            couplings[-1] = -self.likelihood.gradient
        elif self.state.rows.nuisance:
            value, (first, curvature[-1], couplings[-1]) = self.state.rows.nuisance
            moved = np.vdot(couplings[-1], self.mean - self.state.rows.quadratic.point)
            score[-1] = -(first + curvature[-1] * (self.theta[-1] - value) + moved)
        responses = -_solved(self.marginal, couplings)
        shared = np.tensordot(couplings, responses, axes=((1, 2), (1, 2))) / 2
        _, first, second = target.log_hyperprior(self.theta)
        # The coefficients take up part of each curvature, but never nearly all of it.
        root = np.linalg.cholesky(between + np.diag(np.maximum(curvature - second, 0.1)))
        whiten = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(whiten @ shared @ whiten.T)
        vectors = root @ vectors
        information = vectors * np.maximum(1 + values, 0.05) @ vectors.T
        return Derivatives(score + first + target.tilt, information, responses)


def _solved(covariance: Covariance, vectors: Floats) -> Floats:
    return covariance.solve(vectors) if len(vectors) else vectors
