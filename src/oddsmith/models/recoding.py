"""Linear maps of a factor's coefficients: to differences from a reference, and to new levels."""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats, Integers
from oddsmith.covariance.tied import Ties
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.terms import Term


def against_references(encoder: TableEncoder, chosen: Collection[int]) -> Any:
    """The sparse map to equivalent coefficients in which the reference levels of the `chosen`
    terms are zero. What a term gave its reference moves to the term without that factor."""
    layout = encoder.layout
    matrix = sparse.eye_array(layout.width, format="csr")
    grids: dict[frozenset[str], tuple[Integers, list[str]]] = {}
    if layout.has_intercept:
        grids[frozenset()] = np.zeros((), int), []
    for t, span in encoder.spans.items():
        if (term := encoder.terms[t]).bar is not None:
            continue
        axes = _axes(term)
        shape = *(len(part.labels) for part in term.numerics), *term.grid
        grids[frozenset(axes)] = np.arange(span.start, span.stop).reshape(shape), axes
    terms = (encoder.terms[t - 1] for t in chosen if t and encoder.terms[t - 1].bar is None)
    for term in sorted(terms, key=lambda term: -len(term.parts)):
        index, axes = grids[frozenset(_axes(term))]
        for factor in itertools.compress(term.factors, term.contrasts):
            by_level = np.moveaxis(index, axes.index(factor.name), 0)
            rest = [axis for axis in axes if axis != factor.name]
            gains, losses = np.zeros(0, int), by_level.ravel()
            if frozenset(rest) in grids:
                parent, order = grids[frozenset(rest)]
                gains = parent.transpose([order.index(axis) for axis in rest]).ravel()
            signs = np.repeat([1.0, -1.0], [len(gains), len(losses)])
            sources = np.resize(by_level[0].ravel(), len(signs))
            move = sparse.csr_array((signs, (np.append(gains, losses), sources)), matrix.shape)
            matrix += move @ matrix
    return matrix


def new_levels_ties(
    encoder: TableEncoder, columns: Integers, mean: Floats, variances: Floats
) -> Ties:
    """A new level in `columns` is like the fitted ones: their average, plus a draw with their
    spread. It has to move with that average, which the rows cannot tell from the intercept."""
    term, seen = encoder.layout.term, ~encoder.layout.unseen_level

    def averaged(values: Floats) -> Floats:
        return np.asarray(np.bincount(term, values * seen) / np.bincount(term, seen).clip(1))[term]

    spread = averaged(np.mean([(own - averaged(own)) ** 2 for own in mean], axis=0))[columns]
    own = variances[:, columns].mean(axis=0)
    scales = np.sqrt(np.divide(spread, own, out=np.ones_like(own), where=own > 0))
    return Ties(columns, scales, _averages_of_levels(encoder)[columns])


def _averages_of_levels(encoder: TableEncoder) -> Any:
    """The sparse matrix of `with_average_unseen`."""
    blocks: list[Any] = []
    done = 0
    for t, span in sorted(encoder.spans.items(), key=lambda item: item[1].start):
        block = sparse.eye_array(encoder.terms[t].slots)
        for factor in encoder.terms[t].factors:
            seen = sparse.eye_array(count := len(factor.shares), count + 1)
            block = sparse.kron(block, sparse.vstack([seen, factor.shares[None] @ seen]))
        blocks, done = [*blocks, sparse.eye_array(span.start - done), block], span.stop
    return sparse.block_diag([*blocks, sparse.eye_array(encoder.layout.width - done)], "csr")


def _axes(term: Term) -> list[str]:
    return [part.name for part in (*term.numerics, *term.factors)]
