"""A survey's strata, and the sampling units that are nested in them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Integers
from oddsmith.errors import InputError, listed
from oddsmith.features.column import Column, factorise

_WITHIN = "\0"


def nested(strata: Column, units: Column | None) -> Column:
    """Each row's group: its unit within its stratum, or its stratum if the rows are the units."""
    if units is None:
        return strata.coded
    outer, inner, count = strata.coded.values, units.coded.values, len(units.names)
    pairs, codes = factorise(
        np.where((outer < 0) | (inner < 0), -1, outer * np.int64(count) + inner)
    )
    pairs, codes = (pairs[1:], codes - 1) if len(pairs) and pairs[0] < 0 else (pairs, codes)
    names = [strata.names[p // count] + _WITHIN + units.names[p % count] for p in pairs.tolist()]
    return Column(units.name, "text", codes, np.array(names, object))


def rows_by_group(groups: Column) -> Counter[str]:
    return +Counter(dict(zip(groups.names, groups.tally(None)[1:].tolist(), strict=True)))


@dataclass(frozen=True)
class Strata:
    """`sizes` counts all the units that each stratum sampled, even those whose rows the fit left
    out. That makes the errors of a subpopulation right."""

    of_group: Integers
    sizes: Integers
    clustered: bool  # or else each row is a unit, and each group a stratum

    @classmethod
    def of(cls, groups: Iterable[str], sampled: Counter[str]) -> "Strata":
        """From the `groups` that the fit uses, and all that were `sampled`, with their rows."""
        clustered, sizes = _WITHIN in next(iter(sampled)), Counter[str]()
        for name, rows in sampled.items():
            sizes[name.partition(_WITHIN)[0]] += 1 if clustered else rows
        names, of_group = np.unique([g.partition(_WITHIN)[0] for g in groups], return_inverse=True)
        if lonely := [name for name in names.tolist() if sizes[name] < 2]:
            raise InputError(
                f"A stratum needs two sampling units for its variance, and {listed(lonely)} has "
                "only one. Merge it with a similar stratum."
            )
        return cls(of_group, np.array([sizes[name] for name in names.tolist()]), clustered)
