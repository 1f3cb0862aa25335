"""Choosing the sparse structure: which columns stay dense, and the order of the others."""

import copy
import functools
import itertools

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.covariance import SparseStructure
from oddsmith.covariance.pattern import Pattern
from oddsmith.designs import Design, Explicit, Layout, Mixed, Rows, Shifted
from oddsmith.objectives import Dataset
from oddsmith.sources.limits import require_memory
from oddsmith.sources.source import Memory, blocks

LONG_FACTOR = 256
"""With no more columns than this beside the longest factor, all of them are kept dense."""

SHORT_FACTOR = 32
"""Otherwise only factors up to this length are."""

ANCHORS = 4
"""Crossed factors can trade a constant, which the sparse factor does not see. Given a few levels of
each that have many rows, little is left to trade, so those are kept dense."""

COMMON_COLUMNS = 32
MOST_LINKS_A_ROW = 128
MOST_CELLS = 2**26
MOST_CLASSES = 10
"""For a matrix that names no factors, such as words. A link costs the cube of the classes."""


def sparse_structure(data: Dataset, layout: Layout, outputs: int) -> SparseStructure | None:
    """`None` if the rows join too many pairs of columns, unless the formula has groups."""
    counts = data.sweep(_entries)
    sets = _sets(layout)
    head = _dense_columns(layout, sets, counts, data.n_rows, data.profile.dense, outputs)
    entries = counts[~head].sum() / data.n_rows
    links = entries * max(entries - 1, 0) / 2
    cells = max(1, outputs - 1) ** 2 * (head.sum() * layout.width + links * data.n_rows)
    mostly_empty = len(layout.terms) > 4 * np.count_nonzero(counts)  # as hashing leaves them
    costly = links > MOST_LINKS_A_ROW or cells > MOST_CELLS
    costly |= outputs > MOST_CLASSES and np.bincount(sets).max() == 1
    if not layout.bars and (costly or head.all() or mostly_empty):
        return None
    require_memory(10 * cells, "The groups' Hessian", "Use fewer terms or classes.")
    # The rarest go first, so a nested factor goes before the one that holds it.
    typical = (np.bincount(sets, counts) / np.bincount(sets).clip(1))[sets]
    order = np.argsort(np.where(head, -1, typical), kind="stable")
    pairs = [
        np.array(pair) for bar in layout.bars for pair in itertools.combinations(bar.columns, 2)
    ]
    pattern = Pattern.unlinked(order, int(head.sum()), outputs)
    pattern = pattern.with_pairs(np.hstack(pairs)) if pairs else pattern
    return SparseStructure(covering(pattern, data), recent=[])


def arranged(data: Dataset, pattern: Pattern) -> Dataset:
    """Rows in memory, in the order of their first level. A sweep then reads that factor's part of
    a matrix from end to end, and not at random."""
    if not isinstance(data.source, Memory) or data.source.chunk.groups is not None:
        return data
    rows = data.source.chunk
    dense, entries, shift = rows.design.compressed()
    sizes, split = np.diff(entries.starts), dense.profile.width
    if not sizes.min() == sizes.max() > 0:  # a matrix, which names no factors
        return data
    places = pattern.place[split:].astype(np.int32)
    places[places < pattern.head] = len(pattern.place)
    firsts = functools.reduce(np.minimum, places[entries.columns].reshape(len(rows), -1).T)
    order = np.sort(firsts.astype(np.int64) << 32 | np.arange(len(rows))) & (2**32 - 1)
    matrix, destinations = np.empty((len(rows), split)), np.empty_like(order)
    destinations[order] = np.arange(len(rows))
    for part in blocks(len(rows), 2**13):
        matrix[destinations[part]] = dense[part].matrix()
    design: Design = Mixed(Explicit(matrix), entries[order], data.profile.tail)
    vectors = (v if v is None else v[order] for v in (rows.target, rows.weight, rows.offset))
    moved = copy.copy(data)
    moved.source = Memory(Rows(design if shift is None else Shifted(design, shift), *vectors))
    return moved


def covering(pattern: Pattern, data: Dataset) -> Pattern:
    """With every link that these rows make."""
    return pattern.with_keys(data.sweep(lambda rows: [pattern.keys_in(rows.design)]))


def _entries(rows: Rows) -> Floats:
    """How many rows have an entry in each column."""
    dense, entries, _ = rows.design.compressed()
    stored = np.bincount(entries.columns, minlength=entries.width)
    return np.append(np.full(dense.profile.width, float(len(rows))), stored)


def _sets(layout: Layout) -> Integers:
    """Each column's term, where all that vary by one grouping count as one."""
    sets, first = layout.term.copy(), dict[str, int]()
    for bar in layout.bars:
        sets[bar.columns] = first.setdefault(bar.grouping, sets[bar.columns[0, 0]])
    return sets


def _dense_columns(
    layout: Layout, sets: Integers, counts: Floats, n_rows: int, dense: int, outputs: int
) -> Mask:
    sizes, plain = np.bincount(sets), np.arange(layout.width) < dense
    if sizes.max() == 1:  # a matrix, which names no factors
        common = np.sort(counts[1:])[-COMMON_COLUMNS:][0]
        return plain | (counts > n_rows / 2) | (counts > max(common, n_rows / 20))
    coded = np.bincount(sets, ~plain)
    rest = (sets != coded.argmax()) | plain
    size = max(1, outputs - 1) * rest.sum()
    if size - dense <= LONG_FACTOR and size**2 * layout.width <= 2**30:
        return np.asarray(rest)
    head = plain | (rest & (sizes[sets] <= SHORT_FACTOR))
    for own in np.unique(sets[~head]):
        columns = np.flatnonzero(sets == own)
        most = columns[np.argsort(-counts[columns], kind="stable")[:ANCHORS]]
        # Levels that are pooled, and have few rows, can trade next to nothing.
        free = layout.named[own] and not layout.grouped[columns[0]]
        head[most] = free | (counts[most] > len(columns))
    return np.asarray(head)
