import base64
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import oddsmith as od
from oddsmith import plots
from oddsmith.cli.files import Input
from oddsmith.cli.using import write_report
from oddsmith.plots.findings import measures, suspects
from oddsmith.plots.provenance import assess
from oddsmith.plots.subject import Subject

FORMULA = "sex ~ body_mass_g + bill_depth_mm"
UNKNOWN = "Held-out only if these rows are new"


def assessed(model, X, y=None, held_out=False, **roles):
    subject = Subject(model)
    with np.errstate(all="ignore"):
        return assess(subject, subject.read_labelled(X, y, **roles), held_out)


def figures(scores):
    return {measure.name: measure.value for measure in measures(scores)}


def written_report(tmp_path, model, X, **options):
    plots.report(model, X, tmp_path / "report.html", **options)
    return (tmp_path / "report.html").read_text("utf-8")


def pictures(page):
    found = re.findall(r'<img alt="(.*?)" src="data:image/svg\+xml;base64,(.*?)">', page)
    return {title: ElementTree.fromstring(base64.b64decode(svg)) for title, svg in found}


@pytest.fixture(scope="module")
def shuffled(complete):
    return complete.sample(fraction=1, shuffle=True, seed=0)


def test_training_rows_in_any_order_get_leave_one_out_figures(sex, penguins, shuffled):
    for table in (penguins, shuffled):
        scores, claim = assessed(sex, table)
        assert claim.title == "Leave-one-out"
        assert figures(scores)["Log loss"] == pytest.approx(sex.leave_one_out(penguins).log_loss)
    with pytest.raises(od.InputError, match="not held out"):
        assessed(sex, shuffled, held_out=True)


@pytest.mark.parametrize(
    "model",
    [
        od.LogisticRegression(formula=FORMULA, posterior="mode"),
        od.LogisticRegression(formula=FORMULA, posterior="diagonal"),
        od.FisherDiscriminant(formula="sex ~ ."),
        od.GaussianClassifier("per_class", formula=FORMULA),
    ],
)
def test_without_leave_one_out_training_figures_are_called_so(model, shuffled):
    model.fit(shuffled[:160])
    claim = assessed(model, shuffled[:160].reverse())[1]
    assert (claim.title, claim.is_fair) == ("Training figures", False)
    assert assessed(model, shuffled[160:320])[1].title == UNKNOWN


def test_other_rows_are_held_out_only_on_evidence_or_the_users_word(shuffled):
    model = od.LogisticRegression(formula=FORMULA).fit(shuffled[:200])
    edited = shuffled[:200].with_columns(pl.col("sex").reverse())
    for table in (shuffled[:100], shuffled[200:], shuffled.sort("body_mass_g"), edited):
        assert assessed(model, table)[1].title == UNKNOWN
    assert assessed(model, shuffled[200:], held_out=True)[1].title == "Held-out"
    for table, first in ((shuffled, 200), (shuffled.reverse(), 0)):
        scores, claim = assessed(model, table)
        assert claim.title == "Held-out"
        assert scores.positions.tolist() == list(range(first, first + 133))


def test_no_claim_is_made_of_a_model_that_was_updated(shuffled):
    first = od.LogisticRegression(formula=FORMULA).fit(shuffled[:200])
    second = od.LogisticRegression(first.posterior_, formula=FORMULA).fit(shuffled[200:])
    assert assessed(second, shuffled)[1].title == UNKNOWN
    assert assessed(first.partial_fit(shuffled[200:]), shuffled)[1].title == UNKNOWN


def test_a_row_that_alone_has_its_level_is_not_scored_by_itself(complete):
    table = complete.with_columns(
        pl.when(pl.int_range(pl.len()) == 0)
        .then(pl.lit("Rock"))
        .otherwise("island")
        .alias("island")
    )
    scores, _ = assessed(od.GLM(prior=None, formula="body_mass_g ~ island").fit(table), table)
    assert 0 not in scores.positions
    assert len(scores.positions) == len(table) - 1


def test_glm_figures_use_weights_and_exposure(claims, policies):
    rows, weights = policies[:500], np.arange(500) % 3 + 1.0
    found = figures(assessed(claims, rows, sample_weight=weights)[0])
    both = rows["claims"].to_numpy(), claims.predict(rows)
    deviance = metrics.mean_poisson_deviance(*both, sample_weight=weights)
    assert found["Mean deviance"] == pytest.approx(deviance)
    assert found["Predicted ÷ recorded"] == pytest.approx(weights @ both[1] / (weights @ both[0]))


def test_surprising_rows_are_numbered_as_in_the_table(claims, policies):
    rows = policies[:500].clone()
    rows[3, "claims"], rows[40, "claims"] = None, 60
    table = suspects(assessed(claims, rows)[0], rows, ["town"])
    assert (table["Row"][0], table["Recorded"][0], table["town"][0]) == (41, "60", rows[40, "town"])


@pytest.mark.parametrize("noise", [None, 0.05])
def test_a_flipped_label_is_the_first_suspect(penguins, noise):
    table = penguins.clone()
    table[313, "sex"] = "female"  # a large male, below rows that have no target
    model = od.LogisticRegression(formula=FORMULA, label_noise=noise).fit(table)
    scores = assessed(model, table)[0]
    found = suspects(scores, table.to_pandas(), ["body_mass_g"])
    assert (found["Row"][0], found["Likeliest other"][0]) == (314, "male")
    assert found["body_mass_g"][0] == "4800"
    assert_allclose(figures(scores)["Log loss"], model.leave_one_out(table).log_loss)


def test_the_page_is_whole_and_needs_nothing_else(sex, penguins, tmp_path):
    settings = dict(matplotlib.rcParams.copy())
    page = written_report(tmp_path, sex, penguins.to_arrow())
    assert dict(matplotlib.rcParams.copy()) == settings
    assert set(pictures(page)) == {
        *("Calibration", "ROC curve", "Precision and recall", "Ratios", "Decision surface"),
        *(
            f"{title} {name}"
            for title in ("By", "The effect of")
            for name in ("species", "body_mass_g", "bill_depth_mm")
        ),
    }
    assert "<b>Leave-one-out.</b>" in page
    assert "11 with no target" in page
    assert sex.summary(ratios=True)._repr_html_() in page
    assert not re.search(r"<script|<link|https?:", page)


@pytest.mark.filterwarnings("error")
def test_users_text_is_escaped(tmp_path):
    table = pl.DataFrame(
        {"<i>x": ["<i>a", '"東京" & {{ 7 }}'] * 15, "<i>y": ["<i>", "b", "b"] * 10}
    )
    model = od.LogisticRegression().fit(table, "<i>y")
    page = written_report(tmp_path, model, table, title="<i>Title")
    assert "<i>" not in page
    assert "&#34;東京&#34; &amp; {{ 7 }}" in page
    assert '"東京" & {{ 7 }}' in "".join(pictures(page)["The effect of &lt;i&gt;x"].itertext())


@pytest.mark.filterwarnings("error")
def test_a_glm_gets_the_plots_that_apply(claims, policies, tmp_path):
    page = written_report(tmp_path, claims, policies)
    assert set(pictures(page)) == {
        "Calibration",
        "Ratios",
        "Lorenz curve",
        "By town",
        "By age",
        "The effect of town",
        "The effect of age",
    }
    assert "The most surprising rows" in page


def test_a_wide_array_model_is_reported_from_a_table(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(60, 250)), np.arange(60) % 3
    table = pl.DataFrame(X).with_columns(y=y)
    page = written_report(tmp_path, od.FisherDiscriminant().fit(X, y), table.to_arrow())
    assert "<b>Training figures.</b>" in page
    assert len(pictures(page)) == 4


def test_a_failure_leaves_the_old_report(sex, complete, tmp_path):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(od.InputError, match="does not hold the target"):
        plots.report(sex, complete.drop("sex"), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_command_reads_an_exposure_that_was_values_from_its_column(policies, tmp_path):
    """Training rows are recognised by their deviance, so only with the right exposures."""
    model = od.GLM("poisson", formula="claims ~ age").fit(policies, exposure=policies["years"])
    saved, data, out = (tmp_path / name for name in ("m.odds", "data.csv", "report.html"))
    model.save(saved)
    policies.rename({"years": "exposure"}).write_csv(data)
    write_report(saved, Input(str(data)), out, False)
    assert "Leave-one-out" in out.read_text("utf-8")
