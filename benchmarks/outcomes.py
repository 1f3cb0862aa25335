"""Ordered outcomes and matched sets, with standard errors: against R and statsmodels."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as od

from .harness import Table, ratio, seconds


def linear(run, rows, width):
    random = np.random.default_rng(run.seed)
    X = random.standard_normal((rows, width)) + 0.5 * random.standard_normal((rows, 1))
    return random, X, X @ random.normal(0, 1.5 / np.sqrt(width), width)


def grades(run, rows=200_000, width=20):
    random, X, a = linear(run, int(rows * run.rows), width)
    return X, np.digitize(a + random.logistic(size=len(a)), [-2, -0.5, 0.5, 2]), None


def sets(run, count=100_000, size=5, events=1, width=10):
    random, X, a = linear(run, int(count * run.rows) * size, width)
    ranks = (a + random.gumbel(size=len(a))).reshape(-1, size).argsort().argsort()
    return X, 1 * (ranks.ravel() >= size - events), np.arange(len(a)) // size


def ours(prior, X, y, groups):
    if groups is None:
        return od.OrdinalRegression(prior=prior).fit(X, y).posterior_.std
    return od.ConditionalLogisticRegression(prior).fit(X, y, groups=groups).posterior_.std


def statsmodels(X, y, groups):
    from statsmodels.discrete.conditional_models import ConditionalLogit
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    if groups is None:
        return OrderedModel(y, X, distr="logit").fit(method="lbfgs", disp=False).bse
    return ConditionalLogit(y, X, groups=groups).fit(disp=False).bse


def in_r(X, y, groups):
    """The seconds of the fit alone, by R's own clock. With one event a set, Breslow's method is
    exact too, and the faster of the two counts."""
    columns = " + ".join(f"x{j}" for j in range(X.shape[1]))
    if groups is None:
        fits = [f"ordinal::clm(ordered(y) ~ {columns}, data = rows)"]
    else:
        methods = ["exact", *["breslow"] * bool(np.bincount(groups, y).max() == 1)]
        fits = [f"clogit(y ~ {columns} + strata(g), rows, method = '{m}')" for m in methods]
    times = ", ".join(f"system.time(vcov({fit}))[['elapsed']]" for fit in fits)
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(X).add_prefix("x").assign(y=y, g=0 if groups is None else groups)
        table.to_numpy(float).T.tofile(Path(folder, "rows"))
        script = (
            "library(survival); library(ordinal); "
            f"rows <- data.frame(matrix(readBin('rows', 'double', {table.size}), {len(table)})); "
            f"names(rows) <- c{tuple(table.columns)}; cat(min({times}))"
        )
        done = subprocess.run(
            ["Rscript", "-e", script], cwd=folder, capture_output=True, check=True
        )
    return float(done.stdout)


def race(label, problem, peers, run):
    data = problem(run)
    likelihood, posterior = (run.time(partial(ours, prior, *data)) for prior in (None, "auto"))
    theirs = [run.peer(f"{label}, R", partial(in_r, *data)), None]
    if "statsmodels" in peers:
        theirs[1] = run.peer_time(f"{label}, statsmodels", partial(statsmodels, *data))
    fastest = min(filter(None, theirs), default=None)
    times = map(seconds, (*theirs, likelihood, posterior))
    yield [label, *times, ratio(fastest, likelihood), ratio(fastest, posterior)]


BOTH = ("R", "statsmodels")
CASES = {
    "ordinal": ("Ordinal, 200,000 × 20, five classes", grades, BOTH),
    "ordinal-small": ("Ordinal, 2,000 × 10", partial(grades, rows=2000, width=10), BOTH),
    "sets": ("100,000 sets of five × 10", sets, ("R",)),
    "sets-small": ("2,000 sets of five × 10", partial(sets, count=2000), BOTH),
    "panel": (
        "20,000 sets of ten × 10, four events",
        partial(sets, count=20_000, size=10, events=4),
        ("R",),
    ),
}
TABLES = [
    Table(
        "Ordered outcomes and matched sets",
        "From arrays to estimates with standard errors. R is `ordinal::clm` or `survival::clogit`. "
        "statsmodels loops over sets in Python, so it is run on the small case alone.",
        ["Problem", "R", "statsmodels", "`prior=None`", "Default", "Speed-up", "The default's"],
        {name: partial(race, *case) for name, case in CASES.items()},
    )
]
