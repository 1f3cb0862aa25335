"""Two statements of one model have one posterior."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import oddsmith as od


def linear(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, X[:, 0] + rng.standard_normal(rows)


def assert_same(ours, theirs):
    assert np.abs((ours.mean - theirs.mean) / theirs.std).max() < 0.02
    assert_allclose(ours.std, theirs.std, rtol=0.02)


def test_an_offset_is_a_shift_of_a_gaussian_target():
    X, y = linear(30, 25)
    offset = np.random.default_rng(1).normal(5, 1000, 30)
    assert_same(
        od.GLM().fit(X, y + offset, offset=offset).posterior_, od.GLM().fit(X, y).posterior_
    )


def test_precision_weights_have_no_unit():
    X, y = linear(100, 40)
    model = od.GLM(weights="precision").fit(X, y, np.full(100, 1000.0))
    assert_same(model.posterior_, od.GLM().fit(X, y).posterior_)


@pytest.mark.parametrize(("weights", "weight"), [("frequency", 1.0), ("precision", 100.0)])
def test_a_chain_of_posteriors_learns_the_dispersion_of_all_rows(weights, weight):
    X, y = linear(600, 3)
    model = od.GLM(weights=weights).fit(X[:400], y[:400], np.full(400, weight))
    for rows in np.split(np.arange(400, 600), 4):
        model = od.GLM(prior=model.posterior_, weights=weights)
        model.fit(X[rows], y[rows], np.full(50, weight))
    squares = np.linalg.lstsq(np.column_stack([np.ones(600), X]), y)[1][0]
    assert model.dispersion_ == pytest.approx(weight * squares / 596, rel=0.02)


def test_a_diagonal_precision_matrix_has_the_parameters_of_its_diagonal():
    X, y = linear(20, 3)
    model = od.GLM(prior=od.Normal(precision=100 * np.eye(3)), dispersion=1.0).fit(X, y)
    values = np.linalg.eigvalsh(19 * np.cov(X.T))
    assert_allclose(model.model_.statistics.parameters, 1 + np.sum(values / (values + 100)))


def test_a_negative_binomials_evidence_does_not_depend_on_the_method():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 3))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(0.3 * X[:, 0])))
    found = [
        od.GLM("negative_binomial", posterior=method).fit(X, y).log_evidence_
        for method in ("auto", "ep", "laplace")
    ]
    assert np.ptp(found) < 0.3


@pytest.mark.parametrize(
    ("formula", "name", "cause"), [("y ~ x * z", "x", "product"), ("y ~ g", "g[a]", "reference")]
)
def test_a_terms_prior_that_would_miss_its_coefficient_is_refused(formula, name, cause):
    X, y = linear(60, 2)
    table = pd.DataFrame({"x": X[:, 0] + 3, "z": X[:, 1] + 3, "g": [*"abc"] * 20, "y": y})
    with pytest.raises(od.InputError, match=cause):
        od.GLM(prior={name: od.Normal(0.5, 4)}, formula=formula).fit(table)


@pytest.mark.parametrize("posterior", ["auto", "mcmc"])
@pytest.mark.parametrize("formula", ["y ~ g", "y ~ .", "y ~ g * h"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_new_level_of_a_factor_with_no_effect_is_like_the_others(classes, formula, posterior):
    rng = np.random.default_rng(0)
    shares = special.softmax(-np.arange(classes))
    table = pd.DataFrame({"g": [*"abc"] * 400, "h": [*"uv"] * 600})
    table["y"] = rng.choice(classes, 1200, p=shares)
    if posterior == "mcmc":
        table = table.groupby(["g", "h", "y"]).size().reset_index(name="n")
    model = od.LogisticRegression(formula=formula, posterior=posterior, random_state=0)
    model.fit(table, sample_weight="n" if posterior == "mcmc" else None)
    new = pd.DataFrame({"g": ["a", "new"], "h": "u"})
    with pytest.warns(od.Notice, match="new"):
        found, (lower, upper) = model.predict_proba(new), model.predict_interval(new)
    assert_allclose(found[1], shares, atol=0.04)
    assert np.all((upper - lower)[1] < 4 * (upper - lower)[0])
