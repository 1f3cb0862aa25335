"""What each column of a design is, for priors and for reports."""

import enum
import functools
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Integers, Mask


class Role(enum.IntEnum):
    INTERCEPT = 0
    NUMBER = 1  # has units and an origin of its own
    BASIS = 2  # one of a set of basis functions, which share their units
    PAIR = 3  # a level of a two-level factor, which is a number in disguise
    LEVEL = 4
    SLOPE = 5  # a level times a number


@dataclass(frozen=True, eq=False)
class Bar:
    """A term such as (1 + x | g), whose effects are correlated within each level."""

    grouping: str
    effects: tuple[str, ...]
    columns: Integers  # a row for each effect, and a column for each level and the unseen one


@dataclass(frozen=True, eq=False)
class Layout:
    """One entry for each column, in the design's order: dense columns, then coded ones.

    Every factor has one more level than it was seen to have. That `unseen_level` stands for any new
    level: no row informs it, so its posterior is its prior.
    """

    names: tuple[str, ...]
    roles: Integers
    term: Integers  # an index into `terms`, which are in the user's order
    terms: tuple[str, ...]
    columns: tuple[tuple[str, ...], ...]  # the user's columns behind each term
    reference: Mask  # left out when there is no prior
    unseen_level: Mask
    named: Mask  # for each of `terms`, whether a formula spells it out
    has_intercept: bool = True
    tail: int = 0
    bars: tuple[Bar, ...] = ()  # their columns are the design's last

    @classmethod
    @functools.lru_cache(maxsize=16)
    def numbered(cls, count: int, has_intercept: bool = True) -> "Layout":
        """For a bare array."""
        names = ("Intercept", *(f"x{j}" for j in range(count)))
        roles, none = np.minimum(np.arange(count + 1), Role.NUMBER), np.zeros(count + 1, bool)
        columns = ((), *((name,) for name in names[1:]))
        return cls(
            names, roles, np.arange(count + 1), names, columns, none, none, none, has_intercept
        )

    @property
    def width(self) -> int:
        return len(self.names)

    @functools.cached_property
    def shown(self) -> Integers:
        """The columns that users see, in their order."""
        order = np.argsort(self.term, kind="stable")
        return order[~self.unseen_level[order]][0 if self.has_intercept else 1 :]

    @functools.cached_property
    def numeric(self) -> Mask:
        return np.asarray((self.roles == Role.NUMBER.value) | (self.roles == Role.BASIS.value))

    @functools.cached_property
    def grouped(self) -> Mask:
        return np.arange(self.width) >= self.width - sum(bar.columns.size for bar in self.bars)

    def of_column(self, column: str) -> Mask:
        """The coefficients of the terms that are made from that one column."""
        return np.array([columns == (column,) for columns in self.columns])[self.term]
