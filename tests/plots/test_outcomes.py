import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as od
from tests.reference.outcomes import table


@pytest.fixture(scope="module")
def travel():
    rows = table("TravelMode")
    model = od.ConditionalLogisticRegression(None, formula="choice ~ mode + wait + gcost")
    return model.fit(rows, groups="individual"), rows


def test_a_conditional_effect_is_the_odds_ratio_against_the_typical_row(travel, ax):
    model, rows = travel
    waits, ratios = od.plots.effect(model, rows, "wait", ax=ax).lines[0].get_data()
    slope = model.coef_[model.coef_names_.index("wait")]
    assert_allclose(np.log(ratios), slope * (waits - rows["wait"].quantile(0.5, "lower")))


def test_a_conditional_report_has_the_workings_and_no_performance(travel, tmp_path, ax):
    model, rows = travel
    od.plots.report(model, rows, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "The effect of wait" in page
    assert "How well it predicts" not in page
    assert "could not be drawn" not in page
    with pytest.raises(od.InputError, match="only within a set"):
        od.plots.calibration(model, rows, ax=ax)


def test_an_ordinal_model_has_one_series_of_coefficients_and_a_line_for_each_class(tmp_path, ax):
    rows = table("Arthritis")
    model = od.OrdinalRegression(formula="Improved ~ Treatment + Age").fit(rows)
    labels = od.plots.coefficients(model, ax=ax).get_yticklabels()
    assert [label.get_text() for label in labels] == ["Treatment[Treated]", "Age"]
    ax.clear()
    lines = od.plots.effect(model, rows, "Age", ax=ax).lines
    assert len(lines) == 3
    assert_allclose(sum(line.get_ydata() for line in lines), 1)
    od.plots.report(model, rows, tmp_path / "page.html")
    assert "could not be drawn" not in (tmp_path / "page.html").read_text()
