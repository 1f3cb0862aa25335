"""How often the default fit's 95% interval holds a known effect."""

from functools import partial

import numpy as np
import pandas as pd

from .harness import Table


def _table(x, covariates):
    return pd.DataFrame(covariates).add_prefix("z").assign(x=x)


def _events(rng, table, a):
    return table.assign(y=a + rng.logistic(size=len(table)) > 0)


def null_covariates(rng):
    x = rng.integers(2, size=400)
    return _events(rng, _table(x, rng.standard_normal((400, 15))), 0.7 * x - 0.5), 0.7


def by_site(rng):
    site, Z = np.repeat(np.arange(12), 50), rng.standard_normal((600, 10))
    table = _table(site % 2, Z).assign(site=[f"s{s}" for s in site])
    noise = rng.normal(0, 0.5, 12)[site] + rng.standard_normal(600)
    return table.assign(y=site % 2 + 0.05 * Z.sum(axis=1) + noise), 1


def confounded(rng):
    Z = rng.standard_normal((1000, 30))
    risk = Z.sum(axis=1) / 30**0.5
    return _events(rng, _table(1 * (1.5 * risk + rng.logistic(size=1000) > 0), Z), risk), 0


def incomplete(rng):
    z = rng.standard_normal(1000)
    table = _events(rng, _table(1 * (z + rng.logistic(size=1000) > 0), z[:, None]), z)
    return table.assign(z0=np.where(rng.random(1000) < 0.3, np.nan, z)), 0


def seven_rows(rng):
    x = rng.standard_normal(7)
    return pd.DataFrame({"x": x, "y": x + rng.standard_normal(7)}), 1


def one_strong(rows, nulls, rng):
    x = rng.standard_normal(rows)
    return _events(rng, _table(x, rng.standard_normal((rows, nulls))), x), 1


SCENARIOS = {
    "A trial with 15 null covariates, 400 rows": null_covariates,
    "A trial by site, 12 sites of 50": by_site,
    "No effect, 30 confounders, 1,000 rows": confounded,
    "No effect, a confounder with 30% missing": incomplete,
    "Seven Gaussian rows": seven_rows,
    "One strong effect among 20 nulls, 500 rows": partial(one_strong, 500, 20),
    "One strong effect among 10 nulls, 1,000 rows": partial(one_strong, 1000, 10),
}


def coverage(run, trials=400):
    import oddsmith as od

    def cells(simulate):
        rng, hits = np.random.default_rng(run.seed), []
        for _ in range(trials):
            table, truth = simulate(rng)
            named = " + ".join([*table.columns.difference(["y", "site"]), "."])
            model = od.LogisticRegression if table["y"].dtype == bool else od.GLM
            rows = [
                model(formula=f"y ~ {terms}").fit(table).contrast({"x": 1})
                for terms in (named, ".")
            ]
            hits.append([row["lower"][0] < truth < row["upper"][0] for row in rows])
        return [f"{share:.1%}" for share in np.mean(hits, axis=0)]

    for name, simulate in SCENARIOS.items():
        yield run.row([name], partial(cells, simulate))


TABLES = [
    Table(
        "Coverage of 95% intervals",
        "Default settings, over 400 simulations each. A site always comes in by the dot.",
        ["Simulation", "Named terms", "The bare table"],
        {"coverage": coverage},
    )
]
