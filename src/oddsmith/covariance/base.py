"""What every form of curvature provides.

Coefficients have shape (outputs, width). Softmax sees only the differences between its classes, so
with several outputs everything here lives on those that sum to zero over the outputs.
"""

import functools
import math
from abc import ABC, abstractmethod
from typing import ClassVar, Protocol, Self, cast

import numpy as np
from scipy.linalg import helmert

from oddsmith.arrays import Array, Floats, Integers, namespace, to_device
from oddsmith.designs import Design
from oddsmith.designs.base import Profile
from oddsmith.likelihoods import RowCurvature

CORRELATED_OUTPUTS = 48
"""A row's matrix costs the cube of its outputs. Past this many they are taken as independent."""


class IndefiniteError(ArithmeticError):
    """The curvature is not positive in every free direction."""


@functools.lru_cache(maxsize=8)
def contrasts(outputs: int) -> Floats:
    """Orthonormal rows that span the directions which the likelihood sees."""
    return np.asarray(helmert(outputs)) if outputs > 1 else np.ones((1, 1))


class Structure(Protocol):
    """How a curvature is gathered. Most kinds need to know nothing, and their class is this."""

    @property
    def exact(self) -> bool: ...

    def gather(self, design: Design, rows: RowCurvature, single: bool = False) -> "Curvature": ...

    def cells(self, profile: Profile, outputs: int, n_rows: int) -> float:
        """How many numbers it holds."""


class Curvature(ABC):
    """A sum over rows of Rᵢ ⊗ φᵢφᵢᵀ."""

    exact: ClassVar[bool]

    @property
    def structure(self) -> Structure:
        return cast(Structure, type(self))

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """That of the weights."""

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @abstractmethod
    def __mul__(self, multiplier: float) -> Self: ...

    @abstractmethod
    def times(self, vectors: Floats) -> Floats: ...

    @abstractmethod
    def widened(self, index: Integers, width: int, tail: int) -> Self:
        """The same for a wider design, whose columns `index` are the present ones."""

    @abstractmethod
    def inverse(self, precision: Floats) -> "Inverse":
        """Invert this plus diag(precision). An infinite precision holds that weight still."""

    def anonymous(self) -> Self:
        """An equal curvature that holds sums over the rows, and not the rows."""
        return self


class Covariance(ABC):
    """A covariance S of the coefficients."""

    @abstractmethod
    def solve(self, vectors: Floats) -> Floats:
        """S v for each v, of shape (..., outputs, width)."""

    @abstractmethod
    def variances(self) -> Floats:
        """The diagonal of S."""

    @abstractmethod
    def draw(self, random: np.random.Generator, count: int) -> Floats:
        """Draws from N(0, S), of shape (count, outputs, width)."""

    @abstractmethod
    def latent(self, design: Design, against: Array | None = None, single: bool = False) -> Array:
        """The variance of each row's predictors, less their average under the weights `against`."""

    @abstractmethod
    def covariances(self, design: Design, single: bool = False) -> Array:
        """Each row's covariance between its predictors, with shape (outputs, outputs, rows)."""

    def trace(self, curvature: Curvature) -> float:
        """That of S times the curvature."""
        units = np.eye(math.prod(curvature.shape)).reshape(-1, *curvature.shape)
        return float(np.vdot(curvature.times(units), self.solve(units)))

    def of_rows(self, design: Design, outputs: int, single: bool = False) -> Array:
        """What averaging needs: `covariances`, or the variances of one output or of very many."""
        if 1 < outputs <= CORRELATED_OUTPUTS:
            return self.covariances(design, single)
        return namespace(own := self.latent(design, single=single)).maximum(own, 0.0)


class Inverse(Covariance):
    """The inverse of a curvature."""

    @abstractmethod
    def log_determinant(self) -> float:
        """−ln det S over the free directions."""


def leaders(a: Array) -> Array:
    """Weights that pick each row's largest output, or the first such."""
    xp = namespace(a)
    return xp.astype(
        to_device(np.arange(a.shape[0])[:, None], a) == xp.argmax(a, axis=0), xp.float64
    )


def less_average(own: Array, shared: Array, against: Array) -> Array:
    """Var(aₖ − qᵀa) from each row's diag V and Vq."""
    return own - 2 * shared + namespace(own).sum(shared * against, axis=0)


def scattered(values: Floats, index: Integers, width: int, axis: int = -1) -> Floats:
    """`values` at the places `index` of a longer axis, with zeros between."""
    shape = list(values.shape)
    shape[axis] = width
    wide = np.zeros_like(values, float, shape=shape)
    wide.swapaxes(0, axis)[index] = values.swapaxes(0, axis)
    return wide
