"""What a prior needs to know of the terms: which are named, their origins and their new levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as od
from oddsmith.designs import Role
from oddsmith.features.terms import UnseenValues
from oddsmith.sources.data_source import DataSource
from tests.data import mixed

DATA = mixed(400, 3)


def rows_of(schema, table):
    reader, raws = schema.reading(DataSource(table, None), {}, labelled=False)
    return schema.rows(reader.for_prediction(raws.chunk), UnseenValues())


def test_which_terms_are_named_and_lose_their_incomplete_rows():
    table = DATA[["x", "z", "pair", "amount"]].assign(
        x=DATA["x"].mask(DATA.index < 10), z=DATA["z"].mask(DATA.index >= 380)
    )
    model = od.GLM(formula="amount ~ . * pair + x").fit(table)
    schema = model.model_.schema
    assert dict(zip(schema.layout.terms, schema.layout.named, strict=True)) == {
        **dict.fromkeys(["x", "pair"], True),
        **dict.fromkeys(["Intercept", "z", "x:pair", "z:pair", "z[(missing)]"], False),
    }
    assert (schema.drops_missing("x"), schema.drops_missing("z")) == (True, False)
    assert model.summary().head["Rows used"] == 390
    assert model.set_params(missing="indicator").fit(table).summary().head["Rows used"] == 400
    assert model.model_.schema.layout.named[-2:].tolist() == [True, False]
    assert not od.GLM().fit(table, "amount").model_.schema.layout.named.any()


FORMULAS = [
    "x * z",
    "z * group",
    "z + I(z^2) + I(z^3)",
    "x * z * pair * group",
    "(z + I(z^2)) * x",
    "x + z + I(x * z)",
    "group / z",
    "(group * pair) / z",
    "0 + group + x * z",
    "0 + pair + group + group:z",
    "spline(x, df=3) * z * pair",
    "log(z) * x",
    "x + x:z",
    "group:pair + group:z",
]


@pytest.mark.parametrize("terms", FORMULAS)
def test_centring_keeps_the_span_and_maps_back_to_raw_columns(terms):
    formula = f"amount ~ {terms}"
    raw, centred = (
        od.GLM(prior=prior, posterior="mode", formula=formula).fit(DATA).model_.schema
        for prior in (od.Normal(), "auto")
    )
    matrix = centred.encoder.to_user_origin
    designs = [rows_of(schema, DATA).design.matrix() for schema in (raw, centred)]
    assert raw.encoder.to_user_origin is None
    assert_allclose(designs[0] @ matrix, designs[1], atol=1e-9)
    # Reference levels that are zero stay zero, as R reports them.
    reference = raw.layout.reference
    assert not (matrix @ np.where(reference, 0, np.arange(1.0, len(reference) + 1)))[
        reference
    ].any()


@pytest.mark.parametrize("terms", ["z * group", "x * z", "x + z + I(z^2)", "spline(z) * pair"])
def test_no_product_depends_on_a_columns_origin(terms):
    table = DATA.assign(z=DATA["z"].mask(DATA.index % 11 == 0))
    model = od.GLM(formula=f"amount ~ {terms}", missing="indicator")
    near, far = (model.fit(t).predict(t) for t in (table, table.assign(z=table["z"] + 2000)))
    assert_allclose(near, far, 1e-7)


def test_nothing_is_centred_without_the_lower_terms():
    model = od.GLM(formula="amount ~ x:z + I(z^2) + years:group").fit(DATA)
    assert model.model_.schema.encoder.to_user_origin is None


def test_centring_survives_saving_and_new_levels(tmp_path):
    od.GLM(formula="amount ~ z * group").fit(DATA).save(tmp_path / "m.odds")
    encoder = od.load(tmp_path / "m.odds").model_.schema.encoder.extended({"group": {"new"}})[0]
    place = encoder.layout.names.index
    assert_allclose(
        encoder.to_user_origin[place("group[new]"), place("z:group[new]")], -DATA["z"].mean()
    )


def test_each_new_level_has_a_hash_of_its_own():
    schema = od.GLM(formula="amount ~ x + group * pair").fit(DATA).model_.schema
    new = pd.DataFrame(
        {"x": 0.0, "group": ["g0", "a", "b", "a"], "pair": ["no", "no", "no", "yes"]}
    )
    rows = rows_of(schema, new)
    group, pair, cell = rows.new_levels.T
    assert (group[0], cell[0], pair.any()) == (0, 0, False)
    assert group[1] == group[3]
    assert len({0, *group[1:3], *cell[1:]}) == 6
    assert (rows_of(schema, new[2:]).new_levels == rows[2:].compact().new_levels).all()
    assert rows_of(schema, DATA).new_levels is None


def test_a_spline_by_group_has_a_line_and_a_curved_part_for_each_level():
    layout = od.GLM(formula="amount ~ s(z, df=3, by=pair)").fit(DATA).model_.schema.layout
    roles = dict(zip(layout.names, layout.roles, strict=True))
    assert [roles[f"spline(z)[{j}]:pair[no]"] for j in (1, 2, 3)] == [Role.SLOPE, *[Role.BASIS] * 2]
