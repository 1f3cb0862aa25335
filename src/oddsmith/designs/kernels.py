"""Loops that BLAS and NumPy cannot do in one read. Only large jobs import this module.

The dense kernels run along the rows of their matrix, and a column-major table is passed
transposed. They read float32 or float64, and add in float64.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from oddsmith.arrays import Floats, Integers


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    # Sums may be reordered, but NaN and infinity must come through: they are how bad input shows.
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        kernel: Callable[..., Any] = numba.njit(function, cache=True, **options)
    except RuntimeError:  # no folder is writable
        kernel = numba.njit(function, **options)
    return kernel


@compiled
def dots(matrix: Floats, vector: Floats, out: Floats) -> None:
    """out = M v. Four distant rows at a time keep four streams from memory going."""
    stride = len(matrix) // 4
    for i in range(stride):
        a, b = np.ascontiguousarray(matrix[i]), np.ascontiguousarray(matrix[i + stride])
        c = np.ascontiguousarray(matrix[i + 2 * stride])
        d = np.ascontiguousarray(matrix[i + 3 * stride])
        sa = sb = sc = sd = 0.0
        for j in range(len(vector)):
            sa += a[j] * vector[j]
            sb += b[j] * vector[j]
            sc += c[j] * vector[j]
            sd += d[j] * vector[j]
        out[i], out[i + stride], out[i + 2 * stride], out[i + 3 * stride] = sa, sb, sc, sd
    for i in range(4 * stride, len(matrix)):
        a, sa = np.ascontiguousarray(matrix[i]), 0.0
        for j in range(len(vector)):
            sa += a[j] * vector[j]
        out[i] = sa


@compiled
def combine(matrix: Floats, vector: Floats, out: Floats) -> None:
    """out = Mᵀ v."""
    out[:] = 0.0
    stride = len(matrix) // 4
    for i in range(stride):
        a, b = np.ascontiguousarray(matrix[i]), np.ascontiguousarray(matrix[i + stride])
        c = np.ascontiguousarray(matrix[i + 2 * stride])
        d = np.ascontiguousarray(matrix[i + 3 * stride])
        va, vb = vector[i], vector[i + stride]
        vc, vd = vector[i + 2 * stride], vector[i + 3 * stride]
        for j in range(len(out)):
            out[j] += va * a[j] + vb * b[j] + vc * c[j] + vd * d[j]
    for i in range(4 * stride, len(matrix)):
        a, va = np.ascontiguousarray(matrix[i]), vector[i]
        for j in range(len(out)):
            out[j] += va * a[j]


@compiled
def square_dots(matrix: Floats, down: Floats, across: Floats, vector: Floats, out: Floats) -> None:
    """`dots` with (Mᵢⱼ − downᵢ − acrossⱼ)² in place of Mᵢⱼ."""
    for i in range(len(matrix)):
        row, shift, total = np.ascontiguousarray(matrix[i]), down[i], 0.0
        for j in range(len(vector)):
            total += (row[j] - shift - across[j]) ** 2 * vector[j]
        out[i] = total


@compiled
def square_combine(
    matrix: Floats, down: Floats, across: Floats, vector: Floats, out: Floats
) -> None:
    """`combine` with (Mᵢⱼ − downᵢ − acrossⱼ)² in place of Mᵢⱼ."""
    out[:] = 0.0
    for i in range(len(matrix)):
        row, shift, weight = np.ascontiguousarray(matrix[i]), down[i], vector[i]
        for j in range(len(out)):
            out[j] += (row[j] - shift - across[j]) ** 2 * weight


@compiled
def standardise(
    matrix: Floats, down: Floats, across: Floats, left: Floats, right: Floats, out: Floats
) -> None:
    """Write leftᵢ (Mᵢⱼ − downᵢ − acrossⱼ) rightⱼ into the bottom right corner of `out`."""
    top, side = out.shape[0] - matrix.shape[0], out.shape[1] - matrix.shape[1]
    for i in range(len(matrix)):
        row, target = np.ascontiguousarray(matrix[i]), out[top + i, side:]
        shift, scale = down[i], left[i]
        for j in range(len(across)):
            target[j] = (row[j] - shift - across[j]) * (scale * right[j])


@compiled
def extend_reach(matrix: Floats, flipped: bool, centre: Floats, reach: Floats) -> None:
    """Raise `reach` to each column's greatest distance from its centre. Positive floats are in the
    order of their bits, which compare faster and put NaN last."""
    bits = reach.view(np.int64)
    for i in range(len(matrix)):
        line = np.ascontiguousarray(matrix[i])
        if flipped:
            farthest = bits[i]
            for j in range(len(line)):
                farthest = max(farthest, np.float64(abs(line[j] - centre[i])).view(np.int64))
            bits[i] = farthest
        else:
            for j in range(len(line)):
                bits[j] = max(bits[j], np.float64(abs(line[j] - centre[j])).view(np.int64))


@compiled
def round_off(matrix: Floats, flipped: bool, centre: Floats, scale: Floats, out: Integers) -> None:
    """Write the whole numbers nearest to (X − centre) · scale, where X is M or, `flipped`, Mᵀ."""
    for i in range(len(matrix)):
        line = np.ascontiguousarray(matrix[i])
        if flipped:
            for j in range(len(line)):
                out[j, i] = np.int32(np.rint((line[j] - centre[i]) * scale[i]))
        else:
            target = out[i]
            for j in range(len(line)):
                target[j] = np.int32(np.rint((line[j] - centre[j]) * scale[j]))


# The sparse kernels take compressed rows. Factor codes have no `data`: every entry is one.


@compiled
def sparse_apply(
    starts: Integers, columns: Integers, data: Floats | None, coefficients: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += coefficients[columns[e]] * (1.0 if data is None else data[e])
        out[i] += total


@compiled
def sparse_adjoint(
    starts: Integers, columns: Integers, data: Floats | None, values: Floats, out: Floats
) -> None:
    for i in range(len(values)):
        value = values[i]
        for e in range(starts[i], starts[i + 1]):
            out[columns[e]] += value * (1.0 if data is None else data[e])


@compiled
def sparse_adjoint_of_four(
    starts: Integers, columns: Integers, data: Floats | None, values: Floats, out: Floats
) -> None:
    """`sparse_adjoint` of four rows of `values` at once, into the four columns of `out`."""
    for i in range(values.shape[1]):
        a, b, c, d = values[0, i], values[1, i], values[2, i], values[3, i]
        for e in range(starts[i], starts[i + 1]):
            column, value = columns[e], 1.0 if data is None else data[e]
            out[column, 0] += a * value
            out[column, 1] += b * value
            out[column, 2] += c * value
            out[column, 3] += d * value


@compiled
def sparse_gram(
    starts: Integers,
    columns: Integers,
    data: Floats | None,
    weight: Floats,
    split: int,
    lower: Floats,
    diagonal: Floats,
) -> None:
    """Cross-tabulate the columns, after the first `split` of `lower`. The tail needs none there."""
    flat, width = lower.ravel()[split * (lower.shape[1] + 1) :], np.uint64(lower.shape[1])
    for i in range(len(weight)):
        first, row_weight = starts[i], weight[i]
        for e in range(first, starts[i + 1]):
            column, value = columns[e], 1.0 if data is None else data[e]
            weighted, row = row_weight * value, column * width
            diagonal[column] += weighted * value
            for f in range(first, e):
                flat[row + columns[f]] += weighted * (1.0 if data is None else data[f])


@compiled
def sparse_quadratic(
    starts: Integers,
    columns: Integers,
    data: Floats | None,
    dense: Floats,
    lower: Floats,
    diagonal: Floats,
    out: Floats,
) -> None:
    """Add the terms of φᵀSφ that involve a sparse column. `lower` holds those rows of S."""
    width = np.uint64(dense.shape[1])
    for i in range(len(out)):
        for e in range(starts[i], starts[i + 1]):
            column, value = columns[e], 1.0 if data is None else data[e]
            total = 0.0
            for j in range(width):
                total += lower[column, j] * dense[i, j]
            for f in range(starts[i], e):
                total += lower[column, width + columns[f]] * (1.0 if data is None else data[f])
            out[i] += value * (2 * total + value * diagonal[column])


@compiled
def sparse_select(
    starts: Integers,
    columns: Integers,
    data: Floats | None,
    places: Integers,
    new_starts: Integers,
    new_columns: Integers,
    new_data: Floats | None,
) -> None:
    """Keep the entries whose column has a place that is not negative. Each is written and then
    counted or not, which needs no branch and one spare cell."""
    count = np.uint64(0)
    for i in range(len(starts) - 1):
        for e in range(starts[i], starts[i + 1]):
            new_columns[count] = place = places[columns[e]]
            if data is not None and new_data is not None:
                new_data[count] = data[e]
            count += np.uint64(place >= 0)
        new_starts[i + 1] = count


@compiled
def sparse_transpose(
    starts: Integers,
    columns: Integers,
    data: Floats | None,
    ends: Integers,
    moves: Integers,
    rows: Integers,
    values: Floats,
) -> None:
    """Write each entry at its column's end, which then `moves` on by one or stays."""
    for i in range(len(starts) - 1):
        for e in range(starts[i], starts[i + 1]):
            column = columns[e]
            rows[ends[column]], values[ends[column]] = i, 1.0 if data is None else data[e]
            ends[column] += moves[column]


@compiled
def sparse_counts(columns: Integers, out: Integers) -> None:
    """`numpy.bincount`, without its copy of narrow indices."""
    for column in columns:
        out[column] += 1
