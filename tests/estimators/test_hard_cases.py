"""Small inputs with known answers, of kinds that are easy to get wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning

import oddsmith as od
from tests.data import classes


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("solver", ["auto", "newton", "gradient"])
def test_full_newton_steps_would_blow_up(solver):
    X = column(*[0] * 101, *[1] * 16, -100)
    y = [0] * 100 + [1] + [0] * 4 + [1] * 12 + [0]
    model = od.LogisticRegression(prior=None, solver=solver).fit(X, y)
    assert_allclose(model.posterior_.mean, [-np.log(100), np.log(300)], rtol=1e-7)
    assert (np.diff(model.history_) <= 1e-12).all()


def test_poisson_on_a_large_scale():
    model = od.GLM("poisson", prior=None).fit(column(0, 1000, 2000, 3000), [10, 20, 40, 80])
    assert_allclose(model.posterior_.mean, [np.log(10), np.log(2) / 1000])


def test_poisson_with_an_intercept_alone():
    model = od.GLM("poisson", prior=None, formula="y ~ 1").fit(pd.DataFrame({"y": [100] * 9}))
    assert_allclose(model.intercept_, np.log(100))
    assert model.n_iter_ <= 3


def test_gamma_never_predicts_a_negative_mean():
    model = od.GLM("gamma", prior=None).fit(column(0, 1, 2, 3), [1, 2, 1, 50])
    assert_allclose(model.posterior_.mean, [1.108307, -0.362653], atol=1e-6)
    with pytest.warns(od.Notice, match="no valid mean"):
        assert_allclose(model.predict(column(0, 4)), [1 / 1.108307, np.nan], rtol=1e-6)
    lower, upper = model.predict_interval(column(3))
    assert 0 < lower[0] < 50
    assert upper[0] == np.inf


def test_a_link_with_limits_and_no_intercept_still_starts():
    data = pd.DataFrame({"x": [1.0, 2, 4, 5], "y": [0.9, 0.6, 0.2, 0.25]})
    model = od.GLM("gamma", prior=None, formula="y ~ x - 1").fit(data)
    assert_allclose(model.coef_, 4 / (data["x"] @ data["y"]))


def test_one_newton_step_solves_the_gaussian_case():
    X, _ = classes()
    y = X[:, 0] + np.random.default_rng(0).standard_normal(len(X))
    model = od.GLM(prior=None, solver="newton", dispersion=1.0, max_iter=1).fit(X, y)
    assert model.converged_
    assert_allclose(
        model.posterior_.mean, np.linalg.lstsq(np.column_stack([np.ones(len(X)), X]), y)[0]
    )


@pytest.mark.parametrize("prior", ["auto", None, od.Normal()])
def test_a_stopped_solver_is_not_reported_as_converged(prior):
    with pytest.warns(ConvergenceWarning, match="step limit"):
        model = od.LogisticRegression(prior, max_iter=1).fit(*classes())
    assert not model.converged_
    assert model.log_evidence_ is None
    assert "NOT CONVERGED" in str(model.summary())


def test_a_separated_dummy():
    data = pd.DataFrame({"d": [1, 1, 1, 0, 0, 0, 0], "y": [1, 1, 1, 1, 1, 0, 0]})
    with pytest.raises(od.SeparationError, match=r"d to \+infinity.*jeffreys") as error:
        od.LogisticRegression(prior=None).fit(data, "y")
    assert error.value.directions == {"d": 1}
    assert np.isfinite(od.LogisticRegression().fit(data, "y").posterior_.std).all()


@pytest.mark.parametrize("empty", ["A", "B"])
def test_a_group_with_no_counts(empty):
    data = pd.DataFrame(
        {"g": [*"CCC", *empty * 3, *"AB".replace(empty, "") * 2], "y": [1, 2, 3, 0, 0, 0, 4, 0]}
    )
    with pytest.raises(od.SeparationError) as error:
        od.GLM("poisson", prior=None).fit(data, "y")
    assert error.value.directions == {f"g[{empty}]": -1}


def test_one_class_of_three_is_separated():
    with pytest.raises(od.SeparationError, match="x0"):
        od.LogisticRegression(prior=None).fit(column(0, 1, 2, 3, 8, 9), [0, 1, 0, 1, 2, 2])


def test_an_exact_fit_is_not_separation():
    model = od.GLM("poisson", prior=None).fit(column(0, 1), [3, 7])
    assert_allclose(model.posterior_.mean, np.log([3, 7 / 3]))


def test_aliased_columns_are_dropped_in_order_and_named():
    X, y = classes(width=2)
    reduced = pd.DataFrame({"d": (X[:, 0] > X[:, 0].mean()) * 1.0, "x": X[:, 1]})
    full = reduced.assign(not_d=1 - reduced["d"], copy=reduced["x"], constant=0.1)
    small, large = (od.LogisticRegression(prior=None).fit(data, y) for data in (reduced, full))
    assert large.aliased_ == ["not_d", "copy", "constant"]
    assert_allclose(large.predict_proba(full), small.predict_proba(reduced))
    assert large.summary().head["Residual df"] == len(y) - 3
    assert "'not_d', 'copy', 'constant'" in " ".join(large.summary().notes)


def test_a_number_that_follows_its_factor_is_the_one_dropped():
    codes = np.arange(900) % 90
    data = pd.DataFrame(
        {"town": codes.astype(str), "height": np.sin(codes), "y": np.arange(900) % 7}
    )
    assert od.GLM(prior=None, categorical="town").fit(data, "y").aliased_ == ["height"]


def test_softmax_with_intercepts_alone():
    data = pd.DataFrame({"y": np.repeat(list("abc"), [10, 20, 30])})
    posterior = od.LogisticRegression(prior=None, formula="y ~ 1").fit(data).posterior_
    assert_allclose(posterior.mean, np.log([2, 3]))
    assert_allclose(posterior.covariance, 0.1 + np.diag([1 / 20, 1 / 30]))


def test_one_class_only():
    with pytest.raises(od.InputError, match="only one class"):
        od.LogisticRegression().fit(column(1, 2), ["a", "a"])
    model = od.LogisticRegression().partial_fit(column(1, 2), ["a", "a"], classes=["a", "b"])
    assert 0.5 < model.predict_proba(column(1))[0, 0] < 1


@pytest.mark.parametrize("shrinkage", ["auto", 0])
@pytest.mark.parametrize("estimator", [od.FisherDiscriminant, od.GaussianClassifier])
def test_a_direction_with_no_scatter_is_kept(estimator, shrinkage):
    y = np.arange(60) % 2
    X = np.column_stack([y, np.random.default_rng(0).standard_normal(60)])
    assert estimator(shrinkage=shrinkage).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("covariance", ["shared", "per_class", "diagonal"])
def test_a_discriminant_with_far_more_columns_than_rows(covariance):
    y = np.arange(40) % 2
    X = (
        np.random.default_rng(0).standard_normal((40, 60_000)) + 0.5 * y[:, None]
    )  # 29 GB if squared
    model = od.GaussianClassifier(covariance).fit(X[:20], y[:20])
    assert np.isfinite(model.predict_proba(X[20:])).all()
    assert covariance != "shared" or model.score(X[20:], y[20:]) == 1


def test_maximum_likelihood_divides_by_n():
    model = od.GaussianClassifier(shrinkage=0).fit(column(0, 2, 4, 6), [0, 0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [4, -12])


def test_a_mean_far_out_on_a_spline_stays_small():
    for seed in range(12):
        random = np.random.default_rng(seed)
        data = pd.DataFrame({"x": random.lognormal(size=200)})
        model = od.GLM("poisson", formula="~ spline(x)").fit(
            data, random.poisson(np.exp(1 - 2 * data["x"]))
        )
        assert model.predict(data[data["x"] > 4]).max() < 1


def test_more_columns_than_rows_do_not_explain_the_noise_away():
    random = np.random.default_rng(0)
    X = random.standard_normal((60, 500))
    assert 0.3 < od.GLM().fit(X, 3 * X[:, 0] + random.standard_normal(60)).dispersion_ < 3


def test_a_distant_origin_in_a_sparse_column_or_in_the_target():
    X, y = classes(100_000, width=3)
    far = X / X.std(0) * 300 + [1.7e9, 0, 0]
    assert_allclose(
        od.LogisticRegression().fit(sparse.csr_array(far), y).coef_,
        od.LogisticRegression().fit(far, y).coef_,
        rtol=1e-4,
    )
    amounts = 1.7e9 + 0.01 * np.random.default_rng(0).standard_normal(500)
    assert_allclose(od.GLM().fit(X[:500], amounts).dispersion_, 1e-4, rtol=0.2)


def test_evidence_prefers_a_real_effect_when_amounts_have_a_heavy_tail():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"a": random.standard_normal(5000), "b": np.arange(5000) % 2})
    data["y"] = np.exp(0.3 * data["b"] + 1.6 * random.standard_normal(5000))
    fits = [od.GLM("gamma", "log", formula=formula).fit(data) for formula in ("y ~ a", "y ~ a + b")]
    assert 0 < fits[1].log_evidence_ - fits[0].log_evidence_ < 100
    peer = od.GLM("gamma", "log", prior=None, formula="y ~ a + b").fit(data)
    means, shape = peer.predict(data), stats.gamma.fit(data["y"] / peer.predict(data), floc=0)[0]
    best = stats.gamma.logpdf(data["y"], shape, scale=means / shape).sum()
    assert_allclose(fits[1].log_likelihood_, best, atol=0.1)
    assert "Overdispersed" in str(fits[1].summary())


def test_fishers_criterion_and_given_priors():
    model = od.FisherDiscriminant(shrinkage=0, priors=[1, 3]).fit(column(0, 2, 4, 6), [0, 0, 1, 1])
    assert_allclose(model.criterion_, (5 - 1) ** 2 / (2 + 2))  # PRML 4.25
    assert_allclose(model.priors_, [0.25, 0.75])
    assert_allclose(model.predict_proba(column(3)), [[0.25, 0.75]])
