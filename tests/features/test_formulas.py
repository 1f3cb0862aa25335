import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import oddsmith as od
from oddsmith.features.formula import parse
from tests.data import mixed

DATA = mixed(200)


def terms(text, columns="abc"):
    return [":".join(v.name for v in term.variables) for term in parse(text, list(columns)).terms]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ a*b", ["a", "b", "a:b"]),
        ("y ~ a:b + b:a + c", ["c", "a:b"]),
        ("y ~ . - b", ["a", "c"]),
        ("y ~ (a + b):c - a:c", ["b:c"]),
        ("y ~ . + offset(log(c))", ["a", "b"]),
        ("y ~ . + C(a)", ["a", "b", "c"]),
        (
            "y ~ `a b` + größe + 名前 + a.b + log(`c (m)` + 1)",
            ["a b", "größe", "名前", "a.b", "log(c (m) + 1)"],
        ),
        ("y ~ (a + b + c)^2", ["a", "b", "c", "a:b", "a:c", "b:c"]),
        ("y ~ .**2 - a:b", ["a", "b", "c", "a:c", "b:c"]),
        ("y ~ a/b/c", ["a", "a:b", "a:b:c"]),
        ("y ~ (a + b)/c", ["a", "b", "a:b:c"]),
        ("y ~ s(a, by=b) + ns(c, 3)", ["b", "spline(c)", "spline(a):b"]),
        ("y ~ factor(a) + np.log(b) + I(-(c-1)**2/2)", ["a", "log(b)", "I(-(c - 1)^2 / 2)"]),
        ("`a``s` ~ C(`class`) + log(`x) ~ 'y`) + `.`", ["class", "log(x) ~ 'y)", "."]),
        ("cbind(a, b) ~ .", ["c"]),
        ("y ~ " + " + ".join(f"x{j}" for j in range(3000)), [f"x{j}" for j in range(3000)]),
    ],
    ids=range(16),
)
def test_grammar(text, expected):
    assert terms(text) == expected


@pytest.mark.parametrize(
    ("text", "has"),
    [("y ~ a", True), ("y ~ a - 1", False), ("y ~ 0 + a", False), ("y ~ -1 + a", False)],
)
def test_the_intercept(text, has):
    assert parse(text, ["a"]).has_intercept == has


@pytest.mark.parametrize(
    "term",
    [
        "{touch()}",
        "__import__('os').mkdir('ran')",
        "log(open('ran', 'w'))",
        "C(x, reference=open('ran', 'w'))",
        "x.sum()",
        "I(x.__class__())",
        "I(lambda: 1)",
        "spline(x, df=2**99)",
        "x**2",
        "x | z",
        "poly(x, z)",
        "C(x, ref=1)",
    ],
)
def test_python_is_refused_and_never_run(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(od.InputError, match=r"formula|operators"):
        od.GLM(formula=f"amount ~ {term}").fit(DATA)
    assert not list(tmp_path.iterdir())


def test_a_column_named_like_code_is_only_a_name():
    name = "__import__('os').getcwd()"
    model = od.GLM(formula=f"amount ~ `{name}`").fit(DATA.rename(columns={"x": name}))
    assert model.coef_names_ == [name]


@pytest.mark.parametrize(
    "text",
    [
        "*".join(f"x{j}" for j in range(30)),
        ":".join(["(" + "+".join(f"x{j}{k}" for j in range(100)) + ")" for k in "abcde"]),
        "x+" * 60_000 + "x",
    ],
    ids=range(3),
)
def test_a_vast_formula_is_refused_before_it_is_expanded(text):
    with pytest.raises(od.TooLargeError):
        parse(f"y ~ {text}", [])


def test_a_vast_interaction_is_refused():
    wide = mixed(3000, 400).assign(
        b=lambda t: t["group"][::-1].to_numpy(), c=lambda t: np.roll(t["group"], 1)
    )
    with pytest.raises(od.TooLargeError, match="'group:b:c'"):
        od.GLM(formula="amount ~ group:b:c").fit(wide)


def test_a_chosen_reference_level():
    model = od.GLM(prior=None, formula="amount ~ C(group, reference='g2')").fit(DATA)
    assert_allclose(model.intercept_, DATA.loc[DATA["group"] == "g2", "amount"].mean())


@pytest.mark.filterwarnings("ignore:Some rows lie far outside")
def test_a_spline_spans_the_natural_cubic_splines_and_goes_on_straight():
    knots = [DATA["z"].min(), 3, 4, 7, DATA["z"].max()]
    curve = CubicSpline(knots, [1, -2, 0, 3, 1], bc_type="natural")
    model = od.GLM(prior=None, formula="y ~ spline(z, knots=[3, 4, 7])").fit(
        DATA.assign(y=curve(DATA["z"]))
    )
    assert_allclose(model.predict(DATA), curve(DATA["z"]), atol=1e-9)
    assert_allclose(
        model.predict(DATA[:1].assign(z=1e6)), 1 + curve(knots[-1], 1) * (1e6 - knots[-1])
    )


def test_bases_follow_their_formulas():
    points, centres, covariance = (
        DATA[["x", "z"]].to_numpy(),
        [[0, 2], [1, 5]],
        [[1, 0.5], [0.5, 2]],
    )
    gaps = points[:, None] - centres
    assert_allclose(
        od.GaussianBasis(centres, 2).fit_transform(points), np.exp(-(gaps**2).sum(-1) / 8)
    )
    full = np.exp(-np.einsum("nki,ij,nkj->nk", gaps, np.linalg.inv(covariance), gaps) / 2)
    assert_allclose(od.GaussianBasis(centres, covariance).fit_transform(points), full)
    assert_allclose(
        od.SigmoidBasis([0, 1], 0.5).fit_transform(points[:, :1]),
        1 / (1 + np.exp(-2 * (points[:, :1] - [0, 1]))),
    )


@pytest.mark.parametrize(
    "term", ["spline(x)", "gaussian(x, z, 6)", "sigmoid(log(z))", "poly(x, 3):pair"]
)
def test_what_a_term_learns_does_not_depend_on_the_order_of_rows(term):
    data = mixed(6000)
    fits = [od.GLM(formula=f"amount ~ {term}").fit(rows) for rows in (data, data.sort_values("x"))]
    assert_allclose(*(fit.predict(DATA) for fit in fits), rtol=1e-6)


PIECES = [
    "x",
    "z",
    "group",
    "`pair`",
    ".",
    "+",
    "-",
    ":",
    "*",
    "(",
    ")",
    "1",
    "0",
    ",",
    "~",
    "log(",
    "C(",
    "poly(",
    "spline(",
    "offset(",
    "gaussian(",
    "2",
    "'a'",
    "[1]",
    "=",
    "df",
    "`",
    "{",
    "%",
    "1e999",
    "I(",
    "scale(",
    "^",
    "/",
    ">",
    "==",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=7) | st.lists(st.text(max_size=6), max_size=2))
def test_any_formula_fits_or_is_refused_clearly(pieces):
    data = DATA[["x", "z", "group", "pair", "amount"]]
    with contextlib.suppress(od.InputError):
        model = od.GLM(
            prior=od.Normal(), formula="amount ~ " + " ".join(pieces).replace("( ", "(")
        ).fit(data)
        assert np.isfinite(model.predict(data)).all()
