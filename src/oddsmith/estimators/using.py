"""From a fitted regression to what is handed over: contributions, tables and new outcomes."""

import contextlib
import copy
import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from oddsmith.analysis import rating
from oddsmith.analysis.evaluation import Scored
from oddsmith.analysis.lookup import Listing
from oddsmith.analysis.table import Table
from oddsmith.arrays import Array, Floats, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.estimators.evaluating import Evaluating
from oddsmith.estimators.regression import BaseRegression
from oddsmith.features.batch import Batch
from oddsmith.models.contributions import Contributions
from oddsmith.models.options import choose, require_number
from oddsmith.models.simulation import Simulation, outcome_intervals, weights_shape_outcomes
from oddsmith.sources.source import Source


class UsedRegression(Evaluating, BaseRegression):
    @contextlib.contextmanager
    def _population(
        self, X: Any, supplied: Collection[str] = (), **roles: Any
    ) -> Iterator[Source[Batch]]:
        """Rows that need no target, with their weights if X has the column that `fit` was given."""
        schema = self.model_.schema
        self._check_new_exposure(roles.get("exposure"))
        with self._reading(X) as data_source:
            named = schema.reader.named.get("sample_weight")
            if roles["sample_weight"] is None and named in (data_source.columns or ()):
                roles["sample_weight"] = named
            reader, raws = schema.reading(data_source, roles, labelled=False, supplied=supplied)
            yield raws.map(reader.for_prediction)

    def _scored(self, X: Any, roles: Mapping[str, Any], *others: Any, **options: Any) -> Scored:
        if self.model_.likelihood.within_sets:
            raise InputError("A conditional model predicts only within sets. Use its `score`.")
        self._check_new_exposure(roles["exposure"])
        return super()._scored(X, roles, *others, **options)

    def contributions(
        self, X: Any, offset: Any = None, exposure: Any = None, label: Any = None
    ) -> Table:
        """A column for the base, for each term and for any offset. They add up to the linear score
        that plug-in predictions and exports use.

        The base is the average training row's score, and each term is measured from its average.
        Softmax has a score for each class: without a `label` or an `event`, the rows come once for
        each, with a column "class".
        """
        model = self.model_
        split, target = Contributions(model), model.schema.target
        mixes = np.eye(model.likelihood.outputs)[split.outputs(label)]

        def block(rows: Rows) -> tuple[Floats, ...]:
            offsets = np.zeros(len(rows)) if rows.offset is None else to_host(rows.offset)
            return target.event_sign * offsets, *(split(rows, mix) for mix in mixes)

        found = self._per_row(X, block, offset=offset, exposure=exposure)
        offsets, *parts = map(np.asarray, found)
        terms = parts[0].T if len(parts) == 1 else np.concatenate(parts).T
        values = [np.repeat(mixes @ split.base, len(offsets)), *terms]
        values += [offsets] * bool(model.schema.has_offset or offsets.any())
        columns = {"class": np.repeat(target.names, len(offsets))} if len(parts) > 1 else {}
        columns |= dict(zip(split.headings, values, strict=False))
        return Table(f"Contributions to the linear score of {target.name}", columns, repeated=0)

    def reasons(self, X: Any, top: int = 4, label: Any = None) -> Table:
        """The terms that raise each row's score most above the average row's, from `reason_1` on.

        They are those of `contributions`, and about the event. A term that does not raise the score
        is no reason, so the last may be empty. Softmax needs a `label` or an `event`.
        """
        require_number("top", top, 0, 1001, whole=True)
        split = Contributions(self.model_)
        output = split.output(label)

        def block(rows: Rows) -> tuple[Array]:
            return (split.reasons(rows, output, top),)

        (found,) = self._without_offsets()._per_row(X, block)
        names = np.array([*split.terms, ""], object)
        columns = {f"reason_{k}": names[own] for k, own in enumerate(np.asarray(found).T, start=1)}
        return Table("The most adverse terms", columns, repeated=0)

    def rate_table(
        self,
        X: Any,
        base: Mapping[str, Any] | None = None,
        grid: Mapping[str, Any] | None = None,
        fallbacks: bool = False,
        level: float = 0.95,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> rating.RatingTable:
        """A base rate, then each level's or band's exposure in `X`, relativity and interval.

        They multiply to the exported prediction, or under a logit link to its odds.

        Parameters
        ----------
        base : dict, optional
            The level or value of a term whose relativity is 1. By default that with most exposure.
        grid : dict, optional
            The values to list of a number that has no bands. By default all that are in `X`, or if
            those are over 100, rounded quantiles.
        fallbacks : bool
            List a new level and a missing value for every term, even where no row had one.
        """
        roles = {"sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        listing = Listing(base or {}, grid or {}, fallbacks)
        with self._population(X, **roles) as batches:
            return rating.rate_table(self.posterior_, batches, listing, level)

    def scorecard(
        self,
        X: Any,
        points: float = 600,
        odds: float = 50,
        pdo: float = 20,
        base: Mapping[str, Any] | None = None,
        grid: Mapping[str, Any] | None = None,
        fallbacks: bool = False,
        decimals: int | None = 0,
        sample_weight: Any = None,
    ) -> rating.RatingTable:
        """Base points, then the points of each level or band, with its count in `X`.

        A score of `points` means `odds` to 1 against the event, at an offset of zero, and every
        `pdo` points more double those odds. Points are rounded to `decimals`, unless that is None.
        `base`, `grid` and `fallbacks` are as in `rate_table`.
        """
        plain, scaling = self._without_offsets(), (points, odds, pdo)
        listing = Listing(base or {}, grid or {}, fallbacks)
        with plain._population(X, sample_weight=sample_weight) as batches:
            return rating.scorecard(plain.model_, batches, listing, scaling, decimals)

    def simulate(
        self,
        X: Any,
        n: int = 1,
        random_state: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Array:
        """`n` sets of new outcomes, with shape (n, rows). Classes come as their labels.

        Each set has one draw of the coefficients and of any learnt dispersion or shape.
        `sample_weight` is each row's trials, or its precision weight. By default those are read
        from the columns that `fit` was given, if `X` has them, and are otherwise 1.
        """
        require_number("n", n, whole=True)
        model, random = self.model_, np.random.default_rng(random_state)
        simulation = Simulation(model, random, n)
        with self._occasions(X, sample_weight, offset, exposure) as batches:
            parts = batches.enumerated().sum(simulation.of_chunk)
        outcomes = np.concatenate([np.zeros((n, 0), np.int8), *parts], axis=1)
        classes = model.schema.target.classes
        return outcomes if classes is None else classes[outcomes]

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        kind: str = "mean",
        sample_weight: Any = None,
    ) -> tuple[Array, Array]:
        """(lower, upper) for each row's mean, or for the probability of the event.

        Softmax gives a column for each class, unless it has an `event`. With `kind="outcome"` they
        are for a new value of a numeric target, and `sample_weight` is as in `simulate`.
        """
        choose("kind of interval", kind, ("mean", "outcome"))
        if kind == "mean":
            if sample_weight is not None:
                raise InputError("`sample_weight` has no effect on the interval of a mean.")
            return super().predict_interval(X, level, offset, exposure)
        model = self.model_
        model.quantile(level)
        if model.schema.target.classes is not None:
            raise InputError("A label has no interval. Use `predict_proba`, or `simulate`.")
        with self._occasions(X, sample_weight, offset, exposure) as batches:
            parts = batches.sum(functools.partial(outcome_intervals, model, level))
        lower, upper = np.concatenate([np.zeros((2, 0)), *parts], axis=1)
        return lower, upper

    @contextlib.contextmanager
    def _occasions(
        self, X: Any, sample_weight: Any, offset: Any, exposure: Any
    ) -> Iterator[Source[Batch]]:
        """Rows for new outcomes, with weights only if those are trials or precisions."""
        schema, has_weights = self.model_.schema, weights_shape_outcomes(self.model_)
        self._check_new_exposure(exposure)
        if sample_weight is not None and not has_weights:
            raise InputError(
                "`sample_weight` changes an outcome only as a proportion's trials, or under "
                "weights='precision'."
            )
        roles = {"sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        with self._reading(X) as data_source:
            columns, named = set(data_source.columns or ()), schema.reader.named
            if has_weights and sample_weight is None and named.get("sample_weight") in columns:
                roles["sample_weight"] = named["sample_weight"]
            counts = schema.reader.response[1:] and schema.reader.response  # as from cbind
            has_trials = bool(counts) and all(set(value.columns) <= columns for value in counts)
            reader, raws = schema.reading(data_source, roles, has_trials and sample_weight is None)
            yield raws.map(reader.for_prediction)

    def _without_offsets(self) -> Self:
        """For work that needs no offset, and so should not ask for one."""
        if not (model := self.model_).schema.has_offset:
            return self
        if "without offsets" not in model.views:
            model.views["without offsets"] = replace(
                model, schema=rating.without_offsets(model.schema)
            )
        plain = copy.copy(self)
        plain._fitted = model.views["without offsets"]
        return plain
