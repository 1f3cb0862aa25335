"""Posteriors and evidence against closed forms, quadrature, scikit-learn and long NUTS runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special, stats
from sklearn.linear_model import LogisticRegression as Peer
from sklearn.metrics import log_loss

import oddsmith as od
from oddsmith.models import structure
from tests.data import FEATURES, classes, mixed


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


@pytest.mark.parametrize("count", [2, 4])
def test_the_mode_is_scikit_learns(count):
    X, y = classes(count=count)
    ours = od.LogisticRegression(od.Normal(precision=4), posterior="mode").fit(X, y)
    theirs = Peer(C=0.25, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    assert not ours.predict_latent(X)[1].any()


def test_softmax_covariance_is_the_inverse_hessian():
    X, y = classes(count=3, width=2)
    prior = od.Normal(mean=[0.1, -0.2], precision=[2, 3], intercept_precision=0.5)
    model = od.LogisticRegression(prior, posterior="laplace").fit(X, y)
    features, posterior = with_ones(X), model.posterior_
    weights = posterior.mean.reshape(3, 3)
    p = special.softmax(features @ weights.T, axis=1)
    assert_allclose(
        (p - np.eye(3)[y]).T @ features, -(weights - [0, 0.1, -0.2]) * [0.5, 2, 3], atol=1e-7
    )
    hessian = sum(
        np.kron(np.diag(q) - np.outer(q, q), np.outer(f, f))
        for q, f in zip(p, features, strict=True)
    )
    covariance = np.linalg.inv(hessian + np.diag([0.5, 2, 3] * 3))
    assert_allclose(posterior.covariance, covariance, rtol=1e-5, atol=1e-9)
    assert_allclose(posterior.std**2, covariance.diagonal(), rtol=1e-5)
    mean, std = model.predict_latent(X)
    assert_allclose(mean, features @ weights.T)
    assert_allclose(
        std[:, 1] ** 2,
        np.einsum("ij,jk,ik->i", features, covariance[3:6, 3:6], features),
        rtol=1e-5,
    )


@pytest.mark.parametrize("posterior", ["auto", "ep"])
@pytest.mark.parametrize(
    ("n_rows", "width", "full"), [(30, 3, False), (30, 3, True), (30, 200, False)]
)
def test_the_gaussian_case_is_exact(n_rows, width, full, posterior):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((n_rows, width)) + 1, random.standard_normal(n_rows)
    precision = 2 * np.eye(width) + (0.5 if full else 0)
    prior = od.Normal(0.25, precision if full else 2, intercept_precision=0.1)
    model = od.GLM(prior=prior, dispersion=0.5, posterior=posterior).fit(X, y)
    features, before, centre = (
        with_ones(X),
        linalg.block_diag(0.1, precision),
        np.append(0, np.full(width, 0.25)),
    )
    marginal = stats.multivariate_normal(
        features @ centre, features @ np.linalg.solve(before, features.T) + 0.5 * np.eye(n_rows)
    )
    covariance = np.linalg.inv(before + features.T @ features / 0.5)
    assert_allclose(model.log_evidence_, marginal.logpdf(y), rtol=1e-9)
    assert_allclose(
        model.posterior_.mean, covariance @ (before @ centre + features.T @ y / 0.5), atol=1e-8
    )
    assert_allclose(model.posterior_.covariance, covariance, atol=1e-9)
    assert_allclose(model.posterior_.std**2, covariance.diagonal(), atol=1e-9)
    assert_allclose(
        model.predict_latent(X)[1] ** 2, (features @ covariance * features).sum(1), atol=1e-8
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("noise", [None, 0.1])
def test_ep_evidence_against_quadrature(seed, noise):
    random = np.random.default_rng(seed)
    x = random.standard_normal(12)
    y = np.append((2 * x + random.logistic(size=12) > 0)[2:], [0, 1])
    x = np.roll(x, -2)
    grid = np.linspace(-14, 14, 561)
    a = (grid[:, None, None] + grid[None, :, None] * x) * (2 * y - 1)
    density, rate = stats.norm.logpdf(grid, scale=2), noise or 0
    joint = np.log(rate + (1 - 2 * rate) * special.expit(a)).sum(-1) + density[:, None] + density
    prior = od.Normal(precision=0.25, intercept_precision=0.25)
    model = od.LogisticRegression(prior, posterior="ep", label_noise=noise).fit(x[:, None], y)
    assert abs(model.log_evidence_ - special.logsumexp(joint) - 2 * np.log(0.05)) < 0.1


def test_averaged_probabilities_and_intervals_against_sampling():
    X, y = classes(60, width=3)
    model = od.LogisticRegression(event=0).fit(X, y)
    draws = model.sample_predictions(X[:9], 40_000, random_state=0)
    assert_allclose(model.predict_proba(X[:9])[:, 0], draws.mean(0), atol=0.004)
    assert_allclose(
        model.predict_interval(X[:9], 0.9), np.quantile(draws, [0.05, 0.95], axis=0), atol=0.01
    )
    mean, std = model.predict_latent(X)
    textbook = special.expit(mean / np.sqrt(1 + np.pi * std**2 / 8))
    assert_allclose(model.predict_proba(X, method="scaled_probit")[:, 1], textbook)
    assert_allclose(special.expit(model.decision_function(X)), model.predict_proba(X)[:, 1])


def test_probit_has_an_exact_predictive():
    X, y = classes(60)
    model = od.ProbitRegression("weak").fit(X, y)
    mean, std = model.predict_latent(X)
    assert_allclose(model.predict_proba(X)[:, 1], stats.norm.cdf(mean / np.sqrt(1 + std**2)))


def test_softmax_against_sampling():
    X, y = classes(300, count=4, strength=2)
    model = od.LogisticRegression().fit(X, y)
    draws = model.sample_predictions(X[:50], 10_000, random_state=0)
    assert np.abs(model.predict_proba(X[:50]) - draws.mean(0)).max() < 0.02
    assert (
        np.abs(
            np.subtract(
                model.predict_interval(X[:50], 0.9), np.quantile(draws, [0.05, 0.95], axis=0)
            )
        ).max()
        < 0.04
    )


def test_the_log_link_averages_its_mean():
    data = mixed(40)
    model = od.GLM("poisson").fit(data[FEATURES], data["count"])
    mean, std = model.predict_latent(data)
    assert_allclose(model.predict(data), np.exp(mean + std**2 / 2))
    assert_allclose(model.predict_interval(data)[1], np.exp(mean + stats.norm.ppf(0.975) * std))


def test_nearly_separable_softmax_is_as_sure_as_the_sampler():
    X, y = classes(1200, width=10, count=4, strength=30)
    auto, laplace, exact = (
        od.LogisticRegression(posterior=kind, random_state=0)
        .fit(X[:200], y[:200])
        .predict_proba(X[200:])
        for kind in ("auto", "laplace", "mcmc")
    )
    assert laplace.max(1).mean() < exact.max(1).mean() - 0.05
    assert np.abs(auto - exact).mean() < 0.005
    assert log_loss(y[200:], auto) < log_loss(y[200:], laplace)


@pytest.mark.parametrize(
    "form", ["full", "factor", "low rank", "diagonal", "diagonal softmax", "kronecker"]
)
def test_every_form_of_covariance_agrees_with_itself(form, monkeypatch):
    X, y = classes(
        *((40, 120) if form == "low rank" else (300, 4)),
        count=3 if form in ("kronecker", "diagonal softmax") else 2,
    )
    if form == "factor":
        X, y = mixed(levels=70)[FEATURES], mixed(levels=70)["event"]
    monkeypatch.setattr(structure, "LARGEST_SOFTMAX", 0)
    model = od.LogisticRegression(posterior="diagonal" if "diagonal" in form else "auto").fit(X, y)
    posterior = model.posterior_
    assert_allclose(posterior.std**2, posterior.covariance.diagonal(), rtol=1e-7)
    whitened = (posterior.sample(20_000, 0) - posterior.mean) / posterior.std
    assert_allclose(
        whitened.T @ whitened / 20_000,
        posterior.covariance / np.outer(posterior.std, posterior.std),
        atol=0.05,
    )
    if form != "factor":
        size = X.shape[1] + 1
        expected = (with_ones(X) @ posterior.covariance[:size, :size] * with_ones(X)).sum(1)
        assert_allclose(
            model.predict_latent(X)[1].reshape(len(X), -1)[:, 0] ** 2, expected, rtol=1e-6
        )


def test_a_very_wide_sparse_fit_is_matrix_free():
    X = sparse.random_array((6000, 30_000), density=1e-3, format="csr", rng=0)
    y = X @ np.random.default_rng(0).standard_normal(30_000) > 0
    model = od.LogisticRegression(od.Normal()).fit(X, y)
    assert model.summary().head["Posterior"].startswith("diagonal")
    assert model.posterior_.sample(2, 0).shape == (2, 30_001)
    with pytest.raises(od.TooLargeError):
        _ = model.posterior_.covariance
    peer = Peer(tol=1e-10, solver="newton-cg").fit(X, y)
    optimum = log_loss(y, peer.predict_proba(X), normalize=False) + (peer.coef_**2).sum() / 2
    mode = od.LogisticRegression(od.Normal(), posterior="mode").fit(X, y)
    assert (
        log_loss(y, mode.predict_proba(X), normalize=False) + (mode.coef_**2).sum() / 2
        < optimum + 1e-3
    )
