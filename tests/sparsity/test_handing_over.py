"""Saving, summaries, plots, exports and the command line, under the lasso and under limits."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import oddsmith as od
from tests.cli.test_commands import command  # noqa: F401
from tests.data import mixed
from tests.export.engines import assert_matches

TABLE = mixed(300).assign(noise=np.sin(np.arange(300)) / 10)
SHAPED = "event ~ spline(x, df=4, monotone='increasing') + C(group, monotone='increasing') + z"


@pytest.fixture(scope="module")
def lasso():
    prior = od.Lasso([30, 10, 5, 3])
    return od.LogisticRegression(prior, formula="event ~ x + noise + group").fit(TABLE)


@pytest.mark.parametrize("prior", ["auto", None, od.Lasso(ridge=0.5, by_term=True)], ids=str)
def test_a_saved_model_is_whole(prior, tmp_path):
    model = od.LogisticRegression(prior, formula=SHAPED, bounds={"z": (0, None)}).fit(TABLE)
    model.save(tmp_path / "model")
    loaded = od.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert str(loaded.summary()) == str(model.summary())
    assert "z ≥ 0" in str(loaded.summary())
    np.testing.assert_array_equal(loaded.predict_proba(TABLE), model.predict_proba(TABLE))
    assert_matches(loaded, TABLE)
    if isinstance(prior, od.Lasso):
        np.testing.assert_equal(vars(loaded.path_), vars(model.path_))
    else:
        assert not hasattr(loaded, "path_")


def test_the_summary_has_what_was_kept_and_no_intervals(lasso):
    table, kept = lasso.summary(), np.array(lasso.coef_names_)[lasso.coef_[0] != 0]
    assert "noise" not in kept
    assert list(table.columns) == ["term", "estimate"]
    assert table["term"].tolist() == ["Intercept", *kept]
    assert table.head["Kept"].startswith(f"{len(kept)} of 7 coefficients")
    assert lasso.summary(ratios=True)["term"].tolist() == kept.tolist()


def test_the_plot_has_each_path_and_the_loss(lasso, tmp_path):
    ax = od.plots.path(lasso, ax=Figure().add_subplot())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), lasso.path_.coef[:, 0, 0])
    np.testing.assert_array_equal(ax.figure.axes[1].lines[0].get_ydata(), lasso.path_.loss)
    od.plots.report(lasso, TABLE, tmp_path / "report.html")
    assert "lasso&#39;s path" in (tmp_path / "report.html").read_text("utf-8")


def test_a_bands_profile_interval_is_a_levels():
    table = TABLE.assign(band=np.digitize(TABLE.z, [3, 6]))
    bands, levels = (
        od.LogisticRegression(None, formula=f"event ~ {term}").fit(table).profile_intervals(table)
        for term in ("bin(z, edges=[3, 6])", "C(band)")
    )
    for end in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(bands[end], levels[end], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--prior lasso", {"prior": od.Lasso()}),
        ("--prior lasso-by-term:9,3:0.5", {"prior": od.Lasso([9, 3], 0.5, True)}),
        (
            "--prior none --bounds z=0: --bounds group[g1]=0.5",
            {"prior": None, "bounds": {"z": (0, None), "group[g1]": (0.5, 0.5)}},
        ),
    ],
)
def test_the_command_line(command, options, expected):  # noqa: F811
    code, out, _ = command(f"fit data.csv --json {options} --formula event~x+z+group")
    model = od.LogisticRegression(formula="event~x+z+group", **expected).fit(TABLE)
    assert not code
    found = [row["estimate"] for row in json.loads(out)["rows"]]
    np.testing.assert_allclose(found, model.summary()["estimate"], atol=1e-8)


@pytest.mark.parametrize("options", ["--bounds z", "--bounds z=a:b", "--prior lasso:much"])
def test_the_command_lines_refusals(command, options):  # noqa: F811
    code, _, errors = command(f"fit data.csv {options} --formula event~z")
    assert code
    assert options.split()[0] in errors
