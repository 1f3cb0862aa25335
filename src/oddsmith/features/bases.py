"""Fixed basis functions (PRML 4.3.1). Each is learnt from distinct rows and kept as plain data."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist

from oddsmith.arrays import Floats
from oddsmith.errors import InputError

MAX_FUNCTIONS = 5000


class Basis(ABC):
    @abstractmethod
    def __call__(self, values: Floats) -> Floats:
        """From shape (rows, inputs) to (rows, functions)."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def plain(self) -> int:
        """How many of the first functions are ordinary columns, which smoothing leaves alone."""
        return 0

    @property
    def labels(self) -> list[str]:
        """What follows the term's name in each coefficient's."""
        return [f"[{j + 1}]" for j in range(self.size)]

    @property
    def reported(self) -> Floats | None:
        """The matrix from the functions' coefficients to those that users see, if they differ."""
        return None


def whole_number(name: str, value: Any, most: int) -> int:
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise InputError(f"`{name}` must be a whole number from 1 to {most:,}, not {value!r}.")
    return int(value)


def finite_numbers(name: str, value: Any) -> Floats:
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not (numbers.size and np.isfinite(numbers).all()):
        raise InputError(f"`{name}` must hold finite numbers, not {value!r}.")
    return numbers


@dataclass(frozen=True, eq=False)
class Polynomial(Basis):
    """Powers 0, 1, … of (x − origin) / scale, mixed to be orthonormal, as R's `poly` is."""

    origin: float
    scale: float
    mix: Floats

    @classmethod
    def learn(cls, points: Floats, degree: Any = 2) -> "Polynomial":
        if whole_number("degree", degree, 15) >= len(points):
            raise InputError(
                f"A polynomial of degree {degree} needs more than {degree} distinct values."
            )
        origin, scale = float(points.mean()), float(points.std())
        upper: Any = np.linalg.qr(
            np.vander((points[:, 0] - origin) / scale, degree + 1, True), mode="r"
        )
        return cls(origin, scale, np.linalg.inv(upper * np.sign(upper.diagonal())[:, None])[:, 1:])

    def orthonormal(self, gram: Floats) -> "Polynomial":
        """Over all rows, given their products of a constant and the present functions."""
        mix = np.column_stack([np.eye(len(self.mix))[0], self.mix])
        return Polynomial(
            self.origin, self.scale, (mix @ np.linalg.inv(np.linalg.cholesky(gram)).T)[:, 1:]
        )

    @property
    def size(self) -> int:
        return int(self.mix.shape[1])

    @property
    def plain(self) -> int:
        return self.size

    def __call__(self, values: Floats) -> Floats:
        powers: Floats = np.vander((values[:, 0] - self.origin) / self.scale, len(self.mix), True)
        return powers @ self.mix


def _fences(points: Floats) -> tuple[float, float]:
    """Five times the width of the bulk beyond it, on a side where a value lies further out.

    Such a value would set the basis's scale, and leave the bulk too small to bend in.
    """
    first, last = np.quantile(points, [0.05, 0.95], method="nearest").tolist()
    low, high = first - 5 * (last - first), last + 5 * (last - first)
    return low if points.min() < low else -math.inf, high if points.max() > high else math.inf


@dataclass(frozen=True, eq=False)
class Spline(Basis):
    """A natural cubic spline: a mix of 1, u and |u − knot|³, for u = (x − origin) / scale.

    The first function is the straight line. The others are scaled so that their coefficients'
    squares sum to ∫f″², which makes a Gaussian prior on them the usual roughness penalty.
    """

    origin: float
    scale: float
    knots: Floats
    mix: Floats
    low: float = -math.inf  # it is constant beyond these
    high: float = math.inf

    @classmethod
    def learn(cls, points: Floats, df: Any = None, knots: Any = None) -> "Spline":
        low, high = _fences(points) if knots is None else (-math.inf, math.inf)
        points = np.unique(np.clip(points, low, high))[:, None]
        origin, scale = float(points.min()), float(np.ptp(points))
        if len(points) < 3 or (df is not None and knots is not None):
            raise InputError("A spline needs three distinct values, and takes `df` or `knots`.")
        u = (points[:, 0] - origin) / scale
        if knots is None:
            count = min(whole_number("df", 8 if df is None else df, 100) + 1, len(u))
            knots = np.quantile(u, np.linspace(0, 1, count))
        else:
            knots = np.union1d((finite_numbers("knots", knots).ravel() - origin) / scale, [0, 1])
            whole_number("len(knots)", len(knots) - 1, 100)
        natural = linalg.null_space(np.vander(knots, 2).T)  # what is linear beyond the last knots
        roughness, axes = np.linalg.eigh(natural.T @ np.abs(knots[:, None] - knots) ** 3 @ natural)
        roughness = np.maximum(roughness[::-1], 1e-14 * roughness.max(initial=0))
        curves = natural @ axes[:, ::-1] / np.sqrt(roughness)
        curves *= np.sign(curves[np.abs(curves).argmax(axis=0), np.arange(curves.shape[1])])
        values = np.abs(u[:, None] - knots) ** 3 @ curves
        lines = np.linalg.lstsq(np.vander(u, 2, True), values)[0]
        size = (values - np.vander(u, 2, True) @ lines).std(axis=0).max(initial=1e-300)
        mix = np.column_stack([np.eye(2 + len(knots))[1], np.vstack([-lines, curves]) / size])
        return cls(origin, scale, knots, mix, low, high)

    @property
    def size(self) -> int:
        return int(self.mix.shape[1])

    @property
    def plain(self) -> int:
        return 1

    @property
    def slopes(self) -> Floats:
        """For each span between knots, the B-spline coefficient of each function's derivative in u.

        The derivative is an average of these everywhere, so it has their sign if they agree.
        """

        def derivative(u: Floats) -> Floats:
            gaps = u[:, None] - self.knots
            return np.asarray(self.mix[1] + 3 * (gaps * np.abs(gaps)) @ self.mix[2:])

        left, right = self.knots[:-1], self.knots[1:]
        return 2 * derivative((left + right) / 2) - (derivative(left) + derivative(right)) / 2

    def __call__(self, values: Floats) -> Floats:
        u = (np.clip(values[:, 0], self.low, self.high) - self.origin) / self.scale
        inside = np.clip(u, self.knots[0], self.knots[-1])
        gaps = np.abs(inside - self.knots[:, None])
        # Beyond the knots the cubes cancel, so the line is carried on by its slope instead.
        cubes = gaps * gaps * (gaps + 3 * np.abs(u - inside))
        return np.asarray(
            (self.mix[2:].T @ cubes + self.mix[1, :, None] * u + self.mix[0, :, None]).T
        )


@dataclass(frozen=True, eq=False)
class Bumps(Basis):
    """φⱼ(x) = exp(−½ ‖(x − centreⱼ) whitening‖²)."""

    centres: Floats
    whitening: Floats

    @classmethod
    def learn(
        cls, points: Floats, centers: Any = None, width: Any = None, random_state: Any = 0
    ) -> "Bumps":
        """By default, k-means on standardised columns, and a width at which neighbours overlap."""
        inputs = points.shape[1]
        spread = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1)
        if (
            np.ndim(
                centers := min(10 * inputs**2, 100, 1 + len(points) // 4)
                if centers is None
                else centers
            )
            == 0
        ):
            from sklearn.cluster import KMeans

            count = min(whole_number("centers", centers, MAX_FUNCTIONS), len(points))
            middle = points.mean(0)
            means = KMeans(count, n_init=1, random_state=random_state).fit(
                (points - middle) / spread
            )
            centres = np.unique(middle + means.cluster_centers_ * spread, axis=0)
        else:
            centres = finite_numbers("centers", centers)
            centres = (
                centres[:, None] if centres.ndim == 1 and inputs == 1 else np.atleast_2d(centres)
            )
            if centres.shape[1:] != (inputs,):
                raise InputError(f"Each of `centers` must have {inputs} coordinates.")
        if width is None:
            gaps = np.sort(cdist(centres / spread, centres / spread), axis=1)[:, 1:3]
            width = spread * ((np.median(gaps) if gaps.size else 0) or 1)
        width = finite_numbers("width", width)
        if width.shape in ((), (inputs,)) and (width > 0).all():
            return cls(centres, np.eye(inputs) / width)
        if (
            width.shape == (inputs, inputs)
            and np.allclose(width, width.T)
            and np.linalg.eigvalsh(width)[0] > 0
        ):
            return cls(centres, np.linalg.inv(np.linalg.cholesky(width)).T)
        raise InputError(
            "`width` must be a positive number, one for each column, or a positive "
            "definite covariance."
        )

    @property
    def size(self) -> int:
        return len(self.centres)

    def __call__(self, values: Floats) -> Floats:
        here, there = (
            (points - self.centres[0]) @ self.whitening for points in (values, self.centres)
        )
        squares = cdist(there, here, "sqeuclidean")
        return np.asarray(np.exp(-0.5 * np.minimum(squares, 1400), out=squares).T)


@dataclass(frozen=True, eq=False)
class Steps(Basis):
    """φⱼ(x) = σ((x − centreⱼ) / width), of one column."""

    centres: Floats
    width: float

    @classmethod
    def learn(cls, points: Floats, centers: Any = None, width: Any = None) -> "Steps":
        """By default, centres at even quantiles, and half of the gap between them as the width."""
        if np.ndim(centers := 10 if centers is None else centers) == 0:
            count = whole_number("centers", centers, MAX_FUNCTIONS)
            centres = np.quantile(points, (np.arange(count) + 0.5) / count)
        else:
            centres = finite_numbers("centers", centers).ravel()
        if width is None:
            gap = np.median(np.diff(np.sort(centres))) if len(centres) > 1 else points.std()
            width = gap / 2 or 1.0
        if (width := finite_numbers("width", width)).shape or width <= 0:
            raise InputError("`width` must be a positive number.")
        return cls(centres, float(width))

    @property
    def size(self) -> int:
        return len(self.centres)

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(special.expit((values[:, 0] - self.centres[:, None]) / self.width).T)


BASES: dict[str, Any] = {"poly": Polynomial, "spline": Spline, "gaussian": Bumps, "sigmoid": Steps}


@dataclass(frozen=True)
class Distinct:
    """A sample of distinct rows that does not depend on their order or on how they were cut up.

    It keeps those whose hashes are least, and each column's extremes.
    """

    points: Floats
    low: Floats
    high: Floats
    size = 4096

    @classmethod
    def of(cls, values: Floats) -> "Distinct | None":
        values = np.asarray(values, float)
        if np.isnan(values).any():
            values = values[~np.isnan(values).any(axis=1)]
        if not len(values):
            return None
        return cls(cls._least(values), values.min(axis=0), values.max(axis=0))

    @classmethod
    def _least(cls, values: Floats) -> Floats:
        hashes = np.zeros(len(values), np.uint64)
        for column in values.T:
            hashes ^= (column + 0.0).view(np.uint64)
            for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
                hashes ^= hashes >> np.uint64(31)
                hashes *= np.uint64(multiplier)
        kept = np.sort(np.unique_values(hashes))[: cls.size]
        rows = np.flatnonzero(hashes <= kept[-1])
        example = np.empty(len(kept), np.intp)
        example[np.searchsorted(kept, hashes[rows])] = rows
        return values[example]

    def __add__(self, other: "Distinct") -> "Distinct":
        points = self._least(np.concatenate([self.points, other.points]))
        return Distinct(points, np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def sorted(self) -> Floats:
        single = self.points.shape[1] == 1
        return np.unique(
            np.vstack([self.points, self.low, self.high]) if single else self.points, axis=0
        )
