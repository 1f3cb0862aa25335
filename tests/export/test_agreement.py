"""DuckDB, SQLite and onnxruntime give the model's own plug-in prediction."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import special

import oddsmith as od
from oddsmith.export import to_sql
from oddsmith.likelihoods.families import FAMILIES
from oddsmith.likelihoods.thresholds import THRESHOLDS
from tests.export.engines import (
    LEVELS,
    TOWN,
    assert_matches,
    make_table,
    plug_in,
    run_duckdb,
    with_gaps,
)

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.Notice")

TABLE, NEW = make_table(), make_table(60, seed=1)
FEATURES = ["x", "z", TOWN, "count", "code", "flag", "when"]
QUICK = {"prior": od.Normal(), "posterior": "mode"}


def surprising(table):
    """With values beyond training's, new levels, and gaps everywhere."""
    table = table.assign(x=table.x * 3, z=table.z**2, code=table.code.replace(7, 8))
    return with_gaps(table.replace({TOWN: {LEVELS[0]: "elsewhere"}}), FEATURES, every=9)


@pytest.mark.parametrize("gappy", [[], FEATURES], ids=["complete", "gappy"])
@pytest.mark.parametrize(
    "terms",
    [
        f"x + count + `{TOWN}` + C(code) + flag + when + stamp",
        "C(flag) + log(z) + log(count + 1) + poly(x, 4) + poly(stamp, 3)",
        "spline(z) + spline(when, df=4) + spline(log(count + 1), knots=[1])",
        "gaussian(x, z, centers=[[0, 1], [1, 3]], width=[[1, 0.5], [0.5, 2]]) + sigmoid(when, 3)",
        f"x * z + `{TOWN}` * C(code) + x:C(flag):C(code)",
        "poly(x, 2):spline(z, df=3) + C(code):spline(x, df=3) - 1",
        "I(x^2) + I(-x / z + 1) + sqrt(z) + exp(abs(x) / 9) + log2(z) + log10(z) + log1p(count)",
        "I(x > 0) + I(x <= z & !(count == 2) | z >= 3) + I(z^-1.5) + I(1.5^x) + scale(stamp)",
        f"""I(`{TOWN}` != "O'Brien") + I(when < '2025-03-01 00:30') + s(z, by=flag)""",
    ],
)
def test_every_term(terms, gappy):
    model = od.LogisticRegression(formula=f"yes ~ {terms}", **QUICK).fit(with_gaps(TABLE, gappy))
    assert_matches(model, pd.concat([NEW, surprising(NEW)]), tolerance=1e-8)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (od.LogisticRegression(), "yes"),
        (od.LogisticRegression(), "kind"),
        (od.LogisticRegression(None), "kind"),
        (od.LogisticRegression(od.Normal(mean=0.1)), "kind"),
        (od.LogisticRegression("ard"), "yes"),
        (od.LogisticRegression(event=False, label_noise=0.05), "yes"),
        (od.LogisticRegression(label_noise=0.05, **QUICK), "kind"),
        (od.ProbitRegression(event=False, **QUICK), "yes"),
        (od.GLM("binomial", "cloglog", event=False, **QUICK), "yes"),
        (od.FisherDiscriminant(), "kind"),
        (od.GaussianClassifier(event=False), "yes"),
    ],
)
def test_every_estimator(model, target):
    model.fit(TABLE[FEATURES], TABLE[target])
    assert_matches(model, with_gaps(NEW, FEATURES), tolerance=1e-7)


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", link) for link in THRESHOLDS]
    + [(name, link) for name, family in FAMILIES.items() for link in family.links],
)
def test_every_link_with_no_answer_outside_its_domain(family, link):
    target = TABLE.amount / 20 if family == "binomial" else TABLE.amount
    model = od.GLM(family, link, prior=None).fit(TABLE[["x"]], target)
    far = pd.DataFrame({"x": np.linspace(-60, 60, 41)})
    with np.errstate(all="ignore"):
        expected = plug_in(model, far)
    assert_matches(model, far, expected, 1e-7 if link in ("probit", "cauchit") else 1e-9)


def test_the_probit_approximation():
    model = od.ProbitRegression(**QUICK).fit(TABLE[["x"]], TABLE.yes)
    a = np.linspace(-10, 10, 2001)
    grid = pd.DataFrame({"x": (a - model.intercept_[0]) / model.coef_.item()})
    found = run_duckdb(to_sql(model), grid)[:, 0]
    assert np.abs(found - special.ndtr(a)).max() < 1e-7
    assert np.abs(found / special.ndtr(a) - 1)[a > -8].max() < 0.05
    assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize(
    ("model", "target"),
    [(od.LogisticRegression, "yes"), (od.LogisticRegression, "kind"), (od.ProbitRegression, "yes")],
)
def test_huge_predictors(model, target):
    fitted = model(**QUICK).fit(TABLE[["x"]], TABLE[target])
    assert_matches(fitted, pd.DataFrame({"x": [-1e100, -1e4, 1e4, 1e100]}))


def test_a_label_picks_a_class():
    softmax = od.LogisticRegression(**QUICK).fit(TABLE[FEATURES], TABLE.kind)
    assert_matches(softmax, NEW, plug_in(softmax, NEW)[:, 2], label=softmax.classes_[2])
    cloglog = od.GLM("binomial", "cloglog", formula="yes ~ x", **QUICK).fit(TABLE)
    assert_matches(cloglog, NEW, 1 - plug_in(cloglog, NEW), label=False)


def test_offsets_and_exposure_from_columns():
    model = od.GLM("poisson", formula="amount ~ x + offset(log(z))", **QUICK)
    model.fit(TABLE, offset="count", exposure="years")
    new = NEW.assign(years=NEW.years.mask(NEW.index == 0, 0))
    assert_matches(model, new, model.predict(new))
    assert run_duckdb(to_sql(model), new)[0, 0] == 0


def test_an_array_with_offset_and_exposure_as_values():
    model = od.GLM("poisson", **QUICK)
    model.fit(TABLE[["x", "z"]].to_numpy(), TABLE.amount, offset=TABLE.x, exposure=TABLE.years)
    X, roles = NEW[["x", "z"]].to_numpy(), {"offset": NEW.z.values, "exposure": NEW.years.values}
    expected = model.predict(X, **roles)
    table = pd.DataFrame({"x0": NEW.x, "x1": NEW.z, **roles})
    assert_matches(model, table, expected, inputs={"X": X, **roles})
    renamed = to_sql(model, columns=["x", "z"], offset="z", exposure="years")
    np.testing.assert_allclose(run_duckdb(renamed, NEW)[:, 0], expected)


def test_categoricals_and_days_as_factors():
    def recast(table):
        days = pd.Timestamp("2025-01-01") + pd.to_timedelta(table["count"], "D")
        return table[["code", TOWN]].astype("category").assign(day=days)

    model = od.LogisticRegression(categorical=["day"], **QUICK).fit(recast(TABLE), TABLE.yes)
    assert_matches(model, recast(with_gaps(NEW, ["code"])))


def test_nan_is_a_gap_in_duckdb():
    table = with_gaps(TABLE, ["x"])[["x"]]
    model = od.LogisticRegression(**QUICK).fit(table, TABLE.yes)
    found = run_duckdb(to_sql(model), pa.table({"x": table.x.to_numpy()}))
    np.testing.assert_allclose(found[:, 0], plug_in(model, table))


def test_more_terms_than_a_database_nests():
    X = np.random.default_rng(0).normal(size=(5, 1010))
    model = od.LogisticRegression(**QUICK).fit(X, [0, 1, 0, 1, 0])
    table = pd.DataFrame(X).add_prefix("x")
    assert_matches(model, table, plug_in(model, X), inputs={"X": X})


def test_the_deepest_nesting_fits_sqlites_parser():
    formula = "yes ~ x + x:gaussian(log(z), when, 2) + C(code):C(flag):sigmoid(when, 1)"
    model = od.ProbitRegression(formula=formula, **QUICK).fit(with_gaps(TABLE, FEATURES))
    assert_matches(model, NEW, tolerance=1e-7)


def test_more_levels_than_a_database_nests():
    table = pd.DataFrame({"shop": [f"shop {i % 1200}" for i in range(3600)]})
    target = np.random.default_rng(0).random(3600) < 0.5
    model = od.LogisticRegression(keep=["shop"], **QUICK).fit(table, target)
    assert_matches(model, table[::97])


def test_a_spline_is_constant_beyond_a_far_value():
    table = TABLE.assign(x=TABLE.x.mask(TABLE.index == 0, 1e6))
    model = od.GLM(formula="amount ~ spline(x)", **QUICK).fit(table)
    far = pd.DataFrame({"x": [-1e3, -50, 0, 1e3, 1e7]})
    assert np.ptp(model.predict(far[3:])) == 0
    assert_matches(model, far)


def test_an_empty_cell_has_no_answer():
    table = TABLE[~(TABLE.flag & (TABLE.code == 7))]
    model = od.GLM(prior=None, formula="amount ~ x + C(flag) * C(code)").fit(table)
    expected = plug_in(model, NEW)
    assert (np.isnan(expected) == (NEW.flag & (NEW.code == 7))).all()
    assert_matches(model, NEW, expected)
