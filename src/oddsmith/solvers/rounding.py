"""A long search over dense rows goes most of the way on a rounded copy, and ends on the rows."""

from dataclasses import replace

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats
from oddsmith.designs import Dense, Rows
from oddsmith.designs.rounded import Rounded
from oddsmith.objectives import Dataset, Evaluation, HessianRequest, Objective
from oddsmith.solvers.descent import Method, Result, minimise
from oddsmith.solvers.plan import Plan
from oddsmith.solvers.quasi_newton import QuasiNewton
from oddsmith.sources.source import Memory


class _RoundedRows(Dataset):
    def block_rows(self, result_cells: float = 0, outputs: int = 1) -> int:
        """Its products wait on arithmetic, so a block need not stay in cache between them."""
        return max(super().block_rows(result_cells, outputs), min(2**15, self.n_rows // 2 + 1))


class _WhileRough(Method):
    """A method, until it asks for a curvature in full precision."""

    def __init__(self, method: Method) -> None:
        self._method = method

    @property
    def gather(self) -> HessianRequest | None:  # type: ignore[override]
        return self._method.gather

    @property
    def needs_precision(self) -> bool:
        return bool(self.gather and not self.gather.single)

    def direction(self, objective: Objective, here: Evaluation) -> Floats:
        return self._method.direction(objective, here)

    def settled(
        self, objective: Objective, here: Evaluation, predicted_decrease: float, tolerance: float
    ) -> bool:
        near = self._method.settled(objective, here, predicted_decrease, tolerance)
        return near or self.needs_precision

    def recover(self) -> bool:
        return self._method.recover() and not self.needs_precision


def by_way_of_rounding(
    plan: Plan, objective: Objective, start: Floats, tolerance: float
) -> Result | None:
    """`None` where that would not pay. The test for stopping is passed on the rows themselves."""
    if tolerance > 100 * costs.LOOSE or not _is_long(plan, objective, start):
        return None
    method = plan.method(objective, tolerance, None)
    if not isinstance(method, QuasiNewton) or (early := _WhileRough(method)).needs_precision:
        return None
    if not (rounded := _rounded(plan, objective)):
        return None
    rough = minimise(rounded, start, early, tolerance, method.max_steps)
    method.carry_over()
    start = rough.last.point if early.needs_precision else rough.point
    result = minimise(objective, start, method, tolerance, method.max_steps)
    return replace(result, curvature=result.curvature or rough.curvature)


def _is_long(plan: Plan, objective: Objective, start: Floats) -> bool:
    """Whether it starts from nothing, and its passes are spent in reading wide rows from memory."""
    width, likelihood = plan.profile.width, objective.loss.likelihood
    large = width >= costs.ROUNDED_WIDTH and plan.n_rows * width >= costs.ROUNDED_CELLS
    plain = plan.outputs == 1 and likelihood.unbounded and likelihood.ancillary is None
    return large and plain and not (plan.watch or plan.max_steps or start[:, 1:].any())


def _rounded(plan: Plan, objective: Objective) -> Objective | None:
    data, sample = objective.loss.data, plan.sample_statistics
    if not (sample and plan.profile.on_host and isinstance(data.source, Memory)):
        return None
    rows = data.source.chunk
    if type(rows) is not Rows or type(rows.design) is not Dense:
        return None
    if (design := Rounded.of(rows.design, np.sqrt(sample.variance[1:]))) is None:
        return None
    source = Memory(replace(rows, design=design))
    rounded = _RoundedRows(source, data.profile, data.n_rows, data.total_weight)
    return replace(objective, loss=replace(objective.loss, data=rounded))
