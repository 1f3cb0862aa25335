"""Quadrature rules for averaging over a Gaussian predictor."""

import functools

import numpy as np
from scipy.linalg import eigh_tridiagonal

from oddsmith.arrays import Floats


@functools.cache
def hermite(count: int) -> tuple[Floats, Floats]:
    """Nodes and weights for an expectation under the standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


@functools.cache
def trapezoid(count: int) -> tuple[Floats, Floats]:
    """The same on an even grid, which does better where the integrand is nearly a step."""
    nodes = np.linspace(-9, 9, count)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


@functools.cache
def logistic_mixture(count: int = 6) -> tuple[Floats, Floats]:
    """Variances s² and weights w with σ(a) ≈ Σ w Ψ(a / s).

    A logistic variable is a normal one times twice a Kolmogorov variable (Stefanski, 1991). This
    is the Gauss rule in ln s for that mixture, by Stieltjes' recurrence. The rule is built for the
    density times exp(s² / 8), which is how the far tail of the predictive integral weighs it.
    """
    x = np.linspace(np.log(0.3), np.log(12), 600)
    s, k = np.exp(x), np.arange(1, 41)[:, None]
    mass = s**2 * ((-1.0) ** (k - 1) * k**2 * np.exp(-((k * s) ** 2) / 2)).sum(axis=0)
    mass = np.maximum(mass, 0) * np.exp(s**2 / 8)
    before, polynomial = np.zeros_like(x), np.full_like(x, mass.sum() ** -0.5)
    diagonal, beside = [], [0.0]
    for _ in range(count):
        diagonal.append(mass @ (x * polynomial**2))
        following = (x - diagonal[-1]) * polynomial - beside[-1] * before
        beside.append(np.sqrt(mass @ following**2))
        before, polynomial = polynomial, following / beside[-1]
    nodes, vectors = eigh_tridiagonal(diagonal, beside[1:-1])
    variances = np.exp(2 * nodes)
    weights = vectors[0] ** 2 * np.exp(-variances / 8)
    return variances, weights / weights.sum()
