"""What every design provides, and the plainest one."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from oddsmith import costs
from oddsmith.arrays import Array, Floats, Selection, namespace, take, to_device, to_host
from oddsmith.designs.arrow import Arrow

if TYPE_CHECKING:
    from oddsmith.designs.sparse import Compressed


class Profile(NamedTuple):
    """What planning needs to know of a design: its shape, and how many entries a row has."""

    width: int
    dense: int
    sparse: float = 0.0
    tail: int = 0
    on_host: bool = True

    @functools.lru_cache(maxsize=64)  # noqa: B019  (a profile is a few numbers)
    def block_rows(self, outputs: int = 1, result_cells: float = 0) -> int:
        """Few enough to stay in cache between two products, and enough to hide Python's overhead
        and the cost of adding up a large result."""
        if not self.on_host:
            return max(1024, 2**27 // (self.width + 8 * outputs))
        entries = self.dense + self.sparse
        cached = max(256, min(2**20 / entries, 2**16, 2**17 / outputs))
        return int(
            max(cached, min(2**18, (16 * self.width + 4 * result_cells / outputs) / entries))
        )


def weighted_medians(matrix: Floats, weight: Floats | None) -> Floats:
    if weight is None:
        return np.sort(matrix.T)[:, len(matrix) // 2]
    return np.asarray(np.quantile(matrix, 0.5, axis=0, weights=weight, method="inverted_cdf"))


class Design(ABC):
    """Coefficients have shape (outputs, width) and stay on the host. Per-row values have shape
    (outputs, rows) and stay where the rows are."""

    @property
    @abstractmethod
    def profile(self) -> Profile: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Selection) -> "Design": ...

    @abstractmethod
    def apply(self, coefficients: Floats, squared: bool = False) -> Array:
        """Φw, or the same with each entry of Φ squared."""

    @abstractmethod
    def adjoint(self, values: Array, squared: bool = False) -> Floats:
        """Φᵀr, or the same with each entry of Φ squared."""

    @abstractmethod
    def gram(self, weight: Array, single: bool = False) -> Arrow:
        """ΦᵀRΦ for R = diag(weight) ≥ 0. `single` allows float32 products within the block."""

    @abstractmethod
    def quadratics(self, inners: Sequence[Arrow], single: bool = False) -> Array:
        """diag(ΦSΦᵀ) for each S, one to a row."""

    @abstractmethod
    def matrix(self) -> Array:
        """Φ written out."""

    @abstractmethod
    def centred(self, centre: Floats) -> "Design":
        """The design Φ − centre. The intercept's centre is zero."""

    @abstractmethod
    def stacked(self, parts: Sequence[Self]) -> "Design":
        """The rows of `parts`, which are blocks of designs like this one."""

    def compressed(self) -> "Compressed":
        """Φ with as many of its columns as may be in compressed rows."""
        from oddsmith.designs.sparse import Compressed, Entries

        matrix = to_host(self.matrix())
        return Compressed(Explicit(matrix[:, :1]), Entries.of(matrix[:, 1:]))

    def occupied(self) -> "Design":
        """With a one for each entry of a coded column."""
        return Explicit(1.0 * (to_host(self.matrix()) != 0), self.profile.tail)

    def medians(self, weight: Floats | None) -> Floats:
        """A value of each column: the one that most rows hold, if there is such."""
        return weighted_medians(to_host(self.matrix()), weight)

    def mismatches(self, values: Floats, weight: Floats) -> Floats:
        """For each column, the summed weight of the rows that do not hold its one of `values`."""
        return np.asarray(weight @ (to_host(self.matrix()) != values))

    def compact(self) -> "Design":
        """A small design is fastest written out, and then needs no compiled code."""
        profile = self.profile
        if len(self) > (
            costs.SMALL_CELLS / profile.width if profile.on_host else profile.block_rows()
        ):
            return self
        return Explicit(self.matrix(), profile.tail)

    def signed_gram(self, weight: Array, single: bool = False) -> Arrow:
        """ΦᵀRΦ for weights of either sign."""
        xp = namespace(weight)
        if not xp.any(negative := weight < 0):
            return self.gram(weight, single)
        rows = np.flatnonzero(to_host(negative))
        below = self[rows].gram(-take(weight, rows), single)
        return self.gram(xp.maximum(weight, 0.0), single) + below * -1.0


class Explicit(Design):
    """Φ itself, in float64, in any array library."""

    def __init__(self, values: Array, tail: int = 0) -> None:
        self.values, self.tail = values, tail

    @property
    def profile(self) -> Profile:
        width = self.values.shape[1]
        return Profile(width, width, 0.0, self.tail, isinstance(self.values, np.ndarray))

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __getitem__(self, rows: Selection) -> "Explicit":
        return Explicit(take(self.values, rows), self.tail)

    def apply(self, coefficients: Floats, squared: bool = False) -> Array:
        return to_device(coefficients, self.values) @ (self.values**2 if squared else self.values).T

    def adjoint(self, values: Array, squared: bool = False) -> Floats:
        return to_host(values @ (self.values**2 if squared else self.values))

    def gram(self, weight: Array, single: bool = False) -> Arrow:
        scaled = self.values.T * namespace(weight).sqrt(weight)
        return Arrow.of(to_host(scaled @ scaled.T), self.tail)

    def signed_gram(self, weight: Array, single: bool = False) -> Arrow:
        # Only in a large block does the symmetric product repay the test of the signs.
        if len(self) * self.values.shape[1] ** 2 > 2**19:
            return super().signed_gram(weight, single)
        return Arrow.of(to_host((self.values.T * weight) @ self.values), self.tail)

    def quadratics(self, inners: Sequence[Arrow], single: bool = False) -> Array:
        xp, split = namespace(self.values), inners[0].split
        head, tail = self.values[:, :split].T, self.values[:, split:].T

        def quadratic(inner: Arrow) -> Array:
            product = to_device(inner.head, head) @ head
            if not len(inner.tail):
                return xp.sum(product * head, axis=0, keepdims=True)
            product += 2 * (inner.cross.T @ tail)
            return xp.sum(product * head, axis=0, keepdims=True) + inner.tail @ tail**2

        return xp.concat(list(map(quadratic, inners)))

    def matrix(self) -> Array:
        return self.values

    def centred(self, centre: Floats) -> "Explicit":
        return Explicit(self.values - to_device(centre, self.values), self.tail)

    def stacked(self, parts: Sequence[Self]) -> "Explicit":
        return Explicit(np.concatenate([part.values for part in parts]), self.tail)

    def compact(self) -> "Explicit":
        return self
