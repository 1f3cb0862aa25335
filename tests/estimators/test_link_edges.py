"""Links with limits, where the best fit or a refit lies on the edge of the range."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import oddsmith as od

DOSE = np.arange(6.0)


def test_a_rate_that_would_be_negative_is_held_at_zero(tmp_path):
    """With no intercept left, the slope's estimate is Σ y / Σ x."""
    counts = np.array([0, 0, 1, 5, 9, 16])
    with pytest.warns(od.Notice, match="on the edge"):
        model = od.GLM("poisson", link="identity", prior=None).fit(DOSE[:, None], counts)
    assert model.converged_
    assert_allclose(model.posterior_.mean, [0, counts.sum() / DOSE.sum()], atol=1e-6)
    model.save(tmp_path / "model")
    assert "ON THE EDGE" in str(od.load(tmp_path / "model").summary())
    with pytest.raises(od.InputError, match="edge"):
        model.profile_intervals(DOSE[:, None], counts)


def test_risk_ratios_where_a_group_always_has_the_event():
    table = pd.DataFrame({"g": np.repeat(["a", "b", "c"], 10), "y": np.arange(30) % 10})
    table["y"] = table["y"] < table["g"].map({"a": 2, "b": 5, "c": 10})
    with pytest.warns(od.Notice, match="on the edge"):
        model = od.GLM("binomial", link="log", prior=None).fit(table, "y")
    assert_allclose(np.exp(model.posterior_.mean), [0.2, 2.5, 5], rtol=1e-6)


@pytest.mark.parametrize("n_rows", [300, 40_000])
@pytest.mark.parametrize("prior", [od.Normal(precision=1e-9), None])
def test_no_valid_move_improves_a_fit_on_the_edge(n_rows, prior):
    """Karush, Kuhn and Tucker: the score is a positive mix of the rows that are held."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 5))
    y = random.random(n_rows) < special.expit(X.sum(axis=1))
    with pytest.warns(od.Notice, match="on the edge"):
        model = od.GLM("binomial", link="log", prior=prior).fit(X, y)
    features = np.column_stack([np.ones(n_rows), X])
    a = features @ model.posterior_.mean
    score = features.T @ np.where(y, 1, -1 / np.expm1(-a))
    assert a.max() < 0
    assert optimize.nnls(features[a > -1e-6].T, score)[1] < 1e-6 * np.linalg.norm(score)
    assert model.log_evidence_ is None


def test_a_profile_follows_the_edge():
    counts = np.array([0, 3, 1, 2, 1, 6, 3, 4])
    dose = np.array([0, 0.1, 1, 2, 3, 4, 5, 6])
    model = od.GLM("poisson", link="identity", prior=None).fit(dose[:, None], counts)
    limits = model.profile_intervals(dose[:, None], counts, level=0.9999)

    def deviance(slope):
        def loss(least):
            means = least + slope * dose - min(0, slope * dose.max())
            return -stats.poisson.logpmf(counts, means).sum()

        found = optimize.minimize_scalar(loss, bounds=(0, 10), options={"xatol": 1e-10})
        return 2 * (found.fun + model.log_likelihood_)

    for side in ("lower", "upper"):
        assert_allclose(deviance(limits[side][1]), stats.chi2.ppf(0.9999, 1), rtol=1e-5)
