"""Monotone terms: against isotonic regression, and on a fine grid in every engine."""

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import isotonic_regression

import oddsmith as od
from tests.export.engines import exported

RANDOM = np.random.default_rng(0)
X, CODES = RANDOM.uniform(0, 10, 500), RANDOM.integers(6, size=500)
SIGNAL = np.sin(X) + X / 5 + np.array([0, 0.6, 0.2, 0.1, 0.9, 0.7])[CODES] - 1.5
TABLE = pd.DataFrame(
    {
        "x": X,
        "grade": np.array(list("ABCDEF"))[CODES],
        "arm": RANDOM.choice(["a", "b"], 500),
        "z": RANDOM.normal(size=500),
        "y": SIGNAL + RANDOM.normal(size=500),
        "event": SIGNAL + RANDOM.logistic(size=500) > 0,
        "amount": RANDOM.gamma(5, np.exp(SIGNAL / 4) / 5),
        "kind": np.digitize(SIGNAL + RANDOM.logistic(size=500), [-1, 1]),
    }
)
GRID = pd.DataFrame({"x": np.linspace(-15, 25, 801), "grade": "C", "arm": "b", "z": 0.5})


def rises(values):
    return bool(np.diff(values, axis=0).min() > -1e-12)


@pytest.mark.parametrize("prior", [None, od.Lasso(0)], ids=str)
@pytest.mark.parametrize("direction", ["increasing", "decreasing"])
@pytest.mark.parametrize("term", ["bin(x, edges=[1, 2, 3, 4, 5, 6, 7, 8, 9]", "C(grade, 'D'"])
def test_without_a_prior_it_is_isotonic_regression(term, direction, prior):
    codes = CODES if "grade" in term else X.astype(int)
    counts = np.bincount(codes)
    means = np.bincount(codes, TABLE.y) / counts
    expected = isotonic_regression(
        means, sample_weight=counts, increasing=direction == "increasing"
    )
    model = od.GLM(formula=f"y ~ {term}, monotone='{direction}')", prior=prior).fit(TABLE)
    np.testing.assert_allclose(model.predict(TABLE), expected[codes], atol=1e-8)


def test_a_spline_that_rises_anyway_is_the_free_one():
    table = TABLE.assign(y=np.sqrt(X + 1) + TABLE.z / 50)
    free, shaped = (
        od.GLM(formula=f"y ~ spline(x, df=5{option})", prior=None).fit(table).predict(GRID[300:500])
        for option in ("", ", monotone='increasing'")
    )
    np.testing.assert_allclose(shaped, free, atol=1e-9)


@pytest.mark.filterwarnings("ignore::oddsmith.errors.Notice")
@pytest.mark.parametrize("prior", ["auto", None, od.Lasso(by_term=True)], ids=str)
@pytest.mark.parametrize(
    "terms",
    [
        "spline(x, monotone='increasing') + z + grade",
        "spline(x, df=5, by=arm, monotone='increasing')",
        "bin(x, 12, monotone='increasing') + . - y - amount - kind",
    ],
)
def test_it_rises_inside_and_beyond_the_data_in_every_engine(terms, prior):
    model = od.LogisticRegression(prior, formula=f"event ~ {terms}").fit(TABLE)
    averaged = model.predict_proba(GRID)[:, 1]
    assert averaged[500] - averaged[300] > 0.1
    assert rises(averaged)
    for values in exported(model, GRID).values():
        assert rises(values)
    if prior == "auto":
        assert all(map(rises, model.predict_interval(GRID)))
        assert rises(model.sample_predictions(GRID, 50, random_state=0).T)


@pytest.mark.filterwarnings("ignore::oddsmith.errors.Notice")
def test_the_direction_is_that_of_the_mean_or_the_event():
    term = "spline(x, df=4, monotone='increasing')"
    assert rises(od.GLM("gamma", formula=f"amount ~ {term}").fit(TABLE).predict(GRID[300:500]))
    other = od.LogisticRegression(formula=f"event ~ {term}", event=False).fit(TABLE)
    assert rises(other.predict_proba(GRID)[:, 0])
    softmax = od.LogisticRegression(formula=f"kind ~ {term}").fit(TABLE)
    logs = np.log(softmax.predict_proba(GRID, method="plug_in"))
    assert rises(logs[:, 1:] - logs[:, :1])
    ordinal = od.OrdinalRegression(formula=f"kind ~ {term}").fit(TABLE).predict_proba(GRID)
    assert rises(-ordinal.cumsum(axis=1))


def test_a_pin_holds_the_levels_between_it_and_the_reference():
    formula, bounds = (
        "y ~ C(grade, monotone='increasing')",
        {"grade[C]": (0, 0), "grade[F]": (0, 0.3)},
    )
    posterior = od.GLM(formula=formula, bounds=bounds).fit(TABLE).posterior_
    draws = posterior.sample(300, 0)[:, 1:]
    np.testing.assert_allclose(draws[:, :2], 0, atol=1e-9)
    assert np.diff(draws).min() > -1e-9
    assert 0.25 < draws.max() < 0.3 + 1e-9


def test_what_would_undo_it_is_named():
    term = "spline(x, monotone='increasing')"
    with pytest.warns(od.Notice, match=r"also in 'I\(x > 5\)'"):
        od.GLM(formula=f"y ~ {term} + I(x > 5)").fit(TABLE)
    with pytest.raises(od.InputError, match="only with factors, and not with 'z'"):
        od.GLM(formula=f"y ~ {term} * z").fit(TABLE)
    with pytest.raises(od.InputError, match="discriminant"):
        od.GaussianClassifier(formula=f"event ~ {term}").fit(TABLE)
