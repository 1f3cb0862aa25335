"""scikit-learn's scorers, searches and selectors, on tables and with every role."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score

import oddsmith as od
from tests.data import mixed

DATA = mixed(300)
X = DATA[["z", "x"]]


@pytest.mark.parametrize("model", [od.LogisticRegression, od.GaussianClassifier])
def test_accuracy_takes_what_fit_takes(model, tmp_path):
    table = DATA[["x", "kind", "count"]].assign(kind=DATA["kind"].mask(DATA.index < 9))
    table.to_csv(path := tmp_path / "t.csv", index=False)
    fitted, known = model().fit(table, "kind", "count"), table.dropna()
    expected = np.average(fitted.predict(known) == known["kind"], weights=known["count"])
    for arguments in (
        [table],
        [path, "kind", "count"],
        [known[["x"]], known["kind"], known["count"]],
    ):
        assert_allclose(fitted.score(*arguments), expected)
    assert fitted.score(table.assign(kind="another")) == 0


def test_r_squared_takes_an_exposure_and_a_transformed_target():
    counts, years = DATA["count"].to_numpy(), DATA["years"].to_numpy()
    model = od.GLM("poisson").fit(X.to_numpy(), counts, exposure=years)
    expected = r2_score(counts, model.predict(X.to_numpy(), exposure=years))
    assert_allclose(model.score(X.to_numpy(), counts, exposure=years), expected)
    logs = od.GLM(prior=None, formula="log(amount) ~ x").fit(DATA)
    assert_allclose(logs.score(DATA), np.corrcoef(DATA["x"], np.log(DATA["amount"]))[0, 1] ** 2)


def test_groups_go_to_the_splitter_under_metadata_routing():
    model, splitter = od.GLM("poisson", prior=None), GroupKFold(3)
    plain = cross_val_score(model, X, DATA["count"], groups=DATA["group"], cv=splitter)
    with sklearn.config_context(enable_metadata_routing=True):
        routing = {"cv": splitter, "params": {"groups": DATA["group"]}}
        assert_allclose(cross_val_score(model, X, DATA["count"], **routing), plain)
        model.set_fit_request(exposure=True).set_score_request(exposure=True)
        routing["params"]["exposure"] = DATA["years"]
        assert cross_val_score(model, X, DATA["count"], **routing).mean() > plain.mean()


@pytest.mark.parametrize("target", ["event", "pair"])
def test_a_binomial_glm_has_an_auc(target):
    model = od.GLM("binomial").fit(X, DATA[target])
    expected = roc_auc_score(DATA[target], model.predict(X))
    assert_allclose(get_scorer("roc_auc")(model, X, DATA[target]), expected)
    assert not hasattr(od.GLM("poisson"), "decision_function")


def test_a_search_reaches_into_the_prior():
    prior, grid = od.Normal(), {"prior__precision": [1e4, 0.1]}
    search = GridSearchCV(od.LogisticRegression(prior), grid, scoring="neg_log_loss")
    assert search.fit(X, DATA["event"]).best_estimator_.prior == od.Normal(precision=0.1)
    assert search.estimator.get_params()["prior__precision"] == prior.precision == 1
    with pytest.raises(od.InputError, match="Set it to a prior"):
        od.LogisticRegression().set_params(prior__precision=2)


@pytest.mark.parametrize("formula", ["~ x + z", "event ~ x + log(z)", None])
def test_a_selector_names_the_right_column(formula):
    selector = SelectFromModel(od.LogisticRegression(formula=formula)).fit(X, DATA["event"])
    assert selector.get_feature_names_out().tolist() == ["x"]


def test_importances_follow_the_columns_whatever_the_terms():
    table, model = DATA[["group", "years", "x"]], od.GLM(prior=None, formula="~ x + group")
    selector = SelectFromModel(model, importance_getter="feature_importances_", threshold=1e-9)
    assert selector.fit(table, DATA["amount"]).get_feature_names_out().tolist() == ["group", "x"]
    slope, *levels = np.abs(selector.estimator_.coef_)
    assert_allclose(selector.estimator_.feature_importances_, [sum(levels), 0, slope])


def test_rows_that_pandas_would_pair_otherwise_are_refused():
    y, model = DATA["event"], od.LogisticRegression(None)
    expected = model.fit(X, y).coef_
    for call in (model.fit, model.score):
        with pytest.raises(od.InputError, match="same labels in another order"):
            call(X, y[::-1])
    with pytest.raises(od.InputError, match="y and sample_weight"):
        model.fit(X.to_numpy(), y, DATA["years"].sort_values())
    assert_allclose(model.fit(X, pd.Series(y.to_numpy(), y.index + 1000)).coef_, expected)
