"""What an export says of itself, and what it refuses."""

import importlib
import json
import sqlite3
import sys

import duckdb
import numpy as np
import onnx
import pandas as pd
import pytest
import sqlglot
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import oddsmith as od
from oddsmith.export import to_onnx, to_sql
from tests.export.engines import (
    LEVELS,
    TOWN,
    assert_matches,
    make_table,
    plug_in,
    run_onnx,
    run_sqlite,
    with_gaps,
)

TABLE = make_table()
QUICK = {"prior": od.Normal(), "posterior": "mode"}


@pytest.fixture(scope="module")
def softmax():
    return od.LogisticRegression(**QUICK).fit(TABLE[["x", TOWN]], TABLE.kind)


def test_sql_says_plug_in_and_names_each_class(softmax):
    sql = to_sql(softmax)
    assert sql.startswith("/* oddsmith: the plug-in probability")
    with duckdb.connect() as database:
        names = database.register("t", TABLE).sql(f"SELECT {sql} FROM t").columns
    assert names == [f"p_{label}" for label in softmax.classes_]


def test_the_graph_says_plug_in_and_is_saved(softmax, tmp_path):
    graph = to_onnx(softmax, tmp_path / "model.onnx")
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    assert "plug-in" in graph.doc_string
    assert metadata["prediction"] == "plug-in"
    assert json.loads(metadata["classes"]) == list(softmax.classes_)
    assert {wanted.name for wanted in graph.graph.input} == {"x", TOWN}
    assert onnx.load(tmp_path / "model.onnx") == graph


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "bigquery", "snowflake", "tsql", "spark"])
def test_other_dialects_parse_with_their_names_intact(softmax, dialect):
    tree = sqlglot.parse_one(f"SELECT {to_sql(softmax, dialect)} FROM t", dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {"x", TOWN}
    assert {literal.name for literal in tree.find_all(sqlglot.exp.Literal)} >= set(LEVELS)


def test_a_class_grows_linearly_with_the_classes():
    def size(classes):
        model = od.LogisticRegression(**QUICK).fit(TABLE[["x", "z"]], TABLE.index % classes)
        return len(to_sql(model, label=0)) / (classes - 1)

    assert size(30) < 1.1 * size(3)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres", "bigquery"])
def test_the_predictor_is_written_once(dialect):
    model = od.LogisticRegression(**QUICK).fit(TABLE[["years"]], TABLE.yes)
    assert to_sql(model, dialect).count("years") == 1


def test_sqlite_reports_an_absent_column(softmax):
    with pytest.raises(sqlite3.OperationalError, match="no such column: x"):
        run_sqlite(to_sql(softmax, "sqlite"), TABLE.drop(columns="x"))


def test_columns_may_have_the_graphs_own_names():
    table = TABLE[["x", "z", "years", "count"]]
    table.columns = ["probability", "_constant1", "=`a`", "constant1"]
    assert_matches(od.LogisticRegression(**QUICK).fit(table, TABLE.yes), table)


def test_empty_text_is_a_gap_for_the_graph():
    table = with_gaps(TABLE, [TOWN])[[TOWN]]
    model = od.LogisticRegression(**QUICK).fit(table, TABLE.yes)
    found = run_onnx(to_onnx(model), {TOWN: table[TOWN].fillna("").to_numpy(object)})
    np.testing.assert_allclose(found, plug_in(model, table))


def test_a_model_of_the_intercept_alone():
    model = od.LogisticRegression(None, formula="yes ~ 1").fit(TABLE)
    np.testing.assert_allclose(run_sqlite(to_sql(model, "sqlite"), TABLE), TABLE.yes.mean())


@pytest.mark.parametrize(
    ("options", "column", "value"),
    [
        ({"prior": None}, TOWN, "elsewhere"),
        ({"prior": None}, "code", 8),
        ({"missing": "raise"}, TOWN, None),
        ({"missing": "raise"}, "code", np.nan),
        ({"missing": "raise"}, "x", np.nan),
        ({}, "z", 0),
        ({}, "years", -1),
        ({}, "years", np.nan),
    ],
)
def test_a_row_that_the_model_refuses_has_no_answer(options, column, value):
    formula = f"amount ~ x + log(z) + C(code) + `{TOWN}`"
    model = od.GLM("poisson", formula=formula, **QUICK | options).fit(TABLE, exposure="years")
    table = TABLE[:3].assign(**{column: [value, *TABLE[column][1:3]]})
    with pytest.raises(od.InputError):
        model.predict(table)
    assert_matches(model, table, [np.nan, *plug_in(model, table[1:])])


@pytest.mark.parametrize("export", [to_sql, to_onnx])
def test_what_cannot_be_exported(export, softmax):
    X, y = TABLE[["x", "z"]], TABLE.yes
    clash = X.rename(columns={"z": "offset"})
    long_codes = pd.DataFrame({"code": 2**60 + TABLE.index % 2})
    for model, options, message in [
        (od.GLM("binomial", stats.t(4), **QUICK).fit(X, y), {}, "SciPy distribution"),
        (od.GaussianClassifier("per_class").fit(X, y), {}, "not linear"),
        (od.GaussianClassifier("diagonal").fit(X, y), {}, "not linear"),
        (make_pipeline(softmax), {}, "not a Pipeline"),
        (softmax, {"label": "nobody"}, "not a class"),
        (softmax, {"offset": "z"}, "no offset"),
        (od.GLM(**QUICK).fit(X, TABLE.amount), {"label": 1}, "does not apply"),
        (od.GLM(**QUICK).fit(clash, TABLE.amount, offset=TABLE.x), {}, "with `offset=`"),
        (od.LogisticRegression(categorical="code", **QUICK).fit(long_codes, y), {}, "as text"),
    ]:
        with pytest.raises(od.InputError, match=message):
            export(model, **options)
    with pytest.raises(NotFittedError):
        export(od.LogisticRegression())


def test_mistakes_about_sql(softmax):
    def fitted(X):
        return od.LogisticRegression(**QUICK).fit(X, TABLE.yes)

    for model, options, message in [
        (softmax, {"dialect": "sqllite"}, "Did you mean 'sqlite'"),
        (softmax, {"columns": ["a", "b"]}, "names already"),
        (fitted(TABLE[["x", "z"]].to_numpy()), {"columns": ["a"]}, "2 names"),
        (fitted(TABLE[["x"]].assign(X=TABLE.z)), {}, "'x' and 'X'"),
        (fitted(TABLE[["when"]]), {"dialect": "tsql"}, "A time cannot"),
    ]:
        with pytest.raises(od.InputError, match=message):
            to_sql(model, **options)


def test_without_the_extra_a_call_names_it(softmax, monkeypatch):
    monkeypatch.delattr(od, "export")
    for name in [name for name in sys.modules if name.startswith("oddsmith.export")]:
        monkeypatch.delitem(sys.modules, name)
    for name in ("onnx", "sqlglot"):
        monkeypatch.setitem(sys.modules, name, None)
    export = importlib.import_module("oddsmith.export")
    for call in (export.to_sql, export.to_onnx):
        with pytest.raises(ImportError, match="'export' extra"):
            call(softmax)


def test_the_graphs_inputs_are_read_from_text_as_the_model_reads_it():
    table = pd.DataFrame(
        {
            "day": TABLE.when.dt.strftime("13/03/%Y %H:%M"),
            "price": [f"{z:.2f} €".replace(".", ",") for z in TABLE.z],
            "town": [" Bern", "Bern", "NA"] * 100,
        }
    )
    model = od.LogisticRegression(**QUICK).fit(table, TABLE.yes)
    np.testing.assert_allclose(run_onnx(to_onnx(model), table), plug_in(model, table), 1e-7)
