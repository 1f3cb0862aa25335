"""Seeded problems that several test modules share."""

from pathlib import Path

import numpy as np
import pandas as pd

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def classes(n_rows=400, width=4, count=2, seed=0, strength=1.0):
    """Correlated columns in raw units, and labels from a softmax model."""
    random = np.random.default_rng(seed)
    Z = random.standard_normal((n_rows, width)) + 0.5 * random.standard_normal((n_rows, 1))
    scores = Z @ random.standard_normal((width, count)) * strength / np.sqrt(width)
    X = (Z + random.uniform(-3, 3, width)) * 10 ** random.uniform(-1, 2, width)
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def mixed(n_rows=600, levels=5, seed=0):
    """A table with numbers and factors, and targets of several kinds."""
    random = np.random.default_rng(seed)
    x, z, codes = (
        random.standard_normal(n_rows),
        random.uniform(1, 9, n_rows),
        random.integers(0, levels, n_rows),
    )
    pair, years = random.integers(0, 2, n_rows), random.uniform(0.2, 2, n_rows)
    a = 0.8 * x - 0.1 * z + 0.5 * random.standard_normal(levels)[codes] + 0.4 * pair
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "group": np.array([f"g{code}" for code in range(levels)])[codes],
            "pair": np.array(["no", "yes"])[pair],
            "years": years,
            "event": (a + random.logistic(size=n_rows) > 0).astype(int),
            "kind": np.array(["low", "mid", "top"])[
                np.digitize(a + random.logistic(size=n_rows), [-1, 0.7])
            ],
            "count": random.poisson(np.exp(a) * years),
            "amount": random.gamma(3, np.exp(a / 2) / 3),
        }
    )


FEATURES = ["x", "z", "group", "pair"]
