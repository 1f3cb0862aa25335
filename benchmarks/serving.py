"""Using a fitted model: one dict at a time, and explaining or measuring a million rows."""

import statistics
import time

import numpy as np
import pandas as pd
from sklearn import feature_extraction, linear_model, pipeline

import oddsmith as od

from .harness import Table, ratio, seconds

LEVELS = (3, 4, 6, 10, 20, 50, 200)


def applicants(n_rows, seed):
    """Eight numbers and seven columns of text, with a yes-or-no target and a count."""
    random = np.random.default_rng(seed)
    numbers = random.standard_normal((8, n_rows))
    columns, score = (
        {f"x{j}": values for j, values in enumerate(numbers)},
        0.2 * numbers.sum(axis=0),
    )
    for j, count in enumerate(LEVELS):
        codes = random.integers(count, size=n_rows)
        columns[f"c{j}"] = np.array([f"level {k}" for k in range(count)], object)[codes]
        score += random.normal(0, 0.3, count)[codes]
    bad = score - 2 + random.logistic(size=n_rows) > 0
    return pd.DataFrame(columns), bad.astype(int), random.poisson(np.exp(score - 2))


def median_times(calls, rows):
    """The calls take turns, so that they meet the same state of the machine."""
    times = [[] for _ in calls]
    for row in rows:
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call(row)
            own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def one_dict(run):
    X, bad, _ = applicants(20_000, run.seed)
    rows, model = X.to_dict("records"), od.LogisticRegression().fit(X, bad)
    steps = feature_extraction.DictVectorizer(), linear_model.LogisticRegression(max_iter=1000)
    peer = pipeline.make_pipeline(*steps).fit(rows, bad)
    for name, method in (("averaged", "auto"), ("plug-in", "plug_in")):
        calls = (
            lambda row, method=method: model.predict_proba(row, method=method),
            lambda row: peer.predict_proba([row]),
        )
        ours, theirs = median_times(calls, rows[:3000])
        yield [name, seconds(ours), seconds(theirs), ratio(theirs, ours)]


def million_rows(run):
    X, bad, counts = applicants(int(1e6 * run.rows), run.seed)
    matrix, some = X.select_dtypes("number").to_numpy().copy(), slice(len(X) // 5)
    texts = {f"c{j}": "category" for j in range(len(LEVELS))}
    cases = {
        "15 mixed columns, logistic": (od.LogisticRegression(), X, bad),
        "15 mixed columns, Poisson": (od.GLM("poisson"), X, counts),
        "the same as categoricals": (od.GLM("poisson"), X.astype(texts), counts),
        "array of 8 columns, logistic": (od.LogisticRegression(), matrix, bad),
    }
    for name, (model, rows, y) in cases.items():
        model.fit(rows[some], y[some])
        yield run.row([name], lambda own=(model, rows, y): against_predicting(run, *own))


def against_predicting(run, model, rows, y):
    unit = run.time(lambda: getattr(model, "predict_proba", model.predict)(rows))
    calls = (
        lambda: model.contributions(rows),
        lambda: model.evaluate(rows, y=y),
        lambda: model.reasons(rows),
    )
    return [seconds(unit), *(f"{seconds(t)} ({t / unit:.1f})" for t in map(run.time, calls))]


TABLES = [
    Table(
        "One dict",
        "The median of 3,000 calls of `predict_proba`, each on one dict of eight numbers and seven "
        "texts. The peer is a `DictVectorizer` and scikit-learn's `LogisticRegression`.",
        ["Prediction", "oddsmith", "Pipeline", "Ratio"],
        {"one_dict": one_dict},
    ),
    Table(
        "A million rows",
        "A default fit to a fifth of them. In brackets is the time as a number of predictions.",
        ["Rows", "Prediction", "`contributions`", "`evaluate`", "`reasons`"],
        {"million_rows": million_rows},
    ),
]
