"""Separation: a direction in which no row's loss rises and some row's falls.

A fit that converges properly proves that there is none, and pays nothing. One whose steps stay
long while their gain vanishes gives cause, and a linear program then decides from the rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats, Integers, Mask, to_device, to_host
from oddsmith.designs import Layout, Rows
from oddsmith.errors import SeparationError
from oddsmith.likelihoods import LabelNoise
from oddsmith.objectives import Loss
from oddsmith.objectives.constraints import Constraints
from oddsmith.solvers import Result

_ZERO = 1e-8
_ROWS_A_ROUND = 200
_MOST_MARGINS = 2000
_MOST_NAMED = 12


class SeparationWatch:
    """Watches a solver's steps. `classes` names the outputs, and `event` what a rise favours."""

    def __init__(
        self,
        loss: Loss,
        layout: Layout,
        free: Mask,
        classes: Sequence[str],
        constraints: Constraints | None = None,
    ) -> None:
        self.loss, self.layout, self.classes, self.constraints = loss, layout, classes, constraints
        # A reference level is in the span of the rest, and may be the one to name.
        self.usable = (free | layout.reference) & ~layout.unseen_level
        self.usable &= free | (constraints is None)  # constraints take it to be zero
        self.cleared = not loss.likelihood.separable

    def __call__(self, number: int, step: Floats, predicted_decrease: float) -> None:
        if self.cleared:
            return
        if predicted_decrease < 1e-5:
            self._decide(step)
        elif number in (5, 8, 12) and self.loss.data.n_rows > 50_000 and predicted_decrease < 1e3:
            # Each step towards infinity costs a pass, so try its few large entries early.
            size = np.abs(step).max(axis=0) * np.where(self.layout.numeric, self._spread(), 1)
            leading = self.usable & (size > 0.05)
            if 0 < leading.sum() <= 30:
                self._search(
                    leading | (self.usable & (self.layout.reference | (self.layout.term == 0)))
                )

    def conclude(self, result: Result) -> None:
        if not self.cleared:
            self._decide(result.step if result.converged else None)
        if isinstance(self.loss.likelihood, LabelNoise) and self._reach(result.step) > 0.1:
            raise SeparationError(
                "With label noise the likelihood has no maximum here: it keeps rising as the "
                "weights grow and every error is put down to noise. "
                "Use a prior, such as the default."
            )

    def _decide(self, step: Floats | None) -> None:
        if step is None or self._reach(step) > 0.1:
            self._search(self.usable)
        self.cleared = True

    def _spread(self) -> Floats:
        variance = self.loss.data.rough_moments.variance
        return np.sqrt(np.where(variance > 0, variance, 1))

    def _reach(self, step: Floats) -> float:
        """The most that `step` moves any row's predictor, or zero if that is plainly little."""
        data, moved = self.loss.data, np.abs(step).max(axis=0)
        if data.n_rows > 4000 and moved[0] < 0.01:
            variance, moved = data.rough_moments.variance[1:], moved[1:]
            if np.where(variance > 0, data.n_rows * variance * moved**2 < 0.01, moved == 0).all():
                return 0.0
        farthest = data.sweep(lambda rows: [np.abs(to_host(rows.design.apply(step))).max()])
        return float(np.max(farthest))

    def _search(self, usable: Mask) -> None:
        """Raise if there is a direction among these columns, naming each that there is."""
        program = _Program(self.loss, np.flatnonzero(usable), self._spread())
        if self.constraints:
            program.allow_only(self.constraints)
        found = dict[str, int]()
        for _ in range(_MOST_NAMED):
            if len(found) >= _MOST_NAMED or (direction := program.solve()) is None:
                break
            large = np.abs(direction) > 1e-6 * np.abs(direction[:, 1:]).max(initial=0)
            large[:, 0] &= not large[:, 1:].any()
            for k, j in zip(*np.nonzero(large), strict=True):
                name = self.layout.names[j] + (
                    f" for {self.classes[k]}" if len(direction) > 1 else ""
                )
                found[name] = int(np.sign(direction[k, j]))
        if found:
            runs = [f"{name} to {'+-'[sign < 0]}infinity" for name, sign in found.items()]
            more = ", and more" if len(runs) >= _MOST_NAMED else ""
            raise SeparationError(
                "The data are separated, so maximum likelihood has no answer: it would send "
                f"{', '.join(runs[:_MOST_NAMED])}{more}. Use the default prior='auto', or Firth's "
                "prior='jeffreys', or merge or drop those columns or levels.",
                found,
            )


class _Program:
    """Maximise the sum of the margins, with none negative and the 1-norm at most one.

    That norm picks a direction with few columns. Only margins that an answer violates become
    constraints, so the program stays small however long the table is. Margins that one direction
    has made positive do not count for the next, so each names a separation of its own.
    """

    def __init__(self, loss: Loss, columns: Integers, spread: Floats) -> None:
        self.data, self.likelihood, self.columns = loss.data, loss.likelihood, columns
        self.outputs, self.spread = loss.likelihood.outputs, np.where(columns, spread[columns], 1)
        self.size = self.outputs * len(columns)  # any ancillary parameters follow those unknowns
        self.constraints = [self.data.on_sample(_ROWS_A_ROUND, lambda s: s.source.sum(self._first))]
        self.found = np.zeros(self.constraints[0].shape[1])
        self.decreases = self._examine(self.found)[0]

    def allow_only(self, constraints: Constraints) -> None:
        """The directions that never reach a limit."""
        places = self.columns + self.data.profile.width * np.arange(self.outputs)[:, None]
        rows = constraints.matrix[:, places.ravel()] / np.tile(self.spread, self.outputs)
        rows = sparse.csr_array(rows)
        rows.resize(len(constraints), len(self.found))
        self.constraints += [
            rows[np.isfinite(constraints.lower)],
            -rows[np.isfinite(constraints.upper)],
        ]

    def _first(self, rows: Rows) -> Any:
        margins = self.likelihood.margin_matrix(to_host(rows.target))
        return self._constraints(rows, margins[:: margins.shape[0] // _MOST_MARGINS + 1])

    def _constraints(self, rows: Rows, margins: Any) -> Any:
        """Those margins of the rows, as functions of the unknowns."""
        margins, count = margins[np.flatnonzero(np.diff(margins.indptr))], len(rows)
        used = np.unique(margins.indices[margins.indices < self.outputs * count] % count)
        standardised = to_host(rows.design[used].matrix())[:, self.columns] / self.spread
        features = sparse.csr_array(standardised)
        parts = [margins[:, k * count + used] @ features for k in range(self.outputs)]
        return sparse.hstack([*parts, margins[:, self.outputs * count :]], "csr")

    def _examine(self, direction: Floats) -> tuple[Floats, list[Any]]:
        """The objective that `direction` would leave, and the margins that it violates most."""
        share, found = _ROWS_A_ROUND / self.data.n_rows, self.found

        def block(rows: Rows) -> tuple[Floats, list[Any]]:
            margins = self.likelihood.margin_matrix(to_host(rows.target))

            def along(unknowns: Floats) -> Any:
                point = np.zeros((self.outputs, rows.design.profile.width))
                point[:, self.columns] = (
                    unknowns[: self.size].reshape(self.outputs, -1) / self.spread
                )
                return margins @ np.append(to_host(rows.design.apply(point)), unknowns[self.size :])

            own = along(direction)
            pull, rest = np.split(
                (own + along(found) < _ZERO) @ margins, [self.outputs * len(rows)]
            )
            pull = rows.design.adjoint(to_device(pull.reshape(self.outputs, -1), rows.target))
            bad = np.flatnonzero(own < -_ZERO)
            bad = bad[np.argsort(own[bad])[: int(share * margins.shape[0]) + 2][:_MOST_MARGINS]]
            violated = [self._constraints(rows, margins[bad])] if len(bad) else []
            return np.append(pull[:, self.columns] / self.spread, rest), violated

        decreases, violated = self.data.sweep(block, outputs=self.outputs)
        return decreases, violated

    def solve(self) -> Floats | None:
        """The next direction, on standardised columns, if there is one."""
        from scipy.optimize import linprog

        norm = np.full(len(self.found), 0.01)
        norm[: self.size] = np.tile(np.where(self.columns, 1, 0.01), self.outputs)
        options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        for _ in range(200):
            margins = sparse.vstack(self.constraints)
            matrix = sparse.vstack([sparse.hstack([-margins, margins]), np.tile(norm, (1, 2))])
            limit = np.append(np.zeros(margins.shape[0]), 1)
            best = linprog(
                np.append(-self.decreases, self.decreases), matrix, limit, options=options
            )
            if not best.success or -best.fun < 100 * _ZERO:
                return None
            direction = np.subtract(*np.split(best.x, 2))
            decreases, violated = self._examine(direction)
            if not violated:
                self.decreases, self.found = decreases, self.found + direction
                scaled = np.zeros((self.outputs, self.data.profile.width))
                scaled[:, self.columns] = direction[: self.size].reshape(self.outputs, -1)
                return scaled
            self.constraints += violated
        return None
