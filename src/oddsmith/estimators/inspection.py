"""The regressions' summaries, tests and diagnostics. A model keeps no rows, so these take them."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from oddsmith.analysis import contrasts, diagnostics, effects, refits
from oddsmith.analysis.diagnostics import LeaveOneOut
from oddsmith.analysis.summary import summarise
from oddsmith.analysis.table import Table
from oddsmith.arrays import Array
from oddsmith.estimators.regression import BaseRegression
from oddsmith.features.intake import Intake, take_more
from oddsmith.models.options import choose


class InspectedRegression(BaseRegression):
    """Wherever rows are taken, `y`, `sample_weight`, `offset` and `exposure` are as in `fit`,
    and any that was a column's name then is read from that column again."""

    @contextlib.contextmanager
    def _rows(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, exposure: Any
    ) -> Iterator[Intake]:
        roles = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        with self._reading(X) as supply:
            yield take_more(self.model_.schema, supply, roles)

    def summary(self, level: float = 0.95, ratios: bool = False, reference: Any = None) -> Table:
        """The coefficients with their intervals, under a head that describes the fit.

        Parameters
        ----------
        level : float
            That of the intervals.
        ratios : bool
            Odds, risk or rate ratios, each level against its factor's reference.
        reference : label, optional
            For softmax, the class that the others are compared with.
        """
        return summarise(self.posterior_, level, ratios, reference)

    def contrast(self, weights: Any, level: float = 0.95, ratios: bool = False) -> Table:
        """Linear combinations of `posterior_`, such as ``{"arm[b]": 1, "arm[c]": -1}``.

        `weights` is one such mapping, a list of them, or a matrix. Like the summary, the result is
        about the event.
        """
        return contrasts.contrast(self.posterior_, weights, level, ratios)

    def wald_tests(self) -> Table:
        """A chi-square test of each whole term that no other term contains."""
        return refits.term_tests(self.posterior_, None)

    def likelihood_ratio_tests(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Table:
        """Refit the training rows without each such term, as R's `drop1` does."""
        with self._rows(X, y, sample_weight, offset, exposure) as intake:
            return refits.term_tests(self.posterior_, intake)

    def profile_intervals(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        level: float = 0.95,
        names: Sequence[str] | None = None,
        ratios: bool = False,
    ) -> Table:
        """Profile-likelihood intervals from the training rows, penalised under Firth's prior."""
        with self._rows(X, y, sample_weight, offset, exposure) as intake:
            return refits.profile_intervals(self.posterior_, intake, level, names, ratios)

    def marginal_effects(
        self,
        X: Any,
        columns: Sequence[str] | None = None,
        level: float = 0.95,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Table:
        """How the mean prediction over `X` changes with each column, through any term."""
        roles = {"sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        with self._reading(X) as supply:
            reader, raws = self.model_.schema.reading(supply, roles, labelled=False)
            columns = [columns] if isinstance(columns, str) else columns
            return effects.marginal_effects(
                self.model_, raws.map(reader.for_prediction), columns, level
            )

    def residuals(
        self,
        X: Any,
        y: Any = None,
        kind: str = "deviance",
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Array:
        """Deviance, Pearson or response residuals, one for each row."""
        choose("kind of residual", kind, ("deviance", "pearson", "response"))
        block = functools.partial(diagnostics.residuals, self.model_, kind=kind)
        roles = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        return self._for_each_row(X, block, labelled=True, **roles)

    def influence(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Table:
        """The `leverage` and `cooks_distance` of each training row that was used."""
        with self._rows(X, y, sample_weight, offset, exposure) as intake:
            loss = refits.training_loss(self.model_, intake)
            return Table("Influence", diagnostics.influence(self.model_, loss))

    def leave_one_out(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> LeaveOneOut:
        """Each used training row's prediction by the model without it, with no refitting."""
        with self._rows(X, y, sample_weight, offset, exposure) as intake:
            loss = refits.training_loss(self.model_, intake)
            return diagnostics.leave_one_out(self.model_, loss)
