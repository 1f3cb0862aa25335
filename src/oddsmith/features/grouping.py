"""Learning a formula's bar terms, such as (1 + x | g): their groups, and their effects."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from oddsmith.arrays import Integers
from oddsmith.errors import InputError, TooLargeError
from oddsmith.features.batch import Batch
from oddsmith.features.terms import MISSING, Combination, Factor, Numeric, Term
from oddsmith.features.values import Value
from oddsmith.sources.source import Source

MAX_EFFECTS = 12
"""Their correlations are the square of this."""


def grouping_of(factors: Sequence[Factor], batches: Source[Batch]) -> Factor:
    """One factor, or the combinations of several that occur, which takes a pass."""
    if len(factors) == 1:
        return factors[0]
    keys = np.concatenate(batches.sum(functools.partial(_keys, factors)) or [np.zeros(0, int)])
    return Combination.of(tuple(factors), np.unique(keys))


def _keys(factors: Sequence[Factor], batch: Batch) -> list[Integers]:
    return [np.unique(Combination.keys_in(factors, batch.features))] if len(batch) else []


def terms_of(
    slopes: Sequence[Factor | Numeric], contrasts: Sequence[bool], groups: Factor, bar: int
) -> list[Term]:
    """A factor before the bar gives an effect for each level, or each but the reference."""
    drops = iter(contrasts)
    choices = [_indicators(p)[next(drops) :] if isinstance(p, Factor) else [p] for p in slopes]
    if np.prod([float(len(own)) for own in choices]) > MAX_EFFECTS:
        raise _too_many(groups.name)
    return [
        Term((*parts, groups), (False,), named=True, bar=bar)
        for parts in itertools.product(*choices)
    ]


def _indicators(factor: Factor) -> list[Numeric]:
    column = Value.of(factor.column)
    return [
        Numeric(label, (Value("==", (column, level)),), (float(share),))
        for level, label, share in zip(factor.levels, factor.labels, factor.shares, strict=False)
        if level != MISSING
    ]


def require_distinct(all_terms: Sequence[Term]) -> None:
    """Two scales for one effect could trade places."""
    seen = set()
    grouped = (term for term in all_terms if term.bar is not None)
    for terms in (list(run) for _, run in itertools.groupby(grouped, lambda term: term.bar)):
        groups, effects = terms[0].factors[0], [name for term in terms for name in term.effects]
        if len(effects) > MAX_EFFECTS:
            raise _too_many(groups.name)
        for effect in effects:
            if (key := (effect, frozenset(groups.columns))) in seen:
                raise InputError(
                    f"({effect} | {groups.name}) is in the formula twice, so its scales cannot be "
                    "identified. A term has an intercept unless it starts with 0 +."
                )
            seen.add(key)


def _too_many(name: str) -> TooLargeError:
    return TooLargeError(
        f"A term may have {MAX_EFFECTS} correlated effects for each level of {name!r}. For a "
        f"factor f with many levels, write (1 | {name}) + (1 | {name}:f)."
    )
