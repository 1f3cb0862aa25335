"""Signs that a model does not suit its rows, each with its remedy."""

from scipy import special

from oddsmith.errors import listed
from oddsmith.likelihoods.families import Poisson
from oddsmith.likelihoods.ordinal import Ordinal, ProportionalOdds
from oddsmith.models.regression import Regression

OVERDISPERSED = 1.5
"""Intervals are then a fifth too narrow."""

OFF_BALANCE = 0.02

UNEQUAL = 0.01
"""The chance of naming any term as unequal between thresholds when none is."""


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
    return notes + (_parallel(model) if isinstance(model.likelihood, Ordinal) else [])


def _parallel(model: Regression) -> list[str]:
    """Whether each term acts alike at every threshold. Those that do not are named, at a level that
    allows for their number."""
    tests, terms = dict(model.statistics.parallel), model.schema.layout.terms
    what = "Proportional odds" if isinstance(model.likelihood, ProportionalOdds) else "Equal slopes"
    if 0 not in tests:
        return [f"{what} were not checked."] * (len(terms) > 1)
    chances = {t: float(special.chdtrc(count, size)) for t, (size, count) in tests.items()}
    (size, count), chance = tests[0], chances.pop(0)
    note = f"{what}: the score test gives chi-square {size:.4g} on {count} df, "
    note += f"p {'< 1e-16' if chance < 1e-16 else f'= {chance:.2g}'}."
    if model.posterior.sandwich:
        return [f"{note} It takes the rows as independent and the weights as counts."]
    ranked = sorted(chances, key=chances.__getitem__)
    if unequal := [terms[t] for t in ranked if chances[t] * len(chances) < UNEQUAL]:
        note += (
            f" The effect of {listed(unequal, 12)} differs between thresholds. Try another link, "
            "or compare with softmax."
        )
    return [note]
