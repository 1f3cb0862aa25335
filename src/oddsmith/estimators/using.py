"""From a fitted regression to what is handed over: contributions, tables and new outcomes."""

import contextlib
import copy
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from oddsmith.analysis import rating
from oddsmith.analysis.table import Table
from oddsmith.arrays import Array, Floats, to_host
from oddsmith.designs import Rows
from oddsmith.estimators.evaluating import Evaluating
from oddsmith.estimators.regression import BaseRegression
from oddsmith.features.batch import Batch
from oddsmith.models.contributions import Contributions
from oddsmith.models.options import require_number
from oddsmith.sources.source import Source


class UsedRegression(Evaluating, BaseRegression):
    @contextlib.contextmanager
    def _population(
        self, X: Any, supplied: Collection[str] = (), **roles: Any
    ) -> Iterator[Source[Batch]]:
        """Rows that need no target, with their weights if X has the column that `fit` was given."""
        schema = self.model_.schema
        with self._reading(X) as data_source:
            named = schema.reader.named.get("sample_weight")
            if roles["sample_weight"] is None and named in (data_source.columns or ()):
                roles["sample_weight"] = named
            reader, raws = schema.reading(data_source, roles, labelled=False, supplied=supplied)
            yield raws.map(reader.for_prediction)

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
        outputs = split.outputs(label)

        def block(rows: Rows) -> tuple[Floats, ...]:
            offsets = np.zeros(len(rows)) if rows.offset is None else to_host(rows.offset)
            return target.event_sign * offsets, *(split(rows, k) for k in outputs)

        found = self._per_row(X, block, offset=offset, exposure=exposure)
        offsets, *parts = map(np.asarray, found)
        terms = parts[0].T if len(parts) == 1 else np.concatenate(parts).T
        columns: dict[str, Any] = {"base": np.repeat(split.base[outputs], len(offsets))}
        if len(parts) > 1:
            columns = {"class": np.repeat(target.names, len(offsets))} | columns
        last = {"offset": offsets} if model.schema.has_offset or offsets.any() else {}
        names = [f"{name} (term)" if name in columns | last else name for name in split.terms]
        columns |= dict(zip(names, terms, strict=True)) | last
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
        """
        roles = {"sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        with self._population(X, **roles) as batches:
            return rating.rate_table(self.posterior_, batches, base or {}, grid or {}, level)

    def scorecard(
        self,
        X: Any,
        points: float = 600,
        odds: float = 50,
        pdo: float = 20,
        base: Mapping[str, Any] | None = None,
        grid: Mapping[str, Any] | None = None,
        decimals: int | None = 0,
        sample_weight: Any = None,
    ) -> rating.RatingTable:
        """Base points, then the points of each level or band, with its count in `X`.

        A score of `points` means `odds` to 1 against the event, at an offset of zero, and every
        `pdo` points more double those odds. Points are rounded to `decimals`, unless that is None.
        `base` and `grid` are as in `rate_table`.
        """
        plain, scaling = self._without_offsets(), (points, odds, pdo)
        with plain._population(X, sample_weight=sample_weight) as batches:
            return rating.scorecard(
                plain.model_, batches, base or {}, grid or {}, scaling, decimals
            )

    def _without_offsets(self) -> Self:
        """For work that needs no offset, and so should not ask for one."""
        if not (model := self.model_).schema.has_offset:
            return self
        plain = copy.copy(self)
        plain._fitted = replace(model, schema=rating.without_offsets(model.schema))
        return plain
