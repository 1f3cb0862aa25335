"""Loops over a sparse symmetric matrix, of which compressed columns hold the lower half.

Column i has the entries `starts[i]` up to `starts[i + 1]`. Their `rows` rise, from the diagonal on.
A design's compressed rows come first among the arguments, and `place` says where each of their
columns stands: among the first `head`, which are dense, or after them in the sparse matrix.

`lanes` is a tuple as long as there are vectors, so that Numba compiles for that number. If it is
empty, any number will do.
"""

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.designs.kernels import compiled

Lanes = tuple[int, ...]


@compiled
def position(starts: Integers, rows: Integers, row: int, column: int) -> int:
    """That of an entry, by bisection, or −1 if there is none."""
    low, size = starts[column], starts[column + 1] - starts[column]
    while size > 1:
        half = size >> 1
        low += half * (rows[low + half] <= row)
        size -= half
    return low if rows[low] == row else -1


@compiled
def positions(starts: Integers, rows: Integers, later: Integers, earlier: Integers) -> Integers:
    found = np.empty(len(later), np.int64)
    for i in range(len(found)):
        found[i] = position(starts, rows, later[i], earlier[i])
    return found


@compiled
def pairs(firsts: Integers, columns: Integers, place: Integers, head: int, out: Integers) -> int:
    """Write column << 32 | row for each two sparse columns that share a design's row."""
    count = 0
    for i in range(len(firsts) - 1):
        for e in range(firsts[i], firsts[i + 1]):
            for f in range(firsts[i], e):
                one, other = place[columns[e]] - head, place[columns[f]] - head
                if min(one, other) >= 0:
                    out[count] = min(one, other) << 32 | max(one, other)
                    count += 1
    return count


@compiled
def gram(
    firsts: Integers,
    columns: Integers,
    data: Floats | None,
    place: Integers,
    dense: Floats,
    weight: Floats,
    starts: Integers,
    rows: Integers,
    border: Floats,
    values: Floats,
) -> None:
    """Add the lower half of ΦᵀRΦ, but for the products of two dense columns."""
    head, own = border.shape[1], np.empty(dense.shape[1])
    for i in range(len(weight)):
        for j in range(len(own)):
            own[j] = weight[i] * dense[i, j]
        for e in range(firsts[i], firsts[i + 1]):
            here, value = place[columns[e]], 1.0 if data is None else data[e]
            for j in range(len(own)):
                border[here, j] += value * own[j]
            for f in range(np.int64(firsts[i]), np.int64(e) + 1):
                there = place[columns[f]]
                product = weight[i] * value * (1.0 if data is None else data[f])
                low, high = min(here, there), max(here, there)
                if low < head:
                    border[high, low] += product
                elif low == high:
                    values[starts[low - head]] += product
                else:
                    values[position(starts, rows, high - head, low - head)] += product


@compiled
def quadratics(
    firsts: Integers,
    columns: Integers,
    data: Floats | None,
    place: Integers,
    dense: Floats,
    starts: Integers,
    rows: Integers,
    border: Floats,
    values: Floats,
    left: Floats,
    right: Floats,
    out: Floats,
) -> None:
    """Add the terms of φᵀSφ that involve a compressed column. Past the head, S is the sparse
    matrix plus left rightᵀ."""
    head, own = border.shape[1], np.empty(dense.shape[1])
    for i in range(len(out)):
        for j in range(len(own)):
            own[j] = dense[i, j]
        for e in range(firsts[i], firsts[i + 1]):
            here, total = place[columns[e]], 0.0
            for j in range(len(own)):
                total += border[here, j] * own[j]
            for f in range(firsts[i], e):
                there = place[columns[f]]
                low, high = min(here, there) - head, max(here, there) - head
                if low < 0:
                    entry = border[high + head, low + head]
                else:
                    found = position(starts, rows, high, low)
                    entry = values[found] if found >= 0 else 0.0
                    for j in range(left.shape[1]):
                        entry += left[high, j] * right[low, j]
                total += entry * (1.0 if data is None else data[f])
            value = 1.0 if data is None else data[e]
            diagonal = border[here, here] if here < head else values[starts[here - head]]
            out[i] += value * (2 * total + value * diagonal)


@compiled
def times(
    starts: Integers, rows: Integers, values: Floats, vectors: Floats, lanes: Lanes
) -> Floats:
    """The matrix times each column of `vectors`."""
    count = len(lanes) if len(lanes) else vectors.shape[1]
    out, own, here = np.zeros_like(vectors), np.empty(count), np.empty(count)
    for i in range(len(out)):
        for k in range(count):
            here[k] = vectors[i, k]
            own[k] = values[starts[i]] * here[k]
        for e in range(np.uint64(starts[i] + 1), np.uint64(starts[i + 1])):
            j, value = np.uint32(rows[e]), values[e]
            for k in range(count):
                own[k] += value * vectors[j, k]
            for k in range(count):
                out[j, k] += value * here[k]
        for k in range(count):
            out[i, k] += own[k]
    return out


@compiled
def factorise(starts: Integers, rows: Integers, values: Floats, least: Floats) -> bool:
    """L D Lᵀ in place, with 1 / D on the diagonal. Fill-in is dropped, and the result says whether
    there was none. An infinite pivot holds its unknown at zero, and none falls below `least`."""
    marks, exact = np.full(len(least), -1), True
    for i in range(len(least)):
        first, last = starts[i] + 1, starts[i + 1]
        inverse = 1 / max(values[first - 1], least[i])
        values[first - 1] = inverse
        for e in range(first, last):
            marks[rows[e]] = e
        for e in range(first, last):
            j, multiplier, met = rows[e], values[e] * inverse, 0
            for f in range(starts[j], starts[j + 1]):
                mark = marks[rows[f]]
                if mark >= first:
                    values[f] -= multiplier * values[mark]
                    met += 1
            values[e] = multiplier
            exact &= met == last - e
    return exact


@compiled
def forward(
    starts: Integers, rows: Integers, factor: Floats, vectors: Floats, lanes: Lanes
) -> None:
    """D⁻¹ L⁻¹ times each column of `vectors`, in place."""
    count = len(lanes) if len(lanes) else vectors.shape[1]
    own = np.empty(count)
    for i in range(len(vectors)):
        for k in range(count):
            own[k] = vectors[i, k]
            vectors[i, k] *= factor[starts[i]]
        for e in range(np.uint64(starts[i] + 1), np.uint64(starts[i + 1])):
            j, value = np.uint32(rows[e]), factor[e]
            for k in range(count):
                vectors[j, k] -= value * own[k]


@compiled
def backward(
    starts: Integers, rows: Integers, factor: Floats, vectors: Floats, lanes: Lanes
) -> None:
    """L⁻ᵀ times each column of `vectors`, in place."""
    count = len(lanes) if len(lanes) else vectors.shape[1]
    own = np.empty(count)
    for i in range(len(vectors) - 1, -1, -1):
        for k in range(count):
            own[k] = 0
        for e in range(np.uint64(starts[i] + 1), np.uint64(starts[i + 1])):
            j, value = np.uint32(rows[e]), factor[e]
            for k in range(count):
                own[k] += value * vectors[j, k]
        for k in range(count):
            vectors[i, k] -= own[k]


@compiled
def selected_inverse(starts: Integers, rows: Integers, factor: Floats) -> Floats:
    """The entries of (L D Lᵀ)⁻¹ where L has its own, by Takahashi's recurrence."""
    inverse, marks = np.zeros_like(factor), np.full(len(starts) - 1, len(factor))
    for i in range(len(marks) - 1, -1, -1):
        first, last = starts[i] + 1, starts[i + 1]
        for e in range(first, last):
            marks[rows[e]] = e
        total = factor[first - 1]
        for e in range(first, last):
            j = rows[e]
            inverse[e] -= factor[e] * inverse[starts[j]]
            for f in range(starts[j] + 1, starts[j + 1]):
                mark = marks[rows[f]]
                if mark < last:
                    inverse[e] -= factor[mark] * inverse[f]
                    inverse[mark] -= factor[e] * inverse[f]
            total -= factor[e] * inverse[e]
        inverse[first - 1] = total
    return inverse
