"""A monotone term as linear constraints: combinations of its coefficients that are not negative."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.errors import InputError, listed, notify
from oddsmith.features.bands import Bands
from oddsmith.features.bases import Spline
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.terms import Factor, Indicator, Monotone, Numeric


def rises(encoder: TableEncoder) -> Iterator[tuple[str, Any]]:
    """Each monotone part's name, and the sparse rows that take one output's coefficients to its
    changes in the direction that it should go. Crossed with factors, it has some for each cell."""
    for name, monotone in encoder.monotone.items():
        terms = {t: term for t, term in enumerate(encoder.terms) if name in _names(term.parts)}
        parts = {part.name: part for term in terms.values() for part in term.parts}
        part = parts.pop(name)
        factors = {key: own for key, own in parts.items() if isinstance(own, Factor)}
        if numbers := parts.keys() - factors.keys():
            raise InputError(
                f"{name} is monotone, so it can be crossed only with factors, and not with "
                f"{listed(sorted(numbers))}."
            )
        assert not isinstance(part, Indicator)
        _mention_rivals(encoder, part)
        cells = [len(factor.levels) for factor in factors.values()]
        changes = sparse.kron(_changes(part, monotone), sparse.eye_array(math.prod(cells)))
        every, chosen = sparse.eye_array(encoder.layout.width, format="csr"), []
        for t, term in terms.items():
            axes = [*term.numerics, *term.factors]
            columns = np.arange(encoder.spans[t].start, encoder.spans[t].stop)
            grid = np.indices([len(part.labels), *cells])
            at = dict(zip([name, *factors], grid, strict=True))
            columns = columns.reshape([len(axis.labels) for axis in axes])
            chosen.append(every[columns[*(at[axis.name] for axis in axes)].ravel()])
        yield name, monotone.sign * changes @ sum(chosen[1:], chosen[0])


def _names(parts: Any) -> list[str]:
    return [part.name for part in parts]


def _changes(part: Factor | Numeric, monotone: Monotone) -> Any:
    if isinstance(part, Factor):
        levels = sparse.eye_array(len(part.labels), format="csr")
        ordered = levels[np.array([part.code(level) for level in monotone.order], int)]
        return ordered[1:] - ordered[:-1]
    if isinstance(part.basis, Spline):
        return part.basis.slopes
    assert isinstance(part.basis, Bands)
    return np.eye(part.basis.size)[part.basis.plain :]


def _mention_rivals(encoder: TableEncoder, part: Factor | Numeric) -> None:
    rivals = [
        term.name
        for term in encoder.terms
        if part.name not in _names(term.parts)
        and not isinstance(term.parts[0], Indicator)
        and set(term.columns) & set(part.columns)
    ]
    if rivals:
        notify(
            f"{part.name} is monotone, but its column is also in {listed(rivals)}, so the "
            "predictions need not be."
        )
