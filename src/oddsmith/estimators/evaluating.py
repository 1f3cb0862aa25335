"""Measuring any estimator on labelled rows."""

import functools
from collections.abc import Collection, Mapping
from typing import Any

from oddsmith.analysis import evaluation
from oddsmith.analysis.table import Table
from oddsmith.errors import InputError
from oddsmith.estimators.base import Supervised
from oddsmith.models.options import choose
from oddsmith.sources.threads import ThreadBudget


class Evaluating(Supervised):
    def evaluate(
        self,
        X: Any,
        by: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        method: str = "auto",
    ) -> Table:
        """Actual against expected, the loss, the deviance explained, AUC or Gini, and calibration.

        Parameters
        ----------
        by : str, list of str or array-like, optional
            One row for each value of these columns, which the model need not use. A number with
            many values is cut into bands. "prediction" groups the rows by that.
        y, sample_weight, offset, exposure : array-like or str, optional
            As in `fit`. Any that was a column then is read from that column again.
        method : "auto" or "plug_in"
            "plug_in" measures the exported prediction in full.
        """
        choose("method", method, ("auto", "plug_in"))
        by_prediction = isinstance(by, str) and by == evaluation.PREDICTION
        roles = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        roles["by"] = None if by_prediction else by
        rows = self._scored(X, roles, self.model_.schema.complete, method)
        with ThreadBudget(self.n_jobs):
            return evaluation.evaluate(rows, by_prediction)

    def _scored(
        self,
        X: Any,
        roles: Mapping[str, Any],
        complete: Collection[str] | None,
        method: str = "auto",
    ) -> evaluation.Scored:
        """Rows with a missing value in the `complete` columns are left out."""
        schema = self.model_.schema
        with self._reading(X) as data_source:
            if roles["y"] is None and "y" not in schema.reader.named:
                name = schema.target_column
                if name not in (data_source.columns or ()) or name in schema.columns:
                    raise InputError(f"X does not hold the target, {name!r}. Pass it as `y=`.")
                roles = {**roles, "y": name}
            reader, raws = schema.reading(data_source, roles, labelled=True)
            complete = complete and set(complete).difference(reader.absent)
            batches = raws.map(functools.partial(reader.for_fitting, complete=complete))
            return evaluation.scored(self.model_, batches, method)
