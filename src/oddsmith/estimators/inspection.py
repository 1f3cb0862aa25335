"""The regressions' summaries, tests and diagnostics. A model keeps no rows, so these take them."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from oddsmith.analysis import contrasts, diagnostics, effects, refits
from oddsmith.analysis import groups as grouped
from oddsmith.analysis.diagnostics import LeaveOneOut
from oddsmith.analysis.draws import to_arviz
from oddsmith.analysis.summary import summarise
from oddsmith.analysis.table import Table
from oddsmith.arrays import Array
from oddsmith.estimators.using import UsedRegression
from oddsmith.features.model_frame import ModelFrame, read_frame
from oddsmith.models.options import choose


class InspectedRegression(UsedRegression):
    """Wherever rows are taken, `y`, `sample_weight`, `offset` and `exposure` are as in `fit`,
    and any that was a column's name then is read from that column again."""

    @contextlib.contextmanager
    def _rows(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, exposure: Any
    ) -> Iterator[ModelFrame]:
        roles = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        with self._reading(X) as data_source:
            yield read_frame(self.model_.schema, data_source, roles)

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

    def variance_components(self, level: float = 0.95) -> Table:
        """The standard deviations and correlations of the groups' effects, in the formula's order:
        each one's posterior median, with its interval."""
        return grouped.variance_components(self.model_, level)

    def group_effects(
        self, group: str | None = None, level: float = 0.95, ratios: bool = False
    ) -> Table:
        """Each level's effects, with intervals. `group` follows a bar in the formula, and is by
        default the first that does."""
        return grouped.group_effects(self.posterior_, group, level, ratios)

    def contrast(self, weights: Any, level: float = 0.95, ratios: bool = False) -> Table:
        """Linear combinations of `posterior_`, such as ``{"arm[b]": 1, "arm[c]": -1}``.

        `weights` is one such mapping, a list of them, or a matrix. Like the summary, the result is
        about the event.
        """
        return contrasts.contrast(self.posterior_, weights, level, ratios)

    def to_arviz(self, draws: int = 4000, random_state: Any = None) -> Any:
        """Draws for ArviZ, with the variable "coefficients" along the dimension "name".

        Under posterior="mcmc" they are the sampler's chains, with what else was learnt. Otherwise
        they are about `draws` independent ones, in four chains. It needs the `arviz` extra.
        """
        return to_arviz(self.posterior_, draws, random_state)

    def wald_tests(self) -> Table:
        """A test of each whole term that no other term contains: chi-square, or F where a
        dispersion or clustered errors were estimated."""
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
        with self._rows(X, y, sample_weight, offset, exposure) as frame:
            return refits.term_tests(self.posterior_, frame)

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
        with self._rows(X, y, sample_weight, offset, exposure) as frame:
            return refits.profile_intervals(self.posterior_, frame, level, names, ratios)

    def average_predictions(
        self,
        X: Any,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        weights: Any = None,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        random_state: Any = 0,
    ) -> Table:
        """The mean prediction over the rows of `X`, with its interval.

        Parameters
        ----------
        by : str, list of str or array-like, optional
            One average for each value of these columns, which the model need not use.
        at : dict, optional
            Give every row each of these values in turn, as in ``{"smoke": [0, 1]}``. The averages
            are then standardised to the other columns of `X`.
        weights : str or array-like, optional
            Such as a census's counts, to poststratify. By default the column that `fit` was given.
        random_state : int or Generator
            The seed of the draws that a posterior's interval comes from.
        """
        roles = {"by": by, "sample_weight": weights, "offset": offset, "exposure": exposure}
        scenarios = effects.scenarios_at(self.model_, {} if at is None else at)
        with self._population(X, at or (), **roles) as batches:
            return effects.average_predictions(self.model_, batches, scenarios, level, random_state)

    def marginal_effects(
        self,
        X: Any,
        columns: Sequence[str] | None = None,
        level: float = 0.95,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        by: Any = None,
        comparison: str = "difference",
        random_state: Any = 0,
    ) -> Table:
        """How the mean prediction over `X` changes with each column, through any term.

        `comparison` is "difference" or "ratio". `by` and `random_state` are as in
        `average_predictions`.
        """
        choose("comparison", comparison, ("difference", "ratio"))
        roles = {"by": by, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        columns = [columns] if isinstance(columns, str) else columns
        with self._population(X, **roles) as batches:
            return effects.marginal_effects(
                self.model_, batches, columns, comparison == "ratio", level, random_state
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
        with self._rows(X, y, sample_weight, offset, exposure) as frame:
            loss = refits.training_loss(self.model_, frame)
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
        with self._rows(X, y, sample_weight, offset, exposure) as frame:
            loss = refits.training_loss(self.model_, frame)
            return diagnostics.leave_one_out(self.model_, loss)
