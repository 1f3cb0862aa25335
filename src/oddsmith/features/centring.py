"""Products and powers of centred columns, so that no prior depends on a column's origin.

A column is centred in a term only if the model has the lower terms that absorb the shift. The
span of the design then stays the same, and a matrix maps its coefficients to the raw columns'.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.arrays import Integers
from oddsmith.features.terms import Numeric, Term
from oddsmith.features.values import Argument, Value

HIGHEST_POWER = 15

Powers = Counter[Value]


@dataclass(frozen=True)
class _Shape:
    """A term as a monomial in some values, times its bases and factors, which are its axes."""

    monomial: frozenset[tuple[Value, int]]
    bases: frozenset[str]
    factors: frozenset[str]
    bar: int | None

    @classmethod
    def of(cls, term: Term) -> "_Shape":
        bases = frozenset(part.name for part in term.numerics if not _is_plain(part))
        factors = frozenset(factor.name for factor in term.factors)
        return cls(frozenset(_powers_in(term).items()), bases, factors, term.bar)

    def lowered(self, values: Sequence[Value]) -> Iterator["_Shape"]:
        """With every choice of lower or equal powers of `values`."""
        powers = dict(self.monomial)
        for exponents in itertools.product(*(range(powers[value] + 1) for value in values)):
            lower = Counter(powers | dict(zip(values, exponents, strict=True)))
            yield replace(self, monomial=frozenset((+lower).items()))


def _is_plain(part: object) -> bool:
    return isinstance(part, Numeric) and part.basis is None


def _plain_values(term: Term) -> list[Value]:
    return [p.inputs[0] for p in term.numerics if isinstance(p, Numeric) and p.basis is None]


def _powers_in(term: Term) -> Powers:
    return sum(map(_powers, _plain_values(term)), Counter())


def _powers(value: Argument) -> Powers:
    """As a product of powers of other values, centred or not."""
    match value:
        case Value("I" | "centred", (inner, *_)):
            return _powers(inner)
        case Value("*", (Value() as left, Value() as right)):
            return _powers(left) + _powers(right)
        case Value("^", (base, float(power))) if power in range(1, HIGHEST_POWER + 1):
            return Counter({inner: int(power) * n for inner, n in _powers(base).items()})
    assert isinstance(value, Value)
    return Counter([value])


def _centred(value: Value, means: Mapping[Value, float]) -> Value:
    if (powers := _powers(value)) == Counter([value]):
        return Value("centred", (value, means[value])) if value in means else value
    if not powers.keys() & means.keys():
        return value
    inner = (_centred(a, means) if isinstance(a, Value) else a for a in value.arguments)
    return Value(value.operation, tuple(inner))


class _Hosts:
    """The term that spans a shape: one with the same numeric parts, and at least its factors."""

    def __init__(self, terms: Sequence[Term], has_intercept: bool) -> None:
        self._by_numerics: dict[Any, list[tuple[frozenset[str], int]]] = {}
        self.terms = [*terms, *[Term(())] * has_intercept]
        ranked = sorted(enumerate(self.terms), key=lambda t: (len(t[1].grid), sum(t[1].contrasts)))
        for t, term in ranked:
            shape = _Shape.of(term)
            self._by_numerics.setdefault((shape.monomial, shape.bases, shape.bar), []).append(
                (shape.factors, t)
            )

    def of(self, shape: _Shape) -> int | None:
        candidates = self._by_numerics.get((shape.monomial, shape.bases, shape.bar), ())
        return next((t for factors, t in candidates if factors >= shape.factors), None)


def centrable(terms: Sequence[Term], has_intercept: bool) -> list[list[Value]]:
    """For each term, the values in it that can be centred together."""
    hosts, found = _Hosts(terms, has_intercept), []
    for term in terms:
        shape, powers, values = _Shape.of(term), _powers_in(term), list[Value]()
        if len(term.parts) > 1 or powers.total() > 1:
            for value in powers:
                if all(hosts.of(lower) is not None for lower in shape.lowered([*values, value])):
                    values.append(value)
        found.append(values)
    return found


def centred(term: Term, means: Mapping[Value, float]) -> Term:
    """With each of those values less its mean. The parts' own `means` are yet to be renewed."""
    parts = (
        replace(part, inputs=(_centred(part.inputs[0], means),))
        if isinstance(part, Numeric) and part.basis is None
        else part
        for part in term.parts
    )
    return replace(term, parts=tuple(parts))


def origin_map(terms: Sequence[Term], spans: Mapping[int, slice], has_intercept: bool) -> Any:
    """The sparse matrix from coefficients on the design's columns to those on raw columns.

    By the binomial theorem, (x − m)ᵏ gives C(k, j) (−m)ᵏ⁻ʲ of its coefficient to xʲ.
    """
    shifts = {t: found for t, term in enumerate(terms) if (found := _shifts(term))}
    if not shifts:
        return None
    hosts, width = _Hosts(terms, has_intercept), max(span.stop for span in spans.values())
    transfers = _Transfers(hosts, {**spans, len(terms): slice(0, 1)})
    for t, means in shifts.items():
        term, shape = terms[t], _Shape.of(terms[t])
        contrasted = {factor.name for factor in itertools.compress(term.factors, term.contrasts)}
        powers = dict(shape.monomial)
        for lower in shape.lowered(list(means)):
            if lower != shape:
                left = Counter(dict(lower.monomial))
                share = math.prod(
                    math.comb(powers[v], left[v]) * (-mean) ** (powers[v] - left[v])
                    for v, mean in means.items()
                )
                transfers.add(lower, *transfers.grid(t), share, contrasted)
    rows, columns, shares = map(np.concatenate, zip(*transfers.entries, strict=True))
    return sparse.eye_array(width, format="csr") + sparse.csr_array(
        (shares, (rows, columns)), (width, width)
    )


def _shifts(term: Term) -> dict[Value, float]:
    inner = (value for outer in _plain_values(term) for value in outer.walk())
    return dict(value.arguments for value in inner if value.operation == "centred")  # type: ignore[misc]


class _Transfers:
    """Entries of the matrix, as (rows, columns, shares)."""

    def __init__(self, hosts: _Hosts, spans: Mapping[int, slice]) -> None:
        self.hosts, self.spans = hosts, spans
        self.entries: list[tuple[Any, Any, Any]] = []

    def grid(self, t: int) -> tuple[Integers, list[str]]:
        """A term's columns, with an axis for each of its bases and factors, and their names."""
        term, span = self.hosts.terms[t], self.spans[t]
        axes = [part for part in (*term.numerics, *term.factors) if not _is_plain(part)]
        columns = np.arange(span.start, span.stop).reshape([len(part.labels) for part in axes])
        return columns, [part.name for part in axes]

    def add(
        self, shape: _Shape, sources: Integers, axes: list[str], share: float, done: set[str]
    ) -> None:
        """Give `share` of the coefficients at `sources` to the term that spans `shape`.

        Where that term has a reference level and the source has none, the reference's part goes
        on to the term without that factor, as in R. `done` are the factors that need no such care.
        """
        host = self.hosts.of(shape)
        assert host is not None
        term = self.hosts.terms[host]
        for factor in itertools.compress(term.factors, term.contrasts):
            if (name := factor.name) in axes and name not in done:
                reference = np.take(sources, [0], axis := axes.index(name))
                without = replace(shape, factors=shape.factors - {name})
                if self.hosts.of(without) != host:
                    others = axes[:axis] + axes[axis + 1 :]
                    self.add(without, reference.squeeze(axis), others, share, done)
                    self.add(shape, sources, axes, share, done | {name})
                    self.add(shape, reference, axes, -share, done | {name})
                    return
        targets, names = self.grid(host)
        extra = [name for name in names if name not in axes]
        sources = sources.reshape(sources.shape + (1,) * len(extra))
        sources = sources.transpose([[*axes, *extra].index(name) for name in names])
        sources = np.broadcast_to(sources, targets.shape).ravel()
        self.entries.append((targets.ravel(), sources, np.full(len(sources), share)))
