"""The user's own numbers as a design, read in place and never copied whole."""

import functools
import importlib
import itertools
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from oddsmith.arrays import (
    Array,
    Floats,
    Integers,
    Selection,
    is_foreign,
    namespace,
    take,
    to_device,
    to_host,
)
from oddsmith.designs.arrow import Arrow
from oddsmith.designs.base import Design, Explicit, Profile


@functools.cache
def kernels() -> ModuleType:
    return importlib.import_module("oddsmith.designs.kernels")


class Columns:
    """A matrix held as separate columns, as a dataframe holds it. Only blocks are assembled."""

    def __init__(self, columns: Sequence[NDArray[Any]], n_rows: int) -> None:
        self.columns, self.shape = columns, (n_rows, len(columns))

    @staticmethod
    def of(columns: Sequence[NDArray[Any]], n_rows: int) -> "Columns | Floats":
        """Evenly spaced views of one array are a matrix already, and need no assembling."""
        if len(columns) > 1 and (first := columns[0]).base is not None:
            starts = [column.__array_interface__["data"][0] for column in columns]
            step, *others = {after - start for start, after in itertools.pairwise(starts)}
            alike = all(
                c.base is first.base and (c.dtype, c.strides) == (first.dtype, first.strides)
                for c in columns
            )
            if alike and not others and first.itemsize in (step, *first.strides):
                return as_strided(
                    first, (n_rows, len(columns)), (*first.strides, step), writeable=False
                )
        return Columns(columns, n_rows)

    def __getitem__(self, rows: Selection) -> Floats:
        n_rows = len(range(self.shape[0])[rows]) if isinstance(rows, slice) else len(rows)
        block = np.empty((len(self.columns), n_rows))
        for target, column in zip(block, self.columns, strict=True):
            target[:] = column[rows]
        return block.T


class Subset:
    """Some rows of a matrix. Only blocks are assembled."""

    def __init__(self, values: Array, index: Integers) -> None:
        self.values, self.index, self.shape = values, index, (len(index), values.shape[1])

    def __getitem__(self, rows: Selection) -> Array:
        return _block(self.values, self.index[rows])


class Filled:
    """A sparse matrix, read as dense. Only blocks are filled in."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    def __getitem__(self, rows: Selection) -> Array:
        return self.matrix[rows].toarray()


def _block(values: Array, rows: Selection) -> Array:
    """Some rows as an array of floats, which is a view wherever it can be."""
    block = values[rows] if isinstance(values, Columns | Subset | Filled) else take(values, rows)
    if isinstance(block, np.ndarray):
        return block if block.dtype in (np.float64, np.float32) else block.astype(np.float64)
    return namespace(block).astype(block, namespace(block).float64, copy=False)


class Dense(Design):
    """Φ = [1, values − centre]."""

    def __init__(self, values: Array, centre: Floats | None = None) -> None:
        self.values = values
        self.centre = np.zeros(values.shape[1]) if centre is None else centre

    @property
    def profile(self) -> Profile:
        width = 1 + self.values.shape[1]
        held = self.values.values if isinstance(self.values, Subset) else self.values
        return Profile(width, width, on_host=not is_foreign(held))

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __getitem__(self, rows: Selection) -> Design:
        block = _block(self.values, rows)
        return (Dense if isinstance(block, np.ndarray) else OnDevice)(block, self.centre)

    def centred(self, centre: Floats) -> "Dense":
        return type(self)(self.values, self.centre + centre[1:])

    def stacked(self, parts: Sequence[Self]) -> "Dense":
        return Dense(np.concatenate([part.values for part in parts]), self.centre)

    def matrix(self) -> Array:
        values = _block(self.values, slice(None))
        if not isinstance(values, np.ndarray):
            xp = namespace(values)
            padded = xp.concat([xp.ones_like(values[:, :1]), values], axis=1)
            return padded - to_device(np.append(0, self.centre), values)
        transposed = np.empty((1 + values.shape[1], len(values)))
        transposed[0] = 1
        np.subtract(values.T, self.centre[:, None], out=transposed[1:])
        return transposed.T

    def apply(self, coefficients: Floats, squared: bool = False) -> Floats:
        slopes = coefficients[:, 1:]
        product = self._product(slopes, squared, over_columns=True)
        product += (
            coefficients[:, :1] if squared else (coefficients[:, 0] - slopes @ self.centre)[:, None]
        )
        return product

    def adjoint(self, values: Floats, squared: bool = False) -> Floats:
        sums = values.sum(axis=1, keepdims=True)
        product = self._product(values, squared, over_columns=False)
        return np.concatenate([sums, product if squared else product - sums * self.centre], axis=1)

    def gram(self, weight: Floats, single: bool = False) -> Arrow:
        scaled, units = self._scaled(np.sqrt(weight), single)
        gram = np.outer(units, units)
        gram *= scaled.T @ scaled
        return Arrow.of(gram)

    def narrow_gram(self, weight: Floats) -> Floats:
        """`gram`, held in float32 too wherever the columns' units fit, for half of the room."""

        def part(rows: slice) -> Floats:
            scaled, units = Dense(_block(self.values, rows), self.centre)._scaled(roots[rows], True)
            fits = units.min() > 1e-12 and units.max() < 1e12
            scaled = (
                np.multiply(scaled, units.astype(np.float32), out=scaled)
                if fits
                else scaled * units
            )
            return np.asarray(scaled.T @ scaled)

        roots, step = np.sqrt(weight), max(1700, 2**20 // self.profile.width)
        parts = (part(slice(start, start + step)) for start in range(0, len(self), step))
        return functools.reduce(
            lambda a, b: np.add(a, b, out=a if a.dtype == b.dtype else None), parts
        )

    def quadratics(self, inners: Sequence[Arrow], single: bool = False) -> Floats:
        """Only a triangle of S is needed, so panels of it save nearly half of the product."""
        scaled, units = self._scaled(np.ones(len(self)), single)
        width, results = len(units), np.zeros((len(inners), len(self)))
        panel = -(-width // min(8, max(1, round(width / 32))))
        for inner, result in zip(inners, results, strict=True):
            matrix = inner.columns[:width, :width] * np.outer(units, units)
            size = np.abs(matrix).max() or 1.0
            lower = ((np.tril(matrix) + np.tril(matrix, -1)) / size).astype(scaled.dtype)
            for start in range(0, width, panel):
                part = slice(start, start + panel)
                product = scaled[:, start:] @ lower[start:, part]
                result += np.einsum("ij,ij->i", product, scaled[:, part])
            result *= size
        return results

    def _lines(self) -> tuple[Floats, bool]:
        """The values with their contiguous direction last, and whether that took a transpose."""
        values = _block(self.values, slice(None))
        flipped = abs(values.strides[0]) < abs(values.strides[1]) or values.shape[1] == 1
        return values.T if flipped else values, flipped

    def _product(self, vectors: Floats, squared: bool, over_columns: bool) -> Floats:
        """Each of `vectors` times the values as they are, or times their centred squares."""
        lines, flipped = self._lines()
        along = over_columns != flipped
        if not squared and (len(vectors) > 1 or not lines.size):
            return np.asarray(vectors @ (lines.T if along else lines))
        out = np.empty((len(vectors), lines.shape[0 if along else 1]))
        for vector, target in zip(np.ascontiguousarray(vectors), out, strict=True):
            if squared:
                kernel = kernels().square_dots if along else kernels().square_combine
                kernel(lines, *_ordered(np.zeros(len(self)), self.centre, flipped), vector, target)
            else:
                (kernels().dots if along else kernels().combine)(lines, vector, target)
        return out

    def _scaled(self, by_row: Floats, single: bool) -> tuple[Floats, Floats]:
        """diag(by_row) Φ, and the unit of each of its columns, which keeps float32 in range."""
        lines, flipped = self._lines()
        units = np.ones(1 + len(self.centre))
        size = by_row.max() or 1.0
        if single:
            glimpse = (lines.T if flipped else lines)[:: max(1, len(self) // 8)]
            units[1:] = np.abs(glimpse - self.centre).max(axis=0)
            units[units == 0] = 1
        by_row = np.maximum(by_row / size, 1e-15)  # subnormal products are a hundred times slower
        out = np.empty(_ordered(len(self), len(units), flipped), np.float32 if single else float)
        shifts = _ordered(np.zeros(len(self)), self.centre, flipped)
        kernels().standardise(lines, *shifts, *_ordered(by_row, 1 / units[1:], flipped), out)
        scaled = out.T if flipped else out
        scaled[:, 0] = by_row
        return scaled, units * size


class OnDevice(Dense):
    """A block of another library's array. Φ is written out only for what needs its squares."""

    @functools.cached_property
    def _written(self) -> Explicit:
        return Explicit(self.matrix())

    def apply(self, coefficients: Floats, squared: bool = False) -> Array:
        if squared:
            return self._written.apply(coefficients, squared)
        level = coefficients[:, :1] - coefficients[:, 1:] @ self.centre[:, None]
        return to_device(coefficients[:, 1:], self.values) @ self.values.T + to_device(
            level, self.values
        )

    def adjoint(self, values: Array, squared: bool = False) -> Floats:
        if squared:
            return self._written.adjoint(values, squared)
        xp = namespace(values)
        sums = to_host(
            xp.concat([xp.sum(values, axis=1, keepdims=True), values @ self.values], axis=1)
        )
        return np.asarray(sums - sums[:, :1] * np.append(0, self.centre))

    def gram(self, weight: Array, single: bool = False) -> Arrow:
        return self._written.gram(weight)

    def quadratics(self, inners: Sequence[Arrow], single: bool = False) -> Array:
        return self._written.quadratics(inners)


def _ordered(of_rows: Any, of_columns: Any, flipped: bool) -> tuple[Any, Any]:
    return (of_columns, of_rows) if flipped else (of_rows, of_columns)
