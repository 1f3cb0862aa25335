"""Arrays that are already on a GPU. It needs PyTorch with CUDA, and uses CuPy if that is there."""

import importlib.util
import warnings
from functools import partial

from .harness import Table, best_time, ratio, seconds
from .objective import ACCURACY
from .race import loosest_tolerance

# Rows, columns and classes.
SHAPES = {"gpu_logistic": (10_000_000, 100, 2), "gpu_softmax": (1_000_000, 768, 100)}


def simulate(seed, n, p, classes):
    """As `workloads.dense`. The peers' sums are not known to 0.001 in float32, so it is float64."""
    import torch

    torch.manual_seed(seed)
    normal, hidden = partial(torch.randn, device="cuda"), p // 10
    X = normal(n, p) + normal(n, hidden) @ (normal(hidden, p) / hidden**0.5)
    a = X @ normal(p, classes)
    noise = -torch.empty_like(a).exponential_().log()
    return X.double(), (1.5 * a / a.std(dim=0) + noise).argmax(dim=1)


def objective(X, y, weights, intercept):
    from torch.nn import functional

    a = X @ weights.T + intercept
    if len(weights) == 1:
        loss = functional.binary_cross_entropy_with_logits(a[:, 0], y.to(a), reduction="sum")
    else:
        loss = functional.cross_entropy(a, y, reduction="sum")
    return loss + (weights**2).sum() / 2


def torch_lbfgs(X, y, outputs, tol):
    import torch

    weights = X.new_zeros(outputs, X.shape[1], requires_grad=True)
    intercept = X.new_zeros(outputs, requires_grad=True)
    solver = torch.optim.LBFGS(
        [weights, intercept],
        max_iter=1000,
        tolerance_grad=tol,
        tolerance_change=0,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def evaluate():
        solver.zero_grad()
        (value := objective(X, y, weights, intercept) / len(y)).backward()
        return value

    solver.step(evaluate)
    return weights.detach(), intercept.detach()


def scikit_learn(X, y, outputs, tol):
    from sklearn import config_context
    from sklearn.linear_model import LogisticRegression

    with config_context(array_api_dispatch=True):
        model = LogisticRegression(tol=tol, max_iter=1000).fit(X, y)
    return model.coef_, model.intercept_


def one_shape(name, run):
    import torch

    import oddsmith as od

    n, p, classes = SHAPES[name]
    X, y = simulate(run.seed, int(n * run.rows), p, classes)
    outputs = classes if classes > 2 else 1

    def reached(result):
        return float(objective(X, y, *(torch.asarray(v, device="cuda") for v in result)))

    peers = {"PyTorch L-BFGS": torch_lbfgs, "scikit-learn lbfgs": scikit_learn}
    peers = {peer: partial(fit, X, y, outputs) for peer, fit in peers.items()}
    optimum, times = reached(peers["PyTorch L-BFGS"](1e-9)), {}
    with warnings.catch_warnings(action="ignore"):
        for peer, fit in peers.items():
            if tol := loosest_tolerance(fit, lambda result: reached(result) - optimum, 30)["tol"]:
                times[peer] = best_time(partial(fit, tol), run.repeat, patience=5)[0]

    def cells(X, y, posterior):
        fit = partial(od.LogisticRegression(od.Normal(), posterior=posterior).fit, X, y)
        elapsed, model = best_time(fit, run.repeat)
        gap = reached((model.coef_, model.intercept_)) - optimum
        excess = f"{gap:.0e}" + " **(missed)**" * (gap > ACCURACY)  # a mean is not the optimum
        to_device = [
            f"{seconds(times[k])}, {ratio(times[k], elapsed)}" if k in times else "" for k in peers
        ]
        return [seconds(elapsed), excess if posterior == "mode" else "", *to_device]

    inputs = {"PyTorch": (X, y)}
    if importlib.util.find_spec("cupy"):
        inputs["CuPy"] = tuple(map(importlib.import_module("cupy").asarray, (X, y)))
    for library, arrays in inputs.items():
        for posterior in ["mode", "auto"]:
            labels = [f"{len(y):,} × {p}, {classes} classes", library, posterior]
            yield run.row(labels, partial(cells, *arrays, posterior))


TABLES = [
    Table(
        "On a GPU",
        "Precision 1, from float64 arrays on the device. Each peer's cell is its time, and "
        "oddsmith's speed-up over it.",
        [
            "Shape",
            "Input",
            "Posterior",
            "oddsmith",
            "Above the optimum",
            "PyTorch L-BFGS",
            "scikit-learn lbfgs",
        ],
        {name: partial(one_shape, name) for name in SHAPES},
    )
]
