"""The likelihood as a quadratic in the coefficients: the sum of the rows' sites, from one sweep."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats, to_device, to_host, total
from oddsmith.covariance import Covariance, Curvature, Diagonal, Full, Kronecker, Structure
from oddsmith.covariance.base import CORRELATED_OUTPUTS
from oddsmith.covariance.probed import Probed
from oddsmith.covariance.wide import Centred
from oddsmith.designs import Rows
from oddsmith.likelihoods import Likelihood, RowCurvature, Softmax, cubature
from oddsmith.objectives import Dataset, HessianRequest, Loss, NuisanceDerivatives, Quadratic
from oddsmith.objectives.border import Border
from oddsmith.posterior import sets, sites
from oddsmith.posterior.target import Target
from oddsmith.solvers import Result
from oddsmith.sources.source import sum_blocks

NEGLIGIBLE = 0.005
"""An error of this many posterior standard deviations is not worth a computation."""

NARROW = 0.01
"""The variance of a predictor, in its unit, below which a row's site is nearly Laplace's."""


@dataclass(frozen=True, eq=False)
class Origin:
    """The posterior against which the sites were matched, and what they need if it moves."""

    mean: Floats
    spread: float  # the widest predictor's, in its unit. At 0, the sites are exact
    doubt: float = 0.0  # as `Conditional.doubt`
    refined: bool = False
    times: Callable[[Floats], Floats] | None = None  # the Hessian, if its structure is not exact


@dataclass(frozen=True)
class Approximation:
    """All is at a dispersion of one, and includes any earlier rows."""

    quadratic: Quadratic
    origin: Origin
    baseline: float = 0.0  # the value less the misfit that a dispersion is learnt from
    nuisance: tuple[float, NuisanceDerivatives] | None = None  # with where they were taken
    sites: dict[int, Floats] = field(default_factory=dict)  # EP's shifts and matrices, by block
    log_volume: float = 0.0  # as in `sites.Felt`

    @classmethod
    def at_mode(cls, target: Target, mode: Result) -> "Approximation":
        """Laplace's, from the search for the mode."""
        quadratic, matrix = mode.expansion, target.prior.fixed.earlier
        quadratic = (quadratic + matrix * -1 if matrix else quadratic) * target.loss.dispersion
        origin = Origin(mode.point, 0.0 if target.plan.quadratic or mode.on_edge else math.inf)
        return cls(quadratic, origin, _baseline(target, quadratic, mode.last.pearson))

    def given(self, loss: Loss) -> Quadratic:
        """The quadratic at the loss's dispersion, and to first order at its nuisance parameter."""
        quadratic = self.quadratic
        if self.nuisance and (step := loss.likelihood.nuisance - self.nuisance[0]):  # type: ignore[operator]
            return replace(
                quadratic, gradient=quadratic.gradient + step * self.nuisance[1].coupling
            )
        return quadratic if loss.dispersion == 1 else quadratic * (1 / loss.dispersion)

    def with_origin(self, **changes: Any) -> "Approximation":
        return replace(self, origin=replace(self.origin, **changes))


def _baseline(target: Target, quadratic: Quadratic, pearson: float) -> float:
    if not (dispersion := target.dispersion) or not target.loss.track_pearson:
        return dispersion.saturated if dispersion else 0.0
    if earlier := target.earlier:
        pearson += 2 * (earlier.around(quadratic.point).value - earlier.value)
    return quadratic.value - pearson / 2 - dispersion.earlier


def keeps_sites(likelihood: Likelihood) -> bool:
    """Whether the refinement is EP, and not its variational limit."""
    return (likelihood.outputs == 1 and not likelihood.within_sets) or isinstance(
        likelihood, Softmax
    )


class Matched(NamedTuple):
    site: Callable[[Likelihood], sites.Site]  # under any likelihood
    predictors: Floats
    widest: float  # the largest variance of a predictor
    felt: Callable[[RowCurvature], sites.Felt] | None = None  # if the covariance is inexact
    tilt: tuple[Any, ...] = ()  # EP's `near`, `cavity` and `power`, if there is one predictor


@dataclass(frozen=True)
class Matcher:
    """Finds the sites of a block of rows. It holds no rows, for it may travel to a worker."""

    likelihood: Likelihood
    dispersion: float
    copies: bool
    mean: Floats
    covariance: Covariance | Probed | None  # without one, the sites are Laplace's
    structure: Structure = Full
    single: bool = False
    ranking: Floats | None = None  # see `Target`

    def power(self, rows: Rows) -> Any:
        """That of the likelihood in one site's factor. A row that stands for many has as many."""
        weight = 1.0 if rows.weight is None else to_host(rows.weight)
        return (np.minimum(weight, 1) if self.copies else weight) / self.dispersion

    def __call__(self, rows: Rows, old: Floats | None = None) -> Matched:
        a, y, outputs = to_host(rows.predictor(self.mean)), to_host(rows.target), len(self.mean)
        if self.covariance is None:
            return Matched(partial(sites.expanded, y=y, a=a), a, math.inf)
        if self.likelihood.within_sets and isinstance(self.covariance, Covariance):
            ranking = self.mean if self.ranking is None else self.ranking
            moves = sets.moves_of(rows, sets.root_of(self.covariance, ranking))
            match = partial(sets.averaged, y=y, a=a, moves=moves)
            return Matched(match, a, 4 * (moves**2).sum(axis=0).max())
        if isinstance(probed := self.covariance, Probed) and probed.narrow:
            return Matched(
                partial(sites.narrow, y=y, a=a, moves=probed.moves(rows.design)), a, NARROW
            )
        variance = to_host(self.covariance.of_rows(rows.design, outputs, self.single))
        if outputs == 1:
            widest = variance.max()
            variance = np.maximum(variance, 1e-6 * widest + 1e-200)
        else:
            widest = cubature.against_leader(a, variance).max()
            order = cubature.ranked(
                a if self.ranking is None else to_host(rows.predictor(self.ranking))
            )
            if not keeps_sites(self.likelihood):
                match = partial(sites.averaged, y=y, a=a, covariance=variance, order=order)
                return Matched(match, a, widest)
        power = self.power(rows)
        if old is None:
            plain = sites.expanded(self.likelihood, y, a)
            gradient, matrices = plain.gradient, sites.entries(plain.curvature)
        else:
            gradient, matrices = sites.times(old[1:], a) - old[0], old[1:]
        covariance, by_rows = variance.reshape(matrices.shape), self.structure is Kronecker

        def feel(curvature: RowCurvature) -> sites.Felt:
            return sites.Felt.of(covariance, power * sites.entries(curvature), by_rows)

        if self.structure.exact:
            cavity, felt = sites.cavity(a, covariance, power * gradient, power * matrices), None
        elif outputs == 1 and isinstance(self.covariance, Centred):
            shares = np.minimum(self.covariance.concentration(rows.design) / variance**2, 0.999)
            wider = sites.without_own_row(covariance, np.maximum(power * matrices, 0), shares)
            cavity = a + sites.times(wider, power * gradient), wider

            def felt(curvature: RowCurvature) -> sites.Felt:
                return sites.Felt.among_few(wider, power * curvature.diagonal, shares)
        else:
            own = sites.Felt.of(covariance, power * matrices, True).leverage if by_rows else 0
            wider, felt = covariance / (1 - own), feel
            cavity = a + sites.times(wider, power * gradient), wider
        if outputs > CORRELATED_OUTPUTS:
            apart = cavity[0], cavity[1][0]
            match = partial(sites.chained, y=y, a=a, without=apart, power=power, order=order)
            return Matched(match, a, widest, felt)
        if outputs > 1:
            return Matched(lambda _: sites.filtered(y, a, cavity, power, order), a, widest, felt)
        match = partial(sites.propagated, y=y, near=(a, variance), without=cavity, power=power)
        return Matched(match, a, widest, felt, ((a, variance), cavity, power))


def swept(
    target: Target, matcher: Matcher, old: dict[int, Floats], hessian: Curvature | None = None
) -> Approximation:
    """Match every row again. `old` has the sites that EP's cavities leave out. A `hessian` is
    scaled to the new sites, and stands for theirs."""
    structure, likelihood = target.plan.structure, matcher.likelihood
    tracks, unit, point = target.loss.track_pearson, target.unit, matcher.mean
    gather = HessianRequest(structure, single=matcher.single)

    def block(key: int, rows: Rows) -> tuple[Any, ...]:
        match, a, widest, feel, tilt = matcher(rows, old.get(key))
        site = match(likelihood)
        _, gradient, curvature, value = placed = _placed(site, rows)
        pearson, nuisance, kept = 0.0, None, None
        if tracks:
            here = to_device(a, rows.target)
            pearson = likelihood.pearson(here, likelihood.terms(here, rows.target)[1], rows.weight)
        if likelihood.nuisance is not None:
            nuisance = NuisanceDerivatives.of(
                rows, likelihood, placed, lambda other: _placed(match(other), rows)
            )
        # A narrow row's site is so nearly Laplace's that its cavity needs no record.
        if NARROW * unit**2 < widest < math.inf and keeps_sites(likelihood):
            matrices = sites.entries(site.curvature)
            shift = sites.times(matrices, a) - site.gradient
            kept = [(key, np.concatenate([shift[None], matrices]))]
        curvature = gathered = rows.weighted(curvature)
        log_volume = 0.0
        if felt := feel and feel(site.curvature):
            gathered = curvature * to_device(felt.share, rows.target)
            log_volume = felt.log_volume.sum()
        return (
            total(value, rows.weight),
            rows.design.adjoint(rows.weighted(gradient)),
            total(gathered.diagonal) if hessian else gather(rows.design, gathered, point),
            _border(rows, likelihood, a, site, tilt),
            (pearson, log_volume, nuisance),
            ([widest], kept, None if structure.exact else [(key, curvature)]),
        )

    *sums, (pearson, log_volume, nuisance), (widest, kept, curvatures) = over_blocks(target, block)
    if isinstance(hessian, Full):
        sums[2] = hessian * (sums[2] / hessian.column_diagonal()[0])
    quadratic = Quadratic(point, *sums)
    quadratic = quadratic + target.earlier if target.earlier else quadratic
    by_block = dict(curvatures or ())

    def times(vector: Floats) -> Floats:
        def product(key: int, rows: Rows) -> Floats:
            return rows.design.adjoint(by_block[key].times(rows.design.apply(vector)))

        found: Floats = over_blocks(target, product)
        earlier = target.earlier and target.earlier.curvature
        return found + earlier.times(vector) if earlier else found

    spread, refined = math.sqrt(max(widest)) / unit, matcher.covariance is not None
    return Approximation(
        quadratic,
        Origin(point, spread, refined=refined, times=times if by_block else None),
        _baseline(target, quadratic, pearson),
        None if likelihood.nuisance is None else (likelihood.nuisance, nuisance),
        dict(kept or ()),
        log_volume,
    )


def _border(
    rows: Rows, likelihood: Likelihood, a: Floats, site: sites.Site, tilt: tuple[Any, ...]
) -> Border | None:
    if likelihood.ancillary is None:
        return None
    y, weight = to_host(rows.target), None if rows.weight is None else to_host(rows.weight)
    if tilt:
        terms = likelihood.smoothed_ancillary(y, weight, site, *tilt)
    else:
        terms = likelihood.ancillary_terms(a, y, weight)[1]
    return Border.of(rows, likelihood, terms._replace(mixed=to_device(terms.mixed, rows.target)))


def over_blocks(target: Target, function: Callable[[int, Rows], Any]) -> Any:
    """Add up a function of each block of rows, and of the key under which its sites are kept."""
    data, likelihood, outputs = target.loss.data, target.loss.likelihood, target.plan.outputs
    entries = likelihood.cells * (1 if outputs > CORRELATED_OUTPUTS else outputs)
    size = data.block_rows(target.plan.structure.cells(data.profile, outputs, 0), entries)

    def block(rows: Rows) -> Any:
        assert rows.groups is not None
        return function(int(rows.groups[0]), rows)

    return data.source.enumerated().map(_numbered).sum(partial(sum_blocks, block, size))


def _numbered(pair: tuple[int, Rows]) -> Rows:
    """Rows find their sites by their group number."""
    position, rows = pair
    return replace(rows, groups=np.arange(len(rows)) + (position << 40))


def _placed(site: sites.Site, rows: Rows) -> sites.Site:
    """The same, where the rows are."""
    if isinstance(rows.target, np.ndarray):
        return site
    move = partial(to_device, array=rows.target)
    return sites.Site(
        move(site.expected), move(site.gradient), site.curvature.map(move), move(site.value)
    )


def from_sample(target: Target, matcher: Matcher, laplace: Approximation) -> Approximation | None:
    """Laplace's approximation, refined by what a sample shows, if that is as good as a sweep.

    With plentiful rows the refinement changes each gradient a little, and alike in like rows. The
    sample's error in their sum is about coefficients / (2 √(rows × sample)) standard deviations.
    """
    data, hessian, covariance = target.loss.data, laplace.quadratic.curvature, matcher.covariance
    size = max(costs.SAMPLE_ROWS, (matcher.mean.size / (2 * NEGLIGIBLE)) ** 2 / data.n_rows)
    if (
        not (
            isinstance(covariance, Covariance)
            and isinstance(hessian, Full)
            and 4 * size < data.n_rows
        )
        or target.earlier
    ):
        return None
    total_weight, likelihood = data.total_weight, matcher.likelihood

    def block(rows: Rows) -> tuple[Any, ...]:
        match, a, widest, _, tilt = matcher(rows)
        both = match(likelihood), sites.expanded(likelihood, to_host(rows.target), a)
        new, old = map(partial(_border, rows, likelihood, a), both, (tilt, ()))
        refined, plain = (_placed(site, rows) for site in both)
        diagonal = HessianRequest(Diagonal)(
            rows.design, rows.weighted(plain.curvature), matcher.mean
        )
        assert isinstance(diagonal, Diagonal)
        return (
            rows.design.adjoint(rows.weighted(refined.gradient - plain.gradient)),
            new.gradient - old.gradient if new and old else 0.0,
            diagonal.squares.sum(axis=0),
            [widest],
        )

    def glance(sample: Dataset) -> tuple[Any, ...]:
        *sums, widest = sample.sweep(block, outputs=len(matcher.mean) ** 2)
        return *(part * (total_weight / sample.total_weight) for part in sums), max(widest)

    change, in_border, diagonal, widest = data.on_sample(int(size), glance)
    spread, variances = math.sqrt(widest) / target.unit, covariance.variances()
    moves = covariance.solve(change / matcher.dispersion)
    shift = math.sqrt(np.max(moves**2 / variances, where=variances > 0, initial=0))
    # A rare level, or a far row, that the sample lacks shows in the Hessian's diagonal.
    typical = np.allclose(diagonal, hessian.column_diagonal(), rtol=0.4, atol=0)
    if not (typical and spread < 0.2 and shift < 0.1):
        return None
    if shift < NEGLIGIBLE:
        return laplace.with_origin(spread=spread)
    quadratic = replace(laplace.quadratic, gradient=laplace.quadratic.gradient + change)
    if border := quadratic.border:
        quadratic.border = replace(border, gradient=border.gradient + in_border)
    return replace(laplace, quadratic=quadratic).with_origin(spread=spread, refined=True)
