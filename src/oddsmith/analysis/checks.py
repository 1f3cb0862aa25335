"""Signs that a model does not suit its rows, each with its remedy."""

from scipy import special

from oddsmith.errors import listed
from oddsmith.likelihoods.families import Poisson
from oddsmith.models.regression import Regression

OVERDISPERSED = 1.5
"""Intervals are then a fifth too narrow."""

OFF_BALANCE = 0.02


def checks(model: Regression) -> list[str]:
    found, notes = model.statistics, []
    freedom, ratio = found.observations - (found.parameters or 0), found.overdispersion
    if ratio and ratio > OVERDISPERSED and special.chdtrc(freedom, ratio * freedom) < 1e-3:
        other = "family='negative_binomial' or " * isinstance(model.likelihood, Poisson)
        notes.append(
            f"Overdispersed: Pearson's statistic is {ratio:.3g} times what the model allows, so "
            f"its intervals are too narrow. Use {other}dispersion='pearson'."
        )
    if found.balance is not None and abs(found.balance - 1) > OFF_BALANCE:
        notes.append(
            f"Off balance: the plug-in predictions total {100 * found.balance:.1f}% of the "
            "training targets. A canonical link with an intercept balances exactly, so use one "
            "(for a log link, family='poisson' with dispersion='pearson'), or rescale."
        )
    if empty := [model.schema.layout.names[j] for j in found.empty_cells]:
        notes.append(
            f"No rows have {listed(empty, 20)}, so nothing that involves such a cell can be "
            "estimated. Use a prior, such as the default, or drop the interaction."
        )
    return notes
