import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from statsmodels.tools.numdiff import approx_hess

import oddsmith as od
from tests.export.engines import assert_matches
from tests.outcomes import plain

ROWS, FORMULA = plain.matched(), "y ~ x + z + arm"
X = pd.get_dummies(ROWS[["x", "z", "arm"]], drop_first=True).to_numpy(float)
Y, SETS = ROWS["y"].to_numpy(), ROWS["set"].to_numpy()
PRIORS = pytest.mark.parametrize("prior", ["auto", None])


def fitted(rows=ROWS, formula=FORMULA, weight=None, **options):
    model = od.ConditionalLogisticRegression(formula=formula, **options)
    return model.fit(rows, sample_weight=weight, groups="set")


def assert_same(model, other, tolerance=1e-7):
    found, expected = model.posterior_, other.posterior_
    assert_allclose((found.mean - expected.mean) / expected.std, 0, atol=tolerance)
    assert_allclose(found.std, expected.std, rtol=tolerance)


def test_pairs_give_the_ratio_of_discordant_pairs():
    exposed = np.array([[1, 0]] * 9 + [[0, 1]] * 4 + [[1, 1], [0, 0]] * 3).reshape(-1, 1)
    model = od.ConditionalLogisticRegression(None).fit(
        exposed, [1, 0] * 19, groups=np.arange(38) // 2
    )
    assert_allclose([*model.coef_, *model.posterior_.std], [np.log(9 / 4), np.sqrt(1 / 9 + 1 / 4)])


@pytest.mark.parametrize("against", [4, 0])
def test_firths_prior_adds_half_a_pair_to_each_side(against):
    exposed = np.array([[1, 0]] * 9 + [[0, 1]] * against).reshape(-1, 1)
    places, model = np.arange(len(exposed)), od.ConditionalLogisticRegression("jeffreys")
    model.fit(exposed, 1 - places % 2, groups=places // 2)
    assert_allclose(model.coef_, np.log(9.5 / (against + 0.5)), rtol=1e-6)


def test_firths_prior_with_several_events():
    rows = SETS < 12

    def log_likelihood(w):
        return plain.set_log_likelihood(X[rows, :2] @ w, Y[rows], SETS[rows])

    def penalised(w):
        return -log_likelihood(w) - np.linalg.slogdet(-approx_hess(w, log_likelihood, 1e-3))[1] / 2

    model = fitted(ROWS[rows], "y ~ x + z", prior="jeffreys")
    best = optimize.minimize(penalised, model.coef_ + 0.02, options={"eps": 1e-4, "gtol": 1e-3})
    assert_allclose(model.coef_, best.x, atol=1e-3)


@PRIORS
def test_sets_that_say_nothing_are_left_out_and_counted(prior):
    silent = ROWS[:7].assign(set=[100, 100, 100, 101, 102, 102, 103], y=[0, 0, 0, 0, 1, 1, 1])
    model = fitted(pd.concat([silent, ROWS]), prior=prior)
    assert_same(model, fitted(prior=prior))
    head = model.summary().head
    assert (head["Sets used"], head["Rows used"]) == (60, len(ROWS))
    assert head["Sets left out"] == "2 with no event, 2 with only events"
    assert head["Rows left out"] == "4 with no event in their set, 3 with only events in their set"


def test_a_set_whose_event_lacks_a_value_is_left_out_whole():
    rows = plain.matched(most_events=1)
    gaps = rows.assign(x=rows["x"].mask((rows["set"] == 3) & (rows["y"] == 1)))
    assert_same(fitted(gaps), fitted(rows[rows["set"] != 3]))


@pytest.mark.parametrize("prior", ["auto", "adaptive", None, od.Normal(1.0, 2.0)])
def test_a_column_that_is_constant_in_every_set_is_named_and_dropped(prior):
    rows = ROWS.assign(site=np.array(list("uvw"))[SETS % 3])
    model = fitted(rows, "y ~ shared + x + site + z + arm", prior=prior)
    assert model.aliased_ == ["shared", "site[u]", "site[v]", "site[w]"]
    assert "constant within every set" in " ".join(model.summary().notes)
    assert model.posterior_.names == fitted(prior=prior).posterior_.names
    assert_same(model, fitted(prior=prior), 1e-5)
    assert fitted(rows, "y ~ x + x:shared", prior=prior).aliased_ == []


@PRIORS
def test_what_must_not_change_the_answer(prior):
    model, order = fitted(prior=prior), np.random.default_rng(0).permutation(len(ROWS))
    named = ROWS.assign(set="s" + ROWS["set"].astype(str), y=np.where(Y, "case", "control"))
    assert_same(fitted(named.iloc[order], prior=prior, event="case"), model, 1e-6)
    assert_same(fitted(ROWS.assign(x=ROWS["x"] + 1e6 * ROWS["shared"]), prior=prior), model, 1e-5)
    reordered = fitted(formula="y ~ z + x + arm", prior=prior)
    assert_allclose(reordered.coef_[[1, 0, 2, 3]], model.coef_, atol=1e-6)
    twice = ROWS[SETS < 20].assign(set=lambda rows: rows["set"] + 100)
    weighted = fitted(prior=prior, weight=1 + (SETS < 20))
    assert_same(weighted, fitted(pd.concat([ROWS, twice]), prior=prior), 1e-5)
    dense, compressed = (
        od.ConditionalLogisticRegression(prior).fit(matrix, Y, groups=SETS)
        for matrix in (X, sparse.csr_array(X))
    )
    assert_same(compressed, dense, 1e-5)


@PRIORS
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_set_may_span_chunks(prior, shuffled, tmp_path):
    rows = ROWS.sample(frac=1, random_state=0) if shuffled else ROWS
    for number, start in enumerate(range(0, len(rows), 37)):
        rows[start : start + 37].to_parquet(tmp_path / f"{number:02}.parquet", index=False)
    expected = fitted(prior=prior)
    for source in (str(tmp_path / "*.parquet"), dd.from_pandas(rows, 3, sort=False)):
        model = fitted(source, prior=prior)
        assert_same(model, expected, 1e-5)
        assert_allclose(model.predict_proba(source), expected.predict_proba(rows), atol=1e-5)


def test_an_offset_and_a_normal_prior():
    model = od.ConditionalLogisticRegression(od.Normal(0.3, 5), posterior="mode")
    offset = np.sin(np.arange(len(Y)))
    best = optimize.minimize(
        lambda w: 2.5 * ((w - 0.3) ** 2).sum() - plain.set_log_likelihood(X @ w + offset, Y, SETS),
        np.zeros(4),
    )
    assert_allclose(model.fit(X, Y, offset=offset, groups=SETS).coef_, best.x, atol=1e-5)


def test_a_posterior_is_a_prior_for_more_sets():
    first = fitted(ROWS[SETS < 30], prior=od.Normal())
    assert_same(fitted(ROWS[SETS >= 30], prior=first.posterior_), fitted(prior=od.Normal()), 0.15)


@PRIORS
def test_the_null_model_and_the_count_of_observations(prior):
    model, sizes = fitted(formula="y ~ 1", prior=prior), np.bincount(SETS)
    ways = special.comb(sizes, np.bincount(SETS, Y))
    assert model.log_likelihood_ == pytest.approx(-np.log(ways).sum())
    assert_allclose(model.predict_proba(ROWS)[:, 1], 1 / sizes[SETS])
    head = fitted(prior=None, weight=1 + (SETS < 20)).summary().head
    assert head["BIC"] == pytest.approx(head["Deviance"] + 4 * np.log(80))


def test_separation_is_named_and_the_default_prior_is_finite():
    rows = ROWS.assign(sign=Y * (SETS % 4 == 0), sure=Y + 10 * ROWS["shared"])
    for name in ("sign", "sure"):
        with pytest.raises(od.SeparationError, match=rf"{name} to \+infinity"):
            fitted(rows, f"y ~ x + {name}", prior=None)
        assert 2 < fitted(rows, f"y ~ x + {name}").coef_[1] < 20


def test_predictions_are_within_sets():
    model, order = fitted(prior=None), np.random.default_rng(0).permutation(len(ROWS))
    rows, score = ROWS.iloc[order], pd.Series(X[order] @ model.coef_).groupby(SETS[order])
    assert_allclose(model.decision_function(rows), X[order] @ model.coef_)
    assert_allclose(model.predict_proba(rows)[:, 1], score.transform(special.softmax))
    assert (model.predict(rows) == (score.rank(ascending=False) == 1)).all()
    assert_allclose(model.predict_proba(rows, SETS[order] // 2, events=2)[:, 1].sum(), 60)
    assert model.score(rows) == pytest.approx(
        plain.set_log_likelihood(X @ model.coef_, Y, SETS) / 60
    )
    assert_allclose(sum(model.contributions(rows).columns.values()), X[order] @ model.coef_)


def test_the_score_is_exported_and_the_model_is_saved(tmp_path):
    model = fitted()
    assert_matches(model, ROWS[:40], model.decision_function(ROWS[:40]))
    model.save(tmp_path / "m.odds")
    loaded = od.load(tmp_path / "m.odds")
    assert loaded.summary().to_json() == model.summary().to_json()
    assert_allclose(loaded.predict_proba(ROWS), model.predict_proba(ROWS), rtol=1e-10)


def test_refusals():
    model = od.ConditionalLogisticRegression()
    for message, attempt in {
        "Give `groups`": lambda: model.fit(X, Y),
        "No set has both": lambda: model.fit(X, Y, groups=np.arange(len(Y))),
        "3 classes": lambda: model.fit(X, SETS % 3, groups=SETS),
        "whole set": lambda: model.fit(X, Y, 1 + Y, groups=SETS),
        "no value for `groups`": lambda: model.fit(X, Y, groups=np.where(Y, SETS, np.nan)),
        "NaN or infinity, in 'x0'": lambda: model.fit(X * [np.nan, 1, 1, 1], Y, groups=SETS),
        "give `groups`": lambda: model.fit(X, Y, groups=SETS).predict_proba(X),
        "takes no": lambda: fitted(formula="y ~ x + (1 | arm)"),
        "errors for sets": lambda: fitted(prior=None, errors="HC1"),
        "only within a set": lambda: fitted().average_predictions(ROWS),
        "`evaluate` needs": lambda: fitted().evaluate(ROWS),
    }.items():
        with pytest.raises(od.InputError, match=message):
            attempt()


@PRIORS
def test_many_sets_take_the_short_cuts_and_give_the_same(prior):
    rows = plain.matched(20_000, (2, 6), 2)
    full = fitted(rows, prior=prior, tol=1e-10, posterior="ep" if prior else "auto")
    assert_same(fitted(rows, prior=prior), full, 0.02)


def test_the_lasso_chooses_a_rate_that_suits_new_pairs():
    random = np.random.default_rng(1)
    columns, pairs = random.normal(size=(2300, 100)), np.arange(2300) // 2
    utility = (0.6 * columns[:, :5].sum(axis=1) + random.gumbel(size=2300)).reshape(-1, 2)
    y = utility.argsort(axis=1).ravel()

    def held_out(rate):
        model = od.ConditionalLogisticRegression(od.Lasso(rate))
        model.fit(columns[:300], y[:300], groups=pairs[:300])
        return -model.score(columns[300:], y[300:], groups=pairs[300:])

    assert held_out("auto") < 1.2 * min(map(held_out, (4.0, 7.0, 12.0)))
