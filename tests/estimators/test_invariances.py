"""Things that must not change the answer."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import oddsmith as od
from oddsmith import costs
from oddsmith.designs import base
from tests.data import FEATURES, classes, mixed

MODELS = {
    "auto": (od.LogisticRegression(), 2),
    "none": (od.LogisticRegression(prior=None), 2),
    "firth": (od.LogisticRegression(prior="jeffreys"), 2),
    "softmax auto": (od.LogisticRegression(), 3),
    "softmax none": (od.LogisticRegression(prior=None), 3),
    "probit": (od.ProbitRegression(), 2),
    "poisson": (od.GLM("poisson"), 4),
    "gaussian": (od.GLM(), 4),
    "lda": (od.GaussianClassifier(), 3),
    "qda": (od.GaussianClassifier("per_class"), 2),
}


@pytest.fixture(params=["written out", "in place"], autouse=True)
def design(request, monkeypatch):
    """Small designs are written out. The second run sends the same rows through the compiled
    products instead, in several blocks on several threads."""
    if request.param == "in place":
        monkeypatch.setattr(costs, "SMALL_CELLS", 0)
        monkeypatch.setattr(base.Profile, "block_rows", lambda *_: 170)


@pytest.fixture(params=MODELS)
def problem(request):
    model, count = MODELS[request.param]
    return model, *classes(300, count=count)


def answer(model, X, y, at=None, **roles):
    model, at = clone(model).fit(X, y, **roles), X if at is None else at
    return model.predict_proba(at) if hasattr(model, "predict_proba") else model.predict(at)


def same(left, right):
    assert_allclose(left, right, rtol=2e-6, atol=1e-7)


def test_units_and_origins(problem):
    model, X, y = problem
    same(answer(model, X * [1e9, 1e-7, 1, -3] + [1.7e15, 0, 5e6, 0], y), answer(model, X, y))


def test_the_order_of_rows(problem):
    model, X, y = problem
    order = np.argsort(y)
    same(answer(model, X[order], y[order], at=X), answer(model, X, y))


def test_storage(problem):
    model, X, y = problem
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.5, 0, X).astype(np.float32)
    wide = sparse.csr_array(X.astype(float))
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    expected = answer(model, X.astype(float), y)
    frames = pd.DataFrame(X, columns=list("abcd")), pl.DataFrame(X)
    for other in (
        X,
        np.asfortranarray(X),
        wide,
        sparse.csc_matrix(X),
        sparse.coo_array(X),
        *frames,
    ):
        same(answer(model, other, y), expected)


def test_weights_against_repeated_and_deleted_rows(problem):
    model, X, y = problem
    weight = np.random.default_rng(1).integers(0, 4, len(y))
    same(
        answer(model, X, y, sample_weight=weight),
        answer(model, X.repeat(weight, 0), y.repeat(weight), at=X),
    )


def test_the_number_of_threads(problem):
    model, X, y = problem
    same(*(answer(clone(model).set_params(n_jobs=n), X, y) for n in (1, 3)))


@pytest.mark.parametrize("labels", [(-1, 1), (1, 2), (False, True), ("no", "yes"), (0.0, 1.0)])
def test_the_spelling_of_labels(labels):
    X, y = classes()
    spelt = np.array(labels)[y]
    same(answer(od.LogisticRegression(), X, spelt), answer(od.LogisticRegression(), X, y))
    assert od.LogisticRegression().fit(X, spelt).predict(X).dtype == spelt.dtype


@pytest.mark.parametrize("count", [2, 3])
def test_the_order_of_classes(count):
    X, y = classes(count=count)
    same(answer(od.LogisticRegression(), X, -y)[:, ::-1], answer(od.LogisticRegression(), X, y))


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_one_factor_on_all_weights_without_a_prior(factor):
    (X, y), model = classes(), od.LogisticRegression(prior=None)
    same(answer(model, X, y, sample_weight=np.full(len(y), factor)), answer(model, X, y))


@pytest.mark.parametrize("prior", [None, od.Normal()])
def test_counts_with_an_offset_against_rates_with_weights(prior):
    data, model = mixed(), od.GLM("poisson", prior=prior, posterior="mode")
    counts = clone(model).fit(data[FEATURES], data["count"], exposure=data["years"])
    rates = model.fit(data[FEATURES], data["count"] / data["years"], sample_weight=data["years"])
    same(counts.coef_, rates.coef_)


@pytest.mark.parametrize("levels", [5, 70])
@pytest.mark.parametrize("name", ["auto", "softmax auto", "poisson", "lda"])
def test_tables(name, levels):
    data, (model, count) = mixed(levels=levels), MODELS[name]
    X, y = data[FEATURES], data[{2: "event", 3: "kind", 4: "count"}[count]]
    expected = answer(model, X, y)
    for other in (
        pl.from_pandas(X),
        pa.table(X),
        X.astype({"group": "category"}),
        X.assign(pair=X["pair"] == "yes"),
    ):
        same(answer(model, other, y), expected)
    same(answer(model, X[FEATURES[::-1]], y, at=data), expected)
    same(answer(model, X[::-1], y[::-1], at=X), expected)
    weight = np.arange(len(y)) % 3
    repeated = np.repeat(np.arange(len(y)), weight)
    kept = X[weight > 0]
    same(
        answer(model, X, y, at=kept, sample_weight=weight),
        answer(model, X.iloc[repeated], y.iloc[repeated], at=kept),
    )


def test_a_factor_against_its_dummies_without_a_prior():
    data, model = mixed(6000, levels=70), od.LogisticRegression(prior=None)
    dummies = pd.get_dummies(data[FEATURES], drop_first=True, dtype=float)
    coded, plain = (
        clone(model).fit(data[FEATURES], data["event"]),
        model.fit(dummies, data["event"]),
    )
    same(coded.predict_latent(data), plain.predict_latent(dummies))
    same(coded.posterior_.covariance, plain.posterior_.covariance)
    same(coded.posterior_.std, plain.posterior_.std)


def test_a_prediction_does_not_depend_on_its_batch(problem):
    model, X, y = problem
    same(answer(model, X, y, at=X[7:8]), answer(model, X, y)[7:8])
