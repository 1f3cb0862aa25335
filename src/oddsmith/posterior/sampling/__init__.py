"""Draws from the target itself, by Hamiltonian Monte Carlo."""

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.posterior.conditional import Conditional
from oddsmith.posterior.gaussian import Draws
from oddsmith.posterior.sampling.density import Whitened
from oddsmith.posterior.sampling.hamiltonian import Chains
from oddsmith.posterior.sampling.limits import Limited
from oddsmith.posterior.sampling.mixing import effective_size, r_hat

CHAINS, DRAWS = 16, 256
WANTED_SIZE, MOST_THINNING = 1500, 32


def sample(
    best: Conditional, random: np.random.Generator, draws: int = DRAWS
) -> tuple[Floats, Floats, Floats]:
    """Coefficients, θ and ancillary parameters, with the chains and their `draws` as first axes.

    The run is doubled, and thinned to the same length, until every quantity has mixed.
    """
    limits = best.target.plan.constraints
    limits = limits[~limits.pinned] if limits else None
    density = Limited(best, limits) if limits else Whitened(best)
    chains, thinning = Chains(density, density.size, CHAINS, random), 2
    positions = chains.run(draws, thinning)
    while True:
        coefficients, theta, ancillary = density.draws(positions)
        both = np.dstack([coefficients.reshape(CHAINS, draws, -1), theta, ancillary])
        mixed = not ((effective_size(both) < WANTED_SIZE).any() or (r_hat(both) > 1.01).any())
        if mixed or thinning == MOST_THINNING:
            return coefficients, theta, ancillary
        thinning *= 2
        positions = np.concatenate([positions[:, 1::2], chains.run(draws // 2, thinning)], axis=1)


def unmixed(draws: Draws, centre: Floats) -> str | None:
    """What is wrong, if the chains have not mixed. The limits are those of Vehtari and others."""
    flat = draws.coefficients.reshape(*draws.coefficients.shape[:2], -1)
    intercepts = draws.coefficients[..., 0] - draws.coefficients @ centre
    ancillary = [] if draws.ancillary is None else [draws.ancillary]
    both = np.dstack([flat, intercepts, *draws.others.values(), *ancillary])
    worst, least = (
        np.nanmax(r_hat(both), initial=1),
        np.nanmin(effective_size(both), initial=np.inf),
    )
    if worst < 1.01 and least > 400:
        return None
    return (
        f"the chains have not mixed (R-hat up to {worst:.3f}, effective size down to {least:.0f})"
    )
