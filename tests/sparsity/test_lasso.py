"""The lasso against glmnet, against its own optimality conditions, and against refitting."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special, stats
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import oddsmith as od
from oddsmith import costs
from tests.data import FEATURES, classes, mixed
from tests.reference import sparsity as reference

TABLE = mixed()


def estimator(family, **options):
    if family in ("binomial", "multinomial"):
        return od.LogisticRegression(**options)
    return od.GLM(family, **options)


def violation(gradient, coefficients, rate):
    """How far zero is from the subdifferential."""
    active = np.abs(gradient + rate * np.sign(coefficients))
    return np.where(coefficients != 0, active, np.abs(gradient) - rate).max()


def worst_on_path(model, X, y, ridge=0.0):
    worst, path = [], model.path_
    for rate, coefficients, intercept in zip(path.rates, path.coef, path.intercept, strict=True):
        a = X @ coefficients.T + intercept
        if len(coefficients) == 1:
            residuals = special.expit(a) - y[:, None]
        else:
            residuals = special.softmax(a, axis=1) - np.eye(len(coefficients))[y]
        gradient = (X.T @ residuals).T + ridge * coefficients
        worst.append(max(violation(gradient, coefficients, rate), *abs(residuals.sum(axis=0))))
    return np.array(worst)


def wide(n_rows, width, count=2, density=None, seed=0):
    random = np.random.default_rng(seed)
    if density:
        X = sparse.random_array((n_rows, width), density=density, rng=random, format="csr") * 5
    else:
        X = random.standard_normal((n_rows, width)) + random.standard_normal((n_rows, 1))
    scores = X[:, :8] @ random.standard_normal((8, count))
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    labels = np.eye(count)[y]
    return X, y, np.abs(X.T @ (labels - labels.mean(axis=0))).max()


@pytest.mark.parametrize("name", reference.PATHS)
def test_paths_are_glmnets(name):
    case = reference.PATHS[name]
    X, y, weight, offset = reference.rows(family := case["family"])
    prior = od.Lasso(reference.TABLES[family][3], case.get("ridge", 0), case.get("by_term", False))
    ends = case.get("lower"), case.get("upper")
    bounds = {f"x{j}": ends for j in range(X.shape[1])}
    path = estimator(family, prior=prior, bounds=bounds).fit(X, y, weight, offset).path_
    theirs = np.array(reference.answers()["glmnet"][name])
    ours = path.coef.reshape(theirs[..., 1:].shape)
    np.testing.assert_allclose(ours, theirs[..., 1:], atol=1e-6)
    np.testing.assert_array_equal(ours == 0, theirs[..., 1:] == 0)
    np.testing.assert_allclose(path.intercept.reshape(4, -1), theirs[..., 0], atol=1e-6)


@pytest.mark.parametrize("ridge", [0.0, 2.0])
@pytest.mark.parametrize(
    "shape", [(60, 900), (120, 200, 4), (900, 1500, 2, 0.02), (500, 900, 3, 0.03)], ids=str
)
def test_optimality_along_a_wide_path(shape, ridge):
    X, y, top = wide(*shape)
    model = od.LogisticRegression(od.Lasso(top * np.geomspace(1.01, 0.04, 8), ridge)).fit(X, y)
    assert model.converged_
    assert not model.path_.coef[0].any()
    assert worst_on_path(model, X, y, ridge).max() < 1e-6


def test_a_large_problems_chosen_rate_is_solved_fully():
    X, y, top = wide(30_000, 40)
    model = od.LogisticRegression(od.Lasso(top * np.geomspace(1, 1e-3, 20))).fit(X, y)
    worst = worst_on_path(model, X, y) / model.path_.rates
    assert worst[model.path_.chosen] < 1e-6


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("by_columns", [False, True])
def test_whole_terms_are_kept_or_dropped(count, by_columns, monkeypatch):
    monkeypatch.setattr(costs, "SMALL_CELLS", 0)
    monkeypatch.setattr(costs, "GRAM_CELLS", 0 if by_columns else 2**20)
    table = TABLE[["x", "group"]].assign(noise=np.arange(600) % 6 * 1.0).astype({"noise": str})
    table["noise"] = "n" + table.noise
    y = TABLE.event.to_numpy() if count == 2 else TABLE.kind.factorize(sort=True)[0]
    model = od.LogisticRegression(od.Lasso(8.0, by_term=True)).fit(table, y)
    X, term = pd.get_dummies(table).to_numpy(float), np.repeat([0, 1, 2], [1, 5, 6])
    residuals = (model.predict_proba(table) - np.eye(count)[y])[:, -len(model.coef_) :]
    gradient = residuals.T @ X
    for own in (term == 0, term == 1):
        w = model.coef_[:, own]
        pull = 8 * np.sqrt(own.sum()) * w / np.linalg.norm(w)
        np.testing.assert_allclose(gradient[:, own], -pull, atol=1e-6)
    assert not model.coef_[:, term == 2].any()
    assert np.linalg.norm(gradient[:, term == 2]) < 8 * np.sqrt(6)


@pytest.mark.parametrize(
    ("model", "target", "log_density"),
    [
        (od.ProbitRegression(), "event", lambda m, a, y: stats.norm.logcdf((2 * y - 1) * a)),
        (od.GLM("gamma", "log"), "amount", lambda m, a, y: -y * np.exp(-a) - a),
        (od.GLM("gamma"), "amount", lambda m, a, y: np.log(a) - y * a),
        (
            od.GLM("negative_binomial"),
            "count",
            lambda m, a, y: stats.nbinom.logpmf(y, m.shape_, 1 / (1 + np.exp(a) / m.shape_)),
        ),
        (
            od.LogisticRegression(label_noise=0.1),
            "event",
            lambda m, a, y: np.log(0.1 + 0.8 * special.expit((2 * y - 1) * a)),
        ),
        (
            od.OrdinalRegression(),
            "count",
            lambda m, a, y: np.log(
                np.diff(special.expit(np.r_[-99, m.thresholds_, 99][[y, y + 1]] - a), axis=0)
            ),
        ),
    ],
    ids=["probit", "gamma", "inverse link", "negative binomial", "label noise", "ordinal"],
)
def test_optimality_under_other_likelihoods(model, target, log_density):
    X = np.column_stack([TABLE.x, TABLE.z, np.sin(np.arange(600)) / 4])
    y = TABLE[target].clip(upper=3 if isinstance(model, od.OrdinalRegression) else None).to_numpy()
    model.set_params(prior=od.Lasso(15.0)).fit(X, y)
    w = model.coef_.ravel()

    def loss(step):
        return -log_density(model, X @ (w + step) + model.intercept_, y).sum()

    gradient = np.array([(loss(step) - loss(-step)) / 2e-6 for step in 1e-6 * np.eye(3)])
    assert 0 < np.count_nonzero(w) < 3
    assert violation(gradient, w, 15) < 1e-5


def test_a_learnt_shape_is_the_likeliest():
    model = od.GLM("negative_binomial", prior=od.Lasso()).fit(TABLE[FEATURES], TABLE["count"])
    mean = model.predict(TABLE[FEATURES])

    def loss(shape):
        return -stats.nbinom.logpmf(TABLE["count"], shape, shape / (shape + mean)).sum()

    assert model.shape_ == pytest.approx(optimize.minimize_scalar(loss, bounds=(0.1, 99)).x, 1e-3)


def test_optimality_within_sets():
    random = np.random.default_rng(0)
    X = random.standard_normal((150, 4, 6))
    y = np.eye(4)[(X[..., 0] - X[..., 1] + random.gumbel(size=(150, 4))).argmax(axis=1)]
    rows = X.reshape(-1, 6), y.ravel()
    model = od.ConditionalLogisticRegression(od.Lasso(12.0))
    w = model.fit(*rows, groups=np.arange(600) // 4).coef_
    gradient = (special.softmax(X @ w, axis=1) - y).ravel() @ rows[0]
    assert 2 <= np.count_nonzero(w) < 6
    assert violation(gradient, w, 12) < 1e-6
    assert model.set_params(prior=od.Lasso()).fit(*rows, groups=np.arange(600) // 4).coef_[:2].all()


def test_the_held_out_loss_is_near_that_of_refitting():
    X, y, top = wide(80, 120, seed=3)
    prior = od.Lasso(top * np.array([0.5, 0.25, 0.12]))
    losses = []
    for i in range(len(y)):
        path = od.LogisticRegression(prior, tol=1e-6).fit(np.delete(X, i, 0), np.delete(y, i)).path_
        a = path.coef[:, 0] @ X[i] + path.intercept[:, 0]
        losses.append(np.logaddexp(0, (1 - 2 * y[i]) * a))
    found = od.LogisticRegression(prior).fit(X, y).path_.loss
    np.testing.assert_allclose(found, np.mean(losses, axis=0), rtol=0.1)


def test_the_automatic_rate_finds_the_signal_and_predicts_nearly_best():
    X, y, _ = wide(3400, 1000)
    model = od.LogisticRegression(od.Lasso()).fit(X[:400], y[:400])
    path = model.path_
    a = X[400:] @ path.coef[:, 0].T + path.intercept[:, 0]
    losses = np.logaddexp(0, (1 - 2 * y[400:, None]) * a).mean(axis=0)
    assert losses[path.chosen] < 1.02 * losses.min()
    assert np.count_nonzero(model.coef_) < 100
    assert path.chosen == path.loss.argmin()
    np.testing.assert_array_equal(path.coef[path.chosen], model.coef_)


def test_what_must_not_change_the_automatic_fit(tmp_path):
    X, y = classes(300, 12)
    X[:, 5:] *= np.arange(300)[:, None] % 4 == 0
    fit = od.LogisticRegression(od.Lasso()).fit
    expected, weights = fit(X, y).coef_, np.arange(300) % 3
    assert 0 < np.count_nonzero(expected) < 12
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=70)
    lazy = dask.array.from_array(X, chunks=(90, 12))
    for found in (
        fit(X * 1000 + 5000, y).coef_ * 1000,
        fit(X[::-1], y[::-1]).coef_,
        fit(sparse.csc_array(X), y).coef_,
        fit(tmp_path / "rows.parquet", "y").coef_,
        fit(lazy, dask.array.from_array(y, chunks=90)).coef_,
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    repeated = fit(X.repeat(weights, axis=0), y.repeat(weights)).coef_
    np.testing.assert_allclose(fit(X, y, weights).coef_, repeated, rtol=1e-6)


def test_a_gaussian_targets_unit_does_not_matter():
    fit = od.GLM(prior=od.Lasso()).fit
    expected = fit(TABLE[FEATURES], TABLE.amount).predict(TABLE)
    for unit in (1e-6, 1e6):
        found = fit(TABLE[FEATURES], TABLE.amount * unit).predict(TABLE)
        np.testing.assert_allclose(found / unit, expected, rtol=1e-7)


def test_a_rate_of_zero_leaves_the_ridge():
    fits = (
        od.LogisticRegression(prior, **options).fit(TABLE[FEATURES], TABLE.kind)
        for prior, options in [(od.Lasso(0, 3), {}), (od.Normal(0, 3), {"posterior": "laplace"})]
    )
    np.testing.assert_allclose(*(fit.coef_ for fit in fits), atol=1e-7)


def test_copies_constants_and_noise():
    X, y = classes(200, 3)
    copied = np.column_stack([X, X[:, 0], np.ones(200)])
    plain, more = (od.LogisticRegression(od.Lasso(2.0)).fit(own, y) for own in (X, copied))
    np.testing.assert_allclose(more.predict_proba(copied), plain.predict_proba(X), atol=1e-8)
    alone = od.LogisticRegression(od.Lasso()).fit(np.ones((200, 1)), y)
    assert alone.predict_proba([[1.0]])[0, 1] == pytest.approx(y.mean())


@pytest.mark.filterwarnings("ignore::oddsmith.errors.Notice")
def test_scikit_learns_conventions():
    check_estimator(od.LogisticRegression(od.Lasso()))


def test_a_search_can_vary_the_rate():
    search = GridSearchCV(od.LogisticRegression(od.Lasso(1.0)), {"prior__rate": [1e9, 0.5]}, cv=2)
    assert search.fit(*classes(strength=3)).best_params_ == {"prior__rate": 0.5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": od.Lasso(-1)}, "not negative"),
        ({"prior": od.Lasso([1, 2])}, "falling"),
        ({"prior": od.Lasso("best")}, "'auto'"),
        ({"prior": od.Lasso(np.nan)}, "rate"),
        ({"prior": od.Lasso(ridge=-1)}, "ridge"),
        ({"prior": od.Lasso(), "posterior": "mcmc"}, "mode alone"),
        ({"prior": od.Lasso(), "formula": "event ~ x + (1 | group)"}, "Beside groups"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(od.InputError, match=message):
        od.LogisticRegression(**options).fit(TABLE, "event")


def test_it_needs_finite_rows_and_all_of_them():
    X, y = classes()
    with pytest.raises(od.InputError, match="all the rows at once"):
        od.LogisticRegression(od.Lasso()).partial_fit(X, y)
    X[7, 2] = np.nan
    for rate in ("auto", 1.0):
        with pytest.raises(od.InputError, match="NaN or infinity, in 'x2'"):
            od.LogisticRegression(od.Lasso(rate)).fit(X, y)
