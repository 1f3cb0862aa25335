import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as od
from oddsmith.models.predict import plain_rows
from tests.data import mixed

DATA = mixed(300, levels=70).assign(flag=lambda t: t["x"] > 0, code=lambda t: t["count"].clip(0, 2))
GAPPY = DATA.assign(
    z=DATA["z"].mask(DATA.index % 4 == 1), pair=DATA["pair"].mask(DATA.index % 5 == 2)
)


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@pytest.mark.parametrize(
    "terms",
    [
        "x + z + group + pair + flag + C(code)",
        "spline(x) + log(z) + x:pair + kind * flag + offset(log(years))",
        "bin(z, bins=3) + I(pair == 'yes') + (1 + x | kind) + (1 | code:flag)",
    ],
)
def test_a_dict_is_a_row(terms):
    model = od.GLM("poisson", formula=f"count ~ {terms}", missing="indicator").fit(GAPPY)
    rows, frame = records(GAPPY[:12]), GAPPY[:12]
    assert plain_rows(model.model_, rows[0], {})
    for method in (model.predict, model.predict_interval, model.predict_latent):
        expected = np.array(method(frame))
        assert_allclose(np.concatenate([method(row) for row in rows], axis=-1), expected)
        assert_allclose(method(rows), expected)
        assert_allclose(method(frame.to_dict("records")), expected)
        assert_allclose(method(frame.to_dict("list")), expected)


def test_every_method_takes_dicts():
    rows = records(DATA[["x", "pair", "kind"]])
    for model in (od.LogisticRegression(), od.FisherDiscriminant()):
        expected = model.fit(DATA[["x", "pair", "kind"]], "kind").predict_proba(DATA)
        assert_allclose(model.fit(rows, "kind").predict_proba(rows), expected)
        assert_allclose(model.predict_proba(rows[3]), expected[3:4])
        assert model.predict(rows[3]) == model.classes_[expected[3].argmax()]
        assert model.score(rows) == model.score(DATA)
    model = od.LogisticRegression(formula="event ~ x + pair").fit(DATA)
    assert model.reasons(rows[0]).to_dict() == model.reasons(DATA[:1]).to_dict()
    assert model.simulate(rows[0], 3).shape == model.sample_predictions(rows[0], 3).shape == (3, 1)


def test_an_exposure_is_read_from_the_dict_or_given():
    model = od.GLM("poisson", formula="count ~ x").fit(DATA, exposure="years")
    rate = model.predict(pd.DataFrame({"x": [1.0]}), exposure=1)
    assert_allclose(model.predict({"x": 1, "years": 2}), 2 * rate)
    assert_allclose(model.predict({"x": 1}, exposure=3), 3 * rate)
    assert_allclose(model.predict({"x": 1, "t": 4}, exposure="t"), 4 * rate)
    assert model.predict({"x": 1, "years": 0}) == 0
    with pytest.raises(od.InputError, match="no column 'years'"):
        model.predict({"x": 1})
    with pytest.raises(od.InputError, match="cannot be negative"):
        model.predict({"x": 1, "years": -1})


def test_unusual_cells_are_read_as_in_a_table():
    start = datetime.date(2024, 1, 1)
    rows = DATA.assign(day=[start + datetime.timedelta(i) for i in range(len(DATA))])
    dated = od.LogisticRegression(formula="event ~ day").fit(rows)
    for day in (start, "2024-01-01"):
        assert_allclose(dated.predict_proba({"day": day}), dated.predict_proba(rows[:1]))
    model = od.LogisticRegression(formula="event ~ x + pair").fit(DATA)
    expected = model.predict_proba({"x": 2, "pair": "no"})
    assert_allclose(model.predict_proba({"x": "2", "pair": " no "}), expected)
    assert_allclose(
        model.predict_proba([{"x": "2", "pair": "no"}, {"x": 2, "pair": "no"}])[1:], expected
    )
    with pytest.warns(od.Notice, match="did not see the level 'maybe'"):
        model.predict({"x": 2, "pair": "maybe"})
    with pytest.warns(od.Notice, match="'x' in 1 row"):
        model.predict([{"pair": "no"}, {"x": 2, "pair": "no"}])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"x": 1}, "no column 'pair'"),
        ({}, "has none"),
        ({"x": np.inf, "pair": "no"}, "infinity"),
        ({"x": "many", "pair": "no"}, "many"),
        ({"x": [1, 2], "pair": "no"}, "Column 'x' holds list"),
        ({"x": [1, 2], "pair": ["no"]}, "differ in length"),
        ([{"x": 1, "pair": "no"}, 3], "every row must be one"),
    ],
)
def test_refusals(rows, message):
    with pytest.raises(od.InputError, match=message):
        od.LogisticRegression(formula="event ~ x + pair").fit(DATA).predict(rows)
