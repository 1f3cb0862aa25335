"""Maximum likelihood against R's glm, multinom, sandwich and brglm2, and against NIST."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import oddsmith as od
from tests.reference import LONGLEY, R, longley, table

CANONICAL = {
    ("binomial", "logit"),
    ("gaussian", "identity"),
    ("poisson", "log"),
    ("gamma", "inverse"),
    ("inverse_gaussian", "inverse_squared"),
}


def fitted(case, groups=None, **options):
    family = case["family"]
    if family.startswith("quasi"):
        family, options["dispersion"] = family.removeprefix("quasi"), "pearson"
    if case.get("weights_kind") in ("sampling", "precision"):
        options["weights"] = case["weights_kind"]
    options = {"prior": None, "power": case.get("power")} | options
    model = od.GLM(family, case["link"], formula=case["formula"], **options)
    return model.fit(table(case), sample_weight=case.get("weights"), groups=groups)


def in_r_order(case, model, values):
    names = model.posterior_.names
    assert sorted(names) == sorted(case["names"])
    return np.asarray(values)[[names.index(name) for name in case["names"]]]


def cases(section, having="formula"):
    chosen = {name: case for name, case in R[section].items() if having in case}
    return pytest.mark.parametrize("case", chosen.values(), ids=list(chosen))


@cases("glm")
def test_coefficients_fitted_values_and_deviance(case):
    model = fitted(case)
    statistics = model.model_.statistics
    error = in_r_order(case, model, model.posterior_.mean) - case["coef"]
    assert np.abs(error / case["se"]).max() < 1e-6
    assert_allclose(model.predict(table(case))[:20], case["fitted"], rtol=1e-6)
    if case.get("weights_kind") != "sampling":
        assert_allclose(statistics.deviance, case["deviance"], rtol=1e-7)
        assert_allclose(statistics.null_deviance, case["null_deviance"], rtol=1e-7)
        assert_allclose(model.dispersion_, case["dispersion"], rtol=1e-6)
        assert model.summary().head["Residual df"] == case["df_residual"]
    if case["aic"] is not None:
        assert_allclose(model.log_likelihood_, case["log_likelihood"], rtol=1e-8)
        assert_allclose(model.summary().head["AIC"], case["aic"], rtol=1e-8)
    if "theta" in case:
        assert_allclose(model.shape_, case["theta"], rtol=1e-6)


@cases("glm")
def test_standard_errors(case):
    canonical = (case["family"], case["link"]) in CANONICAL
    model = fitted(case, errors="observed" if canonical else "expected")
    weights = table(case)[case["weights"]].mean() if case.get("weights_kind") == "sampling" else 1
    std = in_r_order(case, model, model.posterior_.std) / np.sqrt(weights)
    assert_allclose(std, case["se"], rtol=1e-6)


@cases("glm", "robust")
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC3"])
def test_robust_errors(case, kind):
    model = fitted(case, errors=kind)
    assert_allclose(in_r_order(case, model, model.posterior_.std), case["robust"][kind], rtol=1e-6)


@cases("glm", "cluster")
def test_clustered_errors(case):
    model = fitted(case, groups=table(case)[case["cluster"]["column"]])
    assert_allclose(in_r_order(case, model, model.posterior_.std), case["cluster"]["se"], rtol=1e-6)


@cases("glm", "drop1")
def test_likelihood_ratio_tests_of_terms(case):
    tests, expected = fitted(case).likelihood_ratio_tests(table(case)), case["drop1"]
    assert list(tests["df"]) == list(np.atleast_1d(expected["df"]))
    assert_allclose(tests["chi-square"], expected["statistic"], rtol=1e-6, atol=1e-8)
    assert_allclose(tests["p-value"], expected["p"], rtol=1e-5)


@cases("glm", "confint")
def test_profile_intervals(case):
    model = fitted(case)
    intervals = model.profile_intervals(table(case), level=case["confint"]["level"])
    for end in ("lower", "upper"):
        error = in_r_order(case, model, intervals[end]) - case["confint"][end]
        assert np.abs(error / np.maximum(case["se"], np.abs(case["confint"][end]))).max() < 1e-3


@cases("glm", "influence")
def test_residuals_and_influence(case):
    model, data, expected = fitted(case), table(case), case["influence"]
    for name in ("leverage", "cooks_distance"):
        assert_allclose(model.influence(data)[name][:20], expected[name], rtol=1e-5)
    for kind in ("deviance", "pearson"):
        assert_allclose(
            model.residuals(data, kind=kind)[:20], expected[f"{kind}_residuals"], atol=1e-6
        )


@cases("firth")
def test_firth(case):
    model = fitted(case, prior="jeffreys")
    error = in_r_order(case, model, model.posterior_.mean) - case["coef"]
    assert np.abs(error / case["se"]).max() < 1e-5
    assert_allclose(in_r_order(case, model, model.posterior_.std), case["se"], rtol=1e-5)


@cases("multinom")
def test_softmax(case):
    model = od.LogisticRegression(prior=None, formula=case["formula"]).fit(table(case))
    assert list(model.classes_) == case["classes"]
    assert_allclose(
        model.predict_proba(table(case))[case["rows"]], case["probabilities"], atol=1e-6
    )
    assert_allclose(model.log_likelihood_, case["log_likelihood"], rtol=1e-9)
    assert_allclose(model.posterior_.std, np.ravel(case["se"]), rtol=1e-5)


@cases("discriminant", "covariance")
def test_discriminants(case):
    X, y = table(case)[case["columns"]], table(case)[case["target"]]
    model = od.GaussianClassifier(case["covariance"], shrinkage=0).fit(X, y)
    assert_allclose(model.predict_proba(X)[case["rows"]], case["probabilities"], atol=1e-9)
    if "scaling" in case:
        directions = od.FisherDiscriminant(shrinkage=0).fit(X, y).components_
        scaling = np.reshape(case["scaling"], directions.T.shape)
        assert_allclose(np.abs(directions.T), np.abs(scaling), rtol=1e-6)


def test_longley_to_nine_digits():
    model = od.GLM(prior=None, keep=["YEAR"]).fit(*longley())
    assert_allclose(model.posterior_.mean, LONGLEY["coef"], rtol=1e-9)
    assert_allclose(model.posterior_.std, LONGLEY["se"], rtol=1e-9)
    assert_allclose(np.sqrt(model.dispersion_), LONGLEY["residual_sd"], rtol=1e-9)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(od.ProbitRegression, sm.Probit), (od.LogisticRegression, sm.Logit)]
)
@pytest.mark.parametrize("as_array", [False, True])
def test_errors_and_marginal_effects_match_statsmodels(ours, theirs, as_array):
    data = table(R["glm"]["logit_pima"])
    X, y = data.drop(columns="type"), data["type"]
    peer = theirs(y, sm.add_constant(X)).fit(disp=0, tol=1e-13)
    X = X.to_numpy(float) if as_array else X
    model = ours(prior=None).fit(X, y)
    assert_allclose(model.posterior_.std, peer.bse, rtol=1e-6)
    effects, expected = model.marginal_effects(X), peer.get_margeff()
    assert_allclose(effects["estimate"], expected.margeff, rtol=1e-6)
    assert_allclose(effects["std error"], expected.margeff_se, rtol=1e-5)


def test_marginal_effects_of_softmax_match_statsmodels():
    data = table(R["multinom"]["beps"])
    X, y = data[["age", "Blair", "Hague"]], data["vote"]
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-13).get_margeff()
    effects = od.LogisticRegression(prior=None).fit(X, y).marginal_effects(X)
    assert_allclose(effects["estimate"], expected.margeff.T.ravel(), rtol=1e-5)
    assert_allclose(effects["std error"], expected.margeff_se.T.ravel(), rtol=1e-5)
