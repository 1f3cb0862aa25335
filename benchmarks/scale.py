"""Large models, files that need not fit in memory, and a Dask cluster."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from .harness import Table, best_time, isolated, megabytes, memory, seconds, shape, timed
from .quality import logistic
from .race import HEADER, race_peers, verdict
from .workloads import coin_flips, columns, dense, predictor, skewed_factor


def many_levels(seed, rows):
    rng = np.random.default_rng(seed)
    n = int(2_000_000 * rows)
    numbers = columns(rng, n, 8, raw=True)
    table = pd.DataFrame(numbers).add_prefix("x").assign(place=skewed_factor(rng, n, 5000))
    a = predictor(rng, numbers) + 0.5 * rng.standard_normal(5000)[table["place"].array.codes]
    y = coin_flips(rng, expit(a - 1))
    elapsed, _ = timed(lambda: logistic().fit(table, y).posterior_.std)
    return [shape(table), seconds(elapsed), megabytes(memory())]


def many_classes(seed, rows):
    rng = np.random.default_rng(seed)
    y = rng.permutation(int(50_000 * rows)) % 1000
    # Centres this close leave the classes overlapping, as in embeddings of real images.
    centres = 0.15 * rng.standard_normal((1000, 768), dtype=np.float32)
    X = centres[y] + rng.standard_normal((len(y), 768), dtype=np.float32)
    fitting, model = timed(lambda: logistic().fit(X, y))
    predicting, _ = timed(lambda: model.predict_proba(X))
    return [shape(X), f"{seconds(fitting)}, then {seconds(predicting)}", megabytes(memory())]


def in_fresh_process(label, function, run):
    yield run.row([label], lambda: isolated(function, run.seed, run.rows))


def write_parquet(path, seed, n, group=250_000):
    import pyarrow as pa
    from pyarrow import parquet

    rng = np.random.default_rng(seed)
    mixing = (np.eye(20) + 0.2 * rng.standard_normal((20, 20))).astype(np.float32)
    weights = 0.25 * rng.standard_normal(20)
    names = [f"x{j}" for j in range(20)]
    schema = pa.schema([*((name, pa.float32()) for name in names), ("y", pa.int8())])
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, n, group):
            X = mixing @ rng.standard_normal((20, min(group, n - start)), dtype=np.float32)
            y = coin_flips(rng, expit(weights @ X - 1)).astype(np.int8)
            writer.write_table(pa.table([*X, y], schema=schema))


def fit_file(path, warm_up):
    logistic().fit(warm_up, "y")
    elapsed, model = timed(lambda: logistic().fit(path, "y"))
    return [seconds(elapsed), megabytes(memory()), str(model.n_passes_)]


def streamed(millions, run):
    n = int(millions * 1_000_000 * run.rows)
    with tempfile.TemporaryDirectory() as folder:
        path, warm_up = Path(folder, "table.parquet"), Path(folder, "warm-up.parquet")
        write_parquet(path, run.seed, n)
        write_parquet(warm_up, run.seed, min(n, 250_000))
        labels = ["Parquet file of float32", f"{n:,} × 20"]
        yield run.row(labels, lambda: isolated(fit_file, str(path), str(warm_up)))


def cluster(run):
    import dask.array as da
    from dask_glm import algorithms
    from distributed import Client, LocalCluster, wait

    # dask-glm's Newton solver takes no penalty, and its others penalise the intercept.
    problem = dense(2_000_000, 50, raw=False)(run.seed, run.rows)
    problem.alpha = 0.0
    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with local, Client(local) as client:

        def spread(array):
            parts = np.array_split(array, 16)
            futures = client.scatter(parts, hash=False)
            pieces = zip(futures, parts, strict=True)
            joined = da.concatenate([da.from_delayed(f, p.shape, p.dtype) for f, p in pieces])
            wait(joined := joined.persist())
            return joined

        X, y = spread(problem.X), spread(problem.y)
        with_ones = spread(np.column_stack([np.ones(len(problem.y)), problem.X]))

        def dask_glm(_, tol, solver):
            estimate = getattr(algorithms, solver)(with_ones, y, tol=tol)
            return estimate[1:], estimate[0]

        solvers = {f"dask-glm {s}": partial(dask_glm, solver=s) for s in ["newton", "lbfgs"]}
        record = race_peers(run, "dask", problem, solvers)
        for posterior in ["mode", "laplace"]:

            def cells(posterior=posterior):
                fit = partial(logistic(prior=None, posterior=posterior).fit, X, y)
                elapsed, model = best_time(fit, run.repeat)
                return [str(model.n_passes_), *verdict(problem, record, model, elapsed)]

            yield run.row([shape(problem.X), posterior], cells)


TABLES = [
    Table(
        "Large problems",
        "Logistic or softmax regression with default settings, fitted once in a fresh process. "
        "Peak memory is the whole process's, with the libraries and any input held in memory.",
        ["Problem", "Shape", "Time", "Peak memory", "Passes"],
        {
            "many_levels": partial(in_fresh_process, "A factor of 5,000 levels", many_levels),
            "many_classes": partial(in_fresh_process, "1,000 classes: fit, predict", many_classes),
            "parquet_5m": partial(streamed, 5),
            "parquet_50m": partial(streamed, 50),
        },
    ),
    Table(
        "Dask",
        "Maximum likelihood on 16 partitions, held by two local workers of one thread each.",
        ["Shape", "Posterior", "Rounds", *HEADER],
        {"dask": cluster},
    ),
]
