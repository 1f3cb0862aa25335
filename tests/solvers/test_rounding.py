"""A search that goes by way of a 16-bit copy ends where one on the rows themselves does."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import oddsmith as od
from oddsmith import costs
from oddsmith.designs import Dense
from oddsmith.designs.rounded import Rounded


@pytest.fixture
def copies(monkeypatch):
    """What each attempt at rounding gave, with the size limits lifted."""
    made, of = [], Rounded.of
    monkeypatch.setattr(costs, "ROUNDED_WIDTH", 0)
    monkeypatch.setattr(costs, "ROUNDED_CELLS", 0)
    monkeypatch.setattr(Rounded, "of", lambda *given: made.append(of(*given)) or made[-1])
    return made


def problem(n=6000, p=300):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, p)) + random.normal(size=(n, 1))
    y = X @ random.normal(size=p) / p**0.5 + random.logistic(size=n) > 0
    return (X + random.uniform(-3, 3, p)) * 10 ** random.uniform(-1, 1, p), y


def gap(X, y, given=None):
    """How far the summed objective lies above its optimum: half of Newton's squared decrement."""
    model = od.LogisticRegression(prior=od.Normal(precision=1.0), posterior="mode")
    w = model.fit(X if given is None else given, y).coef_[0]
    chance = expit(X @ w + model.intercept_)
    design = np.column_stack([np.ones(len(X)), X - X.mean(axis=0)])
    gradient = (chance - y) @ design + np.append(0, w)
    hessian = design.T * (chance * (1 - chance)) @ design + np.diag(np.arange(1 + len(w)) > 0)
    return gradient @ np.linalg.solve(hessian, gradient) / 2


@pytest.mark.parametrize("order", "CF")
def test_a_rounded_design_has_nearly_the_same_products(order):
    random, X = np.random.default_rng(1), np.array(problem(50, 7)[0], order=order)
    design = Rounded.of(Dense(X, X[0]), X.std(axis=0))
    exact = np.column_stack([np.ones(50), X - X[0]])
    matrix, w, r = design.matrix(), random.normal(size=(1, 8)), random.random((1, 50))
    assert (np.abs(matrix - exact) <= np.abs(exact).max(axis=0) / 65_000).all()
    for power in (1, 2):
        np.testing.assert_allclose(design.apply(w, power == 2), w @ matrix.T**power)
        np.testing.assert_allclose(design.adjoint(r, power == 2), r @ matrix**power, rtol=1e-4)
    np.testing.assert_allclose(design.gram(r[0]).matrix(), matrix.T * r @ matrix)
    np.testing.assert_array_equal(design[10:20].matrix(), matrix[10:20])


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, np.float32, pl.DataFrame])
def test_the_optimum_is_that_of_the_rows(copies, container):
    X, y = problem()
    X[:, 0], X[:, 1] = 7, np.arange(len(X)) == 1234
    X = X.astype(np.float32).astype(float)
    assert gap(X, y, container(X)) < 1e-3
    assert len(copies) == 1
    assert copies[0]


def test_a_difference_that_rounding_loses_is_still_fitted(copies):
    X, y = problem()
    X[:, 0] = 1e6 * X[:, 1] / X[:, 1].std()
    X[:, 1] = X[:, 0] + y + np.random.default_rng(2).normal(size=len(y))
    assert gap(X, y) < 1e-3
    assert copies[0]


def test_an_outlier_is_not_rounded(copies):
    X, y = problem()
    X[1234, 5] *= 1e4
    assert gap(X, y) < 1e-3
    assert copies == [None]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_value_that_is_not_finite_is_named(copies, order, bad):
    X, y = problem()
    X[1234, 5] = bad
    with pytest.raises(od.InputError, match="NaN or infinity"):
        od.LogisticRegression(posterior="mode").fit(np.array(X, order=order), y)
    assert not Rounded.of(Dense(np.array(X, order=order)), np.zeros(X.shape[1]))
