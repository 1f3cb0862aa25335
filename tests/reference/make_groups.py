"""Rewrite groups.json from long NumPyro runs: `python -m reference.make_groups`, in tests/.

The densities are written from the manual, and share no code with oddsmith. Each case has the
ordinary coefficients, the intercept first; the scales and correlations, as `variance_components`
lists them; and the first bar's intercepts, by the sorted names of its groups.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as laws
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy.special import logit

from . import HERE
from .groups import CASES, table_of

jax.config.update("jax_enable_x64", True)
LINKS = {"binomial": logit, "poisson": np.log, "gaussian": float}


def weak_scale(column):
    minority = min(1 - np.unique(column, return_counts=True)[1].max() / len(column), 0.5)
    return 2.5 * np.sqrt(2 * minority / column.var())


def effects_by_group(number, table, slopes, groups, unit):
    names = table[groups.split(":")].astype(str).agg(":".join, axis=1)
    levels, codes = np.unique(names, return_inverse=True)
    x = table[slopes.split()].to_numpy(float)
    size, centred = 1 + x.shape[1], np.c_[np.ones(len(x)), x - x.mean(axis=0)]
    scales = numpyro.sample(f"scales{number}", laws.HalfCauchy(np.ones(size)))
    root = numpyro.sample(f"root{number}", laws.LKJCholesky(size, 2.0)) if size > 1 else np.eye(1)
    root = (unit * scales / np.r_[1, x.std(axis=0)])[:, None] * root
    effects = numpyro.sample(f"z{number}", laws.Normal(np.zeros((len(levels), size)))) @ root.T
    to_origin = np.eye(size)
    to_origin[0, 1:] = -x.mean(axis=0)
    covariance = to_origin @ root @ root.T @ to_origin.T
    sd = jnp.sqrt(covariance.diagonal())
    components = jnp.append(sd, (covariance / jnp.outer(sd, sd))[np.triu_indices(size, 1)])
    return (effects[codes] * centred).sum(axis=1), components, effects @ to_origin[0]


def model(table, family, target, columns, bars):
    y, X = table[target].to_numpy(float), table[columns.split()].to_numpy(float)
    unit = y.std() if family == "gaussian" else 1.0
    scales = unit * np.array([10, *map(weak_scale, X.T)])
    w = scales * numpyro.sample("w", laws.Normal(np.zeros(len(scales))))
    w = w.at[0].add(LINKS[family](y.mean()))
    numpyro.deterministic("coefficients", w.at[0].add(-X.mean(axis=0) @ w[1:]))
    parts, components, intercepts = zip(
        *(effects_by_group(b, table, *bar, unit) for b, bar in enumerate(bars)), strict=True
    )
    numpyro.deterministic("components", jnp.concatenate(components))
    numpyro.deterministic("intercepts", intercepts[0])
    a = w[0] + (X - X.mean(axis=0)) @ w[1:] + sum(parts)
    if family == "gaussian":
        log = numpyro.sample("log", laws.ImproperUniform(laws.constraints.real, (), ()))
        numpyro.factor("dispersion", log / 4 - jnp.exp(log) / 9)
        law = laws.Normal(a, unit * jnp.exp(log / 2))
    else:
        law = laws.Poisson(jnp.exp(a)) if family == "poisson" else laws.Bernoulli(logits=a)
    numpyro.sample("y", law, obs=y)


def reference(name):
    table = table_of(name)
    draws = 40_000 if len(table) < 500 else 10_000
    sampler = NUTS(lambda: model(table, *CASES[name][2:]), target_accept_prob=0.9)
    run = MCMC(sampler, num_warmup=1000, num_samples=draws, progress_bar=False)
    run.run(jax.random.key(0))
    found = {}
    for part in ("coefficients", "components", "intercepts"):
        values = np.array(run.get_samples()[part])
        lower, median, upper = np.quantile(values, [0.025, 0.5, 0.975], axis=0)
        figures = {"mean": values.mean(axis=0), "std": values.std(axis=0)}
        if part == "components":
            figures |= {"lower": lower, "median": median, "upper": upper}
        found[part] = {k: [float(f"{v:.5g}") for v in own[:20]] for k, own in figures.items()}
        print(name, part, "effective size", int(effective_sample_size(values[None]).min()))
    return found


if __name__ == "__main__":
    path = HERE / "groups.json"
    for name in sys.argv[1:] or CASES:
        found = {name: reference(name)}
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | found))
