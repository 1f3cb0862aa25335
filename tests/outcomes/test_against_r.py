"""Maximum likelihood against `ordinal::clm` and `survival::clogit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as od
from tests.reference.outcomes import OUTCOMES, table


def cases(section):
    names = [f"{case['table']}-{case.get('link', '')}" for case in OUTCOMES[section]]
    return pytest.mark.parametrize("case", OUTCOMES[section], ids=names)


def ordinal(case):
    model = od.OrdinalRegression(case["link"], prior=None, formula=case["formula"])
    return model.fit(rows := table(case["table"]), sample_weight=case["weights"]), rows


def conditional(case, **options):
    model = od.ConditionalLogisticRegression(None, formula=case["formula"], **options)
    return model.fit(rows := table(case["table"]), groups=case["groups"]), rows


def assert_estimates(model, case):
    summary = model.summary()
    assert_allclose(summary["estimate"], case["coef"], rtol=1e-6, atol=1e-9)
    assert_allclose(summary["std error"], case["se"], rtol=1e-6)
    assert_allclose(model.posterior_.mean, case["coef"], rtol=1e-6, atol=1e-9)
    assert_allclose(model.posterior_.std, case["se"], rtol=1e-6)
    assert_allclose(np.sqrt(model.posterior_.covariance.diagonal()), case["se"], rtol=1e-6)
    assert model.log_likelihood_ == pytest.approx(case["log_likelihood"], abs=1e-7)


def assert_ratio_tests(tests, case):
    found = dict(zip(tests["term"].tolist(), tests["chi-square"].tolist(), strict=True))
    assert found == pytest.approx(case["drop1"], abs=1e-6)


@cases("clm")
def test_ordinal_estimates(case):
    model, _ = ordinal(case)
    assert_estimates(model, case)
    assert_allclose([*model.thresholds_, *model.coef_], case["coef"], rtol=1e-6, atol=1e-9)
    assert model.summary().head["AIC"] == pytest.approx(
        2 * len(case["coef"]) - 2 * case["log_likelihood"]
    )


@cases("clm")
def test_ordinal_probabilities_and_their_intervals(case):
    model, rows = ordinal(case)
    assert_allclose(model.predict_proba(rows[:5]), case["probabilities"], rtol=1e-6)
    lower, upper = model.predict_interval(rows[:5])
    # R's are all on the logit scale. An end class's go through the link here.
    alike = slice(None) if case["link"] == "logit" else slice(1, -1)
    assert_allclose(lower[:, alike], np.array(case["lower"])[:, alike], rtol=1e-5)
    assert_allclose(upper[:, alike], np.array(case["upper"])[:, alike], rtol=1e-5)


@cases("clm")
def test_ordinal_refits_move_the_thresholds(case):
    model, rows = ordinal(case)
    assert_ratio_tests(model.likelihood_ratio_tests(rows), case)
    first = model.profile_intervals(rows, names=model.coef_names_[:1])
    assert_allclose([*first["lower"], *first["upper"]], case["confint"][0], atol=2e-3)


@cases("clogit")
def test_conditional_estimates(case):
    model, rows = conditional(case)
    assert_estimates(model, case)
    assert model.summary()["term"].tolist() == case["names"] == model.coef_names_
    assert model.summary().head["Null deviance"] == pytest.approx(-2 * case["null_log_likelihood"])
    assert_ratio_tests(model.likelihood_ratio_tests(rows), case)


@pytest.mark.parametrize("case", [case for case in OUTCOMES["clogit"] if case["robust_se"]])
def test_errors_clustered_by_set(case):
    model, rows = conditional(case, errors="cluster")
    count = rows[case["groups"]].nunique()
    expected = np.array(case["robust_se"]) * np.sqrt(count / (count - 1))
    assert_allclose(model.posterior_.std, expected, rtol=1e-6)
