"""A whole command on a large CSV file, against a whole pandas and scikit-learn script."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from .grid import command
from .harness import Table, ratio, seconds, timed

PEER_SCRIPT = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegression

table = pd.read_csv(sys.argv[1])
print(LogisticRegression().fit(table.drop(columns="y"), table["y"]).coef_)
"""


def race(decimals, run):
    import polars

    rng, n = np.random.default_rng(run.seed), int(1_000_000 * run.rows)
    X = rng.standard_normal((n, 20))
    y = X @ rng.standard_normal(20) / 4 + rng.logistic(size=n) > 0
    table = polars.DataFrame(X, [f"x{j}" for j in range(20)]).with_columns(y=y.astype(int))
    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder, "table.csv"), float_precision=decimals)
        programs = [
            command(sys.executable, "-m", "oddsmith", "fit", path, "--target", "y"),
            command(sys.executable, "-c", PEER_SCRIPT, path),
        ]
        # In turns, so that both meet the same machine. The first turn fills the caches.
        turns = [[timed(program)[0] for program in programs] for _ in range(run.repeat + 1)]
        size = f"{n:,} × 20, {path.stat().st_size / 1e6:,.0f} MB"
    ours, theirs = np.min(turns[1:], axis=0)
    yield [size, str(decimals or "all"), seconds(ours), seconds(theirs), ratio(theirs, ours)]


TABLES = [
    Table(
        "A large CSV file, from the command line",
        "`oddsmith fit` against a pandas and scikit-learn script. Both times include starting "
        "Python and its imports.",
        ["File", "Decimals", "oddsmith", "Script", "Speed-up"],
        {"csv": partial(race, 6), "csv-full": partial(race, None)},
    )
]
