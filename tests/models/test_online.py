import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import oddsmith as od
from tests.data import FEATURES, classes, mixed


def distance(model, whole):
    return np.abs((model.posterior_.mean - whole.posterior_.mean) / whole.posterior_.std).max()


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("size", [50, 1000, 2000])
def test_batches_end_near_one_fit(count, size):
    X, y = classes(20 * size, count=count)
    model = od.LogisticRegression(od.Normal(intercept_precision=0.01), posterior="laplace")
    whole = clone(model).fit(X, y)
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=range(count))
    assert distance(model, whole) < 0.25
    assert_allclose(model.posterior_.std, whole.posterior_.std, rtol=0.05)


def test_a_posterior_as_the_next_prior_is_exact_for_a_gaussian():
    data = mixed(levels=70).sort_values("group")
    model = od.GLM(
        prior=od.Normal(intercept_precision=0.1),
        dispersion=0.7,
        formula="amount ~ x + group + pair:z",
    )
    whole, first = clone(model).fit(data), clone(model).fit(data[:300])
    second = clone(model.set_params(prior=first.posterior_)).fit(data[300:])
    assert_allclose(second.predict_latent(data), whole.predict_latent(data), atol=1e-8)
    assert_allclose(first.log_evidence_ + second.log_evidence_, whole.log_evidence_)


def test_a_gaussians_dispersion_is_carried_on():
    X, _ = classes(3000)
    y = X[:, 0] + 3 * np.random.default_rng(0).standard_normal(3000)
    model = od.GLM(prior=od.Normal(precision=1e-3, intercept_precision=1e-4))
    whole = clone(model).fit(X, y)
    for rows in np.array_split(np.arange(3000), 25):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.dispersion_, whole.dispersion_, rtol=1e-4)
    assert distance(model, whole) < 1e-3


def test_starting_from_no_rows_gives_the_documented_prior():
    model = od.LogisticRegression().partial_fit(np.zeros((0, 2)), [], classes=["a", "b"])
    assert_allclose(model.posterior_.covariance, np.diag([10, 1, 1]))
    assert_allclose(model.predict_proba([[1.0, 2.0]]), 0.5)
    assert model.partial_fit([[1.0, 2.0]], ["b"]).predict([[1.0, 2.0]]) == ["b"]
    with pytest.raises(od.InputError, match="'c' is not a class"):
        model.partial_fit([[1.0, 2.0]], ["c"])


@pytest.mark.parametrize("size", [200, 1500])
def test_forgetting_is_weighting_by_age(size):
    X, _ = classes(8 * size)
    y = X[:, 0] * np.linspace(1, -1, len(X))
    model = od.GLM(prior=od.Normal(intercept_precision=1), dispersion=1.0, forgetting=0.5)
    whole = clone(model).fit(X, y, sample_weight=np.repeat(0.5 ** np.arange(8)[::-1], size))
    for rows in np.split(np.arange(len(y)), 8):
        model.partial_fit(X[rows], y[rows])
    assert distance(model, whole) < 1e-5


def test_recent_rows_are_never_pickled():
    X, y = classes(900)
    model = od.LogisticRegression().partial_fit(X, y)
    assert len(pickle.dumps(model)) < 6000
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("covariance", ["shared", "per_class", "diagonal"])
def test_discriminants_add_up_exactly_with_new_levels_and_one_class_batches(covariance):
    data = mixed().sort_values(["kind", "group"])
    model = od.GaussianClassifier(covariance, formula="kind ~ x + z + group")
    whole = clone(model).fit(data)
    for start in range(0, 600, 75):
        model.partial_fit(data[start : start + 75], classes=["low", "mid", "top"])
    assert_allclose(model.predict_proba(data), whole.predict_proba(data), atol=1e-8)


def test_a_new_level_gets_its_own_weight():
    data = mixed()
    model = od.LogisticRegression().fit(data[FEATURES], data["event"])
    model.partial_fit(data[FEATURES][:80].assign(group="fresh"), np.ones(80))
    assert model.coef_[0, model.coef_names_.index("group[fresh]")] > 1


def test_a_gaussians_starting_prior_takes_the_targets_size():
    X = np.random.default_rng(0).standard_normal((2000, 1))
    y = 3e5 + 5e4 * X[:, 0] + 2e4 * np.random.default_rng(1).standard_normal(2000)
    model = od.GLM().partial_fit(X[:0], y[:0])
    for rows in np.split(np.arange(2000), 4):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(
        [model.intercept_, *model.coef_, model.dispersion_**0.5], [3e5, 5e4, 2e4], rtol=0.03
    )


def test_one_more_row_does_not_undo_softmaxs_recentring():
    X, y = classes(600, width=30, count=4, strength=20)
    model = od.LogisticRegression().fit(X[:200], y[:200])
    before, chained = model.predict_proba(X[300:]), od.LogisticRegression(model.posterior_)
    for updated in (chained.fit(X[200:201], y[200:201]), model.partial_fit(X[200:201], y[200:201])):
        assert abs(updated.predict_proba(X[300:]).max(1).mean() - before.max(1).mean()) < 0.01


def test_a_table_with_no_rows_and_then_a_long_factor_in_short_batches():
    data = mixed(600, 300)
    model = od.LogisticRegression(formula="event ~ .").partial_fit(
        data[["x", "group", "event"]][:0], classes=[0, 1]
    )
    with pytest.warns(od.Notice, match="did not see"):
        assert_allclose(model.predict_proba(data[:1]), 0.5)
    for start in range(0, 600, 20):
        model.partial_fit(data[["x", "group", "event"]][start : start + 20])
    assert len(model.coef_names_) == 1 + data["group"].nunique()


def test_a_wide_start_goes_on_as_one_fit_would():
    X, _ = classes(1500, width=150)
    y, model = X[:, 0], od.GLM(prior=od.Normal(intercept_precision=1), dispersion=1.0)
    whole = clone(model).fit(X, y)
    model.fit(X[:40], y[:40])
    for rows in np.array_split(np.arange(40, 1500), 10):
        model.partial_fit(X[rows], y[rows])
    assert distance(model, whole) < 1e-4


def test_a_posterior_as_prior_takes_new_roles_and_refuses_other_terms():
    data = mixed()
    first = od.GLM("poisson", formula="count ~ x").fit(data).posterior_
    second = od.GLM("poisson", prior=first).fit(data, exposure="years")
    assert_allclose(second.predict(data), second.predict(data, exposure=1) * data["years"])
    with pytest.raises(od.InputError, match="its own terms"):
        od.GLM("poisson", prior=first, formula="count ~ x + z").fit(data)
