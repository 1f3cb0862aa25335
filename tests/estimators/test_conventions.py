import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddsmith as od


@parametrize_with_checks(
    [
        od.LogisticRegression(),
        od.ProbitRegression(),
        od.GLM(),
        od.GLM("poisson"),
        od.OrdinalRegression(),
        od.FisherDiscriminant(),
        od.GaussianClassifier(),
        od.GaussianClassifier("per_class"),
        od.GaussianClassifier("diagonal"),
        od.GaussianBasis(),
        od.SigmoidBasis(),
    ],
    expected_failed_checks=lambda estimator: (
        {"check_classifiers_classes": "Its labels are text with no order, which is refused."}
        if isinstance(estimator, od.OrdinalRegression)
        else {}
    ),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_gaussian_basis_separates_rings_on_unscaled_columns():
    random = np.random.default_rng(0)
    y, angle = np.arange(600) % 2, random.uniform(0, 2 * np.pi, 600)
    radius = 1 + y + 0.1 * random.standard_normal(600)
    X = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]) * [1e4, 0.01] + [5e6, 3]
    model = make_pipeline(od.GaussianBasis(), od.LogisticRegression()).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) >= 0.99


def test_grid_search_over_priors_with_a_formula():
    random = np.random.default_rng(1)
    data = pd.DataFrame({"x": random.standard_normal(300), "g": random.choice(list("abc"), 300)})
    y = data["x"] * 3 + random.logistic(size=300) > 0
    priors = [od.Normal(precision=1e4), od.Normal(precision=0.1)]
    search = GridSearchCV(
        od.LogisticRegression(formula="~ x + g"), {"prior": priors}, scoring="neg_log_loss"
    )
    assert search.fit(data, y).best_params_["prior"] == priors[1]
    assert clone(search.best_estimator_).prior == priors[1]


def test_a_failed_fit_leaves_the_model_as_it_was():
    X, y = np.arange(8.0)[:, None], [0, 0, 1, 0, 1, 0, 1, 1]
    model = od.LogisticRegression().fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(od.InputError):
        model.fit(np.full((8, 3), np.inf), y)
    assert pickle.dumps(model) == before
