"""The target's log density at many points at once, in coordinates where it is nearly N(0, I)."""

from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from oddsmith.arrays import Floats, to_device, to_host
from oddsmith.covariance.narrowed import Narrowed
from oddsmith.designs import Rows
from oddsmith.errors import TooLargeError
from oddsmith.posterior.conditional import Conditional
from oddsmith.posterior.integration import principal_axes
from oddsmith.posterior.target import Target

MOST_COEFFICIENTS = 4096
_STEP = 1e-4


class LogDensity:
    """ln p(w, θ | rows) less a constant. A quasi-likelihood is no density in its dispersion, so
    that stays at the estimate in `theta`."""

    def __init__(self, target: Target, theta: Floats, std: Floats) -> None:
        self.target, self.held = target, target.loss_at(theta).dispersion
        self.learns_dispersion = bool(target.dispersion and not target.loss.track_pearson)
        if self.learns_dispersion or target.has_nuisance:
            # The constants depend on no coefficient, so one table serves the whole run.
            grid = theta[-1] + min(20 * std[-1], 16) * np.linspace(-1, 1, 161)
            self.constant = CubicSpline(grid, self._constants(grid))

    def _constants(self, grid: Floats) -> Floats:
        target = self.target
        if target.dispersion:
            return target.dispersion.normaliser(grid)
        losses = (target.loss_at(value[None]) for value in grid)
        return np.concatenate([loss.constants(np.ones(1)) for loss in losses])

    def __call__(
        self, coefficients: Floats, theta: Floats, ancillary: Floats
    ) -> tuple[Floats, ...]:
        """The value, and its gradient in each argument."""
        target = self.target
        value, gradient, in_theta = target.prior.log_density(coefficients, theta)
        loss, slope, in_nuisance, in_ancillary = self._loss(coefficients, theta, ancillary)
        if ancillary.size:
            own, first, _ = target.loss.likelihood.log_ancillary_prior(ancillary)
            value, in_ancillary = value + own.sum(axis=1), first - in_ancillary
        hyperprior = target.log_hyperprior(theta)
        precision: Any = np.full(len(theta), 1 / self.held)
        if self.learns_dispersion or target.has_nuisance:
            own = theta[:, -1]
            inside = (own > self.constant.x[0]) & (own < self.constant.x[-1])
            value += np.where(inside, self.constant(own), -np.inf)
            in_theta[:, -1] = self.constant(own, 1) - in_nuisance
            if target.dispersion:
                loss, precision = loss - target.dispersion.saturated, np.exp(-own)
                in_theta[:, -1] += loss * precision
        value += hyperprior[0].sum(axis=-1) - loss * precision
        gradient = gradient - slope * precision[:, None, None]
        return value, gradient, in_theta + hyperprior[1], in_ancillary

    def _loss(self, coefficients: Floats, theta: Floats, ancillary: Floats) -> tuple[Any, ...]:
        target, likelihood = self.target, self.target.loss.likelihood
        count, outputs, width = coefficients.shape
        stacked, nuisance = coefficients.swapaxes(0, 1).reshape(-1, width), target.has_nuisance

        def block(rows: Rows) -> tuple[Any, ...]:
            a, y = to_host(rows.predictor(stacked)).reshape(outputs, -1), to_host(rows.target)
            weight = np.ones(len(y)) if rows.weight is None else to_host(rows.weight)

            def terms(step: float) -> tuple[Floats, Floats]:
                own = likelihood
                if nuisance:
                    own = likelihood.with_nuisance(np.repeat(theta[:, -1] + step, len(y)))
                loss, slope, _ = own.terms(a, np.tile(y, count))
                return loss.reshape(count, -1) @ weight, slope.reshape(len(stacked), -1)

            if ancillary.size:
                own = likelihood.with_ancillary(ancillary)
                (loss, slope, _), scores = own.ancillary_scores(a.reshape(count, -1), y)
                loss, in_ancillary = loss @ weight, (scores @ weight).T
            else:
                (loss, slope), in_ancillary = terms(0.0), ancillary
            slope = rows.design.adjoint(rows.weighted(to_device(slope, rows.target)))
            return loss, slope, (terms(_STEP)[0] - loss) / _STEP if nuisance else 0.0, in_ancillary

        loss, slope, *rest = target.loss.data.sweep(block, outputs=count * likelihood.cells)
        slope = slope.reshape(outputs, count, width).swapaxes(0, 1)
        if (earlier := target.earlier) and earlier.curvature:
            step = coefficients - earlier.point
            change = earlier.curvature.times(step)
            loss = loss + (step * (earlier.gradient + change / 2)).sum(axis=(1, 2))
            slope = slope + earlier.gradient + change
        return loss, slope, *rest


class Whitened:
    """The same of standard coordinates: first one for each direction of the coefficients, then θ's,
    then those of any ancillary parameters, which the coefficients follow.

    In the Gaussian approximation, the precision of direction k is pₖ(θ) = Σ shareₖ · ratio(θ), over
    the prior's blocks and the likelihood. The coordinate is measured from the conditional mean in
    units of 1 / √pₖ(θ). So it is centred where the rows decide, and non-centred where the prior
    does, and the funnel of a small scale is gone.
    """

    def __init__(self, best: Conditional) -> None:
        self.best, target, axes = best, best.target, principal_axes(best)
        self.density: Any = LogDensity(target, best.theta, np.linalg.norm(axes, axis=1))
        self.axes = axes
        if target.dispersion and not self.density.learns_dispersion:
            self.axes = np.vstack([axes[:-1, :-1], np.zeros(len(axes) - 1)])
        root, self.origin = _root(best), target.prior.fixed.mean
        if (limits := target.plan.constraints) and isinstance(best.covariance, Narrowed):
            self.origin = limits[limits.pinned].nearest(self.origin, best.covariance.inner)[0]
        parts = [np.isin(np.arange(root.shape[-1]), b.columns) for b in target.prior.blocks]
        parts.append(~np.any(parts, axis=0))  # the fixed part of the prior
        scaled = [(root * np.sqrt(best.penalty.finite_precision * part)) for part in parts]
        scaled = [part.reshape(len(root), -1) for part in scaled]
        turn = np.linalg.eigh(sum(part @ part.T / 1.3**b for b, part in enumerate(scaled)))[1].T
        *shares, self.fixed = (((turn @ part) ** 2).sum(axis=1) for part in scaled)
        self.shares = np.array([*shares, np.maximum(1 - sum(shares) - self.fixed, 0)])
        self.basis = turn @ root.reshape(len(root), -1)
        units = best.inverse_std.ravel()
        offset = (best.mean - self.origin).ravel() * units
        self.centre = np.linalg.lstsq((self.basis * units).T, offset, rcond=1e-14)[0]
        schur, values = best.schur, best.loss.likelihood.ancillary
        self.ancillary = np.zeros(0) if values is None else values
        self.loadings = schur.root if schur else np.zeros((0, 0))
        self.follows = (schur.directions if schur else root[:0]).reshape(-1, best.mean.size)
        self.edges = [len(root), len(root) + self.axes.shape[1]]
        self.size = self.edges[1] + len(self.ancillary)

    def precisions(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Each ratio(θ), how fast it falls, and pₖ(θ)."""
        best = self.best
        ratios, rates = np.ones((2, *theta.shape[:-1], len(self.shares)))
        for b, block in enumerate(best.target.prior.blocks):
            variance, rates[..., b] = block.variance(theta[..., b])
            ratios[..., b] = block.variance(best.theta[b])[0] / variance
        if best.target.dispersion:
            ratios[..., -1] = np.exp(best.theta[-1] - theta[..., -1])
        return ratios, ratios * rates, self.fixed + ratios @ self.shares

    def through_precisions(self, in_theta: Floats, through: Floats) -> Floats:
        """Add to the gradient in θ what comes `through` each ratio."""
        in_theta[:, : len(self.shares) - 1] += through[:, :-1]
        if self.best.target.dispersion:
            in_theta[:, -1] += through[:, -1]
        return in_theta

    def draws(self, positions: Floats) -> tuple[Floats, Floats, Floats]:
        coefficients, theta, ancillary, *_ = self.place(positions)
        return coefficients, theta, ancillary

    def place(self, position: Floats) -> tuple[Floats, ...]:
        """The coefficients, θ and the ancillary parameters, and what the chain rule needs."""
        best, (position, of_theta, of_ancillary) = self.best, np.split(position, self.edges, -1)
        theta = best.theta + of_theta @ self.axes.T
        ratios, falls, precision = self.precisions(theta)
        mean, noise = (
            self.centre * ratios[..., -1:] / precision,
            position / np.sqrt(precision),
        )
        moves = (mean + noise) @ self.basis + of_ancillary @ self.follows
        coefficients = self.origin + moves.reshape(*mean.shape[:-1], *self.origin.shape)
        ancillary = self.ancillary + of_ancillary @ self.loadings
        return coefficients, theta, ancillary, falls, precision, mean, noise

    def __call__(self, position: Floats) -> tuple[Floats, Floats]:
        coefficients, theta, ancillary, falls, precision, mean, noise = self.place(position)
        value, gradient, in_theta, in_ancillary = self.density(coefficients, theta, ancillary)
        flat = gradient.reshape(len(position), -1)
        gradient, in_ancillary = (
            flat @ self.basis.T,
            in_ancillary @ self.loadings.T + flat @ self.follows.T,
        )
        through = falls * (((gradient * (mean + noise / 2) + 0.5) / precision) @ self.shares.T)
        through[:, -1] -= (gradient * mean).sum(axis=1)
        in_theta = self.through_precisions(in_theta, through)
        value -= np.log(precision).sum(axis=1) / 2
        return value, np.hstack([gradient / np.sqrt(precision), in_theta @ self.axes, in_ancillary])


def _root(best: Conditional) -> Floats:
    """Directions whose outer products add up to the covariance, one for each free coefficient."""
    shape, std = best.mean.shape, np.sqrt(best.variances).ravel()
    if best.mean.size > MOST_COEFFICIENTS:
        raise TooLargeError(
            f"posterior='mcmc' takes up to {MOST_COEFFICIENTS:,} coefficients, and this model has "
            f"{best.mean.size:,}. Use posterior='auto'."
        )
    count = max(1, shape[0] - 1) * np.count_nonzero(best.penalty.precision < np.inf)
    count -= int(best.truncation.constraints.pinned.sum()) if best.truncation else 0
    units = np.diag(best.inverse_std.ravel())
    correlation = best.covariance.solve(units.reshape(-1, *shape)).reshape(units.shape) @ units
    values, vectors = np.linalg.eigh(correlation)
    root = (vectors * np.sqrt(np.maximum(values, 1e-16))).T[-count:] * std
    return np.asarray(root.reshape(count, *shape))
