"""The tuned path: choosing a curvature and a method from the shape of the problem."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats, to_host
from oddsmith.covariance import Diagonal, Full, Kronecker, LowRank, SparseStructure, Structure
from oddsmith.designs import Arrow
from oddsmith.designs.base import Profile
from oddsmith.objectives import Dataset, HessianRequest, Objective
from oddsmith.objectives.constraints import Constraints
from oddsmith.solvers.descent import Method, Result, Watch, minimise
from oddsmith.solvers.gradient import GradientDescent
from oddsmith.solvers.newton import Newton
from oddsmith.solvers.quasi_newton import Preconditioner, QuasiNewton


class SampleStatistics(NamedTuple):
    """A sample's dense columns. `low_leverage` is that all vary, and no row lies far out."""

    variance: Floats
    low_leverage: bool

    @classmethod
    def at(cls, sample: Dataset) -> "SampleStatistics | None":
        if sample.profile.sparse:
            return None
        if not (variance := sample.moments.variance)[1:].all():
            return cls(variance, False)
        whiten = np.append(0, 1 / variance[1:])[None] / len(variance)
        far = sample.sweep(lambda rows: [to_host(rows.design.apply(whiten, squared=True)).max()])
        return cls(variance, bool(max(far) < 2 + 60 / len(variance) ** 0.75))


@dataclass(frozen=True)
class Plan:
    """How to minimise objectives of one shape. `structure` is the best curvature to be formed.

    Costs are rough nanoseconds of one core. Only their ratios matter.
    """

    profile: Profile
    n_rows: int
    slowness: float
    outputs: int
    structure: Structure
    concave: bool = True
    quadratic: bool = False
    near_edge: bool = False  # of the link's range, where curvature changes at every step
    solver: str = "auto"
    max_steps: int | None = None
    tol: float | None = None  # as the user gave it
    row_weight: float = 1.0  # tiny weights make a small objective, but no easier a problem
    point_only: bool = False
    constraints: Constraints | None = None
    watch: Watch | None = None
    sample_statistics: SampleStatistics | None = None
    ceiling: float = np.inf  # on the loss at a start, at a dispersion of one
    slack: float = 0.0  # a Hessian this far above the optimum is as good as the optimum's

    @functools.cached_property
    def pass_cost(self) -> float:
        row = 20 * self.outputs + 0.6 * self.profile.dense * (1 + self.outputs / 6)
        row += 2 * self.profile.sparse * self.outputs
        return (4e4 + self.n_rows * row) * self.slowness

    def cost(self, structure: Structure, fraction: float = 1.0) -> float:
        """That of gathering and inverting a curvature, in passes."""
        (width, dense, sparse, tail, _), outputs = self.profile, self.outputs
        row = (0 if sparse else 18) + dense * (dense / 70 + 0.5) + sparse * (sparse / 2 + dense)
        gram = self.n_rows * fraction * row
        if structure is Diagonal:
            return 1.0
        if structure is LowRank:
            work = self.n_rows * width * (10 + self.n_rows / 12)
        elif isinstance(structure, SparseStructure):
            cells = structure.cells(self.profile, outputs, 0)
            work = structure.pattern.dimensions**2 * (5e4 + gram) + 20 * cells
        elif structure is Kronecker:
            work = (
                gram
                + self.n_rows * fraction * outputs**2 * (5 if outputs <= 16 else 0.05)
                + (width**3 + outputs**3) / 2
            )
        else:
            size = (outputs - 1) * width or width - tail
            work = max(1, outputs * (outputs - 1) / 2) * (2e4 + gram)
            work += size**2 * (size / 60 + 10 + tail / 20)
        return work / self.pass_cost

    @property
    def hessian_cost(self) -> float:
        return self.cost(self.structure) * self.pass_cost

    @property
    def tolerance(self) -> float:
        cost, limit = self.pass_cost / self.slowness, costs.SMALL_PASS * (2 - self.point_only)
        small = cost < limit and self.hessian_cost < costs.SMALL_HESSIAN and self.structure.exact
        # The curvature is gathered one step before the end, so that step must be tiny.
        default = costs.LOOSE if not small else 1e-7 if self.point_only else 1e-13
        return self.tol or default * min(1.0, self.row_weight)

    def schedule(self) -> list[Preconditioner]:
        """Curvatures from the cheapest that is worth having to the best."""

        def preconditioner(
            structure: Structure, fraction: float = 1.0, single: bool = True
        ) -> Preconditioner:
            # Looking for unusual rows costs half a pass, so tame data go without at first.
            variance = (
                self.sample_statistics.variance
                if self.sample_statistics and (schedule or not self.sample_statistics.low_leverage)
                else None
            )
            along = (
                structure is Kronecker
                and self.outputs <= 16
                and self.profile.width > 2 * self.outputs
            )
            gather = HessianRequest(structure, not self.concave, single, fraction, variance, along)
            return Preconditioner(gather, self.cost(structure, fraction))

        def fraction(structure: Structure, weights: int) -> float:
            """A sketch of m rows cuts the gap about m / weights times in each step."""
            least = 10 * weights / self.n_rows
            wanted = max(least, min(0.25 / self.cost(structure), 100 * least))
            # Rows are drawn on the host, which takes a device longer than using them all.
            return (
                wanted if wanted < 0.5 and self.sample_statistics and self.profile.on_host else 1.0
            )

        width, schedule = self.profile.width, []
        if self.structure is Kronecker or (
            self.structure is Full and self.outputs > 1 and self.cost(Full) > 3
        ):
            schedule += [preconditioner(Kronecker, fraction(Kronecker, width))] * 2
        if self.structure is Full:
            first = fraction(Full, width * self.outputs)
            schedule += [
                preconditioner(Full, share) for share in (first, first, 3 * first) if share < 0.5
            ]
            schedule += [preconditioner(Full)] * (
                2 if first == 1 else 1
            )  # the null model's is soon stale
        if self.structure.exact:
            schedule.append(preconditioner(self.structure, single=False))
        if not schedule or schedule[0].cost > 15:
            schedule[:0] = [preconditioner(Diagonal)] * 2
        return schedule

    @property
    def in_one_read(self) -> bool:
        """Whether the normal equations cost less than iterating would."""
        passes = 3 if self.point_only else 8
        return self.quadratic and self.structure is Full and self.cost(Full) < passes

    @property
    def _takes_newton(self) -> bool:
        if self.solver != "auto":
            return self.solver == "newton"
        # In a tiny problem every step costs the same, whatever it gathers.
        cheap = self.cost(self.structure) < (3 if self.pass_cost < 1e5 else 0.5)
        return self.in_one_read or (self.structure.exact and (cheap or self.near_edge))

    def method(self, objective: Objective, tolerance: float, after: Result | None) -> Method:
        if self.solver == "gradient":
            return GradientDescent(HessianRequest(self.structure, not self.concave), tolerance)
        if self._takes_newton:
            return Newton(HessianRequest(self.structure), self.point_only)
        schedule = self.schedule()
        if objective.penalty.earlier:  # its curvature can be added only to one of its own form
            schedule = [
                preconditioner
                for preconditioner in schedule
                if preconditioner.gather.structure is self.structure
            ]
        return QuasiNewton(schedule, after)

    def minimise(
        self, objective: Objective, start: Floats, tolerance: float, after: Result | None = None
    ) -> Result:
        method = self.method(objective, tolerance, after)
        steps = self.max_steps or method.max_steps
        ceiling = np.inf if after else self.ceiling / objective.loss.dispersion
        return minimise(objective, start, method, tolerance, steps, self.watch, ceiling)

    def finish(self, objective: Objective, result: Result, tolerance: float) -> Result:
        """End with the curvature at the optimum, and the last Newton step that it gives."""
        if self._takes_newton and result.last.expansion.curvature:
            return result
        gather = HessianRequest(
            self.structure,
            single=tolerance >= costs.LOOSE and self._single_will_do(objective, result),
        )
        if not (self.structure.exact and result.converged):
            last = objective.evaluate(result.point, replace(gather, expected=not self.concave))
            return replace(result, last=last, curvature=last.expansion.curvature)
        final = minimise(objective, result.point, Newton(gather), tolerance, 50)
        return replace(final, history=result.history[:-1] + final.history)

    def _single_will_do(self, objective: Objective, result: Result) -> bool:
        if not result.converged or self.profile.sparse or self.cost(self.structure) < 1:
            return False
        if isinstance(curvature := result.curvature, Kronecker):
            curvature = Full(Arrow.of(curvature.features / self.outputs))
        return isinstance(curvature, Full) and curvature.well_conditioned(
            objective.inverse(curvature)
        )
