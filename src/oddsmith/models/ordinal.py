"""A fitted ordinal regression, whose predictions also carry the doubt about its cuts."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from oddsmith.arrays import Array, Floats, to_device, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.likelihoods import Likelihood, Ordinal, cubature
from oddsmith.models.averaging import over_draws
from oddsmith.models.regression import Regression
from oddsmith.objectives import Quadratic
from oddsmith.objectives.border import Border
from oddsmith.posterior.gaussian import Draws, GaussianPosterior

QUANTILE_POINTS = 1024
_ROWS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class OrdinalModel(Regression):
    """The likelihood has the cuts at their posterior mean. Under a draw, a row has a predictor for
    each cut: its own, less how far that cut lies from its mean."""

    likelihood: Ordinal

    def __post_init__(self) -> None:
        super().__post_init__()
        posterior, gaps = self.posterior, self.likelihood.gaps
        if posterior.draws:
            known, shape = posterior.draws.ancillary, posterior.draws.coefficients.shape[:2]
        else:
            known, shape = posterior.ancillary, self._directions[0].shape[:1]
        fits = self.kind == "mode" or (known is not None and known.shape == (*shape, len(gaps)))
        if not (fits and (gaps > 0).all() and len(self.schema.target.names) == len(gaps) + 2):
            raise InputError("The thresholds do not match the classes.")

    @functools.cached_property
    def known(self) -> Quadratic:
        """With the border that gives the gaps their directions, less the prior that EP put in."""
        posterior, values = self.posterior, self.likelihood.ancillary
        if posterior.draws or posterior.sandwich:
            raise InputError(
                "An ordinal model cannot carry on from draws or robust errors. Fit the earlier one "
                "with posterior='auto', and with neither `errors` nor sampling weights."
            )
        assert posterior.curvature
        assert values is not None
        directions, root = (part[-len(values) :] for part in self._directions)
        responses = np.linalg.solve(root, directions[:, 0])[:, None]
        coupling = (
            -posterior.curvature.times(responses) - posterior.prior.finite_precision * responses
        )
        curvature = np.linalg.inv(root.T @ root) - coupling[:, 0] @ responses[:, 0].T
        _, first, second = np.array(self.likelihood.log_ancillary_prior(values)) * (
            self.kind == "ep"
        )
        border = Border(values, first, curvature + np.diag(second), coupling)
        return replace(posterior.likelihood_approximation, border=border)

    def passed_on(self, pulls: Floats, later: GaussianPosterior) -> GaussianPosterior:
        """`later`, which had this posterior for its prior, with this one's doubt about θ. `pulls`
        are the directions times the coefficients' Hessian."""
        border, count = self.known.border, len(self.likelihood.gaps)
        assert border
        assert later.covariance
        assert later.directions is not None
        assert later.ancillary is not None
        pulls = (pulls + np.tensordot(self._directions[1], border.coupling, 1))[:-count]
        loadings = pulls[:, 0] @ later.directions[:, 0].T @ later.ancillary
        moved = later.covariance.solve(pulls) if len(pulls) else pulls
        directions = np.concatenate([moved, later.directions])
        return replace(
            later, directions=directions, ancillary=np.vstack([loadings, later.ancillary])
        )

    def shifts(self, ancillary: Floats) -> Floats:
        """How far the cuts lie from their mean, at each of these values."""
        return self.likelihood.with_ancillary(ancillary).cuts - self.likelihood.cuts

    def shifts_of(self, draws: Draws) -> Floats:
        """With the shape (chains, draws, cuts). A truncated Gaussian's are about the mean."""
        assert draws.ancillary is not None
        return self.shifts(draws.ancillary + (self._centre if self.posterior.is_cut else 0))

    @property
    def _centre(self) -> Floats:
        """The mean of the gaps' logarithms."""
        return np.asarray(self.likelihood.ancillary - (self._directions[1] ** 2).sum(axis=0) / 2)

    def sample_jointly(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Draws of the coefficients, and of the `shifts`. A gap is log-normal about its mean."""
        posterior = self.posterior
        if draws := posterior.draws:
            assert draws.ancillary is not None
            chosen = random.choice(len(draws.stacked), count, replace=count > len(draws.stacked))
            return draws.stacked[chosen], self.shifts(np.concatenate(draws.ancillary)[chosen])
        if posterior.is_cut:
            draws = posterior.sample_cut(random, count)
            return draws.stacked, self.shifts_of(draws)[0]
        given, directions, loadings = posterior.given_directions, *self._directions
        assert given
        along = random.standard_normal((count, len(directions)))
        moves = given.draw(random, count) + np.tensordot(along, directions, axes=1)
        return posterior.mean + moves, self.shifts(self._centre + along @ loadings)

    def sample(self, random: np.random.Generator, count: int) -> Callable[[Rows], Floats]:
        coefficients, shifts = self.sample_jointly(random, count)
        predictors = self.under(coefficients, random)
        return lambda rows: predictors(rows) - shifts.T[..., None]

    @property
    def _directions(self) -> tuple[Floats, Floats]:
        """Those of the coefficients, and what each does to the gaps' logarithms."""
        posterior = self.posterior
        if posterior.directions is None or posterior.ancillary is None:
            return np.zeros((0, *posterior.mean.shape)), np.zeros((0, len(self.likelihood.gaps)))
        return posterior.directions, posterior.ancillary

    @functools.cached_property
    def cut_directions(self) -> tuple[Floats, Floats]:
        """Moves of the coefficients and of the cuts, whose outer products add up to the cuts'
        covariance, with each other and with the coefficients."""
        if (draws := self.posterior.draws) and draws.ancillary is not None:
            size = np.sqrt(len(draws.stacked) - 1)
            basis, root = np.linalg.qr(self.shifts(np.concatenate(draws.ancillary)) / size)
            return np.tensordot(basis.T, draws.stacked - self.posterior.mean, 1) / size, root
        directions, loadings = self._directions
        return directions, loadings * self.likelihood.gaps @ self.likelihood.placing.T

    def variance_along(self, gradients: Floats) -> Floats:
        head, rest = np.split(gradients, [len(self.centre)], axis=-1)
        directions, moves = self.cut_directions
        along, own = head[:, 0] @ directions[:, 0].T, rest[:, 0] @ moves.T
        return np.asarray(super().variance_along(head) + (own * (own + 2 * along)).sum(axis=1))

    def mean_gradients(self, rows: Rows) -> Floats:
        """Each ends with its derivatives in the cuts."""
        weighted = rows.weighted(self.likelihood.densities(self.predictor(rows)))
        densities, count = to_host(weighted), weighted.shape[0]
        in_cuts = (np.eye(count + 1, count) - np.eye(count + 1, count, -1)) * densities.sum(axis=1)
        slopes = rows.design.adjoint(weighted)
        return np.hstack([-np.diff(slopes, axis=0, prepend=0, append=0), in_cuts])[:, None]

    def _draws_for(self, rows: Rows, draws: Draws | None) -> Floats | None:
        if draws is None or (own := super()._draws_for(rows, draws)) is None:
            return None
        shifts = np.concatenate(self.shifts_of(draws))
        return np.asarray(own - shifts[..., None] * np.eye(1, own.shape[-1]))

    def _cut_variances(self, rows: Rows, given_theta: bool) -> Floats:
        """Of the distance from each cut to each row's predictor."""
        own = slice(-len(self.likelihood.gaps) * given_theta, None)
        directions, moves = (part[own] for part in self.cut_directions)
        variance = self._covariance_for(rows, given_theta=True).of_rows(
            rows.design, 1, self._single
        )
        along = to_host(rows.design.apply(directions[:, 0]))
        squares = (along**2).sum(axis=0) - 2 * moves.T @ along + (moves**2).sum(axis=0)[:, None]
        return np.asarray(to_host(variance) + np.maximum(squares, 0))

    def _averaged(self, rows: Rows, of_draws: Callable[[Floats], Floats]) -> Array:
        if self.posterior.for_averages:
            return super()._averaged(rows, of_draws)
        a = self.predictor(rows)
        return self.likelihood.averaged(a, to_device(self._cut_variances(rows, True), a))

    def interval(self, rows: Rows, level: float) -> tuple[Array, Array]:
        """For each class's probability."""
        a, likelihood = self.predictor(rows), self.likelihood
        shares = np.array([1 - level, 1 + level]) / 2
        if self.covariance is None:
            return likelihood.mean(a), likelihood.mean(a)
        if (draws := self._draws_for(rows, self.posterior.for_intervals)) is not None:
            ends = over_draws(draws, rows, lambda a: np.quantile(likelihood.mean(a), shares, 1))
        else:
            variances, z = self._cut_variances(rows, False), self.quantile(level)
            ends = np.stack(list(self._limits(to_host(a), variances, z, shares)), axis=1)
        return to_device(ends[0], a), to_device(ends[1], a)

    def _limits(self, a: Floats, variances: Floats, z: float, shares: Floats) -> list[Floats]:
        """An end class's go through the link. A middle class's log-odds are nearly linear in a
        narrow row, and a posterior's wide rows take the quantiles over cubature points."""
        likelihood, sides = self.likelihood, np.array([[-z], [z]])
        ends, logs = likelihood.cuts[:, None] - a, likelihood.log_odds(a)
        reach = sides[:, None] * np.sqrt(variances[[0, -1]]) * [[1], [-1]]
        outer = np.exp(likelihood.between((ends[[0, -1]] + reach)[None]))
        limits = [outer[0, :, 0]]
        for k, own in enumerate((np.diff(self.cut_directions[1]) ** 2).sum(axis=0), start=1):
            low, high = variances[k - 1 : k + 1]
            down, up = likelihood.in_cuts(a, np.full(a.shape[1], k))[0]
            spread = (down + up) * (down * low + up * high) - down * up * own
            rest = special.logsumexp(np.delete(logs, k, axis=0), axis=0)
            std = np.sqrt(np.maximum(spread, 0)) * np.exp(-rest)
            limits.append(special.expit(logs[k] - rest + sides * std))
            wide = np.flatnonzero((low + high > std / 5) & self.bayesian)
            for some in np.split(wide, range(_ROWS_AT_ONCE, len(wide), _ROWS_AT_ONCE)):
                pair = ends[k - 1 : k + 1, some], variances[k - 1 : k + 1, some]
                limits[k][:, some] = self._quantiles(*pair, own, shares)
        return [*limits, outer[1, :, 1]]

    def _quantiles(self, ends: Floats, variances: Floats, own: float, shares: Floats) -> Floats:
        """Of a class's probability, where its width is log-normal with the variance `own`."""
        first, second = cubature.rule(2, QUANTILE_POINTS)[0]
        (low, high), width = variances[..., None], np.diff(ends, axis=0).T
        lean = (high - low) / (2 * np.sqrt(own))
        rest = np.sqrt(np.maximum((low + high) / 2 - own / 4 - lean**2, 0))
        middle = ends.mean(axis=0)[:, None] + lean * second + rest * first
        half = width / 2 * np.exp(np.sqrt(own) / width * second - own / (2 * width**2))
        logs = self.likelihood.between(np.array([middle - half, middle + half]))[1]
        return np.asarray(np.exp(np.sort(logs)[:, (shares * QUANTILE_POINTS).astype(int)]).T)


def record_for(likelihood: Likelihood) -> type[Regression]:
    return OrdinalModel if isinstance(likelihood, Ordinal) else Regression
