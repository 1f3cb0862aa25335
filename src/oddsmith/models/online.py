"""Carrying on from an earlier posterior: as the prior of a new fit, or one batch at a time."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Mask, to_host
from oddsmith.covariance import LowRank, Sparse, contrasts
from oddsmith.designs import Explicit, Layout, Rows
from oddsmith.errors import InputError
from oddsmith.features.model_frame import ModelFrame
from oddsmith.likelihoods import Binomial, Likelihood
from oddsmith.models.elimination import covering
from oddsmith.models.fit import fit
from oddsmith.models.options import Options
from oddsmith.models.ordinal import OrdinalModel
from oddsmith.models.problem import (
    Problem,
    build_loss,
    counts_copies,
    null_dispersion,
    predictor_unit,
    shared_part,
    weighted,
)
from oddsmith.models.regression import Regression, Shared
from oddsmith.models.statistics import FitStatistics
from oddsmith.models.structure import choose_structure, plan_for
from oddsmith.objectives import Dataset, Penalty, Quadratic
from oddsmith.posterior.approximation import Matcher, swept
from oddsmith.posterior.gaussian import GaussianPosterior
from oddsmith.posterior.target import Dispersion, Target
from oddsmith.priors import DispersionPrior, Normal, Prior
from oddsmith.priors.automatic import column_units
from oddsmith.sources.source import Memory

RECENT_ROWS = 1000
RECENT_CELLS = 2**18


@dataclass(frozen=True)
class Recent:
    """The last rows, still held, and the model as it would be without them. Never saved.

    A row's quadratic is only as good as the point at which it is taken. Fitting the last rows
    afresh each time lets theirs be taken late, when the coefficients are better known.
    """

    before: Regression
    rows: Rows


def following(
    earlier: Regression, frame: ModelFrame, options: Options, data: Dataset | None = None
) -> Problem:
    """The problem of new rows, with what `earlier` knows as the prior."""
    posterior, statistics = earlier.posterior, earlier.statistics
    if posterior.curvature is None:
        raise InputError("A model fitted with posterior='mode' has no posterior to carry on from.")
    data = data or weighted(frame, options).centred(earlier.centre)
    likelihood: Any = earlier.likelihood
    if likelihood.nuisance is not None:  # the earlier rows are not here to learn it from again
        likelihood = replace(likelihood, learnt=False)
    known = (
        earlier.known if isinstance(earlier, OrdinalModel) else posterior.likelihood_approximation
    )
    if known.border and options.posterior == "mcmc":
        raise InputError("An ordinal model cannot draw from an earlier posterior. Use 'auto'.")
    if isinstance(wide := known.curvature, LowRank):
        more = replace(data, n_rows=data.n_rows + len(wide.root))
        structure = choose_structure(more, likelihood, options, posterior.prior)
        known = replace(known, curvature=wide.as_structure(structure, data.profile.tail))
    elif isinstance(earlier_rows := known.curvature, Sparse):
        known = replace(known, curvature=earlier_rows.on(covering(earlier_rows.form.pattern, data)))
    assert known.curvature
    loss = build_loss(data, likelihood, options, options.fixed_dispersion or earlier.dispersion)
    copies, dispersion = counts_copies(frame, likelihood, options), None
    observations = data.total_weight if copies else data.n_rows
    if options.fixed_dispersion is None:  # a sum of squares is what adds up over the batches
        loss = replace(loss, track_pearson=True)
        null = max(null_dispersion(frame, likelihood), earlier.dispersion)
        prior = replace(DispersionPrior.of(null, 0, 1), least=1e-12 * earlier.dispersion)
        count = statistics.observations + observations
        dispersion = Dispersion(loss, prior, count, (statistics.pearson or 0.0) / 2)
    target = Target(
        loss,
        Prior(posterior.prior),
        plan_for(data, likelihood, options, known.curvature.structure),
        predictor_unit(frame, likelihood),
        copies,
        dispersion,
        earlier=known * (earlier.dispersion if dispersion else loss.dispersion),
    )
    return Problem(
        frame,
        options,
        target,
        centre=earlier.centre,
        start=posterior.mean,
        observations=observations,
        term_priors=earlier.term_priors,
        shared=earlier.shared,
        aliased=statistics.aliased,
    )


def carried_on(earlier: Regression, problem: Problem, describe: bool = True) -> Regression:
    """The fit of `following`'s problem. The doubt about θ that `earlier` had is still there."""
    model, directions = fit(problem, describe), earlier.posterior.directions
    model = replace(model, components=earlier.components)
    if dispersion := problem.target.dispersion:  # its sum of squares is of all rows so far
        model = replace(
            model, statistics=replace(model.statistics, observations=dispersion.observations)
        )
    now, then = model.posterior, earlier.posterior
    if isinstance(earlier, OrdinalModel):  # the earlier gaps' part of the evidence is not known
        model = replace(model, statistics=replace(model.statistics, log_evidence=None))
    if directions is None or now.draws or not (now.inverse_hessian and then.curvature):
        return model
    pulls = then.curvature.times(directions) + then.prior.finite_precision * directions
    if isinstance(earlier, OrdinalModel):
        return replace(model, posterior=earlier.passed_on(pulls, now))
    # An earlier dispersion's doubt is learnt anew, and the rest moves as a prior's mean would.
    return replace(model, posterior=replace(now, directions=now.inverse_hessian.solve(pulls)))


def with_new_levels(model: Regression, frame: ModelFrame) -> tuple[Regression, ModelFrame]:
    """Give each level that is new in `frame` a coefficient, with the prior of an unseen level."""
    frame, widening = frame.with_new_levels(model.bayesian)
    if not widening:
        return model, frame
    (origins, fresh), old, schema = widening, model.posterior, frame.schema
    prior = Penalty(old.prior.mean[:, origins], old.prior.precision[origins])
    known = old.likelihood_approximation.widened(widening.old, len(origins), schema.layout.tail)
    known.point[:, fresh] = prior.mean[:, fresh]
    if isinstance(known.curvature, Sparse):
        known.curvature = _with_correlations(known.curvature, schema.layout, fresh)
    directions = None if old.directions is None else old.directions[..., origins] * ~fresh
    wider = replace(
        model,
        schema=schema,
        centre=model.centre[origins],
        posterior=GaussianPosterior(known, prior, directions, ancillary=old.ancillary),
        fitted_mode=None,
        fitted_precision=None,
        shared=model.shared and Shared(model.shared.mean[origins], model.shared.variance[origins]),
    )
    return wider, frame


def _with_correlations(curvature: Sparse, layout: Layout, fresh: Mask) -> Sparse:
    """A new group's effects are correlated as the unseen level's, which only the prior informs."""
    for bar in layout.bars:
        for both in itertools.combinations(bar.columns, 2):
            pairs, unit = np.array(both)[:, fresh[both[0]]], np.zeros(curvature.shape)
            unit[:, both[0][-1]] = contrasts(len(unit))[0]
            entry = curvature.times(unit)[:, both[1][-1]] @ unit[:, both[0][-1]]
            curvature = curvature.on(curvature.form.pattern.with_pairs(pairs))
            curvature += curvature.form.joining(pairs) * float(entry)
    return curvature


def begin(
    frame: ModelFrame, likelihood: Likelihood, options: Options, data: Dataset | None = None
) -> Regression:
    """A model that has seen no rows. `data` is a first sight of the columns, uncentred."""
    prior, layout, outputs = options.prior, frame.schema.layout, likelihood.outputs
    if likelihood.nuisance is not None:
        raise InputError(
            "`partial_fit` cannot learn a noise rate or a shape. "
            "Give its value, or call `fit` first."
        )
    if layout.bars:
        raise InputError("`partial_fit` cannot learn the scales of groups. Call `fit` first.")
    if isinstance(prior, dict) or (isinstance(prior, Normal) and prior.learnt):
        raise InputError("`partial_fit` cannot start from this prior. Call `fit` first.")
    if options.automatic:
        penalty, centre = _starting_prior(frame, likelihood, data)
        name, shared = "N(0, 1) on standardised columns", None
    else:
        prior = replace(prior, intercept_precision=prior.intercept_precision or 0.01)
        penalty, centre = prior.penalty(layout, outputs), np.zeros(layout.width)
        name, shared = prior.describe(), shared_part(prior, penalty, layout)
    nothing = Explicit(np.zeros((1, layout.width)), layout.tail)
    many = Dataset(Memory(Rows(nothing)), nothing.profile, 2**62, 0.0)
    structure = choose_structure(many, likelihood, options, penalty)
    curvature = structure.gather(nothing, likelihood.information(np.ones((outputs, 1))) * 0.0)
    known = penalty.earlier or Quadratic(penalty.mean, 0.0, np.zeros_like(penalty.mean), curvature)
    dispersion = null_dispersion(frame, likelihood) if frame.target else 1.0
    return Regression(
        frame.schema,
        likelihood,
        centre,
        GaussianPosterior(known, Penalty(penalty.mean, penalty.precision)),
        kind="laplace",
        prior=name,
        statistics=FitStatistics(n_rows=0, observations=0.0),
        dispersion=options.fixed_dispersion or dispersion,
        shared=shared,
    )


def _starting_prior(
    frame: ModelFrame, likelihood: Likelihood, data: Dataset | None
) -> tuple[Penalty, Floats]:
    """What an automatic prior means with too few rows to learn from, and the centre that it is
    about. Under a link that keeps the target's units, the unit is the size of the first targets."""
    layout, unit = frame.schema.layout, 1.0
    if (target := frame.target) and not isinstance(likelihood, Binomial):
        unit = likelihood.predictor_scale(
            target.mean, target.mean**2 + target.scatter / target.weight
        )
    units: Floats = np.ones(layout.width)
    centre: Floats = np.zeros(layout.width)
    if data:
        mean, units = data.moments.mean, column_units(layout, data)
        units = np.where(units > 0, units, np.where(mean != 0, mean**2, 1))  # it has not varied yet
        dense = layout.numeric & (np.arange(layout.width) < data.profile.dense)
        centre = np.where(dense & layout.has_intercept, mean, 0)
    units[0] = 0.1 if layout.has_intercept else np.inf
    return Penalty(np.zeros((likelihood.outputs, layout.width)), units / unit**2), centre


def update(
    model: Regression, recent: Recent | None, frame: ModelFrame, options: Options
) -> tuple[Regression, Recent | None]:
    """Add a batch. Everything seen before it is first discounted by `options.forgetting`."""
    if frame.target is None:
        return model, recent
    wider, frame = with_new_levels(model, frame)
    data = weighted(frame, options)
    room = min(max(RECENT_ROWS, 3 * data.n_rows), RECENT_CELLS // data.profile.width)
    holds = isinstance(data.source, Memory) and data.n_rows <= room and data.profile.on_host
    recent = recent if wider is model and holds else None
    before = _discounted(recent.before if recent else wider, options.forgetting)
    if holds:
        rows = _held(data.source.chunk)  # type: ignore[attr-defined]
        if recent:
            faded = replace(recent.rows, weight=recent.rows.weight * options.forgetting)
            rows = Rows.join([faded, rows])
        data = _dataset(rows)
    if options.automatic and not before.statistics.n_rows:  # all rows so far standardise it
        before = replace(
            begin(frame, before.likelihood, options, data), dispersion=wider.dispersion
        )
    wanted = options.posterior if options.posterior in ("auto", "ep") else "laplace"
    kept, options = options.posterior, replace(options, posterior=wanted, errors=None)
    problem = following(before, frame, options, data.centred(before.centre))
    start = wider.posterior.mean.copy()
    start[:, 0] += start @ (before.centre - wider.centre)
    fitted = carried_on(before, replace(problem, start=start), describe=False)
    statistics = replace(
        fitted.statistics,
        n_rows=model.statistics.n_rows + frame.require_rows().n_rows,
        observations=before.statistics.observations + data.total_weight,
        left_out={},
        fingerprint=0,
    )
    fitted = replace(fitted, statistics=statistics, prior=model.prior)
    if holds and len(rows) > room + room // 10:  # a tenth at a time, so that settling is rare
        before = _settled(before, fitted, frame, options, rows[: len(rows) - room])
        rows = rows[len(rows) - room :]
    fitted = replace(fitted, kind="mode") if kept == "mode" else fitted
    return fitted, Recent(before, rows) if holds else None


def _held(rows: Rows) -> Rows:
    """A copy that owes nothing to the user's arrays, and that joins with any other."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight.copy()
    offset = np.zeros(len(rows)) if rows.offset is None else rows.offset.copy()
    design = Explicit(np.array(to_host(rows.design.matrix())), rows.design.profile.tail)
    return Rows(design, np.array(rows.target), weight, offset)


def _dataset(rows: Rows) -> Dataset:
    return Dataset(Memory(rows), rows.design.profile, len(rows), float(np.sum(rows.weight)))


def _discounted(model: Regression, multiplier: float) -> Regression:
    """The rows' part fades and the prior stays, so uncertainty never grows past the prior's."""
    if multiplier == 1:
        return model
    known, old = model.posterior, model.statistics
    posterior = GaussianPosterior(known.likelihood_approximation * multiplier, known.prior)
    pearson = old.pearson and old.pearson * multiplier
    statistics = replace(old, observations=old.observations * multiplier, pearson=pearson)
    return replace(model, posterior=posterior, statistics=statistics)


def _settled(
    before: Regression, now: Regression, frame: ModelFrame, options: Options, rows: Rows
) -> Regression:
    """`before`, with `rows` added as their sites in the present posterior."""
    data, present = _dataset(rows), now.posterior
    assert present.curvature
    target = following(before, frame, options, data.centred(before.centre)).target
    structure, earlier = target.plan.structure, target.earlier
    if earlier and isinstance(wide := earlier.curvature, LowRank):
        structure = present.curvature.structure
        earlier = replace(earlier, curvature=wide.as_structure(structure, data.profile.tail))
    target = replace(target, plan=replace(target.plan, structure=structure), earlier=earlier)
    covariance = present.inverse_hessian if now.kind in ("ep", "variational") else None
    matcher = Matcher(
        now.likelihood, now.dispersion, target.copies, present.mean, covariance, structure
    )
    both = swept(target, matcher, {})
    statistics = replace(
        before.statistics,
        n_rows=before.statistics.n_rows + len(rows),
        observations=before.statistics.observations + data.total_weight,
        pearson=2 * (both.quadratic.value - both.baseline) if target.dispersion else None,
    )
    posterior = replace(
        before.posterior, likelihood_approximation=both.quadratic * (1 / now.dispersion)
    )
    return replace(before, posterior=posterior, dispersion=now.dispersion, statistics=statistics)
