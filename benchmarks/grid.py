"""Every model of the line-up, through every interface, beside its fastest peer."""

import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from .harness import Table, best_time, ratio, seconds, shape
from .lineup import LINEUP
from .race import TOLERANCES, loosest_tolerance
from .rivals import POWERS
from .workloads import coin_flips, columns, predictor

SIZES = {"small": (700, 8), "large": (150_000, 40)}
FITS = ["array", "pandas", "polars", "formula"]
OPERATIONS = [*FITS, "command", "predict", "summary", "save", "load"]

TARGETS = {
    "logistic": lambda rng, a: coin_flips(rng, expit(a - 1)),
    "probit": lambda rng, a: coin_flips(rng, ndtr(a / 2 - 0.5)),
    "softmax": lambda rng, a: np.argmax(a + rng.gumbel(size=a.shape), axis=1),
    "gaussian": lambda rng, a: rng.normal(a, 1.2),
    "poisson": lambda rng, a: rng.poisson(np.exp(a / 3)).astype(float),
    "negative_binomial": lambda rng, a: rng.poisson(rng.gamma(2, np.exp(a / 3) / 2)).astype(float),
    "tweedie": lambda rng, a: rng.gamma(rng.poisson(2 * np.exp(a / 6)), np.exp(a / 6) / 2),
    "gamma": lambda rng, a: rng.exponential(np.exp(a / 3)),
    "inverse_gaussian": lambda rng, a: rng.wald(np.exp(a / 6), 1),
}


class Inputs:
    """One simulated table, in each form that users bring."""

    def __init__(self, family, seed, n, p, folder):
        import polars

        rng = np.random.default_rng(seed)
        X = columns(rng, n, p, raw=False)
        self.y = TARGETS[family](rng, predictor(rng, X, 4 if family == "softmax" else 1))
        table = pd.DataFrame(X).add_prefix("x")
        self.forms = {"array": X, "pandas": table, "polars": polars.from_pandas(table)}
        self.whole, self.formula = table.assign(y=self.y), "y ~ " + " + ".join(table.columns)
        self.file, self.saved = folder / "table.csv", folder / "model"
        polars.from_pandas(self.whole).write_csv(self.file, float_precision=6)


def estimator(entry, **more):
    import oddsmith as od
    from oddsmith.cli.fitting import MODELS

    kind, fixed = MODELS[entry.model]
    options = dict(entry.options)
    if prior := options.get("prior"):
        options["prior"] = {"normal": od.Normal(), "none": None}.get(prior, prior)
    return getattr(od, kind)(**fixed, **options, **more)


def command(*words):
    root = Path(__file__).parents[1]
    return partial(subprocess.run, list(map(str, words)), check=True, capture_output=True, cwd=root)


def our_calls(entry, data):
    import oddsmith as od

    X, y = data.forms["array"], data.y
    model = estimator(entry).fit(X, y)
    model.save(data.saved)
    calls = {form: lambda X=X: estimator(entry).fit(X, y) for form, X in data.forms.items()}
    flags = [word for name, value in entry.options.items() for word in (f"--{name}", value)]
    program = Path(sys.executable).with_name("oddsmith")
    return calls | {
        "formula": lambda: estimator(entry, formula=data.formula).fit(data.whole),
        "command": command(program, "fit", data.file, "--target=y", "--model", entry.model, *flags),
        "predict": partial(getattr(model, "predict_proba", model.predict), X),
        "summary": lambda: str(model.summary()),
        "save": partial(model.save, data.saved),
        "load": partial(od.load, data.saved),
    }


def their_calls(label, name, data, tol):
    from formulaic import model_matrix

    rival, X, y = LINEUP[label].rivals[name], data.forms["array"], data.y
    model = rival.fit(X, y, tol)
    data.saved.write_bytes(pickle.dumps(model))

    def from_formula():
        target, matrix = model_matrix(f"{data.formula} - 1", data.whole, output="numpy")
        return rival.fit(np.asarray(matrix), np.ravel(target), tol)

    return {form: partial(rival.fit, X, y, tol) for form, X in data.forms.items()} | {
        "formula": from_formula,
        "command": command(sys.executable, "-m", "benchmarks.lineup", label, name, tol, data.file),
        "predict": partial(rival.predict, model, X),
        "summary": rival.summary and partial(rival.summary, model),
        "save": lambda: data.saved.write_bytes(pickle.dumps(model)),
        "load": lambda: pickle.loads(data.saved.read_bytes()),
    }


def tolerance(rival, family, X, y):
    """The loosest at which its means are within 0.001, in log-likelihood, of its converged ones."""
    if not rival.iterates:
        return 1.0

    def means(tol):
        found = np.asarray(rival.predict(rival.fit(X, y, tol), X))
        binary = family in ("logistic", "probit") and found.ndim == 1
        return np.column_stack([1 - found, found]) if binary else found

    exact = means(TOLERANCES[-1])
    variance = np.maximum(exact ** POWERS.get(family, 1), 1e-12)
    return loosest_tolerance(means, lambda m: ((m - exact) ** 2 / variance).sum() / 2, 20)["tol"]


def timings(run, calls, wanted):
    def best(name):
        # statsmodels' first summary fits a null model and keeps it, so it is only the warm-up.
        patience = np.inf if name == "summary" else 3
        return best_time(calls[name], 1 if name == "command" else run.repeat, patience)[0]

    return {name: best(name) for name in wanted if calls[name]}


def race_rivals(run, label, data, wanted):
    """The fastest peer at fitting an array, and any peer's best time for each operation."""
    entry, X, found = LINEUP[label], data.forms["array"], {}
    for name, rival in entry.rivals.items():
        if tol := tolerance(rival, entry.family, X, data.y):
            calls = their_calls(label, name, data, tol)
            found[name] = calls, timings(run, calls, ["array"])
    fastest = min(found, key=lambda name: found[name][1]["array"])
    lead, best = found[fastest][1]["array"], {}
    for name, (calls, times) in found.items():
        near = times["array"] < 2 * lead
        rest = [
            op
            for op in wanted[1:]
            if (near or op not in FITS) and (op != "command" or name == fastest)
        ]
        for operation, elapsed in (times | timings(run, calls, rest)).items():
            best[operation] = min(elapsed, best.get(operation, elapsed))
    return fastest, best


def one_model(label, size, run):
    entry, (n, p) = LINEUP[label], SIZES[size]
    # A process takes seconds to start, so the command runs with each model's default prior only.
    default = entry.options.get("prior", "auto") == "auto"
    wanted = [operation for operation in OPERATIONS if default or operation != "command"]

    def cells():
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            data = Inputs(entry.family, run.seed, int(n * run.rows), p, Path(folder))
            measure = partial(race_rivals, run, label, data, wanted)
            peer, theirs = run.peer(f"{label}, {size}", measure) or ("", {})
            ours = timings(run, our_calls(entry, data), wanted)
        ratios = [ratio(theirs.get(op), ours[op]) if op in ours else "" for op in OPERATIONS]
        return [seconds(ours["array"]), peer, *ratios]

    yield run.row([label], cells)


TABLES = [
    Table(
        f"Every model, {shape(np.broadcast_to(0, dimensions))}",
        "The time of a fit to an array, then the speed-up of each operation over the fastest peer.",
        ["Model, prior, posterior", "oddsmith", "Fastest peer", *OPERATIONS],
        {f"{size}_{label.replace(', ', '_')}": partial(one_model, label, size) for label in LINEUP},
    )
    for size, dimensions in SIZES.items()
]
