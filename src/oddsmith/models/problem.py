"""Setting a regression up: its data, its prior as a penalty, a start, and a plan to solve it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, beside, to_host
from oddsmith.bayes.dispersion import Dispersion
from oddsmith.bayes.gaussian import Gaussian
from oddsmith.bayes.learnt import HeavyTailed, LearntPrior, Relevance
from oddsmith.bayes.normal import Normal
from oddsmith.designs import Arrow, Layout, Role, Rows
from oddsmith.designs.base import Profile
from oddsmith.errors import InputError
from oddsmith.features.intake import Intake
from oddsmith.features.target import TargetSurvey
from oddsmith.inference.rank import aliased
from oddsmith.likelihoods import Binomial, Likelihood
from oddsmith.likelihoods.families import Gaussian as GaussianFamily
from oddsmith.likelihoods.links import LINKS
from oddsmith.models.data import centre_of, dataset
from oddsmith.models.options import Options
from oddsmith.models.regression import Shared
from oddsmith.objectives import Dataset, Gather, Loss, Objective, Penalty, Quadratic
from oddsmith.objectives.curvature import Curvature, Diagonal, Full, Kronecker, LowRank
from oddsmith.solvers import Plan
from oddsmith.sources.limits import require_memory

LARGEST_MATRIX = 4096
LARGEST_SOFTMAX = 2048


@dataclass
class Problem:
    intake: Intake
    options: Options
    objective: Objective
    centre: Floats
    start: Floats
    plan: Plan
    observations: float
    learnt: LearntPrior | None = None
    dispersion: Dispersion | None = None
    shared: Shared | None = None
    aliased: tuple[int, ...] = ()
    stretch: float = 0.0  # carried on from an earlier posterior

    @property
    def data(self) -> Dataset:
        return self.objective.loss.data

    @property
    def layout(self) -> Layout:
        return self.intake.schema.layout

    def feasible_start(self) -> Floats:
        """For when the intercept alone gives no valid mean: least squares on the linked target."""
        likelihood, target = self.objective.loss.likelihood, self.intake.require_rows()

        def linked(rows: Rows) -> Rows:
            means = (to_host(rows.target) + target.mean) / 2
            return replace(rows, target=beside(likelihood.predictor(means[None])[0], rows.target))

        data = replace(self.data, source=self.data.source.map(linked))
        held = Penalty(
            self.objective.penalty.mean,
            np.where(self.objective.penalty.precision < np.inf, 1e-9, np.inf),
        )
        fitted = Objective(Loss(data, GaussianFamily(LINKS["identity"])), held)
        here = fitted.evaluate(held.admit(self.start[:1]), Gather(self.plan.form))
        assert here.evidence.curvature
        return here.point - fitted.factor(here.evidence.curvature).solve(here.gradient)


def counts_rows(options: Options, target: TargetSurvey, likelihood: Likelihood) -> bool:
    """Whether a row is one observation whatever its weight. Binomial trials are not copies."""
    return options.weights != "frequency" or (
        target.fractional and isinstance(likelihood, Binomial)
    )


def weighted(intake: Intake, options: Options) -> Dataset:
    """Sampling weights are scaled to a mean of one."""
    target = intake.require_rows()
    return dataset(intake, target.weight / target.n_rows if options.weights == "sampling" else 1.0)


def null_point(intake: Intake, likelihood: Likelihood) -> Floats:
    """The intercept that fits the target's mean, and no slopes."""
    target, layout = intake.require_rows(), intake.schema.layout
    point = np.zeros((likelihood.outputs, layout.width))
    if layout.has_intercept:
        point[:, 0] = likelihood.predictor(intake.target_mean) - target.offset / target.weight
    return point


def pose(intake: Intake, likelihood: Likelihood, options: Options) -> Problem:
    target, layout, prior = intake.require_rows(), intake.schema.layout, options.prior
    data, start = weighted(intake, options), null_point(intake, likelihood)
    learns = isinstance(prior, str) and options.bayesian
    # A prior on the intercept is about the user's own origin, so then nothing is centred.
    placed = isinstance(prior, Gaussian) or (
        isinstance(prior, Normal) and prior.intercept_precision
    )
    movable = layout.numeric.copy()
    if learns:
        movable |= layout.roles == Role.PAIR
    else:
        movable[data.profile.dense :] = False
    centre = centre_of(data, layout, movable & (layout.has_intercept and not placed), exact=learns)
    data = data.centred(centre)

    learnt, shared, dropped = None, None, np.zeros(0, int)
    if learns:
        mean = float(intake.target_mean[-1])
        scale = likelihood.predictor_scale(mean, target.scatter / target.weight)
        learnt = (HeavyTailed if prior == "auto" else Relevance)(layout, data.moments, start, scale)
        penalty = learnt.penalty()
    elif isinstance(prior, Normal):
        penalty = prior.penalty(layout, likelihood.outputs)
        shared = shared_part(prior, penalty, layout)
    elif isinstance(prior, Gaussian):
        penalty = _from_gaussian(prior, layout, likelihood.outputs)
    else:
        _require_full(data.profile, likelihood.outputs, "Use a prior, such as the default.")
        penalty, dropped = flat_penalty(data, layout, likelihood.outputs)

    observations = target.n_rows if counts_rows(options, target, likelihood) else target.weight
    loss, dispersion = Loss(data, likelihood, options.dispersion or 1.0), None
    if options.dispersion is None:
        first = null_dispersion(intake, likelihood) * data.total_weight / observations
        # With about as many weights as rows, an exact fit is no evidence that there is no noise.
        guess = first / 10 if options.bayesian and 2 * layout.width > observations else 0.0
        loss = Loss(data, likelihood, first, track_pearson=True)
        dispersion = Dispersion(observations, 1e-12 * first, guess=guess)
    plan = plan_for(data, likelihood, options, choose_form(data, likelihood, options, penalty))
    objective = Objective(loss, penalty)
    return Problem(
        intake,
        options,
        objective,
        centre=centre,
        start=penalty.admit(start),
        plan=plan,
        observations=observations,
        learnt=learnt,
        dispersion=dispersion,
        shared=shared,
        aliased=tuple(dropped.tolist()),
    )


def plan_for(
    data: Dataset, likelihood: Likelihood, options: Options, form: type[Curvature]
) -> Plan:
    return Plan(
        data.profile,
        data.n_rows,
        slowness=data.source.slowness,
        outputs=likelihood.outputs,
        form=form,
        concave=likelihood.concave,
        quadratic=likelihood.quadratic,
        solver=options.solver,
        max_steps=options.max_iter,
        point_only=options.posterior in ("mode", "diagonal"),
    )


def flat_penalty(
    data: Dataset, layout: Layout, outputs: int, without: Any = False
) -> tuple[Penalty, Integers]:
    """No prior. Reference levels, aliased columns and those `without` are held at zero."""
    free = ~(layout.reference | layout.spare | without)
    free[0] = layout.has_intercept
    dropped = aliased(data, layout, free)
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
    if outputs > 1 or layout.spare.any() or len(prior.mean) != len(shown):
        raise InputError(
            f"As a prior, a plain Gaussian needs one value for each of the {len(shown)} weights, "
            "the intercept first, and a model with one predictor and no factors."
        )
    mean, matrix = np.zeros((1, layout.width)), np.zeros((layout.width,) * 2)
    mean[0, shown], matrix[np.ix_(shown, shown)] = prior.mean, np.linalg.inv(prior.covariance)
    earlier = Quadratic(mean, 0.0, np.zeros_like(mean), Full(Arrow.of(matrix)))
    return Penalty(mean, np.where(matrix.diagonal() > 0, 0, np.inf), earlier)


def null_dispersion(intake: Intake, likelihood: Likelihood) -> float:
    target = intake.require_rows()
    variance = getattr(likelihood, "variance", None)
    if variance is None:
        return 1.0
    spread = max(target.scatter / target.weight, 1e-13 * target.mean**2) or 1.0
    return float(spread / (variance(target.mean) or 1.0))


def _require_full(profile: Profile, outputs: int, remedy: str) -> None:
    require_memory(5 * Full.cells(profile, outputs, 0), "The full Hessian", remedy)


def choose_form(
    data: Dataset, likelihood: Likelihood, options: Options, penalty: Penalty
) -> type[Curvature]:
    """The exact curvature if it is of a modest size or is asked for, else the best that is."""
    profile, outputs, n_rows = data.profile, likelihood.outputs, data.n_rows
    head = profile.width - profile.tail
    if penalty.earlier and penalty.earlier.curvature:
        return type(penalty.earlier.curvature)
    few_rows = 1.5 * n_rows < head and n_rows <= LARGEST_MATRIX and n_rows * profile.width <= 2**26
    if (
        outputs == 1
        and few_rows
        and head > 100
        and likelihood.concave
        and penalty.precision[1:].all()
    ):
        return LowRank
    if outputs == 1:
        modest = head <= LARGEST_MATRIX and head * profile.width <= 2**25
    else:
        modest = (outputs - 1) * profile.width <= LARGEST_SOFTMAX
    if (
        modest
        or not options.bayesian
        or options.posterior in ("laplace", "ep")
        or options.solver == "newton"
    ):
        _require_full(
            profile, outputs, "posterior='auto' or 'diagonal', with solver='auto', would fit."
        )
        return Full
    require_memory(40 * outputs * profile.width, "The weights", "Use fewer columns or classes.")
    # Its eigenproblem soon outweighs all the passes over sparse rows.
    widest = LARGEST_MATRIX // 4 if profile.sparse else LARGEST_MATRIX
    return Kronecker if 1 < outputs <= LARGEST_MATRIX and profile.width <= widest else Diagonal
