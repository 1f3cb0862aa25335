"""Classes with their own covariances, where columns are redundant, sparse or new."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.naive_bayes import GaussianNB

import oddsmith as od

RANDOM = np.random.default_rng(0)
Y = (RANDOM.random(20_000) < 0.1).astype(int)
X = RANDOM.normal(Y, 1 + Y)
NOISE = {f"f{j}": RANDOM.choice(list("abc"), len(Y)) for j in range(5)}


def true_probability(x):
    return special.expit(np.log(0.1 / 0.9 / 2) - (x - 1) ** 2 / 8 + x**2 / 2)


@pytest.mark.parametrize("more", [NOISE, {f"copy{k}": k * X for k in (2, 3, 4)}])
def test_redundant_columns_favour_no_class(more):
    table = pd.DataFrame({"x": X, **more})
    found = od.GaussianClassifier("per_class").fit(table, Y).predict_proba(table)[:, 1]
    by_x = np.argsort(X).reshape(10, -1)  # within a tenth, the noise columns' errors average out
    assert_allclose(found[by_x].mean(axis=1), true_probability(X)[by_x].mean(axis=1), atol=0.01)


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
@pytest.mark.parametrize("shrinkage", ["auto", 0, 0.01])
def test_a_new_level_is_typical_however_the_old_ones_are_spelt(covariance, shrinkage):
    levels = np.where((Y == 1) & (np.arange(len(Y)) % 3 == 0), "a", NOISE["f0"])
    found = []
    for first in "az":
        table = pd.DataFrame({"x": X, "f": np.where(levels == "a", first, levels)})
        model = od.GaussianClassifier(covariance, shrinkage=shrinkage).fit(table, Y)
        with pytest.warns(od.Notice, match="typical"):
            found.append(model.predict_proba(pd.DataFrame({"x": 1.0, "f": [first, "b", "new"]})))
    assert_allclose(found[0], found[1], atol=1e-8)
    common, rare, new = found[0][:, 1]
    assert rare < new < common


def test_naive_bayes_on_sparse_rows_is_scikit_learns_on_dense_ones():
    rows, y = sparse.random_array((3000, 200), density=0.1, rng=0, format="csr"), Y[:3000]
    found = od.GaussianClassifier("diagonal", shrinkage=0).fit(rows, y).predict_log_proba(rows)
    expected = GaussianNB(var_smoothing=0).fit(rows.toarray(), y).predict_log_proba(rows.toarray())
    assert_allclose(found, expected, atol=1e-9)
