import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import oddsmith as od
from tests.data import mixed

DATA = mixed(levels=40)


@pytest.fixture(scope="module")
def counts():
    return od.GLM("poisson", formula="count ~ x").fit(DATA, exposure="years")


def test_actual_and_expected_rates_stand_over_their_exposures(counts):
    ax = od.plots.actual_expected(counts, DATA, "kind", ax=Figure().subplots())
    sums = DATA.assign(mean=counts.predict(DATA)).groupby("kind")[["count", "mean", "years"]].sum()
    for line, name in zip(ax.lines, ("count", "mean"), strict=True):
        assert_allclose(line.get_ydata(), sums[name] / sums["years"])
    assert_allclose([bar.get_height() for bar in ax.figure.axes[1].patches], sums["years"])
    assert [label.get_text() for label in ax.get_xticklabels()] == list(sums.index)
    many = od.plots.actual_expected(counts, DATA, DATA["group"], ax=Figure().subplots())
    assert "30 largest of 40" in many.get_title("right")


def test_the_lorenz_curve_encloses_the_gini(counts):
    ax = od.plots.lorenz(counts, DATA, ax=Figure().subplots())
    across, up = ax.lines[0].get_data()
    assert 1 - 2 * np.trapezoid(up, across) == pytest.approx(
        counts.evaluate(DATA)["Gini"][0], abs=1e-3
    )
    with pytest.raises(od.InputError, match="try `roc`"):
        od.plots.lorenz(od.LogisticRegression(formula="event ~ x").fit(DATA), DATA)
