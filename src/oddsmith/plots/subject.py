"""A fitted model as the plots see it: what it predicts, under which names, for which rows."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.analysis.evaluation import predictions
from oddsmith.arrays import Array, Floats, is_foreign, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.estimators.base import Supervised
from oddsmith.features.batch import Batch, matrix_of
from oddsmith.features.schema import Schema, announce, split_roles
from oddsmith.features.target import Target
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.predict import by_block, encoded
from oddsmith.models.regression import Regression
from oddsmith.plots.style import COLOURS
from oddsmith.sources.data_source import DataSource, open_source
from oddsmith.sources.raw import Raw, frame_of
from oddsmith.sources.threads import ThreadBudget


class NotApplicableError(InputError):
    """This kind of model has no such plot."""


class Subject:
    """`classes` is empty for a model of a mean, and for one of rows `in_sets`, which predicts odds
    ratios. A binomial GLM of numbers has two, "0" and "1"."""

    def __init__(self, model: Any) -> None:
        if not isinstance(model, Supervised):
            raise InputError(f"Plots are of oddsmith's models, and this is {type(model).__name__}.")
        self.record: Regression | Discriminant = model.model_
        self.n_jobs = model.n_jobs
        self.regression = self.record if isinstance(self.record, Regression) else None
        self.schema: Schema = self.record.schema
        self.target: Target = self.schema.target
        self.classes: list[str] = self.target.names
        self.event: int | None = self.target.event
        if not self.classes and self.regression and self.regression.has_classes:
            self.classes, self.event = ["0", "1"], 1
        self.in_sets = bool(self.regression and self.regression.likelihood.within_sets)
        if self.in_sets:
            self.classes, self.event = [], None

    def require_own_predictions(self) -> None:
        if self.in_sets:
            raise NotApplicableError(
                "This plot needs a prediction for a row by itself, and a conditional model has one "
                "only within a set. Try `coefficients` or `effect`."
            )

    def require_classes(self, plot: str) -> None:
        self.require_own_predictions()
        if not self.classes:
            raise NotApplicableError(
                f"{plot} is for classes, and this model predicts the mean of {self.target.name!r}. "
                "Try `calibration` or `effect`."
            )

    @property
    def has_intervals(self) -> bool:
        return bool(self.regression and self.regression.kind != "mode")

    def interval_note(self, level: float) -> str:
        return f"{100 * level:g}% intervals." if self.has_intervals else ""

    @property
    def outcome(self) -> str:
        """What is predicted, to follow "predicted" or "observed"."""
        name = self.target.name
        if self.in_sets:
            return f"odds ratio of {name} = {self.target.names[1]} to a typical row"
        if not self.classes:
            return f"mean {name}"
        if self.event is None:
            return f"probability of each {name}"
        return f"probability that {name} is {self.classes[self.event]}"

    @property
    def unit(self) -> str:
        """What to add to `outcome` where the offset is zero."""
        named = self.schema.reader.named
        if "exposure" in named or "exposure" in self.schema.given:
            return f", per unit of {named.get('exposure', 'exposure')}"
        return ", at zero offset" if self.schema.has_offset else ""

    def followed(self, importance: Floats) -> tuple[dict[int, int], str]:
        """The output that each series draws, and a note if some are passed over."""
        if not self.classes or self.event is not None:
            return {0: self.event or 0}, ""
        if len(self.classes) <= len(COLOURS):
            return {k: k for k in range(len(self.classes))}, ""
        chosen = np.sort(np.argsort(-importance, kind="stable")[: len(COLOURS)])
        return dict(enumerate(chosen.tolist())), f"{len(chosen)} of {len(self.classes):,} classes. "

    def read(self, X: Any, y: Any = None) -> Batch:
        """The features, and the target if there is one. Rows that lack it are then left out."""
        X, y = self._with_target(X, y)
        named, given = split_roles({"y": y}, DataSource(X, None))
        reader = replace(self.schema.reader, named=named, offsets=(), readings=self.schema.readings)
        return _some((reader.for_prediction if y is None else reader.for_fitting)(Raw(X, given)))

    def read_labelled(self, X: Any, y: Any, **roles: Any) -> Batch:
        """The rows that a fit would use. Their `groups` are their positions in `X`."""
        self.require_own_predictions()
        X, y = self._with_target(X, y)
        if y is None:
            raise InputError(f"X does not hold the target, {self.target.name!r}. Pass it as `y`.")
        data_source = DataSource(X, None)
        roles |= {"y": y, "groups": np.arange(X.shape[0])}
        reader, _ = self.schema.reading(data_source, roles, labelled=True)
        raw = Raw(X, split_roles(roles, data_source)[1])
        complete = self.schema.complete
        return _some(reader.for_fitting(raw, complete and complete.difference(reader.absent)))

    def _with_target(self, X: Any, y: Any) -> tuple[Any, Any]:
        if isinstance(X, str | os.PathLike) or type(open_source(X)) is not DataSource:
            raise InputError("Plots take rows that are in memory: an array or a dataframe.")
        if (frame := frame_of(X)) is None:
            return matrix_of(to_host(X) if is_foreign(X) else X), y
        name, features = self.schema.target_column, self.schema.reader.columns
        # A target that came without a name is called "y", and so may a feature be.
        if y is None and name in frame.columns and name not in (features or ()):
            y = name
        if features is None and isinstance(y, str) and y in frame.columns:
            return frame.drop(y).to_numpy(), frame.get_column(y)
        return frame, y

    def per_row(self, batch: Batch, function: Callable[[Rows], Array]) -> Floats:
        """Join what `function` gives for each block. The rows are its last axis."""
        with ThreadBudget(self.n_jobs):
            rows = encoded(self.record, batch, announce)
            return np.concatenate(by_block(self.record, function, rows), axis=-1)

    def expected(self, rows: Rows) -> Array:
        """Each class's probability, or the mean, as (outputs, rows)."""
        return predictions(self.record, rows)

    def band(self, rows: Rows, level: float) -> Array:
        """`expected` and its lower and upper limits, which are NaN if the model has none."""
        centre = self.expected(rows)
        if not (self.regression and self.has_intervals):
            return np.stack([centre, centre * np.nan, centre * np.nan])
        lower, upper = self.regression.interval(rows, level)
        if len(lower) < len(centre):
            lower, upper = np.vstack([1 - upper, lower]), np.vstack([1 - lower, upper])
        return np.stack([centre, lower, upper])

    def odds_ratios(self, rows: Rows, level: float, against: Floats) -> Floats:
        """The same for rows `in_sets`, against one row of the design."""
        model = self.regression
        assert model
        rows = rows.centred(against)
        a = rows.design.apply(model.coefficients)
        reach = model.quantile(level) * np.sqrt(model.variance(rows, a))
        reach = reach if self.has_intervals else reach * np.nan
        return np.asarray(np.exp([a, a - reach, a + reach]))


def _some(batch: Batch) -> Batch:
    if not len(batch):
        reasons = ", ".join(f"{count:,} have {why}" for why, count in batch.left_out.items())
        raise InputError(f"There are no rows to draw: {reasons or 'X is empty'}.")
    return batch
