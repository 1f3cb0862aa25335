"""A table with awkward names, and the engines that run exports on it."""

import contextlib
import sqlite3
import warnings

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa

import oddsmith as od
from oddsmith.export import onnx_inputs, to_onnx, to_sql
from tests.export import postgres

TOWN = 'town "é" <b>\'s */ --'
LEVELS = ["O'Brien", 'say "hi"', "Zürich 東京", "<i>&amp;</i>", "a\\b\n'); DROP TABLE t; --"]


def make_table(n=300, seed=0):
    random = np.random.default_rng(seed)
    x, z, town = random.normal(size=n), random.uniform(0.5, 4, n), random.integers(5, size=n)
    seconds = random.integers(3600_000, size=n) / 1000
    signal = 0.8 * x + 0.3 * (town - 2) + np.sin(2 * z) + (seconds - 1800) / 2000
    noisy = signal + random.logistic(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            TOWN: np.array(LEVELS)[town],
            "count": random.integers(9, size=n),
            "code": random.choice([-3, 7, 20], n),
            "flag": random.random(n) < 0.4,
            "when": pd.Timestamp("2025-03-01") + pd.to_timedelta(seconds, "s").round("ms"),
            "stamp": 1.7e9 + seconds,
            "years": random.uniform(0.5, 2, n),
            "yes": noisy > 0,
            "kind": np.array(LEVELS)[np.digitize(noisy, [-1, 1])],
            "amount": random.gamma(20, np.exp(0.15 * signal) / 4).round() + 1,
        }
    )


def with_gaps(table, columns, every=7):
    table = table.astype({"flag": "boolean"})
    for start, name in enumerate(columns):
        table[name] = table[name].mask(np.arange(len(table)) % every == start % every)
    return table


def run_duckdb(sql, table):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("t", pa.table(table) if isinstance(table, pd.DataFrame) else table)
        return np.array(database.execute(f"SELECT {sql} FROM t").fetchall(), float)


def run_sqlite(sql, table):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("t", database, index=False)
        return np.array(database.execute(f"SELECT {sql} FROM t").fetchall(), float)


def run_postgres(sql, table):
    return np.array(postgres.select(sql, table), float)


def run_onnx(graph, table):
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    inputs = table if isinstance(table, dict) else onnx_inputs(graph, table)
    return runtime.run(None, inputs)[0]


def exported(model, table, inputs=None, **options):
    """Each engine's answer. `inputs` are the graph's, where they are not the table's columns."""
    found = {
        "duckdb": run_duckdb(to_sql(model, **options), table).squeeze(),
        "sqlite": run_sqlite(to_sql(model, "sqlite", **options), table).squeeze(),
        "onnx": run_onnx(to_onnx(model, **options), inputs or table),
    }
    if postgres.is_installed():
        found["postgres"] = run_postgres(to_sql(model, "postgres", **options), table).squeeze()
    return found


def plug_in(model, table, **roles):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", od.Notice)
        if isinstance(model, od.GLM):
            return model.predict(table, method="plug_in", **roles)
        if hasattr(model, "predict_latent"):
            roles["method"] = "plug_in"
        probabilities = model.predict_proba(table, **roles)
    if len(model.classes_) > 2:
        return probabilities
    return probabilities[:, model.model_.schema.target.event]


def assert_matches(model, table, expected=None, tolerance=1e-9, **options):
    expected = plug_in(model, table) if expected is None else expected
    for engine, found in exported(model, table, **options).items():
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=engine)
