"""What is learnt beside the weights: priors and noise rates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.metrics import log_loss

import oddsmith as od
from tests.data import classes


def flipped(n_rows, rate, seed=0):
    random = np.random.default_rng(seed)
    X, slopes = random.standard_normal((n_rows, 5)), np.array([4, -3, 2, 0, 0.5])
    true = X @ slopes + random.logistic(size=n_rows) > 0
    return X, true ^ (random.random(n_rows) < rate), true, slopes


@pytest.mark.parametrize("prior", ["auto", None])
def test_the_noise_rate_is_learnt(prior):
    X, y, true, slopes = flipped(20_000, 0.15)
    model = od.LogisticRegression(prior, label_noise="auto").fit(X, y)
    assert abs(model.label_noise_ - 0.15) < 0.02
    assert_allclose(model.coef_[0, :3], slopes[:3], rtol=0.15)
    assert od.LogisticRegression(prior).fit(X, y).coef_[0, 0] < 0.4 * slopes[0]
    known = od.LogisticRegression(prior, label_noise=model.label_noise_).fit(X, y)
    assert model.posterior_.std[1] > 1.05 * known.posterior_.std[1]
    assert_allclose(model.mislabel_proba(X, y).mean(), (y != true).mean(), atol=0.01)
    assert_allclose(model.predict_observed_proba(X)[:, 1].mean(), y.mean(), atol=0.01)


def test_learning_the_rate_costs_little_on_clean_labels():
    X, y, _, _ = flipped(40_000, 0)
    plain, noisy = (
        log_loss(
            y[20_000:],
            od.LogisticRegression(label_noise=noise)
            .fit(X[:20_000], y[:20_000])
            .predict_proba(X[20_000:]),
        )
        for noise in (None, "auto")
    )
    assert noisy < 1.01 * plain


@pytest.mark.parametrize("estimator", [od.LogisticRegression, od.ProbitRegression])
@pytest.mark.parametrize(("event", "prevalence"), [("sick", 0.2 / 0.7), ("well", 0.6 / 0.7)])
def test_a_diagnostic_tests_error_rates_give_rogan_and_gladens_prevalence(
    estimator, event, prevalence
):
    data = pd.DataFrame({"y": ["sick"] * 30 + ["well"] * 70})
    model = estimator(None, formula="y ~ 1", label_noise=(0.1, 0.2), event=event).fit(data)
    assert_allclose(model.predict_proba(data)[0, list(model.classes_).index(event)], prevalence)


def test_softmax_learns_its_noise_rate():
    X, y = classes(6000, count=3, strength=6)
    random = np.random.default_rng(0)
    y = np.where(random.random(6000) < 0.2, (y + random.integers(1, 3, 6000)) % 3, y)
    assert abs(od.LogisticRegression(label_noise="auto").fit(X, y).label_noise_ - 0.2) < 0.02


def test_the_default_prior_always_has_an_answer():
    X, y = classes(30, width=3)
    for features in (
        np.column_stack([X, y]),
        np.column_stack([X, X, np.ones(30)]),
        classes(30, width=500)[0],
    ):
        model = od.LogisticRegression().fit(features, y)
        assert model.converged_
        assert np.isfinite([model.log_evidence_, *model.posterior_.std]).all()


def test_the_fit_is_the_optimum_for_the_prior_that_is_reported():
    X, y = classes(60_000, width=30)
    model = od.LogisticRegression(posterior="laplace").fit(X, y)
    residual = special.expit(model.predict_latent(X)[0]) - y
    gradient = (X - X.mean(0)).T @ residual + model.prior_precision_ * model.coef_[0]
    assert np.abs(gradient * model.posterior_.std[1:]).max() < 1e-3


def test_the_scale_does_not_collapse_on_noise():
    random = np.random.default_rng(3)
    X, y = random.standard_normal((500, 50)), random.random(500) < 0.5
    ours, flat = (
        od.LogisticRegression(prior).fit(X, y).posterior_.std[1:] for prior in ("auto", None)
    )
    assert 0.2 < (ours / flat).min() < np.median(ours / flat) < 0.8


def test_ard_prunes():
    random = np.random.default_rng(0)
    X = random.standard_normal((400, 20))
    slopes = (
        od.LogisticRegression("ard")
        .fit(X, 2 * X[:, 0] - 2 * X[:, 1] + random.logistic(size=400) > 0)
        .coef_[0]
    )
    assert_allclose(slopes[:2], [2, -2], atol=0.5)
    assert (slopes[2:] == 0).sum() >= 9


def test_many_levels_are_pooled_by_their_own_scale():
    random = np.random.default_rng(0)
    codes, effects, x = (
        np.arange(3000) % 300,
        0.3 * random.standard_normal(300),
        random.standard_normal(3000),
    )
    data = pd.DataFrame(
        {"x": x, "g": codes, "y": 5 * x + effects[codes] + random.standard_normal(3000)}
    )
    model = od.GLM(categorical=["g"]).fit(data, "y")
    assert_allclose(model.prior_precision_[1:] ** -0.5, 0.3, rtol=0.2)
    assert_allclose(model.dispersion_, 1, rtol=0.1)


@pytest.mark.parametrize("curve", [np.sin, lambda x: x / 3])
def test_a_spline_smooths_itself(curve):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.uniform(0, 8, 300)}).assign(
        y=lambda t: curve(t["x"]) + 0.5 * random.standard_normal(300)
    )
    errors = [
        np.std(
            od.GLM(prior=prior, formula="y ~ spline(x, df=25)").fit(data).predict(data)
            - curve(data["x"])
        )
        for prior in ("auto", None)
    ]
    assert errors[0] < 0.75 * errors[1]


@pytest.mark.parametrize("n_rows", [30, 3000, 200_000])
def test_a_negative_binomial_with_no_extra_variance_becomes_poisson(n_rows):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 2))
    y = random.binomial(9, special.expit(X[:, 0] - 1))
    spread, plain = (
        od.GLM(family, prior=None).fit(X, y) for family in ("negative_binomial", "poisson")
    )
    assert spread.shape_ > 1e4
    assert_allclose(spread.predict(X), plain.predict(X), rtol=1e-3)


@pytest.mark.parametrize(("n_rows", "width"), [(300, 300), (600, 200)])
def test_intervals_cover_with_few_rows_a_weight(n_rows, width):
    covered = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        X = random.standard_normal((n_rows + 1000, width))
        truth = special.expit(X @ random.normal(0, 3 / width**0.5, width))
        y = random.random(n_rows) < truth[:n_rows]
        lower, upper = od.LogisticRegression().fit(X[:n_rows], y).predict_interval(X[n_rows:], 0.9)
        covered.append((lower <= truth[n_rows:]) & (truth[n_rows:] <= upper))
    assert 0.75 < np.mean(covered) < 0.97
