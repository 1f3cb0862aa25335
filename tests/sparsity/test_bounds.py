"""Bounds against glum, and truncated posteriors against quadrature and the sampler."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special
from statsmodels.api import families

import oddsmith as od
from tests.data import mixed
from tests.reference import sparsity as reference

TABLE = mixed(300)


def column(table, name):
    return dict(zip(table["term"], table[name], strict=True))


@pytest.mark.parametrize("family", reference.BOUNDED)
@pytest.mark.parametrize("ridge", reference.RIDGES)
def test_bounded_fits_are_glums(family, ridge):
    bounds, rows = reference.BOUNDED[family], reference.rows(family)
    theirs = reference.answers()["glum"][family][reference.RIDGES.index(ridge)]
    for prior in (od.Normal(precision=ridge) if ridge else None, od.Lasso(0, ridge)):
        model = od.GLM(family, prior=prior, bounds=bounds, posterior="mode", dispersion=1).fit(
            *rows
        )
        np.testing.assert_allclose([model.intercept_, *model.coef_], theirs, atol=1e-6)
        for name, (low, high) in bounds.items():
            value = model.coef_[int(name[1:])]
            assert (low is None or value >= low) and (high is None or value <= high)  # noqa: PT018


@pytest.mark.parametrize("errors", [None, "HC0"])
def test_a_coefficient_at_its_bound_is_an_offset_and_has_no_test(errors):
    bounds = {"z": (0.02, None), "group[g2]": (0.5, 0.5), "x": (0.7, None)}
    formula = "event ~ x + z + group + pair"
    model = od.LogisticRegression(None, formula=formula, bounds=bounds, errors=errors).fit(TABLE)
    theirs = smf.glm(
        "event ~ x + I(group == 'g1') + I(group == 'g3') + I(group == 'g4') + pair",
        TABLE,
        family=families.Binomial(),
        offset=0.02 * TABLE.z + 0.5 * (TABLE.group == "g2"),
    ).fit(tol=1e-12, cov_type=errors or "nonrobust")
    table = model.summary()
    estimate, std, p = (column(table, name) for name in ("estimate", "std error", "p-value"))
    assert (estimate["z"], estimate["group[g2]"]) == (0.02, 0.5)
    assert (estimate["x"], std["x"]) == pytest.approx((theirs.params["x"], theirs.bse["x"]), 1e-6)
    assert np.isnan([std["z"], p["z"], p["group[g2]"]]).all()
    assert column(table, "lower")["x"] == 0.7
    tests = column(model.wald_tests(), "p-value")
    assert np.isnan(tests["z"])
    assert tests["x"] == pytest.approx(theirs.pvalues["x"], 1e-4)


def test_a_bound_gives_separated_rows_an_estimate_only_if_it_is_in_the_way():
    table = pd.DataFrame({"d": [1, 1, 1, 0, 0, 0, 0], "y": [1, 1, 1, 0, 1, 0, 1]})
    model = od.LogisticRegression(None, formula="y ~ d", bounds={"d": (None, 2)}).fit(table)
    assert model.coef_.item() == 2
    with pytest.raises(od.SeparationError, match=r"d to \+infinity"):
        model.set_params(bounds={"d": (0, None)}).fit(table)


@pytest.mark.parametrize("ends", [(0, np.inf), (-np.inf, -40), (0.9, 0.9001), (-0.2, 0.3)])
def test_one_bound_in_a_gaussian_model_gives_the_truncated_normal(ends):
    X, y = TABLE[["z"]].to_numpy() - TABLE.z.mean(), TABLE.amount.to_numpy()
    precision = (X * X).sum() / 50 + 2
    mean, std = X[:, 0] @ y / 50 / precision, precision**-0.5
    with mpmath.workdps(40):
        nearest = float(np.clip(mean, *ends))
        scale = min(std, std**2 / abs(nearest - mean)) if nearest != mean else std
        span = np.clip(nearest + scale * np.array([-30, -3, 0, 3, 30]), *ends)

        def moment(power, most=np.inf):
            def density(w):
                return mpmath.exp(((nearest - mean) ** 2 - (w - mean) ** 2) / (2 * std**2))

            return mpmath.quad(lambda w: w**power * density(w), np.minimum(span, most).tolist())

        expected = float(moment(1) / moment(0))
        spread = float(mpmath.sqrt(moment(2) / moment(0) - (moment(1) / moment(0)) ** 2))
    model = od.GLM(prior=od.Normal(precision=2), dispersion=50, bounds={"x0": ends}).fit(X, y)
    assert model.coef_[0] == pytest.approx(expected, abs=0.005 * spread)
    assert model.posterior_.std[1] == pytest.approx(spread, rel=0.005)
    table = model.summary(level=0.8)
    shares = [float(moment(0, table[end][1]) / moment(0)) for end in ("lower", "upper")]
    np.testing.assert_allclose(shares, [0.1, 0.9], atol=0.015)


@pytest.mark.parametrize("posterior", ["auto", "laplace", "mcmc"])
def test_a_truncated_logistic_posterior_against_quadrature(posterior):
    rows = TABLE[:60]
    X, y = np.column_stack([rows.x, rows.x + rows.z / 3 - 1.5]), rows.event.to_numpy()
    middles = (np.arange(40) + 0.5) / 40
    grid = np.stack(np.meshgrid(4 * middles - 2, 0.5 * middles - 0.2, 2.5 * middles), -1).reshape(
        -1, 3
    )
    logs = special.log_expit((2 * y - 1) * (grid[:, :1] + grid[:, 1:] @ X.T)).sum(axis=1)
    mass = special.softmax(logs - (grid[:, 1:] ** 2).sum(axis=1) / 2)
    mean = mass @ grid
    std = np.sqrt(mass @ (grid - mean) ** 2)
    bounds = {"x0": (-0.2, 0.3), "x1": (0, None)}
    model = od.LogisticRegression(od.Normal(), bounds=bounds, posterior=posterior, random_state=0)
    found = model.fit(X, y).posterior_
    assert (np.abs(found.mean - mean) / std).max() < (0.15 if posterior == "laplace" else 0.06)
    np.testing.assert_allclose(found.std, std, rtol=0.06)
    draws = found.sample(2000, 0)
    assert -0.2 <= draws[:, 1].min() <= draws[:, 1].max() <= 0.3
    assert draws[:, 2].min() >= 0
    averaged = special.expit(grid[:, 0] + X[:9] @ grid[:, 1:].T) @ mass
    np.testing.assert_allclose(model.predict_proba(X[:9])[:, 1], averaged, atol=0.012)


@pytest.mark.parametrize(
    "model",
    [
        od.LogisticRegression(
            "adaptive",
            formula="event ~ x + z + group",
            bounds={"z": (0, None), "group[g1]": (0.3, 0.3), "group[g3]": (0, 1), "x": (1, 1)},
        ),
        od.LogisticRegression(formula="kind ~ x + z", bounds={"low: x": (0, None)}),
        od.GLM(formula="amount ~ x * z", bounds={"z": (0, None), "Intercept": (None, 0.8)}),
        od.GLM("poisson", formula="count ~ bin(z, 5, monotone='increasing') + x"),
        od.OrdinalRegression(formula="grade ~ x + z", bounds={"x": (None, 0.5), "z": (0, None)}),
    ],
    ids=["pins", "softmax", "product", "bands", "ordinal"],
)
def test_the_default_posterior_is_the_samplers(model):
    table = TABLE.assign(grade=TABLE["count"].clip(upper=3))
    ours = model.fit(table).posterior_
    assert model.converged_
    drawn = model.set_params(posterior="mcmc", random_state=0).fit(table).posterior_
    free = drawn.std > 1e-9
    np.testing.assert_allclose(ours.mean[~free], drawn.mean[~free], atol=1e-9)
    for mean in (ours.mean, ours.sample(4000, 0).mean(axis=0)):
        assert (np.abs(mean - drawn.mean)[free] / drawn.std[free]).max() < 0.15
    np.testing.assert_allclose(ours.std[free], drawn.std[free], rtol=0.2)


@pytest.mark.parametrize("prior", ["auto", "adaptive", od.Normal(), None, od.Lasso(0.5)], ids=str)
def test_bounds_are_about_the_summarys_quantities(prior):
    bounds = {"group": (0.1, 0.4), "x": (0, None), "z": (-0.05, -0.05)}
    formula = "event ~ x * pair + z + group"
    model = od.LogisticRegression(prior, formula=formula, bounds=bounds, event=0).fit(TABLE)
    rows = pd.DataFrame({"x": [0, 1, 0, 0, 0, 0, 0], "z": [0, 0, 1, 0, 0, 0, 0], "pair": "no"})
    rows["group"] = ["g0", "g0", "g0", "g1", "g2", "g3", "g4"]
    odds = special.logit(model.predict_proba(rows, method="plug_in")[:, 0])
    x, z, *levels = odds[1:] - odds[0]
    assert (x, z) == pytest.approx((0, -0.05), abs=1e-9)
    assert 0.1 - 1e-9 < min(levels) <= max(levels) < 0.4 + 1e-9


def test_bounds_that_are_far_away_change_nothing():
    free = od.LogisticRegression().fit(TABLE[["x", "z", "group"]], TABLE.event)
    bounded = od.LogisticRegression(bounds={"x": (-50, 50), "group": (None, 90)})
    bounded.fit(TABLE[["x", "z", "group"]], TABLE.event)
    gaps = (bounded.posterior_.mean - free.posterior_.mean) / free.posterior_.std
    assert np.abs(gaps).max() < 0.01
    np.testing.assert_allclose(bounded.predict_proba(TABLE), free.predict_proba(TABLE), atol=0.004)


def test_bounds_beside_groups_and_within_sets():
    formula, bounds = "event ~ x + z + (1 | group)", {"z": (0, None)}
    grouped = od.LogisticRegression(formula=formula, bounds=bounds).fit(TABLE)
    matched = od.ConditionalLogisticRegression(formula="event ~ x + z", bounds=bounds)
    matched.fit(TABLE.assign(set=np.arange(300) // 5), groups="set")
    for model in (grouped, matched):
        draws = model.posterior_.sample(500, 0)[:, model.posterior_.names.index("z")]
        assert 0 <= draws.min() < 0.002 < draws.std()
        assert column(model.summary(), "lower")["z"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"x": (1, 0)}}, "bounds of 'x' contradict"),
        ({"bounds": {"group": (0, 1), "group[g1]": (2, 3)}}, r"'group', 'group\[g1\]' contradict"),
        ({"bounds": {"zz": (0, 1)}}, "'zz', which is no coefficient.*Did you mean 'z'"),
        ({"bounds": {"group[g0]": (0, 1)}}, "is a reference"),
        ({"bounds": {"x": 0}}, r"\(lower, upper\)"),
        ({"bounds": {"x": (np.nan, 1)}}, r"\(lower, upper\)"),
        ({"bounds": [(0, 1)]}, "is a dict"),
        ({"bounds": {"x": (0, 1)}, "prior": "jeffreys"}, "do not go with"),
        ({"bounds": {"x": (0, None)}, "formula": "kind ~ x"}, "leave no room"),
        (
            {"bounds": {"I(2 * x)": (1, 2)}, "formula": "event ~ x + I(2 * x)", "prior": None},
            "hold",
        ),
        (
            {
                "bounds": {"group[g2]": (None, -1)},
                "formula": "event ~ C(group, monotone='increasing')",
            },
            r"'group\[g2\]', 'group increasing' contradict",
        ),
    ],
)
def test_refusals(options, message):
    with pytest.raises(od.InputError, match=message):
        od.LogisticRegression(**{"formula": "event ~ x + z + group"} | options).fit(TABLE)


def test_limits_take_no_later_rows():
    model = od.LogisticRegression(formula="event ~ x", bounds={"x": (0, None)})
    earlier = model.fit(TABLE).posterior_
    for later in (
        lambda rows: model.partial_fit(rows),
        od.LogisticRegression(earlier).fit,
        od.LogisticRegression(formula="event ~ bin(x, monotone='increasing')").partial_fit,
    ):
        with pytest.raises(od.InputError, match="all the rows at once"):
            later(TABLE)
