import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

import oddsmith as od
from tests.data import FEATURES, mixed

DATA = mixed()


def by_term(table, column, key="term"):
    return dict(zip(table[key], table[column], strict=True))


def test_a_bayesian_summary_has_no_p_values():
    summary = od.LogisticRegression(formula="event ~ x + group").fit(DATA).summary()
    assert list(summary.columns) == ["term", "estimate", "std", "lower", "upper", "P(>0)"]
    assert {
        "Event",
        "Prior",
        "Posterior",
        "Rows used",
        "Deviance",
        "AIC",
        "BIC",
    } <= summary.head.keys()
    assert (
        json.loads(summary.to_json())["rows"][1]["estimate"]
        == summary.to_frame("polars")["estimate"][1]
    )
    assert max(map(len, str(summary).splitlines())) <= 80


def test_a_gaussian_summary_uses_students_t():
    summary, peer = (
        od.GLM(prior=None, formula="amount ~ x + z").fit(DATA[:12]).summary(),
        smf.ols("amount ~ x + z", DATA[:12]).fit(),
    )
    assert_allclose(summary["p-value"], peer.pvalues)
    assert_allclose(np.column_stack([summary["lower"], summary["upper"]]), peer.conf_int())


def test_many_levels_do_not_flood_the_screen():
    summary = od.GLM(formula="amount ~ group + x").fit(mixed(4000, 500)).summary()
    assert len(summary) == 501
    assert len(str(summary).splitlines()) < 50
    assert "\nx " in str(summary)


def test_users_text_stays_text():
    data = DATA.assign(group=DATA["group"].replace({"g1": "<script>\x1b[2J"}))
    summary = od.GLM(formula="amount ~ group").fit(data).summary()
    assert "<script>" not in summary._repr_html_()
    assert "\x1b" not in str(summary)


@pytest.mark.parametrize(
    "formula", ["event ~ group * pair + x", "event ~ pair * x * group", "kind ~ group + x"]
)
def test_ratios_under_a_vanishing_prior_are_those_of_reference_coding(formula):
    data = mixed(3000)
    flat, weak = (
        od.LogisticRegression(p, posterior="laplace", formula=formula)
        .fit(data)
        .summary(ratios=True)
        for p in (None, od.Normal(precision=1e-5))
    )
    assert list(flat["term"]) == list(weak["term"])
    for column in ("odds ratio", "lower", "upper"):
        assert_allclose(weak[column], flat[column], rtol=1e-4)
    assert any("group[g0]" in note for note in weak.notes)


def test_the_event_turns_the_summary_but_not_the_coefficients():
    usual, turned = (
        od.LogisticRegression(None, formula="event ~ x", event=e).fit(DATA) for e in (None, 0)
    )
    assert_allclose(turned.coef_, usual.coef_)
    assert_allclose(turned.summary(ratios=True)["odds ratio"], np.exp(-usual.coef_[0]))
    assert_allclose(
        turned.marginal_effects(DATA)["estimate"], -usual.marginal_effects(DATA)["estimate"]
    )
    glm = od.GLM("binomial", prior=None, formula="event ~ x", event=0).fit(DATA)
    assert_allclose(glm.predict(DATA), usual.predict_proba(DATA)[:, 0])


def test_a_chosen_reference_class():
    model = od.LogisticRegression(None, formula="kind ~ x")
    renamed = clone(model).fit(DATA.assign(kind=DATA["kind"].replace({"top": "a"}))).summary()
    chosen = model.fit(DATA).summary(reference="top")
    assert list(chosen["class"]) == ["low", "low", "mid", "mid"]
    assert_allclose(
        [chosen["estimate"], chosen["std error"]],
        [renamed["estimate"], renamed["std error"]],
        rtol=1e-6,
    )


def test_contrasts_and_tests_match_statsmodels():
    formula = "event ~ x + group"
    model, peer = (
        od.LogisticRegression(None, formula=formula).fit(DATA),
        smf.logit(formula, DATA).fit(disp=0),
    )
    ours, theirs = (
        model.contrast({"group[g1]": 1, "group[g2]": -1}),
        peer.t_test("group[T.g1] - group[T.g2] = 0"),
    )
    assert_allclose(
        [ours["estimate"][0], ours["p-value"][0]], [theirs.effect[0], theirs.pvalue], rtol=1e-6
    )
    assert_allclose(
        by_term(model.wald_tests(), "chi-square")["group"],
        peer.wald_test_terms(scalar=True).table.loc["group", "statistic"],
        rtol=1e-6,
    )
    test = od.likelihood_ratio_test(
        od.LogisticRegression(None, formula="event ~ x").fit(DATA), model
    )
    assert_allclose(
        test["p-value"],
        stats.chi2.sf(2 * (peer.llf - smf.logit("event ~ x", DATA).fit(disp=0).llf), 4),
    )
    with pytest.raises(od.InputError, match="nested"):
        od.likelihood_ratio_test(od.LogisticRegression(None, formula="event ~ z").fit(DATA), model)
    with pytest.raises(od.InputError, match="these differ"):
        model.likelihood_ratio_tests(mixed(seed=1))


def test_a_softmax_contrast_names_a_reference_level_with_its_class():
    """The model is saturated, so this is a log odds ratio of counts, with Woolf's variance."""
    model = od.LogisticRegression(None, formula="kind ~ group")
    found = model.fit(DATA).contrast({"top: group[g1]": 1, "top: group[g0]": -1})
    counts = DATA.value_counts(["kind", "group"]).unstack().loc[["top", "low"], ["g1", "g0"]]
    (a, b), (c, d) = counts.to_numpy()
    assert_allclose(found["estimate"], np.log(a * d / (b * c)), rtol=1e-6)
    assert_allclose(found["std error"], np.sqrt(1 / a + 1 / b + 1 / c + 1 / d), rtol=1e-6)
    with pytest.raises(od.InputError, match="no coefficient"):
        model.set_params(prior="auto").fit(DATA).contrast({"top: group[g1]": 1, "group[g0]": -1})


def test_firths_profile_interval_for_a_single_proportion():
    """The penalised likelihood of y in n is that of y + ½ in n + 1."""
    data = DATA[:20].assign(y=[1] * 3 + [0] * 17)
    found = od.LogisticRegression("jeffreys", formula="y ~ 1").fit(data).profile_intervals(data)
    a = np.array([found["lower"][0], found["estimate"][0], found["upper"][0]])
    penalised = 3.5 * a - 21 * np.logaddexp(0, a)
    assert_allclose(a[1], np.log(3.5 / 17.5))
    assert_allclose(2 * (penalised[1] - penalised[[0, 2]]), stats.chi2.ppf(0.95, 1), rtol=1e-5)


def test_marginal_effects_go_through_interactions_and_bases():
    model = od.GLM("poisson", prior=None, formula="count ~ pair * poly(x, 2) + log(z)").fit(
        DATA, exposure="years"
    )
    found = by_term(model.marginal_effects(DATA), "estimate", "column")

    def mean(**changes):
        return model.predict(DATA.assign(**changes)).mean()

    assert_allclose(found["pair[yes] vs no"], mean(pair="yes") - mean(pair="no"))
    for name in "xz":
        assert_allclose(
            found[name],
            (mean(**{name: DATA[name] + 1e-5}) - mean(**{name: DATA[name] - 1e-5})) / 2e-5,
            rtol=1e-6,
        )


def test_a_marginal_effect_goes_through_the_formulas_offset():
    """Beside a slope on log(years), the offset adds one to that slope and changes no mean."""
    model = od.GLM("poisson", prior=None, formula="count ~ x + log(years) + offset(log(years))")
    peer = smf.poisson("count ~ x + np.log(years)", DATA).fit(disp=0)
    slope = peer.params["np.log(years)"] * np.mean(peer.predict() / DATA["years"])
    assert_allclose(model.fit(DATA).marginal_effects(DATA, "years")["estimate"], slope, rtol=1e-6)


def test_an_intercept_alone_has_no_marginal_effects():
    with pytest.raises(od.InputError, match="uses no column"):
        od.GLM(formula="amount ~ 1").fit(DATA).marginal_effects(DATA)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (od.LogisticRegression(od.Normal()), "event"),
        (od.LogisticRegression(od.Normal(), posterior="laplace"), "event"),
        (od.LogisticRegression(None), "event"),
        (od.LogisticRegression(od.Normal()), "kind"),
    ],
)
def test_leave_one_out_against_refits(model, target):
    X, y = DATA[FEATURES][:150], DATA[target][:150]
    losses = []
    for row in range(len(y)):
        without = clone(model).fit(X.drop(row), y.drop(row))
        losses.append(
            -np.log(without.predict_proba(X[row : row + 1])[0, without.classes_ == y[row]])
        )
    assert_allclose(model.fit(X, y).leave_one_out(X, y).log_loss, np.mean(losses), rtol=0.01)


def test_leave_one_out_is_exact_for_a_gaussian():
    model, data = od.GLM(prior=od.Normal(), dispersion=0.5, formula="amount ~ x + z"), DATA[:20]
    mean, std = clone(model).fit(data[1:]).predict_latent(data[:1])
    found = model.fit(data).leave_one_out(data)
    assert_allclose(found.predictions[0], mean)
    assert_allclose(
        -found.losses[0], stats.norm.logpdf(data["amount"][0], mean, np.sqrt(std**2 + 0.5))
    )


def test_comparing_models():
    models = {f: od.LogisticRegression(formula=f"event ~ {f}").fit(DATA) for f in ("z", "x + z")}
    table = od.compare(models)
    assert_allclose(
        table["Bayes factor"],
        [np.exp(models["z"].log_evidence_ - models["x + z"].log_evidence_), 1],
    )
    assert table["AIC"][1] < table["AIC"][0]
    flat = od.compare(
        [models["z"], od.LogisticRegression(od.Normal(), formula="event ~ z").fit(DATA)]
    )
    assert np.isnan(flat["Bayes factor"]).all()
    for data in (DATA[1:], mixed(seed=1)):
        with pytest.raises(od.InputError, match="different rows"):
            od.compare([models["z"], od.LogisticRegression(formula="event ~ z").fit(data)])


def test_leave_one_out_gives_a_precise_row_a_narrow_density():
    X, y, weight = DATA[["x", "z"]].to_numpy(), DATA["amount"].to_numpy(), DATA["years"].to_numpy()
    model = od.GLM(prior=od.Normal(precision=1e-9), dispersion=2.0, weights="precision")
    found = model.fit(X, y, weight).leave_one_out(X, y, weight)
    design = np.column_stack([np.ones(len(y)), X])
    covariance = np.linalg.inv(design[1:].T * weight[1:] @ design[1:] / 2)
    mean = design[0] @ covariance @ design[1:].T @ (weight * y)[1:] / 2
    spread = np.sqrt(2 / weight[0] + design[0] @ covariance @ design[0])
    assert_allclose(found.losses[0], -stats.norm.logpdf(y[0], mean, spread), rtol=1e-7)
    assert_allclose(found.log_loss, found.losses.mean())
