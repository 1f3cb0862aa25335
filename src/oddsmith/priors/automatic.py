"""The default prior. Whoever names a term asks about its effect, so that term is hardly shrunk.
Whoever hands over a table asks for predictions, so its columns are shrunk as the rows show best.

Scales are those of standardised columns, in units of a large change in the predictor.
"""

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.designs import Layout, Role
from oddsmith.errors import InputError
from oddsmith.objectives import Dataset, Penalty
from oddsmith.priors.blocks import Block, StudentBlock
from oddsmith.priors.hyper import Exponential, HalfCauchy
from oddsmith.priors.normal import Normal, named_columns
from oddsmith.priors.prior import Prior

WEAK_SCALE = 2.5
"""One standard deviation of a column seldom moves the log-odds by more than twice this."""

INTERCEPT_SCALE = 10.0

DEGREES_OF_FREEDOM = 4.0
"""A few large effects then leave the rest their small scale. Under softmax a column's classes share
one draw of their variance, so its tail is heavier, and it takes twice as many."""

TOTAL_VARIANCE = 4.0
"""That of the predictor if the columns together matter much: 4/m for each of m dense ones."""

ROWS_A_COEFFICIENT = 16.0
"""With fewer, rows cannot measure each coefficient by itself, and the floor fades."""

MANY_LEVELS = 8
"""From this many on, a factor's levels show their own scale."""


class Kind(enum.StrEnum):
    """What prior a term has."""

    FIXED = "fixed"  # as the user gave it
    WEAK = "weak"
    ADAPTIVE = "adaptive"
    POOLED = "pooled"
    GROUPED = "grouped"  # by a bar in the formula


@dataclass(frozen=True)
class DataScales:
    """What the automatic priors know of the data."""

    units: Floats  # the variance by which each column is standardised, over the predictor's unit²
    variances: Floats  # each column's own, in the same unit
    null: Floats  # the coefficients that fit the intercept alone
    separable: bool  # whether rows can ask for an infinite coefficient
    observations: float  # the rows, or with a rare event the balanced rows that say as much


def column_units(layout: Layout, data: Dataset) -> Floats:
    """The variance by which each column is standardised. Zero leaves a constant column out.

    Where most rows hold one value, the variance is over twice the share of those that do not. So a
    rare word is not inflated, and a 0/1 column is like a level however rare it is.
    """
    roles, term, moments = layout.roles, layout.term, data.moments
    units = moments.variance + (0 if layout.has_intercept else moments.mean**2)
    own = ((roles == Role.NUMBER) | (roles == Role.PAIR)) & (moments.variance > 0)
    if own.any():
        units = units / np.where(own, np.maximum(2 * data.minority(own), 1e-300), 1)
    if (roles > Role.NUMBER).any():
        largest = np.zeros(len(layout.terms))
        np.maximum.at(largest, term, units)
        squares = np.bincount(term, moments.variance + moments.mean**2)
        shared = [(roles == Role.BASIS) | (roles == Role.PAIR), roles == Role.SLOPE]
        units = np.select([*shared, roles == Role.LEVEL], [largest[term], squares[term], 1], units)
    units[0] = layout.has_intercept
    return units


def kinds_of_terms(layout: Layout, choice: str | Mapping[str, Normal]) -> tuple[Kind, ...]:
    levels = np.bincount(layout.term, (layout.roles >= Role.LEVEL) & ~layout.unseen_level)
    kinds = [
        Kind.WEAK
        if choice == "weak" or (named and choice != "adaptive")
        else (Kind.POOLED if count >= MANY_LEVELS else Kind.ADAPTIVE)
        for named, count in zip(layout.named, levels, strict=True)
    ]
    for name in choice if isinstance(choice, Mapping) else ():
        for term in layout.term[named_columns(name, layout)]:
            kinds[term] = Kind.FIXED
    return with_grouped(layout, (Kind.FIXED, *kinds[1:]))


def with_grouped(layout: Layout, kinds: tuple[Kind, ...]) -> tuple[Kind, ...]:
    grouped = set(np.unique(layout.term[layout.grouped]).tolist())
    return tuple(Kind.GROUPED if t in grouped else kind for t, kind in enumerate(kinds))


def automatic(
    layout: Layout, scales: DataScales, kinds: tuple[Kind, ...], given: Mapping[str, Normal]
) -> Prior:
    """`given` holds the priors of the terms whose kind is fixed."""
    roles, term, units = layout.roles, layout.term, scales.units
    of_kind = {kind: np.array([own == kind for own in kinds])[term] for kind in Kind}
    # Many weak priors add up to a strong one on whatever varies between levels alone, and that is
    # pooling. So where no level can run to infinity, a factor as a whole gets one weak prior.
    loose = of_kind[Kind.WEAK] & (roles >= Role.LEVEL) & (not scales.separable)
    units = np.where(loose, units / np.bincount(term, ~layout.unseen_level)[term].clip(1), units)
    # These are about differences from a reference, as are a pair and a prior that was given.
    free = (units > 0) & ~(layout.reference & (loose | (roles == Role.PAIR) | of_kind[Kind.FIXED]))
    mean, precision = scales.null.copy(), np.where(free, units / WEAK_SCALE**2, np.inf)
    precision[0] *= (WEAK_SCALE / INTERCEPT_SCALE) ** 2
    for name, normal in given.items():
        if not (columns := named_columns(name, layout) & free).any():
            raise InputError(f"{name!r} is a reference level or a constant, and takes no prior.")
        mean[:, columns], precision[columns] = _numbers(normal, len(mean))

    own = (
        free
        & ~of_kind[Kind.FIXED]
        & ~layout.grouped
        & (of_kind[Kind.POOLED] | (roles == Role.BASIS))
    )
    blocks: list[Block] = [
        Block(
            columns,
            units[columns],
            HalfCauchy(),
            math.log(0.25),
            are_levels=roles[columns[0]] == Role.LEVEL,
        )
        for columns in (np.flatnonzero(own & (term == t)) for t in np.unique(term[own]))
    ]
    if (shared := free & of_kind[Kind.ADAPTIVE] & ~own & ~layout.unseen_level).any():
        # Two levels differ by twice their variance, and should do so as a 0/1 column's rows do.
        halved = np.where(roles >= Role.LEVEL, units / 2, units)[shared]
        blocks.append(_adaptive(shared, halved, scales))
    for block in blocks:
        precision[block.columns] = 0
    return Prior(Penalty(mean, precision), tuple(blocks))


def _adaptive(columns: Mask, units: Floats, scales: DataScales) -> StudentBlock:
    """Without the floor, null columns would shrink the one that matters, and its interval."""
    count, dimensions = len(units), max(1, len(scales.null) - 1)
    typical = min(1.0, TOTAL_VARIANCE / float(np.sum(scales.variances[columns] / units)))
    excess = max(count * dimensions - 2, 0)  # shrinking gains nothing with two, as Stein showed
    floor = typical / (1 + (ROWS_A_COEFFICIENT * excess / scales.observations) ** 4)
    hyperprior, start = Exponential(math.sqrt(typical)), math.log(typical / 2)
    return StudentBlock(
        np.flatnonzero(columns),
        units,
        hyperprior,
        start,
        floor,
        freedom=DEGREES_OF_FREEDOM * min(dimensions, 2),
    )


def _numbers(normal: Normal, outputs: int) -> tuple[float, float]:
    mean, precision = normal.mean, normal.precision
    plain = isinstance(mean, Real) and isinstance(precision, Real)
    if not (plain and math.isfinite(mean) and float(precision) >= 0):
        raise InputError("One term's prior is a Normal of two numbers, such as Normal(0.5, 4).")
    if mean and outputs > 1:
        raise InputError("Under softmax a term's prior needs a mean of 0: classes only differ.")
    return float(mean), float(precision)


def ridge(layout: Layout, fixed: Penalty, total_variance: float) -> Prior:
    """One learnt precision for all slopes, in the data's own units. `total_variance` is that of
    all columns, over the predictor's unit²."""
    if fixed.mean[:, 1:].any():
        raise InputError("A Normal with precision='auto' has a mean of 0.")
    columns = np.flatnonzero(~layout.grouped)[1:]
    typical = TOTAL_VARIANCE / (total_variance or 1.0)
    block = Block(
        columns, np.ones(len(columns)), Exponential(math.sqrt(typical)), math.log(typical)
    )
    precision = np.append(fixed.precision[0], np.zeros(layout.width - 1))
    return Prior(Penalty(fixed.mean, precision), (block,) * bool(len(columns)))
