"""Each model's peers, called as their users call them: on the input as it is.

A rival imports its library on use, so that it also serves as a script's whole import list.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Rival:
    fit: Callable  # (X, y, tol), where tol means nothing to a closed form
    predict: Callable  # (model, X), to means or class probabilities
    summary: Callable | None = None
    iterates: bool = True


def _usual_predict(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def _estimator(path, iterates=True, tolerance="tol", **options):
    """A class in scikit-learn's style. A callable option is given the number of rows."""

    def fit(X, y, tol):
        module, name = path.rsplit(".", 1)
        given = {key: v(len(y)) if callable(v) else v for key, v in options.items()}
        kind = getattr(importlib.import_module(module), name)
        return kind(**given, **{tolerance: tol} if iterates else {}).fit(X, y)

    return Rival(fit, _usual_predict, iterates=iterates)


def _with_ones(X):
    if hasattr(X, "assign"):
        return X.assign(intercept=1.0)
    return np.column_stack([X, np.ones(len(X))])


def _statsmodels(fit, iterates=True):
    def with_errors(X, y, tol):
        result = fit(np.asarray(y), _with_ones(X), tol)
        assert len(result.bse)  # they are computed on first use
        return result

    return Rival(
        with_errors,
        lambda result, X: result.predict(_with_ones(X)),
        lambda result: str(result.summary()),
        iterates,
    )


def discrete(name, **options):
    def fit(y, X, tol):
        from statsmodels.discrete import discrete_model

        model = getattr(discrete_model, name)(y, X, check_rank=False)
        return model.fit(method="newton", tol=tol, disp=False, **options)

    return {f"statsmodels {name}": _statsmodels(fit)}


def least_squares():
    def fit(y, X, tol):
        from statsmodels.regression.linear_model import OLS

        return OLS(y, X).fit()

    return {"statsmodels OLS": _statsmodels(fit, iterates=False)}


def _glum(family, errors):
    def fit(X, y, tol):
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(
            family=family,
            link="logit" if family == "binomial" else "identity" if family == "normal" else "log",
            alpha=1 / len(y),
            solver="irls-ls",
            gradient_tol=tol,
            robust=False,
        )
        return model.fit(X, y, store_covariance_matrix=errors)

    return {"glum": Rival(fit, _usual_predict, (lambda m: str(m.coef_table())) if errors else None)}


POWERS = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}


def with_errors(family):
    """The peers that give standard errors for a likelihood."""

    def irls(y, X, tol):
        from statsmodels.genmod import families
        from statsmodels.genmod.generalized_linear_model import GLM

        law = families.Tweedie(families.links.Log(), POWERS[family])
        return GLM(y, X, law).fit(tol=tol)

    match family:
        case "logistic":
            return discrete("Logit") | _glum("binomial", True)
        case "softmax":
            return discrete("MNLogit")
        case "probit":
            return discrete("Probit")
        case "negative_binomial":
            return discrete("NegativeBinomial")
        case "gaussian":
            return least_squares() | _glum("normal", True)
        case "poisson":
            return discrete("Poisson") | _glum("poisson", True)
    return {"statsmodels GLM": _statsmodels(irls)} | _glum(f"tweedie ({POWERS[family]})", True)


def point_estimates(family):
    """The peers that find the mode under precision 1."""
    linear, solvers = "sklearn.linear_model", ["newton-cholesky", "lbfgs"]
    if family == "gaussian":
        return {
            "scikit-learn Ridge": _estimator(f"{linear}.Ridge", False),
            "intelex Ridge": _estimator("sklearnex.linear_model.Ridge", False),
        }
    if family in POWERS:
        name = {"poisson": "Poisson", "gamma": "Gamma"}.get(family, "Tweedie")
        options = {"power": POWERS[family]} if name == "Tweedie" else {}
        return _glum(f"tweedie ({POWERS[family]})", False) | {
            f"scikit-learn {solver}": _estimator(
                f"{linear}.{name}Regressor", solver=solver, alpha=lambda n: 1 / n, **options
            )
            for solver in solvers
        }
    found = {
        f"scikit-learn {solver}": _estimator(f"{linear}.LogisticRegression", solver=solver)
        for solver in solvers
    }
    found["intelex lbfgs"] = _estimator("sklearnex.linear_model.LogisticRegression")
    return found | (_glum("binomial", False) if family == "logistic" else {})


def firth():
    kind = "firthmodels.FirthLogisticRegression"
    return {"firthmodels": _estimator(kind, tolerance="xtol", backend="numba")}


def discriminant(covariance):
    analysis = "sklearn.discriminant_analysis"
    if covariance == "diagonal":
        return {"scikit-learn GaussianNB": _estimator("sklearn.naive_bayes.GaussianNB", False)}
    name, solvers = "LinearDiscriminantAnalysis", ["lsqr", "eigen"]
    if covariance == "per_class":
        name, solvers = "QuadraticDiscriminantAnalysis", ["svd", "eigen"]
    return {
        f"scikit-learn {solver}": _estimator(f"{analysis}.{name}", False, solver=solver)
        for solver in solvers
    }


def as_script(rivals, name, tol, path):
    """What a user would write in place of `oddsmith fit`."""
    import pandas as pd

    table, rival = pd.read_csv(path), rivals[name]
    model = rival.fit(table.drop(columns="y"), table["y"], tol)
    print(rival.summary(model) if rival.summary else vars(model))
