"""The two likelihoods as a textbook writes them, and seeded rows to try them on."""

import itertools

import numpy as np
import pandas as pd
from scipy import special

CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda z: -np.expm1(-np.exp(z))}


def class_probabilities(link, thresholds, scores):
    """With the classes on a new last axis."""
    below = CDFS[link](thresholds - scores[..., None])
    return np.diff(below, prepend=0, append=1)


def set_log_likelihood(scores, y, groups):
    """By listing every subset. The rows are the last axis."""
    total = 0
    for rows in (np.flatnonzero(groups == g) for g in np.unique(groups)):
        subsets = np.array(list(itertools.combinations(rows, y[rows].sum())), int)
        rivals = special.logsumexp(scores[..., subsets].sum(axis=-1), axis=-1)
        total = total + scores[..., rows] @ y[rows] - rivals
    return total


def importance_sample(log_density, near, count=40_000):
    """Points and weights for a density, from a Student-t that is wider than the Gaussian `near`."""
    random, size = np.random.default_rng(0), len(near.mean)
    steps = random.standard_normal((count, size)) / np.sqrt(random.chisquare(6, (count, 1)) / 6)
    points = near.mean + 1.1 * steps @ np.linalg.cholesky(near.covariance).T
    with np.errstate(all="ignore"):
        logs = log_density(points) + (6 + size) / 2 * np.log1p((steps**2).sum(axis=1) / 6)
    points, logs = points[np.isfinite(logs)], logs[np.isfinite(logs)]
    volume = np.linalg.slogdet(1.21 * 6 * np.pi * near.covariance)[1] / 2
    volume += special.gammaln(3) - special.gammaln(3 + size / 2)
    return points, special.softmax(logs), special.logsumexp(logs) - np.log(count) + volume


def graded(n_rows=300, cuts=(-1.5, 0, 0.6, 2), seed=0):
    random = np.random.default_rng(seed)
    x, z, codes = random.normal(size=n_rows), random.uniform(1, 9, n_rows), np.arange(n_rows) % 3
    latent = x - 0.2 * z + 0.6 * codes + random.logistic(size=n_rows)
    arms = np.array(list("abc"))[codes]
    return pd.DataFrame({"x": x, "z": z, "arm": arms, "y": np.digitize(latent, cuts)})


def matched(n_sets=60, sizes=(2, 7), most_events=3, seed=0):
    """Every set says something. `shared` is constant within each."""
    random = np.random.default_rng(seed)
    counts = random.integers(*sizes, n_sets)
    events = random.integers(1, np.minimum(counts, most_events + 1))
    rows = pd.DataFrame({"set": np.repeat(np.arange(n_sets), counts)})
    rows["x"], rows["z"] = random.normal(size=len(rows)), random.uniform(1, 9, len(rows))
    rows["arm"] = random.choice(list("abc"), len(rows))
    rows["shared"] = random.normal(size=n_sets)[rows["set"]]
    utility = rows["x"] - 0.2 * rows["z"] + (rows["arm"] == "b") + random.gumbel(size=len(rows))
    rows["y"] = 1 * (utility.groupby(rows["set"]).rank(ascending=False) <= events[rows["set"]])
    return rows
