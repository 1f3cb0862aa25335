"""What a summary shows, and what it and the predictions refuse to be sure of."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import oddsmith as od
from tests.data import FEATURES, mixed

DATA = mixed(1500, 30)


@pytest.mark.parametrize("prior", ["auto", "weak", od.Normal()])
def test_a_name_means_one_quantity(prior):
    data = DATA.assign(few=DATA["group"].str[-1].map(lambda digit: "abc"[int(digit) % 3]))
    model = od.LogisticRegression(prior).fit(data[[*FEATURES, "few"]], data["event"])
    summary = model.summary()
    contrasts = model.contrast([{name: 1} for name in summary["term"]])
    for column in ("estimate", "std"):
        assert_allclose(contrasts[column], summary[column])
    pair = data.iloc[[0, 0]].assign(few=["a", "c"])
    assert "few[a]" not in summary["term"]
    assert_allclose(
        model.contrast({"few[c]": 1})["estimate"], np.diff(model.predict_latent(pair)[0])
    )


def test_a_pooled_factor_is_shown_against_its_average_and_folded():
    model = od.GLM("poisson").fit(DATA[FEATURES], DATA["count"])
    posterior, summary = model.posterior_, model.summary()
    own, shown = (
        np.char.startswith(names, "group") for names in (posterior.names, summary["term"])
    )
    centring = np.eye(30) - 1 / 30
    covariance = centring @ posterior.covariance[np.ix_(own, own)] @ centring
    assert_allclose(summary["estimate"][shown], centring @ posterior.mean[own])
    assert_allclose(summary["std"][shown], np.sqrt(covariance.diagonal()))
    assert str(summary).count("group[") == 6


def test_a_spline_is_one_row_with_its_degrees_of_freedom():
    data = DATA.assign(wavy=np.sin(DATA["z"] * 1.3) + 0.3 * DATA["x"], flat=DATA["z"] + DATA["x"])
    wavy, flat = (od.GLM(formula=f"{y} ~ spline(z) + years").fit(data) for y in ("wavy", "flat"))
    assert wavy.summary()["term"].tolist() == ["Intercept", "spline(z)", "years"]
    assert 1 <= flat.summary()["edf"][1] < 3 < 7 < wavy.summary()["edf"][1] <= 8


def test_a_ratio_near_one_keeps_its_digits():
    model = od.LogisticRegression(formula="event ~ x").fit(DATA.assign(x=1e6 * DATA["x"]))
    row = next(line for line in str(model.summary(ratios=True)).splitlines() if line[:2] == "x ")
    assert_allclose(float(row.split()[1]) - 1, model.coef_[0, 0], rtol=0.01)


def test_overdispersion_is_named_with_its_remedy():
    well, badly = (
        od.GLM("poisson", formula=f"count ~ {terms}") for terms in ("x + z + group", "z")
    )
    assert "Overdispersed" not in str(well.fit(DATA, exposure="years").summary())
    note = " ".join(badly.fit(DATA).summary().notes)
    peer = smf.glm("count ~ z", DATA, family=sm.families.Poisson()).fit()
    assert f"{peer.pearson_chi2 / peer.df_resid:.3g} times" in note
    assert "negative_binomial" in note


def test_a_total_that_is_off_balance_is_named():
    data = DATA.assign(y=DATA["amount"] * np.exp(-DATA["x"].abs()))
    peer = smf.glm("y ~ x", data, family=sm.families.Gamma(sm.families.links.Log())).fit()
    notes = od.GLM("gamma", "log", prior=None, formula="y ~ x").fit(data).summary().notes
    assert f"total {100 * peer.fittedvalues.sum() / data['y'].sum():.1f}%" in " ".join(notes)


def test_an_empty_cell_gets_no_prediction():
    data = mixed(600, 3).query("group != 'g0' or pair == 'no'")
    model = od.GLM(prior=None, formula="amount ~ group * pair").fit(data)
    cells = data[:2].assign(group=["g0", "g1"], pair="yes")
    with pytest.warns(od.Notice, match="no training rows"):
        found = model.predict(cells)
    assert_allclose(found, [np.nan, data.query("group == 'g1' and pair == 'yes'")["amount"].mean()])
    assert "'group[g0]:pair[yes]'" in " ".join(model.summary().notes)


def test_clusters_take_students_t_and_two_give_no_confident_number():
    data = DATA.assign(site=np.arange(1500) % 6, arm=np.arange(1500) % 2)
    model = od.GLM(prior=None, formula="amount ~ arm")
    few = model.fit(data, groups="site").summary()
    assert_allclose((few["upper"] - few["estimate"]) / few["std error"], stats.t.ppf(0.975, 5))
    two = model.fit(data.assign(site=data["arm"]), groups="site").summary()
    assert np.isnan([two["lower"], two["p-value"]]).all()


def test_term_tests_with_a_dispersion_take_f():
    data, formula = mixed(25, 3), "amount ~ group + x"
    peer = sm.stats.anova_lm(smf.ols(formula, data).fit(), typ=2)[:2]
    model = od.GLM(prior=None, formula=formula).fit(data)
    for tests in (model.wald_tests(), model.likelihood_ratio_tests(data)):
        assert_allclose([tests["F"], tests["p-value"]], peer[["F", "PR(>F)"]].T, rtol=1e-6)


def test_effects_use_the_weights_that_were_named():
    data, model = (
        DATA[:300].assign(n=np.arange(300) % 7),
        od.LogisticRegression(None, formula="event ~ x"),
    )
    peer = smf.logit("event ~ x", data.loc[data.index.repeat(data["n"])]).fit(disp=0)
    effects = model.fit(data, sample_weight="n").marginal_effects(data)
    assert_allclose(effects["estimate"], peer.get_margeff().margeff, rtol=1e-5)


@pytest.mark.parametrize("model", [od.GLM("poisson", "identity"), od.GLM(), od.GLM("binomial")])
def test_an_exposure_is_refused_where_it_would_not_multiply_the_mean(model):
    with pytest.raises(od.InputError, match="log link"):
        model.fit(DATA[["x"]], DATA["event"], exposure=DATA["years"])
    with pytest.raises(od.InputError, match="log link"):
        model.fit(DATA[["z"]], DATA["event"]).predict(DATA, exposure=2)


def test_rows_far_outside_the_training_range_are_pointed_out():
    model = od.GLM("poisson", formula="count ~ x").fit(DATA)
    model.predict(pd.DataFrame({"x": [-5.0, 5.0]}))
    with pytest.warns(od.Notice, match="far outside"):
        model.predict(pd.DataFrame({"x": [0.0, 100.0]}))
