import datetime
import io
import runpy
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics

import oddsmith as od
from oddsmith import plots
from tests.plots.conftest import EXAMPLES


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def legend_names(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def whisker_ends(ax):
    return np.array(ax.collections[0].get_segments())[:, :, 0].T


def covers(filled, point):
    return any(path.contains_point(point) for path in filled.get_paths())


@pytest.mark.parametrize("ratios", [False, True])
def test_coefficients_are_those_of_the_summary(sex, ax, ratios):
    assert plots.coefficients(sex, ratios, level=0.8, ax=ax) is ax
    table = sex.summary(0.8, ratios)
    kept = table["term"] != "Intercept"
    assert row_names(ax) == table["term"][kept].tolist()
    assert_allclose(ax.lines[0].get_xdata(), table["odds ratio" if ratios else "estimate"][kept])
    assert_allclose(whisker_ends(ax), [table["lower"][kept], table["upper"][kept]])
    assert ax.get_xscale() == ("log" if ratios else "linear")
    assert "sex = female" in ax.get_xlabel()


def test_softmax_ratios_are_of_the_event_even_if_it_is_the_usual_reference(complete, ax):
    model = od.LogisticRegression(formula="species ~ body_mass_g", event="Adelie").fit(complete)
    plots.coefficients(model, ratios=True, ax=ax)
    assert_allclose(ax.lines[0].get_xdata(), np.exp(model.coef_[0] - model.coef_[1]))


def test_a_large_factor_does_not_crowd_out_other_terms(claims, ax):
    plots.coefficients(claims, ratios=True, ax=ax)
    assert len(row_names(ax)) == 36
    assert "age" in row_names(ax)
    assert "36 clearest of 301" in ax.get_title("right")


def test_effect_of_a_number_is_the_events_probability_for_a_typical_row(sex, complete, ax):
    plots.effect(sex, complete, "body_mass_g", level=0.9, ax=ax)
    masses, drawn = ax.lines[0].get_data()
    rows = pl.DataFrame({"body_mass_g": masses}).with_columns(
        species=pl.lit("Adelie"), bill_depth_mm=complete["bill_depth_mm"].median()
    )
    assert (masses[0], masses[-1]) == (2700, 6300)
    assert_allclose(drawn, sex.predict_proba(rows)[:, 0])
    outline = ax.collections[0].get_paths()[0].vertices
    at_one_mass = np.sort(outline[outline[:, 0] == masses[70], 1])
    assert_allclose(at_one_mass, np.array(sex.predict_interval(rows, 0.9))[:, 70])
    assert ax.get_ylabel() == "Probability that sex is female"


def test_effect_of_many_levels_shows_the_extreme_rates(claims, policies, ax):
    plots.effect(claims, policies.drop("years", "claims"), "town", ax=ax)
    age = policies["age"].quantile(0.5, "lower")
    rows = policies.select("town").unique().with_columns(age=age, years=1.0)
    rows = rows.with_columns(rate=claims.predict(rows)).sort("rate", descending=True)
    extremes = pl.concat([rows.head(18), rows.tail(18)])
    assert row_names(ax) == extremes["town"].to_list()
    assert_allclose(ax.lines[0].get_xdata(), extremes["rate"])
    assert "per unit of years" in ax.get_xlabel()


def test_effects_of_many_classes_sum_to_one(species, complete, ax):
    plots.effect(species, complete.to_pandas(), "bill_length_mm", ax=ax)
    assert legend_names(ax) == ["Adelie", "Chinstrap", "Gentoo"]
    assert_allclose(sum(line.get_ydata() for line in ax.lines), 1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays_take_columns_by_position(form, ax):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3)) * (random.random((200, 3)) < 0.4)
    y = X[:, 2] - X[:, 0] + random.normal(size=200) > 0
    model = od.LogisticRegression(posterior="mode").fit(form(X), y)
    values, drawn = plots.effect(model, form(X), 2, ax=ax).lines[0].get_data()
    assert_allclose(drawn, model.predict_proba(np.outer(values, [0, 0, 1]))[:, 1])
    assert "intervals" not in ax.get_title("right")
    ax.clear()
    plots.decision_surface(model, form(X), y, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == tuple(model.coef_names_[::2])


def test_dates_and_booleans_are_drawn_as_such(ax):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in range(60)]
    table = pl.DataFrame({"day": days, "wet": np.arange(60) % 3 == 0, "sold": np.arange(60) % 7})
    model = od.GLM("poisson", formula="sold ~ day + wet").fit(table)
    assert plots.effect(model, table, "day", ax=ax).lines[0].get_xdata()[0] == np.datetime64(
        days[0]
    )
    ax.clear()
    assert row_names(plots.effect(model, table, "wet", ax=ax)) == ["False", "True"]


@pytest.mark.parametrize(
    "convert", [lambda table: table, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow]
)
def test_roc_is_of_the_event_and_skips_rows_without_a_target(sex, penguins, complete, ax, convert):
    plots.roc(sex, convert(penguins), ax=ax)
    ranking = complete["sex"] == "female", sex.predict_proba(complete)[:, 0]
    assert_allclose(ax.lines[0].get_data(), metrics.roc_curve(*ranking)[:2])
    assert legend_names(ax) == [f"sex = female: AUC {metrics.roc_auc_score(*ranking):.3f}"]


def test_precision_recall_has_a_weighted_curve_for_each_class(species, complete, ax):
    weights = np.arange(len(complete)) % 3 + 1.0
    plots.precision_recall(species, complete, sample_weight=weights, ax=ax)
    for line, label, chances in zip(
        ax.lines, species.classes_, species.predict_proba(complete).T, strict=True
    ):
        curve = metrics.precision_recall_curve(
            complete["species"] == label, chances, sample_weight=weights
        )
        assert_allclose(line.get_data(), curve[1::-1])


def test_proportions_count_as_their_trials(ax):
    dose, dead = np.arange(5.0)[:, None], np.array([0, 2, 5, 9, 10])
    model = od.GLM("binomial").fit(dose, dead / 10, sample_weight=10)
    plots.roc(model, dose, dead / 10, sample_weight=10, ax=ax)
    area = metrics.roc_auc_score((np.arange(10) < dead[:, None]).ravel(), np.repeat(dose, 10))
    assert metrics.auc(*ax.lines[0].get_data()) == pytest.approx(area)


def test_calibration_groups_rows_by_their_prediction(sex, complete, ax):
    rows = complete.head(300).unique(["species", "body_mass_g", "bill_depth_mm"]).head(250)
    predicted, observed = plots.calibration(sex, rows, ax=ax).lines[0].get_data()
    chances = sex.predict_proba(rows)[:, 0]
    groups = np.argsort(chances).reshape(10, 25)
    assert_allclose(predicted, chances[groups].mean(axis=1))
    assert_allclose(observed, (rows["sex"] == "female").to_numpy()[groups].mean(axis=1))


def test_calibration_is_of_rates_where_there_is_an_exposure(claims, policies, ax):
    _, observed = plots.calibration(claims, policies, ax=ax).lines[0].get_data()
    rate = policies["claims"].sum() / policies["years"].sum()
    assert observed.mean() == pytest.approx(rate, rel=0.01)


def test_surface_marks_the_boundary_and_the_doubt(complete, ax):
    names = ["body_mass_g", "bill_depth_mm"]
    model = od.LogisticRegression().fit(complete.select(names), complete["sex"])
    plots.decision_surface(model, complete, columns=names, ax=ax)
    _, boundary, _, doubt = ax.collections
    points = pl.DataFrame(boundary.get_paths()[0].vertices, schema=names)
    assert_allclose(model.predict_proba(points), 0.5, atol=1e-3)
    lower, upper = model.predict_interval(complete)
    hatched = np.array([covers(doubt, point) for point in complete.select(names).rows()])
    assert np.mean(hatched == ((lower < 0.5) & (upper > 0.5))) > 0.98
    assert hatched.any()
    assert sum(len(line.get_xdata()) for line in ax.lines) == len(complete)


def test_a_feature_named_y_is_not_taken_for_the_target(ax):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), schema=["x", "y"])
    model = od.GaussianClassifier("per_class").fit(table, np.arange(50) % 2)
    assert plots.decision_surface(model, table, ax=ax).get_legend() is None
    with pytest.raises(od.InputError, match="Pass it as `y`"):
        plots.roc(model, table, ax=ax)


def test_projection_is_the_transform(complete, ax):
    model = od.FisherDiscriminant().fit(complete, "species")
    plots.projection(model, complete, ax=ax)
    adelie = model.transform(complete.filter(species="Adelie"))
    assert_allclose(ax.lines[0].get_xydata(), adelie)
    ax.clear()
    plots.projection(od.FisherDiscriminant().fit(complete, "sex"), complete, ax=ax)
    assert [patch.get_data().values.sum() for patch in ax.patches[::2]] == [165, 168]


def test_traces_share_axes(complete, ax):
    for solver in ("newton", "gradient"):
        model = od.LogisticRegression(None, formula="sex ~ bill_depth_mm", solver=solver)
        plots.trace(model.fit(complete), ax=ax)
        assert_allclose(ax.lines[-1].get_ydata(), abs(model.history_ - model.history_[-1]))
    assert legend_names(ax) == ["newton", "gradient"]


def test_names_stay_text_and_no_setting_changes(ax):
    levels, labels = ["$5 to $\\oops", "_b"] * 15, ["_x", "$y^$", "z"] * 10
    table = pl.DataFrame({"$a_{$": levels, "$^$": labels})
    settings = dict(matplotlib.rcParams.copy())
    plots.effect(od.LogisticRegression().fit(table, "$^$"), table, "$a_{$", ax=ax)
    assert dict(matplotlib.rcParams.copy()) == settings
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    for name in ("$5 to $\\oops", "$a_{$", "$y^$", "_x"):
        assert f">{name}<" in svg.getvalue()


def test_plots_that_do_not_apply_say_why(sex, claims, complete, policies, ax):
    fisher = od.FisherDiscriminant().fit(complete, "sex")
    for plot, arguments, words in [
        (plots.roc, (claims, policies), "is for classes"),
        (plots.roc, (sex, complete.filter(sex="male")), "with and without"),
        (plots.decision_surface, (claims, policies), "is for classes"),
        (plots.decision_surface, (sex, complete, None, ["species", "body_mass_g"]), "two numeric"),
        (plots.projection, (sex, complete), "FisherDiscriminant"),
        (plots.coefficients, (fisher,), "discriminant"),
        (plots.trace, (fisher,), "no trace"),
        (plots.effect, (sex, complete, "body_mass"), "Did you mean 'body_mass_g'"),
        (plots.calibration, (sex, complete.head(0)), "no rows"),
        (plots.calibration, (sex, complete.lazy()), "in memory"),
        (plots.trace, ("model",), "oddsmith's models"),
    ]:
        with pytest.raises(od.InputError, match=words):
            plot(*arguments, ax=ax)
    assert not ax.has_data()


def test_without_the_extra_a_call_names_it(sex, complete, tmp_path, monkeypatch):
    script = "import sys; sys.modules.update(matplotlib=None, jinja2=None); import oddsmith.plots"
    subprocess.run([sys.executable, "-c", script], check=True)
    for module in ("matplotlib.pyplot", "jinja2"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match="'plot' extra"):
        plots.coefficients(sex)
    with pytest.raises(ImportError, match="'plot' extra"):
        plots.report(sex, complete, tmp_path / "report.html")


def test_the_example_draws_every_idea():
    example = runpy.run_path(str(EXAMPLES / "ideas.py"))
    assert [ax.has_data() for ax in example["ideas"]().axes] == [True] * 9
    assert [ax.has_data() for ax in example["penguins"]().axes] == [True] * 2
