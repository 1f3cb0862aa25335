"""What users call: `fit` with no options, which learns its prior and gives a posterior."""

import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV

from .harness import Table, added_memory, best_time, isolated, megabytes, ratio, seconds, shape
from .language import reviews
from .race import fastest, fitter, race_peers
from .workloads import WORKLOADS, Problem, columns, predictor, text

HEADLINE = ["tall", "claims", "flights", "text", "softmax", "wide"]


def against_a_point(name, run):
    problem = WORKLOADS[name](run.seed, run.rows)
    theirs, peer = fastest(race_peers(run, name, problem))
    ours = run.time(fitter(problem, prior="auto"))
    yield [name, shape(problem.X), seconds(ours), peer, seconds(theirs), ratio(theirs, ours)]


def numbers(n, p, classes, seed):
    random = np.random.default_rng(seed)
    X = columns(random, n, p, raw=False)
    scores = predictor(random, X, classes)
    return Problem(X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1), "logistic", 1)


def words(n, seed):
    X, _, y, _ = reviews(n, seed)
    return Problem(X, y.to_numpy(), "logistic", 1)


DENSE = [
    (100, 5, 2),
    (1000, 30, 2),
    (100_000, 100, 2),
    (20_000, 400, 2),
    (2000, 500, 2),
    (300, 300, 2),
    (500, 3000, 2),
    (200, 13, 3),
    (30_000, 50, 6),
    (2000, 50, 10),
    (300, 100, 10),
    (2000, 128, 100),
]
GRID = {f"{n}x{p}x{classes}": partial(numbers, n, p, classes) for n, p, classes in DENSE} | {
    "700_reviews": partial(words, 700),
    "1800_reviews": partial(words, 1800),
    "20000_documents": partial(text, rows=0.1),
}


def _memory(name, seed):
    fitter(text(seed, 0.01), prior="auto")()  # compiled code is a fixed cost of the process
    return added_memory(fitter(GRID[name](seed), prior="auto"))


def against_tuning(name, run):
    problem = GRID[name](run.seed)
    X, peer = problem.X, LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    with warnings.catch_warnings(action="ignore"):
        theirs = run.peer_time(f"LogisticRegressionCV {name}", partial(peer.fit, X, problem.y))
    ours = best_time(fitter(problem, prior="auto"), run.repeat, patience=5)[0]
    labels = [f"{shape(X)}{', sparse' * sparse.issparse(X)}", str(len(np.unique(problem.y)))]
    added = megabytes(isolated(_memory, name, run.seed))
    yield [*labels, seconds(ours), seconds(theirs), ratio(theirs, ours), added]


TABLES = [
    Table(
        "The default fit, against a point estimate",
        "The peer has a fixed penalty, and comes within 0.001 of its optimal summed objective.",
        ["Workload", "Shape", "oddsmith", "Fastest peer", "Its time", "Speed-up"],
        {f"default_{name}": partial(against_a_point, name) for name in HEADLINE},
    ),
    Table(
        "The default fit, against cross-validation",
        "LogisticRegressionCV has ten penalties, five folds and log loss for its score.",
        ["Shape", "Classes", "oddsmith", "LogisticRegressionCV", "Speed-up", "Added memory"],
        {name: partial(against_tuning, name) for name in GRID},
    ),
]
