"""Things that must be refused, by name."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import oddsmith as od
from tests.data import FEATURES, classes, mixed

DATA = mixed(200)
X, Y = DATA[FEATURES], DATA["event"]


@pytest.mark.parametrize("role", ["offset", "exposure"])
def test_predicting_without_the_offset(role):
    model = od.GLM("poisson").fit(X, DATA["count"], **{role: DATA["years"]})
    with pytest.raises(od.InputError, match=f"fitted with an {role}"):
        model.predict(X)
    named = od.GLM("poisson").fit(DATA[[*FEATURES, "years"]], DATA["count"], **{role: "years"})
    assert "years" not in named.coef_names_
    np.testing.assert_allclose(named.predict(DATA), model.predict(X, **{role: DATA["years"]}))
    with pytest.raises(od.InputError, match="no column 'years'"):
        named.predict(X)


def test_zero_exposure():
    years = np.where(DATA["count"] == 0, 0, DATA["years"])
    model = od.GLM("poisson").fit(X, DATA["count"], exposure=years)
    assert model.summary().head["Rows left out"] == f"{(years == 0).sum()} with zero exposure"
    assert (model.predict(X, exposure=years)[years == 0] == 0).all()
    with pytest.raises(od.InputError, match="zero exposure but a positive"):
        model.fit(X, DATA["count"], exposure=0 * years)


def test_absent_and_repeated_columns():
    model = od.LogisticRegression().fit(X, Y)
    with pytest.raises(od.InputError, match=r"no column 'group'. Did you mean 'Groups'"):
        model.predict(X.rename(columns={"group": "Groups"}))
    for twice in (pd.concat([X, X["x"]], axis=1), pa.table(X).append_column("x", [X["x"]])):
        with pytest.raises(od.InputError, match="more than one column named 'x'"):
            model.predict(twice)


@pytest.mark.parametrize("n_rows", [50, 200_000])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        od.LogisticRegression(),
        od.LogisticRegression(None),
        od.LogisticRegression(od.Normal(), posterior="mode"),
        od.GaussianClassifier(),
    ],
)
def test_features_that_are_not_finite(model, form, bad, n_rows):
    features, y = classes(n_rows)
    model.fit(features[:50], y[:50])
    features[n_rows // 3, 2] = bad
    for call in (model.predict_proba, lambda rows: model.fit(rows, y)):
        with pytest.raises(od.InputError, match=r"NaN or infinity, in 'x2'\."):
            call(form(features))


def test_infinity_in_a_table():
    with pytest.raises(od.InputError, match="'z' holds infinity"):
        od.LogisticRegression().fit(X.assign(z=np.inf), Y)
    with pytest.raises(od.InputError, match="infinity, in 'z'"):
        od.LogisticRegression().fit(X, Y).predict(X.assign(z=np.inf))


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_weights(bad):
    with pytest.raises(od.InputError, match="sample_weight"):
        od.LogisticRegression().fit(X, Y, sample_weight=[bad] + [1] * 199)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        ("poisson", -1),
        ("gamma", 0),
        ("inverse_gaussian", 0),
        ("tweedie", -1),
        ("binomial", 2),
        ("gaussian", np.inf),
    ],
)
def test_a_target_outside_the_support(family, value):
    with pytest.raises(od.InputError, match="target"):
        od.GLM(family).fit(X, [value] + [0.5] * 199)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (od.GLM("poison"), "Did you mean 'poisson'"),
        (od.GLM("poisson", power=1.5), "`power` has no effect"),
        (od.GLM("poisson", link="logit"), "no poisson link"),
        (od.LogisticRegression(errors="HC1"), "only with prior=None"),
        (od.LogisticRegression(None, posterior="ep"), "proper prior"),
        (od.LogisticRegression(None, errors="cluster"), "`groups`"),
        (od.LogisticRegression(label_noise=0.6), "label_noise"),
        (od.LogisticRegression(event="maybe"), "not a class"),
        (od.LogisticRegression(od.Normal(precision={"xx": 2})), "names 'xx'"),
        (od.LogisticRegression(od.Normal(precision=-1)), "zero or positive"),
        (od.LogisticRegression(categorical="colour"), "no column 'colour'"),
        (od.GaussianClassifier(priors=[1, 2, 3]), "each of the 2 classes"),
        (od.FisherDiscriminant(2), "at most 1"),
    ],
)
def test_options(model, words):
    with pytest.raises(od.InputError, match=words):
        model.fit(X, Y)


def test_an_offset_under_softmax():
    with pytest.raises(od.InputError, match="no effect on softmax"):
        od.LogisticRegression().fit(X, DATA["kind"], offset=DATA["years"])


def test_a_hessian_that_would_not_fit():
    wide = sparse.random_array((20_000, 400_000), density=1e-5, format="csr", rng=0)
    for model in (od.LogisticRegression(posterior="laplace"), od.LogisticRegression(None)):
        with pytest.raises(od.TooLargeError, match=r"posterior='auto'|Use a prior"):
            model.fit(wide, np.arange(20_000) % 2)


def test_one_role_does_not_stand_for_two():
    model = od.GLM("poisson").fit(X, DATA["count"], offset=DATA["x"], exposure=DATA["years"])
    with pytest.raises(od.InputError, match="fitted with an offset"):
        model.predict(X, exposure=DATA["years"])


def test_a_sparse_matrix_with_an_index_out_of_range():
    features, y = classes()
    broken = sparse.csr_array(features)
    broken.indices[0] = -1
    with pytest.raises(od.InputError, match="malformed"):
        od.LogisticRegression().fit(broken, y)


def test_a_binomial_posterior_cannot_be_carried_on_about_the_other_label():
    X, y = classes()
    earlier = od.GLM("binomial", "cloglog", event=1).fit(X, y)
    with pytest.raises(od.InputError, match="earlier posterior is about '1'"):
        od.GLM("binomial", "cloglog", event=0, prior=earlier.posterior_).fit(X, y)
