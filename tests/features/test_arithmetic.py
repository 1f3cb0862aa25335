"""What formulas compute, against the same columns made by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import oddsmith as od
from tests.data import mixed

DATA = mixed(300).assign(day=np.datetime64("2024-01-01") + np.arange(300))
x, z, pair = DATA["x"], DATA["z"], DATA["pair"]
VALUES = {
    "I(x^2)": x**2,
    "I(-x**3 + 2 * z - 1)": -(x**3) + 2 * z - 1,
    "I(x / z)": x / z,
    "I(1 / (z + 1)^(1/2))": (z + 1) ** -0.5,
    "I(2^x)": 2**x,
    "I(x > 0)": x > 0,
    "I(x <= 0.5 & !(z >= 7) | count == 2)": (x <= 0.5) & (z < 7) | (DATA["count"] == 2),
    "I(pair == 'yes')": pair == "yes",
    "I(z * ('g1' != group))": z * (DATA["group"] != "g1"),
    "I(day > '2024-06-30')": DATA["day"] > "2024-06-30",
    "sqrt(z)": np.sqrt(z),
    "exp(abs(x))": np.exp(abs(x)),
    "log2(z)": np.log2(z),
    "np.log10(z)": np.log10(z),
    "log1p(count)": np.log1p(DATA["count"]),
    "scale(log(z))": (np.log(z) - np.log(z).mean()) / np.log(z).std(),
    "I(scale(z)^2)": ((z - z.mean()) / z.std()) ** 2,
}


@pytest.mark.parametrize("term", VALUES)
def test_a_value_is_the_column_made_by_hand(term, tmp_path):
    od.GLM(prior=None, formula=f"amount ~ {term}").fit(DATA).save(tmp_path / "m.odds")
    model, column = od.load(tmp_path / "m.odds"), VALUES[term].astype(float)
    line = np.polyfit(column, DATA["amount"], 1)
    assert_allclose([*model.coef_, model.intercept_], line)
    assert_allclose(model.predict(DATA[5:9]), np.polyval(line, column[5:9]))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("amount ~ sqrt(x)", r"sqrt\(x\) is not defined: 'x' holds -"),
        ("amount ~ I(z / count)", "'count' holds 0"),
        ("amount ~ x^2", r"write I\(x\^2\)"),
        ("amount ~ x > 0", r"only inside I\(\)"),
        ("amount ~ I(pair == 'Yes')", "no level 'Yes'. Did you mean 'yes'"),
        ("amount ~ I(x > 'a')", "'a' is no finite number or date"),
        ("amount ~ ln(z)", r"Did you mean log\(\)"),
        ("amount ~ scale(I(z > 0))", "the same in every row"),
        ("amount + count ~ x", "one target"),
        ("log(amount) ~ amount", "is the target"),
        ("cbind(count, event) ~ x", "binomial family"),
    ],
)
def test_a_mistake_is_named(formula, words):
    with pytest.raises(od.InputError, match=words):
        od.GLM(formula=formula).fit(DATA)


@pytest.mark.parametrize("function", ["sin", "logit", "cut", "sq", "polygon", "sigma"])
def test_a_hint_never_offers_another_meaning(function):
    with pytest.raises(od.InputError, match="no such function") as refusal:
        od.GLM(formula=f"amount ~ {function}(z)").fit(DATA)
    assert "Did you mean" not in str(refusal.value)


@pytest.mark.parametrize("name", ["class", "a`b", 'it\'s "x"', "a\\b", "(", "1", "TRUE", "y ~ {z}"])
def test_any_name_works_in_backticks(name):
    quoted, expected = f"`{name.replace('`', '``')}`", od.GLM(formula="amount ~ log(z):pair")
    table = DATA.rename(columns={"z": name})
    model = od.GLM(formula=f"amount ~ log({quoted}):pair").fit(table)
    assert_allclose(model.coef_, expected.fit(DATA).coef_)
    assert od.GLM(formula=f"sqrt({quoted}) ~ x").fit(table).converged_


def test_a_transformed_target(tmp_path):
    table, line = DATA[["x", "amount"]], np.polyfit(x, np.log(DATA["amount"]), 1)
    model = od.GLM(prior=None, formula="log(amount) ~ .")
    for arguments in ([table], [table[["x"]], table["amount"]]):
        model.fit(*arguments).save(tmp_path / "m.odds")
        residuals = od.load(tmp_path / "m.odds").residuals(*arguments, kind="response")
        assert_allclose(residuals, np.log(DATA["amount"]) - np.polyval(line, x))
    assert_allclose(model.predict(table[["x"]]), np.polyval(line, x))
    standard = od.GLM(prior=None, formula="scale(amount) ~ scale(x)").fit(table)
    assert_allclose(standard.coef_, table.corr().iloc[0, 1])


def test_a_condition_as_the_target():
    model = od.LogisticRegression(None, formula="I(count > 0) ~ 1").fit(DATA)
    assert model.classes_.tolist() == [False, True]
    assert_allclose(model.predict_proba(DATA[:1])[0, 1], (DATA["count"] > 0).mean())


def test_successes_and_failures():
    doses = pd.DataFrame(
        {"dose": np.arange(6.0), "dead": [1, 4, 9, 13, 20, 0], "n": [20] * 5 + [0]}
    )
    model = od.GLM("binomial", prior=None, formula="cbind(dead, n - dead) ~ .").fit(doses)
    used = doses[:5]
    counts = np.column_stack([used["dead"], used["n"] - used["dead"]])
    peer = sm.GLM(counts, sm.add_constant(used["dose"]), sm.families.Binomial()).fit(tol=1e-13)
    assert_allclose([model.posterior_.mean, model.posterior_.std], [peer.params, peer.bse], 1e-6)


def test_a_spline_by_group_is_a_spline_in_each():
    model = od.GLM(prior=None, formula="amount ~ s(z, knots=c(4, 6), by=pair)").fit(DATA)
    for _, rows in DATA.groupby("pair"):
        # The outer knots are the whole table's extremes, which rows of next to no weight supply.
        weights = np.where(DATA.index.isin(rows.index), 1, 1e-12)
        alone = od.GLM(prior=None, formula="amount ~ spline(z, knots=[4, 6])")
        assert_allclose(model.predict(rows), alone.fit(DATA, None, weights).predict(rows), 1e-6)
