"""Solving a long problem on a sample first, for a start and for what that shows of the rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats
from oddsmith.covariance import Full, IndefiniteError
from oddsmith.likelihoods import Likelihood
from oddsmith.objectives import Dataset, Loss, Objective, Penalty
from oddsmith.solvers.descent import Result, StartError
from oddsmith.solvers.joint import jointly
from oddsmith.solvers.plan import Plan, SampleStatistics


def warm_start(plan: Plan, objective: Objective, start: Floats) -> tuple[Plan, Objective, Floats]:
    """A better plan and start, where passes are dear enough to be worth saving. The objective comes
    back with a start for any ancillary parameters."""
    data, loss, penalty = objective.loss.data, objective.loss, objective.penalty
    if (
        plan.solver != "auto"
        or penalty.earlier
        or plan.pass_cost < costs.SMALL_PASS
        or plan.in_one_read
    ):
        return plan, objective, start
    size = max(min(plan.n_rows // 32, data.largest_sample), 8 * start.size, 2000)
    if 10 * size > plan.n_rows:
        sample_statistics = (
            None if plan.profile.sparse else data.on_sample(1000, SampleStatistics.at)
        )
        return replace(plan, sample_statistics=sample_statistics), objective, start
    sample_fit = _SampleFit(
        replace(plan, watch=None),
        loss.likelihood,
        loss.dispersion,
        penalty,
        start,
        data.total_weight,
    )
    informed, start, ancillary = data.on_sample(size, sample_fit)
    objective = replace(objective, loss=loss.with_ancillary(ancillary))
    return replace(informed, watch=plan.watch), objective, start


@dataclass
class _SampleFit:
    """The problem on a sample. It holds no rows, for on a cluster it travels to a worker."""

    plan: Plan
    likelihood: Likelihood
    dispersion: float
    penalty: Penalty
    start: Floats
    total_weight: float  # of all the rows

    def __call__(self, sample: Dataset) -> tuple[Plan, Floats, Floats | None]:
        plan, objective = (
            replace(self.plan, sample_statistics=SampleStatistics.at(sample)),
            self._objective(sample),
        )
        brief = replace(plan, n_rows=sample.n_rows, slowness=1, max_steps=15)
        row = sample.total_weight / sample.n_rows
        try:
            search = partial(Plan.minimise, tolerance=row * self.start.size / 20)
            result = jointly(search, brief, objective, self.start, row)  # it may lack a class
            slack = self._slack(plan, objective, result)
        except (StartError, IndefiniteError):
            return plan, self.start, None
        # A sample's fit can give an outlier a mean of exp(60), and a step undoes just exp(1).
        null = abs(result.history[0]) * self.dispersion / sample.total_weight
        ceiling = 100 * (null + 1) * self.total_weight
        return replace(plan, ceiling=ceiling, slack=slack), result.point, result.ancillary

    def _objective(self, sample: Dataset) -> Objective:
        """A prior worth a few rows gives the sample an optimum even if it is separated."""
        variance, row = sample.moments.variance, sample.total_weight / sample.n_rows
        information = self.likelihood.information(self.start[:, :1]).diagonal.mean()
        ridge = np.where(variance > 0, variance, 1) * 4 * row * information / self.dispersion
        ridge[0] = 0
        levels = ridge[sample.profile.dense :]  # a few rows of a level say less than none do
        np.maximum(levels, 10 * row, out=levels)
        return Objective(
            Loss(sample, self.likelihood, self.dispersion),
            Penalty(self.penalty.mean, self.penalty.precision + ridge),
        )

    def _slack(self, plan: Plan, objective: Objective, result: Result) -> float:
        """The gain of a step that moves the predictors by 0.003, along the least known weight.
        Only tame rows all move about alike."""
        wanted = not plan.point_only and plan.tolerance == costs.LOOSE and plan.outputs == 1
        smooth = self.likelihood.unbounded and plan.concave
        sample_statistics, curvature = plan.sample_statistics, result.curvature
        if not (
            wanted
            and smooth
            and sample_statistics
            and sample_statistics.low_leverage
            and isinstance(curvature, Full)
        ):
            return 0.0
        variances = objective.inverse(curvature).variances()[0]
        share = objective.loss.data.total_weight / self.total_weight
        widest = share * (variances * np.append(1, sample_statistics.variance[1:])).max()
        return float(min(1.0, 4e-6 / widest))
