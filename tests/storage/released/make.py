"""Save one small model of each kind, and what it says, with the release that is on the path.

    git worktree add ../old 231af4d   # version 1; version 2 is 4ba604c
    PYTHONPATH=../old/src python -m tests.storage.released.make

It writes `version_N.zip`: the model files, the rows to try them on, and `expected.npz`.
"""

import io
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
from scipy import stats

import oddsmith as od
from oddsmith.storage import FORMAT_VERSION
from tests.data import classes, mixed

RICH = "spline(x, df=4) * pair + group + log(z + 1) + gaussian(x, z, 3) + sigmoid(z, 2)"


def table(n_rows, seed):
    rows = mixed(n_rows, 4, seed)
    order = np.arange(n_rows)
    return rows.assign(
        site=[f"s{i % 70}" for i in order],
        flag=rows["z"] > 5,
        day=np.datetime64("2024-01-01") + (order * 7) % 90,
        patchy=rows["z"].mask(order % 9 == 0),
        rare=(order % 10 == 0) & (rows["x"] > 0),
    )


def table_models(rows):
    logistic, glm = od.LogisticRegression, od.GLM
    earlier = logistic(formula="event ~ x + group").fit(rows[:100])
    bump = od.laplace(lambda w: -(w @ w) / 2, np.ones(2))
    models = {
        "bases": logistic(formula=f"event ~ {RICH} + poly(years, 2)"),
        "eliminated_factor": logistic(od.Normal(), formula="event ~ x + site", posterior="laplace"),
        "kinds_of_column": logistic(formula="event ~ flag + day + patchy + C(count) - 1"),
        "ep": logistic(formula="rare ~ x + z", posterior="ep"),
        "mode": logistic(formula="event ~ x + pair", posterior="mode"),
        "ard": logistic("ard", formula="event ~ x + z"),
        "jeffreys": logistic("jeffreys", formula="event ~ x + group"),
        "chained": logistic(earlier.posterior_),
        "laplace_as_prior": logistic(bump, formula="event ~ x"),
        "matrix_prior": logistic(
            od.Normal([1, 0], np.array([[2, 1.0], [1, 2]]), 0.5), formula="event ~ x + z"
        ),
        "learnt_noise": logistic(formula="event ~ x + z", label_noise="auto"),
        "noise_pair": logistic(formula="event ~ x", label_noise=(0.02, 0.1), event=0),
        "softmax": logistic(formula="kind ~ x + pair"),
        "softmax_noise": logistic(formula="kind ~ x", label_noise=0.05),
        "softmax_normal": logistic(od.Normal({"x": 1}, {"x": 2.0}), formula="kind ~ x + pair"),
        "softmax_diagonal": logistic(formula="kind ~ x + z", posterior="diagonal"),
        "softmax_sandwich": logistic(None, formula="kind ~ x + pair", errors="HC0"),
        "probit_sandwich": od.ProbitRegression(None, errors="HC1", formula="pair ~ x", event="no"),
        "scipy_frozen": glm("binomial", stats.t(4, scale=2), formula="event ~ x"),
        "scipy": glm("binomial", stats.laplace, formula="event ~ x", prior=None),
        "cloglog": glm("binomial", "cloglog", formula="event ~ x"),
        "cauchit": glm("binomial", "cauchit", formula="event ~ x"),
        "risk_ratio": glm("binomial", "log", formula="event ~ pair", prior=None),
        "risk": glm("binomial", "identity", formula="event ~ pair", prior=None),
        "gaussian": glm(formula="amount ~ x * z + group"),
        "aliased": glm(formula="amount ~ flag + patchy + z", prior=None),
        "quasi_poisson": glm("poisson", "sqrt", formula="count ~ pair", dispersion="pearson"),
        "exposure": glm("poisson", formula="count ~ x + group"),
        "gamma": glm("gamma", formula="amount ~ pair", prior=None),
        "inverse_gaussian": glm("inverse_gaussian", formula="amount ~ pair", prior=None),
        "negative_binomial": glm("negative_binomial", formula="count ~ x + offset(log(years))"),
        "tweedie": glm("tweedie", power=1.2, formula="amount ~ x", drop=("z",)),
        "fisher": od.FisherDiscriminant(formula="kind ~ x + pair", priors=[1, 1, 2]),
        "quadratic": od.GaussianClassifier("per_class", formula="kind ~ x + z"),
        "naive_bayes": od.GaussianClassifier("diagonal", formula="event ~ x + group"),
    }
    for name, model in models.items():
        yield name, model.fit(rows, **({"exposure": "years"} if name == "exposure" else {}))
    clustered = glm("poisson", prior=None, errors="cluster", formula="count ~ x")
    yield "clustered", clustered.fit(rows, groups="site")
    yield "updated", logistic(formula="event ~ x").partial_fit(rows[:99]).partial_fit(rows[99:])


def array_models():
    wide, many = classes(8, 110), classes(3000, 42, 60)
    yield "low_rank", od.LogisticRegression(posterior="laplace").fit(*wide), wide[0]
    yield "low_rank_classes", od.GaussianClassifier().fit(*wide), wide[0]
    yield "kronecker", od.LogisticRegression(od.Normal()).fit(*many), many[0]
    X, y = classes(40, 20, 3, strength=4)
    yield "recentred", od.LogisticRegression().fit(X, y), X
    yield "gaussian_basis", od.GaussianBasis(3).fit(X[:, :2]), X[:, :2]
    yield "sigmoid_basis", od.SigmoidBasis(2).fit(X[:, :2]), X[:, :2]


def answers(model, X):
    """What must never change. An average over a softmax posterior may be computed better."""
    if not hasattr(model, "posterior_"):
        methods = [name for name in ("predict_proba", "transform") if hasattr(model, name)]
        return {name: getattr(model, name)(X) for name in methods}
    found = {"mean": model.posterior_.mean, "std": model.posterior_.std}
    found["latent"] = np.array(model.predict_latent(X))
    if isinstance(model, od.GLM):
        return found | {"predict": model.predict(X)}
    found["plug_in"] = model.predict_proba(X, method="plug_in")
    return found | ({"predict_proba": model.predict_proba(X)} if len(model.classes_) == 2 else {})


def main():
    warnings.simplefilter("ignore", od.Notice)
    rows = table(280, seed=0)
    cases = [(name, model, rows) for name, model in table_models(rows)]
    expected, path = {}, Path(__file__).with_name(f"version_{FORMAT_VERSION}.zip")
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name, model, X in [*cases, *array_models()]:
            model.save(saved := Path(folder, "model"))
            archive.write(saved, f"{name}.odds")
            inputs = {} if X is rows else {"X": X[:10]}
            for key, values in (inputs | answers(model, X[:10])).items():
                expected[f"{name}.{key}"] = values
        np.savez(arrays := io.BytesIO(), **expected)
        archive.writestr("expected.npz", arrays.getvalue())
        archive.writestr("rows.parquet", rows[:10].to_parquet())


if __name__ == "__main__":
    main()
