"""A regression's posterior as users see it: in the data's units, in their order, with names."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Array, Floats, Integers, namespace, to_device
from oddsmith.designs import Explicit, Rows
from oddsmith.errors import TooLargeError
from oddsmith.features.encoder import TableEncoder
from oddsmith.models.recoding import against_references
from oddsmith.models.regression import Regression
from oddsmith.posterior.distribution import Gaussian
from oddsmith.priors.automatic import Kind

LARGEST_COVARIANCE = 12_000
_CELLS = 2**22


class Posterior(Gaussian):
    """The distribution of a fitted model's coefficients.

    The intercept comes first, and softmax goes class by class. It leaves out the reference levels
    of factors that have one, and without a prior also aliased columns and softmax's first class.
    It can be another fit's prior.

    Attributes
    ----------
    names : list of str
    mean, std : ndarray
    covariance : ndarray
        Refused beyond 12,000 coefficients. The rest always work.
    """

    def __init__(self, model: Regression) -> None:
        self.model, layout = model, model.schema.layout
        omitted = layout.reference & (not model.bayesian or bool(model.term_priors))
        if model.term_priors:
            omitted &= model.has_prior(Kind.WEAK) | (model.posterior.prior.precision == np.inf)
        self.listed = layout.shown[~omitted[layout.shown]]
        self.columns: Integers = np.setdiff1d(
            self.listed, model.statistics.aliased, assume_unique=True
        )
        self.has_reference = model.likelihood.outputs > 1 and not model.bayesian
        self.first = int(self.has_reference)

    @property
    def origin(self) -> float:
        """The model's predictor less the score that users see."""
        return 0.0

    def labels(self, columns: Integers) -> list[str]:
        """The names of some of its `columns`."""
        return [self.model.schema.layout.names[j] for j in columns]

    @functools.cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        schema = self.model.schema
        names = self.labels(self.columns)
        if self.model.likelihood.outputs == 1:
            return names
        return [f"{label}: {name}" for label in schema.target.names[self.first :] for name in names]

    @functools.cached_property
    def _recoding(self) -> Any:
        """From the design's columns to the user's own, if they differ by more than a centre."""
        model, encoder = self.model, self.model.schema.encoder
        matrix = encoder.to_reported
        if isinstance(encoder, TableEncoder) and encoder.factors and Kind.WEAK in model.term_priors:
            weak = [t for t, kind in enumerate(model.term_priors) if kind == Kind.WEAK]
            treatment = against_references(encoder, weak)
            return treatment if matrix is None else treatment @ matrix
        return matrix

    def uncentred(self, coefficients: Floats) -> Floats:
        """For shape (..., outputs, width). Under maximum likelihood this is all that users see."""
        first = coefficients[..., :1, :] if self.has_reference else 0
        coefficients = coefficients - first
        coefficients[..., 0] -= coefficients @ self.model.centre
        return coefficients

    def _recoded(self, raw: Floats) -> Floats:
        if self._recoding is None:
            return raw
        return np.asarray(raw.reshape(-1, raw.shape[-1]) @ self._recoding.T).reshape(raw.shape)

    def _flat(self, coefficients: Floats) -> Floats:
        return coefficients[..., self.first :, self.columns].reshape(*coefficients.shape[:-2], -1)

    def _reported(self, coefficients: Floats) -> Floats:
        shared = self.model.shared
        return self._recoded(self.uncentred(coefficients) + (shared.mean if shared else 0))

    @functools.cached_property
    def coefficients(self) -> Floats:
        return self._reported(self.model.coefficients)

    def along_path(self) -> tuple[Floats, Floats]:
        """The intercepts and the listed slopes at each of the lasso's rates."""
        assert self.model.path
        flat = self.model.path.coefficients.toarray()
        reported = self._reported(flat.reshape(len(flat), *self.model.posterior.mean.shape))
        return reported[..., 0], reported[..., self.listed[self.listed > 0]]

    @functools.cached_property
    def mean(self) -> Floats:  # type: ignore[override]
        return self._flat(self.coefficients)

    @functools.cached_property
    def std(self) -> Floats:
        if self._recoding is None and not self.has_reference:
            return np.sqrt(self._flat(self._raw_variances))
        return self.std_of(sparse.eye_array(len(self.mean), format="csr"))

    @functools.cached_property
    def covariance(self) -> Floats:
        if (size := len(self.mean)) > LARGEST_COVARIANCE:
            raise TooLargeError(
                f"The covariance of {size:,} coefficients would take {8e-9 * size**2:,.1f} GB. "
                "`std` and `sample` do not need it."
            )
        return self.covariance_of(sparse.eye_array(size, format="csr"))

    def covariance_of(self, combinations: Any) -> Floats:
        """That of the rows of a sparse matrix times the coefficients."""
        raw = sparse.csr_array(combinations) @ self._from_raw
        covariance = np.concatenate([self._times(part) @ raw.T for part in _chunks(raw)])
        return np.asarray((covariance + covariance.T) / 2)

    def std_of(self, combinations: Any, loadings: Any = None, common: Any = None) -> Floats:
        """The standard deviation of each row of `combinations` + `loadings` @ `common`, which are
        sparse, times the coefficients. What many rows have in common costs just one solve."""
        own = sparse.csr_array(combinations) @ self._from_raw
        if common is None:
            return np.sqrt(np.maximum(self._variances(own), 0))
        variances = self._variances(own) + self._cross_terms(own, loadings, common @ self._from_raw)
        return np.sqrt(np.maximum(variances, 0))

    # The raw coefficients are the model's own, on uncentred columns, flattened.

    def std_of_scores(self, matrix: Any) -> Floats:
        """The standard deviation of each row of a sparse matrix times the raw coefficients."""
        return np.sqrt(np.maximum(self._variances(sparse.csr_array(matrix)), 0))

    @functools.cached_property
    def _from_raw(self) -> Any:
        outputs, width = self.model.posterior.mean.shape
        within = sparse.eye_array(width, format="csr") if self._recoding is None else self._recoding
        within = sparse.csr_array(within)[self.columns]
        across = np.eye(outputs)[self.first :] - np.eye(outputs)[0] * self.has_reference
        return within if outputs == 1 else sparse.kron(across, within, format="csr")

    @functools.cached_property
    def _raw_variances(self) -> Floats:
        model, covariance = self.model, self.model.covariance
        if covariance is None:
            return np.zeros_like(model.posterior.mean)
        origin = -model.centre[None]
        origin[0, 0] = 1
        variances = covariance.variances().copy()
        variances[:, :1] = covariance.latent(Explicit(origin))
        variances += model.shared.variance if model.shared else 0
        return variances.clip(0)

    def _times(self, vectors: Floats) -> Floats:
        """Each row of `vectors` times the raw coefficients' covariance."""
        model = self.model
        if model.covariance is None:
            return np.zeros_like(vectors)
        wide = vectors.reshape(len(vectors), *model.posterior.mean.shape)
        product = model.covariance.solve(wide - wide[..., :1] * model.centre)
        product[..., 0] -= product @ model.centre
        if model.shared:
            product += wide.sum(axis=1, keepdims=True) * model.shared.variance
        return product.reshape(vectors.shape)

    def _variances(self, matrix: Any) -> Floats:
        """Of each row of a sparse matrix times the raw coefficients."""
        variances: Floats = matrix.power(2) @ self._raw_variances.ravel()
        if not len(mixed := np.flatnonzero(np.diff(matrix.indptr) > 1)):
            return variances
        rows = matrix[mixed]
        uses = np.bincount(rows.indices, minlength=rows.shape[1])
        hubs = np.flatnonzero(uses > 8)  # such as a reference level
        if 0 < len(hubs) < len(mixed) / 4:
            own = sparse.csr_array(rows.multiply(uses <= 8))
            own.eliminate_zeros()
            common = sparse.eye_array(len(uses), format="csr")[hubs]
            variances[mixed] = self._variances(own) + self._cross_terms(own, rows[:, hubs], common)
        else:
            variances[mixed] = np.concatenate(
                [(self._times(p) * p).sum(axis=1) for p in _chunks(rows)]
            )
        return variances

    def _cross_terms(self, own: Any, loadings: Any, common: Any) -> Floats:
        """What adding `loadings` @ `common` to the rows of `own` adds to their variances."""
        added, done, loadings = np.zeros(own.shape[0]), 0, sparse.csc_array(loadings)
        for part in _chunks(common):
            solved = self._times(part).T
            both = 2 * (own @ solved) + loadings @ (common @ solved)
            added += loadings[:, done : (done := done + len(part))].multiply(both).sum(axis=1)
        return added

    def sample(self, n: int = 1, random_state: Any = None) -> Floats:
        model, random = self.model, np.random.default_rng(random_state)
        if model.covariance is None:
            return np.tile(self.mean, (n, 1))
        return self.of_draws(model.posterior.sample(random, n), random)

    def of_draws(self, draws: Floats, random: np.random.Generator) -> Floats:
        """From draws in the model's coordinates. What all classes share is drawn from its prior."""
        reported = self._reported(draws)
        if shared := self.model.shared:
            noise = random.standard_normal((*draws.shape[:-2], 1, draws.shape[-1]))
            reported += noise * np.sqrt(shared.variance)
        return self._flat(reported)

    @functools.cached_property
    def chains(self) -> Floats | None:
        """A sampler's draws or a truncated Gaussian's, with shape (chains, draws, coefficients)."""
        draws = self.model.posterior.for_intervals
        return self.of_draws(draws.coefficients, np.random.default_rng(0)) if draws else None

    def latent(self, rows: Rows) -> tuple[Array, Array]:
        """The mean and standard deviation of the predictor that these coefficients give."""
        model, a = self.model, self.model.predictor(rows)
        xp, against = namespace(a), None
        if self.has_reference:
            against = to_device(np.eye(a.shape[0])[:, :1], a) * xp.ones_like(a)
            a = a - a[:1, :]
        variance = model.variance(rows, a, against)
        if model.shared:
            raw = rows.design.centred(-model.centre)
            a = a + raw.apply(model.shared.mean[None])
            variance = variance + raw.apply(
                model.shared.variance[None] * (model.kind != "mode"), squared=True
            )
        return a, xp.sqrt(variance)


def _chunks(matrix: Any) -> Iterator[Floats]:
    """A sparse matrix's rows, dense, a few million cells at a time."""
    matrix, step = sparse.csr_array(matrix), max(1, _CELLS // max(1, matrix.shape[1]))
    for start in range(0, max(1, matrix.shape[0]), step):
        yield matrix[start : start + step].toarray()
