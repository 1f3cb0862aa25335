"""The loss on a working set of coordinates, with all the others at zero."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Floats, Selection, namespace
from oddsmith.designs import Mixed, Rows
from oddsmith.designs.selection import selected
from oddsmith.objectives import Dataset, HessianRequest, Loss
from oddsmith.solvers.plan import Plan
from oddsmith.solvers.proximal.norms import Norms
from oddsmith.solvers.proximal.quadratics import Columnwise, Gram, Model, Pairs
from oddsmith.sources.limits import require_memory
from oddsmith.sources.source import Memory, sum_blocks


@dataclass(frozen=True)
class Evaluation:
    point: Floats
    loss: float
    gradient: Floats
    whole: Floats | None  # the gradient of every coordinate, if all columns were read


class WorkingSet:
    """If its columns are few and the rows are in memory, they are `copied`, and no others are read.

    `size` counts all coordinates, as in a `Solution`.
    """

    def __init__(self, loss: Loss, plan: Plan, norms: Norms, size: int) -> None:
        self.norms, self.plan, self._size, data = norms, plan, size, loss.data
        width, likelihood = data.profile.width, loss.likelihood
        outputs, own = np.divmod(norms.index[norms.index < plan.outputs * width], width)
        columns, places = np.unique(np.append(0, own), return_inverse=True)
        pairs = Pairs(columns, outputs, places[1:])
        self._rows = rows = data.source.chunk if isinstance(data.source, Memory) else None
        many = gram_passes(plan, len(own)) > costs.GRAM_PASSES or len(own) ** 2 > costs.GRAM_CELLS
        by_row = likelihood.ancillary is None and not likelihood.within_sets
        self.model: Model
        self.copied, self.hessian_passes = False, 0.0
        if rows and isinstance(rows.design, Mixed) and many and by_row:
            self.model = Columnwise(norms, pairs, rows.design)
        else:
            require_memory(4 * len(own) ** 2, "The lasso's Hessian", "Use a higher rate.")
            if rows and 3 * len(columns) <= width:
                rows, self.copied = (
                    replace(rows, design=selected(rows.design, columns).compact()),
                    True,
                )
                data = Dataset(Memory(rows), rows.design.profile, data.n_rows, data.total_weight)
                pairs, own = replace(pairs, columns=np.arange(len(columns))), pairs.places
            self.model, plan = Gram(norms, pairs), replace(plan, profile=data.profile)
            # In a small problem every step costs the same, whatever it gathers.
            if (passes := gram_passes(plan, len(own))) * plan.pass_cost > costs.SMALL_PASS / 4:
                self.hessian_passes = math.inf if plan.quadratic else passes + 1
            if not plan.concave:  # the expected curvature is only a start for BFGS
                self.hessian_passes = max(self.hessian_passes, 100)
        self.loss, self._shape = replace(loss, data=data), (plan.outputs, data.profile.width)
        self._places = outputs * data.profile.width + own
        self.single = plan.profile.on_host and plan.concave and 0 < self.hessian_passes < math.inf

    def whole(self, point: Floats) -> Floats:
        whole = np.zeros(self._size)
        whole[self.norms.index] = point
        return whole

    def _split(self, point: Floats) -> tuple[Floats, Loss]:
        coefficients, ancillary = np.zeros(self._shape), point[len(self._places) :]
        coefficients.flat[self._places] = point[: len(self._places)]
        return coefficients, self.loss.with_ancillary(ancillary if len(ancillary) else None)

    def evaluate(self, point: Floats, renew: bool) -> Evaluation:
        """To `renew` is to give the model the Hessian there."""
        coefficients, loss = self._split(point)
        request = HessianRequest(self.model.structure, not self.plan.concave, self.single)
        expansion = loss.expand(coefficients, request if renew else None)[0]
        whole = expansion.gradient.ravel()
        gradient = whole[self._places]
        if border := expansion.border:
            gradient, whole = (np.append(part, border.gradient) for part in (gradient, whole))
        if not math.isfinite(expansion.value + gradient.sum()):
            return Evaluation(point, math.inf, gradient, None)
        if renew:
            self.model.renew(expansion, self.single)
        return Evaluation(point, expansion.value, gradient, None if self.copied else whole)

    def gradients(self, points: Sequence[Floats]) -> Floats:
        """Of every coordinate at several whole points, for one read of what was not copied."""
        coefficients, losses = zip(*(self._split(p[self.norms.index]) for p in points), strict=True)
        stacked, outputs = np.concatenate(coefficients), self.plan.outputs

        def block(both: _Both) -> Floats:
            a, rows = both.copied.predictor(stacked), both.whole
            slopes = [
                loss.likelihood.terms(a[k * outputs : (k + 1) * outputs, :], rows.target).gradient
                for k, loss in enumerate(losses)
            ]
            return rows.design.adjoint(rows.weighted(namespace(a).concat(slopes)))

        assert self._rows
        copy = self.loss.data.source
        assert isinstance(copy, Memory)
        size = self.plan.profile.block_rows(len(stacked))
        found = sum_blocks(block, size, _Both(copy.chunk, self._rows)).reshape(len(points), -1)
        return np.pad(found / self.loss.dispersion, [(0, 0), (0, self._size - found.shape[1])])


@dataclass(frozen=True)
class _Both:
    copied: Rows
    whole: Rows

    def __len__(self) -> int:
        return len(self.whole)

    def __getitem__(self, rows: Selection) -> "_Both":
        return _Both(self.copied[rows], self.whole[rows])


def gram_passes(plan: Plan, size: int) -> float:
    """The cost of the Hessian of `size` coordinates."""
    width, dense, sparse, *_ = plan.profile
    if sparse and plan.outputs == 1:
        dense = min(size, dense)
        sparse *= math.log(size + 1) / math.log(width + 1)  # as under Zipf's law
        row = sparse * (sparse / 2 + dense + 3) + dense**2 / 70
    else:
        row = 18 + size * (size / (200 if plan.outputs == 1 else 40) + plan.outputs**0.5)
    return (plan.n_rows * row + 4 * size**2) / plan.pass_cost
