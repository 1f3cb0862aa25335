"""The main workloads, against the fastest peer's point estimate."""

from functools import partial

import pandas as pd

from .harness import Table, added_memory, isolated, megabytes, seconds, shape
from .race import HEADER, fitter, race, race_peers
from .workloads import WORKLOADS

SORTED = {"small", "tall", "tall_scaled", "wide", "softmax"}


def as_polars(table):
    import polars

    return polars.from_pandas(table)


def workload(name, run):
    problem = WORKLOADS[name](run.seed, run.rows)
    record = race_peers(run, name, problem)

    def row(variant, problem=problem, posterior="mode", **options):
        labels = [name, shape(problem.X), variant, posterior]
        return run.row(labels, lambda: race(run, problem, record, posterior=posterior, **options))

    yield row("pandas" if problem.is_table else "array")
    if name == "tall":
        yield row("array", posterior="laplace")
        table = pd.DataFrame(problem.X).add_prefix("x")
        yield row("pandas", table=table)
        yield row("polars", table=as_polars(table))
    if name in SORTED:
        ordered = problem.sorted_by_label()
        yield row("sorted by label", ordered)
        if name == "tall":
            yield row("sorted by label", ordered, "laplace")
    if problem.is_table:
        yield row("polars", table=as_polars(problem.X))
        formula = "y ~ " + " + ".join(problem.X.columns)
        yield row("formula", table=problem.X.assign(y=problem.y), formula=formula)


def every_peer(run):
    for name in WORKLOADS:
        for peer, entry in (run.recall(name) or {"peers": {}})["peers"].items():
            if entry["tol"]:
                yield [name, peer, f"{entry['tol']:.0e}", seconds(entry["seconds"])]
            else:
                yield [name, peer, "", f"not accurate after {seconds(entry['seconds'])}"]


def fit_memory(seed, rows, posterior):
    # Loading compiled code is a fixed cost of the process, not of the fit.
    fitter(WORKLOADS["tall"](seed, rows / 10), posterior=posterior)()
    problem = WORKLOADS["tall"](seed, rows)
    added = added_memory(fitter(problem, posterior=posterior))
    return [megabytes(problem.X.nbytes), megabytes(added), f"{added / problem.X.nbytes:.1%}"]


def tall_memory(run):
    for posterior in ["mode", "laplace"]:
        yield run.row([posterior], partial(isolated, fit_memory, run.seed, run.rows, posterior))


TABLES = [
    Table(
        "Headline",
        "Time from the input to a fitted model within 0.001 of the optimal summed objective. "
        "Each variant of a workload is compared with the peer's time on its first form.",
        ["Workload", "Shape", "Input", "Posterior", *HEADER],
        {name: partial(workload, name) for name in WORKLOADS},
    ),
    Table(
        "Every peer",
        "Each solver at the loosest tolerance that reaches that accuracy. A solver over 1.5× "
        "slower than the fastest keeps the time of one fit, from the search for its tolerance.",
        ["Workload", "Peer", "Tolerance", "Time"],
        {"peers": every_peer},
    ),
    Table(
        "Memory on tall",
        "Peak resident memory during a fit, above its level at the start.",
        ["Posterior", "Input", "Added", "Share of the input"],
        {"memory": tall_memory},
    ),
]
