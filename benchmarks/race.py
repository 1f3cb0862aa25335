"""One problem, solved to one accuracy by oddsmith and by each peer."""

import math
import sys
import warnings
from functools import partial

import numpy as np

from . import objective, peers
from .harness import best_time, ratio, seconds, timed

TOLERANCES = [10 ** (-k / 2) for k in range(-4, 19)]
HEADER = ["oddsmith", "Above the optimum", "Fastest peer", "Its time", "Speed-up"]


def loosest_tolerance(fit, gap, give_up):
    """Bisect for the loosest tolerance that is accurate enough.

    Returns it with its time, or None with the time of the slowest fit that still fell short.
    """
    found, spent = None, 0.0
    low, high = 0, len(TOLERANCES)
    while low < high:
        middle = (low + high) // 2
        elapsed, result = timed(lambda k=middle: fit(TOLERANCES[k]))
        if gap(result) <= objective.ACCURACY:
            found, high = {"tol": TOLERANCES[middle], "seconds": elapsed}, middle
        else:
            spent, low = max(spent, elapsed), middle + 1
            if elapsed > give_up:
                break
    return found or {"tol": None, "seconds": spent}


def fastest(record, without=None):
    entries = record["peers"].items()
    finished = [(e["seconds"], name) for name, e in entries if e["tol"] and name != without]
    return min(finished, default=(None, ""))


def race_peers(run, name, problem, candidates=None):
    """The optimum, and each peer's tolerance and time.

    A cache spares the search, and the timing of peers that were far behind the fastest.
    """
    record = run.recall(name) or {"optimum": None, "peers": {}}
    if run.only_oddsmith:
        return record
    candidates = candidates or peers.candidates(problem)
    matrix = peers.matrix(problem)

    def gap(result):
        return objective.from_weights(problem, matrix, *result) - (record["optimum"] or 0)

    with warnings.catch_warnings(action="ignore"):
        if record["optimum"] is None:
            record["optimum"] = gap(next(iter(candidates.values()))(problem, 1e-10))
        for peer, fit in candidates.items():
            lead = fastest(record, without=peer)[0] or math.inf
            try:
                if peer not in record["peers"]:
                    fit(problem, TOLERANCES[0])  # imports must not count toward giving up
                    search = loosest_tolerance(partial(fit, problem), gap, 2 * lead + 0.1)
                    record["peers"][peer] = search
                entry = record["peers"][peer]
                if entry["tol"] and entry["seconds"] < 1.5 * lead:
                    call = partial(fit, problem, entry["tol"])
                    entry["seconds"] = best_time(call, run.repeat, patience=5)[0]
            except Exception as error:
                print(f"{name}, {peer}: {run.failure(error)}", file=sys.stderr)
    return run.remember(name, record)


def estimator(problem, **options):
    """oddsmith set to the problem's objective, at its default tolerance."""
    import oddsmith as od

    options.setdefault("prior", od.Normal(precision=problem.alpha) if problem.alpha else None)
    if problem.likelihood == "poisson":
        return od.GLM(family="poisson", **options)
    if problem.likelihood == "gamma":
        return od.GLM(family="gamma", link="log", dispersion=1.0, **options)
    kind = od.ProbitRegression if problem.likelihood == "probit" else od.LogisticRegression
    return kind(**options)


def fitter(problem, table=None, **options):
    """A call that fits from scratch. `table` replaces the input, and holds a formula's target."""
    X = problem.X if table is None else table
    y = None if "formula" in options else problem.y
    return lambda: estimator(problem, **options).fit(X, y, offset=problem.offset)


def verdict(problem, record, model, elapsed, table=None):
    """The cells under HEADER."""
    if problem.is_table:
        X = problem.X if table is None else table
        latent, _ = model.predict_latent(X, offset=problem.offset)
        reached = objective.from_latent(problem, np.squeeze(latent), model.coef_)
    else:
        reached = objective.from_weights(problem, problem.X, model.coef_, model.intercept_)
    gap = ""
    if record["optimum"] is not None:
        excess = reached - record["optimum"]
        gap = f"{excess:.0e}" + ("" if abs(excess) <= objective.ACCURACY else " **(missed)**")
    peer_time, peer = fastest(record)
    return [seconds(elapsed), gap, peer, seconds(peer_time), ratio(peer_time, elapsed)]


def race(run, problem, record, table=None, **options):
    elapsed, model = best_time(fitter(problem, table, **options), run.repeat)
    return verdict(problem, record, model, elapsed, table)
