"""A database holds a table in its own types, and the export must mean the same there."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as od
from oddsmith.export import to_sql
from tests.export import postgres
from tests.export.engines import assert_matches, make_table, run_duckdb, run_postgres, run_sqlite

needs_postgres = pytest.mark.skipif(not postgres.is_installed(), reason="PostgreSQL is absent")
ENGINES = [
    ("duckdb", run_duckdb),
    ("sqlite", run_sqlite),
    pytest.param("postgres", run_postgres, marks=needs_postgres),
]


@pytest.mark.parametrize(("dialect", "run"), ENGINES)
@pytest.mark.parametrize(
    ("written", "held"),
    [
        (["1.5", "10"], [Decimal("1.50"), Decimal("10.00")]),
        (["1.50", "10.00"], [1.5, 10.0]),
        (["1.5", "10", "more"], [Decimal("1.500"), Decimal("10.000")]),
        (["007", "010"], [7, 10]),
        (["FALSE", "TRUE"], [False, True]),
        (["FALSE", "TRUE"], [0, 1]),
        (["FALSE", "TRUE"], ["FALSE ", "TRUE"]),
        (["north", "south"], ["north   ", " south"]),
        (["", "south"], ["NA", "south"]),
        (["a", "A"], ["a", "A"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_a_factor_from_a_file(written, held, dialect, run, tmp_path):
    rows = "".join(f"{level},{mean + e}\n" for mean, level in enumerate(written) for e in (-1, 1))
    (tmp_path / "t.csv").write_text("g,y\n" + rows * 5)
    model = od.GLM(prior=None, formula="y ~ C(g)", missing="indicator").fit(tmp_path / "t.csv")
    if dialect == "sqlite":  # which has no decimals
        held = [str(value) if isinstance(value, Decimal) else value for value in held]
    assert_allclose(run(to_sql(model, dialect), pd.DataFrame({"g": held}))[:, 0], [0, 1], atol=1e-9)


@pytest.mark.parametrize(("dialect", "words"), [("mysql", "AS BINARY"), ("tsql", "COLLATE")])
def test_letter_case_counts_where_the_database_would_ignore_it(dialect, words):
    table = pd.DataFrame({"g": ["a", "A"] * 5, "y": np.arange(10.0)})
    assert words in to_sql(od.GLM().fit(table, "y"), dialect)


@pytest.mark.parametrize(("dialect", "run"), ENGINES)
def test_no_exposure_gives_exactly_nothing(dialect, run):
    table = make_table()
    model = od.GLM("poisson", formula="amount ~ x").fit(table, exposure="years")
    assert not run(to_sql(model, dialect), table.assign(years=0.0)).any()


def test_an_offset_or_an_exposure_can_be_fixed():
    table = make_table()
    model = od.GLM("poisson", prior=None, formula="amount ~ x").fit(table, exposure="years")
    rates = np.exp(model.intercept_ + model.coef_[0] * table["x"])
    assert_matches(model, table[["x"]], rates, exposure=1)
    assert_matches(model, table[["x"]], 12 * np.e * rates, exposure=12, offset=1)
    for wrong in (0, np.nan, table["years"]):
        with pytest.raises(od.InputError, match="one positive number"):
            to_sql(model, exposure=wrong)
