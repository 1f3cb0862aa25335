"""Each prior is the one that the manual states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import oddsmith as od
from oddsmith import priors

THETA = np.linspace(-6, 3, 7)
SHARE, SCALE = special.expit(THETA), np.exp(THETA / 2)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (priors.HalfCauchy(0.7), stats.halfcauchy(scale=0.7).logpdf(SCALE) + np.log(SCALE / 2)),
        (priors.Exponential(0.7), stats.expon(scale=0.7).logpdf(SCALE) + np.log(SCALE / 2)),
        (priors.NoiseRatePrior(), stats.beta(1, 5).logpdf(SHARE) + np.log(SHARE * (1 - SHARE))),
        (
            priors.DispersionPrior(36, 0.01),
            stats.geninvgauss(0.25, 1 / 30, scale=0.6).logpdf(SCALE**2) + THETA,
        ),
    ],
)
def test_hyperpriors_against_scipy(prior, expected):
    (value, first, second), up, down = (prior.log_density(THETA + h) for h in (0, 1e-5, -1e-5))
    assert_allclose(value, expected)
    assert_allclose([first, second], np.subtract(up, down)[:2] / 2e-5, atol=1e-7)


@pytest.mark.parametrize("effects", [[0.0] * 7 + [1.2], [0.1] * 8, [0.5, -0.5] * 4])
def test_the_adaptive_posterior_and_evidence_against_quadrature(effects):
    """Orthogonal columns and a known dispersion leave each coefficient to itself, given s."""
    X = linalg.hadamard(32)[:, 1:9] * 1.0
    y = X @ effects + np.random.default_rng(0).standard_normal(32)
    model, unit, estimates = od.GLM(dispersion=1.0).fit(X, y), y.std(), X.T @ y / 32
    logs, w = np.linspace(-9, 2, 300)[:, None, None], np.linspace(-3, 3, 6001)
    scale = unit * np.sqrt(0.5 / (1 + (16 * 6 / 32) ** 4) + np.exp(2 * logs))
    joint = stats.t(4, scale=scale).pdf(w) * stats.norm(w, 32**-0.5).pdf(estimates[:, None]) * 1e-3
    hyperprior = stats.expon(scale=0.5**0.5).pdf(np.exp(logs)) * np.exp(logs) * (11 / 299)
    mass = hyperprior * joint.sum(axis=2, keepdims=True).prod(axis=1, keepdims=True)
    marginals = (mass * joint / joint.sum(axis=2, keepdims=True)).sum(axis=0) / mass.sum()
    mean = marginals @ w
    std = np.sqrt(marginals @ w**2 - mean**2)
    assert np.abs((model.coef_ - mean) / std).max() < 0.02
    assert_allclose(model.posterior_.std[1:], std, rtol=0.05)

    residuals = y - y.mean() - X @ estimates
    rest = stats.norm.logpdf(residuals).sum() + 9 * np.log(2 * np.pi / 32) / 2
    intercept = stats.norm(0, np.sqrt(100 * unit**2 + 1 / 32)).logpdf(0)
    assert_allclose(model.log_evidence_, np.log(mass.sum()) + rest + intercept, atol=0.05)


def test_a_learnt_ridge_against_quadrature():
    random = np.random.default_rng(0)
    X = random.standard_normal((25, 4)) * [1, 2, 3, 4]
    y, centred = X @ [0.3, 0, 0.2, -0.1] + random.standard_normal(25), X - X.mean(axis=0)
    model, scales = (
        od.GLM(prior=od.Normal(precision="auto"), dispersion=1.0).fit(X, y),
        np.geomspace(1e-3, 9, 400),
    )
    logs = [
        stats.multivariate_normal(cov=np.eye(25) + s**2 * centred @ centred.T).logpdf(y - y.mean())
        for s in scales
    ]
    prior = stats.expon(scale=2 * y.std() / np.sqrt(X.var(axis=0).sum())).logpdf(scales)
    means = [np.linalg.solve(centred.T @ centred + np.eye(4) / s**2, centred.T @ y) for s in scales]
    mean = special.softmax(logs + prior + np.log(scales)) @ means
    assert np.abs((model.coef_ - mean) / model.posterior_.std[1:]).max() < 0.02
