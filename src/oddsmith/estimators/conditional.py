"""Conditional logistic regression: matched sets, and choices."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, NoReturn

import numpy as np
from sklearn.utils.metaestimators import available_if

from oddsmith.arrays import Array, Floats, is_foreign, to_host
from oddsmith.designs import Rows
from oddsmith.errors import InputError
from oddsmith.estimators.inspection import InspectedRegression
from oddsmith.features.batch import Batch
from oddsmith.features.joining import joined
from oddsmith.features.model_frame import ModelFrame, Request, read_frame
from oddsmith.features.schema import announce
from oddsmith.features.terms import UnseenValues
from oddsmith.likelihoods import Likelihood
from oddsmith.likelihoods.conditional import ConditionalLogit
from oddsmith.models import sets
from oddsmith.models.options import Options, choose, require_number


def _refused(name: str) -> Callable[..., NoReturn]:
    def method(self: Any, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            f"`{name}` needs a probability for a row by itself, and a conditional model has one "
            "only within a set. See `predict_proba`, `score` and `summary(ratios=True)`."
        )

    method.__doc__ = "Not for this model, whose rows have no probability by themselves."
    return method


class ConditionalLogisticRegression(InspectedRegression):
    """Which rows of each set are its events, given how many there are, with a posterior.

    It is for matched case-control studies, fixed-effect panels and discrete choice. `fit` needs
    `groups`, which name each row's set. The likelihood is exact for any number of events in a set.
    Whatever a set's rows share cancels, so there is no intercept.

    The options are those of `LogisticRegression`, but that `errors` is "observed" or "cluster",
    which takes each set as a cluster. A row's weight is that of its whole set.

    Examples
    --------
    >>> exposed, case = [[1], [0], [1], [0], [0], [1]], [1, 0, 1, 0, 1, 0]
    >>> model = ConditionalLogisticRegression(None).fit(exposed, case, groups=[1, 1, 2, 2, 3, 3])
    >>> np.exp(model.coef_).round(4)
    array([2.])
    """

    solver, forgetting = "auto", 1.0
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        prior: Any = "auto",
        *,
        posterior: str = "auto",
        formula: str | None = None,
        bounds: Any = None,
        event: Any = None,
        missing: str = "auto",
        categorical: Any = None,
        keep: Any = None,
        drop: Any = None,
        errors: str | None = None,
        weights: str = "frequency",
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.prior, self.posterior, self.formula, self.event = prior, posterior, formula, event
        self.bounds = bounds
        self.missing, self.categorical, self.keep, self.drop = missing, categorical, keep, drop
        self.errors, self.weights, self.tol, self.max_iter = errors, weights, tol, max_iter
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _request(self, *arguments: Any, **options: Any) -> Request:
        return replace(super()._request(*arguments, **options), event_last=True, sets=True)

    def _reading(self, X: Any) -> Any:
        return super()._reading(to_host(X) if is_foreign(X) else X)

    def _check_groups(self, options: Options, groups: Any) -> None:
        if groups is None:
            raise InputError("Give `groups`, with each row's matched set or choice.")
        if options.errors is not None:
            choose("kind of errors for sets", options.errors, ("observed", "cluster"))

    @contextlib.contextmanager
    def _rows(self, X: Any, *roles: Any) -> Iterator[ModelFrame]:
        """The training rows again, whose sets are read from the column that `fit` was given."""
        schema = self.model_.schema
        if (groups := schema.reader.named.get("groups")) is None:
            raise InputError("This needs the sets again, so fit a table with `groups` as a name.")
        given = dict(zip(("y", "sample_weight", "offset", "exposure"), roles, strict=True))
        with self._reading(X) as data_source:
            yield self._arranged(read_frame(schema, data_source, given | {"groups": groups}))

    def _arranged(self, frame: ModelFrame) -> ModelFrame:
        if len(names := frame.schema.target.names) > 2:
            raise InputError(
                f"The target has {len(names):,} classes. It should say whether each row is an "
                "event, so a choice needs a row for each of its alternatives."
            )
        if any(term.bar is not None for term in getattr(frame.schema.encoder, "terms", ())):
            raise InputError("A conditional model takes no (… | g) terms. `groups` gives its sets.")
        robust = self.errors == "cluster" or (self.weights == "sampling" and not self.errors)
        return sets.arranged(frame, clustered=robust)

    def _likelihood(self, frame: ModelFrame) -> Likelihood:
        return ConditionalLogit()

    @property
    def coef_(self) -> Floats:
        return np.asarray(super().coef_[0])

    @property
    def intercept_(self) -> float:
        """Each set's own cancels."""
        return 0.0

    def _in_sets(self, X: Any, groups: Any, offset: Any, **labelled: Any) -> Rows:
        """All the rows, with their sets numbered."""
        model, schema = self.model_, self.model_.schema
        if groups is None and (groups := schema.reader.named.get("groups")) is None:
            raise InputError("A row's probability depends on its set, so give `groups`.")

        def chunk(batch: Batch) -> tuple[Any, ...]:
            rows = schema.rows(batch, unseen := UnseenValues())
            return [rows[:]], [*batch.by.values()], unseen

        with self._reading(X) as data_source:
            by = groups if isinstance(groups, str) or hasattr(groups, "shape") else np.array(groups)
            roles = {"by": by, "offset": offset, **labelled}
            reader, raws = schema.reading(data_source, roles, bool(labelled))
            parts, labels, unseen = raws.map(reader.for_prediction).sum(chunk)
        schema.refuse(unseen, model.bayesian)
        announce(unseen)
        if (column := joined(labels)).has_missing:
            raise InputError("Some rows have no value for `groups`.")
        if not len(column):
            raise InputError("X has no rows, so there are no sets.")
        return replace(Rows.join(parts), groups=column.coded.values)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The linear score. The difference between two rows' is their log odds ratio."""
        model = self.model_
        return self._for_each_row(X, lambda rows: model.predictor(rows, True)[0], offset=offset)

    def predict_proba(
        self, X: Any, groups: Any = None, offset: Any = None, events: int = 1, method: str = "auto"
    ) -> Floats:
        """The probabilities that each row is not, and is, among the `events` of its set.

        `groups` is by default the column that `fit` was given. `method` may be "plug_in".
        """
        choose("method", method, ("auto", "plug_in"))
        require_number("events", events, whole=True)
        plug_in = method == "plug_in" or not self.model_.averages
        chances = sets.chances(self.model_, self._in_sets(X, groups, offset), events, plug_in)
        return np.column_stack([1 - chances, chances])

    def predict(self, X: Any, groups: Any = None, offset: Any = None, events: int = 1) -> Array:
        """The event's label for the rows that score highest in each set, and the other's else."""
        require_number("events", events, whole=True)
        rows = self._in_sets(X, groups, offset)
        leads = sets.within_sets(self.model_, rows, events, lambda own: own.target % 2, 16)
        return self.classes_[leads.astype(int)]

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> float:
        """The mean log probability of a set's events, over the sets that say something. It is of
        the plug-in score, and higher is better."""
        rows = self._in_sets(X, groups, offset, y=y, sample_weight=sample_weight)
        return sets.mean_log_likelihood(self.model_, rows)

    def sample_predictions(  # type: ignore[override]
        self, X: Any, n: int = 1, random_state: Any = None, groups: Any = None, offset: Any = None
    ) -> Floats:
        """Each row's probability of being its set's one event, under `n` draws: (n, rows)."""
        return self._drawn(self._in_sets(X, groups, offset), n, random_state, np.asarray)

    def predict_interval(  # type: ignore[override]
        self, X: Any, level: float = 0.95, groups: Any = None, offset: Any = None
    ) -> tuple[Floats, Floats]:
        """(lower, upper) for each row's probability of being its set's one event, from draws."""
        self.model_.quantile(level)
        rows, shares = self._in_sets(X, groups, offset), [(1 - level) / 2, (1 + level) / 2]
        lower, upper = self._drawn(rows, sets.MOST_DRAWS, 0, lambda p: np.quantile(p, shares, 0))
        return lower, upper

    def simulate(  # type: ignore[override]
        self, X: Any, n: int = 1, random_state: Any = None, groups: Any = None, offset: Any = None
    ) -> Array:
        """`n` draws of the labels, with one event in each set: (n, rows)."""
        require_number("n", n, whole=True)
        rows, random = self._in_sets(X, groups, offset), np.random.default_rng(random_state)
        return self.classes_[sets.simulated(self.model_, rows, random, n).astype(int)]

    def _drawn(self, rows: Rows, n: int, random_state: Any, reduce: Callable[..., Any]) -> Floats:
        if (model := self.model_).covariance is None:
            raise InputError("A model fitted with posterior='mode' has no posterior to draw from.")
        require_number("n", n, whole=True)
        drawn = model.sample(np.random.default_rng(random_state), n)

        def block(own: Rows) -> Any:
            return reduce(sets.chances_under(model, drawn(own)[0], own))

        return sets.within_sets(model, rows, 1, block, n)

    partial_fit = available_if(lambda _: False)(InspectedRegression.partial_fit)
    average_predictions = _refused("average_predictions")
    marginal_effects = _refused("marginal_effects")
    evaluate = _refused("evaluate")
    scorecard = _refused("scorecard")
    residuals = _refused("residuals")
    influence = _refused("influence")
    leave_one_out = _refused("leave_one_out")
