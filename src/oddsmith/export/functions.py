"""Inverse links and bases, on symbols.

SQL cannot name a value, so each use of an argument writes it out again. These are arranged to use
theirs as few times as they can, and never to overflow or underflow, which some databases refuse.
"""

import math
from collections.abc import Sequence

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.errors import InputError
from oddsmith.export.algebra import Symbol
from oddsmith.features.bands import Bands
from oddsmith.features.bases import Basis, Bumps, Polynomial, Spline, Steps
from oddsmith.likelihoods import Binomial, Likelihood, Ordinal
from oddsmith.likelihoods.families import Family, Gaussian
from oddsmith.likelihoods.ordinal import MIRRORS
from oddsmith.likelihoods.thresholds import (
    THRESHOLDS,
    Cauchit,
    Cloglog,
    Logit,
    Loglog,
    LogRisk,
    Probit,
    Risk,
)

LARGEST_EXPONENT = 690.0  # leaves room to add up every class's odds

FAINTEST_BUMP = 200.0  # leaves room to multiply a few of them

PROBIT_LOG_ODDS = (
    2.69409712585e-13, -6.36995715903e-11, 6.06131450995e-09, -2.98076855252e-07,
    8.05603819283e-06, -0.000110219192993, -6.8395078902e-05, 0.0726713119844, 1.5957679969,
)  # fmt: skip
"""P, highest power first, of a minimax fit Φ(a) ≈ σ(a P(a²)) on |a| ≤ 8. It rises throughout, and
is within 1e-7 of Φ, and within 5% of it down the tail."""


Expansion = tuple[Sequence[Symbol | None], Floats]
"""Simple features, with `None` for 1, and the mix of them that each basis function is."""


def bounded_exp(x: Symbol) -> Symbol:
    return x.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT).apply("Exp")


def sigmoid(x: Symbol) -> Symbol:
    return 1 / (bounded_exp(-x) + 1)


def normal_cdf(x: Symbol) -> Symbol:
    """Neither DuckDB nor SQLite has erf, and onnxruntime has it only for float32."""
    x = x.clip(-8, 8)
    polynomial = x**2 * PROBIT_LOG_ODDS[0] + PROBIT_LOG_ODDS[1]
    for coefficient in PROBIT_LOG_ODDS[2:]:
        polynomial = polynomial * x**2 + coefficient
    return sigmoid(polynomial * x)


def inverse_link(likelihood: Likelihood, a: Symbol) -> tuple[Symbol, list[Symbol]]:
    """The mean, and the conditions under which there is none."""
    match likelihood:
        case Binomial(Logit()):
            return sigmoid(a), []
        case Binomial(Probit()):
            return normal_cdf(a), []
        case Binomial(Cloglog()):
            return 1 - bounded_exp(-bounded_exp(a)), []
        case Binomial(Loglog()):
            return bounded_exp(-bounded_exp(-a)), []
        case Binomial(Cauchit()):
            return a.apply("Atan") / math.pi + 0.5, []
        case Binomial(LogRisk()):
            return bounded_exp(a), [a > 0]
        case Binomial(Risk()):
            return a, [a < 0, a > 1]
        case Family(link) if link.exponent == 0:
            # Less its floor, so that zero exposure gives exactly zero.
            return (bounded_exp(a) - 2 * math.exp(-LARGEST_EXPONENT)).apply("Max", 0), []
        case Family(link):
            return a ** (1 / link.exponent), [] if isinstance(likelihood, Gaussian) else [a <= 0]
    raise InputError(
        "Only a named link can be exported, not a SciPy distribution. "
        "Fit with a link such as 'logit', 'probit', 'cloglog' or 'cauchit'."
    )


def ordered_class(likelihood: Ordinal, a: Symbol, position: int) -> Symbol:
    """Its probability. Under a symmetric link the difference is taken where it keeps its digits."""
    link, cuts = likelihood.link, likelihood.cuts.tolist()
    if position == len(cuts):
        return inverse_link(Binomial(THRESHOLDS[MIRRORS[link.name]]), a - cuts[-1])[0]
    if position == 0:
        return inverse_link(Binomial(link), cuts[0] - a)[0]
    low, high = cuts[position - 1 : position + 1]
    middle = (low + high) / 2 - a
    middle, half = -abs(middle) if link.symmetric else middle, (high - low) / 2
    upper, lower = (inverse_link(Binomial(link), middle + end)[0] for end in (half, -half))
    return upper - lower


def expand(basis: Basis | None, inputs: Sequence[Symbol]) -> Expansion:
    x = inputs[0]
    match basis:
        case None:
            features = [x]
        case Polynomial(origin, scale, mix):
            return [None, *(((x - origin) / scale) ** power for power in range(1, len(mix)))], mix
        case Spline(origin, scale, knots, mix, low, high):
            x = x.apply("Max", low) if math.isfinite(low) else x
            x = x.apply("Min", high) if math.isfinite(high) else x
            u, first, last = (x - origin) / scale, float(knots[0]), float(knots[-1])
            cubes = [abs(u.clip(first, last) - knot) ** 3 for knot in knots.tolist()]
            beyond = [(first - u).apply("Max", 0), (u - last).apply("Max", 0)]
            slopes = 3 * (knots[[0, -1], None] - knots) ** 2 @ mix[2:]
            return [None, u, *cubes, *beyond], np.vstack([mix, slopes])
        case Bands(edges, special):
            # An ordinary value's step is that of any value, less those of the special ones.
            features = [x.apply("Equal", value).choose(1, 0) for value in special.tolist()]
            features += [(x < edge).choose(0, 1) for edge in edges.tolist()]
            mix = np.eye(basis.size)
            mix[: basis.plain, basis.plain :] -= special[:, None] >= edges
            return features, mix
        case Bumps(centres, whitening):
            features = [_bump(inputs, centre, whitening) for centre in centres]
        case Steps(centres, width):
            features = [sigmoid((x - centre) / width) for centre in centres.tolist()]
        case _:
            raise InputError(f"A {type(basis).__name__} basis cannot be exported.")
    return features, np.eye(len(features))


def _bump(inputs: Sequence[Symbol], centre: Floats, whitening: Floats) -> Symbol:
    algebra = inputs[0].algebra
    gaps = [x - middle for x, middle in zip(inputs, centre.tolist(), strict=True)]
    squares = [algebra.linear(gaps, axis[:, None], np.zeros(1)) ** 2 for axis in whitening.T]
    return (algebra.total(squares) * -0.5).apply("Max", -FAINTEST_BUMP).apply("Exp")
