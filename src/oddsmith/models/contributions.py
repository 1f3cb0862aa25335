"""The linear score, taken apart by term."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Floats, Integers, to_host
from oddsmith.designs import Design, Entries, Mixed, Rows, Shifted
from oddsmith.errors import InputError
from oddsmith.features.encoder import TableEncoder
from oddsmith.features.terms import Indicator, Numeric
from oddsmith.models.regression import Regression
from oddsmith.models.thresholds import posterior_of


@dataclass(frozen=True, eq=False)
class Contributions:
    """Term t gives Σⱼ wⱼ (φⱼ − averageⱼ) over its columns, for the mode w. The base is the score
    of the average row, so with any offset they add up to a row's own.

    With two classes the score is the event's.
    """

    model: Regression

    @property
    def terms(self) -> tuple[str, ...]:
        return self.model.schema.layout.terms[1:]

    @property
    def headings(self) -> list[str]:
        """Of the base, the terms and the offset."""
        own = (f"{t} (term)" if t in ("class", "base", "offset") else t for t in self.terms)
        return ["base", *own, "offset"]

    def against_rivals(self, output: int) -> Floats:
        """The mix of the outputs by which reasons are ranked: one class's lead over the average."""
        count = len(self.coefficients)
        return np.asarray(np.eye(count)[output] - (count > 1) / count)

    def outputs(self, label: Any) -> list[int]:
        """Those that a question about `label` concerns."""
        target, count = self.model.schema.target, self.model.likelihood.outputs
        if label is not None and count == 1:
            raise InputError("`label` is for softmax. With two classes, choose the `event`.")
        chosen = target.event if label is None else target.position(label)
        return list(range(count)) if chosen is None or count == 1 else [chosen]

    def output(self, label: Any) -> int:
        if len(outputs := self.outputs(label)) > 1:
            raise InputError("Say which class is adverse, with `label` or the model's `event`.")
        return outputs[0]

    @functools.cached_property
    def coefficients(self) -> Floats:
        return self.model.schema.target.event_sign * self.model.mode

    @functools.cached_property
    def shifts(self) -> Floats:
        """What each term gives the average row on the centred design, the intercept first."""
        model, term = self.model, self.model.schema.layout.term
        parts = self.coefficients * (average_row(model) - model.centre)
        return np.array([np.bincount(term, own, 1 + len(self.terms)) for own in parts])

    @property
    def base(self) -> Floats:
        return np.asarray(self.shifts.sum(axis=1) - posterior_of(self.model).origin)

    def __call__(self, rows: Rows, mix: Floats) -> Floats:
        """Those of a `mix` of the outputs, as (terms, rows). A row with no prediction gets NaN."""
        term = self.model.schema.layout.term
        parts = _by_term(rows.design, mix @ self.coefficients, term, 1 + len(self.terms))
        parts -= (mix @ self.shifts)[:, None]
        if self.model.statistics.empty_cells or not np.isfinite(parts.sum()):
            parts[:, np.isnan(to_host(self.model.predictor(rows))[0])] = np.nan
        return parts[1:]

    def reasons(self, rows: Rows, output: int, top: int) -> Integers:
        """The `top` terms that raise each row's score most, and −1 where there are no more."""
        if not self.terms:
            return np.full((top, len(rows)), -1)
        step, mix, found = max(1, 2**22 // (1 + len(self.terms))), self.against_rivals(output), []
        for start in range(0, len(rows), step):
            block = rows if len(rows) <= step else rows[start : start + step]
            parts, every = np.fmax(self(block, mix).T, 0, order="C"), np.arange(len(block))
            for _ in range(top):
                best = parts.argmax(axis=1)
                found.append(np.where(parts[every, best] > 0, best, -1))
                parts[every, best] = 0
        return np.array([np.concatenate(found[rank::top]) for rank in range(top)])


def average_row(model: Regression) -> Floats:
    """The training mean of each column of the design, with a product's parts taken as unrelated."""
    encoder, row = model.schema.encoder, np.append(1, model.centre[1:])
    if isinstance(encoder, TableEncoder):
        for t, span in encoder.spans.items():
            term = encoder.terms[t]
            if term.factors or not row[span].any():
                means = [*map(_at_means, term.numerics)]
                means += [np.append(factor.shares, 0) for factor in term.factors]
                row[span] = functools.reduce(np.kron, means)
    return row


def _at_means(part: Numeric | Indicator) -> Floats:
    if isinstance(part, Indicator):
        return np.zeros(1)
    means = np.array([part.means])
    return np.asarray((part.basis(means) if part.basis else means)[0], float)


def _by_term(design: Design, coefficients: Floats, term: Integers, count: int) -> Floats:
    """Φw, with the products of each term's columns summed apart."""
    if isinstance(design, Shifted):
        shifts = np.bincount(term, coefficients * design.shift, count)
        return np.asarray(_by_term(design.inner, coefficients, term, count) - shifts[:, None])
    dense = to_host((design.dense if isinstance(design, Mixed) else design).matrix()).T
    split = len(dense)
    mix = sparse.csc_array((coefficients[:split], term[:split], range(split + 1)), (count, split))
    parts: Floats = mix @ dense
    if isinstance(design, Mixed):
        parts += _of_entries(design.entries, coefficients[split:], term[split:], count).T
    return parts


def _of_entries(entries: Entries, coefficients: Floats, term: Integers, count: int) -> Floats:
    products = coefficients.take(entries.columns)
    products *= 1 if entries.data is None else entries.data
    places = term.astype(entries.columns.dtype).take(entries.columns)
    matrix = sparse.csr_array((products, places, entries.starts), (len(entries), count))
    return np.asarray(matrix.toarray())  # which adds up the entries that share a place
