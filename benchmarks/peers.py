"""The other libraries, each as `fit(problem, tol) -> (weights, intercept)` on the same problem."""

from functools import partial

import numpy as np
from scipy import sparse


def matrix(problem):
    """The input as numbers: a table's factors become sparse dummies, all levels kept, in order."""
    if not problem.is_table:
        return problem.X
    n, width = problem.X.shape
    values, indices = np.ones((n, width)), np.empty((n, width), np.int32)
    start = 0
    for j, (_, column) in enumerate(problem.X.items()):
        if column.dtype == "category":
            indices[:, j] = column.array.codes.astype(np.int32) + start
            start += len(column.array.categories)
        else:
            values[:, j], indices[:, j] = column, start
            start += 1
    row_starts = width * np.arange(n + 1, dtype=np.int32)
    return sparse.csr_matrix((values.ravel(), indices.ravel(), row_starts), shape=(n, start))


def scikit_learn(problem, tol, solver, intel=False, widen=False):
    from sklearn import linear_model

    X, y, weights = matrix(problem), problem.y, None
    if widen:
        X = X.astype(float)
    options = {"solver": solver, "tol": tol, "max_iter": 1000 if solver == "lbfgs" else 100}
    if problem.likelihood in ("logistic", "softmax"):
        if intel:
            from sklearnex import linear_model
        model = linear_model.LogisticRegression(C=1 / problem.alpha, **options)
    else:
        if problem.offset is not None:
            # It takes no offset; rates weighted by exposure give the same Poisson likelihood.
            weights = np.exp(problem.offset)
            y = y / weights
        kind = getattr(linear_model, f"{problem.likelihood.title()}Regressor")
        model = kind(
            alpha=problem.alpha / (len(y) if weights is None else weights.sum()), **options
        )
    model.fit(X, y, sample_weight=weights)
    return model.coef_, model.intercept_


def glum(problem, tol, errors=False):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial" if problem.likelihood == "logistic" else problem.likelihood,
        alpha=problem.alpha / len(problem.y),
        solver="irls-ls",
        gradient_tol=tol,
        robust=False,
    )
    model.fit(problem.X, problem.y, offset=problem.offset, store_covariance_matrix=errors)
    return model.coef_, model.intercept_


def statsmodels_fit(problem, tol):
    """Maximum likelihood only: statsmodels has no Newton solver with a penalty."""
    from statsmodels.discrete.discrete_model import Logit, Probit

    kind = Probit if problem.likelihood == "probit" else Logit
    X = np.column_stack([np.ones(len(problem.y)), problem.X])
    return kind(problem.y, X, check_rank=False).fit(method="newton", tol=tol, disp=False)


def statsmodels(problem, tol):
    estimate = statsmodels_fit(problem, tol).params
    return estimate[1:], estimate[0]


def candidates(problem):
    """The solvers that stand a chance. The first is second-order, and also finds the optimum."""
    if problem.alpha == 0:
        return {"statsmodels newton": statsmodels}
    X = problem.X
    if problem.is_table:
        solvers, with_glum = ["newton-cholesky"], True
    elif sparse.issparse(X):
        solvers, with_glum = ["newton-cg"], False
    else:
        few_weights = X.shape[1] <= 1000 and problem.likelihood != "softmax"
        solvers, with_glum = ["newton-cholesky"] * few_weights, few_weights
        spread = X[:2000].std(axis=0)
        # Unpreconditioned solvers need thousands of passes when the columns' units differ.
        if spread.max() < 30 * spread.min() or X.size <= 10_000 or not few_weights:
            solvers += ["newton-cg", "lbfgs"]
    found = {f"scikit-learn {name}": partial(scikit_learn, solver=name) for name in solvers}
    if not problem.is_table and X.dtype == np.float32:
        widened = partial(scikit_learn, solver=solvers[0], widen=True)
        found = {f"scikit-learn {solvers[0]} in float64": widened} | found
    if with_glum:
        found["glum"] = glum
    if isinstance(X, np.ndarray) and "lbfgs" in solvers:
        for name in ["lbfgs", "newton-cg"]:
            found[f"scikit-learn-intelex {name}"] = partial(scikit_learn, solver=name, intel=True)
    return found
