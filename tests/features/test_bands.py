"""`bin()` and `clip()`, against columns that were cut and capped by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import oddsmith as od
from tests.data import mixed
from tests.export.engines import assert_matches

TABLE = mixed(900).assign(z=lambda t: t.z.mask(np.arange(len(t)) % 9 == 0, -9999).round(1))


def edges_of(model):
    return model.model_.schema.encoder.terms[0].parts[0].basis.edges


def test_bands_are_a_factor_with_the_lowest_as_its_reference():
    formula = "count ~ bin(z, edges=[0, 3, 5.5, 8, 100], special=[-9999]) + clip(x, -1, 1.5)"
    model = od.GLM("poisson", formula=formula, prior=None).fit(TABLE)
    bands = pd.get_dummies(pd.cut(TABLE.z, [3, 5.5, 8, np.inf], right=False))
    by_hand = np.column_stack([np.ones(900), TABLE.z == -9999, bands, TABLE.x.clip(-1, 1.5)])
    theirs = sm.GLM(TABLE["count"], by_hand, sm.families.Poisson()).fit(tol=1e-12)
    table = model.summary()
    assert list(table["term"]) == [
        "Intercept",
        "bin(z)[-9999]",
        "bin(z)[3, 5.5)",
        "bin(z)[5.5, 8)",
        "bin(z)[8, inf)",
        "clip(x, -1, 1.5)",
    ]
    np.testing.assert_allclose(table["estimate"], theirs.params, atol=1e-7)
    np.testing.assert_allclose(table["std error"], theirs.bse, rtol=1e-6)
    np.testing.assert_allclose(model.predict(TABLE), theirs.predict(), rtol=1e-7)


def test_edges_are_exact_quantiles_however_the_rows_are_held(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.lognormal(size=12_000), "y": random.normal(size=12_000)})
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=1000)
    model = od.GLM(formula="y ~ bin(x, bins=6)", prior=None)
    for rows in (table, table.sort_values("x"), tmp_path / "rows.parquet"):
        edges = edges_of(model.fit(rows))
        assert np.bincount(np.digitize(table.x, edges)).tolist() == [2000] * 6
        np.testing.assert_allclose(edges, np.sort(table.x)[2000::2000], rtol=1e-5)


def test_a_weight_counts_as_that_many_rows():
    weights = np.arange(900) % 4 + 1
    model = od.GLM(formula="x ~ bin(z, 5, special=[-9999])", prior=None)
    repeated = edges_of(model.fit(TABLE.loc[TABLE.index.repeat(weights)]))
    assert edges_of(model.fit(TABLE, sample_weight=weights)).tolist() == repeated.tolist()


def test_a_common_value_gets_a_band_of_its_own():
    x = np.append(np.zeros(80), np.arange(1, 21))
    table = pd.DataFrame({"x": x, "y": np.sin(np.arange(100))})
    assert edges_of(od.GLM(formula="y ~ bin(x, bins=10)").fit(table)).tolist() == [1, 11]


def test_an_empty_band_lies_midway_between_its_neighbours():
    x = np.repeat([0.5, 2.5], 100)
    table = pd.DataFrame({"x": x, "y": x + np.random.default_rng(0).normal(size=200)})
    model = od.GLM(formula="y ~ bin(x, edges=[1, 2])").fit(table)
    low, middle, high = model.predict(pd.DataFrame({"x": [0.5, 1.5, 2.5]}))
    assert high - low > 1.5
    assert middle == pytest.approx((low + high) / 2)


@pytest.mark.parametrize(
    "terms",
    [
        "bin(z, edges=[2, 4.5, 7], special=[-9999, 5]) + clip(x, -1, 1)",
        "bin(x, 4) * pair + clip(z, 2) + log(clip(z, 1, None)) + spline(clip(x, high=1), df=3)",
    ],
)
def test_saving_and_exports(terms, tmp_path):
    table = TABLE.assign(x=TABLE.x.mask(TABLE.index % 11 == 0))
    model = od.LogisticRegression(formula=f"event ~ {terms}", missing="indicator").fit(table)
    model.save(tmp_path / "m")
    loaded = od.load(tmp_path / "m")
    assert str(loaded.summary()) == str(model.summary())
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    assert_matches(loaded, table)


def test_levels_set_a_factors_order():
    formula = "x ~ C(kind, levels=['top', 'low', 'mid'])"
    assert od.GLM(formula=formula).fit(TABLE).coef_names_ == ["kind[low]", "kind[mid]"]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bin(x, edges=[1, 0])", "rising"),
        ("bin(x, bins=3, edges=[0])", "not both"),
        ("bin(x, bins=0)", "whole number"),
        ("bin(x, edges=[50])", "one band"),
        ("bin(group)", "must hold numbers"),
        ("bin(event, special=[0, 1])", "special or missing"),
        ("bin(x, monotone='up')", "'increasing' or 'decreasing'"),
        ("clip(x, 2, 1)", "above its upper"),
        ("clip(x, most=1)", "`low` and `high`"),
        ("C(kind, levels=['low', 'top'])", "leave out 'mid'"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(od.InputError, match=message):
        od.GLM(formula=f"amount ~ {term}").fit(TABLE)
