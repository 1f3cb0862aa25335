"""Large problems of awkward kinds end within the tolerance, as judged by plain NumPy."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import LogisticRegression as Peer
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import oddsmith as od


def problem(kind, n_rows=120_000, width=40):
    random = np.random.default_rng(len(kind))
    X = random.standard_normal((n_rows, width))
    weights, level = random.standard_normal(width) / np.sqrt(width), 0
    if kind == "rare columns":
        X[:, :15] = random.random((n_rows, 15)) < np.geomspace(1e-5, 1e-3, 15)
        weights[:15] = 3
    elif kind == "heavy tails":
        X = random.standard_t(1.5, X.shape)
    elif kind == "correlated":
        X = 0.01 * X + X[:, :1]
    elif kind == "rare events":
        level = -7
    elif kind == "nearly separable":
        weights *= 100
    y = X @ weights + level + random.logistic(size=n_rows) > 0
    order = np.argsort(y) if kind == "sorted" else slice(None)
    return X[order], y[order]


KINDS = [
    "plain",
    "sorted",
    "rare columns",
    "heavy tails",
    "correlated",
    "rare events",
    "nearly separable",
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("posterior", ["mode", "laplace"])
def test_within_the_tolerance(kind, posterior):
    X, y = problem(kind)
    model = od.LogisticRegression(od.Normal(precision=0.5), posterior=posterior).fit(X, y)
    features, weights = np.column_stack([np.ones(len(y)), X]), model.posterior_.mean
    prior, a = np.append(0, np.full(X.shape[1], 0.5)), features @ weights
    p = special.expit(a)
    gradient, hessian = (
        features.T @ (p - y) + prior * weights,
        features.T * (p * (1 - p)) @ features + np.diag(prior),
    )
    assert gradient @ np.linalg.solve(hessian, gradient) / 2 < (
        1e-3 if posterior == "mode" else 1e-6
    )
    assert_allclose(model.log_likelihood_, -(np.logaddexp(0, a) - y * a).sum(), atol=0.005)
    if posterior == "laplace":
        assert_allclose(model.posterior_.std**2, np.linalg.inv(hessian).diagonal(), rtol=0.01)


@pytest.mark.parametrize("noise", [1.0, 1e-7])
@pytest.mark.parametrize("apart", [1.0, 1e-4])
def test_least_squares_keeps_the_digits_of_an_orthogonal_solver(noise, apart):
    random = np.random.default_rng(0)
    X, weight = random.standard_normal((60_000, 8)), random.integers(1, 4, 60_000)
    y = X @ random.standard_normal(8) + 5 + noise * random.standard_normal(len(X))
    X[:, 1] = X[:, 0] + apart * X[:, 1]
    root = np.sqrt(weight)
    scaled = np.column_stack([root, X * root[:, None]])
    expected, (residual,), *_ = np.linalg.lstsq(scaled, y * root)
    model = od.GLM(prior=None).fit(X, y, sample_weight=weight)
    assert np.abs(model.posterior_.mean - expected).max() < 1e-9 * np.abs(expected).max()
    assert_allclose(model.dispersion_, residual / (weight.sum() - 9), rtol=1e-6)


def test_least_squares_reads_a_stream_once_for_the_fit():
    X, y = problem("plain", width=5)
    table = pl.DataFrame(X).with_columns(y=y + X[:, 0])
    model = od.GLM(prior=od.Normal(), dispersion=1.0).fit(table.lazy(), "y")
    assert_allclose(model.coef_, Ridge().fit(X, table["y"]).coef_, rtol=1e-9)
    assert model.n_passes_ <= 4  # the survey, the sample, the normal equations and the deviance


def test_ep_on_plentiful_rows_moves_to_the_first_order_mean():
    """The mean lies −½ S Φᵀ(loss‴ · variance) from the mode, to within O(1 / rows)."""
    X, y = problem("rare events", width=10)
    mode, mean = (
        od.LogisticRegression(od.Normal(), posterior=kind).fit(X, y).posterior_
        for kind in ("laplace", "ep")
    )
    features = np.column_stack([np.ones(len(y)), X])
    p = special.expit(features @ mode.mean)
    variance = ((features @ mode.covariance) * features).sum(axis=1)
    shift = -mode.covariance @ features.T @ (p * (1 - p) * (1 - 2 * p) * variance) / 2
    assert np.abs(shift / mode.std).max() > 0.2
    assert_allclose((mean.mean - mode.mean) / mode.std, shift / mode.std, atol=0.01)


def test_an_outlier_that_the_sample_missed_costs_few_steps():
    random = np.random.default_rng(0)
    X = random.standard_normal((60_000, 20))
    y = random.poisson(np.exp(X[:, 0] / 2))
    X[12_345, 0] = 300
    model = od.GLM("poisson", prior=od.Normal(), posterior="mode").fit(X, y)
    score = X.T @ (y - model.predict(X)) - model.coef_
    assert score @ np.linalg.solve(X.T * model.predict(X) @ X, score) / 2 < 1e-3
    assert model.n_iter_ < 40


@pytest.mark.parametrize("seed", range(4))
def test_float32_hides_no_gap_between_nearly_equal_columns(seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((40_000, 40))
    y = X[:, 0] + random.logistic(size=len(X)) > 0
    best = -len(y) * log_loss(y, Peer(C=np.inf, tol=1e-10).fit(X, y).predict_proba(X))
    X[:, 1] = X[:, 0] + 2e-5 * X[:, 1]  # the same span
    model = od.LogisticRegression(None, posterior="mode").fit(X, y)
    assert best + len(y) * log_loss(y, model.predict_proba(X)) < 1e-3


@pytest.mark.parametrize("prior", [od.Normal(), "auto"])
def test_a_hessian_gathered_early_is_the_optimums(prior):
    X, y = problem("plain", 600_000, 12)
    model = od.LogisticRegression(prior).fit(X, y)
    features, posterior = np.column_stack([np.ones(len(y)), X]), model.posterior_
    precision = np.append(0, model.prior_precision_)
    p = special.expit(features @ posterior.mean)
    covariance = np.linalg.inv(features.T * (p * (1 - p)) @ features + np.diag(precision))
    gradient = features.T @ (p - y) + precision * posterior.mean
    assert gradient @ covariance @ gradient / 2 < 1e-6
    assert_allclose(posterior.std**2, covariance.diagonal(), rtol=1e-4)


def test_large_softmax_is_within_the_tolerance():
    random = np.random.default_rng(0)
    X = random.standard_normal((40_000, 30)) + random.standard_normal((40_000, 1))
    y = (X @ random.standard_normal((30, 6)) / 4 + random.gumbel(size=(40_000, 6))).argmax(1)
    fast, exact = (
        od.LogisticRegression(od.Normal(), posterior="mode", **o).fit(X, y)
        for o in ({}, {"solver": "newton", "tol": 1e-10})
    )
    values = [
        -m.predict_log_proba(X)[np.arange(len(y)), y].sum() + (m.coef_**2).sum() / 2
        for m in (fast, exact)
    ]
    assert 0 <= values[0] - values[1] < 1e-3


def test_the_users_array_is_not_copied():
    import tracemalloc

    X, y = problem("plain", 400_000, 100)
    model = od.LogisticRegression(od.Normal(), posterior="laplace")
    for features in (X, np.asfortranarray(X, np.float32)):
        model.fit(features[:100_000], y[:100_000])
        tracemalloc.start()
        model.fit(features, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < features.nbytes / 3


@pytest.mark.parametrize("shape", [(400, 3000), (1500, 1400)])
@pytest.mark.parametrize("kind", ["alike", "one large", "correlated"])
def test_a_diagonal_preconditioner_does_not_stop_early(shape, kind):
    X, y = problem("plain", *shape)
    X = {
        "alike": X,
        "one large": X * np.append(1e4, np.full(shape[1] - 1, 0.03)),
        "correlated": 0.05 * X + 100 * X[:, :1],
    }[kind]
    fast, exact = (
        od.LogisticRegression(od.Normal(), posterior="mode", **o).fit(X, y)
        for o in ({}, {"solver": "newton", "tol": 1e-7})
    )
    values = [
        -m.predict_log_proba(X)[np.arange(len(y)), y * 1].sum() + (m.coef_**2).sum() / 2
        for m in (fast, exact)
    ]
    assert values[0] - values[1] < 1e-3
