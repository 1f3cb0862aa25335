"""Which entries of a Hessian are kept, where most pairs of columns never share a row."""

import functools
import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.covariance.base import contrasts
from oddsmith.designs import Design
from oddsmith.errors import InputError


@functools.cache
def kernels() -> ModuleType:
    return importlib.import_module("oddsmith.covariance.kernels")


class Lower(NamedTuple):
    """The compressed columns of a lower triangle, each with its diagonal entry first."""

    starts: Integers
    rows: Integers

    @classmethod
    def of(cls, keys: Integers, size: int) -> "Lower":
        """Each key is column << 32 | row. They may repeat, and need not have the diagonal."""
        keys = distinct(np.concatenate([keys, np.arange(size) * (2**32 + 1)]))
        return cls(np.searchsorted(keys, np.arange(size + 1) << 32), keys.astype(np.int32))

    @property
    def columns(self) -> Integers:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def positions(self, first: Integers, second: Integers) -> Integers:
        """Of entries on either side of the diagonal, with −1 for any that is not there."""
        later, earlier = np.maximum(first, second), np.minimum(first, second)
        return kernels().positions(*self, later, earlier)  # type: ignore[no-any-return]


def keys_of(first: Integers, second: Integers) -> Integers:
    return np.asarray(np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second))


def distinct(keys: Integers) -> Integers:
    """`np.unique`, which would hash them, more slowly."""
    keys = np.sort(keys)
    return np.asarray(keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]])


@dataclass(frozen=True, eq=False)
class Pattern:
    """The design's columns in an `order`. The first `head` meet all others. The rest, the tail,
    meet only as `links` says, and are eliminated in that order.

    Softmax has an unknown for each column and contrast, with a column's unknowns together.
    """

    order: Integers
    head: int
    links: Lower
    outputs: int = 1

    @classmethod
    def unlinked(cls, order: Integers, head: int, outputs: int) -> "Pattern":
        return cls(order, head, Lower.of(np.zeros(0, int), len(order) - head), outputs)

    def require_sound(self) -> None:
        """Compiled code trusts it, so a damaged file must stop here."""
        (starts, rows), size = self.links, len(self.order) - self.head
        if not (
            self.head > 0
            and np.array_equal(np.sort(self.order), np.arange(len(self.order)))
            and (len(starts), starts[0], starts[-1]) == (size + 1, 0, len(rows))
            and (np.diff(starts) > 0).all()
            and ((rows >= 0) & (rows < size)).all()
            and all(map(np.array_equal, Lower.of(self.keys, size), self.links))
        ):
            raise InputError("The Hessian's pattern contradicts itself.")

    @property
    def keys(self) -> Integers:
        return keys_of(self.links.columns, self.links.rows)

    @property
    def pairs(self) -> Integers:
        """The design's two columns for each of the links."""
        return self.order[self.head + np.array([self.links.columns, self.links.rows])]

    @functools.cached_property
    def place(self) -> Integers:
        """Where each of the design's columns is in the order."""
        return np.argsort(self.order)

    def keys_in(self, design: Design) -> Integers:
        """Those of the links that its rows make."""
        dense, entries, _ = design.compressed()
        sizes = np.diff(entries.starts).astype(np.int64)
        keys, place = (
            np.empty(sizes @ (sizes - 1) // 2, np.int64),
            self.place[dense.profile.width :],
        )
        return distinct(keys[: kernels().pairs(*entries.arguments()[:2], place, self.head, keys)])

    def with_keys(self, keys: list[Integers]) -> "Pattern":
        links = Lower.of(np.concatenate([self.keys, *keys]), len(self.order) - self.head)
        return Pattern(self.order, self.head, links, self.outputs)

    def with_pairs(self, pairs: Integers) -> "Pattern":
        """`pairs` has two rows of the design's columns."""
        first, second = self.place[pairs] - self.head
        return self.with_keys([keys_of(first, second)[np.minimum(first, second) >= 0]])

    @property
    def dimensions(self) -> int:
        return max(1, self.outputs - 1)

    @functools.cached_property
    def unknowns(self) -> Lower:
        """`links`, between the unknowns."""
        if self.dimensions == 1:
            return self.links
        size = self.dimensions * (len(self.order) - self.head)
        return Lower.of(keys_of(*self._blocks()).ravel(), size)

    @functools.cached_property
    def slots(self) -> Integers:
        """For two contrasts and a link, its position among the `unknowns`' entries."""
        first, second = self._blocks()
        return self.unknowns.positions(first.ravel(), second.ravel()).reshape(first.shape)

    def _blocks(self) -> tuple[Integers, ...]:
        count, each = self.dimensions, np.arange(self.dimensions)[:, None]
        later = count * self.links.rows.astype(np.int64) + each[:, None]
        return np.broadcast_arrays(later, count * self.links.columns + each)

    def flattened(self, vectors: Floats) -> Floats:
        """From (..., outputs, width) to a column of unknowns for each vector."""
        vectors = vectors.reshape(-1, *vectors.shape[-2:])
        turned = vectors if self.outputs == 1 else contrasts(self.outputs) @ vectors
        return np.ascontiguousarray(turned.T[self.order]).reshape(-1, len(vectors))

    def unflattened(self, unknowns: Floats, shape: tuple[int, ...]) -> Floats:
        turned = unknowns.reshape(len(self.order), self.dimensions, -1)[self.place].T
        vectors = turned if self.outputs == 1 else contrasts(self.outputs).T @ turned
        return np.ascontiguousarray(vectors).reshape(shape)
