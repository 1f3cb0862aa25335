"""Shapes that nothing was tuned to, and growth with the number of rows."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from . import peers
from .harness import Table, added_memory, best_time, isolated, megabytes, seconds, shape
from .race import HEADER, fitter, race, race_peers
from .workloads import WORKLOADS, Problem, coin_flips, columns, dense, predictor, skewed_factor


def unusual(change=lambda rng, X: X, strength=1.0, shift=-1.0, n=300_000, p=60):
    def make(seed, rows):
        rng = np.random.default_rng(seed)
        X = change(rng, columns(rng, int(n * rows), p, raw=False))
        return Problem(X, coin_flips(rng, expit(strength * predictor(rng, X) + shift)))

    return make


def rare_levels(seed, rows):
    rng = np.random.default_rng(seed)
    n = int(200_000 * rows)
    numbers = columns(rng, n, 5, raw=True)
    table, a = pd.DataFrame(numbers).add_prefix("x"), predictor(rng, numbers) - 1
    table["common"] = skewed_factor(rng, n, 12)
    # Under Zipf's law, most of these 2,000 levels get a handful of rows.
    table["rare"] = pd.Categorical([f"l{k}" for k in np.minimum(rng.zipf(1.4, n), 2000)])
    for factor in [table["common"].array, table["rare"].array]:
        a += 0.5 * rng.standard_normal(len(factor.categories))[factor.codes]
    return Problem(table, coin_flips(rng, expit(a)))


SHAPES = {
    "100_rows": dense(100, 5, raw=False),
    "5000_rows": dense(5000, 30, raw=True),
    "10m_rows": dense(10_000_000, 10, raw=True),
    "2_columns": dense(2_000_000, 2, raw=True),
    "300_columns": dense(100_000, 300, raw=False),
    "5000_columns": dense(20_000, 5000, raw=False),
    "more_columns_than_rows": dense(500, 3000, raw=False),
    "rare_positives": unusual(shift=-5.7),
    "nearly_separable": unusual(strength=30, shift=0),
    "heavy_tails": unusual(lambda rng, X: X * rng.standard_t(2, X.shape)),
    "correlated": unusual(lambda rng, X: 0.05 * X + rng.standard_normal((len(X), 1))),
    "rare_levels": rare_levels,
    "float32": unusual(lambda rng, X: X.astype(np.float32)),
    "fortran_order": unusual(lambda rng, X: np.asfortranarray(X)),
}


def race_with_errors(run, name, problem, record):
    """The peers that give standard errors, timed with them."""

    def measure():
        tol = record["peers"].get("glum", {}).get("tol")
        # glum's covariance raises a TypeError on float32.
        usable = tol and (problem.is_table or problem.X.dtype == np.float64)
        calls = {"glum": partial(peers.glum, problem, tol, errors=True)} if usable else {}
        if not problem.is_table:
            calls["statsmodels, no penalty"] = lambda: peers.statsmodels_fit(problem, 1e-2).bse
        found = {}
        for peer, call in calls.items():
            with warnings.catch_warnings(action="ignore"):
                found[peer] = {"tol": tol or 1e-2, "seconds": best_time(call, 1, patience=1)[0]}
        return found

    return {"optimum": record["optimum"], "peers": run.peer(f"{name} with errors", measure) or {}}


def one_shape(name, run):
    problem = SHAPES[name](run.seed, run.rows)
    labels = [name, shape(problem.X)]
    record = race_peers(run, name, problem)
    yield run.row([*labels, "mode"], lambda: race(run, problem, record, posterior="mode"))
    if problem.X.shape[1] <= 1000:
        record = race_with_errors(run, name, problem, record)
        yield run.row([*labels, "laplace"], lambda: race(run, problem, record, posterior="laplace"))


# The larger size, as a multiple of the workload's rows: ten, or what stays near 4 GB of input.
LARGER = {"tall": 5} | dict.fromkeys(
    ["small", "wide", "softmax", "probit", "text", "claims", "flights"], 10
)


def time_and_memory(name, seed, rows, warm_up_rows):
    fitter(WORKLOADS[name](seed, warm_up_rows), posterior="mode")()
    fit = fitter(WORKLOADS[name](seed, rows), posterior="mode")
    added = added_memory(fit)
    return best_time(fit, 1, patience=1)[0], added


def growth(name, run):
    def cells():
        large = LARGER[name] * run.rows
        (t0, m0), (t1, m1) = (
            isolated(time_and_memory, name, run.seed, rows, large / 50)
            for rows in [large / 10, large]
        )
        # Below a few megabytes, the allocator decides the figure.
        memory_growth = f"{m1 / m0:.1f}×" if m0 > 4e6 else ""
        times = f"{seconds(t0)} → {seconds(t1)}"
        sizes = f"{megabytes(m0)} → {megabytes(m1)}"
        return [f"{large / 10:g}× → {large:g}×", times, f"{t1 / t0:.1f}×", sizes, memory_growth]

    yield run.row([name], cells)


TABLES = [
    Table(
        "Other shapes",
        "Logistic regression with precision 1. The mode runs against point estimates, and "
        "Laplace against peers that give standard errors.",
        ["Case", "Shape", "Posterior", *HEADER],
        {name: partial(one_shape, name) for name in SHAPES},
    ),
    Table(
        "Ten times the rows",
        "The mode's time, and its peak memory above the input, each size in a fresh process.",
        ["Workload", "Rows", "Time", "Growth", "Added memory", "Growth"],
        {f"{name}_growth": partial(growth, name) for name in LARGER},
    ),
]
