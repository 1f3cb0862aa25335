"""Comparing models that were fitted to the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oddsmith.analysis.evaluation import compare_held_out
from oddsmith.analysis.refits import significance
from oddsmith.analysis.summary import information_criteria
from oddsmith.analysis.table import Table
from oddsmith.errors import InputError
from oddsmith.estimators.evaluating import Evaluating
from oddsmith.estimators.regression import BaseRegression
from oddsmith.models.regression import Regression


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
) -> Table:
    """Compare a list of models, or a mapping by name.

    With `X`, by their losses on those held-out rows. The arguments after it are as in `evaluate`.

    Without it, by evidence, Bayes factors, AIC and BIC. Each Bayes factor is against the model with
    the most evidence. They are left blank unless the priors are flat in the same directions.
    """
    named = (
        dict(models)
        if isinstance(models, Mapping)
        else {f"model {i + 1}": m for i, m in enumerate(models)}
    )
    roles = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
    if X is not None:
        if not named or not all(isinstance(model, Evaluating) for model in named.values()):
            raise InputError(
                "Only oddsmith's fitted regressions and discriminants can be compared."
            )
        rows = {str(name): model._scored(X, roles, None) for name, model in named.items()}
        with np.errstate(all="ignore"):
            return compare_held_out(rows)
    if given := [role for role, values in roles.items() if values is not None]:
        raise InputError(f"`{given[0]}` has no effect without the held-out rows, X.")
    statistics = [model.statistics for model in _comparable(list(named.values()))]
    evidence = np.array([fact.log_evidence for fact in statistics], float)
    notes, factors = [], np.full(len(statistics), np.nan)
    flat = {fact.flat_directions for fact in statistics if fact.log_evidence is not None}
    if len(flat) == 1:
        factors = np.exp(evidence - np.nanmax(evidence))
    elif flat:
        notes.append(
            "There are no Bayes factors, because the priors are flat in different directions. "
            "Give each Normal an `intercept_precision`."
        )
    if np.isnan(evidence).any():
        notes.append("There is no evidence without a prior, a covariance and convergence.")
    criteria = [information_criteria(fact) for fact in statistics]
    columns = {
        "model": list(map(str, named)),
        "weights": np.array([fact.parameters for fact in statistics], float),
        "log evidence": evidence,
        "Bayes factor": factors,
    }
    columns |= {
        name: np.array([found[name] for found in criteria], float) for name in ("AIC", "BIC")
    }
    return Table("Model comparison", columns, {"Rows": statistics[0].n_rows}, notes)


def likelihood_ratio_test(smaller: Any, larger: Any) -> Table:
    """Test a maximum-likelihood model against one that contains it."""
    small, large = _comparable([smaller, larger])
    if any(model.prior is not None or model.posterior.sandwich for model in (small, large)):
        raise InputError(
            "A likelihood-ratio test needs two fits with prior=None and no robust errors."
        )
    assert small.statistics.parameters is not None
    assert large.statistics.parameters is not None
    used = [
        {name for names in model.schema.layout.columns for name in names}
        for model in (small, large)
    ]
    freedom = round(large.statistics.parameters - small.statistics.parameters)
    if large.statistics.pearson is None:
        statistic = 2 * (large.statistics.log_likelihood - small.statistics.log_likelihood)  # type: ignore[operator]
    else:
        statistic = (small.statistics.deviance - large.statistics.deviance) / large.dispersion  # type: ignore[operator]
    if (
        freedom < 1
        or statistic < -1e-6
        or used[0] - used[1]
        or small.likelihood.describe() != large.likelihood.describe()
    ):
        raise InputError(
            "The first model must be nested in the second: "
            "the same family and link, with some of its terms."
        )
    found = significance(np.array([max(statistic, 0.0)]), freedom, large.residual_freedom)
    return Table("Likelihood-ratio test", {"df": [freedom]} | found)


def _comparable(estimators: Sequence[Any]) -> list[Regression]:
    if not estimators or not all(isinstance(estimator, BaseRegression) for estimator in estimators):
        raise InputError("Only fitted regressions can be compared: logistic, probit or GLM.")
    models = [estimator.model_ for estimator in estimators]
    if any(model.statistics.deviance is None for model in models):
        raise InputError("A model that was updated by `partial_fit` has no likelihood to compare.")
    if len({(model.statistics.n_rows, model.statistics.fingerprint) for model in models}) > 1:
        counts = ", ".join(f"{model.statistics.n_rows:,}" for model in models)
        raise InputError(
            f"The models were fitted to different rows, targets or weights ({counts} rows), so "
            "their likelihoods cannot be compared. Missing values are a common cause."
        )
    return models
