"""An ordinal model's posterior as users see it: the thresholds, and then the coefficients."""

import functools
import itertools
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Array, Floats, Integers
from oddsmith.designs import Rows
from oddsmith.models.ordinal import OrdinalModel
from oddsmith.models.posterior import Posterior
from oddsmith.models.regression import Regression


class OrdinalPosterior(Posterior):
    """A threshold is its cut less the intercept, so each counts as the design's column 0. The raw
    coefficients end with the cuts. `plain` is the same posterior with an intercept instead."""

    model: OrdinalModel

    def __init__(self, model: OrdinalModel) -> None:
        super().__init__(model)
        self.plain, self.count = Posterior(model), len(model.likelihood.cuts)
        self.columns = np.append(np.zeros(self.count, int), self.plain.columns[1:])

    def labels(self, columns: Integers) -> list[str]:
        pairs = itertools.pairwise(self.model.schema.target.names)
        thresholds = ["|".join(pair) for pair in pairs] * (0 in columns)
        return thresholds + super().labels(columns[columns > 0])

    @property
    def origin(self) -> float:
        return float(self.plain.mean[0])

    def _with_thresholds(self, plain: Floats, shifts: Any = 0.0) -> Floats:
        thresholds = self.model.likelihood.cuts + shifts - plain[..., :1]
        return np.concatenate([thresholds, plain[..., 1:]], axis=-1)

    @functools.cached_property
    def mean(self) -> Floats:  # type: ignore[override]
        return self._with_thresholds(self.plain.mean)

    @functools.cached_property
    def std(self) -> Floats:
        thresholds = sparse.eye_array(self.count, len(self.columns))
        return np.append(self.std_of(thresholds), self.plain.std[1:])

    @functools.cached_property
    def _from_raw(self) -> Any:
        plain = self.plain._from_raw
        blocks = [[-plain[[0] * self.count], sparse.eye_array(self.count)], [plain[1:], None]]
        return sparse.block_array(blocks, format="csr")

    @functools.cached_property
    def _raw_variances(self) -> Floats:
        return np.append(self.plain._raw_variances, (self.model.cut_directions[1] ** 2).sum(axis=0))

    def std_of_scores(self, matrix: Any) -> Floats:
        return self.plain.std_of_scores(matrix)

    def _times(self, vectors: Floats) -> Floats:
        directions, moves = self.model.cut_directions
        directions = self.uncentred(directions)[:, 0]
        head, rest = np.split(vectors, [-self.count], axis=1)
        own = rest @ moves.T
        product = self.plain._times(head) + own @ directions
        return np.hstack([product, (head @ directions.T + own) @ moves])

    def sample(self, n: int = 1, random_state: Any = None) -> Floats:
        if self.model.covariance is None:
            return np.tile(self.mean, (n, 1))
        draws, shifts = self.model.sample_jointly(random := np.random.default_rng(random_state), n)
        return self._with_thresholds(self.plain.of_draws(draws, random), shifts)

    @functools.cached_property
    def chains(self) -> Floats | None:
        draws, plain = self.model.posterior.for_intervals, self.plain.chains
        if draws is None or draws.ancillary is None or plain is None:
            return None
        return self._with_thresholds(plain, self.model.shifts_of(draws))

    def latent(self, rows: Rows) -> tuple[Array, Array]:
        """The predictor that the thresholds are compared with, which has no intercept."""
        model = self.model
        intercept = self.plain._from_raw[[0]].toarray()[0]
        origin = intercept - model.centre * intercept[0]
        a = model.predictor(rows) - self.origin
        moved = rows.design.apply(model.covariance.solve(origin[None])) if model.covariance else 0
        variance = model.variance(rows, a) - 2 * moved + float(self.plain.std[0]) ** 2
        return a, abs(variance) ** 0.5


def posterior_of(model: Regression) -> Posterior:
    return OrdinalPosterior(model) if isinstance(model, OrdinalModel) else Posterior(model)
