"""The prior of a formula's bar terms, such as (1 + x | g)."""

import math
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.covariance import SparseStructure
from oddsmith.designs import Layout
from oddsmith.priors.blocks import Block
from oddsmith.priors.correlation import Correlation
from oddsmith.priors.hyper import HalfCauchy
from oddsmith.priors.prior import Prior


def with_groups(
    prior: Prior, layout: Layout, units: list[Floats], structure: SparseStructure
) -> Prior:
    """Whatever `prior` said of the groups' effects is replaced. `units` has each bar term's."""
    blocks, correlations = list(prior.blocks), []
    following = len(blocks) + sum(map(len, units))
    for bar, own in zip(layout.bars, units, strict=True):
        size, first = len(own), len(blocks)
        blocks += [
            Block(
                columns,
                np.full(len(columns), unit),
                HalfCauchy(),
                math.log(0.25),
                are_levels=effect == "Intercept",
            )
            for columns, unit, effect in zip(bar.columns, own, bar.effects, strict=True)
        ]
        if partials := math.comb(size, 2):
            parts = np.r_[first : first + size, following : following + partials]
            correlations.append(Correlation(bar.columns, own, parts, structure))
            following += partials
    fixed = replace(
        prior.fixed,
        mean=np.where(layout.grouped, 0, prior.fixed.mean),
        precision=np.where(layout.grouped, 0, prior.fixed.precision),
    )
    return replace(prior, fixed=fixed, blocks=tuple(blocks), correlations=tuple(correlations))
