"""What the three regressions share: fitting, updating, and the posterior."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from oddsmith.arrays import Array, Floats, namespace, to_device
from oddsmith.designs import Rows
from oddsmith.errors import InputError, notify
from oddsmith.estimators.base import Supervised, squeezed
from oddsmith.estimators.updating import IfUpdatable, NotUpdatableError, require_updatable
from oddsmith.features.formula import has_groups
from oddsmith.features.model_frame import ModelFrame, continued, learn_frame, read_frame
from oddsmith.features.target import Target
from oddsmith.likelihoods import Likelihood, Ordinal
from oddsmith.models import online
from oddsmith.models.fit import fit
from oddsmith.models.lasso.path import LassoPath
from oddsmith.models.options import Options
from oddsmith.models.posterior import Posterior
from oddsmith.models.predict import PerRow
from oddsmith.models.problem import build_problem
from oddsmith.models.regression import Regression
from oddsmith.models.thresholds import posterior_of
from oddsmith.sources.data_source import DataSource


def _require_same_classes(target: Target, classes: Any) -> None:
    everyone = list(range(len(target.names)))
    if classes is not None and sorted(map(target.position, classes)) != everyone:
        raise InputError("`classes` is not the same as on the first call.")


def _check_exposure(likelihood: Likelihood, exposure: Any) -> None:
    """Its logarithm is added to the predictor, which multiplies only a mean or a hazard."""
    link = getattr(getattr(likelihood, "clean", likelihood), "link", None)
    link = None if isinstance(likelihood, Ordinal) else link  # its predictor lowers the hazard
    if exposure is not None and not (link and link.name in ("log", "cloglog")):
        raise InputError(
            "An exposure multiplies the mean, which needs a log link, or for events cloglog. "
            "To add its logarithm to another link's predictor, pass that as `offset`."
        )


class BaseRegression(Supervised):
    prior: Any
    posterior: str
    bounds: Any
    errors: str | None
    weights: str
    solver: str
    tol: float | None
    max_iter: int | None
    forgetting: float
    random_state: Any

    _labels: bool | None = True
    _recent: online.Recent | None = None

    def _likelihood(self, frame: ModelFrame) -> Likelihood:
        raise NotImplementedError

    def _arranged(self, frame: ModelFrame) -> ModelFrame:
        """With the classes and the rows in the order that the likelihood needs."""
        return frame

    def _options(self, dispersion: float | str | None = 1.0) -> Options:
        return Options(
            prior=self.prior,
            posterior=self.posterior,
            solver=self.solver,
            tol=self.tol,
            max_iter=self.max_iter,
            errors=self.errors,
            weights=self.weights,
            forgetting=self.forgetting,
            dispersion=dispersion,
            random_state=self.random_state,
            bounds=self.bounds,
            grouped=isinstance(self.formula, str) and has_groups(self.formula),
        )

    def _check_groups(self, options: Options, groups: Any) -> None:
        """Under a prior, only sampling weights have robust errors."""
        if (groups is not None) != (options.errors == "cluster") and (
            groups is None or options.errors or (options.bayesian and options.weights != "sampling")
        ):
            raise InputError(
                "`groups` and errors='cluster' go together, with prior=None or 'jeffreys'. Under "
                "another prior, `groups` needs weights='sampling'."
            )

    def _for_survey(self, options: Options) -> Options:
        """Strata make the weights sampling weights, and the errors those of the design."""
        if self._request(self._labels).sets:
            raise InputError("A conditional model takes no `strata`. `groups` gives its sets.")
        if options.weights == "precision" or options.errors not in (None, "cluster"):
            raise InputError(
                "With `strata`, the weights are sampling weights and the errors are the design's, "
                "so leave `errors` and weights='precision' out."
            )
        return replace(options, weights="sampling", errors=None)

    def _earlier(self) -> Regression | None:
        """The model whose posterior is the prior, if there is one."""
        if not isinstance(self.prior, Posterior):
            return None
        model = self.prior.model
        request = self._request(self._labels, drops_by_default=model.schema.missing == "drop")
        return replace(model, schema=continued(model.schema, request))

    def _likelihood_for(self, frame: ModelFrame, roles: dict[str, Any]) -> Likelihood:
        likelihood = self._likelihood(frame)
        _check_exposure(likelihood, roles["exposure"])
        return likelihood

    def _per_row(
        self, X: Any, function: PerRow, labelled: bool = False, **roles: Any
    ) -> tuple[Array, ...]:
        self._check_new_exposure(roles.get("exposure"))
        return super()._per_row(X, function, labelled, **roles)

    def _check_new_exposure(self, exposure: Any) -> None:
        if exposure is not None and not self.model_.schema.has_offset:
            _check_exposure(self.model_.likelihood, exposure)

    def _carrying_on(
        self, earlier: Regression, data_source: DataSource, roles: dict[str, Any]
    ) -> ModelFrame:
        frame = read_frame(earlier.schema, data_source, roles)
        frame = replace(frame, schema=frame.schema.with_roles(roles))
        theirs, mine = earlier.likelihood.describe(), self._likelihood_for(frame, roles).describe()
        if theirs != mine:
            raise InputError(
                f"The earlier posterior is of another model: {theirs}, and not {mine}."
            )
        return frame

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        groups: Any = None,
        strata: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix, dataframe, path, glob, LazyFrame or Dask collection
        y : array-like or str
            The target. With a table, this and the rest may each be a column's name.
        sample_weight : array-like or str, optional
            Frequencies, unless the `weights` option says otherwise.
        offset, exposure : array-like or str, optional
            The offset is added to the linear predictor. The exposure multiplies the mean, under a
            log link, or the hazard under cloglog.
        groups : array-like or str, optional
            Clusters, for clustered standard errors. In a survey they are the sampling units.
        strata : array-like or str, optional
            A survey's strata. The units are nested in them, and are by default the rows.
        """
        options = self._options() if strata is None else self._for_survey(self._options())
        self._check_groups(options, groups)
        roles = {
            "y": y,
            "sample_weight": sample_weight,
            "offset": offset,
            "exposure": exposure,
            "groups": groups,
            "strata": strata,
        }
        with self._reading(X) as data_source:
            if earlier := self._earlier():
                require_updatable(self, earlier)
                earlier, frame = online.with_new_levels(
                    earlier, self._carrying_on(earlier, data_source, roles)
                )
                frame = self._arranged(frame)
                model = online.carried_on(earlier, online.following(earlier, frame, options))
            else:
                request = self._request(self._labels, not options.bayesian)
                request = replace(request, centre_products=options.automatic)
                frame = self._arranged(learn_frame(data_source, roles, request))
                model = fit(build_problem(frame, self._likelihood_for(frame, roles), options))
            self._adopt(model, data_source)
        return self

    @IfUpdatable
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Update the posterior with more rows: many, one or none.

        `classes` declares every label on the first call, if that batch lacks some. From no rows,
        an automatic prior is N(0, 1) on columns that the first rows standardise. After `fit`, the
        learnt prior stays as it is. Recent rows are held for refitting, in memory only.
        """
        options = self._options()
        if (
            self.prior == "jeffreys"
            or options.errors
            or options.weights != "frequency"
            or self.posterior == "mcmc"
        ):
            raise InputError(
                "`partial_fit` works with neither Firth's prior, `errors`, posterior='mcmc', nor "
                "other kinds of weights."
            )
        roles = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        model = self._fitted or self._earlier()
        require_updatable(self, model)
        if model and not model.statistics.n_rows:  # it knows only the classes, so it starts afresh
            classes = model.schema.target.classes if classes is None else classes
            model = None
        with self._reading(X) as data_source:
            if model:
                frame = self._carrying_on(model, data_source, roles)
                _require_same_classes(model.schema.target, classes)
            else:
                request = self._request(self._labels, not options.bayesian, classes, online=True)
                frame = learn_frame(data_source, roles, request)
                if getattr(frame.schema.encoder, "monotone", None):
                    raise NotUpdatableError
                if self.prior is None and not options.grouped:
                    self._adopt(
                        fit(build_problem(frame, self._likelihood_for(frame, roles), options)),
                        data_source,
                    )
                    return self
                model = online.begin(frame, self._likelihood_for(frame, roles), options)
            model, recent = online.update(model, self._recent, frame, options)
            self._adopt(model, data_source, recent)
        return self

    def _adopt(
        self, model: Regression, data_source: DataSource, recent: online.Recent | None = None
    ) -> None:
        self._fitted, self._recent, self.n_passes_ = model, recent, data_source.passes

    def __getstate__(self) -> dict[str, Any]:
        """Recent rows are training data, and stay out of a pickle."""
        return {name: value for name, value in super().__getstate__().items() if name != "_recent"}

    @property
    def posterior_(self) -> Posterior:
        views = self.model_.views  # so that what one access computes serves the next
        if "posterior" not in views:
            views["posterior"] = posterior_of(self.model_)
        return views["posterior"]  # type: ignore[no-any-return]

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column of `coef_`."""
        listed = self.posterior_.listed
        return [self.model_.schema.layout.names[j] for j in listed[listed > 0]]

    @property
    def coef_(self) -> Floats:
        posterior = self.posterior_
        return posterior.coefficients[:, posterior.listed[posterior.listed > 0]]

    @property
    def intercept_(self) -> Any:
        return self.posterior_.coefficients[:, 0].copy()

    @property
    def path_(self) -> LassoPath:
        """Under `Lasso`: the coefficients and the held-out loss at each rate."""
        views, path = self.model_.views, self.model_.path
        if path is None:
            raise AttributeError("Only a model with prior=Lasso(...) has a path.")
        if "path" not in views:
            intercepts, slopes = Posterior(self.model_).along_path()
            slopes = slopes.reshape(len(slopes), *self.coef_.shape)
            if not np.ndim(self.intercept_):  # an ordinal model's thresholds take its place
                intercepts = intercepts[:, 0] * (not hasattr(self, "thresholds_"))
            views["path"] = LassoPath(path.rates, slopes, intercepts, path.losses, path.chosen)
        return views["path"]  # type: ignore[no-any-return]

    @property
    def prior_precision_(self) -> Floats:
        """The prior's precision for each column of `coef_`, in the data's units."""
        listed = self.posterior_.listed
        return np.asarray(self.model_.prior_precision[listed[listed > 0]])

    @property
    def aliased_(self) -> list[str]:
        """The columns that were dropped because earlier ones determine them."""
        return [self.model_.schema.layout.names[j] for j in self.model_.statistics.dropped]

    @property
    def converged_(self) -> bool:
        return self.model_.statistics.stopped is None

    @property
    def history_(self) -> Floats:
        """The objective at the start and after each step."""
        return np.array(self.model_.statistics.history)

    @property
    def n_iter_(self) -> int:
        return max(1, len(self.history_) - 1)

    @property
    def log_likelihood_(self) -> float | None:
        return self.model_.statistics.log_likelihood  # type: ignore[no-any-return]

    @property
    def log_evidence_(self) -> float | None:
        """`None` without a prior, a covariance or convergence, and after `partial_fit`."""
        return self.model_.statistics.log_evidence  # type: ignore[no-any-return]

    def predict_latent(
        self, X: Any, offset: Any = None, exposure: Any = None
    ) -> tuple[Array, Array]:
        """The mean and standard deviation of each row's linear predictor."""
        latent = self.posterior_.latent
        mean, std = self._per_row(
            X, lambda rows: tuple(map(squeezed, latent(rows))), offset=offset, exposure=exposure
        )
        return mean, std

    def predict_interval(
        self, X: Any, level: float = 0.95, offset: Any = None, exposure: Any = None
    ) -> tuple[Array, Array]:
        """(lower, upper) for each row's mean, or for the probability of the event.

        Softmax gives a column for each class, unless it has an `event`.
        """
        model = self.model_
        model.quantile(level)
        if model.covariance is None:
            notify(
                "A model fitted with posterior='mode' has no uncertainty: "
                "both limits are its prediction."
            )
        target, event = model.schema.target, model.schema.target.event

        def block(rows: Rows) -> tuple[Array, Array]:
            lower, upper = model.interval(rows, level)
            if lower.shape[0] > 1:
                return (lower, upper) if event is None else (lower[event, :], upper[event, :])
            lower, upper = (lower, upper)[:: target.event_sign]
            return target.of_event(lower[0, :]), target.of_event(upper[0, :])

        lower, upper = self._per_row(X, block, offset=offset, exposure=exposure)
        return lower, upper

    def sample_predictions(
        self, X: Any, n: int = 1, random_state: Any = None, offset: Any = None, exposure: Any = None
    ) -> Array:
        """Predictions under `n` draws of the coefficients, for Thompson sampling.

        The shape is (n, rows) for a mean or the event's probability, and (n, rows, classes) for
        softmax. All rows share each draw, and each new level has its own.
        """
        model = self.model_
        if model.covariance is None:
            raise InputError("A model fitted with posterior='mode' has no posterior to draw from.")
        draws = model.sample(np.random.default_rng(random_state), n)

        def block(rows: Rows) -> tuple[Array]:
            a, means = model.predictor(rows), model.likelihood.mean(draws(rows))
            means = means.swapaxes(0, 1) if len(means) > 1 else means[0]
            return (model.schema.target.of_event(to_device(means, a)),)

        drawn = self._per_row(X, block, offset=offset, exposure=exposure)[0]
        return namespace(drawn).moveaxis(drawn, -1, 0)
