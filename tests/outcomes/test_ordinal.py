import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import oddsmith as od
from tests.export.engines import assert_matches, exported
from tests.outcomes import plain

ROWS, FORMULA = plain.graded(), "y ~ x + z + arm"
X, Y = pd.get_dummies(ROWS.drop(columns="y"), drop_first=True).to_numpy(float), ROWS["y"].to_numpy()
WORDS = np.array(["poor", "fair", "good", "great", "best"])


def fitted(link="logit", rows=ROWS, **options):
    return od.OrdinalRegression(link, formula=FORMULA, **options).fit(rows)


def row_log_likelihoods(point, link="logit"):
    return np.log(plain.class_probabilities(link, point[:4], X @ point[4:])[np.arange(len(Y)), Y])


@pytest.mark.parametrize(
    ("y", "order"),
    [
        (WORDS[Y], WORDS),
        (pd.Categorical(WORDS[Y], WORDS, ordered=True), None),
        (pl.Series(WORDS[Y], dtype=pl.Enum(WORDS)), None),
        (Y / 2 + 0.5, None),
        ((Y * 5).astype(str), None),
        (4 - Y, [4, 3, 2, 1, 0]),
    ],
)
def test_where_the_order_comes_from(y, order):
    model = od.OrdinalRegression(order=order, prior=None).fit(X, y)
    expected = od.OrdinalRegression(prior=None).fit(X, Y)
    assert_allclose(model.posterior_.mean, expected.posterior_.mean)
    assert (model.classes_[Y] == np.asarray(y)).all()
    assert (model.predict(X) == model.classes_[expected.predict(X)]).all()


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, WORDS[Y], "text with no order"),
        ({}, pd.Categorical(WORDS[Y]), "text with no order"),
        ({"order": WORDS[:4]}, WORDS[Y], "lacks 'best'"),
        ({"order": [0, 1, 2, 3, 4, 4]}, Y, "twice"),
        ({"order": "01234"}, Y, "list of the labels"),
        ({}, X[:, 0], "continuous"),
        ({}, np.arange(300), "up to 256"),
        ({}, 0 * Y, "only one class"),
        ({"link": "log"}, Y, "no ordinal link"),
        ({"prior": "jeffreys"}, Y, "thresholds"),
        ({"prior": None, "errors": "HC3"}, Y, "not for ordinal"),
    ],
)
def test_refusals(options, y, message):
    with pytest.raises((od.InputError, od.TooLargeError), match=message):
        od.OrdinalRegression(**options).fit(X, y)


def test_there_is_no_exposure_and_no_fit_without_thresholds():
    with pytest.raises(od.InputError, match="exposure"):
        od.OrdinalRegression("cloglog").fit(X, Y, exposure=X[:, 1])
    with pytest.raises(od.InputError, match="always has thresholds"):
        od.OrdinalRegression(formula="y ~ 0 + x").fit(ROWS)


@pytest.mark.parametrize("prior", ["auto", None])
def test_an_empty_class_is_named_and_left_out(prior):
    with pytest.warns(od.Notice, match="No row has the class '2.5'"):
        model = fitted(prior=prior, order=[0, 1, 2, 2.5, 3, 4])
    assert_allclose(model.posterior_.mean, fitted(prior=prior).posterior_.mean)


@pytest.mark.parametrize("link", plain.CDFS)
def test_two_classes(link):
    model, y = od.OrdinalRegression(link, prior=None).fit(X, Y > 1), 1 * (Y > 1)
    binomial = od.GLM("binomial", link, prior=None).fit(X, 1 - y)
    assert_allclose([*model.thresholds_, *-model.coef_], binomial.posterior_.mean, rtol=1e-7)
    assert_matches(
        model,
        pd.DataFrame(X).add_prefix("x"),
        binomial.predict_proba(X)[:, 0],
        1e-7,
        inputs={"X": X},
    )


def test_separation_is_named_and_the_default_prior_is_finite():
    x = np.arange(12.0)[:, None]
    for y in (np.arange(12) // 4, [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2][::-1]):
        with pytest.raises(od.SeparationError, match="x0"):
            od.OrdinalRegression(prior=None).fit(x, y)
        assert (od.OrdinalRegression().fit(x, y).predict(x) == y).all()
    with pytest.raises(od.SeparationError, match=r"arm\[c\] to \+infinity"):
        fitted(rows=ROWS.assign(y=ROWS["y"].where(ROWS["arm"] != "c", 4)), prior=None)


def test_one_clean_split_is_no_separation():
    """The slope that parts the top class would also have to part the two that overlap."""
    y = [0, 0, 1, 0, 1, 0, 1, 1, 2, 2, 2, 2]
    assert od.OrdinalRegression(prior=None).fit(np.arange(12.0)[:, None], y).converged_


@pytest.mark.parametrize("prior", ["auto", None])
def test_what_must_not_change_the_answer(prior):
    def fit(*arguments, **roles):
        return od.OrdinalRegression(prior=prior).fit(*arguments, **roles)

    model, counts = fit(X, Y), 1 + np.arange(len(Y)) % 3
    close = {"atol": 2e-3 if prior else 1e-8}
    moved = X * [1e6, 1e-3, 1, 1] + [1e9, 5, 0, 0]
    assert_allclose(fit(moved, Y).predict_proba(moved), model.predict_proba(X), **close)
    assert_allclose(fit(sparse.csr_array(X), Y).posterior_.mean, model.posterior_.mean, **close)
    assert_allclose(fit(X, -Y).thresholds_, -model.thresholds_[::-1], **close)
    weighted, repeated = fit(X, Y, counts), fit(X.repeat(counts, axis=0), Y.repeat(counts))
    assert_allclose(weighted.posterior_.mean, repeated.posterior_.mean, **close)
    assert_allclose(weighted.posterior_.std, repeated.posterior_.std, **close)


@pytest.mark.parametrize("prior", ["auto", None])
def test_a_file_in_chunks_that_lack_classes(prior, tmp_path):
    for k, part in ROWS.groupby("y"):
        part.to_parquet(tmp_path / f"{k}.parquet", index=False)
    found, expected = (fitted(rows=r, prior=prior) for r in (str(tmp_path / "*.parquet"), ROWS))
    assert_allclose(found.posterior_.mean, expected.posterior_.mean, atol=1e-5)
    assert_allclose(*(m.model_.statistics.parallel[0] for m in (found, expected)), rtol=1e-4)


def test_class_weights_follow_the_order():
    model = od.OrdinalRegression(order=WORDS, class_weight={"best": 3}).fit(X, WORDS[Y])
    expected = od.OrdinalRegression().fit(X, Y, np.where(Y == 4, 3, 1))
    assert_allclose(model.posterior_.mean, expected.posterior_.mean)


def test_an_offset_is_part_of_the_predictor():
    model = od.OrdinalRegression(prior=None).fit(X, Y)
    shifted = od.OrdinalRegression(prior=None).fit(X, Y, offset=0.7 * X[:, 1])
    assert_allclose(shifted.posterior_.mean, model.posterior_.mean - 0.7 * (np.arange(8) == 5))
    mean, std = model.predict_latent(X)
    assert_allclose(mean, X @ model.coef_)
    assert_allclose(std**2, np.diag(X @ model.posterior_.covariance[4:, 4:] @ X.T))


def test_a_normal_priors_mode_is_the_penalised_optimum():
    model = od.OrdinalRegression(prior=od.Normal(precision=5), posterior="mode").fit(X, Y)
    best = optimize.minimize(
        lambda point: 2.5 * point[4:] @ point[4:] - row_log_likelihoods(point).sum(),
        model.posterior_.mean + 0.01,
    )
    assert_allclose(model.posterior_.mean, best.x, atol=1e-5)


@pytest.mark.parametrize("prior", [od.Normal(), "adaptive"])
def test_a_posterior_is_a_prior_for_more_rows(prior):
    """The later rows lack a class, and need no `order` of their own."""
    rows, late = ROWS.assign(y=WORDS[Y]), (ROWS.index >= 200) & (Y != 2)
    first, whole = (
        fitted(rows=r, prior=prior, order=WORDS).posterior_ for r in (rows[~late], rows)
    )
    model = fitted(rows=rows[late], prior=first)
    assert np.abs((model.posterior_.mean - whole.mean) / whole.std).max() < 0.15
    assert_allclose(model.posterior_.std, whole.std, rtol=0.15 if prior == "adaptive" else 0.03)
    model = fitted(rows=rows[late], prior=first, posterior="laplace")
    chances = model.predict_proba(rows[late], method="plug_in")[np.arange(late.sum()), Y[late]]
    assert model.log_likelihood_ == pytest.approx(np.log(chances).sum())


def test_relevance_determination_prunes_noise():
    noisy = np.column_stack([X, np.random.default_rng(0).normal(size=(len(Y), 10))])
    model = od.OrdinalRegression(prior="ard").fit(noisy, Y)
    assert model.coef_[[0, 1, 3]].all()
    assert np.count_nonzero(model.coef_[4:]) <= 5


def test_the_summary_has_thresholds_against_the_reference_levels():
    model = fitted(prior=od.Normal(precision=1e-6), posterior="laplace")
    summary, expected = model.summary(), fitted(prior=None).summary()
    assert summary["term"].tolist() == ["0|1", "1|2", "2|3", "3|4", "x", "z", "arm[b]", "arm[c]"]
    assert_allclose(summary["estimate"], expected["estimate"], atol=1e-5)
    assert_allclose(summary["std"], expected["std error"], atol=1e-5)
    gap = model.contrast({"1|2": 1, "0|1": -1})["std"]
    covariance = fitted(prior=None).posterior_.covariance
    assert_allclose(gap**2, covariance[0, 0] - 2 * covariance[0, 1] + covariance[1, 1], rtol=1e-4)
    assert_allclose(model.summary(ratios=True)["odds ratio"], np.exp(summary["estimate"][4:]))


@pytest.mark.parametrize("link", plain.CDFS)
def test_the_check_of_proportional_odds_is_the_score_test(link):
    model = fitted(link, prior=None)

    def log_likelihood(point):
        thresholds = point[:4] - X @ point[4:].reshape(4, 4)
        chances = plain.class_probabilities(link, thresholds, np.zeros(len(Y)))
        return np.log(chances[np.arange(len(Y)), Y]).sum()

    point = np.append(model.thresholds_, model.coef_.repeat(4))
    score = approx_fprime(point, log_likelihood, centered=True)
    statistic = score @ np.linalg.solve(-approx_hess(point, log_likelihood, 1e-4), score)
    assert model.model_.statistics.parallel[0] == pytest.approx((statistic, 12), rel=1e-3)


def test_the_summary_names_a_term_whose_effect_differs():
    rows = plain.graded(3000)
    assert "differs" not in " ".join(fitted(rows=rows).summary().notes)
    rows.loc[(rows["arm"] == "b") & (rows["y"] == 3) & (rows.index % 2 == 0), "y"] = 4
    assert "The effect of 'arm' differs" in " ".join(fitted(rows=rows).summary().notes)


@pytest.mark.parametrize("errors", ["HC0", "cluster"])
def test_robust_errors(errors):
    groups = np.arange(len(Y)) // 5 if errors == "cluster" else None
    model = od.OrdinalRegression(prior=None, errors=errors).fit(X, Y, groups=groups)
    point = model.posterior_.mean
    scores = approx_fprime(point, row_log_likelihoods, centered=True)
    scores = scores if groups is None else scores.reshape(60, 5, -1).sum(axis=1) * np.sqrt(60 / 59)
    bread = np.linalg.inv(approx_hess(point, lambda p: row_log_likelihoods(p).sum(), 1e-4))
    assert_allclose(model.posterior_.covariance, bread @ scores.T @ scores @ bread, atol=1e-6)


def test_effects_carry_the_thresholds_errors():
    model = fitted(prior=None)

    def averages(point):
        treated = X * [1, 1, 0, 0] + [0, 0, 1, 0]
        return plain.class_probabilities("logit", point[:4], treated @ point[4:]).mean(axis=0)

    found, point = model.average_predictions(ROWS, at={"arm": "b"}), model.posterior_.mean
    slopes = approx_fprime(point, averages, centered=True)
    assert_allclose(found["estimate"], averages(point))
    assert_allclose(
        found["std error"] ** 2, np.diag(slopes @ model.posterior_.covariance @ slopes.T), rtol=1e-6
    )
    assert_allclose(
        fitted().average_predictions(ROWS, at={"arm": "b"})["std"], found["std error"], rtol=0.08
    )
    assert model.marginal_effects(ROWS, "x")["estimate"].sum() == pytest.approx(0, abs=1e-9)


def test_using_the_model():
    model = fitted()
    chances = model.predict_proba(ROWS)
    assert_allclose(model.evaluate(ROWS)["loss"], -np.log(chances[np.arange(len(Y)), Y]).mean())
    shares = np.bincount(model.simulate(ROWS, 400, random_state=0).ravel()) / (400 * len(Y))
    assert_allclose(shares, chances.mean(axis=0), atol=0.006)
    score = sum(model.contributions(ROWS).columns.values())
    below = model.predict_proba(ROWS, method="plug_in").cumsum(axis=1)[:, :-1]
    assert_allclose(special.logit(below) + score[:, None], np.tile(model.thresholds_, (len(Y), 1)))
    for refused in (model.rate_table, model.scorecard, model.residuals):
        with pytest.raises(od.InputError, match=r"Ordinal|ordered"):
            refused(ROWS)


@pytest.mark.filterwarnings("ignore::oddsmith.Notice")
@pytest.mark.parametrize("link", plain.CDFS)
def test_probabilities_keep_their_digits_far_out(link):
    far = pd.DataFrame(
        {"x": [-6.0, 25.0] if link == "cloglog" else [-40.0, 40.0], "z": 5, "arm": "a"}
    )
    for model in (fitted(link, prior=None), fitted(link)):
        logs = model.predict_log_proba(far)
        assert np.isfinite(logs).all()
        assert (np.diff(logs) * [[-1], [1]] > 0)[:, [0, -1]].all()
        assert_allclose(model.predict_proba(far), np.exp(logs))
        assert_allclose(np.exp(logs).sum(axis=1), 1)


@pytest.mark.parametrize("link", plain.CDFS)
def test_exports(link):
    """A class is the difference of two normal CDFs, which an export has to 1e-7 each."""
    model, tolerance = fitted(link), 2e-7 if link == "probit" else 1e-9
    assert_matches(model, ROWS[:40], tolerance=tolerance)
    for found in exported(model, ROWS[:40], label=2).values():
        assert_allclose(
            found, model.predict_proba(ROWS[:40], method="plug_in")[:, 2], atol=tolerance
        )


@pytest.mark.parametrize(
    "options", [{}, {"prior": None, "errors": "HC1"}, {"posterior": "mode"}, {"posterior": "mcmc"}]
)
def test_a_saved_model_is_the_same(options, tmp_path):
    rows = ROWS[:60].assign(y=WORDS[Y[:60]])
    model = fitted("probit", rows, order=list(WORDS), random_state=0, **options)
    model.save(tmp_path / "m.odds")
    loaded = od.load(tmp_path / "m.odds")
    assert loaded.summary().to_json() == model.summary().to_json()
    assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows), rtol=1e-12)
    assert loaded.classes_.tolist() == WORDS.tolist()


@pytest.mark.parametrize("prior", ["auto", None])
def test_many_rows_take_the_short_cuts_and_give_the_same(prior):
    rows = plain.graded(40_000)
    quick = fitted(rows=rows, prior=prior).posterior_
    full = fitted(rows=rows, prior=prior, tol=1e-10, posterior="ep" if prior else "auto").posterior_
    assert np.abs((quick.mean - full.mean) / full.std).max() < 0.02
    assert_allclose(quick.std, full.std, rtol=0.005)


@pytest.mark.parametrize("prior", ["auto", None])
def test_classes_too_rare_for_a_sample_to_hold(prior):
    rows = plain.graded(60_000)
    y = 2 * rows["y"].to_numpy()
    y[np.flatnonzero(y == 2)[7]], y[rows["x"].argmax()] = 3, 9
    model = fitted(rows=rows.assign(y=y), prior=prior)
    assert_allclose(model.coef_, fitted(rows=rows, prior=prior).coef_, atol=1e-3)
    if prior is None:
        assert_allclose(model.predict_proba(rows).sum(axis=0)[[2, 6]], 1, rtol=0.1)


@pytest.mark.parametrize("options", [{}, {"prior": od.Normal(), "posterior": "mode"}])
def test_words(options):
    """Too many columns for a full covariance. The classes still get their shares."""
    random = np.random.default_rng(0)
    words = 1.0 * (sparse.random_array((1100, 5000), density=0.005, format="csr", rng=random) > 0)
    y = np.digitize(words @ random.normal(0, 0.3, 5000) + random.logistic(size=1100), [-1, 0, 2])
    model = od.OrdinalRegression(**options).fit(words, y)
    assert_allclose(model.predict_proba(words).mean(axis=0), np.bincount(y) / 1100, atol=0.03)
