import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import oddsmith as od


def is_separated(features, y, kind):
    """Stiemke's alternative: a maximum exists if positive weights balance the margins."""
    if kind == "poisson":
        margins = np.vstack([-features, features[y > 0]])
    else:
        units = np.eye(y.max() + 1)
        margins = np.array(
            [
                np.kron(units[own] - other, row)
                for row, own in zip(features, y, strict=True)
                for other in units
            ]
        )
    balance = linprog(
        np.ones(len(margins)), A_eq=margins.T, b_eq=np.zeros(margins.shape[1]), bounds=(1, None)
    )
    return not balance.success


@pytest.mark.parametrize(
    ("kind", "count"), [("logistic", 400), ("probit", 100), ("softmax", 250), ("poisson", 250)]
)
def test_the_verdict_is_that_of_an_independent_program(kind, count):
    models = {"probit": od.ProbitRegression(None), "poisson": od.GLM("poisson", prior=None)}
    model, verdicts = models.get(kind, od.LogisticRegression(None)), []
    for seed in range(count):
        random = np.random.default_rng(seed)
        n_rows, width, outputs = (
            random.integers(6, 40),
            random.integers(1, 5),
            3 if kind == "softmax" else 2,
        )
        X = np.where(
            random.random(width) < 0.5,
            random.random((n_rows, width)) < 0.2,
            random.standard_normal((n_rows, width)).round(seed % 3),
        )
        scores = X @ random.standard_normal((width, outputs)) * random.uniform(0, 3)
        y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
        y[:outputs] = range(outputs)
        y = random.poisson(np.exp(scores[:, 0].clip(-5, 3) - 1)) if kind == "poisson" else y
        try:
            model.fit(X * 10.0 ** random.integers(-3, 6, width) + random.integers(0, 100, width), y)
            verdicts.append(False)
        except od.SeparationError:
            verdicts.append(True)
        assert verdicts[-1] == is_separated(np.column_stack([np.ones(n_rows), X]), y, kind), seed
    assert 0.15 < np.mean(verdicts) < 0.85


@pytest.mark.parametrize("posterior", ["mode", "auto"])
@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize("as_dummy", [False, True])
def test_a_separated_level_is_found_in_a_long_table(posterior, size, as_dummy):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.standard_normal((200_000, 30))).add_prefix("x")
    y, rare = (
        data["x0"] + random.logistic(size=len(data)) > 0,
        (data.index > 777) & (data.index <= 777 + size),
    )
    data["g"] = rare if as_dummy else np.where(rare, "rare", random.choice(list("abc"), len(data)))
    with pytest.raises(od.SeparationError) as error:
        od.LogisticRegression(None, posterior=posterior).fit(data, y & ~rare)
    assert error.value.directions == {"g" if as_dummy else "g[rare]": -1}


def test_a_well_behaved_fit_solves_no_program(monkeypatch):
    monkeypatch.delattr("scipy.optimize.linprog")
    random = np.random.default_rng(0)
    for n_rows in (300, 200_000):
        X = random.standard_normal((n_rows, 20))
        assert (
            od.LogisticRegression(None)
            .fit(X, X[:, 0] + random.logistic(size=n_rows) > 0)
            .converged_
        )
