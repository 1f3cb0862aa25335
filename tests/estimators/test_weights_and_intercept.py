import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

import oddsmith as od
from tests.data import classes, mixed


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3.0}])
def test_against_scikit_learn(class_weight, fit_intercept, count, tmp_path):
    (X, y), weights = classes(count=count), np.arange(400) % 3 + 0.5
    options = {"class_weight": class_weight, "fit_intercept": fit_intercept}
    peer = linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12, **options)
    peer.fit(X, y, weights)
    od.LogisticRegression(od.Normal(precision=2), **options).fit(X, y, weights).save(tmp_path / "m")
    model = od.load(tmp_path / "m")
    assert_allclose(model.predict_proba(X, method="plug_in"), peer.predict_proba(X), atol=1e-6)
    assert ("Intercept" in model.summary()["term"]) == fit_intercept


def test_class_weights_are_sample_weights_in_a_fit_and_not_in_its_measures():
    data = mixed()
    model = od.LogisticRegression(formula="pair ~ x + group", class_weight={"yes": 4}).fit(data)
    weights = np.where(data["pair"] == "yes", 4, 1)
    plain = od.LogisticRegression(formula="pair ~ x + group").fit(data, sample_weight=weights)
    assert_allclose(model.posterior_.covariance, plain.posterior_.covariance)
    assert_allclose(model.coef_, plain.coef_)
    loss = plain.leave_one_out(data, sample_weight=weights).log_loss
    assert model.leave_one_out(data).log_loss == pytest.approx(loss)
    assert model.summary().head["Class weights"] == "no 1, yes 4"
    share, found = np.mean(weights > 1), model.evaluate(data)
    assert_allclose(found["actual"], share * len(data))
    assert_allclose(found["baseline loss"], -share * np.log(share) - (1 - share) * np.log1p(-share))
    assert_allclose(
        model.partial_fit(data).coef_, plain.partial_fit(data, sample_weight=weights).coef_
    )


def test_no_intercept_is_the_formulas_zero_in_any_container():
    data = mixed()
    X, y = data[["x", "z"]], data["count"]
    expected = od.GLM("poisson", formula="count ~ 0 + x + z").fit(data).coef_
    for rows in (X, X.to_numpy(), sparse.csr_array(X)):
        model = od.GLM("poisson", prior="weak", fit_intercept=False).fit(rows, y)
        assert_allclose(model.coef_, expected, rtol=1e-5)
        assert model.intercept_ == 0
    means = od.GLM(prior=None, formula="amount ~ pair", fit_intercept=False).fit(data).coef_
    assert_allclose(means, data.groupby("pair")["amount"].mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "even"}, "'balanced' or a dict"),
        ({"class_weight": {"maybe": 2}}, "not a class"),
        ({"class_weight": {"no": -1}}, "positive"),
        ({"fit_intercept": "no"}, "True or False"),
    ],
)
def test_refusals(options, message):
    rows = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": ["no", "yes", "no", "yes"]})
    with pytest.raises(od.InputError, match=message):
        od.LogisticRegression(**options).fit(rows, "y")


def test_balance_is_refused_online():
    with pytest.raises(od.InputError, match="one `fit`"):
        od.LogisticRegression(class_weight="balanced").partial_fit(*classes())
