"""Posteriors against importance sampling of the documented density, the sampler and `clmm`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import oddsmith as od
from tests.outcomes import plain
from tests.reference.outcomes import OUTCOMES, table

UNITS = {"logit": 1.0, "probit": 2 * special.ndtri(special.expit(0.5))}


def assert_near(posterior, points, weights, limit=0.08):
    mean = weights @ points
    std = np.sqrt(weights @ (points - mean) ** 2)
    assert np.abs((posterior.mean - mean) / std).max() < limit
    assert_allclose(posterior.std, std, rtol=limit)


@pytest.mark.parametrize(
    ("link", "posterior"), [("logit", "auto"), ("probit", "auto"), ("logit", "mcmc")]
)
def test_the_default_ordinal_posterior(link, posterior):
    rows, unit = plain.graded(50), UNITS[link]
    model = od.OrdinalRegression(link, formula="y ~ x + z", posterior=posterior, random_state=0)
    X, y = rows[["x", "z"]].to_numpy(), rows["y"].to_numpy()
    quantile = special.logit if link == "logit" else special.ndtri
    null = -quantile(np.cumsum(np.bincount(y))[:-1] / len(y)).mean()

    def chances(points):
        return plain.class_probabilities(link, points[:, None, :4], points[:, 4:] @ X.T)

    def log_density(points):
        intercept = points[:, 4:] @ X.mean(axis=0) - points[:, :4].mean(axis=1)
        prior = stats.norm.logpdf(points[:, 4:], 0, 2.5 * unit / X.std(axis=0)).sum(axis=1)
        prior += stats.gamma.logpdf(np.diff(points[:, :4]), 1 / 3, scale=10 * unit).sum(axis=1)
        prior += stats.norm.logpdf(intercept, null, 10 * unit)
        return prior + np.log(chances(points)[:, np.arange(len(y)), y]).sum(axis=1)

    points, weights, evidence = plain.importance_sample(log_density, model.fit(rows).posterior_)
    assert_near(model.posterior_, points, weights)
    assert model.log_evidence_ == pytest.approx(evidence, abs=0.1)
    drawn = chances(points)[:, :8]
    assert_allclose(model.predict_proba(rows[:8]), np.tensordot(weights, drawn, 1), atol=0.008)
    limits = np.quantile(drawn, [0.1, 0.9], axis=0, weights=weights, method="inverted_cdf")
    assert_allclose(model.predict_interval(rows[:8], 0.8), limits, atol=0.02)
    sampled = model.sample_predictions(rows[:8], 4000, random_state=0)
    assert_allclose(np.quantile(sampled, [0.1, 0.9], axis=0), limits, atol=0.02)
    thresholds = model.posterior_.sample(1000, random_state=0)[:, :4]
    assert (np.diff(thresholds) > 0).all()


@pytest.mark.parametrize("posterior", ["auto", "mcmc"])
def test_the_default_conditional_posterior(posterior):
    rows = plain.matched(20, (2, 6))
    model = od.ConditionalLogisticRegression(
        formula="y ~ x + z", posterior=posterior, random_state=0
    )
    X, y, groups = rows[["x", "z"]], rows["y"].to_numpy(), rows["set"].to_numpy()
    within = (X - X.groupby(groups).transform("mean")).to_numpy()

    def log_density(points):
        prior = stats.norm.logpdf(points, 0, 2.5 / within.std(axis=0)).sum(axis=1)
        return prior + plain.set_log_likelihood(points @ within.T, y, groups)

    model.fit(rows, groups="set")
    points, weights, evidence = plain.importance_sample(log_density, model.posterior_)
    assert_near(model.posterior_, points, weights)
    assert model.log_evidence_ == pytest.approx(evidence, abs=0.1)
    first = rows[groups == 0]
    drawn = special.softmax(points @ within[groups == 0].T, axis=1)
    assert_allclose(model.predict_proba(first)[:, 1], weights @ drawn, atol=0.005)
    limits = np.quantile(drawn, [0.1, 0.9], axis=0, weights=weights, method="inverted_cdf")
    assert_allclose(model.predict_interval(first, 0.8), limits, atol=0.03)
    assert_allclose(model.simulate(first, 4000, 0).mean(axis=0), weights @ drawn, atol=0.025)


def assert_agrees_with_the_sampler(model, *arguments, **roles):
    found = model.fit(*arguments, **roles).posterior_
    drawn = model.set_params(posterior="mcmc", random_state=0).fit(*arguments, **roles).posterior_
    assert np.abs((found.mean - drawn.mean) / drawn.std).max() < 0.15
    assert_allclose(found.std, drawn.std, rtol=0.12)


def test_the_adaptive_prior_agrees_with_the_sampler():
    assert_agrees_with_the_sampler(od.OrdinalRegression(), plain.graded(60), "y")
    rows = table("TravelMode")[["choice", "individual", "mode", "wait", "vcost", "travel", "gcost"]]
    assert_agrees_with_the_sampler(
        od.ConditionalLogisticRegression(), rows, "choice", groups="individual"
    )


def test_random_intercepts_agree_with_the_sampler():
    model = od.OrdinalRegression(formula="rating ~ temp + contact + (1 | judge)")
    assert_agrees_with_the_sampler(model, table("wine"))


@pytest.mark.parametrize("case", OUTCOMES["clmm"], ids=lambda case: case["table"] + case["link"])
def test_random_intercepts_are_near_clmm(case):
    """That is a maximum and this is a mean, which differ most with wine's nine judges."""
    model = od.OrdinalRegression(case["link"], formula=case["formula"]).fit(table(case["table"]))
    summary = model.summary()
    assert np.abs((summary["estimate"] - case["coef"]) / case["se"]).max() < 0.15
    assert_allclose(summary["std"], case["se"], rtol=0.1)
    assert_allclose(model.variance_components()["estimate"], case["sd"], rtol=0.12)
