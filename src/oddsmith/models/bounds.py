"""From `bounds` and the monotone terms to constraints on the design's own coefficients."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats, Mask
from oddsmith.designs import Layout
from oddsmith.errors import InputError, listed, suggestion
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.schema import Schema
from oddsmith.likelihoods import Likelihood
from oddsmith.models.monotone import rises
from oddsmith.models.recoding import against_references
from oddsmith.objectives.constraints import Constraints


class Limit(NamedTuple):
    """A coefficient's bounds or a monotone term, and whether the mode is held by it."""

    name: str
    lower: float
    upper: float
    binds: bool


def checked(bounds: Any) -> dict[str, tuple[float, float]]:
    """With infinities for the limits that are `None`."""
    if not isinstance(bounds, Mapping | None):
        raise InputError(f"`bounds` is a dict such as {{'debt': (0, None)}}, not {bounds!r}.")
    pairs = {}
    for name, pair in (bounds or {}).items():
        ends = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
        if len(ends) != 2 or not all(e is None or (isinstance(e, Real) and e == e) for e in ends):
            raise InputError(
                f"The bounds of {name!r} must be (lower, upper), each a number or None, and not "
                f"{pair!r}."
            )
        low = -math.inf if ends[0] is None else float(ends[0])
        high = math.inf if ends[1] is None else float(ends[1])
        if low > high or low == math.inf or high == -math.inf:
            raise InputError(
                f"The bounds of {name!r} contradict each other: no number is at least {low:g} and "
                f"at most {high:g}."
            )
        pairs[str(name)] = low, high
    return pairs


def bounds_intercept(bounds: Any) -> bool:
    return any(name.rpartition(": ")[2] == "Intercept" for name in checked(bounds))


@dataclass(frozen=True)
class Limits:
    """Sparse `rows` that each combine one output's coefficients, with limits for each output.

    Under softmax a `relative` row is of a class's coefficients less the first class's.
    """

    rows: Any
    names: list[str]
    lower: Floats  # with shape (outputs, rows)
    upper: Floats
    relative: Mask
    prefixes: list[str]  # what each output puts before a name

    def constraints(self) -> Constraints:
        outputs, rows = np.nonzero(np.isfinite(self.lower) | np.isfinite(self.upper))
        own, size = self.rows[rows], len(self.lower) * self.rows.shape[1]
        moved = own.indices + own.shape[1] * outputs.repeat(np.diff(own.indptr))
        matrix = sparse.csr_array((own.data, moved, own.indptr), (len(rows), size))
        if self.relative.any():
            own.resize(matrix.shape)
            matrix = sparse.csr_array(matrix - own * self.relative[rows, None])
        names = tuple(self.prefixes[k] + self.names[i] for k, i in zip(outputs, rows, strict=True))
        return Constraints(matrix, self.lower[outputs, rows], self.upper[outputs, rows], names)


def limits_of(
    schema: Schema, centre: Floats, likelihood: Likelihood, bounds: Any, against_first: bool
) -> Limits:
    """A name means what it does in the summary: it is about the event, in the data's units, and a
    level's is against its reference. With `against_first`, so is a class's.

    A monotone term is about the mean or the event's probability. Under softmax it is about each
    class's odds against the first.
    """
    layout, encoder, outputs = schema.layout, schema.encoder, likelihood.outputs
    prefixes = [f"{label}: " for label in schema.target.names] if outputs > 1 else [""]
    first, pairs = int(against_first and outputs > 1), checked(bounds)
    known = _columns_by_name(layout) if pairs else {}
    places = {name: _place(name, layout, known, prefixes, first) for name in pairs}
    lower, upper = (np.full((outputs, layout.width), end) for end in (-np.inf, np.inf))
    for name, (low, high) in pairs.items():
        lower[places[name]] = np.maximum(lower[places[name]], low)
        upper[places[name]] = np.minimum(upper[places[name]], high)
    if culprits := [name for name, place in places.items() if (lower[place] > upper[place]).any()]:
        raise InputError(f"The bounds of {listed(culprits)} contradict each other.")
    columns = np.flatnonzero((np.isfinite(lower) | np.isfinite(upper)).any(axis=0))
    blocks = [_reported(schema, centre)[columns] if pairs else sparse.csr_array((0, layout.width))]
    names = [layout.names[j] for j in columns]

    # Under an inverse link the mean falls as the predictor rises.
    falls = getattr(getattr(likelihood, "link", None), "exponent", 1) < 0
    if isinstance(encoder, TableEncoder):
        for name, matrix in rises(encoder):
            blocks.append(-matrix if falls else matrix)
            names += [f"{name} {encoder.monotone[name].direction}"] * matrix.shape[0]
    added = np.zeros((outputs, len(names) - len(columns)))
    lower, upper = (
        np.hstack([lower[:, columns], added]),
        np.hstack([upper[:, columns], added + np.inf]),
    )
    relative = np.where(np.arange(len(names)) < len(columns), first, outputs > 1) > 0
    lower[0, relative] = -np.inf
    rows = sparse.vstack(blocks, "csr") * schema.target.event_sign
    rows.eliminate_zeros()
    rows.sort_indices()
    return Limits(rows, names, lower, upper, relative, prefixes)


def _reported(schema: Schema, centre: Floats) -> Any:
    """The sparse matrix from one output's coefficients to what their names mean."""
    encoder, width = schema.encoder, len(centre)
    intercept = sparse.csr_array(np.eye(1, width) - centre)
    matrix = sparse.vstack([intercept, sparse.eye_array(width - 1, width, k=1)], "csr")
    if encoder.to_reported is not None:
        matrix = encoder.to_reported @ matrix
    if isinstance(encoder, TableEncoder) and encoder.factors:
        matrix = against_references(encoder, range(len(encoder.terms) + 1)) @ matrix
    return sparse.csr_array(matrix)


def _columns_by_name(layout: Layout) -> dict[str, list[int]]:
    """By the name of one coefficient, of a term, or of the column that terms are made from."""
    shown, found = layout.shown[~layout.reference[layout.shown]].tolist(), dict[str, list[int]]()
    for j in shown:
        sources = layout.columns[layout.term[j]]
        for name in {layout.terms[layout.term[j]], *sources * (len(sources) == 1)}:
            found.setdefault(name, []).append(j)
    return found | {layout.names[j]: [j] for j in shown}


def _place(
    name: str, layout: Layout, known: Mapping[str, list[int]], prefixes: list[str], first: int
) -> tuple[Any, list[int]]:
    """The outputs and the columns that a name stands for."""
    if name in known:
        return slice(first, None), known[name]
    for k, prefix in enumerate(prefixes):
        key = name.removeprefix(prefix) if name.startswith(prefix) else ""
        if key in known and k >= first:
            return k, known[key]
        if key in known or key in itertools.compress(layout.names, layout.reference):
            raise InputError(f"`bounds` names {name!r}, which is a reference, and so is zero.")
    raise InputError(
        f"`bounds` names {name!r}, which is no coefficient of the model. {suggestion(name, known)}"
    )
