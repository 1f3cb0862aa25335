"""Carrying on from an earlier posterior: as the prior of a new fit, or one batch at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import to_host
from oddsmith.bayes.belief import Belief
from oddsmith.bayes.dispersion import Dispersion
from oddsmith.bayes.normal import Normal
from oddsmith.designs import Explicit, Rows
from oddsmith.errors import InputError
from oddsmith.features.intake import Intake
from oddsmith.likelihoods import Binomial, Likelihood
from oddsmith.models.fit import fit
from oddsmith.models.options import Options
from oddsmith.models.problem import (
    Problem,
    choose_form,
    null_dispersion,
    plan_for,
    shared_part,
    weighted,
)
from oddsmith.models.regression import Facts, Regression, Shared
from oddsmith.objectives import Dataset, Gather, Loss, Objective, Penalty, Quadratic
from oddsmith.objectives.curvature import LowRank
from oddsmith.sources.source import Memory

RECENT_ROWS = 1000
RECENT_CELLS = 2**18


@dataclass(frozen=True)
class Recent:
    """The last rows, still held, and the model as it would be without them. Never saved.

    A row's quadratic is only as good as the point at which it is taken. Fitting the last rows
    afresh each time lets theirs be taken late, when the weights are better known.
    """

    before: Regression
    rows: Rows


def following(
    earlier: Regression, intake: Intake, options: Options, data: Dataset | None = None
) -> Problem:
    """The problem of new rows, with what `earlier` knows as the prior."""
    belief, facts = earlier.belief, earlier.facts
    if belief.evidence.curvature is None:
        raise InputError("A model fitted with posterior='mode' has no posterior to carry on from.")
    data = data or weighted(intake, options).centred(earlier.centre)
    likelihood: Any = earlier.likelihood
    if likelihood.nuisance is not None:  # the earlier rows are not here to learn it from again
        likelihood = replace(likelihood, learnt=False)
    known = belief.evidence
    if isinstance(wide := known.curvature, LowRank):
        form = choose_form(
            replace(data, n_rows=data.n_rows + len(wide.root)), likelihood, options, belief.prior
        )
        known = replace(known, curvature=wide.as_form(form, data.profile.tail))
    assert known.curvature
    penalty = replace(belief.prior, earlier=known)
    estimated = options.dispersion is None
    loss = Loss(data, likelihood, options.dispersion or earlier.dispersion, estimated)
    dispersion = None
    if estimated:
        dispersion = Dispersion(
            facts.observations + data.total_weight, 1e-20 * earlier.dispersion, facts.pearson or 0.0
        )
    return Problem(
        intake,
        options,
        Objective(loss, penalty),
        centre=earlier.centre,
        start=belief.evidence.point,
        plan=plan_for(data, likelihood, options, type(known.curvature)),
        observations=data.total_weight,
        dispersion=dispersion,
        shared=earlier.shared,
        aliased=facts.aliased,
        stretch=_fading(earlier, facts.observations + data.total_weight),
    )


def _fading(model: Regression, observations: float) -> float:
    """Skew falls about as fast as rows are added."""
    return model.belief.stretch * min(1.0, model.facts.observations / observations)


def with_new_levels(model: Regression, intake: Intake) -> tuple[Regression, Intake]:
    """Give each level that is new in `intake` a weight of its own, with the prior of the spare."""
    intake, widening = intake.with_new_levels(model.bayesian)
    if not widening:
        return model, intake
    (origins, fresh), belief, schema = widening, model.belief, intake.schema
    prior = Penalty(belief.prior.mean[:, origins], belief.prior.precision[origins])
    evidence = belief.evidence.widened(widening.old, len(origins), schema.layout.tail)
    evidence.point[:, fresh] = prior.mean[:, fresh]
    shift = None if belief.shift is None else belief.shift[:, origins] * ~fresh
    belief = Belief(evidence, prior, shift=shift)
    shared = model.shared and Shared(model.shared.mean[origins], model.shared.variance[origins])
    centre = model.centre[origins]
    return replace(model, schema=schema, centre=centre, belief=belief, shared=shared), intake


def _starting_prior(intake: Intake, likelihood: Likelihood) -> Normal:
    """What "auto" and "ard" mean with too few rows to learn from. Under a link that keeps the
    target's units, the unit is the size of the first targets."""
    scale = 1.0
    if (target := intake.target) and not isinstance(likelihood, Binomial):
        scale = likelihood.predictor_scale(
            target.mean, target.mean**2 + target.scatter / target.weight
        )
    return Normal(precision=scale**-2, intercept_precision=0.1 * scale**-2)


def begin(intake: Intake, likelihood: Likelihood, options: Options) -> Regression:
    """A model that has seen no rows."""
    prior, layout, outputs = options.prior, intake.schema.layout, likelihood.outputs
    if likelihood.nuisance is not None:
        raise InputError(
            "`partial_fit` cannot learn a noise rate or a shape. "
            "Give its value, or call `fit` first."
        )
    if not isinstance(prior, Normal):
        prior = _starting_prior(intake, likelihood)
    elif not prior.intercept_precision:
        prior = replace(prior, intercept_precision=0.01)
    penalty, centre = prior.penalty(layout, outputs), np.zeros(layout.width)
    nothing = Explicit(np.zeros((1, layout.width)), layout.tail)
    many = Dataset(Memory(Rows(nothing)), nothing.profile, 2**62, 0.0)
    form = choose_form(many, likelihood, options, penalty)
    curvature = form.gather(nothing, likelihood.information(np.ones((outputs, 1))) * 0.0)
    evidence = penalty.earlier or Quadratic(
        penalty.mean, 0.0, np.zeros_like(penalty.mean), curvature
    )
    belief = Belief(evidence, Penalty(penalty.mean, penalty.precision))
    dispersion = options.dispersion or (
        null_dispersion(intake, likelihood) if intake.target else 1.0
    )
    return Regression(
        intake.schema,
        likelihood,
        centre,
        belief,
        kind="laplace",
        prior=prior.describe(),
        facts=Facts(n_rows=0, observations=0.0),
        dispersion=dispersion,
        shared=shared_part(prior, penalty, layout),
    )


def update(
    model: Regression, recent: Recent | None, intake: Intake, options: Options
) -> tuple[Regression, Recent | None]:
    """Add a batch. Everything seen before it is first discounted by `options.forgetting`."""
    if intake.target is None:
        return model, recent
    wider, intake = with_new_levels(model, intake)
    recent = recent if wider is model else None
    before = _discounted(recent.before if recent else wider, options.forgetting)
    data = weighted(intake, options).centred(before.centre)
    room = min(max(RECENT_ROWS, 3 * data.n_rows), RECENT_CELLS // data.profile.width)
    holds = (
        isinstance(data.source, Memory)
        and data.n_rows <= room
        and data.profile.on_host
        and options.posterior != "ep"
    )
    if recent and not holds:
        before, recent = _discounted(wider, options.forgetting), None
    if holds:
        rows = _held(data.source.chunk)  # type: ignore[attr-defined]
        if recent:
            rows = Rows.join(
                [replace(recent.rows, weight=recent.rows.weight * options.forgetting), rows]
            )
        data = _dataset(rows)
    wanted = "ep" if options.posterior == "ep" else "laplace"
    problem = following(before, intake, replace(options, posterior=wanted, errors=None), data)
    stretch = _fading(model, before.facts.observations + data.total_weight)
    fitted = fit(
        replace(problem, start=wider.belief.evidence.point, stretch=stretch), describe=False
    )
    facts = Facts(
        model.facts.n_rows + intake.require_rows().n_rows,
        before.facts.observations + data.total_weight,
        stopped=fitted.facts.stopped,
        history=fitted.facts.history,
        parameters=fitted.facts.parameters,
        pearson=fitted.facts.pearson,
        aliased=model.facts.aliased,
        on_edge=fitted.facts.on_edge,
    )
    kind = "mode" if options.posterior == "mode" else fitted.kind
    fitted = replace(fitted, facts=facts, prior=model.prior, kind=kind)
    if not holds:
        return fitted, None
    if len(rows) > room + room // 10:  # a tenth at a time, so that settling is rare
        before, rows = _settled(before, fitted, rows[: len(rows) - room]), rows[len(rows) - room :]
    return fitted, Recent(before, rows)


def _held(rows: Rows) -> Rows:
    """A copy that owes nothing to the user's arrays, and that joins with any other."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight.copy()
    offset = np.zeros(len(rows)) if rows.offset is None else rows.offset.copy()
    design = Explicit(np.array(to_host(rows.design.matrix())), rows.design.profile.tail)
    return Rows(design, np.array(rows.target), weight, offset)


def _dataset(rows: Rows) -> Dataset:
    return Dataset(Memory(rows), rows.design.profile, len(rows), float(np.sum(rows.weight)))


def _discounted(model: Regression, factor: float) -> Regression:
    """The rows' part fades and the prior stays, so uncertainty never grows past the prior's."""
    if factor == 1:
        return model
    facts = model.facts
    facts = replace(
        facts,
        observations=facts.observations * factor,
        pearson=facts.pearson and facts.pearson * factor,
    )
    return replace(
        model, belief=Belief(model.belief.evidence * factor, model.belief.prior), facts=facts
    )


def _settled(before: Regression, now: Regression, rows: Rows) -> Regression:
    """`before`, with `rows` added as their quadratic around the present weights."""
    data, known = _dataset(rows), before.belief.evidence * (before.dispersion / now.dispersion)
    if isinstance(wide := known.curvature, LowRank) and now.belief.evidence.curvature:
        known.curvature = wide.as_form(type(now.belief.evidence.curvature), data.profile.tail)
    assert known.curvature
    loss = Loss(data, now.likelihood, now.dispersion, now.facts.pearson is not None)
    expansion, pearson = loss.expand(
        now.belief.evidence.point, Gather(type(known.curvature), not now.likelihood.concave)
    )
    pearson += (before.facts.pearson or 0) + 2 * now.dispersion * (
        known.around(now.belief.evidence.point).value - known.value
    )
    facts = replace(
        before.facts,
        observations=before.facts.observations + data.total_weight,
        pearson=now.facts.pearson and pearson,
    )
    return replace(
        before,
        belief=Belief(expansion + known, before.belief.prior),
        dispersion=now.dispersion,
        facts=facts,
    )
