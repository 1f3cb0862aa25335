"""Setting a regression up: its centred data, its prior, and the density that they make."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from oddsmith.arrays import Floats, Integers, Mask, total
from oddsmith.classical.rank import aliased, visible_shares
from oddsmith.covariance import Full
from oddsmith.designs import Arrow, Layout, Role, Rows
from oddsmith.errors import InputError
from oddsmith.features.model_frame import ModelFrame
from oddsmith.likelihoods import Binomial, LabelNoise, Likelihood
from oddsmith.likelihoods.families import Family
from oddsmith.models import groups
from oddsmith.models.bounds import bounds_intercept
from oddsmith.models.data import centre_of, dataset
from oddsmith.models.elimination import arranged
from oddsmith.models.options import Options
from oddsmith.models.regression import Shared
from oddsmith.models.structure import choose_sparse, choose_structure, plan_for, require_full
from oddsmith.objectives import Dataset, Loss, Objective, Penalty, Quadratic
from oddsmith.posterior.distribution import Gaussian
from oddsmith.posterior.target import Dispersion, Target
from oddsmith.priors import DispersionPrior, Normal, Prior, StudentBlock
from oddsmith.priors.automatic import (
    INTERCEPT_SCALE,
    DataScales,
    Kind,
    automatic,
    column_units,
    kinds_of_terms,
    ridge,
    with_grouped,
)
from oddsmith.priors.groups import with_groups
from oddsmith.priors.lasso import Lasso
from oddsmith.priors.normal import named_columns


@dataclass(frozen=True)
class Problem:
    frame: ModelFrame
    options: Options
    target: Target
    centre: Floats
    start: Floats
    observations: float
    term_priors: tuple[Kind, ...] = ()  # under an automatic prior
    relevance: tuple[Mask, Floats] | None = None  # the columns to prune, and their least precisions
    shared: Shared | None = None
    aliased: tuple[int, ...] = ()

    @property
    def data(self) -> Dataset:
        return self.target.loss.data

    @property
    def layout(self) -> Layout:
        return self.frame.schema.layout

    @functools.cached_property
    def objective(self) -> Objective:
        """At the first θ."""
        target, theta = self.target, self.target.start
        return target.objective(theta, target.prior.gaussian(theta, target.prior.first_sites))

    @property
    def prior_name(self) -> str | None:
        match prior := self.options.prior:
            case None if self.options.grouped:
                return "flat"
            case str() | None:
                return prior
            case Normal() | Lasso():
                return prior.describe()
        return "auto" if isinstance(prior, Mapping) else "an earlier posterior"

    def components(self, theta: Floats) -> Floats | None:
        """The groups' scales and correlations, if this fit learns any."""
        learnt = self.layout.bars and self.target.prior.blocks
        return groups.components(self.frame.schema, self.target.prior, theta) if learnt else None

    def named_theta(self, theta: Floats) -> dict[str, Floats]:
        """Each part of θ, which is along the last axis, as users know it."""
        target, named = self.target, {}
        for b, block in enumerate(target.prior.blocks):
            if self.layout.grouped[block.columns[0]]:
                continue
            shared = isinstance(block, StudentBlock) or not self.term_priors
            term = "" if shared else f" of {self.layout.terms[self.layout.term[block.columns[0]]]}"
            named[f"scale{term}"] = np.sqrt(block.variance(theta[..., b])[0])
        if (found := self.components(theta)) is not None:
            named |= zip(
                groups.component_names(self.layout), np.moveaxis(found, -1, 0), strict=True
            )
        if target.dispersion:
            named["dispersion"] = np.exp(theta[..., -1])
        elif isinstance(noise := target.loss.likelihood, LabelNoise) and noise.learnt:
            named["label noise"] = special.expit(theta[..., -1]) * (1 - 1 / len(noise.floors))
        elif target.has_nuisance:
            named["shape"] = np.exp(-theta[..., -1])
        return named


def build_problem(frame: ModelFrame, likelihood: Likelihood, options: Options) -> Problem:
    layout, choice, outputs = frame.schema.layout, options.prior, likelihood.outputs
    groups.require_identified(frame, likelihood, options)
    data, null = weighted(frame, options), null_point(frame, likelihood)
    unit = predictor_unit(frame, likelihood)
    units = column_units(layout, data) / unit**2 if options.automatic else None
    visible = visible_shares(data, layout) if likelihood.within_sets else np.ones(layout.width)
    units = None if units is None else units * visible
    centre = np.zeros(layout.width) if likelihood.within_sets else _centre(data, layout, options)
    if sparse := choose_sparse(data, layout, likelihood, options):
        centre[sparse.pattern.order[sparse.pattern.head :]] = 0
    data = arranged(data.centred(centre), sparse.pattern) if sparse else data.centred(centre)
    copies = counts_copies(frame, likelihood, options)
    observations = frame.require_rows().weight if copies else data.n_rows

    kinds: tuple[Kind, ...] = ()
    relevance, shared, dropped = None, None, np.zeros(0, int)
    if units is not None and choice == "ard":
        columns = (units > 0) & ~layout.unseen_level & (layout.term > 0)
        precision = np.where(units > 0, units, np.inf)
        precision[0] /= INTERCEPT_SCALE**2
        prior, relevance = Prior(Penalty(null, precision)), (columns, units / INTERCEPT_SCALE**2)
    elif units is not None:
        kinds = kinds_of_terms(layout, choice)
        variances = (
            (data.moments.variance + (not layout.has_intercept) * data.moments.mean**2)
            * visible
            / unit**2
        )
        scales = DataScales(
            units,
            variances,
            null,
            likelihood.separable,
            observations if likelihood.dispersed else _balanced_rows(frame, likelihood, data),
        )
        given = choice if isinstance(choice, Mapping) else {}
        _require_own_origin(frame, given)
        prior = automatic(layout, scales, kinds, given)
    elif isinstance(choice, Normal) and choice.learnt:
        fixed = replace(choice, precision=1.0).penalty(layout, outputs)
        prior = ridge(layout, fixed, float(data.moments.variance[~layout.grouped].sum()) / unit**2)
    elif isinstance(choice, Normal):
        prior = Prior(choice.penalty(layout, outputs))
    elif isinstance(choice, Lasso):  # this says only which coefficients there are
        prior = Prior(Normal().penalty(layout, outputs))
    elif isinstance(choice, Gaussian):
        prior = Prior(_from_gaussian(choice, layout, outputs))
    else:
        flat, dropped = flat_penalty(data, layout, outputs, visible == 0)
        prior = Prior(flat)
        kinds = with_grouped(layout, (Kind.FIXED,) * len(layout.terms)) if layout.bars else ()
    if sparse and layout.bars:
        own = [each / unit**2 for each in groups.effects_units(layout, data)]
        prior = with_groups(prior, layout, own, sparse)
    if isinstance(choice, Normal) and not choice.learnt:
        shared = shared_part(choice, prior.fixed, layout)
    if (hidden := visible == 0).any():
        prior = replace(prior, fixed=prior.fixed.holding(hidden))
        dropped = np.union1d(dropped, np.flatnonzero(hidden & ~layout.unseen_level))

    loss, dispersion = build_loss(data, likelihood, options, options.fixed_dispersion or 1.0), None
    if options.fixed_dispersion is None:
        first = null_dispersion(frame, likelihood) * data.total_weight / observations
        loss = replace(loss, dispersion=first)
        crowd = int(np.sum(~layout.grouped[layout.shown])) * options.bayesian
        dispersion = Dispersion(loss, DispersionPrior.of(first, crowd, observations), observations)
    first_prior = prior.gaussian(prior.start, prior.first_sites)
    structure = sparse or choose_structure(data, likelihood, options, first_prior)
    plan = plan_for(data, likelihood, options, structure)
    target = Target(loss, prior, plan, unit, copies, dispersion)
    return Problem(
        frame,
        options,
        target if relevance else with_point_only(target, options),
        centre=centre,
        start=first_prior.project(null),
        observations=observations,
        term_priors=kinds,
        relevance=relevance,
        shared=shared,
        aliased=tuple(dropped.tolist()),
    )


def _require_own_origin(frame: ModelFrame, names: Iterable[str]) -> None:
    """A product's parts are fitted at each other's means, and reported at zero."""
    if (shift := frame.schema.encoder.to_user_origin) is None:
        return
    moved = np.asarray(abs(shift).sum(axis=1)) > 1
    for name in names:
        if moved[named_columns(name, frame.schema.layout)].any():
            raise InputError(
                f"{name!r} is part of a product or a power, so its coefficient depends on where "
                "the other parts are zero. Give the product a prior instead, or make it a column."
            )


def with_point_only(target: Target, options: Options) -> Target:
    """The search for a point estimate needs no last Hessian, unless θ is to be learnt from it."""
    point_only = options.posterior in ("mode", "diagonal") and not (
        options.bayesian and len(target.start)
    )
    return replace(target, plan=replace(target.plan, point_only=True)) if point_only else target


def build_loss(data: Dataset, likelihood: Likelihood, options: Options, dispersion: float) -> Loss:
    by_pearson = options.dispersion == "pearson" or (
        options.dispersion is None and not options.bayesian
    )
    precise = options.weights == "precision" and likelihood.dispersed
    return Loss(data, likelihood, dispersion, by_pearson, precise)


def counts_copies(frame: ModelFrame, likelihood: Likelihood, options: Options) -> bool:
    """Whether a row's weight counts observations. A binomial row's trials are one observation."""
    fractional = frame.require_rows().fractional and isinstance(likelihood, Binomial)
    return options.weights == "frequency" and not fractional


def weighted(frame: ModelFrame, options: Options) -> Dataset:
    """Sampling weights are scaled to a mean of one."""
    target = frame.require_rows()
    return dataset(frame, target.weight / target.n_rows if options.weights == "sampling" else 1.0)


def null_point(frame: ModelFrame, likelihood: Likelihood) -> Floats:
    """The intercept that fits the target's mean, and no slopes."""
    target, layout = frame.require_rows(), frame.schema.layout
    point = np.zeros((likelihood.outputs, layout.width))
    if layout.has_intercept:
        point[:, 0] = likelihood.predictor(frame.target_mean) - target.offset / target.weight
    return point


def predictor_unit(frame: ModelFrame, likelihood: Likelihood) -> float:
    mean = float(frame.target_mean[-1])
    return likelihood.predictor_scale(mean, _unexplained(frame, likelihood))


def _unexplained(frame: ModelFrame, likelihood: Likelihood) -> float:
    """The target's variance. Under the identity link, an offset is first taken off the target."""
    target = frame.require_rows()
    additive = isinstance(likelihood, Family) and likelihood.link.name == "identity"
    if not (additive and frame.schema.has_offset):
        return target.scatter / target.weight
    mean = target.mean - target.offset / target.weight

    def squares(rows: Rows) -> float:
        residuals = rows.target - (mean if rows.offset is None else mean + rows.offset)
        return total(residuals * residuals, rows.weight)

    return float(dataset(frame).sweep(squares)) / target.weight


def null_dispersion(frame: ModelFrame, likelihood: Likelihood) -> float:
    target = frame.require_rows()
    variance = getattr(likelihood, "variance", None)
    if variance is None:
        return 1.0
    spread = max(_unexplained(frame, likelihood), 1e-13 * target.mean**2) or 1.0
    return float(spread / (variance(target.mean) or 1.0))


def _balanced_rows(frame: ModelFrame, likelihood: Likelihood, data: Dataset) -> float:
    """A row of rare events or of small counts says less than one whose variance is ¼."""
    mean = frame.target_mean
    variance = getattr(likelihood, "variance", lambda share: share * (1 - share))(mean)
    return data.total_weight * float(np.clip(4 * np.sum(variance) / min(len(mean), 2), 1e-9, 1))


def _centre(data: Dataset, layout: Layout, options: Options) -> Floats:
    """What to subtract from each column. An automatic prior on the intercept is about the means,
    and a given one is about the user's own origin."""
    prior, movable = options.prior, layout.numeric.copy()
    placed = isinstance(prior, Gaussian) or bool(
        isinstance(prior, Normal) and prior.intercept_precision
    )
    placed |= isinstance(prior, Lasso) and bounds_intercept(options.bounds)
    if options.automatic:
        movable |= layout.roles == Role.PAIR
    else:
        movable[data.profile.dense :] = False
    return centre_of(
        data, layout, movable & (layout.has_intercept and not placed), options.automatic
    )


def flat_penalty(
    data: Dataset, layout: Layout, outputs: int, without: Any = False
) -> tuple[Penalty, Integers]:
    """No prior. Reference levels, aliased columns and those `without` are held at zero."""
    free = ~(layout.reference | layout.unseen_level | without)
    free[0] &= layout.has_intercept
    ordinary = groups.without_groups(data, layout) if layout.bars else data
    require_full(ordinary, outputs, "Use a prior, such as the default.")
    dropped = aliased(ordinary, layout, free[~layout.grouped])
    free[dropped] = False
    return Penalty(np.zeros((outputs, layout.width)), np.where(free, 0, np.inf)), dropped


def shared_part(prior: Normal, penalty: Penalty, layout: Layout) -> Shared | None:
    if (outputs := len(penalty.mean)) == 1:
        return None
    return Shared(
        prior.centre(layout), np.where(penalty.precision > 0, 1 / (outputs * penalty.precision), 0)
    )


def _from_gaussian(prior: Gaussian, layout: Layout, outputs: int) -> Penalty:
    shown = layout.shown
    if outputs > 1 or layout.unseen_level.any() or len(prior.mean) != len(shown):
        raise InputError(
            f"As a prior, a plain Gaussian needs one value for each of the {len(shown)} "
            "coefficients, the intercept first, and a model with one predictor and no factors."
        )
    mean, matrix = np.zeros((1, layout.width)), np.zeros((layout.width,) * 2)
    mean[0, shown], matrix[np.ix_(shown, shown)] = prior.mean, np.linalg.inv(prior.covariance)
    earlier = Quadratic(mean, 0.0, np.zeros_like(mean), Full(Arrow.of(matrix)))
    return Penalty(mean, np.where(matrix.diagonal() > 0, 0, np.inf), earlier)
