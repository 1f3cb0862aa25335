"""Random combinations of model, design, prior and bad input: a right answer or a clear error.

Set ODDSMITH_EXAMPLES for a longer run.
"""

import os
import warnings

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import oddsmith as od
from oddsmith.likelihoods.families import FAMILIES
from oddsmith.likelihoods.thresholds import THRESHOLDS

COLUMNS = {
    "normal": lambda r, n: r.standard_normal(n),
    "timestamp": lambda r, n: 1.7e9 + 1e5 * r.standard_normal(n),
    "tiny": lambda r, n: 1e-9 * r.standard_normal(n),
    "heavy": lambda r, n: r.standard_cauchy(n),
    "rare": lambda r, n: (np.arange(n) == 1) * 1.0,
    "constant": lambda r, n: np.full(n, 0.1),
    "zero": lambda r, n: np.zeros(n),
    "trend": lambda r, n: np.linspace(0, 1, n),
}
LINKS = {"binomial": list(THRESHOLDS)} | {name: family.links for name, family in FAMILIES.items()}


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def scenario(seed):
    random = np.random.default_rng(seed)
    n_rows = pick(random, 2, 3, 8, 30, 30, 200, 200, 3000)
    X = np.column_stack(
        [pick(random, *COLUMNS.values())(random, n_rows) for _ in range(pick(random, 1, 2, 4, 12))]
    )
    a = pick(random, 0, 1, 1, 50) * np.clip(
        (X[:, 0] - X[:, 0].mean()) / (X[:, 0].std() or 1), -3, 3
    )
    noisy, mean = (
        a + random.logistic(size=n_rows),
        np.exp(np.clip(a / 2, -4, 4)) * pick(random, 1, 1, 1e4),
    )
    options = {
        "prior": pick(random, "auto", "auto", "auto", None, None, "ard", "jeffreys", od.Normal()),
        "posterior": pick(random, "auto", "auto", "auto", "laplace", "ep", "diagonal", "mode"),
    }
    roles = {
        "sample_weight": pick(
            random, None, None, random.integers(0, 4, n_rows), random.exponential(size=n_rows)
        )
    }
    kind = pick(random, "logistic", "logistic", "softmax", "probit", "lda", "glm", "glm", "glm")
    y = np.digitize(noisy, [-0.7, 0.7] if kind in ("softmax", "lda") else [0])
    if kind == "lda":
        model = od.GaussianClassifier(
            pick(random, "shared", "per_class", "diagonal"), shrinkage=pick(random, "auto", 0, 1)
        )
    elif kind == "glm":
        family = pick(random, *LINKS)
        model = od.GLM(family, pick(random, None, *LINKS[family]), **options)
        counts, amounts = random.poisson(mean), random.gamma(2, mean)
        y = {
            "binomial": y,
            "gaussian": mean + noisy,
            "gamma": amounts,
            "inverse_gaussian": amounts,
        }.get(family, counts)
    else:
        estimator = od.ProbitRegression if kind == "probit" else od.LogisticRegression
        model = estimator(**options, label_noise=pick(random, None, None, None, 0.1, "auto"))
    if random.random() < 0.05:
        X[0, 0] = pick(random, np.nan, np.inf, 1e300)
    table = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(g=random.integers(0, pick(random, 1, 2, 9, 80), n_rows).astype(str))
    )
    gappy = table.mask(random.random(table.shape) < 0.1)
    return model, pick(random, X, X, sparse.csr_array(X), table, pl.from_pandas(gappy)), y, roles


def try_out(seed):
    """Returns what the fit warned of."""
    model, X, y, roles = scenario(seed)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", od.Notice)
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            model.fit(X, y, **roles)
            assert str(model.summary())
            outputs = [
                model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
            ]
            if hasattr(model, "posterior_"):
                lower, upper = model.predict_interval(X)
                assert (lower <= upper).all()
                outputs += [model.posterior_.mean, model.posterior_.std, *model.predict_latent(X)]
                outputs += [model.log_evidence_ or 0, model.log_likelihood_ or 0]
        except od.InputError as error:
            return [error]
    assert not any(np.isnan(values).any() for values in outputs)
    return [warning.message for warning in warned]


@settings(
    max_examples=int(os.environ.get("ODDSMITH_EXAMPLES", 150)),
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**32))
def test_every_outcome_is_an_answer_or_a_clear_error(seed):
    for complaint in try_out(seed):
        assert len(str(complaint).split()) >= 4
